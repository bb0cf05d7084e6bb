"""Each built-in network, with all that it can be given, in ONNX Runtime."""

import numpy as np
import oarlock as ol
import pytest
from recipes import EVERYTHING, assert_close, make_job, predicted, shop_rows
from test_onnx import assert_agrees, encode, history, to_onnx, train_program

ROWS = shop_rows(60, seed=2, items=30)
REGULARIZED = {"model__dropout": 0.2, "model__input_dropout": 0.1, "model__batch_norm": "true"}


def assert_onnx_agrees(folder, data, **settings):
    job = make_job(folder / "job", shop_rows(400), data)
    job.train(train__lanes=2, optimizer__dense__lr=0.02, **settings)
    expected, session = predicted(job.out, ROWS), to_onnx(job.out)
    assert_close(session.run(None, encode(session, ROWS))[0], expected, 1e-5)
    for count in (0, 1):
        (found,) = session.run(None, encode(session, ROWS[:count]))
        assert found.shape == expected[:count].shape
        np.testing.assert_allclose(found, expected[:count], rtol=0, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, REGULARIZED], ids=["plain", "regularized"])
@pytest.mark.parametrize("kind", ["dnn", "wide_deep", "deepfm", "dcn_v2", "dlrm", "din", "mmoe"])
def test_networks_agree(tmp_path, kind, settings):
    assert_onnx_agrees(tmp_path, EVERYTHING, model__type=kind, **settings)


@pytest.mark.parametrize("objective", [["regression"], ["binary", "regression"]], ids=str)
def test_regressions_agree(tmp_path, objective):
    data = {"label": EVERYTHING["label"][: len(objective)], "objective": objective}
    assert_onnx_agrees(tmp_path, data | {"dense": ["price"], "sparse": ["item"]})


def test_attention_over_a_column_with_one_value_agrees(tmp_path):
    def logit_of(model):
        rows = ol.embedding(model.sparse_input("user"), 4, pool=None)
        query = ol.ops.sequence_expand(ol.sequence_pool(history(model), "sum"), rows)
        shares = ol.ops.sequence_softmax(ol.dense(query * rows, 1))
        return ol.dense(ol.sequence_pool(ol.ops.elementwise_mul(query, shares, axis=0), "sum"), 1)

    assert_agrees(train_program(tmp_path, logit_of))
