"""Runs the real program, and reads what it leaves."""

import functools
import json
import os
import random
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import yaml

ROOT = Path(__file__).resolve().parents[2]
OARLOCK = os.environ.get("OARLOCK_BINARY", str(ROOT / "build/bin/oarlock"))
PATIENCE_SECONDS = 120
# Asking for the status starts a process. Asking without a pause would take a core from the job.
STATUS_PAUSE_SECONDS = 0.05


def oarlock(*arguments, status=0):
    done = subprocess.run(
        [OARLOCK, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert done.returncode == status, done.stderr
    return done


def wait_for(condition, pause_seconds=0.01):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause_seconds)
    return result


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def auc(labels, scores):
    """By ranks, with ties sharing theirs."""
    first, last = {}, {}
    for rank, score in enumerate(sorted(scores), 1):
        first.setdefault(score, rank)
        last[score] = rank
    ranks = [(first[s] + last[s]) / 2 for s, label in zip(scores, labels, strict=True) if label]
    pairs = len(ranks) * (len(labels) - len(ranks))
    return (sum(ranks) - len(ranks) * (len(ranks) + 1) / 2) / pairs


def click_rows(count, seed=1):
    """Lines of y,n,user,item,tags, with a signal in every column."""
    return list(_click_rows(count, seed))


@functools.cache  # Hundreds of tests ask for the same rows.
def _click_rows(count, seed):
    rng = random.Random(seed)
    lines = []
    for _ in range(count):
        n, user, item = rng.randrange(-5, 50), rng.randrange(300), int(rng.paretovariate(0.5))
        tags = rng.sample("abcdef", rng.randrange(4))
        odds = 2 ** (user % 5 - item % 3 - 1 + ("a" in tags) - n / 25)
        lines.append(f"{int(rng.random() < odds / (1 + odds))},{n},{user},{item},{'|'.join(tags)}")
    return lines


def write_csv(path, lines, header="y,n,user,item,tags"):
    path.write_text("\n".join([header, *lines]) + "\n")
    return path


CLICK_JOB = """
data:
  train: [train*.csv]
  eval: [test.csv]
  label: y
  dense: [n]
  sparse: [user, item, {name: tags, split: "|"}]
model: {embedding_dim: 4, hidden: [16, 8]}
train: {epochs: 1, batch_size: 100}
"""


class Value(NamedTuple):
    variable: str
    feature: str
    key: int | None
    weights: list[float]


def stored_values(out):
    values = []
    for line in oarlock("inspect", out, "--values").stdout.splitlines():
        variable, feature, key, weights, _ = line.split("\t")
        numbers = [float(number) for number in weights.split()]
        values.append(Value(variable, feature, int(key) if key else None, numbers))
    return values


class Job:
    """A job file and an --out folder. Keyword settings use __ for the dot: train__epochs=2."""

    def __init__(self, file, out, processes=None):
        self.file, self.out, self.processes = file, out, processes

    def at(self, name):
        return Job(self.file, self.out.with_name(name), self.processes)

    def arguments(
        self, trainers=1, pservers=0, threads=1, device="cpu", gpus_per_trainer=1, **settings
    ):
        arguments = [self.file, "--out", self.out, "--trainers", trainers, "--pservers", pservers]
        for key, value in settings.items():
            arguments += ["--set", f"{key.replace('__', '.')}={value}"]
        compute = ["--threads", threads, "--device", device, "--gpus-per-trainer", gpus_per_trainer]
        return [*arguments, *(compute if threads else [])]

    def run(self, status=0, **options):
        return oarlock("train", *self.arguments(**options), status=status)

    def train(self, **options):
        self.run(**options)
        return self.summary()

    def spawn(self, *arguments, **popen):
        self.processes.append(subprocess.Popen([OARLOCK, *map(str, arguments)], **popen))
        return self.processes[-1]

    def start(self, **options):
        """Starts a job that would run for hours, and waits until it has trained a step."""
        arguments = self.arguments(train__epochs=100000, **options)
        launcher = self.spawn("train", *arguments, stderr=subprocess.PIPE, text=True)
        self.await_step(1)
        return launcher

    def status(self):
        done = subprocess.run([OARLOCK, "status", self.out, "--json"], capture_output=True)
        return json.loads(done.stdout) if done.returncode == 0 else {"state": None}

    def await_status(self, condition):
        def ready():
            status = self.status()
            return status if status["state"] == "running" and condition(status) else None

        return wait_for(ready, STATUS_PAUSE_SECONDS)

    def await_step(self, step):
        return self.await_status(lambda status: status["step"] >= step)

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def rejected(self):
        return [line.split("\t") for line in (self.out / "rejected.tsv").read_text().splitlines()]


def pids(status):
    return {(process["role"], process["index"]): process["pid"] for process in status["processes"]}


def base_rate(out):
    (mean,) = yaml.safe_load((out / "job.used.yaml").read_text())["data"]["label_mean"]
    return mean
