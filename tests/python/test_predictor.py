"""Scoring in this process: exports, raw rows, tensors and scopes."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import oarlock as ol
import pytest
import yaml
from harness import CLICK_JOB, Job, click_rows, write_csv
from numpy.testing import assert_allclose, assert_array_equal
from small_models import op_types, python_command, regression

LINES = click_rows(200, seed=2)
ROWS = [dict(zip(["y", "n", "user", "item", "tags"], row.split(","), strict=True)) for row in LINES]
ROW = {"n": "3", "user": "17", "item": "1", "tags": "a|c"}
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def write_data(folder):
    write_csv(folder / "train.csv", click_rows(3000))
    write_csv(folder / "test.csv", LINES)


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    """A job with dense, hashed, raw and list columns, and its export."""
    folder = tmp_path_factory.mktemp("clicks")
    write_data(folder)
    (folder / "job.yaml").write_text(CLICK_JOB.replace("[user,", "[{name: user, raw: true},"))
    Job(folder / "job.yaml", folder / "out").train()
    ol.export(folder / "out", folder / "model")
    return folder


@pytest.fixture(scope="module")
def predictor(clicks):
    return ol.Predictor(clicks / "model")


@pytest.fixture
def linear():
    """The program of x @ w + b, and an executor that holds its parameters."""
    model, executor = regression(), ol.Executor()
    executor.run(model.startup)
    executor.scope["w"] = np.float32([[1], [2], [3]])
    return model.main.prune(["prediction"]), executor


def assert_predicts(scores, folder, tolerance=1e-6):
    expected = ol.predict(folder / "out", folder / "test.csv")
    assert expected.std() > 1e-2
    assert_allclose(np.ravel(scores), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("source", ["out", "model"])
def test_rows_columns_and_tensors_score_as_the_command_does(clicks, source):
    predictor = ol.Predictor(clicks / source)
    scores = predictor.predict(ROWS)
    assert (scores.dtype, scores.shape) == (np.float32, (200,))
    assert_predicts(scores, clicks)
    columns = {name.upper(): [row[name] for row in ROWS] for name in ROW}
    assert_array_equal(predictor.predict(columns), scores)
    (output,) = predictor.run(predictor.encode(ROWS))
    assert output.shape == (200, 1)
    assert_predicts(output, clicks)
    assert (predictor.step, predictor.id is None) == (30, source == "out")
    assert predictor.predict([]).shape == (0,)


def test_a_predictor_describes_its_model(predictor, clicks):
    (number,) = yaml.safe_load((clicks / "out/job.used.yaml").read_text())["data"]["dense"]
    assert sorted(predictor.inputs) == [
        ("dense", ol.DataType.FP32, (-1, len(number["boundaries"])), 0),
        ("sparse", ol.DataType.INT64, (-1, 2), 0),
        ("sparse.tags", ol.DataType.INT64, (-1,), 1),
    ]
    assert predictor.outputs == [("prediction", ol.DataType.FP32, (-1, 1), 0)]
    assert sorted(predictor.columns) == [
        ("item", "sparse", "", False),
        ("n", "dense", "", False),
        ("tags", "sparse", "|", False),
        ("user", "sparse", "", True),
    ]
    inputs = predictor.encode([ROW])
    edges = np.array(number["boundaries"], dtype=float)
    ramps = np.clip((3 - edges[:-1]) / np.diff(edges), 0, 1)
    shifts = (np.arange(len(ramps)) + 0.5) / len(ramps) - 1
    assert_allclose(inputs["dense"], [[*(ramps + shifts), 0]], atol=1e-6)
    assert inputs["sparse"][0, 1] == 17 and inputs["sparse.tags"].lengths == [2]


@pytest.mark.parametrize(
    ("column", "text", "values"),
    [
        ("item", "260", [260, 260.0, "260.0", b"260", " 260 ", np.int16(260), np.float32(260)]),
        ("item", "", [None, float("nan"), np.float32("nan"), b""]),
        ("item", "0.1", [0.1, np.float32(0.1)]),
        ("item", "é", ["é".encode()]),
        ("user", str(2**64 - 1), [2**64 - 1, np.uint64(2**64 - 1)]),
        ("user", "30000000", [3e7, np.float32(3e7)]),
        ("n", "-2.5e-7", [-2.5e-7]),
        ("n", "", [None, float("nan"), "NA"]),
        ("tags", "a|7", [["a", 7], (b"a", None, 7.0), np.array(["a", "7"])]),
        ("tags", "", [[], None, [None]]),
    ],
)
def test_a_typed_value_is_its_text(predictor, column, text, values):
    def encoded(value):
        inputs = predictor.encode([ROW | {column: value}])
        return [
            inputs["dense"].tolist(),
            inputs["sparse"].tolist(),
            inputs["sparse.tags"].data.tolist(),
        ]

    assert encoded(text) != encoded(ROW[column])
    for value in values:
        assert encoded(value) == encoded(text), value


@pytest.mark.parametrize(
    ("rows", "error", "words"),
    [
        ([ROW, {"n": 1}], ol.InvalidArgumentError, "row 1 has no column"),
        ([ROW | {"USER": 1}], ol.InvalidArgumentError, "row 0 has the column 'user' twice"),
        ([ROW | {"n": "many"}], ol.InvalidArgumentError, "'many' is not a finite number"),
        ([ROW | {"user": -1}], ol.InvalidArgumentError, "raw key '-1'"),
        ([ROW | {"item": [1, 2]}], TypeError, "row 0, column 'item', not list"),
        ([ROW | {"item": 1j}], TypeError, "not complex"),
        ([ROW | {"tags": [["a"]]}], TypeError, "column 'tags', not list"),
        ({name: [1] for name in ROW} | {"tags": []}, ol.InvalidArgumentError, "has 0 values"),
        (ROW, TypeError, r"one row is given as \[row\]"),
        ([["3", "17"]], TypeError, "a dict, not list"),
    ],
)
def test_bad_rows_are_refused(predictor, rows, error, words):
    with pytest.raises(error, match=words):
        predictor.predict(rows)


def test_inputs_of_other_types_and_layouts_are_converted(linear):
    program, executor = linear
    predictor = ol.Predictor(program=program, scope=executor.scope)
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for x in (X, X.tolist(), np.int32(X), X.astype(">f4"), np.asfortranarray(X), strided):
        assert predictor.run({"x": x})[0].tolist() == [[8.5], [26.5]]
    (output,) = predictor.run({"x": X})
    output += 1
    assert predictor.run({"x": X[:1]})[0].tolist() == [[8.5]] and output[0] == 9.5


def test_a_plain_run_makes_no_python_frame(predictor):
    inputs, events = predictor.encode([ROW]), []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        predictor.run(inputs)
    finally:
        sys.setprofile(None)
    assert events and "call" not in events


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"dens": [[1]]}, "no input 'dens'; the nearest is 'dense'"),
        ({"dense": None}, "dense"),
        ({"dense": np.zeros((1, 2), np.float32)}, "dense"),
        ({"dense": np.zeros((2, 1), np.float32)}, "dense|sparse"),
        ({"sparse": [[0.5, 1]]}, "cannot feed 'sparse'"),
        ({"sparse.tags": np.array([1, 2])}, "sparse.tags"),
        ({"sparse.tags": ol.LoDTensor([1, 2], [9])}, "sparse.tags"),
    ],
)
def test_bad_inputs_are_refused(predictor, change, words):
    inputs = predictor.encode([ROW]) | change
    with pytest.raises(ol.InvalidArgumentError, match=words):
        predictor.run({name: value for name, value in inputs.items() if value is not None})


def test_threads_share_a_predictor(clicks, predictor):
    def score(size):
        batches = [ROWS[start : start + size] for start in range(0, len(ROWS), size)]
        if size % 2:
            return np.concatenate([predictor.predict(batch) for batch in batches])
        return np.concatenate([predictor.run(predictor.encode(b))[0].ravel() for b in batches])

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(score, [1, 2, 7, 32, 99, 200] * 4))
    assert_predicts(results[0], clicks)
    assert_allclose(results, [results[0]] * len(results), rtol=0, atol=1e-6)


def test_files_bytes_and_scopes(linear, tmp_path):
    program, executor = linear
    files = {"program": tmp_path / "m.pdmodel", "parameters": tmp_path / "m.pdiparams"}
    files["program"].write_bytes(program.serialize_to_string())
    executor.save_parameters(program, files["parameters"])
    buffers = {name: file.read_bytes() for name, file in files.items()}

    scope = ol.Scope()
    with pytest.raises(ol.InvalidArgumentError, match="'w'"):
        ol.Predictor(program=program, parameters=buffers["parameters"][:-1], scope=scope)
    assert not scope
    sources = [{"path": tmp_path / "m"}, files, buffers, files | {"scope": scope}]
    predictors = [ol.Predictor(**source) for source in sources]
    assert sorted(scope) == ["b", "w"]
    scope["b"] = np.float32([100])
    assert ol.Predictor(program=program, scope=scope).run({"x": X})[0].tolist() == [[108], [126]]
    for each in predictors:
        assert each.run({"x": X})[0].tolist() == [[8.5], [26.5]]
        assert (each.id, each.step, each.columns) == (None, None, [])
    with pytest.raises(ol.InvalidArgumentError):
        predictors[0].predict([ROW])


def test_bad_sources_and_options_are_refused(clicks, linear):
    path = clicks / "model"
    for arguments in [
        {},
        {"scope": linear[1].scope},
        {"program": linear[0]},
        {"program": b"\xff"},
        {"path": path, "program": linear[0]},
        {"path": path, "device": "abacus"},
        {"path": path, "skip_passes": ["fuse_all"]},
    ]:
        with pytest.raises(ol.InvalidArgumentError):
            ol.Predictor(**arguments)
    with pytest.raises(TypeError, match="expected a Scope"):
        ol.Predictor(path, scope={})
    with pytest.raises(TypeError, match="never initialized"):
        ol.Predictor.__new__(ol.Predictor).run({})


def test_passes_are_listed_skipped_and_dumped(clicks, predictor, tmp_path):
    names = [each.name for each in ol.passes()]
    assert [each.name for each in predictor.passes] == names
    assert predictor.passes[names.index("fuse_dense")].changed
    assert predictor.passes[-1].ops == len(op_types(predictor.program))
    assert "fused_dense" in op_types(predictor.program)
    plain = ol.Predictor(clicks / "model", skip_passes=["fuse_dense"], dump_passes=tmp_path / "dot")
    assert "fused_dense" not in op_types(plain.program)
    assert_predicts(plain.predict(ROWS), clicks)
    assert any(file.read_text().startswith("digraph") for file in (tmp_path / "dot").iterdir())


def test_export_passes_its_options_on(clicks, predictor, tmp_path):
    model = tmp_path / "model"
    ol.export(clicks / "out", model, quantize="int8")
    small = ol.Predictor(model)
    assert small.id != predictor.id
    assert_predicts(small.predict(ROWS), clicks, tolerance=5e-3)
    with pytest.raises(ol.InvalidArgumentError, match="overwrite"):
        ol.export(clicks / "out", model)
    ol.export(clicks / "out", model, overwrite=True)
    assert ol.Predictor(model).id == predictor.id
    ol.export(model, tmp_path / "model.onnx", format="onnx")
    assert (tmp_path / "model.onnx").is_file()


def recurrent_model():
    """Each of its feeds of keys is looked up in two tables."""
    model = ol.Model()
    user, tags = model.sparse_input("user"), model.sparse_input("tags", split="|")
    rnn = ol.DynamicRNN(ol.embedding(tags, 4, pool=None))
    with rnn.step() as tag:
        state = rnn.memory(4)
        new = ol.dense([tag, state], 4, "tanh")
        rnn.update(state, new)
        rnn.output(new)
    inputs = [ol.sequence_pool(rnn.outputs[0], "last"), ol.embedding(tags, 3)]
    inputs += [ol.embedding(user, 4), ol.embedding(user, 2), model.dense_input("n")]
    model.output_logit(ol.dense(inputs, 1))
    return model


def test_a_recurrent_model_from_python_is_served(tmp_path):
    write_data(tmp_path)
    data, steps = {"train": tmp_path / "train.csv", "label": "y"}, {"epochs": 1, "batch_size": 100}
    ol.train(recurrent_model(), out=tmp_path / "out", data=data, train=steps, device="cpu")
    ol.export(tmp_path / "out", tmp_path / "model")
    predictor = ol.Predictor(tmp_path / "model")
    assert_predicts(predictor.predict(ROWS), tmp_path)
    assert_predicts([predictor.run(predictor.encode([row]))[0] for row in ROWS], tmp_path)


def test_an_output_keeps_its_lod():
    model = ol.Model()
    doubled = model.input("x", (-1, 3), lod_level=1) * 2
    predictor = ol.Predictor(program=model.main.prune([doubled]), scope=ol.Scope())
    (output,) = predictor.run({"x": ol.LoDTensor(X, [0, 2])})
    assert output.lengths == [0, 2]
    assert_array_equal(output.data, X * 2)


def test_an_emulated_gpu_scores_alike(clicks, monkeypatch):
    back_end = ol.paths.LIBRARIES / "liboarlock_cuda_emulated.so"
    if not back_end.exists():
        pytest.skip("the CUDA back end was not built")
    code = """if True:
        import json, sys, oarlock as ol
        predictor, rows = ol.Predictor(sys.argv[1], device="cuda"), json.load(sys.stdin)
        assert "cuda_emulated" in open("/proc/self/maps").read()
        (output,) = predictor.run(predictor.encode(rows))
        print(json.dumps([predictor.predict(rows).tolist(), output.tolist()]))
    """
    monkeypatch.setenv("OARLOCK_CUDA_MODULE", os.fspath(back_end))
    command = python_command("-c", code, clicks / "model")
    for scores in json.loads(subprocess.check_output(**command, input=json.dumps(ROWS))):
        assert_predicts(scores, clicks, tolerance=1e-5)


def test_the_module_needs_no_grpc_or_onnx():
    libraries = subprocess.check_output(["ldd", Path(ol._core.__file__)], text=True)
    assert "protobuf" in libraries and "grpc" not in libraries and "onnx" not in libraries
