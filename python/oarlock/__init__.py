"""Builds, runs, trains and serves Oarlock's programs. docs/reference/python.md is the manual."""

from oarlock import _core, ops
from oarlock._core import Block, Op, Program, Variable, load_model
from oarlock.control import TensorArray, cond, while_loop
from oarlock.enums import AttrType, DataType, VarKind
from oarlock.errors import Error, InvalidArgumentError, OutOfMemoryError
from oarlock.executor import Executor, Scope
from oarlock.layers import (
    add_n,
    batch_norm,
    cast,
    clip,
    concat,
    conv2d,
    dense,
    dot,
    dropout,
    exp,
    fm_pairwise,
    log,
    log_loss,
    mean,
    pool2d,
    reduce_sum,
    relu,
    reshape,
    sigmoid,
    sigmoid_cross_entropy,
    softmax,
    split,
    sqrt,
    square,
    squared_error,
    tanh,
)
from oarlock.messages import ProgramDesc
from oarlock.model import Model
from oarlock.registry import AttrSchema, Operator, Schema, SlotSchema, schema
from oarlock.rnn import DynamicRNN
from oarlock.sequences import (
    embedding,
    gru,
    sequence_conv,
    sequence_expand,
    sequence_pool,
    sequence_softmax,
)
from oarlock.serving import Column, Pass, PassReport, Predictor, TensorInfo, export, passes
from oarlock.tensor import Tensor
from oarlock.topology import dump_topology
from oarlock.training import predict, train
from oarlock.values import LoDTensor, SelectedRows

__version__ = _core.version

__all__ = [
    "AttrSchema",
    "AttrType",
    "Block",
    "Column",
    "DataType",
    "DynamicRNN",
    "Error",
    "Executor",
    "InvalidArgumentError",
    "LoDTensor",
    "Model",
    "Op",
    "Operator",
    "OutOfMemoryError",
    "Pass",
    "PassReport",
    "Predictor",
    "Program",
    "ProgramDesc",
    "Schema",
    "Scope",
    "SelectedRows",
    "SlotSchema",
    "Tensor",
    "TensorArray",
    "TensorInfo",
    "VarKind",
    "Variable",
    "add_n",
    "batch_norm",
    "cast",
    "clip",
    "concat",
    "cond",
    "conv2d",
    "dense",
    "dot",
    "dropout",
    "dump_topology",
    "embedding",
    "exp",
    "export",
    "fm_pairwise",
    "gru",
    "load_model",
    "log",
    "log_loss",
    "mean",
    "ops",
    "passes",
    "pool2d",
    "predict",
    "reduce_sum",
    "relu",
    "reshape",
    "schema",
    "sequence_conv",
    "sequence_expand",
    "sequence_pool",
    "sequence_softmax",
    "sigmoid",
    "sigmoid_cross_entropy",
    "softmax",
    "split",
    "sqrt",
    "square",
    "squared_error",
    "tanh",
    "train",
    "while_loop",
]
