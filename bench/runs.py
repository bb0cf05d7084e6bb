"""Timed runs of Oarlock, and their comparison with a peer's runs."""

import json
import math
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True)
class Run:
    rate: float
    auc: float
    first_step_seconds: float
    memory_mib: float = 0


class TrainingError(Exception):
    def __init__(self, status: int, errors: str) -> None:
        super().__init__(errors)
        self.status = status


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


def train(
    program: Path,
    work: Path,
    job: Mapping[str, object],
    options: list[str],
    variables: Mapping[str, str] | None = None,
    sample_memory: bool = False,
) -> Run:
    """From scratch, with a cold index cache. The job's paths are relative to `work`."""
    out, cache, job_file = work / "out", work / "cache", work / "job.json"
    for folder in (out, cache):
        shutil.rmtree(folder, ignore_errors=True)
    job_file.write_text(json.dumps(job))
    command = [str(program), "train", str(job_file), f"--out={out}", *options]
    environment = {**os.environ, **(variables or {}), "OARLOCK_CACHE_DIR": str(cache)}
    launched = time.time()
    launcher = subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    memory = summed_peak_pss(launcher) if sample_memory else 0
    errors = launcher.communicate()[1]
    if launcher.returncode != 0:
        raise TrainingError(launcher.returncode, errors.decode())
    first_step = max(
        datetime.strptime(line.split()[0], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
        for log in (out / "logs").iterdir()
        for line in log.read_text().splitlines()
        if "first step done" in line
    )
    summary = json.loads((out / "summary.json").read_text())
    return Run(summary["samples_per_second"], summary["eval"]["auc"], first_step - launched, memory)


class Interleaving:
    """Each run of a peer is compared with the mean of Oarlock's runs before and after it."""

    def __init__(self, run_ours: Callable[[], Run]) -> None:
        self.run_ours = run_ours
        self.ours = [run_ours()]
        self.theirs: dict[str, list[Run]] = {}
        self.ratios: dict[str, list[float]] = {}

    def add(self, peers: Mapping[str, Callable[[], Run]]) -> None:
        """Runs each of these peers, and then Oarlock."""
        runs = {name: peer() for name, peer in peers.items()}
        self.ours.append(self.run_ours())
        our_rate = (self.ours[-2].rate + self.ours[-1].rate) / 2
        for name, run in runs.items():
            self.theirs.setdefault(name, []).append(run)
            self.ratios.setdefault(name, []).append(our_rate / run.rate)


def describe(runs: list[Run]) -> str:
    rates = sorted(run.rate for run in runs)
    speed = f"{statistics.median(rates):,.0f} rows/s ({rates[0]:,.0f} to {rates[-1]:,.0f})"
    auc = statistics.median(run.auc for run in runs)
    return speed if math.isnan(auc) else f"{speed}, AUC {auc:.4f}"
