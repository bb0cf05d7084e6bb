"""Each setting of docs/reference/features.md, against numpy or a job on prepared columns."""

import itertools
import json
import re

import numpy as np
import pytest
import xxhash
from harness import auc, base_rate, oarlock, stored_values
from recipes import EVERYTHING, LABELS, assert_close, make_job, predicted, shop_rows, write_rows
from test_same_model import model

ROWS = shop_rows(400)
NEW_ROWS = shop_rows(100, seed=2, items=30)
LR = {"type": "lr", "init_stddev": 0}


@pytest.fixture
def new_job(tmp_path):
    numbers = itertools.count()
    return lambda data, rows=ROWS, **more: make_job(
        tmp_path / f"job{next(numbers)}", rows, data, **more
    )


@pytest.fixture
def trained(new_job):
    def train(*arguments, **sections):
        job = new_job(*arguments, **sections)
        assert job.train()["rows_rejected"] == 0
        return job

    return train


def key(feature, text):
    data = text if isinstance(text, bytes) else text.encode()
    return xxhash.xxh3_64_intdigest(data, xxhash.xxh3_64_intdigest(feature.encode()))


def table(job, name="embedding"):
    return {v.key: v.weights for v in stored_values(job.out) if v.variable == name}


def fitted(source, feature, setting):
    shown = oarlock("inspect", source).stdout
    return json.loads(re.search(rf"feature +{feature} .*{setting}: (\[.*?\])", shown)[1])


def numbers(rows, column, size=1):
    return np.array([row[column].split() or ["nan"] * size for row in rows], float)


def changed(rows, **changes):
    return [row | {column: change(row) for column, change in changes.items()} for row in rows]


def sgd(lr):
    return {side: {"type": "sgd", "lr": lr} for side in ("dense", "sparse")}


def logit(probability):
    return np.log(probability / (1 - probability))


# ---- Numbers ----

PRICES, IMAGES = numbers(ROWS, "price"), numbers(ROWS, "image", 3)


@pytest.mark.parametrize(
    ("feature", "transform"),
    [
        (
            {"name": "price", "transform": "piecewise", "boundaries": [0, 2, 10]},
            lambda x: np.hstack(
                [np.clip(x / 2, 0, 1) - 0.75, np.clip((x - 2) / 8, 0, 1) - 0.25, np.isnan(x)]
            ),
        ),
        ({"name": "price", "transform": "log1p"}, lambda x: np.sign(x) * np.log1p(abs(x))),
        ({"name": "cost", "column": "Price", "transform": "none"}, lambda x: x),
        (
            {"name": "price", "transform": "standardize"},
            lambda x: (x - np.nanmean(PRICES)) / np.nanstd(PRICES),
        ),
        (
            {"name": "price", "transform": "standardize", "mean": 3, "stddev": 2},
            lambda x: x / 2 - 1.5,
        ),
        (
            {"name": "image", "size": 3, "transform": "standardize"},
            lambda x: (x - np.nanmean(IMAGES, 0)) / np.nanstd(IMAGES, 0),
        ),
    ],
)
def test_the_model_gets_the_transformed_numbers(trained, feature, transform):
    job = trained({"dense": [feature]}, model=LR, optimizer=sgd(0.2))
    stored = {value.variable: value.weights for value in stored_values(job.out)}
    given = numbers(
        NEW_ROWS, feature.get("column", feature["name"]).lower(), feature.get("size", 1)
    )
    expected = np.nan_to_num(transform(given)) @ stored["linear.weight"] + stored["bias"]
    assert_close(logit(predicted(job.out, NEW_ROWS)[:, 0]), expected)


def test_fitting_sees_the_good_training_rows_of_all_files(new_job):
    dense = [{"name": "price", "transform": "standardize"}, EVERYTHING["dense"][-1]]
    dense.append({"name": "same", "transform": "standardize"})
    rows = changed(ROWS, same=lambda _: "7")
    job = new_job({"train": ["*.csv"], "eval": ["far.txt"], "dense": dense}, rows[:70])
    far = rows[0] | {"price": "1e9"}
    write_rows(job.file.with_name("more.csv"), [*rows[70:], far | {"clicked": "maybe"}])
    write_rows(job.file.with_name("far.txt"), [far])
    assert job.train(trainers=2, pservers=1)["rows_rejected"] == 1
    oarlock("export", job.out, "--out", job.at("model").out)
    for source in (job.out, job.at("model").out):
        for name, given in [("price", PRICES), ("image", IMAGES)]:
            assert fitted(source, name, "mean") == pytest.approx(np.nanmean(given, 0), rel=1e-12)
            assert fitted(source, name, "stddev") == pytest.approx(np.nanstd(given, 0), rel=1e-12)
        assert (fitted(source, "same", "mean"), fitted(source, "same", "stddev")) == ([7], [1])


def test_boundaries_are_quantiles_also_of_a_sorted_file(trained):
    rows = [{"clicked": i % 2, "x": i * i, "few": i % 3} for i in range(20000)]
    dense = [{"name": "x", "transform": "bucketize"}]
    job = trained({"dense": dense, "sparse": [{"name": "few", "buckets": 9}]}, rows, model=LR)
    # A sample of 4,096 places a quantile with a standard error of at most 0.008.
    shares = np.sqrt(fitted(job.out, "x", "boundaries")) / len(rows)
    assert shares == pytest.approx(np.arange(1, 16) / 16, abs=0.03)
    assert fitted(job.out, "few", "boundaries") == [1, 2]


def test_a_bucket_is_the_category_of_its_number(trained):
    def bucket(row):
        return row["age"] and sum(boundary <= int(row["age"]) for boundary in (30, 45, 60))

    expected = model(trained({"sparse": ["age"]}, changed(ROWS, age=bucket)).summary())
    assert expected["table_rows"] == 5
    feature = {"name": "age", "boundaries": [30, 45, 60]}
    for data in [{"dense": [feature | {"transform": "bucketize"}]}, {"sparse": [feature]}]:
        assert model(trained(data).summary()) == expected


def test_a_list_of_numbers_may_be_written_in_many_ways(trained):
    def digest(pattern, **settings):
        rows = changed(
            ROWS, image=lambda row: row["image"] and pattern.format(*row["image"].split())
        )
        return model(trained({"dense": [{"name": "image", "size": 3, **settings}]}, rows).summary())

    expected = digest("{} {} {}")
    for pattern in ["[{}, {}, {}]", "{};{};{}", "{}|{}|{}"]:
        assert digest(pattern) == expected
    assert digest("{}::{}::{}", split="::") == expected
    assert digest("{2} {1} {0}") != expected


def test_rows_that_break_a_features_rules_are_bad(new_job):
    faults = [("image", "1 2"), ("image", "1 2 3 4"), ("words", "u:x"), ("importance", "-1")]
    faults += [("code", str(2**64)), ("age", "old"), ("bought", "2")]
    job = new_job(EVERYTHING, [ROWS[0] | {column: cell} for column, cell in faults] + ROWS)
    assert job.train()["rows_trained"] == len(ROWS)
    reasons = {int(line): reason for _, line, reason in job.rejected()}
    assert len(reasons) == len(faults)
    for line, (column, _) in enumerate(faults, 2):
        assert column in reasons[line]


# ---- Categories ----


@pytest.mark.parametrize(
    ("keep", "kept"),
    [({}, slice(-2, None)), ({"keep": "last"}, slice(-2, None)), ({"keep": "first"}, slice(2))],
)
def test_a_long_list_is_cut(trained, keep, kept):
    feature = {"name": "history", "split": "|"}
    rows = changed(ROWS, history=lambda row: "|".join(row["history"].split("|")[kept]))
    cut = trained({"sparse": [feature | keep | {"max_length": 2}]})
    assert model(cut.summary()) == model(trained({"sparse": [feature]}, rows).summary())


def fm_logits(job, fields):
    """`fields` gives a row's fields, from a function that looks a key up."""
    stored = stored_values(job.out)
    rows = {value.key: np.array(value.weights) for value in stored if value.key is not None}
    whole = {value.variable: value.weights for value in stored if value.key is None}
    for value in stored:
        if value.key is not None and (matrix := whole.get(f"projection.{value.feature}")):
            *vector, weight = value.weights
            rows[value.key] = np.append(vector @ np.reshape(matrix, (-1, 4)), weight)
    (bias,) = whole["bias"]
    start = logit(base_rate(job.out))
    logits = []
    for row in NEW_ROWS:
        found = fields(row, lambda key: rows.get(key, np.zeros(5)))
        pairs = sum(a[:-1] @ b[:-1] for a, b in itertools.combinations(found, 2))
        logits.append(start + bias + sum(field[-1] for field in found) + pairs)
    return logits


def assert_is_fm(trained, sparse, fields):
    job = trained({"sparse": sparse}, model={"type": "fm", "embedding_dim": 4, "init_stddev": 0.2})
    assert_close(logit(predicted(job.out, NEW_ROWS)[:, 0]), fm_logits(job, fields), 2e-5)
    return job


POOLINGS = {
    "mean": lambda rows: np.mean(rows, 0),
    "sum": lambda rows: np.sum(rows, 0),
    "max": lambda rows: np.max(rows, 0),
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
}


@pytest.mark.parametrize("pooling", POOLINGS)
def test_a_shared_list_is_pooled(trained, pooling):
    def fields(row, find):
        history = [find(key("item", item)) for item in row["history"].split("|")]
        return [find(key("item", row["item"])), POOLINGS[pooling](history)]

    history = {"name": "history", "split": "|", "share": "item", "pooling": pooling}
    job = assert_is_fm(trained, ["item", history], fields)
    texts = {text for row in ROWS for text in [row["item"], *row["history"].split("|")]}
    assert set(table(job)) == {key("item", text) for text in texts}
    assert job.summary()["table_rows"] == len(texts)


@pytest.mark.parametrize("settings", [{}, {"pooling": "mean"}, {"interact": True}], ids=str)
def test_a_values_number_multiplies_its_row(trained, settings):
    def fields(row, find):
        pairs = [word.split(":") for word in row["words"].split()] or [("", 0)]
        words = [find(key("words", word)) * float(number) for word, number in pairs]
        pooled = (
            words if "interact" in settings else [POOLINGS[settings.get("pooling", "sum")](words)]
        )
        return [find(key("item", row["item"])), *pooled]

    words = {"name": "words", "split": " ", "weighted": True}
    assert_is_fm(trained, ["item", words | settings], fields)


def test_a_value_with_no_number_counts_once(trained):
    data = {"sparse": [{"name": "item", "weighted": True}]}
    ones = changed(ROWS, item=lambda row: row["item"] and row["item"] + ":1")
    assert model(trained(data).summary()) == model(trained(data, ones).summary())


def test_raw_features_share_the_rows_of_equal_keys(trained):
    rows = [row | {"again": "2", "code": row["code"] or "0"} for row in ROWS]
    job = trained({"sparse": [{"name": name, "raw": True} for name in ("code", "again")]}, rows)
    assert set(table(job)) == {0, 1, 2, 3, 2**63, 2**64 - 1}


def test_a_cross_has_every_combination_of_its_members_keys(trained):
    def fields(row, find):
        tags = [key("tags", tag) for tag in row["tags"].split("|")]
        both = [np.array([key("country", row["country"]), tag], "<u8").tobytes() for tag in tags]
        crossed = [find(key("country*tags", pair)) for pair in both]
        return [np.mean([find(tag) for tag in tags], 0), np.mean(crossed, 0)]

    assert_is_fm(trained, [{"name": "tags", "split": "|"}, {"cross": ["tags", "country"]}], fields)


def test_a_cross_lets_lr_learn_xor(trained):
    rows = [{"clicked": a ^ b, "a": a, "b": b} for a in (0, 1) for b in (0, 1)] * 200

    def score(*more):
        data = {"eval": ["train.csv"], "sparse": ["a", "b", *more]}
        return trained(data, rows, model=LR).summary()["eval"]

    assert score()["logloss"] > 0.69
    assert score({"cross": ["a", "b"]})["auc"] == 1


def test_a_feature_with_a_dim_has_a_table_of_that_width_and_a_projection(trained):
    def fields(row, find):
        history = np.mean([find(key("item", item)) for item in row["history"].split("|")], 0)
        return [history, *(find(key(name, row[name])) for name in ("item", "country"))]

    history = {"name": "history", "split": "|", "share": "item"}
    job = assert_is_fm(trained, [{"name": "item", "dim": 7}, history, "country"], fields)
    stored = [value for value in stored_values(job.out) if value.key is not None]
    assert {(value.variable, value.feature, len(value.weights)) for value in stored} == {
        ("embedding.item", "item", 8),
        ("embedding", "country", 5),
    }


@pytest.mark.parametrize(
    ("own", "whole"),
    [
        ({"type": "adam", "lr": 0.1}, {"type": "adam", "lr": 0.1}),
        ({"lr": 0.5}, {"type": "momentum", "momentum": 0.5, "lr": 0.5}),
    ],
)
def test_a_features_optimizer_trains_its_rows(trained, own, whole):
    others = {"sparse": {"type": "momentum", "momentum": 0.5, "lr": 0.01}}
    job = trained({"sparse": [{"name": "item", "optimizer": own}]}, model=LR, optimizer=others)
    expected = trained({"sparse": ["item"]}, model=LR, optimizer={"sparse": whole})
    assert table(job, "embedding.item") == table(expected) != {}


@pytest.mark.parametrize("pservers", [0, 2])
def test_a_resume_may_freeze_and_thaw_rows_and_change_their_lr(new_job, pservers):
    job, epochs = new_job({}), itertools.count(1)

    def tables(**settings):
        sparse = json.dumps([{"name": "item", "optimizer": {"lr": 0.05}} | settings, "country"])
        job.train(data__sparse=sparse, train__epochs=next(epochs), pservers=pservers)
        return [
            np.array([row for _, row in sorted(table(job, name).items())])
            for name in ("embedding.item", "embedding")
        ]

    first, frozen = tables(frozen=False), tables(frozen=True)
    assert first[0].size and (frozen[0] == first[0]).all() and (frozen[1] != first[1]).all()
    slow = tables(frozen=False, optimizer={"lr": 1e-5})
    assert 0 < abs(slow[0] - frozen[0]).max() < 1e-4
    assert abs(tables(frozen=False)[0] - slow[0]).max() > 1e-2


# ---- Labels and weights ----

PLAIN = {"dense": [{"name": "price", "transform": "log1p"}], "sparse": ["item"]}
WHOLE_BATCHES = {"batch_size": len(ROWS), "epochs": 10}


def test_a_weight_counts_a_row_that_many_times(trained):
    # They add up to the number of rows, so both jobs divide by the same number.
    weights = ["0", "3", "0", ""] * (len(ROWS) // 4)
    weighted = [row | {"importance": w} for row, w in zip(ROWS, weights, strict=True)]
    repeated = [row for row in weighted for _ in range(int(row["importance"] or 1))]
    sections = {"model": LR, "optimizer": sgd(1), "train": WHOLE_BATCHES}
    data = PLAIN | {"weight": "importance", "eval": ["train.csv"]}
    job, expected = trained(data, weighted, **sections), trained(PLAIN, repeated, **sections)
    unweighted = [{c: row[c] for c in ("price", "item")} for row in ROWS]
    scores = predicted(job.out, unweighted)
    assert_close(scores, predicted(expected.out, unweighted))
    counts = [int(weight or 1) for weight in weights]
    assert_metrics(job.summary()["eval"], repeated, np.repeat(scores[:, 0], counts))


def assert_metrics(found, rows, scores, label="clicked"):
    labels = np.array([int(row[label]) for row in rows])
    assert found["auc"] == pytest.approx(auc(labels, scores), abs=1e-4)
    logloss = -np.log(np.where(labels, scores, 1 - scores)).mean()
    assert found["logloss"] == pytest.approx(logloss, abs=1e-6)


@pytest.mark.parametrize(("name", "labels"), [("label", LABELS), ("labels", LABELS[::-1])])
def test_lr_with_two_labels_is_two_models_at_half_the_rate(new_job, trained, name, labels):
    job = new_job(PLAIN | {"eval": ["train.csv"]}, model=LR, optimizer=sgd(1))
    written = json.loads(job.file.read_text())
    del written["data"]["label"]
    written["data"][name] = labels
    job.file.write_text(json.dumps(written))
    metrics = job.train()["eval"]
    scores = predicted(job.out, ROWS)
    assert_metrics(metrics, ROWS, scores[:, 0], labels[0])
    for label, column in zip(labels, scores.T, strict=True):
        alone = trained(PLAIN | {"label": label}, model=LR, optimizer=sgd(0.5))
        assert_close(column, predicted(alone.out, ROWS)[:, 0])
        assert_metrics(metrics["labels"][label], ROWS, column, label)


# ---- Held-out rows and down-sampled negatives ----


def test_held_out_rows_are_scored_and_neither_trained_on_nor_fitted(new_job):
    rows = [row | {"id": str(i)} for i, row in enumerate(ROWS)]
    dense = [{"name": "price", "transform": "standardize"}]
    job = new_job({"eval_fraction": 0.1, "dense": dense, "sparse": ["id", "item"]}, rows)
    summary = job.train(train__epochs=2)
    keys = set(table(job))
    held = [row for row in rows if key("id", row["id"]) not in keys]
    assert [int(row["id"]) // 10 for row in held] == list(range(40))
    assert len({int(row["id"]) % 10 for row in held}) > 5
    assert (summary["rows_trained"], summary["eval"]["rows"]) == (720, 40)
    assert_metrics(summary["eval"], held, predicted(job.out, held)[:, 0])
    prices = numbers([row for row in rows if row not in held], "price")
    assert fitted(job.out, "price", "mean") == pytest.approx([np.nanmean(prices)], rel=1e-12)
    other = job.at("other")
    other.train(train__seed=2, trainers=2, pservers=1)
    assert set(table(other)) == keys


@pytest.mark.parametrize("scored", [{"eval": ["train.csv"]}, {"eval_fraction": 0.2}], ids=str)
def test_negative_rate_corrects_predictions_and_leaves_training_alone(trained, scored):
    plain, job = trained(PLAIN | scored), trained(PLAIN | scored | {"negative_rate": 0.1})
    assert model(job.summary()) == model(plain.summary())
    p, corrected = predicted(plain.out, ROWS), predicted(job.out, ROWS)
    assert_close(corrected, p * 0.1 / (1 - p + p * 0.1))
    if "eval" in scored:
        assert_metrics(job.summary()["eval"], ROWS, corrected[:, 0])
    else:
        assert job.summary()["eval"] == pytest.approx(plain.summary()["eval"], abs=1e-6)


# ---- All together ----


@pytest.mark.parametrize("kind", ["lr", "fm", "deepfm"])
def test_an_exact_job_gives_one_model_on_any_layout_and_across_a_resume(new_job, kind):
    rows = shop_rows(1000)
    job = new_job(EVERYTHING | {"eval_fraction": 0.1, "train": ["*.csv"]}, rows[:600])
    write_rows(job.file.with_name("more.csv"), rows[600:])
    settings = {"train__exact": "true", "train__epochs": 2, "model__type": kind}
    alone = job.at("alone").train(**settings)
    spread = job.at("spread").train(trainers=2, pservers=2, **settings)
    assert job.train(train__max_steps=7, trainers=2, pservers=1, **settings)["steps"] == 7
    resumed = job.train(threads=2, **settings)
    for other in (spread, resumed):
        assert model(other) == model(alone)
        assert other["eval"]["logloss"] == pytest.approx(alone["eval"]["logloss"], abs=1e-6)


def test_a_resume_refuses_another_recipe(new_job):
    job = new_job({"dense": [{"name": "price", "transform": "standardize"}], "sparse": ["item"]})
    job.train()
    for setting, value in {
        "data.dense": "[{name: price, transform: standardize, mean: 0, stddev: 1}]",
        "data.sparse": "[{name: item, frozen: true}]",
        "data.weight": "importance",
        "data.eval_fraction": 0.1,
    }.items():
        assert setting in job.run(status=2, train__epochs=2, **{setting: value}).stderr


def test_a_bad_setting_is_refused(new_job):
    """tests/job/job_settings_test.cc has the other cases."""
    job = new_job({"dense": [{"name": "price", "transform": "standardise"}]}, ROWS[:20])
    assert re.search("price.*standardize", job.run(status=2).stderr)
