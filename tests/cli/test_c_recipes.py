"""The C API, on a model with several labels and every kind of feature."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import test_c_api
from c_api import DEFINED, Api
from harness import oarlock
from numpy.testing import assert_array_equal, assert_equal
from recipes import EVERYTHING, LABELS, assert_close, make_job, predicted, shop_rows
from test_c_api import refused

pytestmark = test_c_api.pytestmark

ROWS = shop_rows(100, seed=2, items=30)
COLUMNS = [column for column in ROWS[0] if column not in [*LABELS, "importance"]]
CELLS = [[row[column] for column in COLUMNS] for row in ROWS]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    job = make_job(tmp_path_factory.mktemp("recipe") / "job", shop_rows(400), EVERYTHING)
    job.train()
    oarlock("export", job.out, "--out", job.at("model").out)
    return job.out


def predict_labels(api, predictor, scores, capacity):
    cells = [cell for row in CELLS for cell in row]
    api.predict_labels(predictor, COLUMNS, len(COLUMNS), cells, None, len(CELLS), scores, capacity)


def scores_as_the_program_does(api, out):
    expected = predicted(out, ROWS)
    for source in (out, out.with_name("model")):
        predictor = api.open(set_path=[source])
        scores = np.empty((len(ROWS), 2), np.float32)
        predict_labels(api, predictor, scores, scores.size)
        assert_close(scores, expected)
        assert_array_equal(api.score_rows(predictor, COLUMNS, CELLS), scores[:, 0])
        assert_close(api.score_tensors(predictor, api.encoded(predictor, COLUMNS, CELLS)), expected)


def names_its_labels_and_the_files_columns(api, out):
    predictor = api.open(set_path=[out])
    assert_equal((api.label_count(predictor), api.label_count(None)), (2, 0))
    assert_equal([api.label_name(predictor, i) for i in range(3)], [*LABELS, None])
    found = sorted(
        (
            api.column_name(predictor, i),
            api.column_kind(predictor, i),
            api.column_split(predictor, i),
        )
        for i in range(api.column_count(predictor))
    )
    numbers = [("image", " "), *((name, "") for name in ["age", "views", *["price"] * 3])]
    categories = {"item": "", "code": "", "country": "", "history": "|", "tags": "|", "words": " "}
    expected = [(name, DEFINED["DENSE"], split) for name, split in numbers]
    expected += [(name, DEFINED["SPARSE"], split) for name, split in categories.items()]
    assert_equal(found, sorted(expected))


def writes_nothing_past_the_capacity(api, out):
    scores = np.full(200, -1, np.float32)
    with refused("200 predictions, but the capacity is 199"):
        predict_labels(api, api.open(set_path=[out]), scores, 199)
    assert_array_equal(scores, -1)


def with_api(check, out):
    check(Api(), out)


@pytest.mark.parametrize(
    "check",
    [
        scores_as_the_program_does,
        names_its_labels_and_the_files_columns,
        writes_nothing_past_the_capacity,
    ],
)
def test_the_library(check, out):
    # This process may have the Python package, beside which the library cannot be loaded.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(with_api, check, out).result()
