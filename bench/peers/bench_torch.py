"""Oarlock's deepfm in PyTorch: in one process with Adagrad written out, or in several with DDP."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch  # type: ignore[import-not-found, unused-ignore]

from peers import workload
from peers.batches import HELD_OUT, Batches
from peers.harness import Member
from peers.workload import BATCH, DIM, FIELDS

# The type checker's environment has no torch.
Tensor = Any

log_loss = torch.nn.functional.binary_cross_entropy_with_logits


class Batch(NamedTuple):
    labels: Tensor
    numbers: Tensor
    ids: Tensor


class Head(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Turns a batch's table rows into logits. A row is a vector, a weight, and unused padding."""

    def __init__(self, hidden: list[int], padding: int = 0) -> None:
        super().__init__()
        self.row_parts = [DIM, 1, padding] if padding else [DIM, 1]
        self.network = torch.nn.Sequential()
        for inputs, outputs in itertools.pairwise([workload.NETWORK_INPUTS, *hidden]):
            self.network.extend([torch.nn.Linear(inputs, outputs), torch.nn.ReLU(inplace=True)])
        self.network.append(torch.nn.Linear(hidden[-1], 1))
        self.number_weights = torch.nn.Parameter(torch.zeros(workload.NUMBERS))

    def forward(self, rows: Tensor, numbers: Tensor) -> Tensor:
        vectors, weights, *_ = rows.view(BATCH, FIELDS, -1).split(self.row_parts, dim=2)
        vectors = vectors.contiguous()
        flat, summed = vectors.flatten(1), vectors.sum(1)
        pairwise = torch.linalg.vecdot(summed, summed) - torch.linalg.vecdot(flat, flat)
        return (
            weights.sum((1, 2))
            + 0.5 * pairwise
            + numbers @ self.number_weights
            + self.network(torch.cat([flat, numbers], dim=1)).flatten()
        )

    def optimizer(self) -> Any:
        return torch.optim.Adam(self.parameters(), workload.DENSE_LR, fused=True)


class DeepFm(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, table_rows: int, hidden: list[int]) -> None:
        super().__init__()
        rows = torch.normal(0, workload.INIT_STD, (table_rows, DIM + 1))
        self.table = torch.nn.Embedding(table_rows, DIM + 1, sparse=True, _weight=rows)
        self.head = Head(hidden)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.table(batch.ids), batch.numbers)


def start_torch() -> None:
    torch.manual_seed(1)
    torch.set_flush_denormal(True)


def join_group(member: Member) -> None:
    store = f"file://{member.job.folder}/store"
    torch.distributed.init_process_group(
        "gloo", store, rank=member.rank, world_size=member.job.processes
    )


def load(batches: Batches, indices: Iterable[int]) -> list[Batch]:
    return [
        Batch(
            torch.tensor(record["labels"]),
            torch.tensor(record["numbers"]),
            torch.tensor(record["ids"], dtype=torch.int64).flatten(),
        )
        for record in batches.read(indices)
    ]


def step_by_hand(
    table: Tensor,
    head: Callable[[Tensor, Tensor], Tensor],
    first_accumulator: float = workload.FIRST_ACCUMULATOR,
) -> Callable[[Batch], None]:
    """Updates each distinct row once with dense operations, which beats torch's sparse tensors."""
    accumulators = torch.full_like(table, first_accumulator)

    def step(batch: Batch) -> None:
        distinct, places = torch.unique(batch.ids, return_inverse=True)
        rows = table.index_select(0, distinct)
        repeated = rows.index_select(0, places).requires_grad_()
        log_loss(head(repeated, batch.numbers), batch.labels).backward()
        gradients = torch.zeros_like(rows)
        gradients.scatter_add_(0, places.unsqueeze(1).expand_as(repeated), repeated.grad)
        sums = accumulators.index_select(0, distinct)
        sums.addcmul_(gradients, gradients)
        accumulators.index_copy_(0, distinct, sums)
        rows.addcdiv_(gradients, sums.sqrt_(), value=-workload.SPARSE_LR)
        table.index_copy_(0, distinct, rows)

    return step


def step_with_ddp(model: DeepFm) -> Callable[[Batch], None]:
    """Each process has the whole table, and DDP exchanges its sparse gradients."""
    torch.sparse.check_sparse_tensor_invariants.disable()
    parallel = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    adagrad = torch.optim.Adagrad(
        [model.table.weight],
        workload.SPARSE_LR,
        initial_accumulator_value=workload.FIRST_ACCUMULATOR,
    )

    def step(batch: Batch) -> None:
        log_loss(parallel(batch), batch.labels).backward()
        adagrad.step()
        adagrad.zero_grad()

    return step


def main() -> None:
    member = Member()
    batches, alone = Batches(member.job.work), member.job.processes == 1
    start_torch()
    if not alone:
        join_group(member)
    model = DeepFm(batches.table_rows(), member.job.hidden)
    # Either step updates the table, and leaves the head's gradients for Adam.
    step = step_by_hand(model.table.weight.data, model.head) if alone else step_with_ddp(model)
    adam = model.head.optimizer()
    for batch in member.timed(load(batches, member.own_batches())):
        step(batch)
        adam.step()
        adam.zero_grad()
    if member.rank == 0:
        with torch.no_grad():
            scores = torch.cat([model(batch) for batch in load(batches, HELD_OUT)])
        member.report_training(batches.auc(scores.numpy()))
    if not alone:
        torch.distributed.barrier()


if __name__ == "__main__":
    main()
