"""The peak memory of a pserver that saves, and then loads, a table of over 2 GiB.

Every key is distinct and wide, so a small file fills the table. The second epoch changes every row
while checkpoints are being written.
"""

import math
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from compare import verdict
from live_job import Json, LiveJob, Process, launch, undisturbed
from workload import Workload

GIB = 1 << 30
LEAST_TABLE_BYTES, MOST_PEAK_RATIO = 2 * GIB, 1.2
NUMBERS, FIELDS, EMBEDDING_DIM, STEP_ROWS = 13, 26, 256, 256
# Weights and Adagrad's sums alone. Keys and the index take the table past its least size.
ROW_BYTES = 2 * 4 * (EMBEDDING_DIM + 1)
# Enough for the resumed job to be seen by `status`.
RESUMED_STEPS = 40


@dataclass(frozen=True)
class Footprint:
    table_bytes: int
    peak_bytes: int
    summary: Json


def write_distinct_keys(path: Path, rows: int) -> None:
    """A key is made of its field and its text, so a row's fields can share one text."""
    with path.open("w") as out:
        for row in range(rows):
            out.write(str(row % 2) + "\t1" * NUMBERS + f"\t{row:x}" * FIELDS + "\n")


def peak_resident_bytes(process: Process) -> int:
    """Returns when the process has ended."""
    peak_kib = 0
    while (kib := process.field("VmHWM")) is not None:
        peak_kib = max(peak_kib, kib)
        time.sleep(0.005)
    return peak_kib * 1024


def footprint(job: LiveJob, sampler: ThreadPoolExecutor) -> Footprint:
    listed = job.await_status("a pserver", lambda now: bool(now.process("pserver", 0)))
    peak = sampler.submit(peak_resident_bytes, job.process(listed, "pserver", 0))
    while job.alive():
        job.status()
        time.sleep(0.1)
    summary = undisturbed(job.summary())
    reports = [status.process("pserver", 0) for status in job.history]
    # The least, so that memory which is counted only during a save cannot raise the allowance.
    full = [report["bytes"] for report in reports if report.get("rows") == summary["table_rows"]]
    if not full:
        raise job.failure(f"status never showed all {summary['table_rows']:,} table rows")
    return Footprint(min(full), peak.result(), summary)


def save_and_load(workload: Workload, least_bytes: float) -> dict[str, Footprint]:
    rows, folder = workload.folder / "distinct.tsv", workload.folder / "job"
    write_distinct_keys(rows, math.ceil(least_bytes / (FIELDS * ROW_BYTES)))

    def run(train: Json, resume: bool) -> Footprint:
        settings = {
            "data": {"train": [str(rows)], "format": "criteo"},
            "model": {"type": "fm", "embedding_dim": EMBEDDING_DIM},
            "train": {"epochs": 1, "batch_size": STEP_ROWS, **train},
            "checkpoint": {"every_seconds": workload.scale},
        }
        # The job must end first, as the sampler waits for its pserver.
        with (
            ThreadPoolExecutor(1) as sampler,
            launch(workload.program, folder, settings, 1, 1, resume) as job,
        ):
            return footprint(job, sampler)

    try:
        saved = run({"epochs": 2}, resume=False)
        more = {"epochs": 2 + RESUMED_STEPS, "max_steps": saved.summary["steps"] + RESUMED_STEPS}
        return {"saving": saved, "loading": run(more, resume=True)}
    finally:
        shutil.rmtree(folder / "out/checkpoints", ignore_errors=True)


def measure(workload: Workload, rounds: int) -> list[bool]:
    least_bytes = LEAST_TABLE_BYTES * workload.scale
    met = []
    for _ in range(rounds):
        for name, run in save_and_load(workload, least_bytes).items():
            ratio = run.peak_bytes / run.table_bytes
            text = (
                f"{name}: a peak of {run.peak_bytes / GIB:.2f} GiB, {ratio:.3f} times the table's"
                f" {run.table_bytes / GIB:.2f} GiB; target {MOST_PEAK_RATIO},"
                f" on over {least_bytes / GIB:g} GiB"
            )
            met.append(verdict(run.table_bytes > least_bytes and ratio <= MOST_PEAK_RATIO, text))
    return met
