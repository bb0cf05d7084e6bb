"""What frequent checkpoints cost in throughput, and how long each holds training up."""

import statistics
import time

from compare import verdict
from live_job import Json
from runs import Interleaving, Run
from workload import ENDLESS_EPOCHS, Workload, as_run, spread

TRAINING_SECONDS, NEVER_SECONDS = 60, 1e6
MOST_COST, MOST_PAUSE_SECONDS = 0.05, 0.05
# A job that fell behind its interval would look cheap. The last save may still be under way.
LEAST_SHARE_SAVED = 0.8


def measure(workload: Workload, rounds: int) -> list[bool]:
    seconds, interval_seconds = TRAINING_SECONDS * workload.scale, workload.checkpoint_seconds
    saving: list[Json] = []
    plain: list[Json] = []

    def run(every_seconds: float, reports: list[Json]) -> Run:
        with workload.launch({"epochs": ENDLESS_EPOCHS}, checkpoint_seconds=every_seconds) as job:
            job.await_running()
            time.sleep(seconds)
            summary = job.stop()
        reports.append(summary["checkpoints"])
        return as_run(summary)

    interleaving = Interleaving(lambda: run(NEVER_SECONDS, plain))
    for _ in range(rounds):
        interleaving.add({"saving": lambda: run(interval_seconds, saving)})

    for name, runs, reports in (
        ("no checkpoint", interleaving.ours, plain),
        (f"one every {interval_seconds:g} s", interleaving.theirs["saving"], saving),
    ):
        longest = max(report["longest_step_seconds"] for report in reports)
        rates = spread([run.rate for run in runs], ",.0f")
        print(f"  {name}: {rates} rows/s, longest step {longest * 1000:.0f} ms")
    costs = [1 - 1 / ratio for ratio in interleaving.ratios["saving"]]
    pause = max(report["longest_pause_seconds"] for report in saving)
    count = min(report["count"] for report in saving)
    least_count = int(LEAST_SHARE_SAVED * seconds / interval_seconds)
    return [
        verdict(
            count >= least_count, f"{count} checkpoints in {seconds:g} s; at least {least_count}"
        ),
        verdict(
            statistics.median(costs) < MOST_COST,
            f"they cost {spread(costs, '.1%')} of throughput; target under {MOST_COST:.0%}",
        ),
        verdict(
            pause < MOST_PAUSE_SECONDS,
            f"longest pause {pause * 1000:.1f} ms; target under {MOST_PAUSE_SECONDS * 1000:.0f}",
        ),
    ]
