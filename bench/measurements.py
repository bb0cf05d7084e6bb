"""The command line of a script that holds several measurements to their targets."""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from compare import OARLOCK, verdict
from live_job import MeasurementError
from workload import Workload


@dataclass(frozen=True)
class Measurement:
    name: str
    layout: str
    measure: Callable[[Workload, int], list[bool]]
    rounds: int


def hold(measurement: Measurement, suite: str, args: argparse.Namespace) -> bool:
    """A measurement that cannot be made is a miss, and leaves its last job's folder to be read."""
    print(f"{measurement.name}, {measurement.layout}", flush=True)
    work = args.work.resolve()
    folder = work / suite / measurement.name.replace(" ", "-")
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


def main(suite: str, description: str, measurements: list[Measurement]) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--program", type=Path, default=OARLOCK)
    parser.add_argument(
        "--work",
        type=Path,
        default=OARLOCK.parents[1] / "bench",
        help=f"holds train.tsv and test.tsv from compare.py; outputs go to its folder {suite}",
    )
    parser.add_argument("--rounds", type=int, help="default: by measurement")
    parser.add_argument("--only", default="", help="run only measurements whose name has this text")
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="shrink data, durations and intervals to this share, to try the script out",
    )
    args = parser.parse_args()
    chosen = [measurement for measurement in measurements if args.only in measurement.name]
    if not chosen:
        parser.error(f"--only matches none of: {', '.join(m.name for m in measurements)}")
    if args.rounds is not None and args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0 < args.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    for path in (args.program, args.work / "train.tsv", args.work / "test.tsv"):
        if not path.is_file():
            parser.error(f"{path} is missing; scripts/build and compare.py make what this needs")
    if args.scale < 1:
        print(f"at {args.scale:g} of full size, so the verdicts say nothing about the targets")
    met = [hold(measurement, suite, args) for measurement in chosen]
    return 0 if all(met) else 1
