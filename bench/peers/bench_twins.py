"""Oarlock's dlrm, dcn_v2, mmoe and din in PyTorch, in one process, written for speed.

They compute what torch_models.py does, but merge and rearrange products wherever that saves time.
check_twins.py holds them to that.
With COMPILE in the environment, torch.compile builds each network during the untimed batches.
"""

import functools
import itertools
import math
import os
import timeit
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found, unused-ignore]

from peers import workload
from peers.batches import HELD_OUT, Batches
from peers.bench_torch import Batch, Tensor, load, start_torch, step_by_hand
from peers.harness import Member
from peers.workload import BATCH, DIM, FIELDS, HISTORY_LENGTH, NETWORK_INPUTS, NUMBERS

Module: Any = torch.nn.Module
nn = torch.nn
HIDDEN = workload.HIDDEN["sparse-heavy"]
# Oarlock's Adagrad starts at 0.2, but sums a step's gradients where these models average them.
FIRST_ACCUMULATOR = 0.2 / BATCH**2


def call_onednn(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


# The compiler takes oneDNN's op only with constant weights, so it gets an opaque one.
opaque_onednn = torch.library.custom_op(
    "twins::linear",
    call_onednn,
    mutates_args=(),
    schema="(Tensor x, Tensor w, Tensor? b) -> Tensor",
)
opaque_onednn.register_fake(lambda x, weight, bias: x.new_empty(len(x), len(weight)))


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
    return (opaque_onednn if torch.compiler.is_compiling() else call_onednn)(x, weight, bias)


class OneDnnLinear(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return onednn_linear(x, weight, bias)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = context.saved_tensors
        return onednn_linear(grad, weight.T), onednn_linear(grad.T, x.T), grad.sum(0)


@functools.cache
def onednn_is_faster(inputs: int, outputs: int) -> bool:
    """PyTorch multiplies through MKL, which reaches half of oneDNN's speed on some processors."""
    shapes = [(BATCH, inputs), (outputs, inputs), (outputs,)]
    tensors = [torch.ones(shape, requires_grad=True) for shape in shapes]
    grad = torch.ones(BATCH, outputs)

    def seconds(linear: Any) -> float:
        return min(timeit.repeat(lambda: linear(*tensors).backward(grad), number=5, repeat=5))

    return seconds(OneDnnLinear.apply) < seconds(nn.functional.linear)


class Linear(nn.Linear):  # type: ignore[misc, name-defined, unused-ignore]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.uses_onednn = onednn_is_faster(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        if self.uses_onednn:
            return OneDnnLinear.apply(x, self.weight, self.bias)
        return nn.functional.linear(x, self.weight, self.bias)


def layers(*widths: int) -> Module:
    network = nn.Sequential()
    for inputs, outputs in itertools.pairwise(widths):
        network.extend([Linear(inputs, outputs), nn.ReLU(inplace=True)])
    return network


def uniform(inputs: int, *shape: int) -> Tensor:
    """Starts as the weights of a layer with that many inputs do."""
    bound = 1 / math.sqrt(inputs)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Dlrm(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.bottom = layers(NUMBERS, *workload.BOTTOM, DIM)
        later, earlier = torch.tril_indices(FIELDS + 1, FIELDS + 1, -1)
        self.pairs = (later * (FIELDS + 1) + earlier).expand(BATCH, -1)
        self.top = layers(len(later) + DIM, *HIDDEN).append(nn.Linear(HIDDEN[-1], 1))

    def forward(self, rows: Tensor, numbers: Tensor) -> Tensor:
        bottom = self.bottom(numbers)
        fields = torch.cat([rows.view(BATCH, FIELDS, DIM), bottom[:, None]], 1)
        dots = torch.bmm(fields, fields.mT).flatten(1).gather(1, self.pairs)
        return self.top(torch.cat([dots, bottom], 1))


class DcnV2(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.cross = nn.ModuleList(
            Linear(NETWORK_INPUTS, NETWORK_INPUTS) for _ in range(workload.CROSS_LAYERS)
        )
        self.hidden = layers(NETWORK_INPUTS, *HIDDEN)
        inputs = NETWORK_INPUTS + HIDDEN[-1]
        self.of_cross, self.of_hidden = uniform(inputs, NETWORK_INPUTS), uniform(inputs, HIDDEN[-1])
        self.bias = uniform(inputs, 1)

    def forward(self, rows: Tensor, numbers: Tensor) -> Tensor:
        x = first = torch.cat([rows.view(BATCH, -1), numbers], 1)
        for layer in self.cross:
            x = torch.addcmul(x, first, layer(x))
        return x @ self.of_cross + self.hidden(first) @ self.of_hidden + self.bias


class Mmoe(Module):  # type: ignore[misc]
    """All experts' first layers are one product, and their second layers one batched product."""

    def __init__(self) -> None:
        super().__init__()
        first, second = HIDDEN
        self.first = Linear(NETWORK_INPUTS, workload.EXPERTS * first)
        self.second = uniform(first, workload.EXPERTS, first, second)
        self.second_bias = uniform(first, workload.EXPERTS, 1, second)
        self.gate = nn.Linear(NETWORK_INPUTS, workload.EXPERTS, bias=False)
        self.tower = layers(second, *workload.TOWERS).append(nn.Linear(workload.TOWERS[-1], 1))

    def forward(self, rows: Tensor, numbers: Tensor) -> Tensor:
        x = torch.cat([rows.view(BATCH, -1), numbers], 1)
        hidden = self.first(x).relu_().view(BATCH, workload.EXPERTS, -1).transpose(0, 1)
        experts = torch.baddbmm(self.second_bias, hidden, self.second).relu_()
        return self.tower((experts * self.gate(x).T.softmax(0)[..., None]).sum(0))


class Din(Module):  # type: ignore[misc]
    """The layer over [q, k, q - k, q * k] takes q's share once for each row, and forms no q - k."""

    def __init__(self) -> None:
        super().__init__()
        (width,) = workload.ATTENTION
        self.attention, self.bias = uniform(4 * DIM, 4, DIM, width), uniform(4 * DIM, width)
        self.score = uniform(width, width)
        self.network = layers(NETWORK_INPUTS + DIM, *HIDDEN).append(nn.Linear(HIDDEN[-1], 1))

    def forward(self, rows: Tensor, numbers: Tensor) -> Tensor:
        fields, keys = rows.split([BATCH * FIELDS, BATCH * HISTORY_LENGTH])
        query = fields.view(BATCH, FIELDS, DIM)[:, workload.ITEM_FIELD]
        history = keys.view(BATCH, HISTORY_LENGTH, DIM)
        of_query, of_key, of_difference, of_product = self.attention
        products = (history * query[:, None]).view(-1, DIM)
        hidden = torch.addmm(keys @ (of_key - of_difference), products, of_product)
        shared = torch.addmm(self.bias, query, of_query + of_difference)
        scores = (hidden.view(BATCH, HISTORY_LENGTH, -1) + shared[:, None]).relu_() @ self.score
        pooled = (scores.softmax(1)[..., None] * history).sum(1)
        return self.network(torch.cat([fields.view(BATCH, -1), pooled, numbers], 1))


NETWORKS: dict[str, Module] = {"dlrm": Dlrm, "dcn_v2": DcnV2, "mmoe": Mmoe, "din": Din}


def with_histories(batches: Batches, indices: range, loaded: list[Batch]) -> list[Batch]:
    """The histories' ids follow those of all fields."""
    histories = np.load(batches.histories, mmap_mode="r")
    return [
        batch._replace(ids=torch.cat([batch.ids, torch.tensor(histories[index]).flatten()]))
        for index, batch in zip(indices, loaded, strict=True)
    ]


def main() -> None:
    member = Member()
    batches = Batches(member.job.work)
    start_torch()
    torch.manual_seed(member.job.seed)

    def read(indices: range) -> list[Batch]:
        loaded = load(batches, indices)
        return with_histories(batches, indices, loaded) if member.job.model == "din" else loaded

    table = torch.normal(0, workload.INIT_STD, (batches.table_rows(), DIM))
    network = NETWORKS[member.job.model]()
    # Oarlock's first predictions are the base rate too.
    base_rate = torch.cat([batch.labels for batch in load(batches, range(16))]).mean().logit()

    def logits(rows: Tensor, numbers: Tensor) -> Tensor:
        return network(rows, numbers).flatten() + base_rate

    head = torch.compile(logits) if "COMPILE" in os.environ else logits
    step = step_by_hand(table, head, FIRST_ACCUMULATOR)
    adam = torch.optim.Adam(network.parameters(), workload.DENSE_LR, fused=True)
    for batch in member.timed(read(member.own_batches())):
        step(batch)
        adam.step()
        adam.zero_grad()
    with torch.no_grad():
        scores = torch.cat([logits(table[batch.ids], batch.numbers) for batch in read(HELD_OUT)])
    member.report_training(batches.auc(scores.numpy()))


if __name__ == "__main__":
    main()
