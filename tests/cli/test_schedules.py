"""The learning rates follow the schedule, and the weights follow the rates."""

import math

import pytest
from curves import curve
from small_fm import ADAGRAD, ADAM, SGD, STEPS, Reference, optimizers


def factors(warmup_steps=0, decay="none", decay_steps=STEPS, final_factor=None):
    final = (0.1 if decay == "exponential" else 0) if final_factor is None else final_factor

    def factor(step):
        if step <= warmup_steps:
            return step / warmup_steps
        done = min(1, (step - 1 - warmup_steps) / (decay_steps - warmup_steps))
        return {
            "none": 1,
            "linear": 1 - (1 - final) * done,
            "cosine": final + (1 - final) * (1 + math.cos(math.pi * done)) / 2,
            "exponential": final**done,
        }[decay]

    return factor


def settings_of(schedule):
    return {f"schedule__{key}": value for key, value in schedule.items()}


@pytest.mark.parametrize(
    "schedule",
    [
        {"warmup_steps": 8},
        {"decay": "linear"},
        {"decay": "cosine"},
        {"decay": "exponential"},
        {"warmup_steps": 4, "decay": "linear", "decay_steps": 12, "final_factor": 0.25},
        {"warmup_steps": 4, "decay": "cosine", "decay_steps": 12, "final_factor": 0.25},
        {"warmup_steps": 4, "decay": "exponential", "decay_steps": 30, "final_factor": 0.01},
    ],
    ids=str,
)
def test_each_schedule_matches_numpy(first, fm, schedule):
    factor = factors(**schedule)
    expected = Reference(first, ADAM, ADAGRAD, factor=factor)
    assert expected.differs_from(Reference(first, ADAM, ADAGRAD))
    fm.train(train__log_steps=1, **optimizers(ADAM, ADAGRAD), **settings_of(schedule))
    expected.check(fm)
    logged = dict(curve(fm, "train", "lr_factor"))
    assert logged == pytest.approx({step: factor(step) for step in range(1, STEPS + 1)}, abs=1e-6)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_stop_at_max_steps_does_not_move_the_schedule(first, fm, mode):
    schedule = {"warmup_steps": 3, "decay": "cosine"}
    settings = optimizers(SGD, SGD) | settings_of(schedule) | {"train__mode": mode}
    fm.train(train__max_steps=9, **settings)
    fm.train(pservers=2, **settings)
    Reference(first, SGD, SGD, factor=factors(**schedule)).check(fm)


def test_weight_decay_follows_the_schedule_and_decay_does_not(first, fm):
    schedule = {"warmup_steps": 5, "decay": "linear"}
    dense, sparse = SGD | {"weight_decay": 0.3}, SGD | {"weight_decay": 0.3, "decay": 0.05}
    fm.train(trainers=2, pservers=1, **optimizers(dense, sparse), **settings_of(schedule))
    Reference(first, dense, sparse, factor=factors(**schedule)).check(fm)


def test_the_decay_spans_all_epochs(fm):
    fm.train(train__epochs=3, schedule__decay="linear")
    factor = factors(decay="linear", decay_steps=3 * STEPS)
    expected = {step: factor(step) for step in range(10, 3 * STEPS + 1, 10)}
    assert dict(curve(fm, "train", "lr_factor")) == pytest.approx(expected, abs=1e-6)


def test_a_plateau_multiplies_the_schedule_from_the_next_step(first, fm):
    """No AUC can improve by 1, so the evaluations at steps 6, 9, 12, 15 and 18 are all misses."""
    schedule = {"decay": "linear", "final_factor": 0.5}
    plateau = {"plateau_factor": 0.5, "plateau_patience": 2}
    fm.train(
        data__eval="train.csv",
        evaluation="{every_steps: 3, min_delta: 1}",
        **optimizers(SGD, SGD),
        **settings_of(schedule | plateau),
    )

    def factor(step):
        return factors(**schedule)(step) * 0.5 ** ((step > 9) + (step > 15))

    Reference(first, SGD, SGD, factor=factor).check(fm)


def test_the_logged_loss_is_the_mean_since_the_last_line(first, fm):
    fm.train(trainers=2, train__log_steps=6, **optimizers(SGD, SGD))
    losses = Reference(first, SGD, SGD).losses
    windows = [(0, 6), (6, 12), (12, 18), (18, 20)]
    expected = {end: sum(losses[begin:end]) / (end - begin) for begin, end in windows}
    assert dict(curve(fm, "train", "loss")) == pytest.approx(expected, abs=1e-5)


def test_a_bad_schedule_is_refused_by_name(job):
    """tests/job/job_settings_test.cc has the other cases."""
    said = job.run(status=2, schedule__decay="cosin").stderr
    assert "schedule.decay" in said and "cosine" in said, said
