"""An estimate of what limits large sync jobs, from what a row and a call cost in a small one.

Costs are the differences between a long and a short run. A row's cost in a pserver is that of a
second epoch, which makes no rows. A whole step of one row stands for the two calls of a step, which
overstates them. The assumed cluster gives each role a host, and a trainer 1,024 rows on one core.
"""

import itertools
import math
from dataclasses import dataclass, replace

import network
from compare import BATCH, HIDDEN, deepfm
from workload import Workload

BYTES_A_SECOND, ROUND_TRIP_SECONDS = 25e9 / 8, 100e-6
INPUTS, TINY_BATCH = 26 * 16 + 13, 1


@dataclass(frozen=True)
class Step:
    """Of one trainer and one pserver."""

    trainer_seconds: float
    pserver_seconds: float
    wire_bytes: float


def step_cost(workload: Workload, model: str, batch: int, steps: int, wire: str = "fp32") -> Step:
    def run(max_steps: int) -> network.Outcome:
        job = {
            "data": {"train": [str(workload.rows(workload.epoch_steps))], "format": "criteo"},
            "model": deepfm(model),
            "train": {"batch_size": batch, "epochs": 100, "max_steps": max_steps, "lanes": 1},
            "tables": {"wire": wire},
        }
        return network.run(workload.program, workload.folder / "job", job, 1, 1, 0, threads=1)

    def totals(outcome: network.Outcome) -> list[float]:
        sent = outcome.sent_bytes
        wire_bytes = sent["trainer0", "pserver0"] + sent["pserver0", "trainer0"]
        return [outcome.cpu_seconds["trainer0"], outcome.cpu_seconds["pserver0"], wire_bytes]

    short, long = totals(run(steps)), totals(run(2 * steps))
    return Step(*((more - less) / steps for less, more in zip(short, long, strict=True)))


def phases(step: Step, empty: Step, model: str, trainers: int, pservers: int) -> dict[str, float]:
    """Seconds. They follow one another, and a pserver works through its calls one at a time."""
    widths = [INPUTS, *HIDDEN[model], 1]
    floats = sum((a + 1) * b for a, b in itertools.pairwise(widths))
    # Gloo halves and doubles a small sum, and passes a large one round a ring.
    hops = 2 * math.log2(trainers) if floats <= 1 << 16 else 2 * (trainers - 1)
    return {
        "computing": step.trainer_seconds - empty.trainer_seconds,
        "trainers' calls": pservers * empty.trainer_seconds,
        "pservers' calls": trainers * empty.pserver_seconds,
        "pservers' rows": (step.pserver_seconds - empty.pserver_seconds) * trainers / pservers,
        "wire": step.wire_bytes * trainers / pservers / BYTES_A_SECOND + 2 * ROUND_TRIP_SECONDS,
        "all-reduce": 8 * floats / BYTES_A_SECOND + hops * ROUND_TRIP_SECONDS,
    }


def measure(workload: Workload, rounds: int) -> list[bool]:
    """There is no target."""
    epoch = 2 * workload.epoch_steps
    empty = step_cost(workload, "sparse-heavy", TINY_BATCH, 8 * epoch)
    print(
        f"  a step of one row: {1e6 * empty.trainer_seconds:.0f} us in the trainer,"
        f" {1e6 * empty.pserver_seconds:.0f} in the pserver"
    )
    narrow = step_cost(workload, "sparse-heavy", BATCH, epoch // 8, wire="bf16")
    print(f"  with tables.wire: bf16, {narrow.wire_bytes / BATCH:,.0f} bytes a row")
    sparse = step_cost(workload, "sparse-heavy", BATCH, epoch)
    dense_seconds = step_cost(workload, "dense-heavy", BATCH, epoch // 8).trainer_seconds
    for model, step in zip(
        HIDDEN, (sparse, replace(sparse, trainer_seconds=dense_seconds)), strict=True
    ):
        print(
            f"  {model}, a row: {step.wire_bytes / BATCH:,.0f} bytes,"
            f" {1e6 * step.trainer_seconds / BATCH:.2f} us in the trainer,"
            f" {1e6 * step.pserver_seconds / BATCH:.2f} in the pserver"
        )
        for trainers in (8, 64, 512):
            layouts = {m: phases(step, empty, model, trainers, m) for m in range(1, trainers + 1)}
            pservers = min(layouts, key=lambda m: sum(layouts[m].values()))
            seconds = layouts[pservers]
            parts = ", ".join(f"{name} {1000 * each:.1f}" for name, each in seconds.items())
            rate = trainers * BATCH / sum(seconds.values())
            print(f"    estimate for {trainers} + {pservers}: {rate:,.0f} rows/s; ms: {parts}")
    return []
