"""Exports a job's model, and scores with it in this process."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from oarlock import _core, command
from oarlock._core import Program
from oarlock.enums import DataType
from oarlock.executor import Scope
from oarlock.paths import LIBRARIES, PathLike, absolute

_FileOrBytes: TypeAlias = PathLike | bytes | bytearray | memoryview


class TensorInfo(NamedTuple):
    name: str
    dtype: DataType
    shape: tuple[int, ...]  # -1 where any size will do.
    lod_level: int


class Column(NamedTuple):
    name: str
    kind: Literal["dense", "sparse"]
    split: str
    raw: bool


class Pass(NamedTuple):
    name: str
    doc: str


class PassReport(NamedTuple):
    name: str
    changed: bool
    ops: int  # In the first block, after the pass.


class Predictor(_core.Predictor):
    """A model that is ready to run. Threads may share one, and its calls hold no GIL.

    Give a `path`, to an export, a job's folder or Paddle's inference model, or else a `program`
    and its `parameters`. The parameters that are loaded go to `scope`, and those that the source
    lacks are taken from there. A path may be an s3:// address, given as a `str`.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        program: _FileOrBytes | Program | None = None,
        parameters: _FileOrBytes | None = None,
        scope: Scope | None = None,
        device: str = "cpu",
        skip_passes: Iterable[str] = (),
        dump_passes: PathLike | None = None,
    ) -> None:
        if scope is not None and not isinstance(scope, Scope):
            raise TypeError(f"expected a Scope, not {type(scope).__name__}")
        if isinstance(program, Program):
            program = program.serialize_to_string()
        values = None if scope is None else scope._values
        super().__init__(
            path, program, parameters, values, device, skip_passes, dump_passes, LIBRARIES
        )

    @property
    def inputs(self) -> list[TensorInfo]:
        return [TensorInfo(*fields) for fields in self._inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        return [TensorInfo(*fields) for fields in self._outputs()]

    @property
    def columns(self) -> list[Column]:
        """What predict() reads, once for each feature. A model that no job trained has none."""
        return [Column(*fields) for fields in self._columns()]

    @property
    def passes(self) -> list[PassReport]:
        """What the passes did to the program."""
        return [PassReport(*fields) for fields in self._passes()]


def passes() -> list[Pass]:
    """Those that a predictor runs on its program, in order."""
    return [Pass(*fields) for fields in _core.pass_fields()]


def export(
    job_dir: PathLike,
    out: PathLike,
    *,
    format: Literal["native", "onnx"] = "native",
    quantize: Literal["fp16", "int8"] | None = None,
    join: Mapping[str, PathLike] | None = None,
    overwrite: bool = False,
) -> None:
    """Writes the job's latest checkpoint as a model for serving, as `oarlock export` does."""
    arguments = [absolute(job_dir), f"--out={absolute(out)}", f"--format={format}"]
    if quantize is not None:
        arguments.append(f"--quantize={quantize}")
    arguments += [f"--join={name}={absolute(file)}" for name, file in (join or {}).items()]
    if overwrite:
        arguments.append("--overwrite")
    command.output_of(["export", *arguments])
