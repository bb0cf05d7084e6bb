#!/usr/bin/env python3
"""Run a peer of compare.py or models.py, in its fastest setting, and print its result as JSON."""

import argparse
import json
import math
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from peers import harness
from peers.workload import HIDDEN, TRAIN_BATCHES, TWINNED, WARM_UP_BATCHES
from runs import Run

WORK = Path(__file__).resolve().parents[1] / "build/bench"


@dataclass(frozen=True)
class Peer:
    title: str
    environment: str  # A name in peers/requirements.
    module: str  # In peers.
    processes: int = 1
    # Libraries read these as they load, so the module could not set them in time.
    variables: Mapping[str, str] = field(default_factory=dict)
    models: Sequence[str] = tuple(HIDDEN)  # The first is the default.


def torch_peer(title: str, module: str, processes: int) -> Peer:
    threads = max(1, len(os.sched_getaffinity(0)) // processes)
    variables = {"OMP_NUM_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
    return Peer(title, "torch", module, processes, variables)


def twin_peer(title: str, variables: Mapping[str, str]) -> Peer:
    threads = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}
    return Peer(title, "torch", "bench_twins", 1, {**threads, **variables}, TWINNED)


def products_peer(title: str, variables: Mapping[str, str]) -> Peer:
    variables = {"OPENBLAS_NUM_THREADS": "1", **variables}
    return Peer(title, "numpy", "bench_products", 1, variables, [*HIDDEN, "dcn_v2", "mmoe"])


def tensorflow_peer(title: str, processes: int) -> Peer:
    variables = {"TF_USE_LEGACY_KERAS": "1", "NO_GCE_CHECK": "true"}
    if processes > 1:
        variables |= {"TF_NUM_INTRAOP_THREADS": "1", "GRPC_FAIL_FAST": "use_caller"}
    return Peer(title, "tensorflow", "bench_tensorflow", processes, variables)


def paddle_peer(title: str, processes: int) -> Peer:
    variables = {
        "CPU_NUM": "1",
        "OMP_NUM_THREADS": "1",
        # Fleet's own wait for the servers polls only every 3 seconds.
        "FLAGS_LAUNCH_BARRIER": "0",
        # The parameter-server passes rewrite only the older program format.
        "FLAGS_enable_pir_api": "0",
    }
    if {"AuthenticAMD", "avx2"} <= set(Path("/proc/cpuinfo").read_text().split()):
        # Otherwise the MKL in Paddle's wheel multiplies with SSE2 on these processors.
        variables["MKL_DEBUG_CPU_TYPE"] = "5"
    return Peer(title, "paddle", "bench_paddle", processes, variables)


PEERS = {
    "tensorflow": tensorflow_peer("TensorFlow", 1),
    "tensorflow-ps": tensorflow_peer("TensorFlow parameter servers", 5),
    "torch": torch_peer("PyTorch", "bench_torch", 1),
    "torch-ddp": torch_peer("PyTorch DDP", "bench_torch", 2),
    "torchrec": torch_peer("TorchRec", "bench_torchrec", 1),
    "torchrec-sharded": torch_peer("TorchRec, sharded", "bench_torchrec", 2),
    "paddle-ps": paddle_peer("Paddle parameter servers", 4),
    "vw": Peer("Vowpal Wabbit", "vw", "bench_vw", models=["lr"]),
    "products": products_peer("the matrix products alone", {}),
    # OpenBLAS takes AVX2 on a processor whose model it does not know, as in some virtual machines.
    "products-avx512": products_peer(
        "the matrix products alone, with AVX-512 forced", {"OPENBLAS_CORETYPE": "SkylakeX"}
    ),
    "twin": twin_peer("PyTorch", {}),
    "twin-compiled": twin_peer("PyTorch, compiled", {"COMPILE": "1"}),
}
FASTEST_PRODUCTS = (
    "products-avx512" if "avx512f" in Path("/proc/cpuinfo").read_text().split() else "products"
)


def ensure_log(work: Path, histories: bool = False) -> None:
    """Writes train.tsv, test.tsv and the peers' batches, unless an earlier call wrote them all."""
    complete = work / "peers/complete"
    if not all(path.exists() for path in (complete, work / "train.tsv", work / "test.tsv")):
        subprocess.run([*harness.command("numpy", "make_log"), str(work)], check=True)
        complete.touch()
    if histories and not (work / "peers/histories.npy").exists():
        subprocess.run([*harness.command("numpy", "make_history"), str(work)], check=True)


def run_peer(name: str, model: str, work: Path, seed: int = 1) -> Run:
    """Runs this script, as a process that launches a peer loses its network."""
    command = [
        sys.executable,
        __file__,
        name,
        f"--model={model}",
        f"--work={work}",
        f"--seed={seed}",
    ]
    launcher = subprocess.run(command, stdout=subprocess.PIPE)
    if launcher.returncode != 0:
        raise harness.PeerError(f"{PEERS[name].title} could not be measured")
    result = json.loads(launcher.stdout)
    auc = math.nan if result["auc"] is None else result["auc"]
    return Run(result["samples_per_s"], auc, result["startup_s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument(
        "--model", choices=[*HIDDEN, "lr", *TWINNED], help="default: the first that the peer trains"
    )
    parser.add_argument("--work", type=Path, default=WORK)
    parser.add_argument(
        "--batches",
        type=int,
        choices=range(WARM_UP_BATCHES + 20, TRAIN_BATCHES + 1, 20),
        default=TRAIN_BATCHES,
        metavar="N",
        help="train on fewer, to try a peer out",
    )
    parser.add_argument("--seed", type=int, default=1, help="of a twin's first weights")
    args = parser.parse_args()
    peer = PEERS[args.peer]
    model = args.model or peer.models[0]
    if model not in peer.models:
        parser.error(f"{args.peer} does not train {model}")
    job = harness.Job(
        args.peer, model, args.batches, peer.processes, args.work.resolve(), args.seed
    )
    try:
        ensure_log(job.work, histories=model == "din")
        print(harness.launch(job, harness.command(peer.environment, peer.module), peer.variables))
    except harness.PeerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
