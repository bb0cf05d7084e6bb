"""The dense-heavy deepfm job that gpu.py and cpu_threads.py time, and their shared options."""

import argparse
import importlib.util
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import phases
from runs import Run, TrainingError, train

DIM, HIDDEN, BATCH = 16, [400, 400, 400], 16384
LEAST_STEPS = 3
MOST_AUC_GAP = 0.01


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def parse_arguments(parser: argparse.ArgumentParser, rows: int) -> argparse.Namespace:
    """Adds the shared options first."""
    add = parser.add_argument
    add("--rows", type=positive, default=rows, help="in an epoch")
    add("--batch", type=positive, default=BATCH)
    add("--hidden", type=positive, nargs="+", default=HIDDEN)
    add("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    add("--report", type=Path, help="a file for the results, as lines of JSON")
    add("--keep", type=Path, metavar="DIR", help="a folder for each run's logs, summary and trace")
    args = parser.parse_args()
    if args.rows < LEAST_STEPS * args.batch:
        parser.error(f"a steady rate needs --rows of at least {LEAST_STEPS} times --batch")
    args.build = args.build.resolve()
    return args


def missing_packages(*names: str) -> str | None:
    missing = [name for name in names if not importlib.util.find_spec(name)]
    return f"{sys.executable} has no {' or '.join(missing)}" if missing else None


def last_line(error: TrainingError) -> str:
    return str(error).strip().rpartition("\n")[2] or f"exit status {error.status}"


class Runner:
    """Runs Oarlock in `work`, where click_log.write_log puts the data."""

    def __init__(self, args: argparse.Namespace, work: Path, variables: Mapping[str, str]) -> None:
        self.args, self.work, self.variables = args, work, variables
        self.launches = 0

    def launch(self, name: str, job: Mapping[str, object], options: list[str]) -> Run:
        self.launches += 1
        try:
            return train(self.args.build / "bin/oarlock", self.work, job, options, self.variables)
        finally:
            if self.args.keep:
                self.keep_records(self.args.keep / f"{self.launches:02}-{name}")

    def keep_records(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for pattern in ("logs/*.log", "summary.json", "metrics.jsonl", "trace.json"):
            for file in (self.work / "out").glob(pattern):
                shutil.copy(file, folder)

    def time(
        self, name: str, settings: Mapping[str, object], options: list[str]
    ) -> tuple[Run, phases.Phases]:
        """`settings` adds to the job's `train` section."""
        job = {
            "data": {"train": "train", "eval": "test", "format": "criteo"},
            "model": {"type": "deepfm", "embedding_dim": DIM, "hidden": self.args.hidden},
            "train": {"epochs": 1, "batch_size": self.args.batch, **settings},
        }
        return self.launch(name, job, [*options, "--trace"]), phases.read(self.work / "out")
