"""Jobs on models that were built in Python."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import oarlock as ol
import pytest
import python_model
from curves import curve
from harness import (
    CLICK_JOB,
    PATIENCE_SECONDS,
    ROOT,
    Job,
    auc,
    click_rows,
    is_alive,
    pids,
    stored_values,
    wait_for,
    write_csv,
)
from small_models import python_command

DATA = {"train": "train.csv", "eval": ["test.csv"], "label": "y"}
STEPS = {"epochs": 1, "batch_size": 100}


@pytest.fixture(autouse=True)
def click_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "train.csv", click_rows(10007))
    write_csv(tmp_path / "test.csv", click_rows(2000, seed=2))


def click_model(width=8, tags=lambda keys: ol.embedding(keys, 4)):
    model = ol.Model()
    inputs = [ol.embedding(model.sparse_input(name), 4) for name in ("user", "Item")]
    inputs += [tags(model.sparse_input("tags", split="|")), model.dense_input("n")]
    model.output_logit(ol.dense(ol.dense(inputs, width, "relu"), 1))
    return model


def train(model, out="out", **options):
    settings = {"data": DATA, "train": STEPS, "optimizer": {"dense": {"lr": 0.02}}}
    return ol.train(model, out=out, **{"device": "cpu", "threads": 1, **settings, **options})


def test_a_model_trains_on_a_cluster_and_predicts(capsys):
    summary = train(click_model(), trainers=2, pservers=2)
    assert (summary["state"], summary["rows_trained"]) == ("finished", 10007)
    assert summary["eval"]["auc"] > 0.7 and "2 pservers" in capsys.readouterr().err
    labels = [int(line[0]) for line in Path("test.csv").read_text().splitlines()[1:]]
    scores = ol.predict("out", "test.csv").tolist()
    assert auc(labels, scores) == pytest.approx(summary["eval"]["auc"], abs=1e-4)


def test_deepfm_from_layers_trains_to_the_built_ins_bits(tmp_path):
    job = tmp_path / "job.yaml"
    # Otherwise only the built-in model would get ramps, and start at the base rate.
    plain = CLICK_JOB.replace("dense: [n]", "dense: [{name: n, transform: log1p}]")
    job.write_text(plain + "optimizer: {sparse: {type: adagrad, lr: 0.05}}\n")
    model = python_model.deepfm(["n"], ["user", "item", "tags"], 4, [16, 8])
    built_in = Job(job, tmp_path / "built_in").train(trainers=2, pservers=2, train__seed=7)
    ours = ol.train(
        model, job, out="out", train={"seed": 7}, trainers=2, pservers=2, threads=1, device="cpu"
    )
    assert (ours["model_digest"], ours["eval"]) == (built_in["model_digest"], built_in["eval"])


def test_a_job_file_and_the_arguments_each_have_their_own_paths(tmp_path):
    job = tmp_path / "jobs/job.yaml"
    job.parent.mkdir()
    job.write_text("optimizer: {sparse: {lr: 0.1}}\ndata:\n  train: ../train.csv  # sparse: []\n")
    summary = train(click_model(), job=job, data={"eval": Path("test.csv"), "label": "y"})
    assert (summary["rows_trained"], summary["eval"]["rows"]) == (10007, 2000)
    assert 'split: "|"' in Path("out/job.used.yaml").read_text()


def test_one_feed_serves_two_tables():
    one = train(click_model(), "one")
    two = train(click_model(tags=lambda k: ol.embedding(k, 4) * ol.embedding(k, 4, "sum")), "two")
    assert two["table_rows"] - one["table_rows"] in (6, 7)  # Six tags, and perhaps the empty cell.


@pytest.mark.parametrize("joined", [False, True])
def test_a_program_takes_a_new_input_from_its_parent_with_no_effect(joined):
    def model_of(*names):
        model = ol.Model()
        inputs = [
            model.dense_input(name) if name == "n" else ol.embedding(model.sparse_input(name), 4)
            for name in names
        ]
        layer = ol.dense({"all": ol.concat(inputs)} if joined else inputs, 8, "relu")
        model.output_logit(ol.dense(layer, 1))
        return model

    before = train(model_of("user", "tags"), out="parent")["eval"]["auc"]
    wider, steps = model_of("item", "user", "n", "tags"), {**STEPS, "init_from": "parent"}
    train(wider, train={**steps, "max_steps": 0})
    expected = ol.predict("parent", "test.csv")
    np.testing.assert_allclose(ol.predict("out@0", "test.csv"), expected, rtol=0, atol=1e-6)
    assert train(wider, train=steps)["eval"]["auc"] > before + 0.01


def test_places_set_the_threads():
    model = click_model()
    model.places(3, "cpu")
    with pytest.raises(ValueError, match="threads"):
        train(model, threads=2)
    assert train(model, threads=3)["state"] == "finished"


def last_state_of_rnn(rows):
    rnn = ol.DynamicRNN(rows)
    with rnn.step() as row:
        state = rnn.memory(4)
        new = ol.dense([row, state], 4, "tanh")
        rnn.update(state, new)
        rnn.output(new)
    return ol.sequence_pool(rnn.outputs[0], "last")


@pytest.mark.parametrize(
    "encode",
    [
        last_state_of_rnn,
        lambda rows: ol.sequence_pool(ol.gru(rows, 4), "last"),
        lambda rows: ol.sequence_pool(ol.tanh(ol.sequence_conv(rows, 8, 2)), "max"),
    ],
)
def test_a_sequence_model_learns_an_order_that_pooling_cannot_see(encode):
    rng = np.random.default_rng(1)
    lists = ["c|" * rng.integers(3) + rng.choice(["a|b", "b|a"]) for _ in range(4000)]
    lines = [f"{int(items.endswith('a'))},{items}" for items in lists] + ["0,"] * 10
    write_csv(Path("order.csv"), lines, "y,items")
    model = ol.Model()
    rows = ol.embedding(model.sparse_input("items", split="|"), 4, pool=None)
    model.output_logit(ol.dense(encode(rows), 1))
    data = {"train": "order.csv", "eval": "order.csv", "label": "y"}
    steps = STEPS | {"epochs": 3}
    summary = train(model, data=data, train=steps, init_stddev=0.5, trainers=2, pservers=1)
    assert summary["eval"]["auc"] > 0.99


def regularized_model():
    model = ol.Model()
    inputs = [ol.embedding(model.sparse_input(name), 4) for name in ("user", "item")]
    hidden = ol.batch_norm(ol.dense([*inputs, model.dense_input("n")], 16))
    model.output_logit(ol.dense(ol.dropout(ol.relu(hidden), 0.25), 1))
    return model


def test_dropout_and_batch_norm_train_to_the_same_bits_on_any_trainers():
    steps = STEPS | {"lanes": 4, "exact": True}
    one = train(regularized_model(), "one", train=steps)
    three = train(regularized_model(), "three", train=steps, trainers=3, pservers=1)
    assert three["model_digest"] == one["model_digest"] and one["eval"]["auc"] > 0.68


def test_a_job_moves_the_running_statistics_towards_the_mean_of_its_lanes():
    # Unshuffled, each of the two lanes takes one 16-row shard in a step.
    values = np.random.default_rng(1).normal(size=(3, 2, 16)) * [[1], [4]] + [[0], [9]]
    write_csv(Path("x.csv"), [f"{int(x > 4)},{x}" for x in values.ravel()], "y,x")
    model = ol.Model()
    x = model.dense_input("x", transform="none")
    model.output_logit(ol.batch_norm(x, momentum=0.75, name="norm"))
    steps = {"epochs": 1, "batch_size": 32, "lanes": 2, "shuffle": False}
    train(model, data={"train": "x.csv", "label": "y"}, train=steps)
    mean, variance = 0, 1
    for lanes in values:
        mean = 0.75 * mean + 0.25 * lanes.mean()
        variance = 0.75 * variance + 0.25 * lanes.var(axis=1, ddof=1).mean()
    stored = {value.variable: value.weights[0] for value in stored_values("out")}
    assert (stored["norm.mean"], stored["norm.variance"]) == pytest.approx((mean, variance), 1e-5)
    logits = (values.ravel() - mean) / np.sqrt(variance + 1e-5) * stored["norm.scale"]
    expected = 1 / (1 + np.exp(-logits - stored["norm.bias"]))
    np.testing.assert_allclose(ol.predict("out", "x.csv"), expected, atol=1e-5)


def test_a_job_drops_its_share_of_a_tensor_anew_in_each_step():
    """The loss is 4 for a row that is kept and doubled, and 0 for one that is dropped."""
    write_csv(Path("ones.csv"), ["0,1"] * 400, "y,x")
    model = ol.Model()
    x = model.dense_input("x", transform="none") * model.parameter("one", (1,), value=1.0)
    model.output_value(ol.dropout(x, 0.5))
    steps = {"batch_size": 400, "epochs": 20, "log_steps": 1}
    data, still = {"train": "ones.csv", "label": "y"}, {"dense": {"lr": 0}}
    train(model, data=data, train=steps, optimizer=still)
    kept = [loss / 4 for _, loss in curve(Job(None, Path("out")), "train", "loss")]
    # The shares of independent rows spread by 0.025. If all 16 lanes had one mask, by 0.1.
    assert np.mean(kept) == pytest.approx(0.5, abs=0.02) and 0.01 < np.std(kept) < 0.05
    assert set(ol.predict("out", "ones.csv")) == {1}


def test_the_schedule_the_evaluation_and_the_trace_reach_the_job():
    evaluation = {"every_steps": 20, "patience": 1, "min_delta": 1}
    summary = train(click_model(), schedule={"warmup_steps": 80}, evaluation=evaluation, trace=True)
    assert (summary["steps"], summary["best_step"], summary["stopped_early"]) == (40, 20, True)
    assert curve(Job(None, Path("out")), "train", "lr_factor")[-1] == (40, 0.5)
    assert json.loads(Path("out/trace.json").read_text())["traceEvents"]


def test_the_model_replaces_all_of_a_job_files_built_in_one(tmp_path):
    proto = (ROOT / "proto/job.proto").read_text()
    fields = re.findall(r" (\w+) = \d+ \[", proto.split("message ModelConfig")[1].split("\n}")[0])
    section = {key: 1 for key in fields if key not in ("program", "init_stddev")}
    section["batch_norm"] = True
    assert {"type", "dropout", "towers"} <= section.keys()
    job = tmp_path / "job.yaml"
    job.write_text(json.dumps({"model": section | {"init_stddev": 0.5}}))
    expected = train(click_model(), "plain", init_stddev=0.5)
    assert train(click_model(), job=job)["model_digest"] == expected["model_digest"]


def test_a_regression_needs_no_objective_and_predicts_beyond_probabilities():
    x = np.random.default_rng(1).normal(size=2000)
    write_csv(Path("line.csv"), [f"{3 * each - 2},{each}" for each in x], "y,x")
    model = ol.Model()
    model.output_value(ol.dense(model.dense_input("x", transform="none"), 1))
    data = {"train": "line.csv", "eval": "line.csv", "label": "y"}
    summary = train(model, data=data, optimizer={"dense": {"type": "sgd", "lr": 0.3}}, trainers=2)
    assert summary["eval"]["rmse"] < 1e-3
    np.testing.assert_allclose(ol.predict("out", "line.csv"), 3 * x - 2, atol=1e-3)


def with_dropout_on_sequences(keys):
    return ol.sequence_pool(ol.dropout(ol.embedding(keys, 4, pool=None), 0.5), "sum")


def with_a_stray_input(keys):
    return ol.embedding(keys, 4) + keys.model.input("weight", (-1, 1))


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (lambda: click_model(tags=with_a_stray_input), {}, "'weight'"),
        (lambda: click_model(tags=with_dropout_on_sequences), {}, "dropout"),
        (click_model, {"schedule": {"decay": "sudden"}}, r"schedule\.decay"),
        (click_model, {"data": DATA | {"sparse": ["user", "item"]}}, "tags"),
        (click_model, {"train": {"epoch": 2}}, r"^settings.*the nearest is 'train\.epochs'"),
        (click_model, {"trainers": 0}, "trainers"),
    ],
)
def test_a_refused_job_says_why_and_leaves_nothing(model, options, cause):
    with pytest.raises(ol.InvalidArgumentError, match=cause):
        train(model(), **options)
    assert not Path("out").exists()


def test_a_resume_takes_the_same_program_and_refuses_another():
    whole = train(click_model(), "whole")
    train(click_model(), train=STEPS | {"max_steps": 30})
    with pytest.raises(ol.InvalidArgumentError, match="program"):
        train(click_model(width=9))
    assert len(list(Path("out/programs").iterdir())) == 1
    assert train(click_model(), pservers=1)["model_digest"] == whole["model_digest"]


ENDLESS_JOB = """
import json, signal, oarlock as ol
signal.signal(signal.SIGINT, signal.default_int_handler)
model = ol.Model()
model.output_logit(ol.embedding(model.sparse_input("user"), 1))
data, train = {"train": "train.csv", "label": "y"}, {"batch_size": 100, "epochs": 100000}
print(json.dumps(ol.train(model, out="out", data=data, train=train, pservers=1, device="cpu")))
"""


@pytest.fixture
def endless(tmp_path):
    """A Python that trains, once it has made a step, and its job's processes."""
    command = python_command("-c", ENDLESS_JOB)
    with subprocess.Popen(**command, stdout=subprocess.PIPE, process_group=0) as python:
        try:
            yield python, pids(Job(None, tmp_path / "out").await_step(1)).values()
        finally:
            python.kill()


def test_ctrl_c_stops_a_job_which_then_resumes(endless):
    python, members = endless
    os.killpg(python.pid, signal.SIGINT)
    summary = json.loads(python.communicate(timeout=PATIENCE_SECONDS)[0])
    assert summary["state"] == "stopped" and not any(map(is_alive, members))
    model = ol.Model()
    model.output_logit(ol.embedding(model.sparse_input("user"), 1))
    steps = STEPS | {"epochs": 100000, "max_steps": summary["steps"] + 5}
    resumed = train(model, train=steps, optimizer=None)
    assert (resumed["state"], resumed["steps"]) == ("finished", steps["max_steps"])


def test_a_job_saves_and_stops_when_python_is_killed(endless):
    python, members = endless
    python.kill()
    wait_for(lambda: Path("out/summary.json").exists() and not any(map(is_alive, members)))
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["state"] == "stopped" and summary["steps"] >= 1


def test_the_package_runs_the_command():
    done = subprocess.run(**python_command("-m", "oarlock", "--version"), capture_output=True)
    assert (done.returncode, done.stdout) == (0, f"oarlock {ol.__version__}\n")


def test_the_two_tower_example_learns_movielens(public_data):
    example = ROOT / "examples/two_towers.py"
    assert len(example.read_text().splitlines()) < 30
    command = python_command(example, public_data / "movielens", "out")
    done = subprocess.run(**command, capture_output=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.removeprefix("AUC ")) > 0.75
