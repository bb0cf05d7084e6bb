"""ONNX Runtime, fed by the function in docs/guides/onnx.md, against `oarlock predict`."""

import csv
import json
import random
import re

import numpy as np
import oarlock as ol
import onnx
import onnxruntime
import pytest
from harness import ROOT, oarlock

USER, ITEM = {"name": "user"}, {"name": "Item"}
TAGS, CODE = {"name": "tags", "split": "|"}, {"name": "code", "raw": True}
SEEN = {"name": "seen", "split": "::", "raw": True}
NUMBERS = ["n", "Price"]
COLUMNS = {
    "all": {"dense": NUMBERS, "sparse": [USER, TAGS, ITEM, SEEN, CODE]},
    "dense": {"dense": NUMBERS},
    "singles": {"sparse": [USER, ITEM, CODE]},
    "one single": {"sparse": [USER]},
    "one list": {"sparse": [TAGS]},
}
# Each is both trained on and scored.
ODD_CELLS = {
    "n": ["", " NA ", "n/a", "#N/A", "NaN", "null", "None", "\\N", "+3", "-2.5e3", " 7.0", ".5"],
    "user": ["", " 7\t", "7.00", "7.", "-7.0", "-7", "007", "7.50", "1e1", "é", "\u00a07", "a|b"],
    "tags": ["", "|", " a | b ||", "a|a|a", "3.0|3", "A"],
    "code": ["", " 3 ", "3.0", "003", str(2**64 - 1), str(2**63)],
    "seen": ["", "::", f"1:: 2.0 ::{2**64 - 1}", "0"],
}
TRAIN = {"batch_size": 50, "epochs": 2}


def documented(number):
    page = (ROOT / "docs/guides/onnx.md").read_text()
    return re.findall(r"```python\n(.*?)```", page, re.S)[number]


def encode(session, rows):
    names = {}
    exec(documented(0), names)
    return names["encode"](session.get_modelmeta().custom_metadata_map, rows)


def make_rows(count, users, seed):
    rng = random.Random(seed)

    def row(**cells):
        return {
            "y": str(rng.randrange(2)),
            "n": str(rng.randrange(-5, 50)),
            "price": f"{rng.random() * 9:.2f}",
            "user": str(rng.randrange(users)),
            "item": f"i{rng.randrange(9)}",
            "tags": "|".join(rng.sample("abcdefgh"[: users // 5], rng.randrange(4))),
            "code": str(rng.randrange(users)),
            "seen": "::".join(str(rng.randrange(users)) for _ in range(rng.randrange(5))),
        } | cells

    odd = [row(**{name: cell}) for name, cells in ODD_CELLS.items() for cell in cells]
    return odd + [row() for _ in range(count)]


TRAIN_ROWS = make_rows(200, users=20, seed=1)
TEST_ROWS = make_rows(60, users=40, seed=2)  # With unseen keys.


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def train_built_in(folder, kind, columns, **train):
    job = {
        "data": {"train": [write(folder / "train.csv", TRAIN_ROWS).name], "label": "y", **columns},
        "model": {"type": kind, "embedding_dim": 4, "hidden": [8, 4], "init_stddev": 0.3},
        "optimizer": {"dense": {"type": "adam", "lr": 0.02}},
        "train": TRAIN | train,
    }
    (folder / "job.json").write_text(json.dumps(job))
    oarlock("train", folder / "job.json", "--out", folder / "run", "--device=cpu", "--threads=1")
    return folder / "run"


def train_program(folder, logit_of, rows=TRAIN_ROWS):
    model = ol.Model()
    model.output_logit(logit_of(model))
    data = {"train": write(folder / "train.csv", rows), "label": "y"}
    ol.train(
        model, out=folder / "run", data=data, train=TRAIN, init_stddev=0.3, device="cpu", threads=1
    )
    return folder / "run"


def to_onnx(source):
    path = source.with_name("model.onnx")
    oarlock("export", source, "--out", path, "--format", "onnx")
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


def assert_agrees(source, rows=TEST_ROWS):
    session = to_onnx(source)
    printed = oarlock("predict", source, write(source.with_name("test.csv"), rows)).stdout
    expected = np.array(printed.split(), np.float32).reshape(-1, 1)
    assert expected.std() > 1e-3
    for part in (slice(None), slice(1), slice(0)):
        (found,) = session.run(["prediction"], encode(session, rows[part]))
        assert found.shape == expected[part].shape
        np.testing.assert_allclose(found, expected[part], rtol=0, atol=1e-5)
    return session


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("kind", ["lr", "fm", "deepfm"])
def test_built_in_models_agree(tmp_path, kind, columns):
    assert_agrees(train_built_in(tmp_path, kind, COLUMNS[columns]))


def test_a_table_with_no_rows_reads_as_zeros(tmp_path):
    run = train_built_in(tmp_path, "deepfm", COLUMNS["all"], max_steps=0)
    assert json.loads((run / "summary.json").read_text())["table_rows"] == 0
    assert_agrees(run.with_name("run@0"))


def two_towers(model):
    user = ol.embedding(model.sparse_input("user"), 4)
    item = ol.embedding(model.sparse_input("item"), 4)
    tags = ol.embedding(model.sparse_input("tags", split="|"), 4)
    user_tower = ol.dense(ol.dense([user, model.dense_input("price")], 8, "relu"), 4)
    return ol.dot(user_tower, ol.dense(ol.dense([item, tags], 8, "relu"), 4))


def every_pooling(model):
    table = model.table("shared", 3, separate=True)
    tags, user = model.sparse_input("tags", split="|"), model.sparse_input("user")
    # The bias makes padding show.
    rows = ol.dense(ol.embedding(tags, table, pool=None), 3, "tanh")
    pooled = [ol.sequence_pool(rows, pool) for pool in ("mean", "sum", "max", "first", "last")]
    sums = ol.concat([ol.embedding(keys, table, "sum") for keys in (user, tags, user)])
    return ol.dense([*pooled, sums, ol.embedding(user, 2, "max"), ol.embedding(tags, 2)], 1)


def plain_ops(model):
    x = ol.dense(model.dense_input("price", "n"), 6, "tanh")
    a, b = ol.split(x, [3, 3])
    cube = ol.reshape(x, [0, -1, 3])
    by_rows = ol.ops.elementwise_mul(cube, model.parameter("gain", (2,), bound=1), axis=1)
    square = model.parameter("square", (3, 3), bound=1)
    tests = [(a > b) & ~(a >= 0.5), (a < 0) | (a <= b), ol.ops.equal(a, a), ol.ops.not_equal(a, b)]
    parts = [
        ol.softmax(a) - ol.sigmoid(b),
        ol.log(ol.sqrt(ol.square(a) + 1)) / ol.exp(b),
        2 / (abs(a) + 1) * np.array([1, 2, 3], np.float32),
        ol.clip(a, -0.2, 0.3) + ol.relu(b),
        ol.ops.elementwise_max(a, b) - 2 * ol.ops.elementwise_min(a, b),
        ol.ops.scale(a, scale=2.0, bias=0.5, bias_after_scale=False),
        ol.ops.assign(ol.ops.matmul_v2(a, square, trans_y=True)),
        a * ol.reduce_sum(square) * ol.ops.fill_any_like(a, value=0.5),
        b + ol.ops.fill_constant(model=model, shape=[3], value=0.25),
        ol.reduce_sum(by_rows, -1),
        ol.mean(cube, 1),
        ol.fm_pairwise(x, 3),
        *[ol.cast(test, "float32") for test in tests],
    ]
    return ol.dense(ol.concat(parts), 1)


@pytest.mark.parametrize("logit_of", [two_towers, every_pooling, plain_ops])
def test_programs_agree(tmp_path, logit_of):
    assert_agrees(train_program(tmp_path, logit_of))


def test_raw_keys_index_a_plain_parameter(tmp_path):
    def logit_of(model):
        rows = model.parameter("rows", (5, 2), bound=1)
        keys = [model.sparse_input(**column) for column in (CODE, SEEN)]
        return ol.dense([ol.embedding(ids, rows) for ids in keys], 1)

    rows = [{"y": i % 2, "code": i % 5, "seen": "::".join("3142"[i % 4 :])} for i in range(100)]
    assert_agrees(train_program(tmp_path, logit_of, rows), rows)


def test_deepfm_is_a_small_graph_that_says_where_it_came_from(tmp_path):
    run = train_built_in(tmp_path, "deepfm", COLUMNS["singles"] | COLUMNS["dense"])
    metadata = to_onnx(run).get_modelmeta().custom_metadata_map
    ops = [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]
    # The one sum adds the base rate. Each layer's bias is part of its product.
    assert (ops.count("LabelEncoder"), ops.count("Gather"), ops.count("Add")) == (1, 1, 1)
    assert len(ops) <= 26
    assert metadata["oarlock.step"] == str(json.loads((run / "summary.json").read_text())["steps"])
    recipe = json.loads(metadata["oarlock.recipe"])
    assert [(each["name"], each["transform"]) for each in recipe.pop("numbers")] == [
        ("n", "piecewise"),
        ("price", "piecewise"),
    ]
    assert recipe == {
        "key_version": 2,
        "decimal": ".",
        "dense": ["n", "price"],
        "sparse": [{"name": n, "split": "", "raw": n == "code"} for n in ("code", "item", "user")],
    }


def test_a_quantized_export_converts(tmp_path):
    run, export = train_built_in(tmp_path, "fm", COLUMNS["all"]), tmp_path / "export"
    oarlock("export", run, "--out", export, "--quantize", "int8")
    export_id = assert_agrees(export).get_modelmeta().custom_metadata_map["oarlock.id"]
    assert export_id and export_id in oarlock("inspect", export).stdout


def test_the_documented_call_works_and_refuses_bad_rows(tmp_path, monkeypatch):
    session = to_onnx(train_built_in(tmp_path, "lr", {"dense": ["price"], "sparse": [TAGS]}))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(documented(0) + documented(1), names)
    assert names["prediction"].shape == (1, 1)
    for price in ("1_0", "cheap", "1e999"):
        with pytest.raises(ValueError):
            encode(session, [{"price": price, "tags": ""}])


def history(model):
    return ol.embedding(model.sparse_input("tags", split="|"), 4, pool=None)


def sequence_ops(model):
    return ol.dense(ol.sequence_pool(ol.gru(ol.sequence_conv(history(model), 4), 4), "last"), 1)


def recurrence(model):
    rnn = ol.DynamicRNN(history(model))
    with rnn.step() as tag:
        state = rnn.memory(4)
        new = ol.dense([tag, state], 4, "tanh")
        rnn.update(state, new)
        rnn.output(new)
    return ol.dense(ol.sequence_pool(rnn.outputs[0], "last"), 1)


def pairs_without_sequences(model):
    rows = history(model)
    return ol.dense(ol.sequence_pool(rows * ol.fm_pairwise(rows, 2)), 1)


@pytest.mark.parametrize(
    ("logit_of", "why"),
    [
        (sequence_ops, "no translation to ONNX: gru, sequence_conv"),
        (recurrence, "control flow"),
        (pairs_without_sequences, "fm_pairwise: it drops the sequences of column 'tags'"),
    ],
)
def test_what_onnx_cannot_hold_is_refused(tmp_path, logit_of, why):
    run, path = train_program(tmp_path, logit_of), tmp_path / "model.onnx"
    assert why in oarlock("export", run, "--out", path, "--format", "onnx", status=2).stderr
    assert not path.exists()


def test_a_gap_from_pandas_is_empty_and_an_id_outside_a_matrix_fails(tmp_path):
    (tmp_path / "rows.csv").write_text("y,user,code\n" + "1,,3\n0,a,4\n" * 50)
    model = ol.Model()
    rows = ol.ops.lookup_table_v2(
        model.parameter("matrix", (10, 2), bound=1), model.sparse_input("code", raw=True)
    )
    user = ol.embedding(model.sparse_input("user"), 2)
    model.output_logit(ol.dot(ol.sequence_pool(rows, "sum"), user))
    out = tmp_path / "out"
    ol.train(model, out=out, data={"train": tmp_path / "rows.csv", "label": "y"}, train=TRAIN)
    ol.export(out, tmp_path / "model.onnx", format="onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    gap = [{"user": float("nan"), "code": 3}]
    expected = ol.Predictor(out).predict(gap)
    assert expected[0] > 0.51
    assert session.run(None, encode(session, gap))[0][:, 0] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, encode(session, [{"user": "a", "code": 2**64 - 1}]))
