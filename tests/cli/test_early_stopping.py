"""Evaluation during training: when it happens, when it stops a job, and which model is kept."""

import json
import math

import pytest
from curves import curve, steps_of
from harness import click_rows, oarlock, stored_values, write_csv

EPOCH_STEPS = 10
# On so few rows the model improves for some epochs, and then overfits.
OVERFITTING = {
    "data__dense": "[{name: n, transform: log1p}]",
    "train__epochs": 60,
    "optimizer__dense": "{type: adam, lr: 0.005}",
    "optimizer__sparse": "{type: adagrad, lr: 0.02}",
}


@pytest.fixture
def job(job):
    write_csv(job.file.with_name("train.csv"), click_rows(EPOCH_STEPS * 100))
    return job


def misses(job, metric="auc", min_delta=0):
    """By step: how many evaluations in a row have not improved on the best."""
    best, count, counts = -math.inf, 0, {}
    for step, value in curve(job, "eval", metric):
        score = value if metric.endswith("auc") else -value
        best, count = (score, 0) if score > best + min_delta else (best, count + 1)
        counts[step] = count
    return counts


def served(model, job):
    return oarlock("predict", model, job.file.with_name("test.csv")).stdout


@pytest.mark.parametrize(
    ("evaluation", "steps"),
    [
        ("{}", [50]),
        ("{every_epochs: 2}", [20, 40, 50]),
        ("{every_steps: 15}", [15, 30, 45, 50]),
        ("{every_steps: 25}", [25, 50]),
        ("{keep_best: true}", [10, 20, 30, 40, 50]),
    ],
)
def test_evaluations_come_when_asked_and_once_at_the_end(job, evaluation, steps):
    summary = job.train(train__epochs=5, evaluation=evaluation)
    assert steps_of(job, "eval") == steps
    assert (summary["steps"], summary["stopped_early"]) == (50, False)
    assert (summary["best_step"] is None) == ("keep_best" not in evaluation)


def test_an_evaluation_is_of_the_model_at_its_step_and_changes_nothing(job):
    summary = job.train(trainers=2, pservers=1, train__epochs=3, evaluation__every_steps=7)
    plain = job.at("plain")
    at_14 = plain.train(trainers=2, train__epochs=3, train__max_steps=14)["eval"]
    assert dict(curve(job, "eval", "logloss"))[14] == at_14["logloss"]
    assert plain.train(trainers=2, train__epochs=3)["model_digest"] == summary["model_digest"]


@pytest.mark.parametrize(
    ("metric", "min_delta", "more"),
    [
        ("auc", 0, {}),
        ("auc", 0.004, {}),
        ("logloss", 0, {}),
        ("group_auc", 0, {"data__group": "user"}),
        ("rmse", 0, {"data__objective": "regression"}),
    ],
)
def test_a_job_stops_when_its_patience_ends(job, metric, min_delta, more):
    evaluation = {"patience": 3, "min_delta": min_delta}
    if metric not in ("auc", "rmse"):  # Those are the defaults.
        evaluation["metric"] = metric
    summary = job.train(evaluation=json.dumps(evaluation), **OVERFITTING, **more)
    counts = misses(job, metric, min_delta)
    assert [step for step, count in counts.items() if count >= 3] == [summary["steps"]]
    assert (summary["state"], summary["stopped_early"]) == ("finished", True)
    assert summary["best_step"] == summary["steps"] - 3 * EPOCH_STEPS > EPOCH_STEPS
    assert summary["eval"][metric] == dict(curve(job, "eval", metric))[summary["best_step"]]


@pytest.mark.parametrize("pservers", [0, 2])
def test_every_command_uses_the_best_model_though_its_checkpoint_was_pruned(job, pservers):
    settings = OVERFITTING | {"optimizer__sparse__decay": 0.002, "model__batch_norm": "true"}
    pruning = {"checkpoint": "{every_steps: 2, keep: 1}", "evaluation__patience": 5}
    summary = job.train(pservers=pservers, **pruning, **settings)
    assert summary["best_step"] == summary["steps"] - 5 * EPOCH_STEPS
    best = job.at("best")
    expected = best.train(train__max_steps=summary["best_step"], **settings)
    assert (summary["model_digest"], summary["eval"]) == (
        expected["model_digest"],
        expected["eval"],
    )

    export, test_file = job.out.with_name("export"), job.file.with_name("test.csv")
    oarlock("export", job.out, "--out", export)
    assert served(job.out, job) == served(export, job) == served(best.out, job)
    scored = json.loads(oarlock("eval", job.out, test_file, "--json").stdout)
    assert scored == pytest.approx(expected["eval"], abs=1e-6)
    assert sorted(stored_values(job.out)) == sorted(stored_values(best.out))
    assert expected["model_digest"] in oarlock("inspect", job.out, "--verify").stdout


def test_the_files_of_models_that_are_no_longer_the_best_are_removed(job):
    settings = {"checkpoint__keep": 1, "evaluation": "{every_steps: 1, keep_best: true}"}
    job.train(train__max_steps=40, **settings, **OVERFITTING)
    assert list(misses(job).values()).count(0) > 10
    assert len(list(job.out.glob("checkpoints/parts/*-dense"))) <= 4


def test_without_keep_best_the_model_is_the_last(job):
    summary = job.train(evaluation="{patience: 2, keep_best: false}", **OVERFITTING)
    assert (summary["stopped_early"], summary["best_step"]) == (True, None)
    last = job.at("last").train(train__max_steps=summary["steps"], **OVERFITTING)
    assert (summary["model_digest"], summary["eval"]) == (last["model_digest"], last["eval"])


def test_a_last_model_between_two_evaluations_can_be_the_best(job):
    summary = job.train(train__max_steps=15, evaluation__keep_best="true", **OVERFITTING)
    assert (misses(job), summary["best_step"]) == ({10: 0, 15: 0}, 15)
    last = job.at("last")
    assert last.train(train__max_steps=15, **OVERFITTING)["model_digest"] == summary["model_digest"]
    assert served(job.out, job) == served(last.out, job)


OUTCOME = ("steps", "best_step", "stopped_early", "model_digest", "eval")


def outcome(summary):
    return {key: summary[key] for key in OUTCOME}


def test_a_stopped_job_stays_stopped_until_it_gets_more_patience(job):
    first = job.train(evaluation__patience=1, **OVERFITTING)
    assert outcome(job.train(evaluation__patience=1, **OVERFITTING)) == outcome(first)
    resumed = job.train(pservers=2, evaluation__patience=4, **OVERFITTING)
    whole = job.at("whole")
    assert outcome(resumed) == outcome(whole.train(evaluation__patience=4, **OVERFITTING))
    assert resumed["steps"] > first["steps"]
    assert curve(job, "eval", "auc") == curve(whole, "eval", "auc")


def test_an_evaluation_at_max_steps_does_not_count_against_a_resumed_job(job):
    settings = OVERFITTING | {"evaluation__patience": 3, "schedule__plateau_factor": 0.9}
    expected = job.at("whole").train(**settings)
    for steps in (expected["best_step"] - 1, expected["best_step"] + 5, expected["steps"] - 5):
        assert not job.train(train__max_steps=steps, **settings)["stopped_early"]
    assert outcome(job.train(**settings)) == outcome(expected)


@pytest.mark.parametrize("change", [{"evaluation__metric": "logloss"}, {"data__eval": "other.csv"}])
def test_another_metric_or_other_rows_count_anew_only_once_training_goes_on(job, change):
    write_csv(job.file.with_name("other.csv"), click_rows(2000, seed=3))
    first = job.train(evaluation__patience=3, **OVERFITTING)
    again = job.train(evaluation__patience=3, **OVERFITTING, **change)
    assert (again["steps"], again["model_digest"]) == (first["steps"], first["model_digest"])
    assert again["eval"] is None and "oarlock eval" in again["warnings"][0]
    resumed = job.train(evaluation__patience=4, **OVERFITTING, **change)
    assert resumed["best_step"] > first["steps"] and "counts as the first" in resumed["warnings"][0]
    assert resumed["steps"] == resumed["best_step"] + 4 * EPOCH_STEPS


def test_evaluation_files_are_known_by_their_rows(job):
    settings = OVERFITTING | {"evaluation__patience": 2, "data__eval": "moved.csv"}
    first = job.train(**settings | {"data__eval": "test.csv"})
    moved = job.file.with_name("test.csv").rename(job.file.with_name("moved.csv"))
    assert job.train(**settings)["eval"] == first["eval"]
    write_csv(moved, click_rows(2000, seed=3))
    assert job.train(**settings)["eval"] is None


def test_a_run_without_keep_best_sets_the_best_model_aside(job):
    first = job.train(evaluation__patience=2, **OVERFITTING)
    longer = {"train__max_steps": first["steps"] + 5, "checkpoint": "{every_steps: 1, keep: 1}"}
    plain = job.train(**OVERFITTING, **longer)
    assert plain["best_step"] is None and "keep_best is off" in plain["warnings"][0]
    assert job.train(evaluation__patience=2, **OVERFITTING)["model_digest"] == first["model_digest"]
    oarlock("inspect", job.out, "--verify")


def test_a_best_model_that_lacks_a_part_is_given_up_only_on_request(job):
    first = job.train(evaluation__patience=2, **OVERFITTING)
    (part,) = job.out.glob(f"checkpoints/parts/*-step{first['best_step']}-dense")
    part.unlink()
    assert part.name in job.run(status=1, evaluation__patience=3, **OVERFITTING).stderr
    aside = job.train(evaluation__patience=2, evaluation__keep_best="false", **OVERFITTING)
    assert "is given up" in aside["warnings"][0]
    assert job.train(evaluation__patience=3, **OVERFITTING)["best_step"] > first["steps"]
    assert served(job.out, job)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"schedule__warmup_steps": 11}, "never ends schedule.warmup_steps"),
        ({"evaluation__every_steps": 11}, "only at its end"),
        ({"schedule__decay": "cosine", "optimizer__sparse__type": "ftrl"}, "ftrl keeps its rate"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_warned_of(job, settings, words):
    (warning,) = job.train(**settings)["warnings"]
    assert words in warning


def test_the_rates_fall_only_after_enough_misses_in_a_row(job):
    schedule = "{plateau_factor: 0.5, plateau_patience: 2}"
    job.train(schedule=schedule, **OVERFITTING | {"train__epochs": 16})
    factor, expected = 1, {}
    for step, count in misses(job).items():
        expected[step] = factor
        factor *= 0.5 if count and count % 2 == 0 else 1
    assert dict(curve(job, "train", "lr_factor")) == expected
    assert expected[3 * EPOCH_STEPS] == 1 and factor <= 0.25


def test_held_out_rows_can_stop_a_job(job):
    held_out = {"data__eval": "null", "data__eval_fraction": 0.2, "evaluation__patience": 2}
    summary = job.train(trainers=2, **held_out, **OVERFITTING)
    assert (summary["stopped_early"], summary["eval"]["rows"]) == (True, 200)
    assert steps_of(job, "eval") == list(range(8, summary["steps"] + 1, 8))


def test_a_bad_setting_is_refused_by_name(job):
    """tests/job/job_settings_test.cc has the other cases."""
    said = job.run(status=2, evaluation__metric="accuracy").stderr
    assert "evaluation.metric" in said and "logloss" in said, said
