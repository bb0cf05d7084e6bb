"""Each example runs as its comments say, on made-up data in the layout of the public data."""

import csv
import gzip
import shutil
import subprocess
from pathlib import Path

import numpy as np
import oarlock as ol
import pytest
from harness import PATIENCE_SECONDS, ROOT, Job, write_csv
from small_models import python_command

FILES = {"train": "train.csv", "eval": "test.csv"}
REFERENCE_AUC = 0.7818  # Of PyTorch's deepfm on MovieLens.


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    """The working folder is a copy, without any data that a user has put there."""
    ignored = shutil.ignore_patterns("data", "run")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=ignored))


def python(*arguments):
    command = python_command(*arguments)
    done = subprocess.run(**command, capture_output=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout


def train(example, **settings):
    return Job(Path(example, "job.yaml"), Path(example, "run")).train(**settings)


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_criteo():
    rng, lines = np.random.default_rng(1), []
    for label in rng.integers(2, size=1000):
        numbers = [str(number) if number else "" for number in rng.integers(9, size=13)]
        categories = [f"{2 * key + label:08x}" for key in rng.integers(9, size=26)]
        lines.append("\t".join([str(label), *numbers, *categories]))
    Path("criteo/data").mkdir()
    Path("criteo/data/train.txt").write_text("\n".join(lines))
    summary = train("criteo", trainers=2, pservers=2, schedule__warmup_steps=2)
    assert (summary["rows_rejected"], summary["eval"]["rows"]) == (0, 100)
    assert summary["eval"]["auc"] > 0.9


@pytest.fixture
def ratings():
    """50 users rate 40 movies, the last of them first, and like the even ones."""
    Path("ml").mkdir()
    movies = [f'{movie},"Movie, The ({movie})",Drama|Genre{movie % 3}' for movie in range(40)]
    write_csv(Path("ml/movies.csv"), movies, "movieId,title,genres")
    lines = [
        f"{user},{movie},{4 - movie % 2 / 2},{1000 - movie}"
        for user in range(50)
        for movie in np.random.default_rng(user).permutation(40)
    ]
    write_csv(Path("ml/ratings.csv"), lines, "userId,movieId,rating,timestamp")
    return "ml"


def test_movielens(ratings):
    python("movielens/prepare_ratings.py", ratings, "movielens/data")
    result = train("movielens")["eval"]
    assert result["rows"] == 400 and result["auc"] > 0.9


def test_movielens_beats_the_reference(public_data):
    files = {f"data__{key}": public_data / "movielens" / name for key, name in FILES.items()}
    assert train("movielens", **files)["eval"]["auc"] >= REFERENCE_AUC + 0.005


def test_side_tables():
    """Users like the movies of even years, and the export scores a movie that nobody has rated."""
    files = {
        "user": [
            ["user_id:token", "age:token", "gender:token", "occupation:token", "zip_code:token"]
        ]
        + [[user, 20 + user, "MF"[user % 2], "artist", 10001] for user in range(50)],
        "item": [
            ["item_id:token", "movie_title:token_seq", "release_year:token", "class:token_seq"]
        ]
        + [[movie, "A Title", 1990 + movie % 2, "Drama War"] for movie in range(42)],
        "inter": [["user_id:token", "item_id:token", "rating:float", "timestamp:float"]]
        + [[i % 49, i % 40, 4 - i % 2, 880_000_000 + 977 * i] for i in range(2000)],
    }
    Path("side_tables/data").mkdir()
    for name, rows in files.items():
        text = "".join("\t".join(map(str, row)) + "\n" for row in rows)
        Path(f"side_tables/data/ml-100k.{name}").write_text(text)
    summary = train("side_tables")
    assert summary["eval"]["rows"] == summary["latest_rows"]["rows"] == 200
    ol.export("side_tables/run", "model")
    row = {"user_id:token": 7, "timestamp:float": "1998-05-01 20:00"}
    even, odd = ol.Predictor("model").predict([row | {"item_id:token": i} for i in (40, 41)])
    assert even > odd


def test_sequence(ratings):
    python("movielens/prepare_ratings.py", ratings, "sequence/data", "--history")
    rows = read_csv("sequence/data/test.csv")
    assert {int(row["movie"]) for row in rows} == set(range(8))
    for row in rows + read_csv("sequence/data/train.csv"):
        assert row["history"] == "|".join(map(str, range(38, int(row["movie"]), -2)))
    result = train("sequence", data__eval="data/train.csv")["eval"]
    assert result["rows"] == 1600 and result["group_auc"] > 0.9


def test_fashion_mnist():
    """A picture's class is the place of a bright bar in it."""
    rng = np.random.default_rng(1)
    Path("idx").mkdir()
    for part, count in (("train", 1280), ("t10k", 100)):
        labels = rng.integers(10, size=count, dtype=np.uint8)
        images = rng.integers(60, size=(count, 28, 28), dtype=np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255
        for name, array in (("labels-idx1", labels), ("images-idx3", images)):
            header = np.array([0x800 + array.ndim, *array.shape], ">i4").tobytes()
            Path(f"idx/{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    python("fashion_mnist/prepare_images.py", "--source", "idx")
    assert float(python("fashion_mnist/train_convnet.py", "run").removeprefix("accuracy ")) > 0.9
