#!/usr/bin/env python3
"""Run Oarlock and its peers in turn on one click workload, and print the ratios of their speeds.

docs/performance.md describes the workload and the peers' scripts. Run nothing else meanwhile.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

OARLOCK = Path(__file__).resolve().parents[1] / "build/bin/oarlock"
# The peers train on 880 batches of the million rows, and hold out the next 96.
BATCH, TRAIN_BATCHES, TEST_BATCHES = 1024, 880, 96
HIDDEN = {"sparse-heavy": [64, 32], "dense-heavy": [400, 400, 400]}
MOST_AUC_GAP, MOST_MEMORY_MIB, MOST_FIRST_STEP_SECONDS = 0.005, 700, 1.5


@dataclass(frozen=True)
class Run:
    rate: float
    auc: float
    first_step_seconds: float
    memory_mib: float = 0


@dataclass(frozen=True)
class Contest:
    name: str
    target: float
    ours: Callable[[], Run]
    peers: dict[str, Callable[[], Run]]


def pss_mib(pid: int) -> float:
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def summed_peak_pss(launcher: subprocess.Popen[bytes]) -> float:
    """Of the launcher and its children, until it ends. Sampling slows them."""
    peaks: dict[int, float] = {}
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")
    while launcher.poll() is None:
        for pid in [launcher.pid, *map(int, children.read_text().split())]:
            peaks[pid] = max(peaks.get(pid, 0), pss_mib(pid))
        time.sleep(0.02)
    return sum(peaks.values())


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.work: Path = args.work.resolve()
        self.pythons: dict[str, str] = {"tf": args.tf_python, "torch": args.torch_python}
        if not (self.work / "test.tsv").exists():
            self.prepare(args.peers)

    def prepare(self, peers: Path) -> None:
        self.work.mkdir(parents=True, exist_ok=True)
        for script in peers.iterdir():
            shutil.copyfile(script, self.work / script.name)
        self.script("torch", "make_clicks.py", "--rows=1000000", "--seed=1", "--out=clicks.tsv")
        self.script("torch", "prepare.py")
        with (self.work / "clicks.tsv").open("rb") as rows:
            for name, batches in (("train.tsv", TRAIN_BATCHES), ("test.tsv", TEST_BATCHES)):
                (self.work / name).write_bytes(b"".join(itertools.islice(rows, batches * BATCH)))

    def script(self, python: str, *arguments: str) -> str:
        command = [self.pythons[python], *arguments]
        return subprocess.run(
            command, cwd=self.work, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def peer(self, python: str, model: str, *arguments: str) -> Callable[[], Run]:
        def run() -> Run:
            result = json.loads(
                self.script(python, *arguments, f"--model={model}").splitlines()[-1]
            )
            return Run(result["samples_per_s"], result["auc"], result["startup_s"])

        return run

    def oarlock(self, model: str, trainers: int, pservers: int, sample_memory: bool = False) -> Run:
        out, cache, job_file = self.work / "out", self.work / "cache", self.work / "job.json"
        for folder in (out, cache):
            shutil.rmtree(folder, ignore_errors=True)
        job = {
            "data": {"train": ["train.tsv"], "eval": ["test.tsv"], "format": "criteo"},
            "model": {"type": "deepfm", "embedding_dim": 16, "hidden": HIDDEN[model]},
            "train": {"batch_size": BATCH * trainers},
        }
        job_file.write_text(json.dumps(job))
        command = [str(OARLOCK), "train", str(job_file), f"--out={out}", "--device=cpu"]
        command += [f"--trainers={trainers}", f"--pservers={pservers}"]
        environment = os.environ | {"OARLOCK_CACHE_DIR": str(cache)}
        launched = time.time()
        launcher = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        memory = summed_peak_pss(launcher) if sample_memory else 0
        errors = launcher.communicate()[1]
        if launcher.returncode != 0:
            sys.exit(errors.decode())
        first_step = max(
            datetime.fromisoformat(line.split()[0]).timestamp()
            for log in (out / "logs").iterdir()
            for line in log.read_text().splitlines()
            if "first step done" in line
        )
        summary = json.loads((out / "summary.json").read_text())
        return Run(
            summary["samples_per_second"], summary["eval"]["auc"], first_step - launched, memory
        )

    def contests(self) -> list[Contest]:
        def alone(model: str, target: float) -> Contest:
            peers = {
                "TensorFlow": self.peer("tf", model, "bench_tf_ps.py", "--mode=single"),
                "PyTorch": self.peer("torch", model, "bench_torch.py", "--mode=tuned"),
            }
            return Contest(
                f"{model}, one process", target, lambda: self.oarlock(model, 1, 0), peers
            )

        servers = self.peer(
            "tf", "sparse-heavy", "bench_tf_ps.py", "--intra=1", "--steps-per-call=10"
        )
        cluster = Contest(
            "sparse-heavy, 2 trainers + 2 pservers",
            3,
            lambda: self.oarlock("sparse-heavy", 2, 2),
            {"TensorFlow parameter servers": servers},
        )
        return [cluster, alone("sparse-heavy", 2), alone("dense-heavy", 1)]


def verdict(met: bool, text: str) -> bool:
    print(f"  {'met   ' if met else 'MISSED'} {text}", flush=True)
    return met


def hold(contest: Contest, rounds: int) -> bool:
    """Each run of a peer is compared with the mean of Oarlock's runs before and after it."""
    ours = [contest.ours()]
    theirs: dict[str, list[Run]] = {name: [] for name in contest.peers}
    ratios: dict[str, list[float]] = {name: [] for name in contest.peers}
    for _, (name, peer) in itertools.product(range(rounds), contest.peers.items()):
        theirs[name].append(peer())
        ours.append(contest.ours())
        ratios[name].append((ours[-2].rate + ours[-1].rate) / 2 / theirs[name][-1].rate)

    print(contest.name)
    for name, runs in {"Oarlock": ours, **theirs}.items():
        rates = sorted(run.rate for run in runs)
        print(
            f"  {name}: {statistics.median(rates):,.0f} rows/s"
            f" ({rates[0]:,.0f} to {rates[-1]:,.0f}),"
            f" AUC {statistics.median(run.auc for run in runs):.4f}"
        )
    fastest = min(ratios, key=lambda name: statistics.median(ratios[name]))
    ratio, spread = statistics.median(ratios[fastest]), sorted(ratios[fastest])
    gap = max(abs(ours[0].auc - run.auc) for runs in theirs.values() for run in runs)
    start = max(run.first_step_seconds for run in ours)
    speed = f"{ratio:.2f} times {fastest} ({spread[0]:.2f} to {spread[-1]:.2f})"
    return all(
        [
            verdict(ratio >= contest.target, f"{speed}; target {contest.target}"),
            verdict(gap <= MOST_AUC_GAP, f"AUC within {gap:.4f} of every peer run"),
            verdict(start <= MOST_FIRST_STEP_SECONDS, f"first step within {start:.2f} s of launch"),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", type=Path, required=True, help="the folder of the peers' scripts"
    )
    parser.add_argument(
        "--tf-python", required=True, help="a Python with tensorflow-cpu and tf-keras"
    )
    parser.add_argument("--torch-python", required=True, help="a Python with torch")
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
