"""A daily job trains each good row once, and stops before what would spoil its model."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from curves import curve
from days import (
    DAYS,
    LOOKS_WRONG,
    THREE_DAYS,
    digest_of,
    entries,
    rows_in,
    rows_of,
    with_cell,
    write_day,
)
from harness import OARLOCK, ROOT, Job, click_rows, oarlock, write_csv


def flipped(lines):
    return [f"{1 - int(line[0])}{line[1:]}" for line in lines]


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        (with_cell(rows_of(2), 0, "0"), "every label is 0"),
        (flipped(rows_of(2)), "as if its labels were flipped"),
        (with_cell(rows_of(2), 2, ""), "'user' has a value in 0%"),
        (rows_of(0), f"the same rows as {DAYS[0]}"),
        ([], "it has no rows"),
    ],
    ids=["one-class", "flipped", "missing", "repeated", "empty"],
)
def test_a_job_stops_before_a_wrong_day_and_takes_the_corrected_one(week, lines, told):
    whole = week.at("whole")
    whole.run(data__train=THREE_DAYS)
    write_day(week, 2, lines)
    said = week.run(status=LOOKS_WRONG, data__train=THREE_DAYS).stderr
    assert told in said and f"data.accept: {DAYS[2]}" in said
    assert digest_of(week.out) == digest_of(f"{whole.out}@{DAYS[1]}")
    write_day(week, 2, rows_of(2))
    assert week.train(data__train=THREE_DAYS)["model_digest"] == whole.summary()["model_digest"]


def test_a_wrong_day_stops_a_job_of_many_processes_until_it_is_accepted(week):
    write_day(week, 2, with_cell(rows_of(2), 0, "0"))
    week.run(status=LOOKS_WRONG, pservers=1)
    oarlock("wait", week.out, status=LOOKS_WRONG)
    summary = week.train(pservers=1, data__accept=DAYS[2])
    assert summary["rows_trained"] == rows_in(*range(7))


def test_a_job_for_one_day_is_compared_with_its_parent(week):
    week.run(data__train=entries(0, 1))
    write_day(week, 2, with_cell(rows_of(2), 0, "0"))
    child, settings = week.at("child"), {"data__train": entries(2), "train__init_from": week.out}
    child.run(status=LOOKS_WRONG, **settings)
    later = {"data__train": entries(3), "train__init_from": child.out}
    assert "has failed" in week.at("later").run(status=2, **later).stderr
    write_day(week, 2, rows_of(2))
    assert (
        child.train(**settings)["model_digest"]
        == (week.train(data__train=THREE_DAYS)["model_digest"])
    )


def test_small_and_quiet_days_stop_nothing(week):
    write_day(week, 2, with_cell(rows_of(2)[:12], 0, "0"))
    write_day(week, 3, [])
    assert week.train()["rows_trained"] == 12 + rows_in(0, 1, 4, 5, 6)


def test_a_day_that_is_sorted_by_label_is_not_judged_by_a_sample_of_one_class(week):
    lines = click_rows(40000, seed=3)
    ones = [line for line in lines if line[0] == "1"]
    for day in range(3):
        zeros = [line for line in lines if line[0] == "0"][day:]
        write_day(week, day, zeros + ones[day : day + 2])
    summary = week.train(data__train=THREE_DAYS, data__survey_rows=1, train__batch_size=1000)
    first = summary["partitions"][0]
    assert first["rows_surveyed"] == first["rows"] and first["label_rate"] > 0


def test_late_files_are_trained_once_under_the_name_of_their_day(week):
    week.run(data__train=entries(0, 1))
    late = [f"{line[:2]}1,late{row},1,a" for row, line in enumerate(rows_of(6)[:50])]
    write_csv(week.file.parent / "logs" / DAYS[0] / "c.csv", late)
    assert "c.csv" in week.run(data__train=THREE_DAYS).stderr
    summary = week.summary()
    names = [partition["name"] for partition in summary["partitions"]]
    assert names == [DAYS[0], DAYS[1], f"{DAYS[0]}+late", DAYS[2]]
    assert summary["rows_trained"] == rows_in(0, 1, 2) + len(late)
    assert week.train(data__train=THREE_DAYS)["model_digest"] == summary["model_digest"]


def test_late_files_use_up_no_patience(week):
    settings = {"evaluation": "{patience: 3, min_delta: 1}"}
    week.run(data__train=entries(0, 1), **settings)
    for day in range(2):
        write_csv(week.file.parent / "logs" / DAYS[day] / "late.csv", rows_of(5 + day)[:3])
    assert week.train(data__train=THREE_DAYS, **settings)["rows_trained"] == rows_in(0, 1, 2) + 6


def test_an_exclusion_holds_although_the_next_day_stops_the_job(week):
    for day in (1, 2):
        write_day(week, day, with_cell(rows_of(day), 0, "0"))
    week.run(status=LOOKS_WRONG)
    week.run(status=LOOKS_WRONG, data__exclude=entries(1))
    assert week.train(data__exclude=entries(2))["rows_trained"] == rows_in(0, 3, 4, 5, 6)


def test_another_parent_of_the_same_name_is_not_taken_for_a_moved_one(job):
    job.at("parent").run(train__max_steps=5)
    job.run(train__init_from="parent", train__max_steps=5)
    shutil.rmtree(job.at("parent").out)
    Job(job.file, job.out.with_name("other") / "parent").run(train__max_steps=9)
    assert "train.init_from was" in job.run(status=2, train__init_from="other/parent").stderr


def test_a_trained_day_may_be_compressed_but_not_rewritten(week):
    before = week.train(data__train=entries(0, 1))
    for path in week.file.parent.glob(f"logs/{DAYS[1]}/*.csv"):
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert week.train(data__train=entries(0, 1))["model_digest"] == before["model_digest"]
    write_day(week, 0, rows_of(5))
    said = week.run(status=LOOKS_WRONG, data__train=THREE_DAYS, data__accept=DAYS[0]).stderr
    assert f"data.accept: {DAYS[0]}:rewritten" in said
    summary = week.train(data__train=THREE_DAYS, data__exclude=entries(0))
    assert summary["rows_trained"] == rows_in(0, 1, 2)


def test_moved_and_respelt_days_are_not_trained_again_and_stay_excluded(week, tmp_path_factory):
    whole = week.at("whole").train(data__exclude=entries(1))
    week.run(data__exclude=entries(1), train__max_steps=40)
    home = tmp_path_factory.mktemp("elsewhere") / "copy"
    shutil.copytree(week.file.parent, home)
    shutil.rmtree(week.file.parent / "logs")
    moved = Job(home / week.file.name, home / week.out.name)
    moved.run(train__max_steps=60)
    summary = moved.train(data__train=json.dumps([f"logs/{day}/*.csv" for day in DAYS]))
    assert summary["model_digest"] == whole["model_digest"]
    assert summary["rows_trained"] == rows_in(0, 2, 3, 4, 5, 6)


def test_a_shuffled_job_resumes_after_a_move_with_its_data_and_its_parent(job, tmp_path_factory):
    job.at("parent").run(train__max_steps=5)
    write_csv(job.file.parent / "train2.csv", click_rows(500, seed=5))
    whole = job.at("whole").train(train__init_from="parent")
    job.run(train__init_from="parent", train__max_steps=30)
    home = Path(shutil.move(job.file.parent, tmp_path_factory.mktemp("elsewhere")))
    moved = Job(home / job.file.name, home / job.out.name)
    assert moved.train(train__init_from="parent")["model_digest"] == whole["model_digest"]


def test_a_shuffled_job_refuses_files_that_it_would_not_train(job):
    before = job.train()
    write_csv(job.file.parent / "train2.csv", click_rows(500, seed=5))
    assert "train2.csv" in job.run(status=2).stderr
    assert job.train(data__exclude="train2.csv")["model_digest"] == before["model_digest"]
    write_csv(job.file.parent / "other.csv", click_rows(500, seed=6))
    assert "other.csv" in job.run(status=2, data__train="other.csv").stderr


def test_an_evaluation_file_is_trained_only_if_both_lists_name_it(job):
    only_train = job.train()["model_digest"]
    assert job.at("glob").train(data__train="'*.csv'")["model_digest"] == only_train
    both = job.at("both").train(data__train="[train.csv, test.csv]")
    assert (both["rows_trained"], both["eval"]["rows"]) == (12007, 2000)
    assert (
        job.at("eval").train(data__train="train.csv", data__eval="'*.csv'")["eval"]["rows"] == 2000
    )


def test_each_job_of_a_chain_gets_the_whole_decay(job):
    settings = {"schedule__decay": "cosine", "train__log_steps": 1, "train__batch_size": 1000}
    job.run(**settings)
    child = job.at("child")
    child.run(train__init_from=job.out, **settings)
    factors = curve(child, "train", "lr_factor")
    assert factors[0] == (1, 1) and factors == curve(job, "train", "lr_factor")


def test_no_day_is_trained_at_a_rate_of_zero(week):
    said = week.run(status=2, schedule="{decay: linear, decay_steps: 20}").stderr
    assert f"partition {DAYS[2]} would be trained at a learning rate of 0" in said
    assert week.summary()["rows_trained"] == rows_in(0, 1)


def test_a_new_day_is_refused_once_early_stopping_has_ended_the_job(week):
    settings = {"evaluation": "{patience: 1, min_delta: 1}"}
    assert week.train(data__train=THREE_DAYS, **settings)["stopped_early"]
    week.run(data__train=THREE_DAYS, **settings)
    assert "evaluation.patience" in week.run(status=2, **settings).stderr
    assert week.train()["rows_trained"] == rows_in(*range(7))


def test_a_rewind_can_be_undone(week):
    last = week.train(data__train=THREE_DAYS)
    said = oarlock("rewind", f"{week.out}@{DAYS[0]}").stderr
    week.run(data__train=entries(0, 3, 4, 5, 6), checkpoint__keep=1)
    oarlock("rewind", f"{week.out}@before-rewind")
    assert "@before-rewind" in said and digest_of(week.out) == last["model_digest"]
    oarlock("inspect", week.out, "--verify")
    assert week.train()["model_digest"] == week.at("whole").train()["model_digest"]


def test_a_warning_is_printed_once_and_by_one_run(week):
    write_day(week, 1, rows_of(1) + ["broken"] * 90)
    settings = {"data__max_bad_rows": 100, "pservers": 1}
    assert week.run(data__train=entries(0, 1), **settings).stderr.count("rejected rows is") == 1
    assert "rejected rows is" not in week.run(**settings).stderr
    assert week.summary()["partitions"][1]["warnings"]


def test_a_model_with_wrong_probabilities_fails_the_gate_and_is_not_built_on(week):
    """The script is that of deploy/daily.yaml."""
    home = week.file.parent
    script = (ROOT / "deploy/daily.yaml").read_text().split("- |\n")[1].split("resources:")[0]
    script = script.replace("cd /data", "").replace("date -u -d yesterday +%F", "echo $DAY")

    def night(day):
        write_csv(home / "holdout" / DAYS[day], click_rows(4000, seed=9))
        path = f"{Path(OARLOCK).parent}:/usr/bin:/bin"
        variables = {"PATH": path, "FIRST_DAY": DAYS[0], "DAY": DAYS[day], "SLICES": "site"}
        lines = (home / "holdout" / DAYS[day]).read_text().splitlines()
        write_csv(home / "holdout" / DAYS[day], [f"{x},a" for x in lines[1:]], f"{lines[0]},site")
        return subprocess.run(["sh", "-euc", script], cwd=home, env=variables).returncode

    (home / "holdout").mkdir()
    week.file.write_text(
        week.file.read_text().replace("100}", "100, exact: true}")
        + "optimizer: {dense: {lr: 0.02}}\n"
    )
    assert night(1) == 0
    shipped = oarlock("predict", home / "model", home / "test.csv").stdout
    # Half of the clicks are lost. That is too mild to stop the job, and leaves the ranking good.
    lines = click_rows(20000, seed=4)
    write_day(week, 2, [x for row, x in enumerate(lines) if x[0] == "0" or row % 2])
    assert night(2) == 3
    failed = digest_of(home / "run")
    oarlock("export", home / "run", "--out", home / "model", "--overwrite", status=LOOKS_WRONG)
    assert night(3) == LOOKS_WRONG
    week.at("run").run(status=LOOKS_WRONG, data__accept=DAYS[2])
    week.run(status=LOOKS_WRONG, data__train=entries(3), train__init_from="run")
    assert digest_of(home / "run") == failed
    assert oarlock("predict", home / "model", home / "test.csv").stdout == shipped

    oarlock("rewind", f"{home / 'run'}@{DAYS[1]}")
    write_day(week, 2, rows_of(2))
    mended = week.at("run").train(data__train=entries(0, 1, 2, 3))
    assert mended["model_digest"] == week.train(data__train=entries(0, 1, 2, 3))["model_digest"]
