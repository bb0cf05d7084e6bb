"""Checkpoints cost what has changed, and a bad one loses no more than it must."""

import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import OARLOCK, PATIENCE_SECONDS, Job, oarlock, write_csv
from test_same_model import model

# Each row of the data has a key of its own, so a step changes 100 rows of the table.
ROWS = 6400
ROWS_IN_STEP = 100
RECORD_BYTES = 8 + 4 + 2 * 5 * 4
JOB = """
data: {train: train.csv, label: y, dense: [n], sparse: [user]}
model: {embedding_dim: 4, hidden: [8]}
train: {batch_size: 100, epochs: 100}
checkpoint: {keep: 100}
"""


@pytest.fixture
def job(tmp_path):
    lines = [f"{int(row % 7 < 3)},{row % 7},{row}" for row in range(ROWS)]
    write_csv(tmp_path / "train.csv", lines, "y,n,user")
    (tmp_path / "job.yaml").write_text(JOB)
    return Job(tmp_path / "job.yaml", tmp_path / "out")


def step_of(part):
    return int(re.search(r"-step(\d+)-", part.name)[1])


class Checkpoint(NamedTuple):
    manifest: Path
    step: int
    parts: list[Path]

    def named(self, kind):
        """`kind` is tables, changes or dense. The oldest comes first."""
        return sorted((part for part in self.parts if f"-{kind}" in part.name), key=step_of)

    def base_steps(self):
        return frozenset(map(step_of, self.named("tables")))

    def needs(self, path):
        return path in [self.manifest, *self.parts]


def read_checkpoint(manifest):
    text = oarlock("inspect", manifest).stdout
    step = re.search(r"^step +([\d,]+),", text, re.MULTILINE)[1].replace(",", "")
    names = re.findall(r"g\d+-v\d+-step\d+-\w+", text)
    return Checkpoint(manifest, int(step), [manifest.parent / "parts" / name for name in names])


def checkpoints(job):
    return [read_checkpoint(path) for path in sorted(job.out.glob("checkpoints/manifest-*"))]


def train(job, steps, every, **options):
    return job.train(train__max_steps=steps, checkpoint__every_steps=every, **options)


def unbroken(job, steps):
    return model(job.at(f"unbroken{steps}").train(train__max_steps=steps))


def values(path):
    return sorted(oarlock("inspect", path, "--values").stdout.splitlines())


@pytest.mark.parametrize("every", [2, 8])
def test_an_increments_size_follows_the_rows_changed(job, every):
    train(job, 128, every)
    # These fall in the second epoch, where rows change and none is new.
    sizes = [
        part.stat().st_size
        for part in job.out.glob("checkpoints/parts/*-changes0")
        if step_of(part) > ROWS // ROWS_IN_STEP
    ]
    assert len(sizes) >= 0.75 * 64 / every
    assert sizes == pytest.approx([every * ROWS_IN_STEP * RECORD_BYTES] * len(sizes), rel=0.05)


@pytest.mark.parametrize(
    ("every", "steps", "longest"),
    [
        pytest.param(1, 24, (15, 16), id="too long"),
        pytest.param(20, 300, (3, 4), id="larger than the table"),
        pytest.param(48, 192, (0,), id="most rows changed"),
    ],
)
def test_a_new_base_ends_a_chain(job, every, steps, longest):
    train(job, steps, every)
    saved = checkpoints(job)
    assert [each.step for each in saved] == list(range(0, steps + 1, every))
    assert max(len(each.named("changes")) for each in saved) in longest


@pytest.mark.parametrize(("pservers", "later_pservers"), [(0, 2), (3, 0)])
def test_a_base_and_its_increments_equal_one_full_save(job, pservers, later_pservers):
    train(job, 100, 10, pservers=pservers)
    *earlier, chain = saved = checkpoints(job)
    while len(chain.named("changes")) < 2 * max(pservers, 1):
        chain.manifest.unlink()
        *earlier, chain = earlier
    assert chain.step > ROWS // ROWS_IN_STEP, f"no row is in the chain twice: {saved}"

    full = job.at("full")
    digest = full.train(train__max_steps=chain.step)["model_digest"]
    assert checkpoints(full)[-1].named("changes") == []
    assert digest in oarlock("inspect", job.out, "--verify").stdout
    assert values(job.out) == values(full.out)
    rows = job.file.with_name("train.csv")
    assert oarlock("predict", job.out, rows).stdout == oarlock("predict", full.out, rows).stdout
    assert model(train(job, 130, 10, pservers=later_pservers)) == unbroken(job, 130)


@pytest.mark.parametrize(("keep", "every", "steps"), [(1, 8, 56), (3, 8, 56), (2, 48, 192)])
def test_pruning_leaves_keep_checkpoints_and_two_bases(job, keep, every, steps):
    train(job.at("all"), steps, every)
    every_one = checkpoints(job.at("all"))
    others = [each for each in every_one if each.base_steps() != every_one[-1].base_steps()]
    expected = others[-1:] + every_one[-max(keep - 1, 1) :]

    train(job, steps, every, checkpoint__keep=keep)
    kept = checkpoints(job)
    assert [each.step for each in kept] == [each.step for each in expected]
    assert len({each.base_steps() for each in kept}) == 2
    needed = {part for each in kept for part in each.parts}
    assert set(job.out.glob("checkpoints/parts/*")) == needed
    oarlock("inspect", job.out, "--verify")


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def resume_past(job, saved, spoiled, pservers):
    """Checks a resume of a job that saves every 8 steps, and returns the step it went back to."""
    before = set(job.out.glob("checkpoints/parts/*"))
    said = job.run(train__max_steps=80, checkpoint__every_steps=8, pservers=pservers).stderr
    warnings = "\n".join(job.summary()["warnings"])
    for path in spoiled:
        assert path.name in said
        assert path.name in warnings
    assert model(job.summary()) == unbroken(job, 80)
    back_to = min(map(step_of, set(job.out.glob("checkpoints/parts/*")) - before)) - 8
    assert back_to == max(each.step for each in saved if not any(map(each.needs, spoiled)))
    return back_to


@pytest.mark.parametrize(
    ("pick", "spoil", "pservers"),
    [
        pytest.param(lambda last: last.named("changes")[-1], flip_a_bit, 0, id="last increment"),
        pytest.param(lambda last: last.named("changes")[2], Path.unlink, 2, id="inner increment"),
        pytest.param(lambda last: last.named("tables")[0], flip_a_bit, 3, id="base"),
        pytest.param(lambda last: last.named("dense")[0], cut_short, 1, id="dense"),
        pytest.param(lambda last: last.manifest, flip_a_bit, 1, id="manifest"),
    ],
)
def test_damage_is_named_and_the_job_goes_back_no_further_than_it_must(job, pick, spoil, pservers):
    train(job, 56, 8, pservers=2)
    saved = checkpoints(job)
    path = pick(saved[-1])
    spoil(path)
    assert path.name in oarlock("inspect", job.out, "--verify", status=1).stderr
    assert resume_past(job, saved, [path], pservers) > 0


def test_step_0_is_a_checkpoint_to_go_back_to(job):
    train(job, 16, 8)
    saved = checkpoints(job)
    spoiled = [each.named("dense")[0] for each in saved[1:]]
    for path in spoiled:
        flip_a_bit(path)
    assert resume_past(job, saved, spoiled, pservers=1) == 0


@pytest.mark.parametrize(("pattern", "pservers"), [("parts/*-dense*", 2), ("manifest-*", 0)])
def test_with_no_good_checkpoint_the_job_refuses_and_changes_none(job, pattern, pservers):
    def snapshot():
        paths = (path for path in job.out.glob("checkpoints/**/*") if path.is_file())
        return {path: path.read_bytes() for path in paths if not path.match("generation-*")}

    train(job, 24, 8)
    spoiled = list(job.out.glob(f"checkpoints/{pattern}"))
    for path in spoiled:
        flip_a_bit(path)
    before = snapshot()
    said = job.run(status=1, train__max_steps=80, pservers=pservers).stderr
    assert any(path.name in said for path in spoiled), said
    assert snapshot() == before


# Less than the next base, and more than anything else that the job writes.
ROOM_BYTES = 200_000


def run_with_a_file_size_limit(job, options):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM_BYTES, ROOM_BYTES))

    command = [OARLOCK, "train", *map(str, job.arguments(**options))]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, preexec_fn=limit
    )


def run_on_a_small_disk(job, options):
    """The disk is gone when the run ends, so the job's folder is copied there and back."""
    disk = job.at("disk")
    disk.out.mkdir()
    used_bytes = sum(path.stat().st_size + 4096 for path in job.out.rglob("*") if path.is_file())
    private = ["unshare", "--mount", "--propagation", "private"]
    probe = [*private, "mount", "-t", "tmpfs", "tmpfs", disk.out]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs in a private namespace is not permitted")
    script = """
        bytes=$1 folder=$2 disk=$3; shift 3
        mount -t tmpfs -o "size=$bytes" tmpfs "$disk" && cp -a "$folder/." "$disk" || exit 99
        "$@"; status=$?
        rm -r "$folder" && cp -a "$disk" "$folder" || exit 99
        exit $status
    """
    command = [*private, "sh", "-c", script, "sh", used_bytes + ROOM_BYTES, job.out, disk.out]
    command += [OARLOCK, "train", *disk.arguments(**options)]
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )


@pytest.mark.parametrize("pservers", [0, 1])
@pytest.mark.parametrize(
    ("run", "cause"),
    [(run_with_a_file_size_limit, "File too large"), (run_on_a_small_disk, "No space left")],
    ids=["file size limit", "tmpfs"],
)
def test_a_full_disk_ends_the_job_and_loses_no_earlier_checkpoint(job, run, cause, pservers):
    train(job, 16, 8)
    options = {"train__max_steps": 192, "checkpoint__every_steps": 64, "checkpoint__keep": 1}
    done = run(job, options | {"pservers": pservers})
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert "shares with a pserver" not in done.stderr
    oarlock("inspect", job.out, "--verify")
    assert checkpoints(job)[-1].step == 16
    assert model(job.train(**options)) == unbroken(job, 192)
