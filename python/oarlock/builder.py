"""What layers need of a model: names, blocks, ops, parameters and constants."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock._core import Block, Program
from oarlock.enums import DataType, DataTypeLike, VarKind, as_data_type
from oarlock.errors import InvalidArgumentError
from oarlock.registry import Operator, Schema, schema
from oarlock.tensor import Tensor
from oarlock.values import cast_numbers


def fan_in_bound(fan_in: int) -> float:
    """1 / sqrt(fan_in), rounded as the built-in models round it."""
    return float(np.float32(1) / np.sqrt(np.float32(max(fan_in, 1))))


def _literal(values: ArrayLike, dtype: DataType) -> dict[str, Any]:
    """The attributes of an assign_value op."""
    array = np.atleast_1d(cast_numbers(values, dtype))
    if dtype.is_floating:
        return {"shape": array.shape, "dtype": dtype, "fp32_values": array.ravel()}
    return {"shape": array.shape, "dtype": dtype, "int64_values": array.ravel().astype(np.int64)}


def _truncate(block: Block, ops: int, variables: int) -> None:
    for index in reversed(range(ops, block.num_ops())):
        block.remove_op(index)
    for variable in reversed(block.all_vars()[variables:]):
        block.remove_var(variable)


class Builder:
    """Builds `main`, and `startup`, which gives its parameters their first values."""

    def __init__(self) -> None:
        self.main = Program()
        self.startup = Program()
        self._open = [self.main.global_block()]
        self._counts: Counter[str] = Counter()
        self._is_shared: dict[str, bool] = {}  # By table.

    @property
    def block(self) -> Block:
        """The block that new ops go to."""
        return self._open[-1]

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        self._open.append(block)
        try:
            yield block
        finally:
            self._open.pop()

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """After an exception, takes back the ops, variables and names that were added within."""
        blocks = {*self._open, self.startup.global_block()}
        sizes = [(block, block.num_ops(), block.num_vars()) for block in blocks]
        block_count, counts = self.main.num_blocks(), self._counts.copy()
        try:
            yield
        except BaseException:
            for block, ops, variables in sizes:
                _truncate(block, ops, variables)
            for index in range(block_count, self.main.num_blocks()):
                _truncate(self.main.block(index), 0, 0)
            self._counts = counts
            raise

    def unique(self, stem: str) -> str:
        """A new name. The same calls always give the same names."""
        while True:
            name = f"{stem}_{self._counts[stem]}"
            self._counts[stem] += 1
            if not self.block.has_var_recursive(name):
                return name

    def _free(self, name: str) -> str:
        if self.block.has_var_recursive(name):
            raise InvalidArgumentError(f"the model already has a variable {name!r}")
        return name

    def declare(self, stem: str, kind: VarKind = VarKind.LOD_TENSOR) -> Tensor:
        """A new variable, which the first op that writes it describes."""
        return Tensor(self, self.block.create_var(self.unique(stem), kind=kind))

    def op(self, type: str, /, name: str | None = None, **arguments: Any) -> Tensor:
        """Appends an op, and returns its first output."""
        return self.append(type, name, **arguments)[0][0]

    def append(
        self, type: str, /, name: str | None = None, num_outputs: int = 0, **arguments: Any
    ) -> list[list[Tensor]]:
        """Appends an op, and returns the tensors of each output slot that is not intermediate.

        Outputs that `arguments` lacks are new: the first is `name`, and a repeated slot has
        `num_outputs` of them.
        """
        found = schema(type)
        for value in arguments.values():
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, Tensor) and item.model is not self:
                    raise InvalidArgumentError(f"{type}: {item.name!r} is of another model")
        with self.atomic():
            fresh = self._name_outputs(found, name or self.unique(type), num_outputs, arguments)
            op = self.block.append_op(Operator(type, **(arguments | fresh)))
            slots = [slot.name for slot in found.outputs if not slot.intermediate]
            return [[self[output] for output in op.output(slot)] for slot in slots]

    def _name_outputs(
        self, found: Schema, name: str, count: int, arguments: dict[str, Any]
    ) -> dict[str, list[str]]:
        outputs = {}
        for index, slot in enumerate(found.outputs):
            if arguments.get(slot.name) is None:
                stem = f"{name}.{slot.name}" if index else name
                names = [f"{stem}.{i}" for i in range(count)] if slot.repeated else [stem]
                outputs[slot.name] = [self._free(each) for each in names]
        return outputs

    def __getitem__(self, name: str) -> Tensor:
        """The variable of that name, as the open block sees it."""
        if (variable := self.block.find_var_recursive(name)) is None:
            raise InvalidArgumentError(f"the model has no variable {name!r}")
        return Tensor(self, variable)

    def constant(self, value: ArrayLike, dtype: DataTypeLike | None = None) -> Tensor:
        """A number has shape [1]. By default, fractions are fp32 and whole numbers int64."""
        if dtype is None:
            given = np.asarray(value).dtype
            dtype = DataType.FP32 if given.kind == "f" else given
        return self.op("assign_value", **_literal(value, as_data_type(dtype)))

    def parameter(
        self,
        name: str,
        shape: Sequence[int],
        *,
        value: ArrayLike | None = None,
        bound: float | None = None,
        stddev: float | None = None,
    ) -> Tensor:
        """It starts as `value`, uniform in ±`bound`, or normal with `stddev`.

        The default is a bound of 1 / sqrt(shape[0]). Random values depend only on the name and on
        the seed of the job or executor.
        """
        if sum(way is not None for way in (value, bound, stddev)) > 1:
            raise InvalidArgumentError(f"parameter {name!r} takes one of value, bound and stddev")
        if value is not None and np.ndim(value) > 0:
            fill = Operator("assign_value", Out=name, **_literal(value, DataType.FP32))
        elif value is not None:
            fill = Operator("fill_constant", Out=name, shape=shape, value=value)
        elif stddev is not None:
            fill = Operator("gaussian_random", Out=name, shape=shape, std=stddev)
        else:
            bound = fan_in_bound(math.prod(shape[:1])) if bound is None else bound
            fill = Operator("uniform_random", Out=name, shape=shape, min=-bound, max=bound)
        with self.atomic():
            parameter = self._declare_parameter(name, shape)
            startup = self.startup.global_block()
            startup.create_var(name, shape, persistable=True, is_parameter=True)
            startup.append_op(fill)
            return parameter

    def table(self, name: str, width: int, *, separate: bool = False) -> Tensor:
        """A row of `width` numbers for each key that training meets, held by the pservers.

        A job requires the inputs that are looked up in it to `share` their rows. With `separate`,
        an input that has no `share` gets rows of its own.
        """
        if width < 1:
            raise InvalidArgumentError(f"table {name!r} needs a width of 1 or more, not {width}")
        table = self._declare_parameter(name, (-1, width))
        self._is_shared[name] = not separate
        return table

    def _declare_parameter(self, name: str, shape: Sequence[int]) -> Tensor:
        block = self.main.global_block()
        variable = block.create_var(self._free(name), shape, persistable=True, is_parameter=True)
        return Tensor(self, variable)
