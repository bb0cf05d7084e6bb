"""Damage is named with its file and place, and is never taken for the end of a file."""

import gzip
import os
import re

import pytest
from formats import WRITERS, as_csv, reading, save, typed_rows
from harness import PATIENCE_SECONDS, oarlock, wait_for

ROWS = typed_rows(1500)


def cut(data):
    return data[: len(data) * 2 // 3 | 1]


def flipped(data):
    at = len(data) * 2 // 3
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("kind", "spoil", "place"),
    [
        ("gzip", cut, r"byte [\d,]+"),
        ("gzip", flipped, r"byte [\d,]+"),
        ("gzip", lambda data: data + b"junk", r"byte [\d,]+"),
        ("zstd", cut, r"byte [\d,]+"),
        ("tfrecord", cut, r"TFRecord [\d,]+, at byte"),
        ("tfrecord", flipped, r"TFRecord [\d,]+, at byte"),
        ("parquet", cut, "footer"),
        ("csv", lambda data: cut(data.decode().encode("utf-16")), r"byte [\d,]+"),
        ("csv", lambda data: data + b"x" * (5 << 20), ":1502: the line is longer than 4 MiB"),
    ],
)
def test_a_damaged_file_ends_training_and_prediction(job, kind, spoil, place):
    path = save(job, "damaged", spoil(WRITERS[kind](ROWS)))
    job.train(train__max_steps=1, data__eval="[]")
    for done in [
        job.at("one").run(status=2, **reading(path)),
        job.at("several").run(status=2, trainers=2, pservers=1, **reading("train.csv", path)),
        oarlock("predict", job.out, path, status=2),
    ]:
        assert re.search(f"{re.escape(str(path))}.*{place}", done.stderr), done.stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_line_and_junk_bytes_are_bad_rows_with_their_lines(job, pack):
    lines = as_csv(ROWS).splitlines(keepends=True)
    lines[99] = b"1,2,3,\0\0\0\0,a\n"
    lines[699] = b"\x89\xff\x01\x1b[2J\n"
    lines[-1] = b"1,2"
    path = save(job, "rows", pack(b"".join(lines)))
    assert job.train(**reading(path))["rows_trained"] == len(ROWS) - 3
    assert {(file, int(line)) for file, line, _ in job.rejected()} == {
        (str(path), line) for line in (100, 700, 1501)
    }
    scores = oarlock("predict", job.out, path).stdout.split()
    assert [line for line, score in enumerate(scores, 2) if score == "nan"] == [100, 700, 1501]


def test_what_is_quoted_from_a_file_stays_text(job):
    cells = [b"=1+1", b"+A1", b"@SUM(A1)", b"-A1", b'"a\n=1\t=2\r=3"', b"\x1b[2J", b"\xff\x9b"]
    bad = [line % cell for cell in cells for line in (b"%s,1,1,a,b\n", b"1,%s,1,a,b\n")]
    path = save(job, "rows", as_csv(ROWS) + b"".join(bad))
    printed = job.run(status=2, data__max_bad_rows=len(bad) - 1, pservers=1, **reading(path)).stderr
    job.train(**reading(path))
    rejected = job.rejected()
    assert [len(row) for row in rejected] == [3] * len(bad)
    assert all(cell.isprintable() and cell[0] not in '=+-@"' for row in rejected for cell in row)
    for text in [printed, *(log.read_text() for log in job.out.glob("logs/*"))]:
        assert text.replace("\n", "").isprintable()


def edit(path, pack):
    """One label changes, and the file's size and times do not."""
    times = path.stat()
    with path.open("r+b") as file:
        file.write(pack(as_csv(ROWS).replace(b"\n1,", b"\n0,", 1)))
    assert path.stat().st_size == times.st_size
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def append(path, pack):
    with path.open("ab") as file:
        file.write(pack(b"1,2,3,a,b\n"))


def replace(path, pack, rows=ROWS[::-1]):
    path.with_name("new").write_bytes(pack(as_csv(rows)))
    path.with_name("new").replace(path)


def stored(data):
    """gzip whose size depends only on that of the data."""
    return gzip.compress(data, compresslevel=0, mtime=0)


@pytest.mark.parametrize("pack", [bytes, stored])
@pytest.mark.parametrize("change", [edit, append, replace])
def test_a_file_that_changes_under_a_job_ends_it(job, change, pack):
    path = save(job, "rows", pack(as_csv(ROWS)))
    launcher = job.start(**reading(path))
    change(path, pack)
    error = launcher.communicate(timeout=PATIENCE_SECONDS)[1]
    assert launcher.returncode == 2
    assert f"{path} has changed" in error


@pytest.mark.parametrize("pack", [bytes, stored])
def test_a_file_that_is_touched_or_copied_over_itself_has_not_changed(job, pack):
    path = save(job, "rows", pack(as_csv(ROWS)))
    launcher = job.start(**reading(path))
    for touch in [lambda: os.utime(path, (1, 1)), lambda: replace(path, pack, ROWS)]:
        touch()
        # More than two epochs, so that every shard is read again.
        goal = job.await_step(1)["step"] + 50
        wait_for(lambda goal=goal: launcher.poll() is not None or job.status()["step"] >= goal)
        assert launcher.poll() is None, launcher.stderr.read()
    launcher.terminate()
    assert launcher.wait(PATIENCE_SECONDS) == 143
