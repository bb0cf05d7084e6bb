"""The default model beside untuned CatBoost, LightGBM and logistic regression.

Run it with the Python that `bench/peers/setup trees` prints. It prints a Markdown table, and fails
if Oarlock misses a target on any set.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

from trees import rivals, sets
from trees.rivals import Score

OARLOCK = Path(__file__).resolve().parents[1] / "build/bin/oarlock"
MOST_LOGLOSS_RATIO = 1.01


def least_lead(name: str) -> float:
    """In AUC, over the best rival."""
    return {"adult": -0.002, "ml-100k": -0.002, "movielens": 0}.get(name, -0.005)


def oarlock(*arguments: str | Path, folder: Path) -> str:
    done = subprocess.run([OARLOCK, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def train(folder: Path, seed: int, with_init: bool) -> Score:
    """The time is that of the whole commands, `init` included."""
    start = time.perf_counter()
    job = "init.yaml" if with_init else "job.yaml"
    if with_init:
        bare = (folder / "job.yaml").read_text()
        label = bare.split("label: ")[1].split()[0]
        guessed = oarlock("init", "train.csv", "test.csv", "--label", label, folder=folder)
        (folder / job).write_text(guessed)
    settings = ["--out", "run", "--overwrite", "--set", f"train.seed={seed}"]
    oarlock("train", job, *settings, folder=folder)
    seconds = time.perf_counter() - start
    figures = json.loads((folder / "run/summary.json").read_text())["eval"]
    return Score(figures["auc"], figures["logloss"], seconds)


def mean_of(scores: list[Score]) -> Score:
    return Score(
        statistics.mean(score.auc for score in scores),
        statistics.mean(score.logloss for score in scores),
        statistics.median(score.seconds for score in scores),
    )


def compare(name: str, folder: Path, seeds: int) -> list[str]:
    """Prints the set's line of the table, and returns the targets that it misses."""
    runs: dict[bool, list[Score]] = {True: [], False: []}
    peers: dict[str, Score] = {}
    for seed in range(1, seeds + 1):
        # The rivals are timed in the midst of our own runs.
        if seed == seeds // 2 + 1:
            peers = {rival: rivals.score(rival, folder) for rival in rivals.RIVALS}
        for with_init, scores in runs.items():
            scores.append(train(folder, seed, with_init))
    ours = {"init": mean_of(runs[True]), "bare": mean_of(runs[False])}
    best_auc = max(score.auc for score in peers.values())
    best_loss = min(score.logloss for score in peers.values())
    slowest = max(score.seconds for score in ours.values())
    misses = []
    if any(score.auc - best_auc < least_lead(name) for score in ours.values()):
        misses.append("AUC")
    if any(score.logloss > MOST_LOGLOSS_RATIO * best_loss for score in ours.values()):
        misses.append("log loss")
    if slowest > peers["CatBoost"].seconds:
        misses.append("time")
    rows = (folder / "train.csv").read_bytes().count(b"\n") - 1
    cells = [f"{score.auc:.4f}, {score.logloss:.4f}" for score in (peers | ours).values()]
    times = f"{slowest:.1f}, {peers['CatBoost'].seconds:.1f}"
    print("|", " | ".join([name, f"{rows:,}", *cells, times, ", ".join(misses)]), "|", flush=True)
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that OARLOCK_TEST_DATA names")
    parser.add_argument("work", type=Path, help="a folder for the sets and the runs")
    parser.add_argument("--sets", nargs="+", choices=sets.NAMES, default=sets.NAMES)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    heads = ["Set", "Rows", *rivals.RIVALS, "`init`", "Bare job", "Seconds", "Missed"]
    print("|", " | ".join(heads), "|\n" + "| --- " * len(heads) + "|")
    misses = [
        compare(name, sets.make(name, arguments.work, arguments.shared.resolve()), arguments.seeds)
        for name in arguments.sets
    ]
    return int(any(misses))


if __name__ == "__main__":
    sys.exit(main())
