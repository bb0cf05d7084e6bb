# Written by scripts/generate_ops.py.
from collections.abc import Sequence

from oarlock._core import Block
from oarlock.builder import Builder
from oarlock.tensor import Tensor

def abs(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X without its sign."""

def array_to_lod_tensor(
    X: Tensor,
    RankTable: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The opposite of lod_tensor_to_array."""

def assign(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X itself, whatever its kind. Nothing is copied."""

def assign_value(
    *,
    model: Builder,
    shape: Sequence[int] = ...,
    dtype: int = ...,
    fp32_values: Sequence[float] = ...,
    int64_values: Sequence[int] = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor of `shape` that holds `fp32_values` if `dtype` is floating, and otherwise
    `int64_values`.
    """

def batch_norm(
    X: Tensor,
    Scale: Tensor,
    Bias: Tensor,
    Mean: Tensor,
    Variance: Tensor,
    *,
    momentum: float = ...,
    epsilon: float = ...,
    is_test: bool = ...,
    use_global_stats: bool = ...,
    data_layout: str = ...,
    Y: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardizes each channel (axis 1) of X, then applies Scale and Bias. It uses X's
    statistics or, with is_test or use_global_stats, Mean and Variance. SavedMean is the
    mean used, and SavedVariance 1 / sqrt(variance + epsilon). MeanOut and VarianceOut move
    towards X's mean and unbiased variance, if it has two values a channel.
    """

def cast(
    X: Tensor,
    *,
    in_dtype: int = ...,
    out_dtype: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X in type `out_dtype`; `in_dtype` is only a note. A fraction is cut towards 0, NaN is 0,
    and a whole number that does not fit wraps round.
    """

def clip(
    X: Tensor,
    *,
    min: float = ...,
    max: float = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X, held between `min` and `max`."""

def concat(
    X: Sequence[Tensor],
    *,
    axis: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The tensors X, joined along `axis`."""

def conditional_block(
    Cond: Tensor,
    *,
    Input: Sequence[Tensor] | None = None,
    sub_block: Block,
    is_test: bool = ...,
    Out: Sequence[Tensor] | None = None,
    num_outputs: int | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """Runs `sub_block` once, if Cond holds. Input and Out list the outer variables that the
    block reads and writes. Unless `is_test`, Scope records each pass for the gradient.
    """

def conv2d(
    Input: Tensor,
    Filter: Tensor,
    *,
    strides: Sequence[int] = ...,
    paddings: Sequence[int] = ...,
    padding_algorithm: str = ...,
    data_format: str = ...,
    dilations: Sequence[int] = ...,
    groups: int = ...,
    Output: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Correlates Input with each of Filter, [filters, channels / groups, H, W]."""

def dropout(
    X: Tensor,
    *,
    RowSeeds: Tensor | None = None,
    dropout_prob: float = ...,
    is_test: bool = ...,
    dropout_implementation: str = ...,
    seed: int = ...,
    run: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X times Mask, which is 0 with probability `dropout_prob`. A row's mask depends on `seed`
    and on its entry in RowSeeds, or else its position. Each `run` neighbouring numbers of a
    row are dropped together.
    """

def elementwise_add(
    X: Tensor,
    Y: Tensor,
    *,
    axis: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X + Y. Y matches X's axes from `axis` on, or its last ones, and repeats along the others
    and along 1s at its own ends.
    """

def elementwise_div(
    X: Tensor,
    Y: Tensor,
    *,
    axis: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X / Y. Y matches X's axes from `axis` on, or its last ones, and repeats along the others
    and along 1s at its own ends.
    """

def elementwise_max(
    X: Tensor,
    Y: Tensor,
    *,
    axis: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The greater of X and Y. Y matches X's axes from `axis` on, or its last ones, and repeats
    along the others and along 1s at its own ends.
    """

def elementwise_min(
    X: Tensor,
    Y: Tensor,
    *,
    axis: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The lesser of X and Y. Y matches X's axes from `axis` on, or its last ones, and repeats
    along the others and along 1s at its own ends.
    """

def elementwise_mul(
    X: Tensor,
    Y: Tensor,
    *,
    axis: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X * Y. Y matches X's axes from `axis` on, or its last ones, and repeats along the others
    and along 1s at its own ends.
    """

def elementwise_sub(
    X: Tensor,
    Y: Tensor,
    *,
    axis: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X - Y. Y matches X's axes from `axis` on, or its last ones, and repeats along the others
    and along 1s at its own ends.
    """

def equal(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether X == Y. Y is shaped like X, or is one element."""

def exp(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """e to the power of X."""

def feed(
    X: Tensor,
    *,
    col: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Marks Out as the program's input number `col`. X holds all inputs."""

def fetch(
    X: Tensor,
    *,
    col: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Marks X as the program's output number `col`. Out holds all outputs."""

def fill_any_like(
    X: Tensor,
    *,
    value: float = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """An fp32 tensor shaped like X, filled with `value`."""

def fill_constant(
    *,
    model: Builder,
    shape: Sequence[int] = ...,
    dtype: int = ...,
    value: float = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor of `shape` and `dtype`, filled with `value`."""

def fill_constant_batch_size_like(
    Input: Tensor,
    *,
    shape: Sequence[int] = ...,
    dtype: int = ...,
    value: float = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """As fill_constant, with a row for each of Input's sequences, or else rows."""

def fill_zeros_like(
    X: Tensor,
    *,
    as_rows: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros like X: a tensor, an empty array, or no selected rows. With `as_rows`, a matrix
    gives the last too. If X has no value, neither has Out.
    """

def fm_pairwise(
    X: Tensor,
    *,
    fields: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Each row of X is `fields` vectors: the sum of their pairs' dot products."""

def fused_comparison(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The columns of matrices X, Y, X - Y and X * Y, joined."""

def fused_dense(
    *,
    X: Sequence[Tensor] | None = None,
    W: Sequence[Tensor] | None = None,
    Bias: Tensor,
    Base: Tensor | None = None,
    relu: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The sum of the products X[i] * W[i], plus Base and Bias, through a ReLU on request."""

def fused_embedding_pool(
    W: Tensor,
    Ids: Sequence[Tensor],
    *,
    pooltype: str = ...,
    sections: Sequence[int] = ...,
    Out: Sequence[Tensor] | None = None,
    num_outputs: int | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """Looks up and pools each of Ids. Out[k] joins section k of every pooled row."""

def fused_fields(
    W: Tensor,
    Ids: Sequence[Tensor],
    Projection: Tensor,
    *,
    pooltype: str = ...,
    Projected: Tensor | None = None,
    Pairwise: Tensor | None = None,
    FirstOrder: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Looks up and pools each of Ids into a vector and a weight, W's last column. Gives the
    joined vectors times Projection, their pairwise term, and the sums of weights and
    vectors.
    """

def fused_multiply_add(
    X: Tensor,
    Y: Tensor,
    Z: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X * Y + Z, which all have one shape."""

def fused_projections(
    W: Tensor,
    Ids: Sequence[Tensor],
    Projection: Sequence[Tensor],
    *,
    X: Sequence[Tensor] | None = None,
    pooltype: str = ...,
    Out: Sequence[Tensor] | None = None,
    num_outputs: int | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """Looks up and pools each of Ids. Out[k] is those vectors and X, joined, times
    Projection[k].
    """

def gaussian_random(
    *,
    model: Builder,
    shape: Sequence[int] = ...,
    dtype: int = ...,
    seed: int = ...,
    mean: float = ...,
    std: float = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor of `shape`, drawn from N(mean, std^2). It depends only on `seed`."""

def get_places(
    *,
    model: Builder,
    device_count: int = ...,
    device_type: str = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The local devices to work on: `device_count` of `device_type`, or by default all of the
    running kind. Each trainer of a job spreads its rows over them.
    """

def greater_equal(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether X >= Y. Y is shaped like X, or is one element."""

def greater_than(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether X > Y. Y is shaped like X, or is one element."""

def gru(
    Input: Tensor,
    *,
    H0: Tensor | None = None,
    Weight: Tensor,
    Bias: Tensor | None = None,
    is_reverse: bool = ...,
    origin_mode: bool = ...,
    activation: str = ...,
    gate_activation: str = ...,
    Hidden: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A gated recurrent unit along each sequence, from state H0 or zeros. Input plus Bias is
    [xu, xr, xc]. Weight's memory holds a [width, 2 * width] matrix [Wu, Wr], and then Wc.
    With u = sigmoid(xu + h Wu), r likewise, and c = tanh(xc + (r * h) Wc), the next h is (1
    - u) * h + u * c. `origin_mode` swaps u and 1 - u.
    """

def increment(
    X: Tensor,
    *,
    step: float = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X + step, in X's type. It is for counters: no gradient flows through it."""

def less_equal(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether X <= Y. Y is shaped like X, or is one element."""

def less_than(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether X < Y. Y is shaped like X, or is one element."""

def lod_array_length(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """One more than the highest index of X that was written."""

def lod_rank_table(
    X: Tensor,
    *,
    level: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Ranks the sequences of X from the longest to the shortest."""

def lod_tensor_to_array(
    X: Tensor,
    RankTable: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Element t holds row t of each of X's sequences that has one, by rank."""

def log(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The natural logarithm of X."""

def log_loss(
    Predicted: Tensor,
    Labels: Tensor,
    *,
    epsilon: float = ...,
    Loss: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The log loss of each Predicted probability, with `epsilon` added under both logarithms."""

def logical_and(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether both X and Y hold."""

def logical_not(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether X does not hold."""

def logical_or(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether X or Y holds."""

def lookup_table_v2(
    W: Tensor,
    Ids: Tensor,
    *,
    is_sparse: bool = ...,
    is_distributed: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The rows Ids of W. With is_sparse, W's gradient is selected rows; with is_distributed, W
    lives on the pservers and Ids are its keys.
    """

def matmul_v2(
    X: Tensor,
    Y: Tensor,
    *,
    trans_x: bool = ...,
    trans_y: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The product of matrices X and Y, each transposed first on request."""

def max_sequence_len(
    RankTable: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The length of the longest sequence."""

def mean(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of all of X; 0 if X is empty."""

def mul(
    X: Tensor,
    Y: Tensor,
    *,
    x_num_col_dims: int = ...,
    y_num_col_dims: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The product of X and Y, each seen as a matrix whose rows are its first `x_num_col_dims`
    or `y_num_col_dims` axes.
    """

def not_equal(
    X: Tensor,
    Y: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Whether X != Y. Y is shaped like X, or is one element."""

def pairwise_dots(
    X: Tensor,
    *,
    fields: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Each row of X is `fields` vectors: the dot products of their pairs, in the order (1, 0),
    (2, 0), (2, 1), (3, 0) and so on.
    """

def pool2d(
    X: Tensor,
    *,
    strides: Sequence[int] = ...,
    paddings: Sequence[int] = ...,
    padding_algorithm: str = ...,
    data_format: str = ...,
    pooling_type: str = ...,
    ksize: Sequence[int] = ...,
    global_pooling: bool = ...,
    exclusive: bool = ...,
    adaptive: bool = ...,
    ceil_mode: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The max or avg of each window of X. An `exclusive` avg counts no padding."""

def read_from_array(
    X: Tensor,
    I: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Element I of X."""

def reduce_max(
    X: Tensor,
    *,
    dim: Sequence[int] = ...,
    keep_dim: bool = ...,
    reduce_all: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The greatest of X over the neighbouring axes `dim`; 0 if they are empty. Each element
    that equals it gets the whole gradient.
    """

def reduce_mean(
    X: Tensor,
    *,
    dim: Sequence[int] = ...,
    keep_dim: bool = ...,
    reduce_all: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of X over the neighbouring axes `dim`; 0 if they are empty."""

def reduce_sum(
    X: Tensor,
    *,
    dim: Sequence[int] = ...,
    keep_dim: bool = ...,
    reduce_all: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The sum of X over the neighbouring axes `dim`."""

def relu(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """max(X, 0)."""

def reorder_lod_tensor_by_rank(
    X: Tensor,
    RankTable: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X, which has one row for each sequence, in the order of their ranks."""

def reshape2(
    X: Tensor,
    *,
    shape: Sequence[int] = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X's elements in `shape`, where 0 is X's own size and one -1 takes the rest. A first size
    of 0 keeps the LoD. XShape is empty, and shaped [0, X's sizes].
    """

def scale(
    X: Tensor,
    *,
    scale: float = ...,
    bias: float = ...,
    bias_after_scale: bool = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X * scale + bias or, without bias_after_scale, (X + bias) * scale."""

def select_columns(
    X: Tensor,
    *,
    columns: Sequence[int] = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The `columns` of matrix X, in that order."""

def sequence_conv(
    X: Tensor,
    Filter: Tensor,
    *,
    contextLength: int = ...,
    contextStart: int = ...,
    contextStride: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Each row's context times Filter. The context is `contextLength` rows of its sequence,
    from `contextStart` rows after it; zeros beyond the ends.
    """

def sequence_expand(
    X: Tensor,
    Y: Tensor,
    *,
    ref_level: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Row i of X, as often as Y's sequence i is long, with Y's LoD. If X has sequences, those
    are repeated, and each repeat is a sequence.
    """

def sequence_pool(
    X: Tensor,
    *,
    pooltype: str = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The AVERAGE, SUM, MAX, FIRST or LAST of each sequence of X; zeros for an empty one."""

def sequence_softmax(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The softmax of each sequence of X, which has one number a row."""

def sgd(
    Param: Tensor,
    Grad: Tensor,
    LearningRate: Tensor,
    *,
    ParamOut: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Param - LearningRate * Grad. A job has its own optimizers, and ignores this."""

def shrink_rnn_memory(
    X: Tensor,
    RankTable: Tensor,
    I: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The first rows of X: one for each sequence that is longer than I."""

def sigmoid(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """1 / (1 + exp(-X))."""

def sigmoid_cross_entropy_with_logits(
    X: Tensor,
    Label: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The log loss of each sigmoid(X) against its Label."""

def softmax(
    X: Tensor,
    *,
    axis: int = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """exp(X), divided by its sum along `axis`."""

def split(
    X: Tensor,
    *,
    axis: int = ...,
    sections: Sequence[int] = ...,
    Out: Sequence[Tensor] | None = None,
    num_outputs: int | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """X, cut along `axis` into pieces of the sizes `sections`."""

def sqrt(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The square root of X."""

def square(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X * X."""

def squeeze2(
    X: Tensor,
    *,
    axes: Sequence[int] = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X without its `axes`, which have size 1. XShape is empty, and shaped [0, X's sizes]."""

def sum(
    X: Sequence[Tensor],
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The sum of tensors of one shape, or of selected rows of one matrix."""

def sum_arrays(
    X: Sequence[Tensor],
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The sum of fp32 arrays, element by element. A gap counts as zeros."""

def tanh(
    X: Tensor,
    *,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The hyperbolic tangent of X."""

def transpose2(
    X: Tensor,
    *,
    axis: Sequence[int] = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X with its axes in the order `axis`."""

def uniform_random(
    *,
    model: Builder,
    shape: Sequence[int] = ...,
    dtype: int = ...,
    seed: int = ...,
    min: float = ...,
    max: float = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor of `shape`, drawn from [min, max). It depends only on `seed`."""

def unsqueeze2(
    X: Tensor,
    *,
    axes: Sequence[int] = ...,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """X with a new axis of size 1 at each of `axes` in turn. XShape is empty, and shaped [0,
    X's sizes].
    """

def while_(
    Condition: Tensor,
    *,
    X: Sequence[Tensor] | None = None,
    sub_block: Block,
    is_test: bool = ...,
    Out: Sequence[Tensor] | None = None,
    num_outputs: int | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """Runs `sub_block` as long as Condition holds. X and Out list the outer variables that the
    block reads and writes. Unless `is_test`, StepScopes records each pass for the gradient.
    """

def write_to_array(
    X: Tensor,
    I: Tensor,
    *,
    Array: Tensor | None = None,
    Out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Array, with X as its element I. Elements may differ only in their rows. Without Array,
    it writes into the array that Out holds.
    """
