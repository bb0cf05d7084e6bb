#!/usr/bin/env python3
"""Oarlock's deepfm on PaddlePaddle's parameter servers: 2 trainers and 2 servers.

Runs beside the peers' harness.py and the batches of their prepare.py, and ends with a JSON line.
Needs paddlepaddle 3.0.0, as the CPU wheels of 3.1.1 and 3.3.1 lack the parameter server, and a
protobuf as old as 5.

Training is asynchronous. The synchronous mode of 3.0.0 crashes in its send_barrier op, and the geo
mode is meant for plain SGD.
"""

import argparse
import json
import math
import os
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness
import numpy as np
import paddle
from paddle.distributed import fleet
from paddle.distributed.fleet.utils.ps_util import DistributedInfer

# The type checker's environment has no Paddle.
Variable = Any

TRAINERS = SERVERS = 2
TABLE = "rows"
RULES = {"adagrad": "StdAdaGradSGDRule", "rowwise": "SparseAdaGradSGDRule"}
SLOT_FILES: Path = harness.ROOT / "paddle-slots"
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


def split_columns(batch: Any) -> tuple[Any, Any, Any]:
    labels, numbers, ids = np.split(batch, [1, 1 + harness.INTS], axis=1)
    # Paddle's tables use a key as its own hash, so they need scattered keys. Key 0 is padding.
    keys = (ids.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return labels, numbers.copy().view(np.float32), keys ^ (keys >> np.uint64(32))


def slot_file(batch_index: int) -> Path:
    return SLOT_FILES / f"{batch_index}.txt"


def write_slot_files() -> None:
    """Converts the batches to the text that Paddle's C++ reader parses, unless that is done."""
    SLOT_FILES.mkdir(exist_ok=True)
    prepared = (harness.DATA / "meta.json").stat().st_mtime
    layout = f"1 %d {harness.INTS}{' %.9g' * harness.INTS} {harness.CATS}{' %d' * harness.CATS}"
    for index in range(harness.TRAIN_BATCHES):
        path = slot_file(index)
        if not path.exists() or path.stat().st_mtime < prepared:
            unfinished = path.with_suffix(".part")
            columns = split_columns(harness.load_batches([index])[0])
            np.savetxt(unfinished, np.hstack(columns, dtype=object), fmt=layout)
            unfinished.replace(path)


def build_graph(hidden: tuple[int, ...]) -> Graph:
    static, fields, dim = paddle.static, harness.CATS, harness.DIM
    labels = static.data("labels", [-1, 1], "float32")
    numbers = static.data("numbers", [-1, harness.INTS], "float32")
    # One slot for all fields makes one lookup, with no concatenation after it.
    keys = static.data("keys", [-1, 1], "int64", lod_level=1)
    rows = static.nn.sparse_embedding(
        keys, [harness.meta()["vocabulary"] + 1, 1 + dim], param_attr=paddle.ParamAttr(TABLE)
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


def build_strategy(args: argparse.Namespace) -> Any:
    settings: dict[str, object] = {
        "shard_num": args.shards,
        "accessor.accessor_class": "SparseAccessor",
    }
    for part in ("embed", "embedx"):
        rule = f"accessor.{part}_sgd_param"
        settings |= {
            f"{rule}.name": RULES[args.optimizer],
            f"{rule}.adagrad.learning_rate": args.sparse_lr,
            f"{rule}.adagrad.initial_g2sum": FIRST_ACCUMULATOR,
            # Paddle draws uniformly; this range has the deviation that the other peers use.
            f"{rule}.adagrad.initial_range": harness.INIT_STD * math.sqrt(3),
        }
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    strategy.sparse_table_configs = {
        TABLE: {f"table_parameters.{TABLE}.{key}": value for key, value in settings.items()}
    }
    return strategy


def load(graph: Graph, batch_indices: range, threads: int) -> Any:
    dataset = paddle.distributed.InMemoryDataset()
    dataset.init(
        batch_size=harness.BATCH,
        thread_num=threads,
        use_var=[graph.labels, graph.numbers, graph.keys],
        pipe_command="cat",
    )
    dataset.set_filelist([str(slot_file(index)) for index in batch_indices])
    dataset.load_into_memory()
    return dataset


def meet(point: str, rank: int) -> None:
    """Waits for the other trainers. Fleet's own barrier would add Gloo's set-up to the start."""
    folder = harness.run_dir()
    (folder / f"{point}-{rank}").touch()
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


def held_out_auc(executor: Any, program: Any, graph: Graph) -> float:
    labels, scores = [], []
    for batch in harness.held_out():
        clicks, numbers, keys = split_columns(batch)
        feed = {
            "labels": clicks.astype(np.float32),
            "numbers": numbers,
            "keys": keys.view(np.int64).reshape(-1, 1),
        }
        labels.append(clicks)
        scores += executor.run(program, feed=feed, fetch_list=[graph.logits.name])
    return float(harness.auc(np.ravel(labels), np.ravel(scores)))


def train(args: argparse.Namespace, graph: Graph, inference: Any) -> None:
    rank = fleet.worker_index()
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    wait_for_servers()
    fleet.init_worker()
    program = paddle.static.default_main_program()
    mine = range(rank, harness.TRAIN_BATCHES, TRAINERS)
    warm_up = harness.WARMUP_BATCHES // TRAINERS

    meet("connected", rank)
    # The first call fixes the number of threads, and each thread needs a file.
    executor.train_from_dataset(program, load(graph, mine[: args.threads], args.threads))
    if rank == 0:
        harness.emit("first_step")
    # Both are parsed now, so that the timed part reads only memory.
    parts = {
        "warm": load(graph, mine[args.threads : warm_up], args.threads),
        "done": load(graph, mine[warm_up:], args.threads),
    }
    for end, dataset in parts.items():
        executor.train_from_dataset(program, dataset)
        meet(end, rank)
        if rank == 0:
            harness.mark(end)
    if rank == 0:
        auc = held_out_auc(executor, inference.get_dist_infer_program(), graph)
        harness.emit("result", paddle=paddle.__version__, auc=auc)
    meet("scored", rank)
    fleet.stop_worker()


def play_role(args: argparse.Namespace) -> None:
    paddle.enable_static()
    paddle.seed(1)
    fleet.init()
    graph = build_graph(harness.MODELS[args.model])
    inference = DistributedInfer()
    adam = paddle.optimizer.Adam(harness.DENSE_LR)
    fleet.distributed_optimizer(adam, build_strategy(args)).minimize(graph.loss)
    # These flags have no public setter, and are not read from the environment.
    fleet.fleet._runtime_handle.ps_desc_builder.ps_desc.init_gflags = CLIENT_FLAGS
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
    else:
        train(args, graph, inference)


def supervise(args: argparse.Namespace) -> int:
    write_slot_files()
    with harness.Job(f"paddle-{args.model}", args.timeout) as job:
        ports = harness.free_ports(SERVERS + TRAINERS)
        addresses = [f"127.0.0.1:{port}" for port in ports]
        os.environ |= {
            "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(addresses[:SERVERS]),
            "PADDLE_TRAINER_ENDPOINTS": ",".join(addresses[SERVERS:]),
            "PADDLE_TRAINERS_NUM": str(TRAINERS),
            "POD_IP": "127.0.0.1",
            "CPU_NUM": str(args.threads),
            "OMP_NUM_THREADS": "1",
            # Fleet's own wait for the servers polls only every 3 seconds.
            "FLAGS_LAUNCH_BARRIER": "0",
            # The parameter-server passes rewrite only the older program format.
            "FLAGS_enable_pir_api": "0",
        }
        if {"AuthenticAMD", "avx2"} <= set(Path("/proc/cpuinfo").read_text().split()):
            # Otherwise the MKL in Paddle's wheel multiplies with SSE2 on these processors.
            os.environ["MKL_DEBUG_CPU_TYPE"] = "5"
        roles = [("PSERVER", i) for i in range(SERVERS)] + [("TRAINER", i) for i in range(TRAINERS)]
        for (role, index), port in zip(roles, ports, strict=True):
            os.environ.update(
                TRAINING_ROLE=role, PADDLE_TRAINER_ID=str(index), PADDLE_PORT=str(port)
            )
            job.start(f"{role.lower()}{index}", [sys.executable, *sys.argv, "--member"])
        job.wait(lambda: job.events("result") or any(map(job.exited, job.processes)))
        summary = job.summary()
    if "auc" not in summary:
        print(f"Paddle did not finish; its logs are in {job.dir}", file=sys.stderr)
    settings = {key: value for key, value in vars(args).items() if key != "member"}
    print(json.dumps(settings | summary))
    return 0 if "auc" in summary else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=harness.MODELS, default="sparse-heavy")
    parser.add_argument("--threads", type=int, default=1, help="training threads in each trainer")
    parser.add_argument("--shards", type=int, default=10, help="of the table, over all servers")
    parser.add_argument("--optimizer", choices=RULES, default="adagrad", help="of the table")
    parser.add_argument("--sparse-lr", type=float, default=SPARSE_LR)
    parser.add_argument("--timeout", type=float, default=300, help="in seconds")
    parser.add_argument("--member", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.member:
        return supervise(args)
    play_role(args)
    return 0


if __name__ == "__main__":
    sys.exit(main())
