#!/usr/bin/env python3
"""Run Oarlock and its peers in turn on one click workload, and print the ratios of their speeds.

docs/performance.md describes the workload and the peers' scripts. Run nothing else meanwhile.
"""

import argparse
import functools
import itertools
import math
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rivals import ALONE, DISTRIBUTED, PACKAGES, Rivals, Scripts
from runs import Interleaving, Run, TrainingError, describe, train

OARLOCK = Path(__file__).resolve().parents[1] / "build/bin/oarlock"
# The peers train on 880 batches of the million rows, and hold out the next 96.
BATCH, TRAIN_BATCHES, TEST_BATCHES = 1024, 880, 96
HIDDEN = {"sparse-heavy": [64, 32], "dense-heavy": [400, 400, 400]}
MOST_AUC_GAP, MOST_MEMORY_MIB, MOST_FIRST_STEP_SECONDS = 0.005, 700, 1.5


def deepfm(model: str) -> dict[str, object]:
    """The job file's model section, for a name in HIDDEN."""
    return {"type": "deepfm", "embedding_dim": 16, "hidden": HIDDEN[model]}


@dataclass(frozen=True)
class Contest:
    name: str
    target: float
    ours: Callable[[], Run]
    peers: Callable[[], Rivals]


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.work: Path = args.work.resolve()
        self.blas: str = args.blas
        pythons = {name: path for name in PACKAGES if (path := getattr(args, f"{name}_python"))}
        self.scripts = Scripts(args.peers, self.work, pythons)
        if not (self.work / "test.tsv").exists():
            self.prepare()

    def prepare(self) -> None:
        self.scripts.run(
            "torch", "make_clicks.py", "--rows=1000000", "--seed=1", "--out=clicks.tsv"
        )
        self.scripts.run("torch", "prepare.py")
        with (self.work / "clicks.tsv").open("rb") as rows:
            for name, batches in (("train.tsv", TRAIN_BATCHES), ("test.tsv", TEST_BATCHES)):
                (self.work / name).write_bytes(b"".join(itertools.islice(rows, batches * BATCH)))

    def oarlock(self, model: str, trainers: int, pservers: int, sample_memory: bool = False) -> Run:
        job = {
            "data": {"train": ["train.tsv"], "eval": ["test.tsv"], "format": "criteo"},
            "model": deepfm(model) if model in HIDDEN else {"type": model},
            "train": {"batch_size": BATCH * trainers},
        }
        options = ["--device=cpu", f"--trainers={trainers}", f"--pservers={pservers}"]
        try:
            return train(OARLOCK, self.work, job, options, sample_memory=sample_memory)
        except TrainingError as error:
            sys.exit(str(error))

    def contests(self) -> list[Contest]:
        def contest(model: str, alone: bool, target: float, peers: Callable[[], Rivals]) -> Contest:
            name = f"{model}, {'one process' if alone else '2 trainers + 2 pservers'}"
            ours = functools.partial(self.oarlock, model, *((1, 0) if alone else (2, 2)))
            return Contest(name, target, ours, peers)

        scripts, sparse, dense = self.scripts, *HIDDEN

        def limit() -> Rivals:
            # TensorFlow is there for its AUC.
            peer = {"TensorFlow": ALONE["TensorFlow"]}
            return scripts.products(self.blas, dense) | scripts.trainers(peer, dense)

        return [
            contest(sparse, False, 4, lambda: scripts.trainers(DISTRIBUTED, sparse)),
            contest(sparse, True, 3, lambda: scripts.trainers(ALONE, sparse)),
            contest(dense, True, 0.8, limit),
            contest(dense, False, 0.8, limit),
            contest("lr", True, 5, lambda: scripts.vowpal_wabbit(TRAIN_BATCHES * BATCH)),
        ]


def verdict(met: bool, text: str) -> bool:
    print(f"  {'met   ' if met else 'MISSED'} {text}", flush=True)
    return met


def hold(contest: Contest, rounds: int) -> bool:
    print(contest.name, flush=True)
    peers = contest.peers()
    if not peers:
        return verdict(False, "no peer was run")
    interleaving = Interleaving(contest.ours)
    for _, (name, peer) in itertools.product(range(rounds), peers.items()):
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
    speed = f"{times(fastest)} {fastest}; target {contest.target}"
    return all(
        [
            verdict(statistics.median(ratios[fastest]) >= contest.target, speed),
            verdict(gap <= MOST_AUC_GAP, f"AUC {-gap:+.4f} against the best run of a peer"),
            verdict(start <= MOST_FIRST_STEP_SECONDS, f"first step within {start:.2f} s of launch"),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", type=Path, required=True, help="the folder of the peers' scripts"
    )
    for name, packages in PACKAGES.items():
        parser.add_argument(
            f"--{name}-python", required=name == "torch", help=f"a Python with {packages}"
        )
    parser.add_argument("--blas", default="libopenblas.so.0", help="for the products alone")
    parser.add_argument("--work", type=Path, default=OARLOCK.parents[1] / "bench")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="run only contests whose name has this text")
    args = parser.parse_args()
    bench = Bench(args)
    met = [hold(contest, args.rounds) for contest in bench.contests() if args.only in contest.name]
    memory = bench.oarlock("sparse-heavy", 2, 2, sample_memory=True).memory_mib
    print("memory, 2 trainers + 2 pservers")
    met.append(
        verdict(memory < MOST_MEMORY_MIB, f"{memory:.0f} MiB of summed peak PSS, with the launcher")
    )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
