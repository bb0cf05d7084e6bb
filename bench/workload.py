"""The sparse-heavy workload of compare.py, as the jobs that resilience.py disturbs."""

import itertools
import math
import statistics
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from compare import BATCH, TRAIN_BATCHES, deepfm
from live_job import Json, LiveJob, launch, undisturbed
from runs import Run

STEP_ROWS = 2 * BATCH
# For a job that is stopped from outside.
ENDLESS_EPOCHS = 100_000


@dataclass(frozen=True)
class Workload:
    """Reads from `work`, and writes only in `folder`. A `scale` below 1 shrinks all sizes."""

    program: Path
    work: Path
    folder: Path
    scale: float

    @property
    def epoch_steps(self) -> int:
        return math.ceil(self.scale * TRAIN_BATCHES * BATCH / STEP_ROWS)

    @property
    def checkpoint_seconds(self) -> float:
        return 5 * self.scale

    def rows(self, steps: int) -> Path:
        """A file of the first training rows, enough for that many steps."""
        whole = self.work / "train.tsv"
        if steps * STEP_ROWS >= TRAIN_BATCHES * BATCH:
            return whole
        part = self.folder / f"train-{steps}.tsv"
        if not part.exists():
            with whole.open("rb") as rows, part.open("wb") as out:
                out.writelines(itertools.islice(rows, steps * STEP_ROWS))
        return part

    def large_steps_job(self, epochs: int) -> Json:
        """At the batch size that suits a GPU."""
        return {
            "data": {"train": [str(self.rows(self.epoch_steps))], "format": "criteo"},
            "model": deepfm("sparse-heavy"),
            "train": {"batch_size": 16384, "epochs": epochs},
        }

    def launch(
        self,
        train: Json,
        *,
        trainers: int = 2,
        epoch_steps: int | None = None,
        checkpoint_seconds: float = 1e6,
        evaluate: bool = False,
        flags: Sequence[str] = (),
        transport: str = "auto",
    ) -> AbstractContextManager[LiveJob]:
        """`train` adds to that section of the job file. There are always 2 pservers."""
        data = {"train": [str(self.rows(epoch_steps or self.epoch_steps))], "format": "criteo"}
        if evaluate:
            data["eval"] = [str(self.work / "test.tsv")]
        job = {
            "data": data,
            "model": deepfm("sparse-heavy"),
            "train": {"epochs": 1, "batch_size": STEP_ROWS, **train},
            "checkpoint": {"every_seconds": checkpoint_seconds},
            "tables": {"transport": transport},
        }
        return launch(self.program, self.folder / "job", job, trainers, 2, flags=flags)


def as_run(summary: Json) -> Run:
    """What was not measured is NaN."""
    undisturbed(summary)
    auc = summary["eval"]["auc"] if summary["eval"] else math.nan
    return Run(summary["samples_per_second"], auc, math.nan)


def spread(values: list[float], form: str) -> str:
    """The median, and the range if there is one."""
    median = f"{statistics.median(values):{form}}"
    if min(values) == max(values):
        return median
    return f"{median} ({min(values):{form}} to {max(values):{form}})"
