"""Clipping, penalties and decay do what docs/guides/training.md says, and keep the promises."""

import json
import os
import signal

import numpy as np
import pytest
import small_fm
from curves import curve, steps_of
from everything_on import EVERYTHING, SHORT
from harness import oarlock, pids
from small_fm import ADAGRAD, ADAM, SGD, Reference, optimizers
from test_elastic import EXACT, stop
from test_gpu import assert_close
from test_same_model import model

ALL_FOUR = {"clip_norm": 0.03, "weight_decay": 0.3, "l2": 0.05, "decay": 0.05}


@pytest.mark.parametrize("base", [SGD, ADAGRAD, ADAM], ids=lambda base: base["type"])
@pytest.mark.parametrize(
    ("dense", "sparse"),
    [
        # Some steps' and some rows' gradients are above these norms, and some below.
        ({"clip_norm": 0.15}, {}),
        ({}, {"clip_norm": 0.02}),
        ({"weight_decay": 0.3}, {}),
        ({}, {"weight_decay": 0.3}),
        ({"l2": 0.2}, {}),
        ({}, {"l2": 0.05}),
        ({}, {"decay": 0.05}),
    ],
    ids=str,
)
def test_each_setting_alone_matches_numpy(first, fm, base, dense, sparse):
    expected = Reference(first, base | dense, base | sparse)
    assert expected.differs_from(Reference(first, base, base))
    fm.train(**optimizers(base | dense, base | sparse))
    expected.check(fm)


@pytest.mark.parametrize(
    "layout",
    [{}, {"trainers": 3, "pservers": 2}, {"pservers": 2, "train__mode": "async"}],
    ids=["alone", "cluster", "async"],
)
def test_all_settings_together_match_numpy_across_a_resume(first, fm, layout):
    dense = SGD | {"clip_norm": 0.15, "weight_decay": 0.3, "l2": 0.2}
    sparse = ADAGRAD | ALL_FOUR
    fm.train(train__max_steps=7, **optimizers(dense, sparse), **layout)
    fm.train(**optimizers(dense, sparse), **layout)
    Reference(first, dense, sparse).check(fm)


def test_a_features_own_optimizer_regularizes_only_its_table(fm):
    def features(optimizer):
        item = {"name": "item", "raw": True, "optimizer": optimizer}
        return json.dumps([{"name": "user", "raw": True}, item])

    still = fm.at("still")
    still.train(optimizer__dense__lr=0, optimizer__sparse__lr=0, data__sparse=features({"lr": 0}))
    first = small_fm.table_of(still.out)
    fm.train(data__sparse=features(ALL_FOUR), **optimizers(SGD, ADAGRAD))
    expected = Reference(first, SGD, ADAGRAD, item=ADAGRAD | ALL_FOUR)
    assert expected.differs_from(Reference(first, SGD, ADAGRAD | ALL_FOUR))
    expected.check(fm)


def test_a_checkpoint_keeps_each_raw_row_with_the_step_of_its_last_update(first, fm):
    sparse = SGD | {"decay": 0.05}
    fm.train(pservers=2, checkpoint__every_steps=3, **optimizers(SGD, sparse))
    expected = Reference(first, SGD, sparse).table
    assert len({row.last_step for row in expected.values()}) > 10
    for line in oarlock("inspect", fm.out, "--values").stdout.splitlines():
        _, _, key, weights, state = line.split("\t")
        if key:
            row = expected.pop(int(key))
            stored = np.array(weights.split(), float)
            np.testing.assert_allclose(stored, row.after_last_update, atol=1e-5)
            assert state.split() == ["0", str(row.last_step - 1)]  # In two halves, from 0.
    assert not expected


def test_an_export_holds_decayed_rows(first, fm, tmp_path):
    sparse = ADAGRAD | {"decay": 0.05}
    fm.train(pservers=2, checkpoint__every_steps=3, **optimizers(SGD, sparse))
    oarlock("export", fm.out, "--out", tmp_path / "model")
    served = small_fm.predictions(tmp_path / "model", fm)
    np.testing.assert_array_equal(served, small_fm.predictions(fm.out, fm))
    np.testing.assert_allclose(served, Reference(first, SGD, sparse).predictions(), atol=1e-5)


def test_reading_a_decayed_table_changes_nothing(fm):
    settings = optimizers(SGD, ADAGRAD | {"decay": 0.05})
    reads = {"data__eval": "train.csv", "evaluation__every_steps": 3}
    assert model(fm.at("read").train(**settings, **reads)) == model(fm.train(**settings))


def test_a_bad_setting_is_refused_by_name(job):
    """tests/job/job_settings_test.cc has the other cases."""
    said = job.run(status=2, optimizer__dense__decay=0.1).stderr
    assert "optimizer.dense" in said and "decay" in said, said


def test_a_resume_refuses_another_decay(fm):
    fm.train(train__max_steps=5, optimizer__sparse__decay=0.25)
    said = fm.run(status=2, optimizer__sparse__decay=0.5).stderr
    assert all(word in said for word in ("optimizer.sparse.decay", "0.25", "0.5")), said


# The AUC never improves by min_delta, so the first evaluation stays the best, and every later one
# lowers the rates. The digest then shows all of the training only where keep_best is off.
LONG = {"train__epochs": 100}


def history(job):
    return curve(job, "train", "lr_factor"), curve(job, "eval", "auc")


def test_with_everything_on_pservers_and_resumes_change_no_bit(job):
    whole = job.at("whole")
    expected = whole.train(trainers=2, **LONG, **EVERYTHING)
    assert (expected["steps"], expected["stopped_early"]) == (125, True)
    # At an evaluation, between two, and between a miss and the plateau that it counts towards.
    for pservers, steps in [(1, 25), (3, 40), (0, 60), (2, "null")]:
        summary = job.train(
            trainers=2, pservers=pservers, train__max_steps=steps, **LONG, **EVERYTHING
        )
    assert (model(summary), summary["eval"]) == (model(expected), expected["eval"])


def test_with_everything_on_a_kill_of_each_role_changes_no_bit(job):
    settings = EVERYTHING | {"evaluation__patience": 100000, "schedule__plateau_factor": 0.99}
    launcher = job.start(trainers=2, pservers=2, **settings)
    victims = [("trainer", 1), ("pserver", 0), ("master", 0)]
    for place in victims:
        victim = pids(job.await_step(job.await_step(1)["step"] + 60))[place]
        os.kill(victim, signal.SIGKILL)
        job.await_status(lambda status, old=victim, at=place: pids(status).get(at, old) != old)
    stopped, _ = stop(job, launcher)
    assert [(entry["role"], entry["index"]) for entry in stopped["recoveries"]] == victims
    rest = {"trainers": 2, "train__epochs": 100000, "train__max_steps": stopped["steps"] + 60}
    whole = job.at("whole")
    assert model(job.train(**rest, **settings)) == model(whole.train(**rest, **settings))
    assert curve(job, "eval", "auc") == curve(whole, "eval", "auc")


def test_with_everything_on_exact_gives_one_digest_on_any_trainers_and_threads(job):
    first, *others = (job.at(f"on{number}") for number in range(3))
    expected = first.train(**LONG, **EXACT, **EVERYTHING)
    for other, (trainers, threads) in zip(others, [(1, 3), (3, 2)], strict=True):
        got = other.train(trainers=trainers, threads=threads, **LONG, **EXACT, **EVERYTHING)
        assert model(got) == model(expected)
        assert history(other) == history(first)


# With momentum, a difference in rounding stays as small as it is.


def test_with_everything_on_trainers_and_threads_change_only_rounding(job):
    job.train(**SHORT)
    job.at("three").train(trainers=3, threads=2, **SHORT)
    assert_close(job, job.at("three"))


def test_with_everything_on_one_async_trainer_gives_the_bits_of_sync(job):
    expected = job.at("sync").train(**LONG, **EVERYTHING)
    assert model(job.train(pservers=2, train__mode="async", **LONG, **EVERYTHING)) == model(
        expected
    )


def test_with_everything_on_several_async_trainers_learn_and_stop_early(job):
    summary = job.train(trainers=3, pservers=2, train__mode="async", **LONG, **EVERYTHING)
    assert summary["stopped_early"] and len(steps_of(job, "eval")) == 5
    assert summary["eval"]["auc"] > 0.68


@pytest.mark.parametrize("setting", ["dropout: 0.2", "input_dropout: 0.2", "batch_norm: true"])
def test_dropout_and_batch_norm_change_training_but_serve_each_row_alone(job, setting):
    short = {"train__max_steps": 20, "train__lanes": 2}
    plain = job.at("plain").train(**short)
    key, value = setting.split(": ")
    assert job.train(**short, **{f"model__{key}": value})["last_loss"] != plain["last_loss"]
    header, *rows = job.file.with_name("test.csv").read_text().splitlines()
    few = job.file.with_name("few.csv")
    few.write_text("\n".join([header, *[rows[7]] * 5]))
    among_others = oarlock("predict", job.out, job.file.with_name("test.csv")).stdout.split()[7]
    alone = [float(line) for line in oarlock("predict", job.out, few).stdout.split()]
    assert alone == pytest.approx([float(among_others)] * 5, abs=1e-6)
