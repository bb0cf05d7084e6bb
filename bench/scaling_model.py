"""An estimate of what limits large sync jobs, from what a row and a call cost in a small one.

Costs are the differences between a long and a short run, over gRPC. A row's cost in a pserver is
that of a second epoch, which makes no rows. A call's cost is what each peer adds, from 1 to 16, to
a step of one row for each trainer. The assumed cluster gives each role a host with one core, and a
trainer 1,024 rows.
"""

import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

import network
from compare import BATCH, HIDDEN, deepfm, verdict
from workload import Workload

BYTES_A_SECOND, ROUND_TRIP_SECONDS = 25e9 / 8, 100e-6
INPUTS, MANY_PEERS = 26 * 16 + 13, 16
JUDGED_TRAINERS, MOST_CALLS_SHARE = 64, 0.25


@dataclass(frozen=True)
class Step:
    """Of the first trainer and the first pserver."""

    trainer_seconds: float
    pserver_seconds: float
    wire_bytes: float


def step_cost(
    workload: Workload,
    model: dict[str, object],
    batch: int,
    steps: int,
    *,
    wire: str = "fp32",
    trainers: int = 1,
    pservers: int = 1,
) -> Step:
    def totals(max_steps: int) -> list[float]:
        job = {
            "data": {"train": [str(workload.rows(workload.epoch_steps))], "format": "criteo"},
            "model": model,
            "train": {
                "batch_size": batch * trainers,
                "epochs": 100,
                "max_steps": max_steps,
                "lanes": trainers,
            },
            "tables": {"wire": wire},
        }
        folder = workload.folder / "job"
        outcome = network.run(workload.program, folder, job, trainers, pservers, 0, threads=1)
        sent = outcome.sent_bytes
        wire_bytes = sent["trainer0", "pserver0"] + sent["pserver0", "trainer0"]
        return [outcome.cpu_seconds["trainer0"], outcome.cpu_seconds["pserver0"], wire_bytes]

    short, long = totals(steps), totals(2 * steps)
    return Step(*((more - less) / steps for less, more in zip(short, long, strict=True)))


def median_of(rounds: int, measure_once: Callable[[], Step]) -> Step:
    runs = [astuple(measure_once()) for _ in range(rounds)]
    return Step(*map(statistics.median, zip(*runs, strict=True)))


def call_cost(workload: Workload, steps: int) -> Step:
    """The model is `lr`, whose few dense gradients add nothing to a call."""
    model: dict[str, object] = {"type": "lr"}
    alone = step_cost(workload, model, 1, steps)
    calling = step_cost(workload, model, 1, steps, pservers=MANY_PEERS)
    called = step_cost(workload, model, 1, steps, trainers=MANY_PEERS)
    return Step(
        (calling.trainer_seconds - alone.trainer_seconds) / (MANY_PEERS - 1),
        (called.pserver_seconds - alone.pserver_seconds) / (MANY_PEERS - 1),
        0,
    )


def phases(step: Step, call: Step, model: str, trainers: int, pservers: int) -> dict[str, float]:
    """Seconds. They are taken to follow one another, though a pserver works ahead."""
    widths = [INPUTS, *HIDDEN[model], 1]
    floats = sum((a + 1) * b for a, b in itertools.pairwise(widths))
    rows_seconds = step.pserver_seconds - call.pserver_seconds
    # The rule of PserversSumDense. Otherwise Gloo passes the sum round a ring.
    if floats <= 1 << 16 or floats * trainers <= 1 << 22:
        dense_bytes = 8 * floats * trainers / pservers
        # A pserver's work on those bytes is taken to cost as much as that on the rows'.
        all_reduce = dense_bytes * (1 / BYTES_A_SECOND + rows_seconds / step.wire_bytes)
    else:
        all_reduce = 8 * floats / BYTES_A_SECOND + 2 * (trainers - 1) * ROUND_TRIP_SECONDS
    return {
        "computing": step.trainer_seconds - call.trainer_seconds,
        "calls": pservers * call.trainer_seconds + trainers * call.pserver_seconds,
        "pservers' rows": rows_seconds * trainers / pservers,
        "wire": step.wire_bytes * trainers / pservers / BYTES_A_SECOND + ROUND_TRIP_SECONDS,
        "all-reduce": all_reduce,
    }


def estimate(step: Step, call: Step, model: str, trainers: int) -> float:
    """Prints the fastest layout, and returns the calls' share of its step."""
    layouts = {m: phases(step, call, model, trainers, m) for m in range(1, trainers + 1)}
    pservers = min(layouts, key=lambda m: sum(layouts[m].values()))
    seconds = layouts[pservers]
    total = math.fsum(seconds.values())
    parts = ", ".join(f"{name} {each / total:.0%}" for name, each in seconds.items())
    rate = trainers * BATCH / total
    print(f"    estimate for {trainers} + {pservers}: {rate:,.0f} rows/s; {parts}")
    return seconds["calls"] / total


def measure(workload: Workload, rounds: int) -> list[bool]:
    epoch = 2 * workload.epoch_steps
    call = median_of(rounds, lambda: call_cost(workload, 3 * epoch))
    print(
        f"  a call: {1e6 * call.trainer_seconds:.0f} us in the trainer,"
        f" {1e6 * call.pserver_seconds:.0f} in the pserver"
    )
    narrow = step_cost(workload, deepfm("sparse-heavy"), BATCH, epoch // 8, wire="bf16")
    print(f"  with tables.wire: bf16, {narrow.wire_bytes / BATCH:,.0f} bytes a row")
    sparse = median_of(rounds, lambda: step_cost(workload, deepfm("sparse-heavy"), BATCH, epoch))
    dense_seconds = step_cost(workload, deepfm("dense-heavy"), BATCH, epoch // 8).trainer_seconds
    shares = {}
    for model, step in zip(
        HIDDEN, (sparse, replace(sparse, trainer_seconds=dense_seconds)), strict=True
    ):
        print(
            f"  {model}, a row: {step.wire_bytes / BATCH:,.0f} bytes,"
            f" {1e6 * step.trainer_seconds / BATCH:.2f} us in the trainer,"
            f" {1e6 * step.pserver_seconds / BATCH:.2f} in the pserver"
        )
        for trainers in (8, JUDGED_TRAINERS, 512):
            shares[model, trainers] = estimate(step, call, model, trainers)
    share = shares["sparse-heavy", JUDGED_TRAINERS]
    text = (
        f"calls take {share:.0%} of a sparse-heavy step with {JUDGED_TRAINERS} trainers;"
        f" target under {MOST_CALLS_SHARE:.0%}"
    )
    return [verdict(share < MOST_CALLS_SHARE, text)]
