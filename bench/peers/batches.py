"""The log as the peers get it: parsed, with each key replaced by the number of its table row."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from peers.workload import BATCH, FIELDS, NUMBERS, TEST_BATCHES, TRAIN_BATCHES

Array = Any

# The bytes of one batch's file. The numbers are after log1p, as Oarlock feeds them.
LAYOUT = np.dtype(
    [("labels", "f4", BATCH), ("numbers", "f4", (BATCH, NUMBERS)), ("ids", "i4", (BATCH, FIELDS))]
)
HELD_OUT = range(TRAIN_BATCHES, TRAIN_BATCHES + TEST_BATCHES)


class Batches:
    """A folder with a file for each batch. All fields share one range of ids, field after field."""

    def __init__(self, work: Path) -> None:
        self.folder = work / "peers/batches"
        # The ids of each batch's histories, once make_history.py has run.
        self.histories = work / "peers/histories.npy"
        self._sizes = self.folder / "field_sizes.json"

    def write(self, labels: Array, numbers: Array, ids: Array, field_sizes: list[int]) -> None:
        self.folder.mkdir(parents=True)
        for index in range(HELD_OUT.stop):
            rows = slice(index * BATCH, (index + 1) * BATCH)
            np.array((labels[rows], numbers[rows], ids[rows]), LAYOUT).tofile(self.path(index))
        self._sizes.write_text(json.dumps(field_sizes))

    def path(self, index: int) -> Path:
        return self.folder / str(index)

    def read(self, indices: Iterable[int]) -> list[Array]:
        """Each batch is a record in LAYOUT."""
        return [np.fromfile(self.path(index), LAYOUT)[0] for index in indices]

    def field_sizes(self) -> list[int]:
        """How many ids each field has."""
        return list(json.loads(self._sizes.read_text()))

    def table_rows(self) -> int:
        return sum(self.field_sizes())

    def auc(self, scores: Array) -> float:
        """Of one score for each held-out row. Tied scores share their mean rank."""
        clicked = np.concatenate([batch["labels"] for batch in self.read(HELD_OUT)]) == 1
        scores = np.ravel(scores)
        clicks, others = scores[clicked], np.sort(scores[~clicked])
        beaten = others.searchsorted(clicks, "left") + others.searchsorted(clicks, "right")
        return float(beaten.mean() / 2 / len(others))
