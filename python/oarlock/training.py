"""Trains a model as `oarlock train` does: the job's processes run no Python."""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import _core, command, settings
from oarlock.errors import Error
from oarlock.model import Model
from oarlock.paths import PathLike, absolute


class _SavedProgram:
    """Named by its content, so that a refused resume cannot overwrite the job's own program."""

    def __init__(self, model: Model, out: Path) -> None:
        self._programs = model.programs()
        # train() passes the model's objective on, unless the caller gives another.
        self._inputs = model.declared_inputs(objective=False)
        digest = hashlib.sha256(self._inputs)
        for program in self._programs:
            digest.update(hashlib.sha256(program.serialize_to_string()).digest())
        self.folder = out / "programs" / digest.hexdigest()[:16]
        upwards = [self.folder, *self.folder.parents]
        self._new = list(itertools.takewhile(lambda folder: not folder.exists(), upwards))

    def write(self) -> None:
        _core.save_model(*self._programs, self.folder, self._inputs)

    def take_back(self) -> None:
        if self._new:
            shutil.rmtree(self.folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            for folder in self._new[1:]:
                folder.rmdir()


def _stamp(file: Path) -> tuple[int, int] | None:
    if not file.is_file():
        return None
    stat = file.stat()
    return stat.st_ino, stat.st_mtime_ns


def _launch(arguments: list[str], out: Path, program: _SavedProgram) -> dict[str, Any]:
    summary = out / "summary.json"
    earlier = _stamp(summary)
    program.write()
    outcome = command.run_to_end(
        ["train", *arguments, f"--out={out}", f"--stop-with={os.getpid()}"]
    )
    stopped = outcome.status > 128 and _stamp(summary) not in (earlier, None)
    if outcome.status == 0 or stopped:
        return dict(json.loads(summary.read_bytes()))
    if outcome.is_mistake:
        program.take_back()
    if outcome.interrupted and outcome.status not in (1, 2):
        raise KeyboardInterrupt
    raise outcome.error()


def train(
    model: Model,
    job: PathLike | None = None,
    *,
    out: PathLike,
    data: Mapping[str, Any] | None = None,
    optimizer: Mapping[str, Any] | None = None,
    schedule: Mapping[str, Any] | None = None,
    train: Mapping[str, Any] | None = None,
    evaluation: Mapping[str, Any] | None = None,
    tables: Mapping[str, Any] | None = None,
    checkpoint: Mapping[str, Any] | None = None,
    recovery: Mapping[str, Any] | None = None,
    init_stddev: float | None = None,
    trainers: int = 1,
    pservers: int = 0,
    threads: int | None = None,
    device: str | None = None,
    gpus_per_trainer: int | None = None,
    trace: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Trains `model` in the folder `out`, or resumes the job there, and returns its summary.

    The mappings are the sections of a job file, and override those of `job`. Their paths are
    relative to the working folder. data.dense and data.sparse default to the model's inputs,
    and data.objective to the model's. If you give them, they must keep the inputs' settings.

    With `overwrite`, it replaces the job in `out` instead of resuming it.

    Ctrl-C saves a checkpoint, and the summary's state is then "stopped". If it comes before the job
    has started, or a second time, KeyboardInterrupt is raised.
    """
    folder = Path(out).absolute()
    program = _SavedProgram(model, folder)
    given = {
        "optimizer": optimizer,
        "schedule": schedule,
        "train": train,
        "evaluation": evaluation,
        "tables": tables,
        "checkpoint": checkpoint,
        "recovery": recovery,
    }
    sections = {name: dict(section) for name, section in given.items() if section}
    defaults: dict[str, Any] = model.columns()
    if model.objective:
        defaults["objective"] = model.objective
    sections["data"] = settings.data_section(data or {}, job, defaults)
    # The model takes the place of any that the job file describes.
    sections["model"] = dict.fromkeys(_core.built_in_model_keys())
    sections["model"]["program"] = program.folder
    if init_stddev is not None:
        sections["model"]["init_stddev"] = init_stddev
    flags = {
        "trainers": trainers,
        "pservers": pservers,
        "threads": threads,
        "device": device,
        "gpus-per-trainer": gpus_per_trainer,
    }
    with tempfile.TemporaryDirectory(prefix="oarlock-") as scratch:
        arguments = settings.job_arguments(job, sections, Path(scratch))
        arguments += [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
        switches = {"--trace": trace, "--overwrite": overwrite}
        arguments += [switch for switch, is_on in switches.items() if is_on]
        try:
            return _launch(arguments, folder, program)
        except Error as error:
            raise type(error)(str(error).replace(f"{scratch}/", "")) from None


def predict(
    out: PathLike, *files: PathLike, cold_start: bool = False, max_bad_rows: int | str | None = None
) -> NDArray[np.float32]:
    """The prediction of the job in `out` for each row of `files`; NaN for a bad row.

    With several labels, there is a column for each. The keywords are the command's flags.
    """
    paths = [absolute(path) for path in (out, *files)]
    flags = ["--cold-start"] if cold_start else []
    if max_bad_rows is not None:
        flags += ["--max-bad-rows", str(max_bad_rows)]
    output = command.output_of(["predict", *paths, *flags])
    scores, rows = np.array(output.split(), np.float32), len(output.splitlines())
    return scores if len(scores) == rows else scores.reshape(rows, -1)
