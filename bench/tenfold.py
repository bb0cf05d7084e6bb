"""The sparse-heavy rate on ten times the rows and keys, over that on the workload itself.

The large log is ten copies of the small one. Keys that occur over 100 times are the same in every
copy, and all others differ, so that a step has as many distinct keys as before.
"""

import functools
import statistics
from pathlib import Path

import numpy as np  # type: ignore[import-not-found, unused-ignore]
from compare import BATCH, deepfm, verdict
from live_job import launch
from runs import Interleaving, Run
from workload import Workload, as_run, spread

COPIES, MOST_RARE_COUNT, KEY_BYTES, LEAST_RATIO = 10, 100, 8, 0.85


def write_copies(source: Path, target: Path) -> None:
    text = np.fromfile(source, np.uint8)
    ends = np.flatnonzero((text == ord("\t")) | (text == ord("\n")))
    # Only keys are that long.
    starts = ends[1:][np.diff(ends) == KEY_BYTES + 1] - KEY_BYTES
    cells = np.lib.stride_tricks.sliding_window_view(text, KEY_BYTES)[starts]
    _, key, counts = np.unique(cells.view(np.uint64), return_inverse=True, return_counts=True)
    rare = starts[counts[key.ravel()] <= MOST_RARE_COUNT]
    # Each bit of a copy's number turns one hex digit into another letter.
    other = np.zeros(256, np.uint8)
    other[list(b"0123456789abcdef")] = list(b"GHIJKLMNOPQRSTUV")
    with target.open("wb") as out:
        for number in range(COPIES):
            copy = text.copy()
            for bit in (bit for bit in range(4) if number >> bit & 1):
                copy[rare + bit] = other[text[rare + bit]]
            copy.tofile(out)


def measure(workload: Workload, rounds: int) -> list[bool]:
    small, large = workload.rows(workload.epoch_steps), workload.folder / "tenfold.tsv"
    write_copies(small, large)
    table_rows = {}

    def run(rows: Path, trainers: int, pservers: int) -> Run:
        job = {
            "data": {"train": [str(rows)], "format": "criteo"},
            "model": deepfm("sparse-heavy"),
            "train": {"epochs": 1, "batch_size": BATCH * trainers},
        }
        with launch(workload.program, workload.folder / "job", job, trainers, pservers) as live:
            summary = live.summary()
        table_rows[rows] = summary["table_rows"]
        return as_run(summary)

    met = []
    for layout in ((2, 2), (1, 0)):
        interleaving = Interleaving(functools.partial(run, small, *layout))
        for _ in range(rounds):
            interleaving.add({"large": functools.partial(run, large, *layout)})
        ratios = [1 / ratio for ratio in interleaving.ratios["large"]]
        text = (
            f"{layout[0]} + {layout[1]}: {spread(ratios, '.2f')} of the rate, with"
            f" {table_rows[large]:,} table rows for {table_rows[small]:,}; target {LEAST_RATIO}"
        )
        met.append(verdict(statistics.median(ratios) >= LEAST_RATIO, text))
    return met
