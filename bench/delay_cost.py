"""The rate with 2 ms of round trip between any two roles, over that with none.

Both go through the relay of network.py. A run is the workload's epoch if it is sparse-heavy, and
its first 150 steps if it is dense-heavy. TCP's congestion control matters, as BBR spreads a step's
bursts out.
"""

import statistics
from pathlib import Path

import network
from compare import deepfm, verdict
from runs import Interleaving, Run
from workload import STEP_ROWS, Workload, as_run, spread

ROUND_TRIP_SECONDS, LEAST_RATIO = 0.002, 0.85
STEPS = {"sparse-heavy": 440, "dense-heavy": 150}


def measure(workload: Workload, rounds: int) -> list[bool]:
    available = Path("/proc/sys/net/ipv4/tcp_available_congestion_control").read_text().split()
    controls = [name for name in ("cubic", "bbr") if name in available]
    return [hold(workload, rounds, model, control) for model in STEPS for control in controls]


def hold(workload: Workload, rounds: int, model: str, control: str) -> bool:
    rows = workload.rows(round(STEPS[model] * workload.scale))
    job = {
        "data": {"train": [str(rows)], "format": "criteo"},
        "model": deepfm(model),
        "train": {"batch_size": STEP_ROWS, "epochs": 1},
    }
    round_trips = []

    def run(seconds: float) -> Run:
        folder = workload.folder / "job"
        outcome = network.run(
            workload.program, folder, job, 2, 2, seconds, congestion_control=control
        )
        round_trips.append(outcome.round_trip_seconds)
        return as_run(outcome.summary)

    interleaving = Interleaving(lambda: run(0))
    for _ in range(rounds):
        interleaving.add({"delayed": lambda: run(ROUND_TRIP_SECONDS)})
    ratios = [1 / ratio for ratio in interleaving.ratios["delayed"]]
    text = (
        f"{model}, {control}: {spread(ratios, '.2f')} of"
        f" {spread([run.rate for run in interleaving.ours], ',.0f')}"
        f" rows/s, with {1000 * max(round_trips):.2f} ms in the relay; target {LEAST_RATIO}"
    )
    return verdict(statistics.median(ratios) >= LEAST_RATIO, text)
