"""A folder or a glob gives the rows that are meant, or the command stops."""

import json
import os
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import OARLOCK, click_rows, oarlock, write_csv

COLUMNS = ["y", "n", "user", "item", "tags"]


def write_parquet(path, count, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [dict(zip(COLUMNS, line.split(","), strict=True)) for line in click_rows(count, seed)]
    pq.write_table(pa.Table.from_pylist(rows), path)


def commit(table, version, added=(), removed=()):
    actions = [{"add": {"path": path}} for path in added]
    actions += [{"remove": {"path": path}} for path in removed]
    (table / "_delta_log").mkdir(exist_ok=True)
    (table / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


@pytest.fixture
def delta(tmp_path):
    """It has 300 rows of one day and 100 of another, and the files of 600 more."""
    table = tmp_path / "table"
    sizes = {"day=1/old": 400, "day=1/new": 300, "day=2/a b": 100, "day=2/uncommitted": 200}
    for seed, (name, count) in enumerate(sizes.items()):
        write_parquet(table / f"{name}.parquet", count, seed)
    commit(table, 0, added=["day=1/old.parquet", "day=2/a%20b.parquet"])
    commit(table, 1, added=["day=1/new.parquet"], removed=["day=1/old.parquet"])
    return table


def test_a_delta_table_trains_its_latest_version(job, delta):
    (delta.parent / "plain").mkdir()
    for name in ("day=1/new", "day=2/a b"):
        os.link(delta / f"{name}.parquet", delta.parent / "plain" / name.replace("/", "-"))
    expected = job.at("expected").train(data__train="plain")
    got = job.train(data__train=delta)
    assert (got["rows_trained"], got["model_digest"]) == (400, expected["model_digest"])

    def rows(entry):
        return len(oarlock("predict", job.out, delta / entry).stdout.split())

    assert (rows("day=1"), rows("*/*.parquet")) == (300, 400)
    # As a shell would expand the glob.
    refused = oarlock("predict", job.out, *delta.glob("*/*.parquet"), status=2)
    assert "Delta Lake" in refused.stderr and refused.stdout == ""


def test_a_delta_log_is_read_from_its_checkpoint(job, delta):
    def checkpoint(part, *actions):
        columns = {name: [action.get(name) for action in actions] for name in ("add", "protocol")}
        name = f"{1:020}.checkpoint.{part:010}.{2:010}.parquet"
        pq.write_table(pa.table(columns), delta / "_delta_log" / name)

    def add(path, deletions=None):
        return {"add": {"path": path, "deletionVector": {"storageType": deletions or ""}}}

    protocol = {"protocol": {"minReaderVersion": 3, "readerFeatures": ["deletionVectors"]}}
    (delta / f"_delta_log/{0:020}.json").unlink()
    checkpoint(1, protocol, add("day=1/new.parquet"))
    commit(delta, 2, added=["day=2/uncommitted.parquet"])
    assert "lacks the commit of version 0" in job.run(status=2, data__train=delta).stderr
    checkpoint(2, add("day=2/a%20b.parquet", deletions="u"))
    assert "'deletionVectors'" in job.run(status=2, data__train=delta).stderr
    checkpoint(2, add("day=2/a%20b.parquet"))
    assert job.train(data__train=delta)["rows_trained"] == 600


@pytest.mark.parametrize(
    ("mark", "name"),
    [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v2.metadata.json", "Iceberg")],
)
def test_other_tables_are_refused_by_name(job, tmp_path, mark, name):
    write_parquet(tmp_path / "table/data/day=1/rows.parquet", 100, seed=1)
    (tmp_path / "table" / mark).parent.mkdir()
    (tmp_path / "table" / mark).write_text("{}")
    assert name in job.run(status=2, data__train="table/data/*/*.parquet").stderr
    assert not (job.out / "checkpoints").exists()


def test_a_glob_takes_no_hidden_name_and_no_unfinished_folder(job, tmp_path):
    logs = tmp_path / "logs"
    for seed, name in enumerate(["part-0", "_backup/part-0", "_temporary/0/task_1/part-1"]):
        write_parquet(logs / name, 200, seed)
    for entry in ("logs", "logs/*"):
        assert "still being written" in job.run(status=2, data__train=entry).stderr
    assert not (job.out / "checkpoints").exists()
    (logs / "_temporary/0/task_1/part-1").rename(logs / "part-1")
    (logs / "_SUCCESS").touch()
    assert job.train(data__train="logs/*")["rows_trained"] == 400


@pytest.mark.parametrize("order", [{}, {"data__order": "by_partition"}])
def test_an_unfinished_folder_can_be_excluded(job, tmp_path, order):
    for seed, name in enumerate(["1/part-0", "2/part-0", "2/_temporary/0/part-1"]):
        write_parquet(tmp_path / "logs" / name, 200, seed)
    for _ in range(2):
        assert job.train(data__train="logs", data__exclude="logs/2", **order)["rows_trained"] == 200


def test_a_glob_does_not_skip_a_folder_that_it_cannot_read(job, tmp_path):
    for day in (1, 2):
        write_parquet(tmp_path / f"logs/{day}/rows.parquet", 200, day)
    # Root reads any folder, unless it gives that up.
    as_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*as_user, OARLOCK, "train", *map(str, job.arguments(data__train="logs/*/*.parquet"))]
    (tmp_path / "logs/2").chmod(0)
    done = subprocess.run(command, capture_output=True, text=True)
    excluding = [*command, "--set", "data.exclude=logs/2"]
    assert subprocess.run(excluding, capture_output=True).returncode == 0
    assert job.summary()["rows_trained"] == 200
    shutil.rmtree(job.out)
    (tmp_path / "logs/2").chmod(0o700)
    assert done.returncode == 2 and "logs/2/: Permission denied" in done.stderr
    assert job.train(data__train="logs/*/*.parquet")["rows_trained"] == 400


@pytest.mark.parametrize(
    ("one_in", "spoil", "cause"),
    [
        (2, "1,red,stray", "50% of the sampled positive rows"),
        # These are too few of all rows for the default limit to stop training.
        (100, "1,red,stray", "50% of the sampled positive rows"),
        (100, ",red", "20 sampled rows with no readable label"),
    ],
)
def test_init_does_not_hide_the_loss_of_a_class(tmp_path, one_in, spoil, cause):
    rows = [f"{int(i % one_in == 0)},{['red', 'green', 'blue'][i % 3]}" for i in range(4000)]
    rows[:: 2 * one_in] = [spoil] * len(rows[:: 2 * one_in])
    path = write_csv(tmp_path / "rows.csv", rows, "y,colour")
    refused = oarlock("init", path, status=2)
    assert cause in refused.stderr and "--max-bad-rows" in refused.stderr and refused.stdout == ""
    assert "  max_bad_rows: 30%\n" in oarlock("init", path, "--max-bad-rows", "30%").stdout


def test_a_job_trains_under_the_limit_that_init_advises(tmp_path):
    rows = [f"{int(i % 100 == 0)},c{i % 3}" + ",stray" * (i % 200 == 0) for i in range(6000)]
    path = write_csv(tmp_path / "rows.csv", rows, "y,colour")
    limit = oarlock("init", path, status=2).stderr.split()[-1]
    (tmp_path / "job.yaml").write_text(oarlock("init", path, "--max-bad-rows", limit).stdout)
    oarlock("train", tmp_path / "job.yaml", "--out", tmp_path / "out")


def test_init_allows_for_a_few_bad_rows_of_both_classes_but_not_for_many(tmp_path):
    def file(one_in):
        rows = [f"{i % 2},c{i % 3}" + ",stray" * (i % one_in == 1) for i in range(3300)]
        return write_csv(tmp_path / "rows.csv", rows, "y,colour")

    assert "  max_bad_rows: 7% " in oarlock("init", file(one_in=33)).stdout
    assert "20% of the rows" in oarlock("init", file(one_in=5), status=2).stderr


def test_a_job_does_not_lose_half_of_a_rare_class_under_the_default_limit(job):
    lines = [f"{int(row % 100 == 0)}{line[1:]}" for row, line in enumerate(click_rows(10000))]
    lines[::200] = [f"{line},more" for line in lines[::200]]
    write_csv(job.file.with_name("train.csv"), lines)
    assert "50% of the positive rows are bad" in job.run(status=2, trainers=4).stderr
    for _ in range(2):
        job.run(status=2, checkpoint__every_steps=10)
    assert job.train(data__max_bad_rows="1%")["rows_rejected"] == 50
    lines = [
        f"{line},more" if row % 199 == 0 else line for row, line in enumerate(click_rows(10000))
    ]
    write_csv(job.file.with_name("train.csv"), lines)
    assert job.at("even").train()["rows_rejected"] == 51


def test_many_small_files_cannot_each_lose_their_ten_rows(job):
    for number, line in enumerate(click_rows(30)):
        write_csv(job.file.with_name(f"small{number}.csv"), [line] * 11 + ["broken"] * 9)
    assert "270 of the 600 rows" in job.run(status=2, data__train="small*").stderr
    assert job.train(data__train="small*", data__max_bad_rows=9)["rows_trained"] == 330
