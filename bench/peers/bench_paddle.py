"""Oarlock's deepfm on PaddlePaddle's parameter servers: 2 trainers and 2 servers.

Training is asynchronous. The synchronous mode of 3.0.0 crashes in its send_barrier op, and the geo
mode is meant for plain SGD.
"""

import math
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.distributed import fleet
from paddle.distributed.fleet.utils.ps_util import DistributedInfer

from peers import workload
from peers.batches import HELD_OUT, Array, Batches
from peers.harness import Job, Member

# The type checker's environment has no Paddle.
Variable = Any

# The first ranks train, and the others serve.
TRAINERS = 2
FIRST_PORT = 7000
TABLE, TABLE_SHARDS = "rows", 10
# Paddle's Adagrad averages a key's gradients over its occurrences, and divides by an accumulator
# that lacks the present step, so the other peers' rate and first accumulator do not carry over.
SPARSE_LR, FIRST_ACCUMULATOR = 0.1, 3.0
# By default a trainer sums 12 batches' gradients before it sends any, which lowers the AUC.
CLIENT_FLAGS = "-pserver_push_dense_merge_limit=0 -pserver_push_sparse_merge_limit=0"


@dataclass(frozen=True)
class Graph:
    labels: Variable
    numbers: Variable
    keys: Variable
    logits: Variable
    loss: Variable


def keys_of(batch: Array) -> Array:
    """Paddle's tables use a key as its own hash, so they need scattered keys. Key 0 is padding."""
    keys = (batch["ids"].astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(32))


def slot_file(batches: Batches, index: int) -> Path:
    """A batch as the text that Paddle's C++ reader parses. Later runs find it converted."""
    path = batches.path(index).with_suffix(".slots")
    if not path.exists():
        numbers, fields = workload.NUMBERS, workload.FIELDS
        layout = f"1 %d {numbers}{' %.9g' * numbers} {fields}{' %d' * fields}"
        [batch] = batches.read([index])
        columns = [batch["labels"][:, None], batch["numbers"], keys_of(batch)]
        unfinished = path.with_suffix(".part")
        np.savetxt(unfinished, np.hstack(columns, dtype=object), fmt=layout)
        unfinished.replace(path)
    return path


def build_graph(table_rows: int, hidden: list[int]) -> Graph:
    static, fields, dim = paddle.static, workload.FIELDS, workload.DIM
    labels = static.data("labels", [-1, 1], "float32")
    numbers = static.data("numbers", [-1, workload.NUMBERS], "float32")
    # One slot for all fields makes one lookup, with no concatenation after it.
    keys = static.data("keys", [-1, 1], "int64", lod_level=1)
    rows = static.nn.sparse_embedding(
        keys, [table_rows + 1, 1 + dim], param_attr=paddle.ParamAttr(TABLE)
    )
    rows = rows.reshape([-1, fields, 1 + dim])
    first_order, summed = paddle.split(rows.sum(1), [1, dim], axis=1)
    # On a tensor this long, split is slower than slice: it makes one call for each row.
    flat = paddle.slice(rows, axes=[2], starts=[1], ends=[1 + dim]).reshape([-1, fields * dim])
    pairwise = summed.square().sum(1, keepdim=True) - flat.square().sum(1, keepdim=True)
    layer = paddle.concat([flat, numbers], axis=1)
    for width in hidden:
        layer = static.nn.fc(layer, width, activation="relu")
    zeros = paddle.nn.initializer.Constant(0)
    logits = (
        first_order
        + 0.5 * pairwise
        + static.nn.fc(numbers, 1, weight_attr=zeros, bias_attr=False)
        + static.nn.fc(layer, 1)
    )
    loss = paddle.nn.functional.binary_cross_entropy_with_logits(logits, labels)
    return Graph(labels, numbers, keys, logits, loss)


def build_strategy() -> Any:
    settings: dict[str, object] = {
        "shard_num": TABLE_SHARDS,
        "accessor.accessor_class": "SparseAccessor",
    }
    for part in ("embed", "embedx"):
        rule = f"accessor.{part}_sgd_param"
        settings |= {
            f"{rule}.name": "StdAdaGradSGDRule",
            f"{rule}.adagrad.learning_rate": SPARSE_LR,
            f"{rule}.adagrad.initial_g2sum": FIRST_ACCUMULATOR,
            # Paddle draws uniformly; this range has the deviation that the other peers use.
            f"{rule}.adagrad.initial_range": workload.INIT_STD * math.sqrt(3),
        }
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    strategy.sparse_table_configs = {
        TABLE: {f"table_parameters.{TABLE}.{key}": value for key, value in settings.items()}
    }
    return strategy


def load(graph: Graph, files: list[Path]) -> Any:
    dataset = paddle.distributed.InMemoryDataset()
    dataset.init(
        batch_size=workload.BATCH,
        thread_num=1,
        use_var=[graph.labels, graph.numbers, graph.keys],
        pipe_command="cat",
    )
    dataset.set_filelist(list(map(str, files)))
    dataset.load_into_memory()
    return dataset


def meet(point: str, member: Member) -> None:
    """Waits for the other trainers. Fleet's own barrier would add Gloo's set-up to the start."""
    folder = member.job.folder
    (folder / f"{point}-{member.rank}").touch()
    while not all((folder / f"{point}-{other}").exists() for other in range(TRAINERS)):
        time.sleep(0.005)


def wait_for_servers() -> None:
    for address in fleet.server_endpoints():
        host, port = address.split(":")
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((host, int(port))) == 0:
                    break
            time.sleep(0.02)


def held_out_scores(executor: Any, program: Any, graph: Graph, batches: Batches) -> list[Array]:
    scores = []
    for batch in batches.read(HELD_OUT):
        feed = {
            "labels": batch["labels"].reshape(-1, 1),
            "numbers": batch["numbers"],
            "keys": keys_of(batch).view(np.int64).reshape(-1, 1),
        }
        scores += executor.run(program, feed=feed, fetch_list=[graph.logits.name])
    return scores


def train(member: Member, batches: Batches, graph: Graph, inference: Any) -> None:
    files = [slot_file(batches, i) for i in range(member.rank, member.job.batches, TRAINERS)]
    warm_up = workload.WARM_UP_BATCHES // TRAINERS
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    wait_for_servers()
    fleet.init_worker()
    program = paddle.static.default_main_program()

    meet("connected", member)
    executor.train_from_dataset(program, load(graph, files[:1]))
    member.first_step_done()
    # Both are parsed now, so that the timed part reads only memory.
    untimed, timed = load(graph, files[1:warm_up]), load(graph, files[warm_up:])
    executor.train_from_dataset(program, untimed)
    meet("warm", member)
    member.warm_up_done()
    executor.train_from_dataset(program, timed)
    meet("done", member)
    member.training_done()
    if member.rank == 0:
        scores = held_out_scores(executor, inference.get_dist_infer_program(), graph, batches)
        member.report_training(batches.auc(scores))
    meet("scored", member)
    fleet.stop_worker()


def role_variables(job: Job, rank: int) -> dict[str, str]:
    addresses = [f"127.0.0.1:{FIRST_PORT + each}" for each in range(job.processes)]
    return {
        "PADDLE_TRAINER_ENDPOINTS": ",".join(addresses[:TRAINERS]),
        "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(addresses[TRAINERS:]),
        "PADDLE_TRAINERS_NUM": str(TRAINERS),
        "TRAINING_ROLE": "TRAINER" if rank < TRAINERS else "PSERVER",
        "PADDLE_TRAINER_ID": str(rank if rank < TRAINERS else rank - TRAINERS),
        "POD_IP": "127.0.0.1",
        "PADDLE_PORT": str(FIRST_PORT + rank),
    }


def main() -> None:
    member = Member()
    batches = Batches(member.job.work)
    os.environ.update(role_variables(member.job, member.rank))
    paddle.enable_static()
    paddle.seed(1)
    fleet.init()
    graph = build_graph(batches.table_rows(), member.job.hidden)
    inference = DistributedInfer()
    adam = paddle.optimizer.Adam(workload.DENSE_LR)
    fleet.distributed_optimizer(adam, build_strategy()).minimize(graph.loss)
    # These flags have no public setter, and are not read from the environment.
    fleet.fleet._runtime_handle.ps_desc_builder.ps_desc.init_gflags = CLIENT_FLAGS
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
    else:
        train(member, batches, graph, inference)


if __name__ == "__main__":
    main()
