"""Labels that some rows lack, labels of many classes, and weights in the metrics."""

import collections
import random

import numpy as np
import pytest
from harness import oarlock, stored_values
from sklearn import metrics
from small_jobs import figures, job_of, save, scores

FRUITS = ["apple", "fig", "pear"]


def numbers(model, file):
    return np.array([line.split("\t") for line in scores(model, file)], np.float32)


def fruit_rows(count=900, seed=1):
    rng = random.Random(seed)
    shops = [rng.randrange(12) for _ in range(count)]
    picks = [shop % 3 if rng.random() < 0.8 else rng.randrange(3) for shop in shops]
    return [
        {"y": FRUITS[pick], "shop": shop, "n": rng.random(), "w": rng.randint(1, 4)}
        for shop, pick in zip(shops, picks, strict=True)
    ]


@pytest.mark.parametrize("model", ["lr", "deepfm", "dcn_v2", "mmoe"])
def test_many_classes_are_learned_and_judged_as_scikit_learn_does(tmp_path, model):
    test = fruit_rows(300, seed=2)
    file = save(tmp_path / "test.csv", test)
    job = job_of(
        tmp_path,
        fruit_rows(),
        objective="multiclass",
        sparse=["shop"],
        dense=["n"],
        weight="w",
        eval=file,
    )
    found = job.train(model__type=model, train__epochs=20, train__batch_size=32)["eval"]
    chances = numbers(job.out, file)
    labels, weights = [FRUITS.index(row["y"]) for row in test], [row["w"] for row in test]
    assert found["accuracy"] == pytest.approx(
        metrics.accuracy_score(labels, chances.argmax(1), sample_weight=weights)
    )
    assert found["logloss"] == pytest.approx(
        metrics.log_loss(labels, chances, sample_weight=weights), abs=1e-5
    )
    assert found["accuracy"] > 0.8 and found["auc"] is None
    assert figures(job.out, file)["accuracy"] == found["accuracy"]
    assert scores(job.out, file, "--keep", "shop")[0].split("\t")[1:] == [
        f"prediction.{each}" for each in FRUITS
    ]


def test_the_gate_judges_accuracy(tmp_path):
    good = job_of(tmp_path, fruit_rows(), objective="multiclass", sparse=["shop"])
    poor = job_of(tmp_path, fruit_rows(), "poor", objective="multiclass", dense=["n"])
    good.train(evaluation__metric="accuracy", data__eval_fraction=0.1)
    poor.train()
    gate = [tmp_path / "job.csv", "--baseline", good.out]
    failures = figures(poor.out, *gate, "--max-accuracy-drop", "0.05", status=3)["gate"]["failures"]
    assert failures[0]["metric"] == "accuracy"
    assert (
        "--max-accuracy-drop"
        in oarlock("eval", poor.out, *gate, "--max-auc-drop", "0", status=2).stderr
    )


def test_classes_are_those_of_all_rows_and_a_child_keeps_them(tmp_path):
    rows = [{"y": ["10", "2.0", "2"][i % 3], "shop": i % 7} for i in range(12000)]
    job = job_of(
        tmp_path, [*rows, {"y": "rare", "shop": 1}], objective="multiclass", sparse=["shop"]
    )
    assert job.train(train__epochs=1)["rows_rejected"] == 0
    assert 'classes: ["2", "10", "rare"]' in (job.out / "job.used.yaml").read_text()
    child = job_of(
        tmp_path,
        [*rows[:99], {"y": "new", "shop": 1}],
        "child",
        objective="multiclass",
        sparse=["shop"],
    )
    assert (
        "other classes"
        in child.run(train__init_from=job.out, data__classes="[10, 2, rare]", status=2).stderr
    )
    child.train(train__init_from=job.out)
    assert child.rejected()[0][2] == "the label 'new' is not in data.classes"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model__type": "fm"}, "cannot tell them apart"),
        ({"data__label": "[y, w]"}, "a job with one label"),
        ({"data__classes": "[a, b, a]"}, "lists 'a' twice"),
        ({"data__label": "n"}, "more than 1,000 classes"),
        ({"evaluation__metric": "auc", "data__eval_fraction": 0.1}, "logloss or accuracy"),
    ],
)
def test_settings_that_many_classes_rule_out(tmp_path, settings, cause):
    job = job_of(tmp_path, fruit_rows(1100), objective="multiclass", sparse=["shop"])
    assert cause in job.run(status=2, **settings).stderr


def test_a_partition_of_one_class_stops_the_job(tmp_path):
    days = [
        fruit_rows(seed=1),
        fruit_rows(seed=2),
        [row | {"y": "fig"} for row in fruit_rows(seed=3)],
    ]
    files = [save(tmp_path / f"{day}.csv", rows) for day, rows in enumerate(days)]
    job = job_of(
        tmp_path, train=files, order="by_partition", objective="multiclass", sparse=["shop"]
    )
    assert "of class 'fig'" in job.run(status=4).stderr
    second = job.summary()["partitions"][1]
    assert second["class_rates"]["fig"] == sum(row["y"] == "fig" for row in days[1]) / 900


def test_each_label_trains_on_the_rows_that_have_it(tmp_path):
    rng = random.Random(1)
    rows = [
        {
            "y": i % 2,
            "spent": f"{3 + rng.random():.2f}" if i % 2 else rng.choice(["", "NA"]),
            "id": i % 10,
        }
        for i in range(400)
    ]
    rows += [{"y": "", "spent": 3.5, "id": 1}, {"y": "", "spent": "", "id": 1}]
    job = job_of(
        tmp_path, rows, label=["y", "spent"], objective=["binary", "regression"], sparse=["id"]
    )
    summary = job.train(
        model__type="lr",
        model__init_stddev=0,
        data__eval=tmp_path / "job.csv",
        train__epochs=20,
        train__batch_size=16,
    )
    assert [each["rows"] for each in summary["eval"]["labels"].values()] == [400, 201]
    assert summary["eval"]["labels"]["spent"]["calibration"] == pytest.approx(1, abs=0.05)
    assert {row[2] for row in job.rejected()} == {"every label is empty"}
    # The even ids never have the second label, so their weights for it never move.
    second = [value.weights[1] for value in stored_values(job.out) if value.key is not None]
    assert (len(second), second.count(0)) == (10, 5)
    assert "bad row" in job.at("strict").run(data__partial_labels="false", status=2).stderr


def test_a_weight_counts_as_that_many_rows(tmp_path):
    rng = random.Random(1)
    cells = [(int(rng.random() < ad / 12), ad, ad % 3) for ad in rng.choices(range(10), k=3000)]
    names = ("y", "ad", "user")
    grouped = [
        dict(zip(names, key, strict=True), w=n) for key, n in collections.Counter(cells).items()
    ]
    single = save(tmp_path / "single.csv", [dict(zip(names, key, strict=True)) for key in cells])
    job = job_of(
        tmp_path, grouped, weight="w", group="user", sparse=["ad"], eval=tmp_path / "job.csv"
    )
    weighted = job.train(trainers=2)["eval"]
    plain = figures(job.out, single)
    again = job.train(data__eval=single)["eval"]
    for name in "auc", "logloss", "group_auc", "calibration", "rmse":
        assert weighted[name] == pytest.approx(plain[name]) == again[name], name
    sliced = [
        figures(job.out, file, "--by", "user")["slices"] for file in (tmp_path / "job.csv", single)
    ]
    assert [each["auc"] for each in sliced[0]] == pytest.approx([each["auc"] for each in sliced[1]])

    # A baseline with no weights of its own is judged by the model's.
    other = job_of(tmp_path, name="other", train=single, sparse=["ad"])
    other.train()
    compared = figures(job.out, tmp_path / "job.csv", "--baseline", other.out)
    assert compared["baseline"]["logloss"] == pytest.approx(figures(other.out, single)["logloss"])
    assert compared["rows"] == len(grouped)


def test_a_weight_that_cannot_be_read_does_not_turn_the_weights_off(tmp_path):
    rows = [{"y": i % 2, "ad": i % 7, "w": 1 + i % 3} for i in range(200)]
    job = job_of(tmp_path, rows, weight="w", sparse=["ad"])
    job.train()
    file = save(tmp_path / "rows.csv", [*rows, rows[0] | {"w": "1,200"}])
    assert "'1,200' may have" in oarlock("eval", job.out, file, status=2).stderr


def test_other_classes_need_new_tables_too(tmp_path):
    parent = job_of(tmp_path, fruit_rows(), objective="multiclass", sparse=["shop"])
    parent.train()
    child = parent.at("child")
    settings = {"train__init_from": parent.out, "data__classes": "[pear, fig, apple]"}
    assert "other classes" in child.run(train__reset="[dense]", status=2, **settings).stderr
    child.train(train__reset="[weights]", **settings)
