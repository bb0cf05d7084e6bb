"""Writes the seeded click log into a work folder, as text for Oarlock and as batches for the peers.

The fields have the key counts and empty cells of Kaggle's Criteo set, and keys follow Zipf's law.
Each key and each number adds to a row's log-odds of a click, so there is a signal to learn.
"""

import itertools
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from peers.batches import Array, Batches
from peers.workload import BATCH, LOG_ROWS, TEST_BATCHES, TRAIN_BATCHES

# fmt: off
# For each number: the mean of its logarithm, and the percentage of its cells that are empty.
NUMBER_COLUMNS = [
    (0.5, 45), (2, 0), (2, 21), (1.5, 22), (7, 3), (3.5, 22), (1.5, 4), (2, 0), (3.5, 4), (0, 45),
    (0.7, 4), (0, 77), (1.5, 22),
]
# For each field: how many keys it can have, and the percentage of its cells that are empty.
KEY_COLUMNS = [
    (1_460, 0), (583, 0), (10_131_227, 3), (2_202_608, 3), (305, 0), (24, 12), (12_517, 0),
    (633, 0), (3, 0), (93_145, 0), (5_683, 0), (8_351_593, 3), (3_194, 0), (27, 0), (14_992, 0),
    (5_461_306, 3), (10, 0), (5_652, 0), (2_173, 44), (4, 44), (7_046_547, 3), (18, 76), (15, 0),
    (286_181, 3), (105, 44), (142_572, 44),
]
# fmt: on
SEED = 1
CLICK_RATE = 0.25
EMPTY = -1


@dataclass(frozen=True)
class Column:
    """A column's distinct values, in the order that they appear, and which one each row has.

    That order puts the frequent keys' table rows side by side, which helps the peers' caches.
    """

    values: Array
    codes: Array

    @staticmethod
    def of(cells: Array) -> "Column":
        values, first_rows, codes = np.unique(cells, return_index=True, return_inverse=True)
        order = first_rows.argsort()
        return Column(values[order], order.argsort().astype(np.int32)[codes])

    def text(self, pattern: bytes, shown: Array) -> Array:
        """Each row's cell. `shown` has what to print for each distinct value."""
        cells = np.array([pattern % value for value in shown.tolist()], object)
        cells[self.values == EMPTY] = b""
        return cells[self.codes]


def with_gaps(rng: np.random.Generator, cells: Array, percent: int) -> Column:
    return Column.of(np.where(rng.uniform(0, 100, len(cells)) < percent, EMPTY, cells))


def draw_labels(rng: np.random.Generator, log_odds: Array) -> Array:
    """A threshold on logistic noise is the logistic model, with the bias that gives CLICK_RATE."""
    noisy = log_odds + rng.logistic(size=len(log_odds))
    return (noisy > np.quantile(noisy, 1 - CLICK_RATE)).astype(np.int32)


def write_log(work: Path) -> None:
    rng = np.random.default_rng(SEED)
    log_odds = np.zeros(LOG_ROWS)
    texts, numbers, ids = [], [], []
    field_sizes: list[int] = []
    for (log_mean, gaps), weight in zip(NUMBER_COLUMNS, itertools.cycle([0.15, -0.15])):
        column = with_gaps(rng, rng.lognormal(log_mean, 1.2, LOG_ROWS).astype(np.int32), gaps)
        numbers.append(np.log1p(column.values.clip(0), dtype=np.float32)[column.codes])
        log_odds += weight * numbers[-1]
        texts.append(column.text(b"%d", column.values))
    for key_count, gaps in KEY_COLUMNS:
        frequencies = np.arange(1, key_count + 1) ** -1.05
        ranks = rng.choice(key_count, LOG_ROWS, p=frequencies / frequencies.sum())
        column = with_gaps(rng, ranks, gaps)
        size = len(column.values)
        log_odds += (rng.uniform(-0.5, 0.5, size) * (column.values != EMPTY))[column.codes]
        texts.append(column.text(b"%08x", rng.choice(1 << 32, size, replace=False)))
        ids.append(column.codes + sum(field_sizes))
        field_sizes.append(size)
    labels = draw_labels(rng, log_odds)

    # What the peers converted from an earlier log goes too.
    shutil.rmtree(work / "peers", ignore_errors=True)
    Batches(work).write(labels, np.stack(numbers, 1), np.stack(ids, 1), field_sizes)
    rows = zip(np.array([b"0", b"1"], object)[labels], *texts, strict=True)
    for name, batches in (("train.tsv", TRAIN_BATCHES), ("test.tsv", TEST_BATCHES)):
        with (work / name).open("wb") as file:
            file.writelines(
                b"\t".join(row) + b"\n" for row in itertools.islice(rows, batches * BATCH)
            )


if __name__ == "__main__":
    write_log(Path(sys.argv[1]))
