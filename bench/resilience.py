#!/usr/bin/env python3
"""Measure what failures, exactness, a slow trainer and checkpoints cost, against their targets.

Each measurement's module gives its method. All take about 8 minutes. Run nothing else meanwhile.
"""

import argparse
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import checkpoint_cost
import exact_speed
import large_shard
import stalls
import straggler
import tls_cost
from compare import OARLOCK, verdict
from live_job import MeasurementError
from workload import Workload


@dataclass(frozen=True)
class Measurement:
    name: str
    layout: str
    measure: Callable[[Workload, int], list[bool]]
    rounds: int


MEASUREMENTS = [
    Measurement("stalls", "2 trainers + 2 pservers", stalls.measure, 3),
    Measurement("exact", "2 trainers + 2 pservers", exact_speed.measure, 3),
    Measurement("tls", "2 trainers + 2 pservers", tls_cost.measure, 3),
    Measurement("async", "3 trainers, one of them slowed, + 2 pservers", straggler.measure, 2),
    Measurement("checkpoints", "2 trainers + 2 pservers", checkpoint_cost.measure, 1),
    Measurement("large shard", "1 trainer + 1 pserver", large_shard.measure, 1),
]


def hold(measurement: Measurement, args: argparse.Namespace) -> bool:
    """A measurement that cannot be made is a miss, and leaves its last job's folder to be read."""
    print(f"{measurement.name}, {measurement.layout}", flush=True)
    work = args.work.resolve()
    folder = work / "resilience" / measurement.name.replace(" ", "-")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    workload = Workload(args.program.resolve(), work, folder, args.scale)
    try:
        met = all(measurement.measure(workload, args.rounds or measurement.rounds))
    except MeasurementError as error:
        return verdict(False, f"not measured: {error}")
    # The logs stay, as they explain a miss.
    shutil.rmtree(folder / "job/out/checkpoints", ignore_errors=True)
    for rows in folder.glob("*.tsv"):
        rows.unlink()
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=OARLOCK)
    parser.add_argument(
        "--work",
        type=Path,
        default=OARLOCK.parents[1] / "bench",
        help="holds train.tsv and test.tsv from compare.py; outputs go to its folder resilience",
    )
    parser.add_argument("--rounds", type=int, help="default: from 1 to 3, by measurement")
    parser.add_argument("--only", default="", help="run only measurements whose name has this text")
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="shrink data, durations and intervals to this share, to try the script out",
    )
    args = parser.parse_args()
    chosen = [measurement for measurement in MEASUREMENTS if args.only in measurement.name]
    if not chosen:
        parser.error(f"--only matches none of: {', '.join(m.name for m in MEASUREMENTS)}")
    if args.rounds is not None and args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0 < args.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    for path in (args.program, args.work / "train.tsv", args.work / "test.tsv"):
        if not path.is_file():
            parser.error(f"{path} is missing; scripts/build and compare.py make what this needs")
    if args.scale < 1:
        print(f"at {args.scale:g} of full size, so the verdicts say nothing about the targets")
    met = [hold(measurement, args) for measurement in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
