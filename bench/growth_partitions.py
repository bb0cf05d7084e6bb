#!/usr/bin/env python3
"""Measure how a job's processor time and its manifest grow with the number of its partitions.

Each partition is one step of its own rows, so what is measured is the cost of a partition's turn.
The two sizes run in turns. Processor time changes little with what else the machine is doing.
"""

import argparse
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import OARLOCK, verdict
from workload import spread

FACTOR = 10
MOST_TIME_RATIO = 12
# A manifest keeps a varying number of recent partitions, so its size swings between two bounds.
MOST_MANIFEST_RATIO = 2


def write_partitions(work: Path, partitions: int, rows: int) -> None:
    rng = random.Random(1)
    for number in range(partitions):
        lines = [f"{row % 2},u{rng.randrange(200)},i{rng.randrange(50)}" for row in range(rows)]
        (work / f"{number}.csv").write_text("\n".join(["y,user,item", *lines, ""]))


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def train(program: Path, work: Path, partitions: int, rows: int) -> tuple[float, int]:
    """Returns the processor seconds of a job from scratch, and the bytes of its last manifest."""
    out, cache, job_file = work / "out", work / "cache", work / "job.json"
    for folder in (out, cache):
        shutil.rmtree(folder, ignore_errors=True)
    data = {"order": "by_partition", "label": "y", "sparse": ["user", "item"]}
    job = {
        "data": {"train": f"{{0..{partitions - 1}}}.csv", **data},
        "model": {"type": "lr"},
        "train": {"batch_size": rows, "epochs": 1},
    }
    job_file.write_text(json.dumps(job))
    before = children_seconds()
    subprocess.run(
        [str(program), "train", str(job_file), f"--out={out}", "--threads=1"],
        env={**os.environ, "OARLOCK_CACHE_DIR": str(cache)},
        capture_output=True,
        check=True,
    )
    seconds = children_seconds() - before
    trained = len(json.loads((out / "summary.json").read_text())["partitions"])
    if trained != partitions:
        sys.exit(f"expected {partitions} partitions in the summary, found {trained}")
    return seconds, max(out.glob("checkpoints/manifest-*")).stat().st_size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=OARLOCK)
    parser.add_argument("--partitions", type=int, default=100, help="of the smaller job")
    parser.add_argument("--rows", type=int, default=128, help="of each partition")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    counts = (args.partitions, FACTOR * args.partitions)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_partitions(work, counts[1], args.rows)
        pairs = [
            [train(args.program, work, count, args.rows) for count in counts]
            for _ in range(args.rounds)
        ]
    for count, runs in zip(counts, zip(*pairs, strict=True), strict=True):
        seconds = spread([seconds for seconds, _ in runs], ".2f")
        print(f"  {count:,} partitions: {seconds} s, and a manifest of {runs[0][1]:,} bytes")
    ratios = [many[0] / few[0] for few, many in pairs]
    growth = pairs[0][1][1] / pairs[0][0][1]
    met = [
        verdict(
            statistics.median(ratios) <= MOST_TIME_RATIO,
            f"{spread(ratios, '.1f')} times the processor time; target {MOST_TIME_RATIO}",
        ),
        verdict(
            growth <= MOST_MANIFEST_RATIO,
            f"a manifest {growth:.1f} times as large; target {MOST_MANIFEST_RATIO}",
        ),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
