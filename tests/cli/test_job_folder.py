"""A job's folder is its own and private, and nothing in it is replaced or misreported."""

import os
import shutil
import signal
import stat
import subprocess

import pytest
from days import digest_of, with_cell
from freezing import freeze, wake
from harness import OARLOCK, PATIENCE_SECONDS, click_rows, oarlock, pids, write_csv


def ended(launcher):
    _, said = launcher.communicate(timeout=PATIENCE_SECONDS)
    return launcher.returncode, said


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("pservers", [0, 1])
def test_a_job_whose_folder_was_given_to_another_leaves_it_alone(job, pservers):
    launcher = job.start(pservers=pservers, checkpoint__every_steps=100000)
    frozen = {launcher.pid, *pids(job.status()).values()}
    for pid in frozen:
        freeze(pid)
    shutil.rmtree(job.out)
    other = job.train(train__seed=2, pservers=pservers)
    before = contents(job.out)
    for pid in frozen:
        wake(pid)
    launcher.send_signal(signal.SIGINT)
    status, said = ended(launcher)
    assert status == 1 and "was removed, renamed or replaced" in said
    assert contents(job.out) == before
    assert digest_of(job.out) == other["model_digest"]


@pytest.mark.parametrize("every_steps", [20, 100000], ids=["saving", "between-saves"])
def test_a_job_whose_folder_is_renamed_ends_and_resumes_under_the_new_name(job, every_steps):
    launcher = job.start(checkpoint__every_steps=every_steps)
    moved = job.at("moved")
    job.out.rename(moved.out)
    launcher.send_signal(signal.SIGINT)
    assert ended(launcher)[0] == 1
    assert not list(job.out.glob("checkpoints/manifest-*"))
    steps = {"train__epochs": 100000, "train__max_steps": moved.status()["checkpoint_step"] + 30}
    assert moved.train(**steps)["model_digest"] == job.at("whole").train(**steps)["model_digest"]


def rights(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o777


def test_the_folder_is_private_or_its_groups(job):
    before = os.umask(0o002)
    try:
        job.run(train__max_steps=1)
        team = job.out.with_name("team")
        team.mkdir()
        team.chmod(0o2775)
        oarlock("train", job.file, "--out", team / "run", "--set", "train.max_steps=1")
        mixed = job.at("mixed")
        mixed.out.mkdir()
        (mixed.out / "notes.txt").write_text("mine")
        mixed.run(train__max_steps=1)
    finally:
        os.umask(before)
    assert (rights(job.out), rights(team / "run"), rights(mixed.out)) == (0o700, 0o770, 0o775)
    own = [rights(mixed.out / name) for name in ("spool", "checkpoints", "logs", "rejected.tsv")]
    assert own == [0o700, 0o700, 0o700, 0o600]


def test_a_run_that_fails_before_any_step_does_not_claim_the_folder(job):
    clean = job.at("clean").train()
    job.run(status=1, optimizer__dense="{type: sgd, lr: 1e30}", data__dense="[n, item]")
    assert job.train()["model_digest"] == clean["model_digest"]


def test_a_new_rate_for_a_finished_job_is_refused_and_overwrite_trains_with_it(job):
    first = job.train()
    (job.out / "notes.txt").write_text("mine")
    before = contents(job.out)
    assert "--overwrite" in job.run(status=2, optimizer__dense__lr=0.1).stderr
    oarlock("train", *job.arguments(data__label="nothing"), "--overwrite", status=2)
    assert "--overwrite" in job.run(status=2, train__max_steps=50).stderr
    assert contents(job.out) == before
    oarlock("train", *job.arguments(optimizer__dense__lr=0.1, pservers=1), "--overwrite")
    fresh = job.at("fresh").train(optimizer__dense__lr=0.1)
    assert job.summary()["model_digest"] == fresh["model_digest"] != first["model_digest"]
    assert (job.out / "notes.txt").read_text() == "mine"
    oarlock("inspect", job.out, "--verify")


def test_the_best_model_of_a_failed_job_can_be_named(job):
    settings = {"evaluation": "{every_steps: 10, keep_best: true, min_delta: 1}"}
    best = job.train(**settings)
    job.run(status=1, train__epochs=2, optimizer__dense__lr=1e30, **settings)
    model = job.out.with_name("model")
    assert f"{job.out}@10" in oarlock("export", job.out, "--out", model, status=2).stderr
    oarlock("export", f"{job.out}@10", "--out", model)
    assert best["model_digest"] in oarlock("inspect", model).stdout


def test_overwrite_leaves_a_running_job_alone(job):
    launcher = job.start()
    assert "already running" in oarlock("train", *job.arguments(), "--overwrite", status=2).stderr
    launcher.send_signal(signal.SIGINT)
    assert ended(launcher)[0] == 130


@pytest.mark.parametrize(
    ("lines", "settings", "status", "told"),
    [
        (["broken"] * 500 + click_rows(500), {}, 2, "has failed"),
        (click_rows(500), {"train__max_steps": 0}, 0, "has trained no row"),
        (with_cell(click_rows(1000), 0, "0"), {}, 0, "only rows with label 0"),
    ],
    ids=["failed", "untrained", "one-class"],
)
def test_an_unfit_job_replaces_no_model_unless_its_checkpoint_is_named(
    job, lines, settings, status, told
):
    job.run(train__max_steps=20)
    model, test = job.out.with_name("model"), job.file.with_name("test.csv")
    oarlock("export", job.out, "--out", model)
    good = oarlock("predict", model, test).stdout
    unfit = job.at("unfit")
    write_csv(job.file.with_name("train.csv"), lines)
    unfit.run(status=status, **settings)
    assert told in oarlock("export", unfit.out, "--out", model, "--overwrite", status=2).stderr
    oarlock("predict", unfit.out, test, status=0 if "train__max_steps" in settings else 2)
    assert oarlock("predict", model, test).stdout == good
    oarlock("export", f"{unfit.out}@{unfit.summary()['steps']}", "--out", model, "--overwrite")


def test_stop_names_the_step_that_is_saved(job):
    launcher = job.start(pservers=1, checkpoint__every_steps=10**9, recovery__silence_seconds=1)
    status = job.await_step(50)
    # The launcher would replace the pserver, and take the job back by itself.
    freeze(launcher.pid)
    os.kill(pids(status)["pserver", 0], signal.SIGKILL)
    done = oarlock("stop", job.out)
    wake(launcher.pid)
    ended(launcher)
    assert done.stdout == f"stopped at step {job.summary()['steps']}\n" == "stopped at step 0\n"


@pytest.fixture
def hangups_count():
    """A job would ignore SIGHUP if the suite ran under nohup. A handler is not inherited."""
    previous = signal.signal(signal.SIGHUP, lambda *_: None)
    yield
    signal.signal(signal.SIGHUP, previous)


@pytest.mark.usefixtures("hangups_count")
@pytest.mark.parametrize("pservers", [0, 1])
def test_a_closed_terminal_saves_the_job(job, pservers):
    launcher = job.start(pservers=pservers, checkpoint__every_steps=10**9)
    step = job.status()["step"]
    launcher.stderr.close()
    launcher.send_signal(signal.SIGHUP)
    assert launcher.wait(PATIENCE_SECONDS) == 129
    assert job.summary()["state"] == "stopped" and job.summary()["steps"] >= step


def test_a_job_under_nohup_goes_on(job):
    arguments = map(str, job.arguments(train__epochs=100000))
    launcher = subprocess.Popen(["nohup", OARLOCK, "train", *arguments], stdout=subprocess.DEVNULL)
    job.processes.append(launcher)
    job.await_step(1)
    launcher.send_signal(signal.SIGHUP)
    job.await_step(job.status()["step"] + 2000)
    launcher.terminate()
    assert launcher.wait(PATIENCE_SECONDS) == 143


def test_a_running_job_that_prunes_is_no_damaged_one(job):
    job.start(checkpoint__every_steps=3, checkpoint__keep=1)
    for _ in range(10):
        oarlock("inspect", job.out, "--verify")
    # Its reader is slow, so that checkpoint is long gone when the dense part is printed.
    values = job.spawn("inspect", job.out, "--values", stdout=subprocess.PIPE)
    values.stdout.peek(1)
    job.await_step(job.status()["step"] + 100)
    assert b"\t\t\t" in values.communicate()[0] and values.returncode == 0
    child = job.at("child").train(train__init_from=job.out, train__max_steps=0, pservers=1)
    assert child["model_digest"] == child["parent"]["model_digest"]


def test_a_resume_does_not_give_up_a_damaged_best_model(job):
    settings = {"evaluation": "{every_steps: 10, keep_best: true, min_delta: 1}"}
    best = job.train(**settings)
    [part] = (job.out / "checkpoints/parts").glob(f"*-step{best['best_step']}-dense")
    kept = part.read_bytes()
    part.unlink()
    assert "the best model" in job.run(status=1, train__epochs=2, **settings).stderr
    part.write_bytes(kept)
    assert job.train(train__epochs=2, **settings)["model_digest"] == best["model_digest"]


FAILING_CLOSE = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int close(int fd) {
  char link[64], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  int fails = readlink(link, path, sizeof path - 1) > 0 && strstr(path, getenv("FAILING")) &&
              (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
  int result = syscall(SYS_close, fd);
  if (fails) errno = EDQUOT;
  return fails ? -1 : result;
}
"""


def test_a_write_that_fails_only_when_its_file_is_closed_fails_the_command(job, monkeypatch):
    """So a full quota shows on NFS."""
    job.run(train__max_steps=10)
    library, scores = job.out.with_name("close.so"), job.out.with_name("scores.txt")
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=FAILING_CLOSE, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("ASAN_OPTIONS", os.getenv("ASAN_OPTIONS", "") + ":verify_asan_link_order=0")
    monkeypatch.setenv("FAILING", "-step20-dense")
    assert "quota" in job.run(status=1, train__max_steps=20).stderr
    assert job.summary()["steps"] == 10
    monkeypatch.setenv("FAILING", scores.name)
    with scores.open("w") as out:
        command = [OARLOCK, "predict", f"{job.out}@10", job.file.with_name("test.csv")]
        assert subprocess.run(command, stdout=out).returncode == 1
