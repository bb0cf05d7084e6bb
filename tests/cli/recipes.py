"""Rows with every kind of column, and a recipe with every setting."""

import csv
import json
import random

import numpy as np
from harness import Job, oarlock

LABELS = ["clicked", "bought"]
EVERYTHING = {
    "label": LABELS,
    "weight": "importance",
    "negative_rate": 0.25,
    "dense": [
        "views",
        {"name": "price", "transform": "standardize"},
        {"name": "plain", "column": "price", "transform": "none"},
        {"name": "age", "transform": "bucketize", "buckets": 5},
        {"name": "image", "size": 3, "transform": "standardize"},
    ],
    "sparse": [
        {"name": "item", "dim": 6, "optimizer": {"type": "rowwise_adagrad"}},
        {"name": "history", "split": "|", "max_length": 3, "share": "item"},
        {"name": "tags", "split": "|", "pooling": "max", "max_length": 2, "keep": "first"},
        {"name": "words", "split": " ", "weighted": True, "interact": True},
        {"name": "code", "raw": True, "frozen": True},
        {"name": "cheap", "column": "price", "boundaries": [1, 2.5], "optimizer": {"lr": 0.2}},
        {"cross": ["country", "age"]},
        {"name": "mix", "cross": ["tags", "item"], "pooling": "last"},
    ],
}


def shop_rows(count, seed=1, items=20):
    """Dicts of text. Every column but the labels has gaps."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        item, price, words = rng.randrange(items), rng.uniform(-1, 4), rng.sample("uvwxyz", 3)
        cells = {
            "importance": f"{rng.uniform(0.5, 2):.2f}",
            "views": str(rng.randrange(-5, 90)),
            "price": f"{price:.1f}",
            "age": str(rng.randrange(18, 80)),
            "image": " ".join(f"{rng.gauss(i, i + 1):.2f}" for i in range(3)),
            "item": f"i{item}",
            "history": "|".join(f"i{rng.randrange(items + 5)}" for _ in range(rng.randrange(6))),
            "tags": "|".join(rng.sample("abcdé", rng.randrange(4))),
            "words": " ".join(f"{w}:{rng.uniform(-1, 2):.2f}" for w in words[: rng.randrange(4)]),
            "code": str(rng.choice([1, 2, 3, 2**63, 2**64 - 1])),
            "country": rng.choice(["de", "fr", "jp"]),
        }
        labels = {
            "clicked": str(int(rng.random() < 0.2 + 0.3 * (item % 3))),
            "bought": str(int(rng.random() < 0.7 - 0.15 * price)),
        }
        rows.append(labels | {c: "" if rng.random() < 0.08 else cell for c, cell in cells.items()})
    return rows


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def make_job(folder, rows, data, **sections):
    """In a new folder. Its weights start large, so that every term shows in a prediction."""
    folder.mkdir()
    write_rows(folder / "train.csv", rows)
    job = {
        "data": {"train": ["train.csv"], "label": "clicked"} | data,
        "model": {"embedding_dim": 4, "hidden": [8], "init_stddev": 0.2},
        "train": {"epochs": 1, "batch_size": 50},
    }
    (folder / "job.json").write_text(json.dumps(job | sections))
    return Job(folder / "job.json", folder / "out")


def predicted(source, rows):
    """[rows, labels], from `oarlock predict`."""
    printed = oarlock("predict", source, write_rows(source.with_name("scored.csv"), rows)).stdout
    return np.array([line.split() for line in printed.splitlines()], float)


def assert_close(found, expected, tolerance=2e-6):
    assert np.std(expected) > 100 * tolerance
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
