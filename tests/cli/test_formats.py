"""The same rows give the same model, in whatever format and however they were saved."""

import csv
import itertools
import os
import random
import shutil
import signal
import unicodedata
from pathlib import Path

import pytest
from formats import WRITERS, as_csv, delimited, reading, save, table_of, typed_rows
from harness import PATIENCE_SECONDS, Job, oarlock, pids
from recorded import make_tfrecord
from test_same_model import model, unbroken

ROWS = typed_rows(1500)
TABLE = table_of(ROWS)
SEVERAL = {"trainers": 2, "pservers": 1}


def trained(job, name, data, **settings):
    summary = job.at(f"{name}-out").train(**reading(save(job, name, data)), **settings)
    assert summary["rows_rejected"] == 0
    return model(summary)


def scores(job, model_name, file_name):
    folder, file = job.out.with_name(f"{model_name}-out"), job.file.with_name(file_name)
    return oarlock("predict", folder, file).stdout


def spooled(job):
    return [path for path in job.out.glob("spool/**/*") if path.is_file()]


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind != "csv"])
def test_each_format_gives_the_model_and_the_predictions_of_csv(job, kind):
    assert trained(job, kind, WRITERS[kind](ROWS)) == trained(job, "csv", as_csv(ROWS))
    expected = scores(job, "csv", "csv")
    assert len(set(expected.split())) > len(ROWS) / 2
    for pair in [(kind, kind), (kind, "csv"), ("csv", kind)]:
        assert scores(job, *pair) == expected


def write_parts(job, kinds):
    return reading(
        *(
            save(job, f"{kind}-{i}", WRITERS[kind](ROWS[i :: len(kinds)]))
            for i, kind in enumerate(kinds)
        )
    )


@pytest.mark.parametrize(
    "kinds", [["tfrecord", "gzip", "csv", "zstd"], ["parquet", "slots", "tfrecord"]], ids="+".join
)
def test_one_job_mixes_formats_on_several_trainers(job, kinds):
    def run(at, files):
        return at.train(**files | {"data__eval": files["data__train"]}, train__epochs=2, **SEVERAL)

    mixed = run(job, write_parts(job, kinds))
    plain = run(job.at("plain"), write_parts(job, ["csv"] * len(kinds)))
    assert (model(mixed), mixed["eval"]) == (model(plain), plain["eval"])
    assert spooled(job) == []


@pytest.mark.parametrize("keeps_spool", [True, False])
def test_a_stopped_job_resumes_with_or_without_its_spool(job, keeps_spool):
    files = write_parts(job, ["gzip", "zstd", "tfrecord"])
    launcher = job.start(**files, **SEVERAL)
    launcher.terminate()
    assert launcher.wait(PATIENCE_SECONDS) == 143
    assert spooled(job) != []
    if not keeps_spool:
        shutil.rmtree(job.out / "spool")
    steps = job.summary()["steps"] + 20
    resumed = job.train(train__epochs=100000, train__max_steps=steps, **files, **SEVERAL)
    assert model(resumed) == unbroken(job, steps, **write_parts(job, ["csv"] * 3), **SEVERAL)
    assert spooled(job) == []


def test_a_killed_trainers_spool_serves_its_replacement(job):
    launcher = job.start(**write_parts(job, ["gzip", "zstd"]), **SEVERAL)
    victim = pids(job.await_step(1))["trainer", 1]
    os.kill(victim, signal.SIGKILL)
    back = job.await_status(lambda status: pids(status).get(("trainer", 1), victim) != victim)
    job.await_step(back["step"] + 20)
    launcher.terminate()
    assert launcher.wait(PATIENCE_SECONDS) == 143
    summary = job.summary()
    assert [entry["role"] for entry in summary["recoveries"]] == ["trainer"]
    plain = write_parts(job, ["csv"] * 2)
    assert model(summary) == unbroken(job, summary["steps"], **plain, **SEVERAL)


def test_tensorflows_own_file_gives_the_model_of_csv(job):
    expected = trained(job, "csv", as_csv(make_tfrecord.ROWS))
    assert trained(job, "tfrecord", make_tfrecord.RECORDED.read_bytes()) == expected


def test_adult_as_published_gives_the_tidy_files_model(public_data, tmp_path):
    published = public_data / "as-published"
    if not published.is_dir():
        pytest.skip("OARLOCK_TEST_DATA has no as-published/")
    job = Job(public_data / "adult/job.yaml", tmp_path / "out")
    header = (public_data / "adult/train.csv").read_text().partition("\n")[0]
    tidy = job.at("tidy").train()
    summary = job.train(
        data__train=published / "adult.data",
        data__eval=published / "adult.test",
        data__columns=f"[{header}]",
        data__positive='[">50K", ">50K."]',
    )
    assert (model(summary), summary["eval"]) == (model(tidy), tidy["eval"])


@pytest.mark.parametrize("fields", [["", ""], ["0:", "1:"]], ids=["libsvm", "libffm"])
def test_indexed_formats_need_no_settings_and_weight_their_rows(job, fields):
    rng = random.Random(1)
    lines = []
    for _ in range(8000):
        # Only the number tells the label.
        number = rng.choice([-2, -1.5, 1.5, 2])
        pairs = f"{fields[0]}{rng.randrange(3)}:{number} {fields[1]}{rng.randrange(3, 9)}:1"
        lines.append(f"{1 if number > 0 else -1} {pairs}\n")
    path = save(job, "rows", "".join(lines).encode())
    job.file.write_text("data: {train: rows}\n")
    summary = job.train()
    assert summary["rows_trained"] == summary["trial"]["epochs"] * 8000
    predicted = [float(line) for line in oarlock("predict", job.out, path).stdout.split()]
    negatives = [p for p, line in zip(predicted, lines, strict=True) if line[0] == "-"]
    positives = [p for p, line in zip(predicted, lines, strict=True) if line[0] == "1"]
    assert max(negatives) < min(positives)


def changed(column, change):
    """The table, with one column's cells changed."""
    at = TABLE[0].index(column)
    return TABLE[:1] + [[*row[:at], change(row[at]), *row[at + 1 :]] for row in TABLE[1:]]


def numbers(point, thousands, minus="-"):
    marks = str.maketrans({".": point, ",": thousands, "-": minus})
    return changed("n", lambda cell: cell and f"{float(cell):,}".translate(marks))


def labels(no, yes):
    return delimited(changed("y", lambda cell: yes if cell == "1" else no))


def with_missing_words():
    words = itertools.cycle(["NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None", "\\N", "?", "-"])
    return delimited(changed("n", lambda cell: cell or next(words)))


TEXT = delimited(TABLE)
HABITS = {
    "tabs": lambda: delimited(TABLE, delimiter="\t"),
    "pipes": lambda: delimited(TABLE, delimiter="|"),
    "quotes": lambda: delimited(TABLE, quoting=csv.QUOTE_ALL),
    "crlf": lambda: TEXT.replace("\n", "\r\n"),
    "cr": lambda: TEXT.replace("\n", "\r"),
    "no last line end": lambda: TEXT[:-1],
    "byte-order mark": lambda: TEXT.encode("utf-8-sig"),
    "utf-16": lambda: delimited(TABLE, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "big-endian": lambda: ("\ufeff" + TEXT).encode("utf-16-be"),
    "latin-1": lambda: TEXT.encode("latin-1"),
    "decomposed": lambda: unicodedata.normalize("NFD", TEXT),
    "spaces": lambda: TEXT.replace(",", " , "),
    "case and order": lambda: delimited(
        r[::-1] for r in [[c.upper() for c in TABLE[0]], *TABLE[1:]]
    ),
    "title": lambda: "Clicks, by user\n,,,,\n" + TEXT,
    "unused column": lambda: delimited([*row, 'two\n"lines"'] for row in TABLE),
    "index": lambda: delimited([i or "", *row] for i, row in enumerate(TABLE)),
    "empty columns": lambda: TEXT.replace("\n", ",,\n"),
    "empty rows": lambda: TEXT.replace("\n", "\n\n,,,,\n"),
    "floats": lambda: delimited(changed("user", lambda cell: cell and cell + ".0")),
    "missing": with_missing_words,
    "decimal commas": lambda: delimited(numbers(",", "."), delimiter=";"),
    "quoted decimal commas": lambda: delimited(numbers(",", "\u00a0", "\u2212")),
    "thousands": lambda: delimited(numbers(".", ",")),
    "apostrophes": lambda: delimited(numbers(".", "'")),
    "-1/1": lambda: labels("-1", "1"),
    "yes/no": lambda: labels("no", "Yes"),
    "True/False": lambda: labels("False", "True"),
}


def test_every_saving_habit_gives_the_clean_files_model(job):
    clean = trained(job, "clean", TEXT.encode())
    for number, (habit, write) in enumerate(HABITS.items()):
        data = write()
        data = data if isinstance(data, bytes) else data.encode()
        assert data != TEXT.encode(), habit
        assert trained(job, f"habit{number}", data) == clean, habit


def test_an_open_decimal_mark_is_asked_for(job):
    def with_number(text):
        return delimited(changed("n", lambda _: text), delimiter=";").encode()

    path = save(job, "open", with_number("1,234"))
    assert "data.decimal" in job.run(status=2, **reading(path)).stderr
    for name, mark, plain in [("point", '"."', "1234"), ("comma", '","', "1.234")]:
        decided = trained(job, name, path.read_bytes(), data__decimal=mark)
        assert decided == trained(job, f"plain-{name}", with_number(plain))


def test_ten_thousand_small_files_train(job):
    folder = job.file.with_name("parts")
    folder.mkdir()
    for i in range(10000):
        kind = "gzip" if i % 100 == 0 else "csv"
        (folder / f"part-{i:05}").write_bytes(WRITERS[kind](ROWS[i % 1000 :][: i % 3]))
    summary = job.train(train__batch_size=1000, **reading(folder), **SEVERAL)
    assert (summary["rows_trained"], summary["rows_rejected"]) == (9999, 0)


def test_a_job_from_before_data_encoding_still_hashes_its_bytes(tmp_path):
    folder = Path(__file__).with_name("recorded") / "latin1"

    def predicted(path):
        return [float(line) for line in oarlock("predict", folder, path).stdout.split()]

    expected = [float(line) for line in (folder / "predictions.txt").read_text().split()]
    assert predicted(folder / "rows.csv") == pytest.approx(expected, abs=1e-6)
    (tmp_path / "utf-8.csv").write_bytes((folder / "rows.csv").read_text("latin-1").encode())
    assert predicted(tmp_path / "utf-8.csv") != pytest.approx(expected, abs=1e-3)
