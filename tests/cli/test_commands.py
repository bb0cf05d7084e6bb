"""Each command, as a person or a scheduler uses it."""

import contextlib
import json
import os
import pty
import random
import re
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS, Job, click_rows, oarlock, pids, wait_for, write_csv


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def listening_hosts(pid):
    sockets = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # A reader opens and closes files all along.
            sockets.add(fd.readlink().name)
    hosts = set()
    for table in ("tcp", "tcp6"):
        for line in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]:
            cells = line.split()
            if cells[3] == "0A" and f"socket:[{cells[9]}]" in sockets:
                hosts.add(cells[1].partition(":")[0])
    return hosts


def test_roles_that_a_scheduler_starts_in_any_order_give_the_launchers_model(job):
    address = free_address()
    members = [job.spawn("pserver", "--master", address)]
    members += [
        job.spawn("trainer", "--master", address, "--threads", 1, "--device", "cpu") for _ in "ab"
    ]
    oarlock("master", *job.arguments(trainers=2, pservers=1, threads=None), "--listen", address)
    assert [member.wait(PATIENCE_SECONDS) for member in members] == [0, 0, 0]
    assert job.summary()["model_digest"] == job.at("launched").train(trainers=2)["model_digest"]


def test_a_second_master_is_refused_unless_the_first_is_frozen_and_then_fences_it(job):
    arguments = job.arguments(threads=None, train__epochs=100000, checkpoint__every_steps=20)
    address = free_address()
    first = job.spawn("master", *arguments, "--listen", address, stderr=subprocess.PIPE, text=True)
    job.spawn("trainer", "--master", address)
    job.await_step(1)
    assert "already running" in job.run(status=2).stderr
    assert "already running" in oarlock("master", *arguments, status=2).stderr

    first.send_signal(signal.SIGSTOP)
    assert "cannot listen" in oarlock("master", *arguments, "--listen", address, status=1).stderr
    assert len(list(job.out.glob("checkpoints/generation-*"))) == 1
    job.spawn("master", *arguments)
    wait_for(lambda: list(job.out.glob("checkpoints/generation-*2")))
    first.send_signal(signal.SIGCONT)
    assert "has taken over" in first.communicate(timeout=PATIENCE_SECONDS)[1]
    assert first.returncode == 1
    assert not (job.out / "summary.json").exists()


def test_a_signal_to_a_spare_trainer_leaves_the_job_running(job):
    job.start(pservers=1)
    address = job.await_step(1)["processes"][0]["address"]
    spare = job.spawn("trainer", "--master", address, stderr=subprocess.PIPE, text=True)
    assert "device" in spare.stderr.readline()
    spare.terminate()
    assert spare.wait(PATIENCE_SECONDS) == 143
    job.await_step(job.await_step(1)["step"] + 1000)


def test_a_closed_pipe_does_not_fail_the_job(job):
    launcher = job.spawn("train", *job.arguments(), stdout=subprocess.PIPE)
    launcher.stdout.close()
    assert launcher.wait(PATIENCE_SECONDS) == 0


def test_a_member_that_never_comes_ends_the_job(job):
    arguments = job.arguments(pservers=1, threads=None, recovery__grace_seconds=1)
    assert "trainer 0 did not join" in oarlock("master", *arguments, status=1).stderr


def test_status_lists_the_processes_and_all_listen_on_loopback(job):
    job.start(trainers=2, pservers=2)
    status = job.await_status(lambda status: status["processes"][-1]["rows"] > 0)
    assert list(pids(status)) == [
        ("master", 0),
        ("trainer", 0),
        ("trainer", 1),
        ("pserver", 0),
        ("pserver", 1),
    ]
    assert status["processes"][-1]["bytes"] > 0
    hosts = set().union(*map(listening_hosts, pids(status).values()))
    assert hosts and hosts <= {"0100007F", "0000000000000000FFFF00000100007F"}
    remote = oarlock("status", "--master", status["processes"][0]["address"], "--json")
    assert pids(json.loads(remote.stdout)) == pids(status)
    assert re.match(r"running at step .*\n  role .*\n  master ", oarlock("status", job.out).stdout)
    assert len(list((job.out / "logs").iterdir())) == 5


def test_listening_beyond_loopback_must_be_asked_for(job):
    error = oarlock(
        "master", *job.arguments(threads=None), "--listen", "0.0.0.0:0", status=2
    ).stderr
    assert "--insecure" in error


def test_a_terminal_gets_a_bar_and_a_pipe_gets_lines(job):
    reader, terminal = pty.openpty()
    job.spawn("train", *job.arguments(train__epochs=100000), stderr=terminal)
    shown = b""
    while not re.search(
        rb"\r\x1b\[K\[[#.]+\] +\d+%  [\d,]+ rows  [\d,]+ rows/s  loss 0\.\d+  [\d:]+ left", shown
    ):
        assert select.select([reader], [], [], PATIENCE_SECONDS)[0]
        shown += os.read(reader, 4096)
        assert len(shown) < 20000, shown
    os.close(reader)
    os.close(terminal)

    launcher = job.at("piped").start()
    line = next(line for line in launcher.stderr if "left" in line)
    assert re.fullmatch(r"step [\d,]+ of [\d,]+ +\d+%  .* rows/s  loss .* left\n", line)


def test_predict_keeps_lines_aligned_and_needs_no_label(job):
    job.train()
    rows = [line.partition(",")[2] for line in click_rows(5000, seed=3)]
    clean = write_csv(job.file.with_name("clean.csv"), rows, "n,user,item,tags")
    expected = oarlock("predict", job.out, clean).stdout.split()
    assert all(re.fullmatch(r"0\.0*[1-9]\d{8}", line) for line in expected)
    for position in (0, 4095, 4096, 4999):
        rows[position], expected[position] = "oops", "nan"
    broken = write_csv(job.file.with_name("broken.csv"), rows, "n,user,item,tags")
    done = oarlock("predict", job.out, broken, broken)
    assert [float(line) for line in done.stdout.split()] == pytest.approx(
        [float(line) for line in expected] * 2, abs=1e-6, nan_ok=True
    )
    assert "broken.csv:4097: expected 4 cells, found 1" in done.stderr
    assert "no column 'y'" in oarlock("eval", job.out, clean, status=2).stderr


def test_predict_reads_a_job_that_is_pruning_its_checkpoints(job):
    launcher = job.start(checkpoint__every_steps=5, checkpoint__keep=1)
    job.await_status(lambda status: status["checkpoint_step"])
    for _ in range(10):
        assert (
            len(oarlock("predict", job.out, job.file.with_name("test.csv")).stdout.split()) == 2000
        )
    launcher.send_signal(signal.SIGTERM)


def test_criteo_text_trains_from_a_one_line_job(tmp_path):
    rng = random.Random(1)
    rows = []
    for _ in range(4000):
        cells = [rng.choice(["", "-1", "7", "123456"]) for _ in range(13)]
        cells += [rng.choice(["", "68fd1e64", "12345e10"]) for _ in range(26)]
        rows.append([str(int(cells[20] == "")), *cells])
    (tmp_path / "day").write_text("".join("\t".join(row) + "\n" for row in rows))
    (tmp_path / "unlabelled").write_text("".join("\t".join(row[1:]) + "\n" for row in rows))
    (tmp_path / "job.yaml").write_text("data: {train: day, eval: day}")
    job = Job(tmp_path / "job.yaml", tmp_path / "out")
    summary = job.train(train__epochs=5)
    assert (summary["table_rows"], summary["rows_rejected"]) == (26 * 3, 0)
    assert summary["eval"]["auc"] > 0.99
    scored = [oarlock("predict", job.out, tmp_path / name).stdout for name in ("day", "unlabelled")]
    assert scored[0] == scored[1]


def test_inspect_describes_checkpoints_and_programs(job):
    summary = job.train()
    text = oarlock("inspect", job.out).stdout
    assert summary["model_digest"] in text
    assert "hidden0.weight.vectors [12, 16]" in text
    first = min(job.out.glob("checkpoints/manifest-*"))
    assert re.search(r"step +0,", oarlock("inspect", first, "--verify").stdout)
    assert (
        "lookup_table_v2(Ids=sparse.user, W=embedding)"
        in oarlock("inspect", job.out / "program.pdmodel").stdout
    )
    assert "is no job folder" in oarlock("inspect", job.file, status=2).stderr


@pytest.mark.parametrize("command", ["status", "inspect", "predict", "eval"])
def test_a_folder_with_no_job_is_a_mistake(job, command):
    files = [job.file.with_name("test.csv")] if command in ("predict", "eval") else []
    assert "holds no" in oarlock(command, job.file.parent, *files, status=2).stderr


def test_a_recorded_job_keeps_its_ids_tags_and_partitions_and_its_export():
    folder = Path(__file__).with_name("recorded") / "format3"
    vectors = oarlock("embeddings", f"{folder}@day2.csv", "--feature", "item").stdout
    assert vectors.splitlines()[1:3] == [
        "a\t-0.248731509\t-0.349267542",
        "b\t0.143689066\t0.306865811",
    ]
    assert oarlock("tag", folder).stdout.splitlines()[-1] == "6\tday3.csv\tlast"
    oarlock("inspect", f"{folder}@last", "--verify")
    printed = oarlock("predict", folder.with_name("export2"), folder / "rows.csv").stdout
    expected = (folder / "predictions.txt").read_text().split()
    assert list(map(float, printed.split())) == pytest.approx(list(map(float, expected)), abs=1e-6)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_checkpoint_of_each_format_still_opens(version):
    folder = Path(__file__).with_name("recorded") / f"format{version}"
    oarlock("inspect", folder, "--verify")
    scores = [
        float(line) for line in oarlock("predict", folder, folder / "rows.csv").stdout.split()
    ]
    expected = [float(line) for line in (folder / "predictions.txt").read_text().split()]
    assert scores == pytest.approx(expected, abs=1e-6)
