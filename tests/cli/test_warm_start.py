"""train.init_from: what a job takes from its parent, also when its features have changed."""

import json
import os
import random
import shutil
import signal

import days
import pytest
from days import DAYS, entries
from freezing import freeze
from harness import oarlock, pids, stored_values, write_csv

# All that counts steps or epochs.
COUNTING = {
    "model__dropout": 0.2,
    "optimizer__sparse": "{type: adam, lr: 0.01, decay: 0.001}",
    "schedule": "{warmup_steps: 20, decay: cosine, decay_steps: 500, final_factor: 0.1}",
    "train__epochs": 2,
}


def chain(week, train_day=lambda job, day, **settings: job.train(**settings), **settings):
    parent = None
    for day in range(len(DAYS)):
        job = week.at(f"day{day}")
        start = {"train__init_from": parent} if parent else {}
        summary = train_day(job, day, data__train=entries(day), **start, **settings)
        if parent:
            assert summary["parent"]["job_dir"] == str(parent)
            shutil.rmtree(parent)
        parent = job.out
    return summary


def train_with_kill(job, role, step, **settings):
    """The victim is frozen first, so that the job cannot end before the kill."""
    launcher = job.spawn("train", *job.arguments(**settings))
    victim = pids(job.await_step(step))[role, 0]
    freeze(victim)
    os.kill(victim, signal.SIGKILL)
    assert launcher.wait(timeout=120) == 0
    assert [recovery["role"] for recovery in job.summary()["recoveries"]] == [role]
    return job.summary()


@pytest.mark.parametrize(
    "settings",
    [{}, COUNTING, {"data__eval": "[]", "data__eval_fraction": 0.1, "train__batch_size": "null"}],
)
def test_seven_chained_days_give_the_model_of_one_run(week, settings):
    whole = week.train(pservers=3, **settings)
    last = chain(week, **settings)
    assert last["model_digest"] == whole["model_digest"]
    assert last["eval"] == whole["eval"]
    assert last["parent"]["lifetime_steps"] + last["steps"] == whole["steps"]
    assert last["partitions"][0]["auc"] == whole["partitions"][6]["auc"]
    exports = [week.out.with_name(name) for name in ("whole.model", "last.model")]
    for job, out in zip((week, week.at("day6")), exports, strict=True):
        oarlock("export", job.out, "--out", out)
    test = week.file.parent / "test.csv"
    assert (
        oarlock("predict", exports[0], test).stdout == oarlock("predict", exports[1], test).stdout
    )


def test_days_that_are_plain_jobs_chain_alike(week):
    assert chain(week, data__order="shuffled")["model_digest"] == week.train()["model_digest"]


def test_kills_on_the_way_change_neither_the_chain_nor_the_one_run(week):
    victims = {1: "trainer", 3: "master", 5: "pserver"}
    for day in victims:  # These must last until their kill.
        days.write_day(week, day, days.rows_of(day, rows=6000))
    settings = {**COUNTING, "train__batch_size": 16, "train__exact": "true", "train__lanes": 2}
    spread = {"trainers": 2, "pservers": 2, "checkpoint__every_steps": 200}
    expected = week.at("calm").train(**settings)
    killed = train_with_kill(week, "pserver", 1000, **settings, **spread)
    assert killed["model_digest"] == expected["model_digest"]
    assert killed["partitions"] == expected["partitions"]

    def train_day(job, day, **own):
        role = victims.get(day)
        return train_with_kill(job, role, 1, **own, **spread) if role else job.train(**own)

    assert chain(week, train_day, **settings)["model_digest"] == expected["model_digest"]


def test_a_job_outlives_its_parent_and_warns_by_its_parents_days(week):
    parent = week.at("parent")
    before = parent.train(data__train=entries(0, 1, 2))
    days.write_day(week, 3, days.with_cell(days.rows_of(3), 3, ""))
    own = {
        "data__train": entries(3),
        "train__init_from": f"parent@{DAYS[2]}",
        "data__accept": DAYS[3],
    }
    whole = week.at("whole").train(**own)
    assert f"partition {DAYS[3]}: the missing rate of 'item' is 100%" in "".join(whole["warnings"])
    assert week.train(train__max_steps=0, **own)["model_digest"] == before["model_digest"]
    shutil.rmtree(parent.out)
    week.run(train__max_steps=5, **own)
    assert "train.init_from was" in week.run(status=2, train__init_from="whole").stderr
    summary = week.train(data__train=entries(3))
    assert summary["model_digest"] == whole["model_digest"]
    assert summary["parent"]["model_digest"] == before["model_digest"]
    assert str(parent.out) in oarlock("inspect", week.out).stdout


def states(out):
    lines = oarlock("inspect", out, "--values").stdout.splitlines()
    return {number for line in lines for number in line.split("\t")[4].split()}


def weights(out, of_tables):
    return sorted(value for value in stored_values(out) if (value.key is not None) == of_tables)


def test_each_part_can_be_reset(week):
    settings = {"data__order": "shuffled", "schedule__warmup_steps": 100, "train__log_steps": 1}
    parent, fresh = week.at("parent"), week.at("fresh")
    steps = parent.train(data__train=entries(0), **settings)["steps"]
    fresh.run(data__train=entries(1), train__max_steps=0, **settings)

    def child(reset, max_steps=0):
        job = week.at(f"child-{reset}-{max_steps}")
        own = {"train__init_from": "parent", "train__reset": f"[{reset}]"}
        job.run(data__train=entries(1), train__max_steps=max_steps, **own, **settings)
        return job.out

    def recipe(out):
        return next(line for line in (out / "job.used.yaml").open() if "stddev: [" in line)

    def first_factor(out):
        return json.loads((out / "metrics.jsonl").read_text().splitlines()[0])["lr_factor"]

    for reset, dense, tables in [
        ("optimizer", parent, parent),
        ("dense", fresh, parent),
        ("tables", parent, fresh),
        ("weights", fresh, fresh),
    ]:
        out = child(reset)
        assert weights(out, False) == weights(dense.out, False), reset
        assert weights(out, True) == weights(tables.out, True), reset
    assert len(states(child("optimizer"))) == 2 < len(states(child("")))
    assert recipe(child("")) == recipe(parent.out) != recipe(fresh.out)
    assert recipe(child("statistics")) == recipe(fresh.out)
    assert first_factor(child("", 1)) == pytest.approx((steps + 1) / 100)
    assert first_factor(child("schedule", 1)) == pytest.approx(1 / 100)


@pytest.fixture
def wide(job):
    """The job's files, with columns that carry a signal and that its features leave out."""
    rng = random.Random(3)
    for name in ("train.csv", "test.csv"):
        lines = (job.file.parent / name).read_text().splitlines()[1:]
        for i, line in enumerate(lines):
            hint, number = (int(line[0]) if rng.random() < 0.8 else rng.randrange(2) for _ in "ab")
            lines[i] += f",h{hint}{rng.randrange(5)},{3 * number + rng.randrange(2)}"
        write_csv(job.file.parent / name, lines, "y,n,user,item,tags,kind,age")
    return job


def predictions(job, *flags):
    printed = oarlock("predict", job.out, job.file.parent / "test.csv", *flags).stdout
    return list(map(float, printed.split()))


SPARSE = '[user, item, {name: tags, split: "|"}, %s]'
ADDED = {
    "sparse": {"data__sparse": SPARSE % "kind"},
    "dense": {"data__dense": "[age, n]"},
    "own table": {"data__sparse": SPARSE % "{name: kind, dim: 3}", "data__dense": "[n, age]"},
}


@pytest.mark.parametrize("added", ADDED)
@pytest.mark.parametrize("model", ["deepfm", "dcn_v2"])
def test_a_new_feature_starts_with_no_effect_and_then_gains(wide, model, added):
    settings = {"model__type": model, "train__epochs": 2, "optimizer__dense__lr": 0.003}
    parent = wide.at("parent")
    parent.run(**settings)
    settings["train__init_from"] = "parent"
    told = wide.run(pservers=2, train__max_steps=0, **ADDED[added], **settings).stderr
    assert "features kept: item, n, tags, user\n" in told
    assert f"features added: {'kind' if added == 'sparse' else 'age'}" in told
    assert predictions(wide) == pytest.approx(predictions(parent), abs=1e-6)
    gained = wide.train(**ADDED[added], **settings)["eval"]["auc"]
    assert gained > wide.at("same").train(**settings)["eval"]["auc"] + 0.1


@pytest.mark.parametrize("model", ["lr", "fm", "dnn", "wide_deep", "dlrm", "din", "mmoe"])
def test_the_other_models_take_new_features_too(wide, model):
    history = '[user, item, {name: tags, split: "|", share: item}%s]'
    settings = {"model__type": model, "optimizer__dense__type": "rowwise_adagrad"}
    if model in ("dnn", "mmoe"):
        settings |= {"model__batch_norm": "true", "train__lanes": 2}
    parent = wide.at("parent")
    parent.run(data__sparse=history % "", **settings)
    more = {"data__sparse": history % ", kind", "data__dense": "[n, age]"}
    wide.run(train__init_from="parent", train__max_steps=0, **more, **settings)
    assert predictions(wide) == pytest.approx(predictions(parent), abs=1e-6)


@pytest.mark.parametrize("model", ["deepfm", "dcn_v2", "dlrm"])
def test_a_dropped_feature_leaves_as_if_its_keys_were_unseen(wide, model):
    parent = wide.at("parent")
    parent.run(model__type=model, checkpoint__every_steps=3, **ADDED["sparse"])
    # Another feature takes its place, so every shape stays.
    settings = {"data__sparse": SPARSE % "{name: zone, column: age}", "model__type": model}
    told = wide.run(train__init_from="parent", train__max_steps=0, **settings).stderr
    assert "features added: zone\nfeatures dropped: kind\n" in told
    assert weights(wide.out, True) == [
        value for value in weights(parent.out, True) if value.feature != "kind"
    ]
    test = wide.file.parent / "test.csv"
    header, *lines = test.read_text().splitlines()
    write_csv(test, days.with_cell(lines, 5, "unseen"), header)
    unseen = predictions(parent, "--cold-start")
    assert predictions(wide) == pytest.approx(unseen, abs=1e-6)


def test_rows_follow_their_feature_to_other_optimizers_and_modes(wide):
    parent = wide.at("parent")
    parent.run(optimizer__sparse__decay=0.01)
    own = "[{name: user, frozen: true}, {name: item, optimizer: {type: adam}}, %s]"
    own %= '{name: tags, split: "|"}'
    settings = {"data__sparse": own, "optimizer__dense__type": "sgd", "train__mode": "async"}
    settings["optimizer__sparse__decay"] = 0
    wide.run(pservers=2, train__init_from="parent", train__max_steps=0, **settings)
    assert predictions(wide) == pytest.approx(predictions(parent), abs=1e-6)
    assert wide.train(pservers=2, **settings)["rows_trained"] == 10007


def test_a_parent_that_does_not_fit_is_refused_with_the_cause(job):
    job.at("parent").run(train__max_steps=5)
    for settings, told in [
        ({"train__init_from": "nowhere"}, "holds no checkpoint"),
        ({"train__init_from": "out"}, "own folder"),
        ({"train__init_from": "parent@4"}, "it has the steps 0, 5"),
        ({"model__hidden": "[9, 8]"}, "train.reset: [dense]"),
        ({"model__type": "wide_deep"}, "the parent is deepfm"),
        ({"model__embedding_dim": 5, "train__reset": "dense"}, "train.reset: [tables]"),
        ({"train__reset": "all"}, "train.reset must be weights, dense, tables"),
    ]:
        assert told in job.run(status=2, **{"train__init_from": "parent", **settings}).stderr
    job.run(train__init_from="parent", model__type="wide_deep", train__reset="dense")
    part = next((job.at("parent").out / "checkpoints/parts").glob("*-step5-tables0"))
    part.write_bytes(part.read_bytes()[:-4] + b"junk")
    assert part.name in job.at("third").run(status=1, train__init_from="parent").stderr
