"""A model of one's own is trained as its author meant it, or refused by name."""

import json
from pathlib import Path

import numpy as np
import oarlock as ol
import pytest
from harness import Job, auc, oarlock, stored_values, write_csv

RNG = np.random.default_rng(1)
X, SHOWN = RNG.normal(size=(2, 600)).round(3)
ITEMS = RNG.integers(10, size=600)
LABELS = {"up": X > 0, "down": X < 0}


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [
        f"{int(x > 0)},{int(x < 0)},{x},{shown},{item},{item}|{(item + 1) % 10}"
        for x, shown, item in zip(X, SHOWN, ITEMS, strict=True)
    ]
    write_csv(Path("rows.csv"), lines, "up,down,x,shown,item,history")


def job_file(data, **sections):
    job = {
        "data": {"train": "rows.csv", "label": "up", **data},
        "optimizer": {"dense": {"type": "sgd", "lr": 0.5}},
        "train": {"batch_size": 100, "epochs": 2},
        **sections,
    }
    Path("job.yaml").write_text(json.dumps(job))
    return "job.yaml"


def from_python(model, out="out", threads=1, **data):
    return ol.train(model, job_file(data), out=out, device="cpu", threads=threads)


def from_a_folder(model, out="out", threads=1, **data):
    model.save("saved")
    job = Job(job_file(model.columns() | data, model={"program": "saved"}), Path(out))
    try:
        return job.train(threads=threads)
    except AssertionError as error:
        raise ol.InvalidArgumentError(str(error)) from None


@pytest.fixture(params=[from_python, from_a_folder])
def train(request):
    return request.param


def assert_refused(train, model, words, **data):
    with pytest.raises(ol.InvalidArgumentError, match=words):
        train(model, **data)
    assert not Path("out").exists()


def test_labels_in_another_order_are_refused(train):
    model = ol.Model()
    logits = ol.dense(model.dense_input("x", transform="none"), 2)
    model.output(ol.sigmoid(logits), ol.sigmoid_cross_entropy(logits, model.label("down", "up")))
    assert_refused(train, model, "for the label 'down'.* served as 'up'", label=["up", "down"])
    train(model, label=["down", "up"])
    predictor = ol.Predictor("out")
    for label, scores in zip(predictor.labels, predictor.predict({"x": X}).T, strict=True):
        assert auc(LABELS[label].tolist(), scores.tolist()) > 0.99


def two_heads(losses):
    model = ol.Model()
    up, down = (ol.dense(model.dense_input("x", transform="none"), 1) for _ in range(2))
    model.output(ol.sigmoid(ol.concat([down, up])), losses(model, up, down))
    return model


def with_a_shared_bias(model, up, down):
    bias = ol.embedding(model.sparse_input("item"), 1)
    first = ol.sigmoid_cross_entropy(up + bias, model.label("up"))
    return first + ol.sigmoid_cross_entropy(down + bias, model.label("down"))


def with_a_mask(model, up, down):
    mask = model.label("down")
    masked = ol.log_loss(ol.sigmoid(up) * (1 - mask), model.label("up"))
    return ol.sigmoid_cross_entropy(down, mask) + masked


@pytest.mark.parametrize("losses", [with_a_shared_bias, with_a_mask])
def test_the_order_of_the_labels_is_that_of_the_heads(losses):
    assert_refused(from_python, two_heads(losses), "for the label 'down'", label=["up", "down"])
    from_python(two_heads(losses), label=["down", "up"])
    assert auc(LABELS["down"].tolist(), ol.predict("out", "rows.csv")[:, 0].tolist()) > 0.99


def test_only_a_probability_is_corrected_for_sampling():
    def model(finish):
        model = ol.Model()
        value = ol.dense(model.dense_input("x", transform="none"), 1)
        model.output(finish(value), 0.1 * ol.squared_error(value, model.label()))
        return model

    assert_refused(from_python, model(lambda x: x), "negative_rate.*clip", negative_rate=0.1)
    from_python(model(lambda x: ol.clip(x, 0, 1)), negative_rate=0.1)
    assert auc(LABELS["up"].tolist(), ol.predict("out", "rows.csv").tolist()) > 0.99


def item_and_history(tables, **history):
    model = ol.Model()
    keys = [model.sparse_input("item"), model.sparse_input("history", split="|", **history)]
    vectors = [ol.embedding(*each) for each in zip(keys, tables(model), strict=True)]
    model.output_logit(ol.dense(vectors, 1))
    return model


def test_two_inputs_on_one_table_must_say_whether_they_share_rows(train):
    def one(**options):
        return lambda model: [model.table("items", 2, **options)] * 2

    assert_refused(train, item_and_history(one()), "'history' and 'item'.*share")
    assert_refused(train, item_and_history(lambda _: [2, 2], share="item"), "different tables")
    assert train(item_and_history(one(), share="item"), "shared")["table_rows"] == 10
    sparse = ["item", {"name": "history", "split": "|", "share": "item"}]
    assert train(item_and_history(one()), "by-job", sparse=sparse)["table_rows"] == 10
    assert train(item_and_history(one(separate=True)), "separate")["table_rows"] == 20


def test_a_job_cannot_discard_an_inputs_settings(train):
    model = ol.Model()
    model.sparse_input("shown", buckets=2)
    inputs = [
        ol.embedding(model.sparse_input("history", split="|", keep="last", max_length=5), 2),
        ol.embedding(model.sparse_input("both", cross=["shown", "item"]), 2),
        model.dense_input("X", transform="none"),
    ]
    model.output_logit(ol.dense(inputs, 1))
    history = {"name": "history", "split": "|", "max_length": 5}
    both, shown = {"name": "both", "cross": ["item", "shown"]}, {"name": "shown", "buckets": 2}
    for data, words in [
        ({"sparse": ["history", both, shown]}, "'history' with `split"),
        ({"sparse": [history | {"max_length": 1}, both, shown]}, "max_length: 5"),
        ({"sparse": [history, both]}, "'shown' with `buckets"),
        ({"dense": ["x"]}, "'x' with `transform"),
    ]:
        assert_refused(train, model, words, **data)
    train(model, sparse=[history | {"keep_ids": True}, both, shown])
    features = [value.feature for value in stored_values("out")]
    assert (features.count("history"), features.count("both")) == (10, 20)


def test_a_saved_regression_needs_its_objective():
    model = ol.Model()
    model.output_value(ol.dense(model.dense_input("x"), 1))
    assert_refused(from_a_folder, model, "data.objective")
    assert from_a_folder(model, objective="regression")["state"] == "finished"


def with_loss(loss):
    model = ol.Model()
    logit = ol.dense(model.dense_input("x", transform="none"), 1, name="logit")
    model.output(ol.sigmoid(logit), loss(logit, ol.sigmoid_cross_entropy(logit, model.label())))
    return model


def test_a_loss_that_couples_rows_is_refused(train):
    for loss, op in [
        (lambda logit, losses: losses * ol.softmax(logit, axis=0), "softmax"),
        (lambda logit, losses: ol.reduce_sum(losses), "reduce_sum"),
        (lambda logit, losses: ol.mean(losses) + ol.square(ol.mean(logit)), "mean"),
    ]:
        assert_refused(train, with_loss(loss), f"couples the rows.* the op {op} ")


def test_a_sum_of_means_and_penalties_trains_alike_on_any_threads():
    def loss(logit, losses):
        penalty = ol.reduce_sum(ol.square(logit.model["logit.bias"]))
        return ol.mean(losses) + 0.1 * ol.mean(ol.square(logit)) + penalty

    for threads in (1, 3):
        from_python(with_loss(loss), f"on{threads}", threads)
    np.testing.assert_allclose(*(ol.predict(out, "rows.csv") for out in ("on1", "on3")), atol=1e-5)


def test_a_column_that_only_the_loss_reads_is_not_needed_to_serve(train):
    model = ol.Model()
    bias = model.dense_input("shown") + ol.embedding(model.sparse_input("item"), 1)
    logit = ol.dense(model.dense_input("x", transform="none"), 1, name="logit")
    model.output(ol.sigmoid(logit), ol.sigmoid_cross_entropy(logit + bias, model.label()))
    train(model)
    weights = {value.variable: value.weights[0] for value in stored_values("out")}
    expected = 1 / (1 + np.exp(-X * weights["logit.weight.dense.x"] - weights["logit.bias"]))
    write_csv(Path("served.csv"), map(str, X), "x")
    ol.export("out", "model")
    for source in ("out", "model"):
        np.testing.assert_allclose(ol.predict(source, "served.csv"), expected, atol=1e-5)
        np.testing.assert_allclose(ol.Predictor(source).predict({"x": X}), expected, atol=1e-5)
    oarlock("eval", "model", "rows.csv")


def test_importance_has_the_columns_that_the_prediction_reads():
    model = ol.Model()
    x = model.dense_input("x", transform="none")
    model.dense_input("shown", transform="none")
    model.output_logit(ol.dense(x, 1))
    from_python(model, sparse=["item"])
    found = json.loads(oarlock("importance", "out", "rows.csv", "--json").stdout)
    first, *others = found["columns"]
    assert first["column"] == "x" and first["auc_drop"]["mean"] == pytest.approx(0.5, abs=0.05)
    assert all(column["logloss_rise"]["mean"] == 0 for column in others)


def test_a_head_that_the_loss_ignores_is_refused_though_it_could_be_fused_with_another(train):
    model = ol.Model()
    features = [model.sparse_input("item"), model.sparse_input("history", split="|")]
    table = model.table("rows", 4, separate=True)
    vectors = ol.concat([ol.embedding(keys, table) for keys in features])
    trained, served = (vectors @ model.parameter(name, [8, 1]) for name in ("a", "b"))
    model.output(ol.sigmoid(served), ol.sigmoid_cross_entropy(trained, model.label("up")))
    assert_refused(train, model, "does not depend on parameter 'b'")
