"""oarlock report: a job's results as one page."""

import json
import os
import shutil
from html.parser import HTMLParser

import days
import pytest
from harness import Job, click_rows, oarlock, write_csv

JOB = """
data: {train: train.csv, label: y, dense: [{name: n, transform: log1p}], sparse: [user, os]}
model: {type: fm, embedding_dim: 2}
optimizer: {dense: {type: adam, lr: 0.01}, sparse: {type: adagrad, lr: 0.1}}
train: {epochs: 2, batch_size: 100}
"""
HEADER = "y,n,user,item,tags,os,at"
# Nothing else may be in a page. None of these can load or run anything.
ELEMENTS = """html head meta title style body header nav a main section footer h1 h2 p span b i bdi
    small code pre div dl dt dd ul li figure figcaption table thead tbody tr th td svg g path text
    polyline polygon circle rect line"""
ATTRIBUTES = """lang charset http-equiv content name id class href role aria-hidden viewbox
    text-anchor d points x y x1 x2 y1 y2 cx cy r rx width height"""


class Page(HTMLParser):
    """The text of each section, with a | after each piece. It checks the page as it reads."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_bytes().decode()
        self.sections, self.section, self.open = {"": ""}, "", []
        self.feed(self.source)
        assert self.open == [] and "default-src 'none'" in self.source
        assert "url(" not in self.source and "@import" not in self.source

    def handle_starttag(self, tag, attrs):
        values = dict(attrs)
        assert tag in ELEMENTS.split() and set(values) <= set(ATTRIBUTES.split())
        assert values.get("href", "#").startswith("#")
        if tag == "section":
            self.section = values["id"]
            self.sections[self.section] = "|"
        if tag != "meta":
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.sections[self.section] += data + "|"

    def __getitem__(self, section):
        return self.sections[section]


def write_rows(path, count, seed=1):
    lines = click_rows(count, seed)
    # The times are in no order.
    cells = (f"os{i % 3},{1_700_000_000 + i * 7919 % count}" for i in range(count))
    return write_csv(path, map(",".join, zip(lines, cells, strict=True)), HEADER)


def new_job(folder, processes=None):
    write_rows(folder / "train.csv", 2000)
    write_rows(folder / "test.csv", 600, seed=2)
    (folder / "job.yaml").write_text(JOB)
    return Job(folder / "job.yaml", folder / "out", processes)


@pytest.fixture
def small(job, tmp_path):
    return new_job(tmp_path, job.processes)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    job = new_job(tmp_path_factory.mktemp("trained"))
    job.train(data__eval="test.csv", evaluation__every_epochs=1, cluster__env="{TOKEN: the-token}")
    return job


def report(job, *arguments):
    out = job.file.with_name("report.html")
    oarlock("report", job.out, *arguments, "--out", out)
    return Page(out)


def assert_shows(text, figures):
    assert f"|AUC|{figures['auc']:.4f}|Log loss|{figures['logloss']:.4f}|" in text
    assert f"|Rows evaluated|{figures['rows']:,}|" in text


def test_the_page_has_what_the_other_commands_find(trained):
    page, test = report(trained), trained.file.with_name("test.csv")
    assert_shows(page["result"], trained.summary()["eval"])
    assert_shows(page["rows"], trained.summary()["eval"])
    assert "|Training loss|" in page["curves"] and "|AUC in evaluations|" in page["curves"]
    assert page["calibration"].count("|60|") == 10
    for column in json.loads(oarlock("importance", trained.out, test, "--json").stdout)["columns"]:
        assert f"|{column['column']}|{column['logloss_rise']['mean']:.5f}|" in page["importance"]
    assert page["slices"].count("|By |") == 1 and "|By |os|" in page["slices"]
    assert "embedding_dim: 2" in page["settings"] and "the-token" not in page.source
    assert report(trained, "--threads", 1).source == page.source

    page = report(trained, "--by", "tags", "--by", "os")
    for column in ("tags", "os"):
        sliced = json.loads(oarlock("eval", trained.out, test, "--by", column, "--json").stdout)
        for each in sorted(sliced["slices"], key=lambda each: -each["rows"])[:20]:
            row = f"|{each['value'] or 'empty'}|{each['rows']}|{each['auc']:.4f}|"
            assert row in page["slices"]


def test_other_rows_are_measured_and_checked(trained, tmp_path):
    page = report(trained, trained.file.with_name("train.csv"), "--max-rows", 500)
    assert "a random 500 of those 2,000 rows" in page["rows"]
    assert "the model was trained on rows of" in page["warnings"]
    out = tmp_path / "report.html"
    unlabelled = write_csv(tmp_path / "rows.csv", ["1,2,a"], "n,user,os")
    for arguments, words in (
        ([trained.out, unlabelled], "only on rows with labels"),
        ([trained.out, tmp_path / "none.csv"], "none.csv"),
        ([trained.out, "--by", "oss"], "the nearest is 'os'"),
        ([trained.out, "--device", "tpu"], "the device must be"),
        ([tmp_path], "holds no job"),
    ):
        assert words in oarlock("report", *arguments, "--out", out, status=2).stderr
    assert not out.exists()


def test_a_held_out_fraction_is_the_jobs_own(small, tmp_path):
    second = write_rows(tmp_path / "second.csv", 700, seed=3)
    files = "[train.csv, second.csv]"
    summary = small.train(data__train=files, data__eval_fraction=0.2, data__negative_rate=0.5)
    os.utime(second, (1, 1))
    assert_shows(report(small)["rows"], summary["eval"])
    write_rows(second, 700, seed=4)
    assert "second.csv has changed since the job read it" in report(small)["rows"]
    second.unlink()
    page = report(small)
    assert "could not be measured" in page["rows"] and "second.csv" in page["rows"]
    assert_shows(page["result"], summary["eval"])


@pytest.mark.parametrize("keeps_best", [False, True])
def test_the_latest_rows_meet_the_model_that_has_not_seen_them(small, keeps_best):
    summary = small.train(
        data__eval_fraction=0.2,
        data__eval_time="at",
        train__epochs=8,
        optimizer__sparse__lr=1,
        evaluation__every_epochs=1,
        evaluation__keep_best=json.dumps(keeps_best),
    )
    if keeps_best:
        assert summary["best_step"] < summary["latest_rows"]["first_step"]
    page = report(small)
    assert_shows(page["rows"], summary["eval"])
    assert "has not trained the latest rows" in page["rows"]


@pytest.mark.parametrize(
    ("label", "objective", "metric", "title"),
    [("os", "multiclass", "accuracy", "Accuracy"), ("at", "regression", "rmse", "RMSE")],
)
def test_each_objective_has_its_own_metrics(small, label, objective, metric, title):
    write_csv(
        small.file.with_name("train.csv"),
        [f"{i % 4},{i % 2},os{i % 3},{i % 4 + i % 5}" for i in range(500)],
        "n,user,os,at",
    )
    summary = small.train(
        data__label=label,
        data__objective=objective,
        data__sparse="[user]",
        data__eval_fraction=0.4,
        model="{type: lr}",
    )
    page = report(small)
    assert f"|{title}|{summary['eval'][metric]:.4f}|" in page["rows"]
    assert "|Predicted|Observed|" in page["calibration"]
    assert f"|{title}|" in page["slices"] and title in page["importance"]


def test_each_partition_is_shown_with_its_drift(week):
    days.write_day(week, 2, days.with_cell(days.rows_of(2)[:400], 1, "") + days.rows_of(2)[400:])
    summary = week.train(data__train=days.THREE_DAYS, train__epochs=1)
    page = report(week)
    drift = page["drift"]
    assert "see Drift" in page["warnings"]
    last = summary["partitions"][2]
    assert f"|{last['name']}|warning|{last['rows']:,}|{last['label_rate']:.4f}|" in drift
    assert last["warnings"][0] in drift and "|Missing values, where they moved most|" in drift
    trained_day = week.file.parent / "logs" / days.DAYS[0]
    assert "and of 1 other file" in report(week, trained_day)["warnings"]


def test_a_running_and_a_stopped_job_without_held_out_rows(small):
    launcher = small.start(checkpoint__every_steps=5)
    small.await_status(lambda status: status["checkpoint_step"])
    page = report(small)
    assert "still running" in page["result"] and "holds out no rows" in page["rows"]
    oarlock("stop", small.out)
    launcher.wait()
    page = report(small, small.file.with_name("test.csv"))
    assert "was stopped" in page["result"] and "|Rows evaluated|600|" in page["rows"]


def test_a_failed_job_and_a_damaged_one(small, trained, tmp_path):
    write_csv(tmp_path / "train.csv", ["0,1,2,a", "1,1,2,a", "1,x,2,a"] * 100, "y,n,user,os")
    small.run(status=2, data__eval="test.csv")
    page = report(small)
    assert f"The job has failed: {small.summary()['error']}" in page["result"]
    assert "the job has saved no" in page["rows"]

    damaged = small.at("damaged")
    shutil.copytree(trained.out, damaged.out)
    for file in [*damaged.out.glob("checkpoints/manifest-*"), damaged.out / "metrics.jsonl"]:
        file.write_bytes(file.read_bytes()[:30])
    page = report(damaged)
    assert "could not be measured" in page["rows"] and "no training curve" in page["curves"]
    assert_shows(page["result"], trained.summary()["eval"])


def test_users_text_stays_text(tmp_path):
    values = [b"<img src=x onerror=f()>", b"\xff\xfe", "a\u202eb".encode()]
    lines = [b"y,<b>&amp;", *(b"%d,%s" % (i % 2, values[i % 3]) for i in range(200))]
    (tmp_path / "<i>.csv").write_bytes(b"\n".join(lines))
    job = Job(tmp_path / "job.yaml", tmp_path / "<u>\u2067")
    job.file.write_text(
        "data: {train: <i>.csv, eval: <i>.csv, encoding: bytes, label: y, sparse: ['<b>&amp;']}\n"
        "model: {type: lr}\ntrain: {epochs: 1, batch_size: 100}"
    )
    job.train()
    page = report(job)
    for text in ("<b>&amp;", "<img src=x onerror=f()>", r"\xff\xfe", r"a\xe2\x80\xaeb"):
        assert f"|{text}|" in page["slices"]
    assert "<i>.csv" in page["warnings"] and r"<u>\xe2\x81\xa7" in page[""]
    assert "\u202e" not in page.source and "\u2067" not in page.source


def test_out_replaces_only_an_earlier_report(trained, tmp_path):
    def files():
        return {path: path.read_bytes() for path in trained.out.parent.rglob("*") if path.is_file()}

    before = files()
    (tmp_path / "link.html").symlink_to(trained.out / "rejected.tsv")
    for out in (
        trained.file.with_name("test.csv"),
        trained.out / "summary.json",
        trained.out / "gate.json",
        trained.out / "checkpoints/tag-a.html",
        tmp_path / "link.html",
        tmp_path,
    ):
        assert "--out" in oarlock("report", trained.out, "--out", out, status=2).stderr
    assert files() == before

    out = trained.out / "report.html"
    oarlock("report", trained.out, "--out", out)
    with out.open() as earlier:
        oarlock("report", trained.out, "--out", out, "--shuffles", 2)
        assert "5 shuffles" in earlier.read() and "2 shuffles" in out.read_text()
    assert set(files()) - set(before) == {out}
