"""The C API scores as the program does."""

import contextlib
import ctypes
import functools
import multiprocessing
import os
import re
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import yaml
from c_api import DEFINED, LIBRARY, PROTOTYPES, Api, ApiError
from harness import CLICK_JOB, Job, base_rate, click_rows, oarlock, stored_values, write_csv
from marks import needs_c_library
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

pytestmark = needs_c_library

COLUMNS = ["y", "n", "user", "item", "tags"]
LINES = click_rows(300, seed=2)
ROWS = [line.split(",") for line in LINES]


def call_undecorated(name, fixtures):
    globals()[name].__wrapped__(**fixtures)


def in_own_process(test):
    """This one may have the Python package, beside which the library cannot be loaded."""

    @functools.wraps(test)
    def start(**fixtures):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(call_undecorated, test.__name__, fixtures).result()

    return start


def train_and_export(folder, **settings):
    write_csv(folder / "train.csv", click_rows(3000))
    write_csv(folder / "test.csv", LINES)
    (folder / "job.yaml").write_text(CLICK_JOB)
    Job(folder / "job.yaml", folder / "out").train(**settings)
    oarlock("export", folder / "out", "--out", folder / "model")
    return folder


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    return train_and_export(tmp_path_factory.mktemp("clicks"))


@pytest.fixture(scope="module")
def no_tables(tmp_path_factory):
    return train_and_export(tmp_path_factory.mktemp("dense"), model__type="lr", data__sparse="[]")


def assert_predicts(scores, folder, source="out", tolerance=1e-6):
    expected = np.array(
        oarlock("predict", folder / source, folder / "test.csv").stdout.split(), float
    )
    assert expected.std() > 100 * tolerance
    assert_allclose(np.ravel(scores), expected, rtol=0, atol=tolerance)


@contextlib.contextmanager
def refused(words, code="INVALID_ARGUMENT"):
    try:
        yield
    except ApiError as error:
        assert code is None or error.args[0] == DEFINED[code], error
        assert re.search(words, error.args[1]), error
    else:
        raise AssertionError(f"no error said {words!r}")


@in_own_process
def test_the_job_its_export_and_the_c_api_agree(clicks):
    api = Api()
    for source in ("out", "model"):
        predictor = api.open(set_path=[clicks / source])
        scores = api.score_rows(predictor, COLUMNS, ROWS)
        assert_predicts(scores, clicks, "out")
        assert_predicts(scores, clicks, "model")
        assert_predicts(api.score_tensors(predictor, api.encoded(predictor, COLUMNS, ROWS)), clicks)
        assert_equal(api.model_step(predictor), 30)
        assert_equal(bool(api.model_id(predictor)), source == "model")
        api.predictor_free(predictor)


@in_own_process
def test_a_model_describes_itself(clicks):
    api = Api()
    assert_equal(api.api_version(), DEFINED["API_VERSION"])
    assert api.version() in oarlock("--version").stdout
    predictor = api.open(set_path=[clicks / "model"])
    assert api.model_id(predictor) in oarlock("inspect", clicks / "model").stdout
    (number,) = yaml.safe_load((clicks / "out/job.used.yaml").read_text())["data"]["dense"]
    inputs = {
        "dense": ("float32", [-1, len(number["boundaries"])], 0),
        "sparse": ("int64", [-1, 2], 0),
        "sparse.tags": ("int64", [-1], 1),
    }
    assert_equal(api.infos(predictor, "input"), inputs)
    assert_equal(api.infos(predictor, "output"), {"prediction": ("float32", [-1, 1], 0)})
    columns = {
        api.column_name(predictor, i): (
            api.column_kind(predictor, i),
            api.column_split(predictor, i),
        )
        for i in range(api.column_count(predictor))
    }
    dense, sparse = (DEFINED["DENSE"], ""), (DEFINED["SPARSE"], "")
    assert_equal(columns, {"n": dense, "user": sparse, "item": sparse, "tags": (sparse[0], "|")})
    assert api.input(predictor, 3) is api.output(predictor, 1) is None
    assert api.column_name(predictor, 4) is None


@in_own_process
def test_cells_may_have_lengths_or_be_null(clicks):
    api = Api()
    predictor = api.open(set_path=[clicks / "model"])
    expected = api.score_rows(predictor, COLUMNS[1:], [["3", "17", "1", ""]])
    lengths = np.array([5, 1, 2, 1], np.uintp)
    cells = [[None, "123", "170", "39"]]
    assert_array_equal(
        api.score_rows(predictor, ["TAGS", "Item", "user", "n"], cells, lengths), expected
    )
    assert_equal(api.score_rows(predictor, COLUMNS, []).size, 0)


@in_own_process
def test_threads_share_a_predictor(clicks):
    api = Api()
    predictor = api.open(set_path=[clicks / "model"])

    def score(size):
        batches = [ROWS[start : start + size] for start in range(0, len(ROWS), size)]
        return np.concatenate([api.score_rows(predictor, COLUMNS, batch) for batch in batches])

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(score, [1, 2, 7, 32, 100, 300] * 4))
    assert_predicts(results[0], clicks)
    assert_allclose(results, [results[0]] * len(results), rtol=0, atol=1e-6)


@in_own_process
def test_every_way_of_loading(no_tables):
    api = Api()
    files = [no_tables / "model" / name for name in ("model.pdmodel", "model.pdiparams")]
    program, parameters = (file.read_bytes() for file in files)
    dense = api.encoded(api.open(set_path=[no_tables / "model"]), COLUMNS, ROWS)["dense"]

    def score(predictor):
        (name,) = api.infos(predictor, "input")
        return api.score_tensors(predictor, {name: dense})

    scope = api.make("scope_new")
    with refused("."):
        api.open(set_files=[files[0], None], set_scope=[scope])
    for settings in [
        {"set_files": files},
        {"set_buffers": [program, len(program), parameters, len(parameters)]},
        {"set_files": files, "set_scope": [scope]},
        {"set_buffers": [program, len(program), None, 0], "set_scope": [scope]},
    ]:
        predictor = api.open(**settings)
        assert_predicts(score(predictor), no_tables)
    assert_equal((api.model_id(predictor), api.model_step(predictor)), ("", -1))
    assert_equal(api.column_count(predictor), 0)
    with refused("."):
        api.score_rows(predictor, COLUMNS, ROWS)

    names = {value.variable for value in stored_values(no_tables / "out")}
    zeros = api.make("tensors_new")
    for name in names:
        api.write(zeros, name, np.zeros_like(api.read(api.scope_find(scope, name))[0]))
        api.scope_set(scope, name, api.tensors_find(zeros, name))
    zeroed = api.open(set_files=[files[0], None], set_scope=[scope])
    api.scope_free(scope)
    assert_allclose(score(zeroed), base_rate(no_tables / "out"), rtol=1e-6)
    assert_predicts(score(predictor), no_tables)
    with refused("|".join(map(re.escape, names))):
        api.open(set_buffers=[program, len(program), parameters, len(parameters) - 1])


@in_own_process
def test_passes_can_be_skipped_and_dumped(clicks, tmp_path):
    api = Api()

    def dump(folder, **settings):
        predictor = api.open(set_path=[clicks / "model"], set_dump_folder=[folder], **settings)
        assert_predicts(api.score_rows(predictor, COLUMNS, ROWS), clicks)
        return "".join(file.read_text() for file in folder.iterdir())

    assert "fused_dense" in dump(tmp_path / "all")
    assert "fused_dense" not in dump(tmp_path / "fewer", skip_pass=["fuse_dense"])


@in_own_process
def test_errors_name_their_cause(clicks):
    api, path = Api(), [clicks / "model"]
    for words, settings in {
        ".": {},
        "absent": {"set_path": [clicks / "absent"]},
        "abacus": {"set_path": path, "set_device": ["abacus"]},
        "fuse_all": {"set_path": path, "skip_pass": ["fuse_all"]},
    }.items():
        with refused(words):
            api.open(**settings)

    predictor = api.open(set_path=path)
    with refused("tags"):
        api.score_rows(predictor, COLUMNS[:-1], [ROWS[0][:-1]])
    with refused("many"):
        api.score_rows(predictor, COLUMNS, [ROWS[0], ["0", "many", "1", "1", "a"]])
    with refused("column 1 is null"):
        api.score_rows(predictor, ["n", None], [])
    with refused("there cannot be"):
        api.predict(predictor, COLUMNS, 5, ROWS[0], None, 2**63, np.empty(1, np.float32))

    inputs = api.encoded(predictor, COLUMNS, ROWS[:2])
    with refused("dense"):
        api.score_tensors(predictor, inputs | {"dense": (np.zeros((2, 1), np.int64), [])})
    with refused("sparse.tags"):
        api.score_tensors(predictor, inputs | {"sparse.tags": (np.zeros(2, np.int64), [[0, 1, 9]])})

    tensors, shape = api.make("tensors_new"), np.array([2, 3], np.int64)
    with refused("takes 24 bytes, not 8"):
        api.tensors_set(tensors, "x", DEFINED["FP32"], shape, 2, shape, 8)
    with refused("negative"):
        api.tensors_set(tensors, "x", DEFINED["FP32"], np.array([-1], np.int64), 1, None, 0)
    with refused("0 is not a type"):
        api.tensors_set(tensors, "x", 0, shape, 2, shape, 8)
    with refused("has not been set"):
        api.tensors_add_lod(tensors, "x", shape, 2)


@in_own_process
def test_every_function_takes_null_pointers(clicks):
    api = Api()
    predictor, tensors = api.open(set_path=[clicks / "model"]), api.make("tensors_new")
    api.write(tensors, "x", np.zeros(1, np.float32))
    handles = {
        "OarlockPredictor*": predictor,
        "OarlockTensors*": tensors,
        "OarlockOptions*": api.make("options_new"),
        "OarlockScope*": api.make("scope_new"),
    }
    for name, (result, parameters) in PROTOTYPES.items():
        nulls = [None if "*" in words[-1] else 1 for words in parameters]
        calls = [nulls] if nulls else []
        # The first handle is valid, and all other pointers are still null.
        if None in nulls[1:] and name != "options_set_scope":
            calls.append([handles[parameters[0][-1]], *nulls[1:]])
        for arguments in calls:
            if result == "OarlockError*":
                with refused("is null"):
                    getattr(api, name)(*arguments)
            else:
                assert not getattr(api, name)(*arguments), name


@in_own_process
def load_back_end_from(clicks, tmp_path):
    os.environ.pop("OARLOCK_CUDA_MODULE", None)
    os.chdir(tmp_path)
    ctypes.CDLL("./libcuda.so.1")
    api = Api(f"moved/{LIBRARY.name}")
    os.chdir(clicks)
    settings = {"set_path": ["model"], "set_device": ["cuda"]}
    back_end = tmp_path / "moved/liboarlock_cuda.so"
    with refused(re.escape(str(back_end)), code=None):
        api.open(**settings)
    shutil.copy(LIBRARY.with_name("liboarlock_cuda_emulated.so"), back_end)
    assert_predicts(api.score_rows(api.open(**settings), COLUMNS, ROWS), clicks, tolerance=1e-5)


def test_the_cuda_back_end_is_found_beside_the_library(clicks, tmp_path):
    if not LIBRARY.with_name("liboarlock_cuda_emulated.so").exists():
        pytest.skip("the CUDA back end was not built")
    (tmp_path / "moved").mkdir()
    shutil.copy(LIBRARY, tmp_path / "moved")
    # An empty library stands for the driver, which the emulated back end never calls.
    driver = ["cc", "-shared", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1", "-xc", os.devnull]
    subprocess.run(driver, cwd=tmp_path, check=True)
    load_back_end_from(clicks=clicks, tmp_path=tmp_path.resolve())


def test_the_library_exports_only_its_header_and_needs_no_grpc_or_onnx():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    exported = set(re.findall(r"^\w+ [^A] ([^@\n]+)", symbols, re.MULTILINE))
    assert exported == {f"oarlock_{name}" for name in PROTOTYPES}
    dynamic = subprocess.check_output(["readelf", "--dynamic", LIBRARY], text=True)
    assert re.search(r"\(SONAME\).*\[liboarlock\.so\.1\]", dynamic)
    assert not re.search(r"\(NEEDED\).*(grpc|gpr|gloo|onnx)", dynamic)
