"""Layers, activations and losses. Each adds ops to the model of its tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from oarlock.builder import Builder, fan_in_bound
from oarlock.enums import DataTypeLike, as_data_type
from oarlock.errors import InvalidArgumentError
from oarlock.tensor import Tensor

Activation: TypeAlias = str | Callable[[Tensor], Tensor] | None
Size: TypeAlias = int | Sequence[int]  # One for both, or a height and a width.

_ACTIVATIONS = ("relu", "sigmoid", "tanh", "softmax")
_WINDOW_POOLS = {"max": "max", "mean": "avg"}


def model_of(layer: str, tensors: Sequence[Tensor]) -> Builder:
    if len(tensors) == 0 or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise InvalidArgumentError(f"{layer}: it takes one or more Tensors, not {tensors!r}")
    return tensors[0].model


def columns_of(layer: str, x: Tensor) -> int:
    if len(x.shape) != 2 or x.shape[1] < 0:
        raise InvalidArgumentError(f"{layer}: it takes a matrix of known width, not {x!r}")
    return x.shape[1]


def _check_activation(layer: str, activation: Activation) -> None:
    if isinstance(activation, str) and activation not in _ACTIVATIONS:
        raise InvalidArgumentError(
            f"{layer}: activation must be a function or one of {_ACTIVATIONS}, not {activation!r}"
        )


def _add_bias(x: Tensor, bias: Tensor, activation: Activation, name: str, axis: int = -1) -> Tensor:
    """The result is called `name`."""
    # A resume compares programs, so the default axis stays unwritten.
    along: dict[str, Any] = {} if axis == -1 else {"axis": axis}
    if activation is None:
        return x.model.op("elementwise_add", name, X=x, Y=bias, **along)
    biased = x.model.op("elementwise_add", X=x, Y=bias, **along)
    if isinstance(activation, str):
        return x.model.op(activation, name, X=biased)
    return x.model.op("assign", name, X=activation(biased))


def dense(
    inputs: Tensor | Sequence[Tensor] | Mapping[str, Tensor],
    width: int,
    activation: Activation = None,
    *,
    name: str | None = None,
) -> Tensor:
    """A fully connected layer over the columns of all its inputs.

    Its parameters are NAME.bias and, for each input, NAME.weight.INPUT, where INPUT is the input's
    name or its key. They start uniform in ±1 / sqrt(all columns).
    """
    _check_activation("dense", activation)
    listed = [inputs] if isinstance(inputs, Tensor) else inputs
    tensors = list(listed.values() if isinstance(listed, Mapping) else listed)
    model = model_of("dense", tensors)
    keys = list(listed) if isinstance(listed, Mapping) else [x.name for x in tensors]
    bound = fan_in_bound(sum(columns_of("dense", x) for x in tensors))
    with model.atomic():
        name = name or model.unique("dense")
        products = [
            x @ model.parameter(f"{name}.weight.{key}", (x.shape[1], width), bound=bound)
            for key, x in zip(keys, tensors, strict=True)
        ]
        total = add_n(products)
        bias = model.parameter(f"{name}.bias", (width,), bound=bound)
        return _add_bias(total, bias, activation, name)


def _pair(size: Size) -> list[int]:
    return list(size) if isinstance(size, Sequence) else [size, size]


def conv2d(
    images: Tensor,
    filters: int,
    size: Size,
    activation: Activation = None,
    *,
    stride: Size = 1,
    padding: Size = 0,
    name: str | None = None,
) -> Tensor:
    """A convolution over [rows, channels, height, width], which gives `filters` channels.

    Its parameters are NAME.weight and NAME.bias. They start uniform in ±1 / sqrt(a filter's size).
    """
    _check_activation("conv2d", activation)
    model = model_of("conv2d", [images])
    if len(images.shape) != 4 or images.shape[1] < 0:
        raise InvalidArgumentError(
            f"conv2d: it takes [rows, channels, height, width] with known channels, not {images!r}"
        )
    window = [images.shape[1], *_pair(size)]
    bound = fan_in_bound(math.prod(window))
    with model.atomic():
        name = name or model.unique("conv")
        weight = model.parameter(f"{name}.weight", (filters, *window), bound=bound)
        bias = model.parameter(f"{name}.bias", (filters,), bound=bound)
        sums = model.op(
            "conv2d", Input=images, Filter=weight, strides=_pair(stride), paddings=_pair(padding)
        )
        return _add_bias(sums, bias, activation, name, axis=1)


def pool2d(
    images: Tensor, size: Size, pool: str = "max", *, stride: Size | None = None, padding: Size = 0
) -> Tensor:
    """The "max" or "mean" of each window, without its padding. `stride` defaults to `size`."""
    if pool not in _WINDOW_POOLS:
        raise InvalidArgumentError(f'pool2d: pool must be "max" or "mean", not {pool!r}')
    return model_of("pool2d", [images]).op(
        "pool2d",
        X=images,
        pooling_type=_WINDOW_POOLS[pool],
        ksize=_pair(size),
        strides=_pair(size if stride is None else stride),
        paddings=_pair(padding),
    )


def dropout(x: Tensor, rate: float) -> Tensor:
    """In training, zeroes the share `rate` of `x` and divides the rest by 1 - `rate`."""
    if not 0 <= rate < 1:
        raise InvalidArgumentError(f"dropout: rate must be at least 0 and below 1, not {rate!r}")
    return model_of("dropout", [x]).op(
        "dropout", X=x, dropout_prob=rate, dropout_implementation="upscale_in_train"
    )


def batch_norm(
    x: Tensor, *, momentum: float = 0.9, epsilon: float = 1e-5, name: str | None = None
) -> Tensor:
    """Standardizes each column or channel (axis 1), then applies NAME.scale and NAME.bias.

    Outside training it uses NAME.mean and NAME.variance, of which a job keeps the share `momentum`
    at each step.
    """
    model = model_of("batch_norm", [x])
    if len(x.shape) < 2 or x.shape[1] < 0:
        raise InvalidArgumentError(f"batch_norm: axis 1 of {x!r} must have a known size")
    with model.atomic():
        name = name or model.unique("norm")
        parameters = {
            slot: model.parameter(f"{name}.{slot.lower()}", (x.shape[1],), value=first)
            for slot, first in {"Scale": 1.0, "Bias": 0.0, "Mean": 0.0, "Variance": 1.0}.items()
        }
        return model.op("batch_norm", name, X=x, momentum=momentum, epsilon=epsilon, **parameters)


def concat(tensors: Sequence[Tensor], axis: int = 1, *, name: str | None = None) -> Tensor:
    return model_of("concat", tensors).op("concat", name, X=list(tensors), axis=axis)


def split(x: Tensor, sections: Sequence[int], axis: int = 1) -> list[Tensor]:
    """Pieces of those sizes."""
    return x.model.append("split", None, len(sections), X=x, axis=axis, sections=sections)[0]


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """A 0 keeps that axis's size, and one -1 takes the rest."""
    return x.model.op("reshape2", X=x, shape=shape)


def cast(x: Tensor, dtype: DataTypeLike) -> Tensor:
    return x.model.op("cast", X=x, in_dtype=x.dtype, out_dtype=as_data_type(dtype))


def add_n(tensors: Sequence[Tensor]) -> Tensor:
    """The sum of tensors of one shape."""
    model = model_of("add_n", tensors)
    return tensors[0] if len(tensors) == 1 else model.op("sum", X=list(tensors))


def reduce_sum(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Along `axis`, or of all of `x`."""
    if axis is None:
        return x.model.op("reduce_sum", X=x, reduce_all=True, keep_dim=keepdims)
    return x.model.op("reduce_sum", X=x, dim=[axis], keep_dim=keepdims)


def mean(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Along `axis`, whose size must be known, or of all of `x`."""
    with x.model.atomic():
        if axis is None:
            result = x.model.op("mean", X=x)
            return reshape(result, [1] * len(x.shape)) if keepdims else result
        total = reduce_sum(x, axis, keepdims)
        if x.shape[axis] < 1:
            raise InvalidArgumentError(f"mean: axis {axis} of {x!r} must have a known size")
        return total / x.shape[axis]


def dot(x: Tensor, y: Tensor) -> Tensor:
    """The dot product of each row of `x` with that row of `y`, as a column."""
    with x.model.atomic():
        return reduce_sum(x * y, 1, keepdims=True)


def fm_pairwise(vectors: Tensor, fields: int) -> Tensor:
    """Each row holds `fields` vectors: the sum of the dot products of all their pairs."""
    return vectors.model.op("fm_pairwise", X=vectors, fields=fields)


def relu(x: Tensor) -> Tensor:
    return x.model.op("relu", X=x)


def sigmoid(x: Tensor) -> Tensor:
    return x.model.op("sigmoid", X=x)


def tanh(x: Tensor) -> Tensor:
    return x.model.op("tanh", X=x)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return x.model.op("softmax", X=x, axis=axis)


def exp(x: Tensor) -> Tensor:
    return x.model.op("exp", X=x)


def log(x: Tensor) -> Tensor:
    return x.model.op("log", X=x)


def sqrt(x: Tensor) -> Tensor:
    return x.model.op("sqrt", X=x)


def square(x: Tensor) -> Tensor:
    return x.model.op("square", X=x)


def clip(x: Tensor, least: float, most: float) -> Tensor:
    return x.model.op("clip", X=x, min=least, max=most)


def sigmoid_cross_entropy(logit: Tensor, label: Tensor) -> Tensor:
    """The log loss of each sigmoid(logit)."""
    return logit.model.op("sigmoid_cross_entropy_with_logits", X=logit, Label=label)


def log_loss(probability: Tensor, label: Tensor, epsilon: float = 1e-4) -> Tensor:
    """The log loss of each probability, with `epsilon` added within each logarithm."""
    return probability.model.op("log_loss", Predicted=probability, Labels=label, epsilon=epsilon)


def squared_error(prediction: Tensor, label: Tensor) -> Tensor:
    with prediction.model.atomic():
        return square(prediction - label)
