"""A variable of a model, with operators that add ops to it."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock._core import Program, Variable
from oarlock.enums import DataType
from oarlock.errors import InvalidArgumentError

if TYPE_CHECKING:
    from oarlock.builder import Builder

Operand: TypeAlias = "Tensor | float | NDArray[Any]"


class Tensor:
    """Arithmetic broadcasts as numpy's does, for the shapes that docs/reference/python.md lists."""

    # Has numpy leave `array + tensor` to this class.
    __array_ufunc__ = None

    def __init__(self, model: Builder, variable: Variable) -> None:
        self.model = model
        self.variable = variable

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def program(self) -> Program:
        return self.variable.program

    @property
    def shape(self) -> tuple[int, ...]:
        """A size that only a run will tell is -1."""
        return self.variable.shape or ()

    @property
    def dtype(self) -> DataType:
        if (dtype := self.variable.dtype) is None:
            raise InvalidArgumentError(f"{self.name!r} has no data type")
        return dtype

    @property
    def lod_level(self) -> int:
        return self.variable.lod_level

    def __repr__(self) -> str:
        dtype = self.variable.dtype
        form = self.variable.kind.name if dtype is None else f"{dtype.name}{list(self.shape)}"
        return f"<Tensor {self.name!r} {form}{' with LoD' if self.lod_level else ''}>"

    def __bool__(self) -> bool:
        raise TypeError("a Tensor has no value until it is run; use cond() or while_loop()")

    def __hash__(self) -> int:
        return id(self)

    def __neg__(self) -> Tensor:
        return self.model.op("scale", X=self, scale=-1.0)

    def __abs__(self) -> Tensor:
        return self.model.op("abs", X=self)

    def __add__(self, other: Operand) -> Tensor:
        if not isinstance(other, numbers.Real):
            return _arithmetic("add", self, other)
        if self.dtype == DataType.FP32:
            return self.model.op("scale", X=self, bias=other)
        if not self.dtype.is_floating and float(np.float32(other)) != int(float(other)):
            raise InvalidArgumentError(f"cannot add {other} to {self!r}: steps are whole, to 2^24")
        return self.model.op("increment", X=self, step=other)

    def __radd__(self, other: Operand) -> Tensor:
        return self + other

    def __sub__(self, other: Operand) -> Tensor:
        return self + -other if isinstance(other, numbers.Real) else _arithmetic("sub", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        if isinstance(other, numbers.Real):
            return self.model.op("scale", X=self, scale=-1.0, bias=other)
        return _arithmetic("sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        if isinstance(other, numbers.Real):
            return self.model.op("scale", X=self, scale=other)
        return _arithmetic("mul", self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return self * other

    def __truediv__(self, other: Operand) -> Tensor:
        return _arithmetic("div", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return _arithmetic("div", other, self)

    def __matmul__(self, other: Operand) -> Tensor:
        return _product(self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return _product(other, self)

    def __lt__(self, other: Tensor | float) -> Tensor:
        return _compare("less_than", "greater_than", self, other)

    def __le__(self, other: Tensor | float) -> Tensor:
        return _compare("less_equal", "greater_equal", self, other)

    def __gt__(self, other: Tensor | float) -> Tensor:
        return _compare("greater_than", "less_than", self, other)

    def __ge__(self, other: Tensor | float) -> Tensor:
        return _compare("greater_equal", "less_equal", self, other)

    def __eq__(self, other: Any) -> Any:
        return _compare("equal", "equal", self, other) if _is_operand(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        return _compare("not_equal", "not_equal", self, other)

    def __and__(self, other: Tensor) -> Tensor:
        return self.model.op("logical_and", X=self, Y=other)

    def __or__(self, other: Tensor) -> Tensor:
        return self.model.op("logical_or", X=self, Y=other)

    def __invert__(self) -> Tensor:
        return self.model.op("logical_not", X=self)


def _is_operand(value: object) -> bool:
    return isinstance(value, Tensor | numbers.Real | np.ndarray)


def _first_tensor(a: Operand, b: Operand) -> Tensor:
    return next(operand for operand in (a, b) if isinstance(operand, Tensor))


def _tensors(a: Operand, b: Operand) -> tuple[Tensor, Tensor]:
    """A number or an array becomes a constant of the other's type."""
    like = _first_tensor(a, b)
    x, y = (v if isinstance(v, Tensor) else like.model.constant(v, like.dtype) for v in (a, b))
    return x, y


def _covers(x: Tensor, y: Tensor) -> bool:
    """Whether repeating `y` alone could give the result's shape."""
    sizes = zip(reversed(x.shape), reversed(y.shape), strict=False)
    return len(x.shape) >= len(y.shape) and all(a != 1 or b == 1 for a, b in sizes)


def _arithmetic(name: str, a: Operand, b: Operand) -> Tensor:
    """The ops repeat only Y, and give the result X's shape and LoD."""
    model = _first_tensor(a, b).model
    with model.atomic():
        x, y = _tensors(a, b)
        if _covers(y, x) and (not _covers(x, y) or y.lod_level > x.lod_level):
            if name in ("add", "mul"):
                x, y = y, x
            else:
                x = model.op("elementwise_add", X=model.op("fill_zeros_like", X=y), Y=x)
        return model.op(f"elementwise_{name}", X=x, Y=y)


def _product(a: Operand, b: Operand) -> Tensor:
    model = _first_tensor(a, b).model
    with model.atomic():
        x, y = _tensors(a, b)
        return model.op("matmul_v2", X=x, Y=y)


def _compare(type: str, mirrored: str, a: Tensor, b: Operand) -> Tensor:
    with a.model.atomic():
        x, y = _tensors(a, b)
        return a.model.op(type, X=x, Y=y) if _covers(x, y) else a.model.op(mirrored, X=y, Y=x)
