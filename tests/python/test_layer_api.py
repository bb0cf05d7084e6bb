"""Layers and operators against numpy, and what a model saves."""

import itertools
import operator

import numpy as np
import oarlock as ol
import pytest
from google.protobuf import text_format
from small_models import check_gradients, leaf, op_types, regression, run, var_names

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def positive(*shape):
    return np.random.default_rng(shape).uniform(1, 2, shape).astype(np.float32)


@pytest.mark.parametrize("apply", ARITHMETIC)
@pytest.mark.parametrize("shape", [(2, 3), (3,), (1, 3), (2, 1), (1,)])
def test_arithmetic_broadcasts_either_operand(apply, shape):
    model = ol.Model()
    feed = {"a": positive(2, 3), "b": positive(*shape) + 1}
    leaf(model, "a", (-1, 3))
    leaf(model, "b", [-1 if size == 2 else size for size in shape])
    for left, right in itertools.permutations("ab"):
        result = apply(model[left], model[right])
        np.testing.assert_allclose(
            run(model, result, **feed)[0], apply(feed[left], feed[right]), 1e-6
        )
        check_gradients(ol.mean(result), feed, "ab")


@pytest.mark.parametrize("apply", ARITHMETIC + COMPARISONS)
@pytest.mark.parametrize("other", [2, 0.5, np.float32(2), np.array([2.0])])
def test_numbers_and_arrays_go_on_either_side(apply, other):
    model, values = ol.Model(), np.array([[0.5, 2, 3]])
    x = model.input("x", (-1, 3))
    after, before = run(model, [apply(x, other), apply(other, x)], x=values)
    np.testing.assert_allclose(after, apply(values, other), 1e-6)
    np.testing.assert_allclose(before, apply(other, values), 1e-6)


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (lambda x: -x, lambda x: -x),
        (lambda x: abs(1.5 - x), lambda x: abs(1.5 - x)),
        (lambda x: x @ np.ones((4, 2)), lambda x: x @ np.ones((4, 2))),
        (
            lambda x: ~(x < 1.2) & (x < 1.6) | (x > 1.9),
            lambda x: ~(x < 1.2) & (x < 1.6) | (x > 1.9),
        ),
        (lambda x: ol.concat(ol.split(x, [1, 3])[::-1]), lambda x: np.roll(x, -1, 1)),
        (lambda x: ol.add_n([x, x, x]), lambda x: 3 * x),
        (lambda x: ol.reshape(x, [-1, 2]), lambda x: x.reshape(-1, 2)),
        (lambda x: ol.reduce_sum(x, 0), lambda x: x.sum(0)),
        (lambda x: ol.mean(x, 1, keepdims=True), lambda x: x.mean(1, keepdims=True)),
        (lambda x: ol.dot(x, x), lambda x: (x * x).sum(1, keepdims=True)),
        (lambda x: ol.fm_pairwise(x, 2), lambda x: (x[:, :2] * x[:, 2:]).sum(1, keepdims=True)),
        (lambda x: ol.clip(x, 1.2, 1.7), lambda x: x.clip(1.2, 1.7)),
        (lambda x: ol.sqrt(ol.log(x)), lambda x: np.sqrt(np.log(x))),
        (lambda x: ol.relu(ol.tanh(x - 1.5)), lambda x: np.tanh(x - 1.5).clip(0)),
        (lambda x: ol.softmax(x), lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (lambda x: ol.sigmoid(x) * (1 + ol.exp(-x)), np.ones_like),
    ],
)
def test_a_layer_matches_numpy(layer, expected):
    model, values = ol.Model(), positive(3, 4)
    (result,) = run(model, layer(model.input("x", (-1, 4))), x=values)
    assert result.shape == expected(values).shape
    np.testing.assert_allclose(result, expected(values), 1e-5, 1e-6)


def test_both_log_losses_agree():
    model = ol.Model()
    logit = model.input("x", (-1, 1))
    prediction, loss = model.output_logit(logit)
    losses = ol.log_loss(prediction, model.label(), epsilon=0)
    mean, each = run(model, [loss, losses], x=[[0], [2]], label=[[1], [0]])
    assert each.ravel() == pytest.approx([np.log(2), np.log(1 + np.exp(2))], rel=1e-5)
    assert mean.item() == pytest.approx(each.mean(), rel=1e-5)


def test_dense_gives_each_input_its_weights():
    model, feed = ol.Model(), {"a": positive(2, 3), "b": positive(2, 1)}
    out = ol.dense([model.input("a", (-1, 3)), model.input("b", (-1, 1))], 5, "tanh", name="fc")
    result, a, b, bias = run(model, [out, "fc.weight.a", "fc.weight.b", "fc.bias"], **feed)
    np.testing.assert_allclose(result, np.tanh(feed["a"] @ a + feed["b"] @ b + bias), atol=1e-6)
    assert 0.25 < abs(a).max() <= 0.5


def windows(images, size, stride):
    """[rows, channels, height, width, a window's height, its width]"""
    every = np.lib.stride_tricks.sliding_window_view(images, size, axis=(2, 3))
    return every[:, :, :: stride[0], :: stride[1]]


def test_conv2d_adds_each_filters_bias_before_its_activation():
    model, images = ol.Model(), positive(2, 3, 5, 6)
    x = model.input("x", (-1, 3, 5, 6))
    out = ol.conv2d(x, 4, (3, 2), "tanh", stride=(2, 1), padding=1, name="c")
    result, weight, bias = run(model, [out, "c.weight", "c.bias"], x=images)
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    sums = np.einsum("nchwij,fcij->nfhw", windows(padded, (3, 2), (2, 1)), weight)
    np.testing.assert_allclose(result, np.tanh(sums + bias[:, None, None]), atol=1e-5)
    assert 0.8 < abs(weight).max() * np.sqrt(3 * 3 * 2) <= 1


@pytest.mark.parametrize("pool", ["max", "mean"])
@pytest.mark.parametrize(("stride", "steps"), [(None, (2, 3)), (1, (1, 1))])
def test_pool2d_matches_numpy(pool, stride, steps):
    model, images = ol.Model(), positive(2, 3, 5, 6)
    out = ol.pool2d(model.input("x", (-1, 3, 5, 6)), (2, 3), pool, stride=stride)
    expected = getattr(windows(images, (2, 3), steps), pool)(axis=(4, 5))
    np.testing.assert_allclose(run(model, out, x=images)[0], expected, 1e-6)


def run_for_test(model, fetch, **feed):
    executor = ol.Executor()
    executor.run(model.startup)
    return executor.run(model.main.clone(for_test=True), feed, fetch.name)[0]


def test_dropout_scales_what_it_keeps_and_only_in_training():
    model, ones = ol.Model(), np.ones((100, 100))
    out = ol.dropout(model.input("x", (-1, 100)), 0.2)
    (result,) = run(model, out, x=ones)
    assert set(result.ravel()) == {0, 1.25} and result.mean() == pytest.approx(1, abs=0.02)
    assert (run_for_test(model, out, x=ones) == 1).all()


@pytest.mark.parametrize("shape", [(3,), (3, 2, 4)])
def test_batch_norm_standardizes_each_channel_by_the_batch_only_in_training(shape):
    model, values = ol.Model(), positive(6, *shape)
    out = ol.batch_norm(model.input("x", (-1, *shape)), epsilon=0.5)
    others = {"axis": (0, *range(2, values.ndim)), "keepdims": True}
    expected = (values - values.mean(**others)) / np.sqrt(values.var(**others) + 0.5)
    np.testing.assert_allclose(run(model, out, x=values)[0], expected, atol=1e-5)
    np.testing.assert_allclose(run_for_test(model, out, x=values), values / np.sqrt(1.5), 1e-6)


@pytest.mark.parametrize(
    ("layer", "shape", "cause"),
    [
        (lambda x: ol.dropout(x, 1), (-1, 3), "rate"),
        (ol.batch_norm, (-1,), "axis 1"),
        (lambda x: ol.conv2d(x, 2, 3), (-1, 9), "channels"),
        (lambda x: ol.conv2d(x, 2, 5), (-1, 1, 3, 3), "conv2d"),
        (lambda x: ol.conv2d(x, 2, 3, "rlu"), (-1, 1, 3, 3), "activation"),
        (lambda x: ol.pool2d(x, 2, "sum"), (-1, 1, 4, 4), "mean"),
    ],
)
def test_a_refused_layer_says_why_and_adds_nothing(layer, shape, cause):
    model = ol.Model()
    x = model.input("x", shape)
    before = str(model.main), str(model.startup)
    with pytest.raises(ol.InvalidArgumentError, match=cause):
        layer(x)
    assert (str(model.main), str(model.startup)) == before


def test_a_regressions_loss_is_its_weighted_mean_squared_error():
    model = ol.Model()
    outputs = model.output_value(model.input("x", (-1, 2)), model.weight())
    feed = {"x": [[1, 2], [3, -4]], "label": [[0, 0], [1, -5]], "weight": [[1], [3]]}
    prediction, loss = run(model, outputs, **feed)
    assert (prediction.tolist(), loss.item()) == (feed["x"], (1 + 4 + 3 * (4 + 1)) / 4)


def test_a_plain_parameter_can_serve_as_a_table():
    model = ol.Model()
    table = model.parameter("t", (3, 1), value=[[1], [2], [4]])
    rows = ol.embedding(model.input("ids", (-1,), "int64"), table)
    assert run(model, rows, ids=[2, 0])[0].tolist() == [[4], [1]]


def test_a_failed_layer_leaves_the_model_as_it_was():
    model = ol.Model()
    x = model.input("x", (-1, 3))
    before = str(model.main), str(model.startup)
    with pytest.raises(ValueError, match=r"matmul_v2.*4.*5, 1"):
        ol.dense(x, 4, lambda y: y @ model.parameter("p", (5, 1)), name="fc")
    with pytest.raises(ValueError, match="another model"):
        x + ol.Model().input("x", (-1, 3))
    with pytest.raises(TypeError, match="no value"):
        bool(x)
    assert (str(model.main), str(model.startup)) == before
    assert run(model, ol.dense(x, 4, name="fc"), x=positive(2, 3))[0].shape == (2, 4)
    with pytest.raises(ValueError, match="already has a variable"):
        ol.dense(x, 4, name="fc")


def test_a_saved_model_has_only_what_it_needs(tmp_path):
    model = ol.Model()
    with pytest.raises(ValueError, match="output_logit"):
        model.save(tmp_path)
    ol.dense(ol.embedding(model.sparse_input("unused"), 2), 1, name="idle")
    model.output_logit(ol.dense({"n": model.dense_input("b", "a")}, 1, name="fc"))
    model.main.append_backward("loss")
    model.save(tmp_path)
    main, startup = ol.load_model(tmp_path)
    assert main.feed_target_names() == ["dense.b", "dense.a", "label"]
    assert var_names(startup) == {"fc.weight.n", "fc.bias"}
    assert model.columns() == {"dense": ["b", "a"], "sparse": []}
    assert not any(type.endswith("_grad") for type in op_types(main))


@pytest.mark.parametrize("binary", [False, True])
def test_a_topology_has_only_what_its_outputs_depend_on(tmp_path, binary):
    model, file = regression(), tmp_path / "topology"
    gradient = model.main.append_backward("loss")["w"][0]
    ol.ops.sgd(model["w"], model[gradient], model.constant(0.1), ParamOut=model["w"])

    def dumped(outputs):
        ol.dump_topology(outputs, file, binary=binary)
        data = file.read_bytes()
        return ol.Program(data if binary else text_format.Parse(data, ol.ProgramDesc()))

    one = dumped(model["prediction"])
    assert op_types(one) == ["feed", "matmul_v2", "elementwise_add", "assign", "fetch"]
    both = dumped([model["prediction"], model["loss"].variable])
    assert both.fetch_target_names() == ["prediction", "loss"]
    assert not any(type == "sgd" or type.endswith("_grad") for type in op_types(both))
    with pytest.raises(ValueError, match="one program"):
        dumped([model["loss"], regression()["loss"]])
