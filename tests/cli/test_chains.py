"""With a job for each day, every row of the days before is still trained once."""

import gzip
import shutil

import pytest
from days import DAYS, LOOKS_WRONG, THREE_DAYS, entries, rows_in, rows_of, with_cell, write_day
from harness import oarlock, write_csv


def folder_of(week, day):
    return week.file.parent / "logs" / DAYS[day]


def link(day, **settings):
    """The settings of a day's job, whose folder is dayN."""
    parent = {"train__init_from": f"day{day - 1}"} if day > 0 else {}
    return {"data__train": entries(day)} | parent | settings


def train_day(week, day, **settings):
    return week.at(f"day{day}").train(**link(day, **settings))["rows_trained"]


def test_a_job_for_each_day_trains_the_late_files_of_the_days_before(week):
    logs = week.file.parent / "logs"
    write_csv(logs / DAYS[0] / "junk.csv", rows_of(5))
    week.at("day0").run(data__train=entries(0), data__exclude=f"logs/{DAYS[0]}/junk.csv")
    write_csv(logs / DAYS[0] / "late.csv", rows_of(6)[:50])
    for day, late in ((1, 50), (2, 0)):
        job = week.at(f"day{day}")
        summary = job.train(data__train=entries(day), train__init_from=f"day{day - 1}", pservers=1)
        assert summary["rows_trained"] == rows_in(day) + late


def test_what_a_glob_left_out_of_the_parent_is_not_taken_for_a_late_file(week):
    for day in range(2):
        write_csv(week.file.parent / "logs" / DAYS[day] / "more.csv", rows_of(5 + day))
    parent = week.at("parent").train(data__train=entries(0), data__exclude="'logs/*/more.csv'")
    assert parent["rows_trained"] == rows_in(0)
    child = week.train(data__train=entries(1), train__init_from="parent")
    assert child["rows_trained"] == rows_in(1, 6)


def test_a_job_that_comes_to_list_its_parents_day_still_trains_that_days_late_files(week):
    day = week.file.parent / "logs" / DAYS[0]
    week.at("parent").run(data__train=entries(0))
    write_csv(day / "late.csv", rows_of(5)[:50])
    week.run(data__train=entries(1), train__init_from="parent")
    write_csv(day / "later.csv", rows_of(6)[:30])
    assert week.train(data__train=THREE_DAYS)["rows_trained"] == rows_in(1, 2) + 80


def test_a_parents_day_may_be_compacted_but_no_late_row_is_lost_in_it(week):
    day = week.file.parent / "logs" / DAYS[0]
    week.at("parent").run(data__train=entries(0))
    settings = {"data__train": entries(1), "train__init_from": "parent"}
    for name in ("a.csv", "b.csv"):
        (day / name).unlink()
    write_csv(day / "all.csv", rows_of(0))
    compacted = week.at("compacted").train(**settings)
    assert compacted["rows_trained"] == rows_in(1)

    write_csv(day / "all.csv", rows_of(0) + rows_of(6)[:50])
    assert "all.csv is new" in week.run(status=LOOKS_WRONG, **settings).stderr
    kept = week.at("kept").train(data__exclude=entries(0), **settings)
    assert kept["model_digest"] == compacted["model_digest"]
    on_top = week.train(data__accept=f"{DAYS[0]}:rewritten", **settings)
    assert on_top["rows_trained"] == rows_in(0, 1) + 50


@pytest.mark.parametrize("joins", [False, True], ids=["appended", "joined"])
def test_late_rows_under_a_trained_name_stop_the_next_job_and_its_advice_works(week, joins):
    train_day(week, 0)
    rows = rows_of(0) if joins else rows_of(0)[:600]
    write_csv(folder_of(week, 0) / "a.csv", rows + rows_of(6)[:50])
    if joins:
        (folder_of(week, 0) / "b.csv").unlink()
    said = week.at("day1").run(status=LOOKS_WRONG, **link(1)).stderr
    assert "a.csv has other rows" in said and "--overwrite" in said
    oarlock("train", *week.at("day0").arguments(**link(0)), "--overwrite")
    assert week.at("day0").summary()["rows_trained"] + train_day(week, 1) == rows_in(0, 1) + 50


def test_a_day_that_is_cut_anew_is_not_trained_again_but_its_later_files_are(week):
    train_day(week, 0)
    for name, lines in (("b", rows_of(0)[600:900]), ("c", rows_of(0)[900:])):
        write_csv(folder_of(week, 0) / f"{name}.csv", lines)
    assert train_day(week, 1) == rows_in(1)
    write_csv(folder_of(week, 0) / "late.csv", rows_of(6)[:50])
    assert train_day(week, 2) == rows_in(2) + 50


def test_a_day_that_is_compressed_as_the_features_change_is_still_known(week):
    train_day(week, 0)
    path = folder_of(week, 0) / "a.csv"
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert train_day(week, 1, data__sparse="[user, item]") == rows_in(1)
    write_csv(folder_of(week, 0) / "late.csv", rows_of(6)[:50])
    assert train_day(week, 2, data__sparse="[user, item]") == rows_in(2) + 50


def test_late_files_do_not_push_the_recent_days_out_of_sight(week):
    train_day(week, 0)
    for day in range(1, 6):
        write_csv(folder_of(week, day - 1) / "late.csv", rows_of(6)[day : day + 10])
        assert train_day(week, day) == rows_in(day) + 10
    write_csv(folder_of(week, 0) / "later.csv", rows_of(6)[100:150])
    assert train_day(week, 6) == rows_in(6) + 50


@pytest.mark.parametrize("home", ["data", "logs2"])
def test_the_late_files_of_a_day_that_has_moved_are_trained(week, home):
    train_day(week, 0)
    write_csv(folder_of(week, 0) / "late.csv", rows_of(6)[:50])
    write_csv(folder_of(week, 0) / "junk.csv", rows_of(5))
    shutil.move(week.file.parent / "logs", week.file.parent / home)
    junk = {"data__exclude": f"{home}/{DAYS[0]}/junk.csv"}
    assert train_day(week, 1, data__train=f"{home}/{DAYS[1]}", **junk) == rows_in(1) + 50
    assert train_day(week, 2, data__train=f"{home}/{DAYS[2]}") == rows_in(2)


@pytest.mark.parametrize("ending", ["/", "/*.csv"])
def test_the_days_of_a_chain_may_be_spelt_in_several_ways(week, ending):
    train_day(week, 0)
    write_csv(folder_of(week, 0) / "late.csv", rows_of(6)[:50])
    assert train_day(week, 1, data__train=f"'logs/{DAYS[1]}{ending}'") == rows_in(1) + 50


def test_a_late_file_that_is_an_entry_is_trained_once_and_one_that_is_held_out_never(week):
    train_day(week, 0)
    write_csv(folder_of(week, 0) / "late.csv", rows_of(6)[:50])
    write_csv(folder_of(week, 0) / "held.csv", rows_of(5))
    assert train_day(week, 1, data__eval=f"logs/{DAYS[0]}/held.csv") == rows_in(1) + 50
    write_csv(folder_of(week, 1) / "late.csv", rows_of(6)[50:80])
    named = f"[logs/{DAYS[2]}, logs/{DAYS[1]}/late.csv]"
    assert train_day(week, 2, data__train=named) == rows_in(2) + 30


def test_no_job_starts_from_one_that_is_in_the_middle_of_its_day(week):
    train_day(week, 0)
    parent = week.at("day1")
    launcher = parent.start(**link(1))
    assert "has yet to finish" in week.at("day2").run(status=2, **link(2)).stderr
    oarlock("stop", parent.out)
    launcher.communicate()
    named = f"day1@{parent.summary()['steps']}"
    assert named in week.at("day2").run(status=2, **link(2)).stderr
    assert train_day(week, 2, train__init_from=named) == rows_in(2)


def test_a_file_that_was_held_out_is_no_late_file_when_evaluation_moves_on(week):
    for day in range(3):
        held = {"data__eval": f"logs/{DAYS[day]}/a.csv"}
        assert train_day(week, day, **held) == rows_in(day) - 600
        summary = week.train(data__train=entries(*range(day + 1)), **held)
    assert summary["rows_trained"] == rows_in(0, 1, 2) - 3 * 600


def test_a_parents_exclusion_does_not_reach_a_new_day_under_the_same_folder(week):
    for day in range(2):
        for place, lines in (("eu", rows_of(day)[:600]), ("us", rows_of(day)[600:])):
            (week.file.parent / place).mkdir(exist_ok=True)
            write_csv(week.file.parent / place / f"{day}.csv", lines)
    assert train_day(week, 0, data__train="'*/0.csv'", data__exclude="us") == 600
    assert train_day(week, 1, data__train="'*/1.csv'") == rows_in(1)


def test_an_exclusion_must_name_something_unless_the_parent_had_it(week):
    overlapping = {"data__train": f"'logs/{DAYS[0]}/*.csv'", "data__exclude": "'logs/*/b*'"}
    assert train_day(week, 0, **overlapping) == 600
    typo = link(1, data__exclude=f"logs/{DAYS[0]}/typo.csv")
    assert "is no part of data.train" in week.at("day1").run(status=2, **typo).stderr
    for path in week.file.parent.glob("logs/*/b.csv"):
        path.unlink()
    assert train_day(week, 1, data__exclude="'logs/*/b*'") == 600


def test_the_only_day_of_a_job_is_skipped_by_starting_from_its_parent(week):
    train_day(week, 0)
    write_day(week, 1, with_cell(rows_of(1), 0, "0"))
    said = week.at("day1").run(status=LOOKS_WRONG, **link(1)).stderr
    assert f"starting the next job from {week.at('day0').out}" in said
    assert train_day(week, 2, train__init_from="day0") == rows_in(2)
