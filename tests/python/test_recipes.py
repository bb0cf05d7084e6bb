"""Features in Python: every predictor applies a job's recipe, and a model can declare one."""

import json

import numpy as np
import oarlock as ol
import pytest
from harness import oarlock, stored_values
from recipes import EVERYTHING, LABELS, assert_close, make_job, predicted, shop_rows, write_rows
from test_onnx import encode, to_onnx

TRAIN_ROWS = shop_rows(400)
ROWS = shop_rows(100, seed=2, items=30)


@pytest.fixture(scope="module", params=["lr", "fm", "deepfm"])
def out(request, tmp_path_factory):
    job = make_job(tmp_path_factory.mktemp("recipe") / "job", TRAIN_ROWS, EVERYTHING)
    job.train(model__type=request.param)
    return job.out


def assert_all_agree(out):
    expected = predicted(out, ROWS)
    assert expected.shape == (len(ROWS), 2)
    assert_close(ol.predict(out, out.with_name("scored.csv")), expected)
    ol.export(out, out.with_name("model"))
    assert_close(predicted(out.with_name("model"), ROWS), expected)
    for source in (out, out.with_name("model")):
        predictor = ol.Predictor(source)
        assert predictor.labels == LABELS
        assert_close(predictor.predict(ROWS), expected)
        assert_close(predictor.run(predictor.encode(ROWS))[0], expected)
        assert predictor.predict([]).shape == (0, 2)
    session = to_onnx(out)
    assert_close(session.run(None, encode(session, ROWS))[0], expected, 1e-5)
    assert session.run(None, encode(session, []))[0].shape == (0, 2)


def test_the_job_its_export_python_and_onnx_agree(out):
    assert_all_agree(out)


def typed(row):
    words = (word.split(":") for word in row["words"].split())
    return row | {
        "price": float(row["price"] or "nan"),
        "age": int(row["age"]) if row["age"] else None,
        "image": np.array(row["image"].split(), float),
        "history": row["history"].split("|"),
        "words": {word: float(number) for word, number in words},
    }


def test_python_values_stand_for_their_text(out):
    predictor = ol.Predictor(out)
    assert_close(predictor.predict([typed(row) for row in ROWS]), predicted(out, ROWS))
    gaps = [row | {"image": [1.5, None, float("nan")]} for row in ROWS]
    assert_close(
        predictor.predict(gaps), predicted(out, [row | {"image": "1.5 NA NA"} for row in ROWS])
    )
    with pytest.raises(ol.InvalidArgumentError, match=r"row 1.*image"):
        predictor.predict([ROWS[0], ROWS[1] | {"image": [1, 2]}])


def test_a_float_takes_the_recipes_decimal_mark(tmp_path):
    rows = [row | {"price": row["price"].replace(".", ",")} for row in TRAIN_ROWS]
    job = make_job(tmp_path / "job", rows, {"decimal": ",", "dense": ["price"]})
    job.train()
    prices = [0.125, 1.234, 2.5, 1234.0]
    texts = [{"price": text} for text in ("0,125", "1,234", "2,5", "1.234")]
    assert_close(ol.Predictor(job.out).predict({"price": prices}), predicted(job.out, texts)[:, 0])


def train(model, folder, **data):
    data = {"train": write_rows(folder / "train.csv", TRAIN_ROWS), "label": LABELS} | data
    settings = {
        "train": {"epochs": 1, "batch_size": 50},
        "init_stddev": 0.3,
        "device": "cpu",
        "threads": 1,
    }
    return ol.train(model, out=folder / "out", data=data, **settings)


def test_a_model_declares_its_features(tmp_path):
    model = ol.Model()
    numbers = model.dense_input("price", "views", transform="standardize")
    image = model.dense_input("image", size=3, transform="none")
    model.sparse_input("age", buckets=4)  # Only the cross reads it.
    place = ol.embedding(model.sparse_input("place", cross=["age", "country"]), 3)
    items = model.table("items", 3)
    item = ol.embedding(model.sparse_input("item"), items)
    history = ol.embedding(model.sparse_input("history", split="|", share="item"), items)
    words = ol.embedding(model.sparse_input("words", split=" ", weighted=True), 3, pool=None)
    text = ol.sequence_pool(words * model.sparse_values("words"), "sum")
    logit = ol.dense([numbers, image, place, item, history, text], 2)
    model.output_logit(logit, model.weight())
    train(model, tmp_path, weight="importance", negative_rate=0.5)
    features = [value.feature for value in stored_values(tmp_path / "out")]
    # Items up to i24 and none; and with gaps, up to 5 ages in 4 countries.
    assert features.count("item") == 26
    assert 15 < features.count("place") <= 20
    assert_all_agree(tmp_path / "out")


def test_labels_go_by_name_and_a_weight_multiplies_the_loss(tmp_path):
    def digest(name, finish, **data):
        model = ol.Model()
        finish(model, ol.dense(model.dense_input("price"), 1))
        (tmp_path / name).mkdir()
        return train(model, tmp_path / name, **data)["model_digest"]

    def by_hand(model, logit):
        losses = ol.sigmoid_cross_entropy(logit, model.label("bought"))
        model.output(ol.sigmoid(logit), losses * model.weight())

    def weighted(model, logit):
        model.output_logit(logit, model.weight())

    expected = digest("weighted", weighted, label="bought", weight="importance")
    assert digest("by-hand", by_hand, label=LABELS[::-1], weight="importance") == expected
    assert digest("plain", ol.Model.output_logit, label="bought") != expected


@pytest.mark.parametrize("in_file", [False, True])
def test_a_bucketize_entry_serves_the_sparse_input_of_its_name(tmp_path, in_file):
    model = ol.Model()
    model.output_logit(ol.dense(ol.embedding(model.sparse_input("Age"), 2), 1))
    dense = [{"name": "age", "boundaries": [40]}]
    data = {"train": str(write_rows(tmp_path / "rows.csv", TRAIN_ROWS)), "label": "clicked"}
    (tmp_path / "job.json").write_text(
        json.dumps({"data": data | ({"dense": dense} if in_file else {})})
    )
    given = {} if in_file else {"dense": dense}
    summary = ol.train(model, tmp_path / "job.json", out=tmp_path / "out", data=given, device="cpu")
    assert summary["table_rows"] == 3
    assert "boundaries: [40]" in oarlock("inspect", tmp_path / "out").stdout


def test_inputs_that_cannot_work_are_refused():
    model = ol.Model()
    model.sparse_input("tags", split="|")
    model.dense_input("price", transform="none")
    for call, words in [
        (lambda: model.sparse_values("tags"), "weighted=True"),
        (lambda: model.dense_input("age", transform="bucketize"), "sparse_input"),
        (lambda: model.dense_input("age", buckets=4), "sparse_input"),
        (lambda: model.dense_input("price"), "other options"),
        (lambda: model.sparse_input("tags", split="|", max_length=2), "other options"),
    ]:
        with pytest.raises(ol.InvalidArgumentError, match=words):
            call()
