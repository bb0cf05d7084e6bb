"""oarlock importance: what shuffling each column costs."""

import json
import math
import random
import shutil
import statistics

import pytest
from harness import Job, auc, oarlock, write_csv

HEADER = "y,score,kind,late,w,age,at,born,os,city,tags,terms,shop"
COLUMNS = HEADER.split(",")
# Nothing is learned of a shop but through its tier, so shuffling the key in a file shuffles the
# tier alone.
DATA = {
    "train": "train.csv",
    "join": [{"name": "shops", "file": "shops.csv", "key": "shop"}],
    "dense": [
        {"name": "age", "transform": "standardize"},
        {"name": "lived", "column": "at", "since": "born", "transform": "standardize"},
    ],
    "sparse": [
        {"name": "age_bucket", "column": "age", "buckets": 4},
        {"name": "hour", "column": "at", "part": "hour"},
        {"name": "os_city", "cross": ["os", "city"]},
        {"name": "tags", "split": "|"},
        {"name": "terms", "split": " ", "weighted": True},
        {"name": "shop", "frozen": True},
        "city",
        "tier",
    ],
}


def make_rows(count, seed):
    """Sorted by the label y."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        age, hour, year = rng.randrange(18, 70), rng.randrange(10, 14), rng.randrange(2000, 2020)
        os, city, shop = rng.randrange(2), rng.randrange(2), rng.randrange(20)
        tags, amount = rng.sample("abc", rng.randrange(3)), rng.randrange(3)
        logit = (age - 44) / 15 + (30 < age < 50) + hour % 2 + (2010 - year) / 8 + 2 * (os ^ city)
        logit += ("a" in tags) + amount / 2 + 1.5 * (shop % 2) - 3.5 + rng.gauss(0, 1)
        late = rng.choice(["", int(shop % 2 == 1 and rng.random() < 0.9)])
        kind = "low" if logit < -1 else "high" if logit > 1 else "middle"
        targets = [int(logit > 0), round(logit, 3), kind, late, rng.choice([0.5, 1, 3])]
        times = [f"2026-03-01 {hour}:00:00", f"{year}-01-01"]
        rows.append([*targets, age, *times, os, city, "|".join(tags), f"t:{amount}", shop])
    return sorted(rows, key=lambda row: row[0])


def write_rows(path, rows):
    return write_csv(path, [",".join(map(str, row)) for row in rows], HEADER)


TEST_ROWS = make_rows(500, seed=2)


def train(folder, **data):
    write_rows(folder / "train.csv", make_rows(2000, seed=1))
    write_rows(folder / "test.csv", TEST_ROWS)
    write_csv(folder / "shops.csv", [f"{i},t{i % 2}" for i in range(20)], "shop,tier")
    optimizer = {"type": "adagrad", "lr": 0.2}
    settings = {
        "data": DATA | data,
        "model": {"type": "lr", "init_stddev": 0},
        "optimizer": {"dense": optimizer, "sparse": optimizer},
        "train": {"epochs": 3, "batch_size": 100},
    }
    (folder / "job.yaml").write_text(json.dumps(settings))
    Job(folder / "job.yaml", folder / "out").train()
    return folder


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    return train(tmp_path_factory.mktemp("clicks"), label="y")


def importance(*arguments):
    return json.loads(oarlock("importance", *arguments, "--json").stdout)


def predictions_by_column(folder, shuffles):
    """For each column and for none, the predictions of some shuffles of the file's rows."""
    rng = random.Random(3)
    names = [None, *COLUMNS[COLUMNS.index("age") :]]
    rows = []
    for name in names:
        for _ in range(shuffles):
            donors = rng.sample(TEST_ROWS, len(TEST_ROWS))
            for row, donor in zip(TEST_ROWS, donors, strict=True):
                rows.append([(donor if c == name else row)[i] for i, c in enumerate(COLUMNS)])
    file = write_rows(folder / "shuffled.csv", rows)
    lines = iter(oarlock("predict", folder / "out", file).stdout.splitlines())
    return {
        name: [[list(map(float, next(lines).split())) for _ in TEST_ROWS] for _ in range(shuffles)]
        for name in names
    }


def mean_of(term, label, weighted=False):
    """A metric of predictions: the mean of term(label's value, the row's predictions)."""

    def metric(predictions):
        pairs = zip(TEST_ROWS, predictions, strict=True)
        rows = [(row, p) for row, p in pairs if row[COLUMNS.index(label)] != ""]
        weights = [row[COLUMNS.index("w")] if weighted else 1 for row, _ in rows]
        return statistics.fmean([term(row[COLUMNS.index(label)], p) for row, p in rows], weights)

    return metric


def logloss(label, output=0, weighted=False):
    return mean_of(lambda y, p: -math.log(p[output] if y else 1 - p[output]), label, weighted)


def assert_agrees(found, predictions, name, metric):
    before = metric(predictions[None][0])
    assert found[name] == pytest.approx(before, abs=1e-6)
    key, sign = (f"{name}_rise", 1) if name in ("logloss", "rmse") else (f"{name}_drop", -1)
    costs = {column["column"]: column[key] for column in found["columns"]}
    assert costs.pop("shop")["mean"] == 0
    assert len(costs) == len(predictions) - 1
    for column, cost in costs.items():
        shuffles = predictions["shop" if column == "tier" else column]
        expected = statistics.fmean(sign * (metric(each) - before) for each in shuffles)
        noise = cost["shuffle_stddev"] * math.sqrt(1 / len(shuffles) + 1 / 30)
        assert cost["mean"] == pytest.approx(expected, abs=4 * noise), column
    largest = max(costs.values(), key=lambda cost: cost["mean"])
    assert largest["mean"] > 5 * largest["shuffle_stddev"], "the tolerance would hide a fault"


def test_it_agrees_with_predicting_shuffled_files(clicks):
    found = importance(clicks / "out", clicks / "test.csv", "--shuffles", 30)
    predictions = predictions_by_column(clicks, 8)
    assert_agrees(found, predictions, "logloss", logloss("y"))
    labels = [row[0] for row in TEST_ROWS]
    assert_agrees(found, predictions, "auc", lambda rows: auc(labels, [p[0] for p in rows]))

    rises = [column["logloss_rise"]["mean"] for column in found["columns"]]
    assert rises == sorted(rises, reverse=True) and found["warnings"] == []
    columns = {column["column"]: column for column in found["columns"]}
    assert columns["age"]["features"] == ["age", "age_bucket"]
    assert columns["city"]["features"] == ["city", "os_city"]
    assert (columns["tier"]["side_table"], columns["shop"]["side_table"]) == ("shops", None)


def test_several_partial_labels_with_weights(tmp_path):
    labels = {"label": ["score", "late"], "objective": ["regression", "binary"]}
    train(tmp_path, weight="w", partial_labels=True, **labels)
    found = importance(tmp_path / "out", tmp_path / "test.csv", "--shuffles", 30)["labels"]
    predictions = predictions_by_column(tmp_path, 4)
    squares = mean_of(lambda y, p: (p[0] - y) ** 2, "score", weighted=True)
    assert_agrees(found["score"], predictions, "rmse", lambda rows: math.sqrt(squares(rows)))
    assert_agrees(found["late"], predictions, "logloss", logloss("late", 1, weighted=True))
    assert found["late"]["columns"][0]["column"] == "tier"


def test_many_classes(tmp_path):
    classes = ["low", "middle", "high"]
    train(tmp_path, label="kind", objective="multiclass", classes=classes)
    found = importance(tmp_path / "out", tmp_path / "test.csv", "--shuffles", 30)
    predictions = predictions_by_column(tmp_path, 8)
    loss = mean_of(lambda y, p: -math.log(p[classes.index(y)]), "kind")
    assert_agrees(found, predictions, "logloss", loss)
    hits = mean_of(lambda y, p: p[classes.index(y)] == max(p), "kind")
    assert_agrees(found, predictions, "accuracy", hits)


def test_any_address_of_the_model_and_any_threads_give_the_same_table(clicks, tmp_path):
    oarlock("export", clicks / "out", "--out", tmp_path / "model")
    table = oarlock("importance", clicks / "out", clicks / "test.csv", "--threads", 1).stdout
    assert "(age, age_bucket)" in table and "(from side table shops)" in table
    for model in (tmp_path / "model", f"{clicks / 'out'}@60"):
        assert oarlock("importance", model, clicks / "test.csv", "--threads", 3).stdout == table


def test_a_sample_is_drawn_from_all_of_a_sorted_file(clicks):
    done = oarlock("importance", clicks / "out", clicks / "test.csv", "--max-rows", 100, "--json")
    found = json.loads(done.stdout)
    assert "a sample of 100 of the 500 rows" in done.stderr
    assert (found["rows"], found["rows_in_files"]) == (100, 500) and found["auc"] > 0.8


def test_training_files_are_named_as_such(clicks, tmp_path):
    oarlock("export", clicks / "out", "--out", tmp_path / "model")
    copy = shutil.copy(clicks / "train.csv", tmp_path / "copy.csv")
    for model, file in ((clicks / "out", clicks / "train.csv"), (tmp_path / "model", copy)):
        assert f"was trained on rows of {file}" in oarlock("importance", model, file).stderr
    as_long = write_rows(tmp_path / "other.csv", make_rows(2000, seed=5))
    assert oarlock("importance", clicks / "out", as_long).stderr == ""


def test_it_refuses_rows_without_labels_and_what_eval_refuses(clicks, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text((clicks / "test.csv").read_text().replace("y,", "z,", 1))
    said = oarlock("importance", clicks / "out", file, status=2).stderr
    assert "only on rows with labels" in said and "no column 'y'" in said

    write_rows(file, TEST_ROWS + [["maybe", *row[1:]] for row in TEST_ROWS[:100]])
    for limit in (200, 1000):
        done = oarlock("importance", clicks / "out", file, "--max-rows", limit, status=2)
        assert "more than 10 bad rows in 600" in done.stderr and done.stdout == ""
    assert importance(clicks / "out", file, "--max-bad-rows", "50%")["rows_rejected"] == 100

    write_rows(file, [[*row[:9], "new", *row[10:]] for row in TEST_ROWS * 3])
    assert "--cold-start" in oarlock("importance", clicks / "out", file, status=2).stderr
    assert importance(clicks / "out", file, "--cold-start")["rows"] == 1500
