"""Logistic regression in Vowpal Wabbit, from text in its own format.

Neither the conversion of the text nor the start of Python is timed.
"""

import itertools
import math
import os
import string
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from peers.batches import Batches
from peers.harness import Member
from peers.workload import BATCH, NUMBERS, TEST_BATCHES

LEARN = ["--loss_function=logistic", "--bit_precision=22"]


def example(line: str) -> str:
    """One letter before a key tells its field, which is shorter than a namespace for each."""
    cells = line.removesuffix("\n").split("\t")
    numbers = enumerate(cells[1 : 1 + NUMBERS])
    keys = zip(string.ascii_lowercase, cells[1 + NUMBERS :], strict=True)
    words = ["1" if cells[0] == "1" else "-1", "|n"]
    words += [f"{column}:{math.log1p(int(cell)):.3f}" for column, cell in numbers if cell]
    words += ["|k", *(field + cell for field, cell in keys if cell)]
    return " ".join(words) + "\n"


def converted(text: Path, batches: int) -> Path:
    """The first batches of `text`, which later runs find converted."""
    path = text.parent / f"peers/{text.stem}-{batches}.vw"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        with text.open() as lines, unfinished.open("w") as file:
            file.writelines(map(example, itertools.islice(lines, batches * BATCH)))
        unfinished.replace(path)
    return path


def run_vw(data: Path, *options: str) -> float:
    """Returns the seconds that it took."""
    command = [sys.executable, "-m", "vowpalwabbit", "--quiet", "-d", str(data), *options]
    start = time.monotonic()
    subprocess.run(command, check=True)
    return time.monotonic() - start


def main() -> None:
    member = Member()
    job = member.job
    train = converted(job.work / "train.tsv", job.batches)
    test = converted(job.work / "test.tsv", TEST_BATCHES)
    # This run is for the AUC, so the timed one need not save its model.
    run_vw(train, *LEARN, "--final_regressor=model")
    run_vw(test, "--testonly", "--initial_regressor=model", "--predictions=scores")
    startup = min(run_vw(Path(os.devnull), *LEARN) for _ in range(2))
    rate = job.batches * BATCH / (run_vw(train, *LEARN) - startup)
    member.report(rate, Batches(job.work).auc(np.loadtxt("scores")), startup)


if __name__ == "__main__":
    main()
