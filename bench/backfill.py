#!/usr/bin/env python3
"""Measure how soon the first step comes with many partitions, against one, with a cold index cache.

Each partition is a link to one file of Criteo-shaped rows, so that 100 need the disk of one. The
job knows files by their paths, and reads each anew. Run nothing else meanwhile.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from click_log import write_log
from compare import OARLOCK, verdict
from runs import train
from workload import spread

MOST_RATIO = 1.2


def write_partitions(work: Path, partitions: int, rows: int) -> None:
    write_log(work, rows, 1000)
    with (work / "0.tsv").open("wb") as whole:
        for part in sorted((work / "train").iterdir()):
            whole.write(part.read_bytes())
    for number in range(1, partitions):
        (work / f"{number}.tsv").hardlink_to(work / "0.tsv")


def first_step_seconds(program: Path, work: Path, partitions: int) -> float:
    entries = f"{{0..{partitions - 1}}}.tsv"
    job = {
        "data": {"train": entries, "order": "by_partition", "eval": "test", "format": "criteo"},
        "train": {"epochs": 1, "batch_size": 1024, "max_steps": 50},
    }
    return train(program, work, job, ["--trainers=2", "--pservers=2"]).first_step_seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=OARLOCK)
    parser.add_argument("--partitions", type=int, default=100)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_partitions(work, args.partitions, args.rows)
        pairs = [
            [first_step_seconds(args.program, work, count) for count in (1, args.partitions)]
            for _ in range(args.rounds)
        ]
    print(f"  1 partition: {spread([one for one, _ in pairs], '.2f')} s")
    print(f"  {args.partitions} partitions: {spread([many for _, many in pairs], '.2f')} s")
    ratios = [many / one for one, many in pairs]
    text = f"{spread(ratios, '.2f')} times as long; target {MOST_RATIO}"
    return 0 if verdict(statistics.median(ratios) <= MOST_RATIO, text) else 1


if __name__ == "__main__":
    sys.exit(main())
