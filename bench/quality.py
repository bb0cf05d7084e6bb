"""Each built-in model's test AUC on MovieLens, beside that of its PyTorch version.

It needs a Python with torch and scikit-learn. It prints a Markdown table, and fails if the means
over the seeds differ by more than 0.005.
"""

import argparse
import csv
import random
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import runs
import torch  # type: ignore[import-not-found, unused-ignore]
from sklearn.metrics import roc_auc_score  # type: ignore[import-not-found, import-untyped, unused-ignore]
from torch_models import MODELS, UNSEEN, Rows, Settings, fit

ROOT = Path(__file__).resolve().parents[1]
TOLERANCE = 0.005
EPOCHS, BATCH, DENSE_LR = 4, 512, 0.001
HISTORY_LENGTH, RARE_BELOW_RATINGS, TRAIN_ROWS_PER_TEST_ROW = 20, 20, 4

CASES: dict[str, dict[str, Any]] = {name: {"type": name} for name in MODELS} | {
    "dcn_v2, regularized": {
        "type": "dcn_v2",
        "dropout": 0.2,
        "input_dropout": 0.2,
        "batch_norm": True,
    }
}
SPARSE = {
    "user": {"name": "user"},
    "movie": {"name": "movie"},
    "genres": {"name": "genres", "split": "|"},
    "history": {"name": "history", "split": "|", "share": "movie"},
}

Table = list[dict[str, str]]


def read(path: Path) -> Table:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, table: Table) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)


def add_histories(train: Table, test: Table) -> None:
    """The movies that the user liked in earlier training rows. No test label is read."""
    liked: dict[str, list[str]] = defaultdict(list)
    for first in range(0, len(train), TRAIN_ROWS_PER_TEST_ROW):
        for row in train[first : first + TRAIN_ROWS_PER_TEST_ROW]:
            row["history"] = "|".join(liked[row["user"]][-HISTORY_LENGTH:])
            if row["liked"] == "1":
                liked[row["user"]].append(row["movie"])
        next_test = first // TRAIN_ROWS_PER_TEST_ROW
        for row in test[next_test : next_test + 1]:
            row["history"] = "|".join(liked[row["user"]][-HISTORY_LENGTH:])


def add_second_label(train: Table, test: Table) -> None:
    ratings = Counter(row["movie"] for row in train)
    for row in train + test:
        row["liked_rare"] = row["liked"] if ratings[row["movie"]] < RARE_BELOW_RATINGS else "0"


def columns(kind: str) -> tuple[list[str], list[str]]:
    """The labels and the fields."""
    labels = ["liked", "liked_rare"] if kind == "mmoe" else ["liked"]
    return labels, [name for name in SPARSE if name != "history" or kind == "din"]


def sparse_lr(model: Mapping[str, Any]) -> float:
    """The defaults of a job that is not tuned."""
    return 0.2 if model["type"] == "lr" else 0.05


def our_auc(program: Path, work: Path, model: Mapping[str, Any], seed: int) -> float:
    labels, fields = columns(model["type"])
    job = {
        "data": {
            "train": "train.csv",
            "eval": "test.csv",
            "label": labels,
            "sparse": [SPARSE[name] for name in fields],
        },
        "model": model,
        "optimizer": {
            "dense": {"type": "adam", "lr": DENSE_LR},
            "sparse": {"type": "adagrad", "lr": sparse_lr(model)},
        },
        "train": {"epochs": EPOCHS, "batch_size": BATCH, "seed": seed},
    }
    return runs.train(program, work, job, ["--threads=1", "--device=cpu"]).auc


def torch_aucs(train: Table, test: Table, model: Mapping[str, Any], seeds: range) -> list[float]:
    labels, fields = columns(model["type"])

    def keys(row: Mapping[str, str], name: str) -> list[tuple[str, str]]:
        return [(SPARSE[name].get("share", name), text) for text in row[name].split("|")]

    known = dict.fromkeys(key for row in train for name in fields for key in keys(row, name))
    ids = {key: number for number, key in enumerate(known, 1)}
    train_rows, test_rows = (
        Rows.of(
            [[float(row[name]) for name in labels] for row in table],
            {f: [[ids.get(key, UNSEEN) for key in keys(row, f)] for row in table] for f in fields},
        )
        for table in (train, test)
    )
    settings = Settings(
        fields=fields, objectives=["binary"] * len(labels), history=("history", "movie"), **model
    )
    aucs = []
    for seed in seeds:
        torch.manual_seed(seed)
        network = MODELS[settings.type](settings, len(ids))
        picks = [pick for _ in range(EPOCHS) for pick in torch.randperm(len(train)).split(BATCH)]
        fit(network, map(train_rows.pick, picks), DENSE_LR, sparse_lr(model))
        aucs.append(roc_auc_score(test_rows.labels[:, 0], network.predict(test_rows)[:, 0]))
    return aucs


def describe(aucs: list[float]) -> str:
    return f"{statistics.mean(aucs):.4f} ({min(aucs):.4f} to {max(aucs):.4f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of MovieLens's train.csv and test.csv")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--oarlock", type=Path, default=ROOT / "build/bin/oarlock")
    args = parser.parse_args()
    torch.set_num_threads(1)
    seeds = range(1, args.seeds + 1)
    train, test = read(args.data / "train.csv"), read(args.data / "test.csv")
    add_histories(train, test)
    add_second_label(train, test)

    print(f"| Model | Oarlock | PyTorch {torch.__version__} | Difference |\n{'| --- ' * 4}|")
    apart = []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write(work / "test.csv", test)
        for name in args.models:
            # The file is sorted by user, and a lane's batch norm would then cancel the user.
            is_shuffled = CASES[name].get("batch_norm")
            write(
                work / "train.csv",
                random.Random(1).sample(train, len(train)) if is_shuffled else train,
            )
            ours = [our_auc(args.oarlock, work, CASES[name], seed) for seed in seeds]
            theirs = torch_aucs(train, test, CASES[name], seeds)
            gap = statistics.mean(ours) - statistics.mean(theirs)
            print(f"| {name} | {describe(ours)} | {describe(theirs)} | {gap:+.4f} |", flush=True)
            if abs(gap) > TOLERANCE:
                apart.append(name)
    if apart:
        sys.exit(f"These differ from PyTorch by more than {TOLERANCE}: {'; '.join(apart)}")


if __name__ == "__main__":
    main()
