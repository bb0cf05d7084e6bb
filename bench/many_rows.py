"""The memory of large tables. Every key of the data is new, and the model is sparse-heavy's.

Memory is the kernel's peak for each process, so it includes growing, saving and loading.
"""

import math
import shutil
import subprocess
from pathlib import Path

from compare import BATCH, deepfm, verdict
from large_shard import FIELDS, write_distinct_keys
from live_job import Json, launch
from resident import GIB, Residence, watch
from workload import Workload

# 16 numbers and a first-order weight, and as many sums of Adagrad's.
PAYLOAD_BYTES = 2 * 17 * 4
MOST_BYTES_BESIDE, MOST_BYTES, MOST_STALL_SECONDS = 32, 8 * GIB, 0.1
RESUMED_STEPS = 50


def lines_for(workload: Workload, keys: float) -> int:
    return math.ceil(keys * workload.scale / FIELDS)


def distinct_keys_job(workload: Workload, keys: float) -> Json:
    rows: Path = workload.folder / "distinct.tsv"
    write_distinct_keys(rows, lines_for(workload, keys))
    return {
        "data": {"train": [str(rows)], "format": "criteo"},
        "model": deepfm("sparse-heavy"),
        "train": {"batch_size": BATCH, "epochs": 1},
    }


def measure_row(workload: Workload, rounds: int) -> list[bool]:
    """What a pserver takes with 10 million rows, beyond what it takes with a tenth of them."""

    def run(keys: float) -> tuple[int, int]:
        job = distinct_keys_job(workload, keys)
        job["train"]["epochs"] = round(1e7 / keys)
        with launch(workload.program, workload.folder / "job", job, 1, 1) as live:
            found = watch(live, processes=3)
        return found.summary["table_rows"], found.peaks["pserver", 0]

    met = []
    for _ in range(rounds):
        (few, few_bytes), (many, many_bytes) = run(1e6), run(1e7)
        beside = (many_bytes - few_bytes) / (many - few) - PAYLOAD_BYTES
        text = (
            f"{beside:.1f} bytes a row beyond weights and optimizer state, at {many:,} rows;"
            f" {many_bytes / many - PAYLOAD_BYTES:.1f} with the rest of the process;"
            f" target {MOST_BYTES_BESIDE}"
        )
        met.append(verdict(beside <= MOST_BYTES_BESIDE, text))
    return met


def measure_hundred_million(workload: Workload, rounds: int) -> list[bool]:
    """The first epoch makes the rows. The second changes each of them, while all are being saved.

    The job then goes on twice: on 3 pservers, and on 4. Both must give one model.
    """
    job = distinct_keys_job(workload, 1e8)
    job |= {"tables": {"precision": "fp16"}, "optimizer": {"sparse": {"type": "rowwise_adagrad"}}}
    epoch_steps = math.ceil(lines_for(workload, 1e8) / BATCH)
    job["train"]["epochs"] = 2
    job["checkpoint"] = {"every_steps": epoch_steps, "every_seconds": 3600}
    first, second = workload.folder / "job", workload.folder / "copy"

    def run(folder: Path, pservers: int, train: Json) -> Residence:
        settings = {**job, "train": {**job["train"], **train}}
        with launch(workload.program, folder, settings, 1, pservers, resume=bool(train)) as live:
            found = watch(live, processes=2 + pservers, pause_seconds=2 * workload.scale)
            if not train and not any(
                now.checkpoint_step == epoch_steps and now.step < 2 * epoch_steps
                for now in live.history
            ):
                raise live.failure("no steps were seen after the save, so none may have met it")
            return found

    met = []
    for _ in range(rounds):
        grown = run(first, 4, {})
        more = {"epochs": 3, "max_steps": grown.summary["steps"] + RESUMED_STEPS}
        subprocess.run(["cp", "-al", first, second], check=True)
        on_three, on_four = run(first, 3, more), run(second, 4, more)
        shutil.rmtree(second)
        for name, each in (("grown and saved on 4", grown), ("restored on 3", on_three)):
            peak, rows = sum(each.peaks.values()), each.summary["table_rows"]
            text = f"{name}: {rows:,} rows in {peak / GIB:.2f} GiB, all processes; target 8"
            met.append(verdict(peak < MOST_BYTES and rows >= 1e8 * workload.scale, text))
        same = on_three.summary["model_digest"] == on_four.summary["model_digest"]
        met.append(verdict(same, f"{RESUMED_STEPS} more steps on 3 and on 4 give one digest"))
        stall = grown.summary["checkpoints"]["longest_step_seconds"]
        text = (
            f"the longest step took {1000 * stall:.0f} ms, while the table grew or was saved, at"
            f" {FIELDS * grown.summary['samples_per_second']:,.0f} keys a second; target 100"
        )
        met.append(verdict(stall <= MOST_STALL_SECONDS, text))
    return met
