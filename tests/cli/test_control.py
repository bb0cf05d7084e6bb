"""Roles under a scheduler that replaces what it ends, and steers through a control file."""

import json
import signal
import socket

import pytest
from cluster import MASTER, Cluster
from harness import OARLOCK, PATIENCE_SECONDS
from test_same_model import model, unbroken

EXACT = {"train__exact": "true"}


class ControlledCluster(Cluster):
    def __init__(self, job, trainers, pservers):
        super().__init__(job, trainers, pservers)
        self.file, self.result = (job.file.with_name(name) for name in ("control.json", "result"))
        self.control = {"version": 1, "out": str(job.out), "result": str(self.result)}
        self.steer(run="first", trainers=trainers, pservers=pservers, grace_seconds=60)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.master_flag = f"localhost:{free.getsockname()[1]}"

    def steer(self, **changes):
        self.control |= changes
        self.file.write_text(json.dumps(self.control))

    def command(self, place):
        if place != MASTER:
            return [*super().command(place), "--control", self.file]
        settings = ["--set", "train={epochs: 100000, exact: true}", "--listen", self.master_flag]
        # A test must not pass by sitting out the grace period.
        settings += ["--set", f"recovery.grace_seconds={2 * PATIENCE_SECONDS}"]
        return [OARLOCK, "master", self.job.file, "--control", self.file, *settings]

    def stop(self):
        self.steer(stop=True)
        for place, process in self.holders.items():
            self.expect_exit(process, 130 if place == MASTER else 0)
        return self.job.summary()


@pytest.mark.parametrize(("trainers", "pservers"), [(1, 0), (2, 2)])
def test_sigterm_ends_only_its_process_and_costs_no_step(job, trainers, pservers):
    cluster = ControlledCluster(job, trainers, pservers).start_all()
    for place in cluster.first_places:
        cluster.advance()
        victim = cluster.holders.pop(place)
        victim.send_signal(signal.SIGTERM)
        cluster.expect_exit(victim, 143)
        cluster.start(place)
    cluster.advance()
    summary = cluster.stop()
    assert not summary["recoveries"]
    assert model(summary) == unbroken(job, summary["steps"], trainers=1, **EXACT)


def test_members_wait_for_a_place_and_outlast_losing_it(job):
    cluster = ControlledCluster(job, trainers=1, pservers=0).start_all()
    spares = [("trainer", 1), ("pserver", 0)]
    for place in spares:
        cluster.start(place)
    for trainers, pservers in [(1, 0), (2, 1), (1, 0), (2, 1)]:
        cluster.steer(trainers=trainers, pservers=pservers)
        count = 1 + trainers + pservers
        cluster.await_status(
            lambda now, count=count: now["state"] == "running" and len(now["processes"]) == count
        )
    summary = cluster.stop()
    assert model(summary) == unbroken(job, summary["steps"], trainers=1, **EXACT)


def test_a_process_that_starts_after_the_end_ends_but_a_new_run_resumes(job):
    cluster = ControlledCluster(job, trainers=1, pservers=1).start_all()
    cluster.advance()
    summary = cluster.stop()
    cluster.result.unlink()
    cluster.steer(stop=False)
    for place in cluster.first_places:
        cluster.expect_exit(cluster.start(place), 130 if place == MASTER else 0)
    assert json.loads(cluster.result.read_text())["summary"] == summary == job.summary()
    cluster.steer(run="second")
    assert cluster.start_all().advance()["step"] > summary["steps"]


def test_a_member_that_finds_no_master_gives_up_with_a_status_of_its_own(job):
    cluster = ControlledCluster(job, trainers=1, pservers=1)
    cluster.steer(grace_seconds=1)
    cluster.expect_exit(cluster.start(("pserver", 0)), 3)


def test_members_end_with_a_master_that_cannot_write_its_folder(job):
    cluster = ControlledCluster(job, trainers=1, pservers=1)
    cluster.steer(out=str(job.file / "below-a-file"))
    cluster.start_all()
    for place in cluster.first_places[1:]:
        cluster.expect_exit(cluster.holders[place], 0)
    assert cluster.holders[MASTER].wait(PATIENCE_SECONDS) in (1, 2)
    assert "below-a-file" in cluster.result.read_text()


def test_a_new_master_follows_the_control_file_and_not_the_sizes_of_the_last(job):
    cluster = ControlledCluster(job, trainers=1, pservers=0).start_all()
    cluster.advance()
    cluster.steer(trainers=2)
    cluster.start(("trainer", 1))
    cluster.advance()
    cluster.kill(MASTER)
    cluster.kill(("trainer", 1))
    cluster.steer(trainers=1)
    cluster.start(MASTER)
    assert len(cluster.advance()["processes"]) == 2


def test_a_frozen_master_is_not_taken_for_a_stopped_job(job):
    cluster = ControlledCluster(job, trainers=1, pservers=0).start_all()
    cluster.advance()
    cluster.holders[MASTER].send_signal(signal.SIGSTOP)
    assert job.status()["state"] == "recovering"
    cluster.holders[MASTER].send_signal(signal.SIGCONT)
    cluster.advance()
