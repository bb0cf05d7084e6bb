"""Oarlock's deepfm in TorchRec on the CPU, with its tables in one process or sharded."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found, unused-ignore]
import torchrec
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import BoundsCheckMode
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology

from peers import workload
from peers.batches import HELD_OUT, Batches
from peers.bench_torch import Batch, Head, Tensor, join_group, log_loss, start_torch
from peers.harness import Job, Member

FIELDS = [f"field{index}" for index in range(workload.FIELDS)]
# FBGEMM's rows are a multiple of 4 wide.
PADDING = -(workload.DIM + 1) % 4
ROW_WIDTH = workload.DIM + 1 + PADDING


class DeepFm(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, table_rows: list[int], hidden: list[int]) -> None:
        super().__init__()
        # TorchRec draws uniformly; this range has the deviation that the other peers use.
        bound = workload.INIT_STD * 3**0.5
        tables = [
            torchrec.EmbeddingBagConfig(
                name=field,
                feature_names=[field],
                num_embeddings=rows,
                embedding_dim=ROW_WIDTH,
                weight_init_min=-bound,
                weight_init_max=bound,
            )
            for field, rows in zip(FIELDS, table_rows, strict=True)
        ]
        self.tables = torchrec.EmbeddingBagCollection(tables, device=torch.device("meta"))
        self.head = Head(hidden, PADDING)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.tables(batch.ids).values(), batch.numbers)


def load(batches: Batches, indices: Iterable[int]) -> list[Batch]:
    """Each field has its own table, so its ids start from 0."""
    starts = np.cumsum([0, *batches.field_sizes()[:-1]], dtype=np.int32)
    count = workload.FIELDS * workload.BATCH
    lengths = torch.ones(count, dtype=torch.int32)
    offsets = torch.arange(count + 1, dtype=torch.int32)
    loaded = []
    for record in batches.read(indices):
        values = torch.from_numpy((record["ids"] - starts).T.flatten())
        jagged = torchrec.KeyedJaggedTensor(FIELDS, values, lengths=lengths, offsets=offsets)
        labels, numbers = torch.tensor(record["labels"]), torch.tensor(record["numbers"])
        loaded.append(Batch(labels, numbers, jagged.sync()))
    return loaded


def shard(module: DeepFm, job: Job) -> Any:
    fused = {
        "optimizer": EmbOptimType.EXACT_ADAGRAD,
        "learning_rate": workload.SPARSE_LR,
        # The ids were mapped beforehand, so none is out of range.
        "bounds_check_mode": BoundsCheckMode.NONE,
    }
    sharders = [EmbeddingBagCollectionSharder(fused_params=fused)]
    placement = ParameterConstraints(sharding_types=["table_wise"], compute_kernels=["fused"])
    planner = EmbeddingShardingPlanner(
        Topology(world_size=job.processes, compute_device="cpu"),
        batch_size=workload.BATCH,
        constraints=dict.fromkeys(FIELDS, placement),
    )
    model = DistributedModelParallel(
        module,
        device=torch.device("cpu"),
        sharders=sharders,
        plan=planner.collective_plan(module, sharders, torch.distributed.group.WORLD),
        init_data_parallel=job.processes > 1,
    )
    # FBGEMM has no setting for the accumulators' first value.
    for state in model.fused_optimizer.state.values():
        for accumulator in state.values():
            for part in accumulator.local_shards():
                part.tensor.fill_(workload.FIRST_ACCUMULATOR)
    return model


def main() -> None:
    member = Member()
    batches = Batches(member.job.work)
    start_torch()
    join_group(member)
    module = DeepFm(batches.field_sizes(), member.job.hidden)
    model = shard(module, member.job)
    adam = module.head.optimizer()

    # TrainPipelineSparseDist is left out: on the CPU it was no faster than this loop.
    for batch in member.timed(load(batches, member.own_batches())):
        adam.zero_grad()
        log_loss(model(batch), batch.labels).backward()
        adam.step()

    # A lookup is a collective, so every rank scores the held-out batches.
    with torch.no_grad():
        scores = torch.cat([model(batch) for batch in load(batches, HELD_OUT)])
    if member.rank == 0:
        member.report_training(batches.auc(scores.numpy()))
    torch.distributed.barrier()


if __name__ == "__main__":
    main()
