#!/usr/bin/env python3
"""Measure how a job's processor time grows with the number of its columns.

The job has few rows, so what is measured is the cost of starting, saving and scoring a wide model.
The two sizes run in turns. Processor time changes little with what else the machine is doing.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from compare import OARLOCK, verdict
from growth_partitions import FACTOR, MOST_TIME_RATIO, children_seconds
from workload import spread

ROWS = 32
# The settings of sparse feature number n, by the name of the case.
FEATURES: dict[str, Callable[[int], dict[str, object]]] = {
    "plain features": lambda n: {},
    "shared rows": lambda n: {"share": "c0"},
    "tables of their own": lambda n: {"dim": 2},
    "crosses": lambda n: {"name": f"x{n}", "cross": [f"c{n}", f"n{n}"]},
}


def write_job(folder: Path, columns: int, case: str) -> None:
    """Half of the columns are numbers, and half are categories."""
    rng, half = random.Random(1), range(columns // 2)
    lines = [",".join(["y", *(f"n{n}" for n in half), *(f"c{n}" for n in half)])]
    for row in range(ROWS):
        lines.append(",".join([str(row % 2), *(str(rng.randrange(9)) for _ in range(columns))]))
    folder.mkdir()
    (folder / "rows.csv").write_text("\n".join([*lines, ""]))
    data = {
        "train": "rows.csv",
        "label": "y",
        "dense": [f"n{n}" for n in half],
        "sparse": [{"name": f"c{n}"} | FEATURES[case](n) for n in half],
    }
    job = {
        "data": data,
        "model": {"embedding_dim": 4, "hidden": [8]},
        "train": {"batch_size": ROWS, "epochs": 1},
    }
    (folder / "job.json").write_text(json.dumps(job))


def run(program: Path, folder: Path) -> dict[str, float]:
    """The processor seconds of each command, for a job from scratch."""
    for made in ("out", "model", "cache"):
        shutil.rmtree(folder / made, ignore_errors=True)
    seconds = {}
    for command in (
        ["train", "job.json", "--out=out", "--threads=1"],
        ["export", "out", "--out=model"],
        ["predict", "model", "rows.csv"],
    ):
        before = children_seconds()
        environment = {**os.environ, "OARLOCK_CACHE_DIR": str(folder / "cache")}
        subprocess.run(
            [program, *command], cwd=folder, env=environment, capture_output=True, check=True
        )
        seconds[command[0]] = children_seconds() - before
    return seconds


def measure(program: Path, case: str, columns: int, rounds: int) -> bool:
    print(case, flush=True)
    with tempfile.TemporaryDirectory() as work:
        folders = [Path(work, "few"), Path(work, "many")]
        for folder, count in zip(folders, (columns, FACTOR * columns), strict=True):
            write_job(folder, count, case)
        pairs = [[run(program, folder) for folder in folders] for _ in range(rounds)]
    met = []
    for command in pairs[0][0]:
        ratios = [many[command] / few[command] for few, many in pairs]
        times = [statistics.median(pair[size][command] for pair in pairs) for size in (0, 1)]
        text = f"{command}: {times[0]:.2f} s and {times[1]:.2f} s, {spread(ratios, '.1f')} times"
        is_met = statistics.median(ratios) <= MOST_TIME_RATIO
        met.append(verdict(is_met, f"{text}; target {MOST_TIME_RATIO}"))
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=OARLOCK)
    parser.add_argument("--columns", type=int, default=1000, help="of the smaller job")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run only cases whose name has this text")
    args = parser.parse_args()
    cases = [case for case in FEATURES if args.only in case]
    met = [measure(args.program.resolve(), case, args.columns, args.rounds) for case in cases]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
