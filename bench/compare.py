#!/usr/bin/env python3
"""Run Oarlock and its peers in turn on one click workload, and print the ratios of their speeds.

docs/performance.md describes the workload. The first run installs the peers with peers/setup.
Run nothing else meanwhile.
"""

import argparse
import functools
import itertools
import math
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from peers import workload
from peers.harness import PeerError
from rivals import FASTEST_PRODUCTS, PEERS, WORK, ensure_log, run_peer
from runs import Interleaving, Run, TrainingError, describe, train

OARLOCK = Path(__file__).resolve().parents[1] / "build/bin/oarlock"
BATCH, TRAIN_BATCHES, HIDDEN = workload.BATCH, workload.TRAIN_BATCHES, workload.HIDDEN
MOST_AUC_GAP, MOST_MEMORY_MIB, MOST_FIRST_STEP_SECONDS = 0.005, 700, 1.5
# Two runs of one program differ by a few percent even on a quiet machine.
LEAST_SHARE_OF_BASELINE = 0.95
OWN_PROCESS = "Oarlock in one process"


def deepfm(model: str) -> dict[str, object]:
    """The job file's model section, for a name in HIDDEN."""
    return {"type": "deepfm", "embedding_dim": workload.DIM, "hidden": HIDDEN[model]}


@dataclass(frozen=True)
class Contest:
    model: str
    trainers: int
    pservers: int
    peers: list[str]
    target: float  # Oarlock's rate over the fastest peer's.
    over_grpc: bool = False  # Even within this host.

    @property
    def name(self) -> str:
        cluster = f"{self.trainers} trainers + {self.pservers} pservers"
        name = f"{self.model}, {cluster if self.pservers else 'one process'}"
        name += ", over gRPC" if self.over_grpc else ""
        return name + (", against one process" if self.peers == [OWN_PROCESS] else "")

    def run_oarlock(self, program: Path, work: Path, sample_memory: bool = False) -> Run:
        job: dict[str, object] = {
            "data": {"train": ["train.tsv"], "eval": ["test.tsv"], "format": "criteo"},
            "model": deepfm(self.model) if self.model in HIDDEN else {"type": self.model},
            "train": {"epochs": 1, "batch_size": BATCH * self.trainers},
        }
        if self.over_grpc:
            job["tables"] = {"transport": "grpc"}
        options = ["--device=cpu", f"--trainers={self.trainers}", f"--pservers={self.pservers}"]
        return train(program.absolute(), work, job, options, sample_memory=sample_memory)


CLUSTER = Contest(
    "sparse-heavy", 2, 2, ["tensorflow-ps", "torch-ddp", "paddle-ps", "torchrec-sharded"], 6
)
ONE_PROCESS = Contest("sparse-heavy", 1, 0, ["tensorflow", "torch", "torchrec"], 4.5)
CONTESTS = [
    CLUSTER,
    replace(CLUSTER, over_grpc=True, target=4),
    replace(CLUSTER, peers=[OWN_PROCESS], target=0.75),
    ONE_PROCESS,
    # Beside the products, TensorFlow is there for its AUC.
    Contest("dense-heavy", 1, 0, [FASTEST_PRODUCTS, "tensorflow"], 0.8),
    Contest("dense-heavy", 2, 2, [FASTEST_PRODUCTS, "tensorflow"], 0.8),
    Contest("lr", 1, 0, ["vw"], 5),
]


def verdict(met: bool, text: str) -> bool:
    print(f"  {'met   ' if met else 'MISSED'} {text}", flush=True)
    return met


def opponents(contest: Contest, args: argparse.Namespace) -> dict[str, Callable[[], Run]]:
    if args.baseline:
        return {"the baseline": functools.partial(contest.run_oarlock, args.baseline, args.work)}
    if contest.peers == [OWN_PROCESS]:
        return {OWN_PROCESS: functools.partial(ONE_PROCESS.run_oarlock, args.program, args.work)}
    chosen: dict[str, Callable[[], Run]] = {}
    for name in contest.peers:
        if name in args.without:
            print(f"  not run: {PEERS[name].title}")
        else:
            chosen[PEERS[name].title] = functools.partial(run_peer, name, contest.model, args.work)
    return chosen


def hold(contest: Contest, args: argparse.Namespace) -> bool:
    print(contest.name, flush=True)
    peers = opponents(contest, args)
    if not peers:
        return verdict(False, "no peer was run")
    target = LEAST_SHARE_OF_BASELINE if args.baseline else contest.target
    interleaving = Interleaving(functools.partial(contest.run_oarlock, args.program, args.work))
    for _, (name, peer) in itertools.product(range(args.rounds), peers.items()):
        interleaving.add({name: peer})
    ours, theirs, ratios = interleaving.ours, interleaving.theirs, interleaving.ratios

    def times(name: str) -> str:
        spread = ratios[name]
        return f"{statistics.median(spread):.2f} times ({min(spread):.2f} to {max(spread):.2f})"

    print(f"  Oarlock: {describe(ours)}")
    for name, runs in theirs.items():
        print(f"  {name}: {describe(runs)}; Oarlock is {times(name)}")
    fastest = min(ratios, key=lambda name: statistics.median(ratios[name]))
    aucs = [run.auc for runs in theirs.values() for run in runs if not math.isnan(run.auc)]
    gap = max(aucs, default=math.nan) - ours[0].auc
    start = max(run.first_step_seconds for run in ours)
    speed = f"{times(fastest)} {fastest}; target {target}"
    return all(
        [
            verdict(statistics.median(ratios[fastest]) >= target, speed),
            verdict(gap <= MOST_AUC_GAP, f"AUC {-gap:+.4f} against the best run of a peer"),
            verdict(start <= MOST_FIRST_STEP_SECONDS, f"first step within {start:.2f} s of launch"),
        ]
    )


def hold_memory(args: argparse.Namespace) -> bool:
    memory = CLUSTER.run_oarlock(args.program, args.work, sample_memory=True).memory_mib
    print("memory, 2 trainers + 2 pservers")
    text = f"{memory:.0f} MiB of summed peak PSS, with the launcher"
    return verdict(memory < MOST_MEMORY_MIB, text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=OARLOCK)
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="PROGRAM",
        help="compare with this other build of Oarlock, and with no peer",
    )
    parser.add_argument(
        "--without", nargs="+", choices=PEERS, default=[], metavar="PEER", help="of %(choices)s"
    )
    parser.add_argument("--work", type=lambda text: Path(text).resolve(), default=WORK)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="run only contests whose name has this text")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    for program in (args.program, args.baseline):
        if program and not program.is_file():
            parser.error(f"{program} is missing; scripts/build makes Oarlock")
    try:
        ensure_log(args.work)
        met = [hold(contest, args) for contest in CONTESTS if args.only in contest.name]
        met.append(hold_memory(args))
    except (PeerError, TrainingError) as error:
        sys.exit(str(error))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
