"""data.eval_time: the latest rows are held out, evaluated, and then trained."""

import datetime as dt
import random

import pytest
from harness import oarlock, stored_values
from small_jobs import figures, job_of, save

START = dt.datetime(2026, 3, 1)


def log(is_sorted=False):
    """The shop `new` opens in the last fifth."""
    rng = random.Random(1)
    rows = []
    for hour in range(600):
        shop = "new" if hour >= 480 and hour % 2 else f"s{rng.randrange(6)}"
        at = START + dt.timedelta(hours=hour)
        rows.append(
            {"y": int(rng.random() < 0.2 + 0.6 * (shop < "s3")), "at": at, "shop": shop, "id": hour}
        )
    return rows if is_sorted else rng.sample(rows, len(rows))


def split_job(folder, rows, **data):
    settings = {"sparse": ["shop"], "eval_fraction": 0.2, "eval_time": "at"} | data
    return job_of(folder, rows, sections={"train": {"epochs": 3, "batch_size": 40}}, **settings)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_latest_rows_are_scored_before_they_are_trained(tmp_path, is_sorted):
    job = split_job(tmp_path, log(is_sorted))
    summary = job.train()
    assert (summary["rows_trained"], summary["steps"], summary["table_rows"]) == (1800, 45, 7)
    assert summary["latest_rows"]["rows"] == summary["eval"]["rows"] == 120
    earlier = job_of(tmp_path, log(True)[:480], "earlier", sparse=["shop"]).train()
    before = f"{job.out}@before-latest-rows"
    assert (
        sum(value.key is not None for value in stored_values(before)) == earlier["table_rows"] == 6
    )
    latest = save(tmp_path / "latest.csv", log(True)[480:])
    assert figures(before, latest)["logloss"] == pytest.approx(summary["eval"]["logloss"])
    assert figures(job.out, latest)["logloss"] < summary["eval"]["logloss"]


@pytest.mark.parametrize("pause", [20, 36, 40])
def test_a_pause_changes_no_bit(tmp_path, pause):
    job = split_job(tmp_path, log())
    whole = job.at("whole").train(schedule__decay="linear")
    job.train(schedule__decay="linear", train__max_steps=pause)
    for _ in range(2):
        resumed = job.train(schedule__decay="linear", pservers=1)
        assert [resumed[key] for key in ("model_digest", "eval")] == [
            whole["model_digest"],
            whole["eval"],
        ]


def test_more_epochs_need_a_rewind(tmp_path):
    job = split_job(tmp_path, log())
    job.train()
    assert "@before-latest-rows" in job.run(train__epochs=5, status=2).stderr
    oarlock("rewind", f"{job.out}@before-latest-rows")
    longer = job.at("longer").train(train__epochs=5)
    assert job.train(train__epochs=5)["model_digest"] == longer["model_digest"]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_early_stopping_goes_on_from_the_best_model(tmp_path, mode):
    job = split_job(tmp_path, log(), sparse=["shop", "id"])
    settings = {"evaluation__patience": 2, "evaluation__metric": "logloss", "train__mode": mode}
    summary = job.train(train__epochs=50, optimizer__sparse__lr=1, pservers=1, **settings)
    first_step, best_step = summary["latest_rows"]["first_step"], summary["best_step"]
    assert summary["stopped_early"] and best_step == first_step - 2 * 12
    assert summary["steps"] == first_step + best_step // 12 * 3

    def rows(model):
        return {each.key: each.weights for each in stored_values(model) if each.feature == "id"}

    # The rows of the earlier ids are those that the best model had.
    if mode == "sync":
        best = job.at("best")
        best.train(train__epochs=50, optimizer__sparse__lr=1, train__max_steps=best_step)
        assert len(rows(best.out)) == 480 and rows(best.out).items() <= rows(job.out).items()


def test_statistics_leave_the_latest_rows_out(tmp_path):
    job = split_job(tmp_path, log(), dense=[{"name": "id", "transform": "standardize"}])
    job.train()
    assert "mean: [239.5" in (job.out / "job.used.yaml").read_text().replace("239.4999", "239.5")


def test_equal_times_stay_together(tmp_path):
    rows = [row | {"at": f"2026-03-0{1 + row['id'] // 150}"} for row in log()]
    assert split_job(tmp_path, rows).train()["eval"]["rows"] == 150


def test_a_split_that_leaves_few_rows_to_train_is_refused(tmp_path):
    rows = [row | {"at": f"2026-03-0{1 + (row['id'] > 20)}"} for row in log()]
    assert "% would be held out" in split_job(tmp_path, rows).run(status=2).stderr


@pytest.mark.parametrize(
    ("at", "settings", "cause"),
    [
        ("2026-03-01", {}, "does not hold two different times"),
        ("soon", {}, "'soon' is not a time"),
        ("03/04/2026", {}, "the day or the month first"),
        (None, {"data__order": "by_partition"}, "not for data.order: by_partition"),
        (None, {"data__eval_from": 5}, "no row is earlier"),
        (None, {"schedule__decay": "linear", "schedule__decay_steps": 30}, "learning rate of 0"),
    ],
)
def test_a_split_that_cannot_be_made(tmp_path, at, settings, cause):
    rows = [row | {"at": at or row["at"]} for row in log()]
    assert cause in split_job(tmp_path, rows).run(status=2, **settings).stderr
