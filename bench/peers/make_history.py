"""Adds a history to each row of make_log.py's log, as text for Oarlock and as ids for the peers.

A history holds the items of other rows. Some of those rows share the row's label, so there is a
signal to learn. All histories are equally long, which spares the peers any padding.
"""

import sys
from pathlib import Path

import numpy as np

from peers.batches import HELD_OUT, Batches
from peers.workload import BATCH, HISTORY_LENGTH, ITEM_FIELD, NUMBERS, TRAIN_BATCHES

SEED = 2
SHARE_WITH_SAME_LABEL = 0.5


def write_histories(work: Path) -> None:
    rng, batches = np.random.default_rng(SEED), Batches(work)
    records = batches.read(range(HELD_OUT.stop))
    labels = np.concatenate([record["labels"] for record in records])
    items = np.concatenate([record["ids"][:, ITEM_FIELD] for record in records])
    # Only training rows are drawn, so that no held-out label reaches the training files.
    trained = TRAIN_BATCHES * BATCH
    drawn = rng.integers(trained, size=(len(labels), HISTORY_LENGTH))
    for label in (0, 1):
        alike = (rng.random(drawn.shape) < SHARE_WITH_SAME_LABEL) & (labels == label)[:, None]
        drawn[alike] = rng.choice(np.flatnonzero(labels[:trained] == label), alike.sum())

    files = {name: (work / name).read_bytes().splitlines() for name in ("train.tsv", "test.tsv")}
    column = 1 + NUMBERS + ITEM_FIELD
    texts = np.array([line.split(b"\t")[column] for line in files["train.tsv"]], object)
    histories = iter(drawn)
    for name, lines in files.items():
        with (work / f"history-{name}").open("wb") as file:
            file.writelines(
                b"%s\t%s\n" % (line, b"|".join(texts[next(histories)])) for line in lines
            )
    unfinished = batches.histories.with_suffix(".part.npy")
    np.save(unfinished, items[drawn].reshape(-1, BATCH, HISTORY_LENGTH))
    unfinished.replace(batches.histories)


if __name__ == "__main__":
    write_histories(Path(sys.argv[1]))
