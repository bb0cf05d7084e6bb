"""Training in time order: the order, what is recorded of each partition, and the way back."""

import gzip
import json
import math
import shutil

import pytest
from days import DAYS, digest_of, entries, rows_of, with_cell, write_day
from harness import auc, oarlock, stored_values, write_csv
from results import key_of, weights_of


def names(summary):
    return [partition["name"] for partition in summary["partitions"]]


def log_of(job):
    return "".join(path.read_text() for path in (job.out / "logs").iterdir())


def test_each_day_is_trained_whole_before_the_next(week):
    for day in range(len(DAYS)):
        write_day(week, day, with_cell(rows_of(day), 3, f"day{day}"))
    summary = week.train(trainers=2, pservers=2, data__sparse="[item]")
    assert names(summary) == DAYS
    assert summary["rows_trained"] == sum(len(rows_of(day)) for day in range(len(DAYS)))
    step = 0
    for day, partition in enumerate(summary["partitions"]):
        assert partition["first_step"] == step
        step += math.ceil(len(rows_of(day)) / 100)
        assert partition["end_step"] == step
        rows = [value for value in stored_values(f"{week.out}@{DAYS[day]}") if value.key]
        assert len(rows) == day + 1
    lines = (week.out / "partitions.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == summary["partitions"]
    assert log_of(week).count("was indexed ahead") == 2 * (len(DAYS) - 1)


@pytest.mark.parametrize("options", [{}, {"trainers": 3, "pservers": 2, "train__mode": "async"}])
def test_the_record_of_a_day_matches_its_rows_and_the_model_before_it(week, options):
    lines = rows_of(3)
    lines[:100] = with_cell(lines[:100], 1, "NA")
    lines[50:170] = with_cell(lines[50:170], 2, "")
    folder = write_day(week, 3, [*lines, "2,1,1,1,a", "broken"])
    summary = week.train(**options)
    record = summary["partitions"][3]
    assert summary["rows_rejected"] == record["rows_rejected"] == len(week.rejected()) == 2
    assert (record["rows"], record["rows_surveyed"]) == (len(lines) + 2, len(lines))
    cells = [line.split(",") for line in lines]
    labels = [int(row[0]) for row in cells]
    assert record["label_rate"] == pytest.approx(sum(labels) / len(lines))

    printed = oarlock("predict", f"{week.out}@{DAYS[2]}", folder).stdout.split()
    scores = list(map(float, printed))[: len(lines)]
    losses = [-math.log(p if y else 1 - p) for y, p in zip(labels, scores, strict=True)]
    assert record["auc"] == pytest.approx(auc(labels, scores), abs=1e-4)
    assert record["logloss"] == pytest.approx(sum(losses) / len(lines), abs=1e-5)
    assert summary["partitions"][0]["auc"] is None

    missing = {name: figures["missing_rate"] for name, figures in record["features"].items()}
    no_tags = sum(not row[4] for row in cells)
    counts = {"n": 100, "user": 120, "item": 0, "tags": no_tags}
    assert missing == pytest.approx({name: count / len(lines) for name, count in counts.items()})
    for name, column in (("user", 2), ("item", 3)):
        seen = {line.split(",")[column] for day in range(3) for line in rows_of(day)}
        new = sum(row[column] not in seen for row in cells)
        assert record["features"][name]["new_key_rate"] == pytest.approx(new / len(lines))
        assert new > 0


def test_usual_days_get_no_warning_and_a_survey_changes_no_weight(week):
    summary = week.train()
    assert summary["warnings"] == []
    write_day(week, 6, rows_of(6, 9000))
    sampled = week.at("sampled").train(data__survey_rows=1)
    assert sampled["partitions"][6]["rows_surveyed"] == 2048
    assert sampled["model_digest"] == week.at("whole").train()["model_digest"]


@pytest.mark.parametrize(
    ("column", "value", "told"),
    [(2, "", "the missing rate of 'user' is 100%"), (0, "0", "every label is 0")],
)
def test_a_bad_day_is_named_and_the_job_goes_back_and_on_without_it(week, column, value, told):
    write_day(week, 3, with_cell(rows_of(3), column, value))
    done = week.run(trainers=2, pservers=1, data__accept=DAYS[3])
    assert f"warning: partition {DAYS[3]}: {told}" in done.stderr
    spoilt = week.summary()
    assert any(told in text for text in spoilt["partitions"][3]["warnings"])
    assert not any(partition["warnings"] for partition in spoilt["partitions"][:3])

    without = {"trainers": 2, "data__exclude": entries(3)}
    assert "oarlock rewind" in week.run(status=2, **without).stderr
    oarlock("rewind", f"{week.out}@{DAYS[2]}")
    assert week.status()["state"] == "stopped"
    assert "has no checkpoint" in oarlock("inspect", f"{week.out}@{DAYS[5]}", status=2).stderr
    for day in range(3):
        shutil.move(week.file.parent / "logs" / DAYS[day], week.file.parent / DAYS[day])
    mended = week.train(**without)
    for day in range(3):
        shutil.move(week.file.parent / DAYS[day], week.file.parent / "logs" / DAYS[day])

    clean = week.at("clean").train(trainers=2, data__train=entries(0, 1, 2, 4, 5, 6))
    assert mended["model_digest"] == clean["model_digest"] != spoilt["model_digest"]
    assert mended["partitions"] == clean["partitions"]
    assert mended["warnings"] == []
    back = spoilt["partitions"][2]["end_step"]
    assert mended["interventions"] == [
        {"at_step": spoilt["steps"], "rewound_to_step": back},
        {"at_step": back, "excluded": spoilt["partitions"][3]["entry"]},
    ]
    assert week.train(trainers=2)["model_digest"] == clean["model_digest"]
    oarlock("inspect", week.out, "--verify")


def test_other_jumps_are_named(week):
    write_day(week, 2, [line.replace(",", ",9", 2).replace(",9", ",", 1) for line in rows_of(2)])
    write_day(week, 3, [f"{1 - int(line[0])}{line[1:]}" for line in rows_of(3)])
    write_day(week, 4, rows_of(4) + ["broken"] * 90)
    write_day(week, 5, rows_of(1))
    write_day(week, 6, [])
    summary = week.train(
        data__max_bad_rows=100,
        optimizer__dense__lr=0.02,
        data__accept=[DAYS[day] for day in (3, 4, 5, 6)],
    )
    told = ["\n".join(partition["warnings"]) for partition in summary["partitions"]]
    assert "the new-key rate of 'user' is" in told[2]
    assert "the label rate is" in told[3]
    assert "the log loss is" in told[3]
    assert "the AUC is" in told[3]
    assert "the share of rejected rows is" in told[4]
    assert f"the same rows as {DAYS[1]}" in told[5]
    assert "no rows" in told[6]
    assert summary["state"] == "finished"


def test_a_job_grows_by_the_days_that_a_resume_adds(week):
    settings = {"evaluation__every_epochs": 2, "schedule__plateau_factor": 0.5}
    whole = week.at("whole").train(**settings)
    week.train(data__train=entries(0, 1), **settings)
    week.train(train__max_steps=40, **settings)
    week.train(data__train=entries(3), **settings)
    grown = week.train(**settings)
    assert names(grown) == DAYS
    assert grown["model_digest"] == whole["model_digest"]
    points = map(json.loads, (week.at("whole").out / "metrics.jsonl").read_text().splitlines())
    ends = [partition["end_step"] for partition in whole["partitions"]]
    assert [point["step"] for point in points if point["kind"] == "eval"] == [*ends[1::2], ends[6]]


def test_a_missing_day_is_named_and_an_accepted_empty_one_is_passed(week):
    shutil.rmtree(week.file.parent / "logs" / DAYS[4])
    assert f"{DAYS[4]}; to go on without it" in week.run(status=2).stderr
    write_day(week, 0, [])
    write_day(week, 2, [])
    summary = week.train(data__exclude=entries(4), data__accept=[DAYS[0], DAYS[2]])
    others = week.at("others").train(data__train=entries(1, 3, 5, 6))
    assert summary["model_digest"] == others["model_digest"]
    assert summary["warnings"] == [f"partition {DAYS[d]}: it has no rows to train" for d in (0, 2)]


def test_the_spool_holds_no_day_that_is_done(week):
    plain = week.at("plain").train()
    for path in week.file.parent.glob("logs/*/*.csv"):
        path.write_bytes(gzip.compress(path.read_bytes()))
    (week.file.parent / "logs" / DAYS[5] / "c.csv").write_text("other,columns\n1,2\n")
    assert "c.csv" in week.run(status=2, trainers=2, pservers=1).stderr
    assert len(list((week.out / "spool").glob("rows-*"))) <= 2
    (week.file.parent / "logs" / DAYS[5] / "c.csv").unlink()
    assert week.train()["rows_trained"] == plain["rows_trained"]
    assert week.at("packed").train()["model_digest"] == plain["model_digest"]


def test_ends_of_partitions_and_tags_outlast_other_checkpoints(week):
    settings = {"checkpoint": "{every_steps: 5, keep: 1, keep_partitions: 3}"}
    early = week.train(train__max_steps=10, **settings)
    oarlock("tag", week.out, "early")
    assert "is taken" in oarlock("tag", f"{week.out}@5", "early", status=2).stderr
    assert "only digits" in oarlock("tag", week.out, "10", status=2).stderr
    summary = week.train(**settings)
    listed = [line.split("\t") for line in oarlock("tag", week.out).stdout.splitlines()[1:]]
    assert listed[0] == ["10", "", "early"]
    assert [name for _, name, _ in listed if name] == DAYS[4:]
    assert len(listed) <= 5

    test = week.file.parent / "test.csv"
    at_ten = week.at("ten")
    at_ten.run(train__max_steps=10)
    for address in (f"{week.out}@early", f"{week.out}/@10"):
        assert digest_of(address) == early["model_digest"]
        oarlock("inspect", address, "--verify")
        oarlock("export", address, "--out", week.out.with_name("model"), "--overwrite")
        expected = oarlock("predict", at_ten.out, test).stdout
        for model in (address, week.out.with_name("model")):
            assert oarlock("predict", model, test).stdout == expected
    message = oarlock("eval", f"{week.out}@{DAYS[0]}", test, status=2).stderr
    assert f"{summary['steps']} ({DAYS[6]}), and the tags early" in message

    oarlock("rewind", f"{week.out}@early")
    oarlock("tag", week.out, "early", "--delete")
    assert week.train(**settings)["model_digest"] == summary["model_digest"]
    assert not list((week.out / "checkpoints/parts").glob("*-step10-*"))


def test_a_running_job_can_be_tagged_but_not_rewound(job):
    launcher = job.start(checkpoint__every_steps=20, checkpoint__keep=1)
    oarlock("tag", job.out, "live")
    digest = digest_of(f"{job.out}@live")
    assert "already running" in oarlock("rewind", f"{job.out}@live", status=2).stderr
    job.await_step(job.status()["step"] + 200)
    launcher.terminate()
    launcher.wait()
    oarlock("inspect", f"{job.out}@live", "--verify")
    assert digest_of(f"{job.out}@live") == digest


def test_a_damaged_checkpoint_sends_the_job_back_to_an_earlier_day(week):
    whole = week.at("whole").train()
    step = week.train(data__train=entries(0, 1, 2))["steps"]
    for part in (week.out / "checkpoints/parts").glob(f"*-step{step}-dense"):
        part.write_bytes(part.read_bytes()[:-4] + b"junk")
    summary = week.train()
    assert any("going back" in text for text in summary["warnings"])
    assert (summary["model_digest"], names(summary)) == (whole["model_digest"], DAYS)


def test_an_excluded_file_or_step_is_left_out_in_the_middle_of_an_epoch(job):
    marked = [f"1,0,marked{row},1,a" for row in range(3000)]
    bad = write_csv(job.file.parent / "train-bad.csv", marked)
    job.train(train__max_steps=20, data__sparse="[user]")
    weights = weights_of(job.out)
    taken = sum(("embedding", key_of("user", f"marked{row}")) in weights for row in range(3000))
    bad.write_text("it is damaged now")
    settings = {"data__sparse": "[user]", "data__exclude": "train-bad.csv"}
    assert "stays in the model" in job.run(trainers=2, train__max_steps=30, **settings).stderr
    bad.unlink()
    summary = job.train(pservers=2, data__sparse="[user]")
    assert 0 < taken < 3000
    assert (summary["table_rows"], summary["rows_trained"]) == (300 + taken, 10007 + taken)
    assert summary["interventions"] == [{"at_step": 20, "excluded": str(bad)}]

    other = job.at("steps")
    fifth = other.train(train__max_steps=5)
    assert "already trained" in other.run(status=2, train__exclude_steps=5).stderr
    sixth = other.train(train__max_steps=6, train__exclude_steps="[6, 9]")
    assert (sixth["steps"], sixth["model_digest"]) == (6, fifth["model_digest"])
    summary = other.train(trainers=2)
    assert summary["rows_trained"] == 10007 - 200
    assert [each["excluded_step"] for each in summary["interventions"]] == [6, 9]


def test_mistakes_are_named(week):
    """tests/job/job_settings_test.cc has the other cases."""
    said = week.run(status=2, data__exclude="logs").stderr
    assert "leaves nothing" in said
