#!/usr/bin/env python3
"""Oarlock's deepfm in TorchRec on the CPU, with its tables in one process or sharded over two.

Runs beside the peers' harness.py and the batches of their prepare.py, and ends with a JSON line.
"""

import argparse
import json
import os
import sys
from dataclasses import dataclass
from typing import Any

import harness
import numpy as np
import torch  # type: ignore[import-not-found, unused-ignore]
import torchrec
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import BoundsCheckMode
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology

# The type checker's environment has no torch.
Tensor = Any

PROCESSES = {"single": 1, "sharded": 2}
OPTIMIZERS = {"adagrad": EmbOptimType.EXACT_ADAGRAD, "rowwise": EmbOptimType.EXACT_ROWWISE_ADAGRAD}
FIELDS = [f"field{index}" for index in range(harness.CATS)]
# FBGEMM's rows are a multiple of 4 wide. The padding follows the first-order weight, unused.
PADDING = -(harness.DIM + 1) % 4
ROW_WIDTH = harness.DIM + 1 + PADDING
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Batch:
    labels: Tensor
    numbers: Tensor
    ids: Any


class DeepFm(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, table_rows: list[int], hidden: tuple[int, ...]) -> None:
        super().__init__()
        # TorchRec draws uniformly; this range has the deviation that the other peers use.
        bound = harness.INIT_STD * 3**0.5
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
        self.network = torch.nn.Sequential()
        inputs = harness.CATS * harness.DIM + harness.INTS
        for width in hidden:
            self.network.extend([torch.nn.Linear(inputs, width), torch.nn.ReLU(inplace=True)])
            inputs = width
        self.network.append(torch.nn.Linear(inputs, 1))
        self.number_weights = torch.nn.Parameter(torch.zeros(harness.INTS))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the loss and the logits."""
        rows = self.tables(batch.ids).values().view(-1, harness.CATS, ROW_WIDTH)
        vectors, weights, _ = rows.split([harness.DIM, 1, PADDING], dim=2)
        vectors = vectors.contiguous()
        flat, summed = vectors.flatten(1), vectors.sum(1)
        pairwise = torch.linalg.vecdot(summed, summed) - torch.linalg.vecdot(flat, flat)
        logits = (
            weights.sum((1, 2))
            + 0.5 * pairwise
            + batch.numbers @ self.number_weights
            + self.network(torch.cat([flat, batch.numbers], dim=1)).flatten()
        )
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, batch.labels)
        return loss, logits.detach()


def first_ids() -> Any:
    """Where each field's ids start. They are numbered as they appear, so the first row has them."""
    return harness.load_batches([0])[0, 0, -harness.CATS :]


def to_batches(arrays: Any) -> list[Batch]:
    starts, count = first_ids(), harness.CATS * harness.BATCH
    lengths = torch.ones(count, dtype=torch.int32)
    offsets = torch.arange(count + 1, dtype=torch.int32)
    batches = []
    for array in arrays:
        labels, numbers, ids = np.split(array, [1, 1 + harness.INTS], axis=1)
        values = torch.from_numpy((ids - starts).T.flatten())
        jagged = torchrec.KeyedJaggedTensor(FIELDS, values, lengths=lengths, offsets=offsets)
        batches.append(
            Batch(
                torch.from_numpy(labels.astype(np.float32).ravel()),
                torch.from_numpy(numbers.copy().view(np.float32)),
                jagged.sync(),
            )
        )
    return batches


def build_model(args: argparse.Namespace) -> Any:
    table_rows = np.diff(first_ids(), append=harness.meta()["vocabulary"]).tolist()
    module = DeepFm(table_rows, harness.MODELS[args.model])
    fused = {
        "optimizer": OPTIMIZERS[args.optimizer],
        "learning_rate": harness.SPARSE_LR,
        # The ids were mapped beforehand, so none is out of range.
        "bounds_check_mode": BoundsCheckMode.NONE,
    }
    sharders = [EmbeddingBagCollectionSharder(fused_params=fused)]
    placement = ParameterConstraints(sharding_types=["table_wise"], compute_kernels=["fused"])
    planner = EmbeddingShardingPlanner(
        Topology(world_size=PROCESSES[args.mode], compute_device="cpu"),
        batch_size=harness.BATCH,
        constraints=dict.fromkeys(FIELDS, placement),
    )
    model = DistributedModelParallel(
        module,
        device=CPU,
        sharders=sharders,
        plan=planner.collective_plan(module, sharders, torch.distributed.group.WORLD),
        init_data_parallel=args.mode == "sharded",
    )
    # FBGEMM has no setting for the accumulators' first value.
    for state in model.fused_optimizer.state.values():
        for accumulator in state.values():
            for shard in accumulator.local_shards():
                shard.tensor.fill_(harness.ADAGRAD_INIT)
    return model


def train(args: argparse.Namespace) -> None:
    rank, processes = args.rank, PROCESSES[args.mode]
    torch.manual_seed(1)
    torch.set_flush_denormal(True)
    store = f"file://{harness.run_dir()}/store"
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=processes)
    model = build_model(args)
    dense = [model.module.number_weights, *model.module.network.parameters()]
    adam = torch.optim.Adam(dense, harness.DENSE_LR, fused=True)
    batches = to_batches(harness.load_batches(range(rank, harness.TRAIN_BATCHES, processes)))

    # TrainPipelineSparseDist is left out: on the CPU it was no faster than this loop.
    for steps_done, batch in enumerate(batches, start=1):
        adam.zero_grad()
        loss, _ = model(batch)
        loss.backward()
        adam.step()
        if rank == 0 and steps_done == 1:
            harness.emit("first_step")
        if rank == 0 and steps_done == harness.WARMUP_BATCHES // processes:
            harness.mark("warm")
    if rank == 0:
        harness.mark("done")

    # A lookup is a collective, so every rank scores the held-out batches.
    held_out = to_batches(harness.held_out())
    with torch.no_grad():
        scores = torch.cat([model(batch)[1] for batch in held_out])
    if rank == 0:
        auc = harness.auc(torch.cat([batch.labels for batch in held_out]).numpy(), scores.numpy())
        harness.emit("result", torch=torch.__version__, torchrec=torchrec.__version__, auc=auc)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def supervise(args: argparse.Namespace) -> int:
    processes = PROCESSES[args.mode]
    args.threads = args.threads or max(1, len(os.sched_getaffinity(0)) // processes)
    with harness.Job(f"torchrec-{args.mode}-{args.model}", args.timeout) as job:
        os.environ["OMP_NUM_THREADS"] = str(args.threads)
        for rank in range(processes):
            job.start(f"rank{rank}", [sys.executable, *sys.argv, f"--rank={rank}"])
        job.wait(lambda: job.events("result") or any(map(job.exited, job.processes)))
        summary = job.summary()
    if "auc" not in summary:
        print(f"TorchRec did not finish; its logs are in {job.dir}", file=sys.stderr)
    settings = {key: value for key, value in vars(args).items() if key != "rank"}
    print(json.dumps(settings | summary))
    return 0 if "auc" in summary else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=harness.MODELS, default="sparse-heavy")
    parser.add_argument("--mode", choices=PROCESSES, default="single")
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="adagrad", help="of the tables")
    parser.add_argument("--threads", type=int, help="in each process; default: its share of cores")
    parser.add_argument("--timeout", type=float, default=300, help="in seconds")
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rank is None:
        return supervise(args)
    train(args)
    return 0


if __name__ == "__main__":
    sys.exit(main())
