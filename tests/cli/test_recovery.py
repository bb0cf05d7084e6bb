"""What one kind of failure costs, and when the job gives up."""

import os
import signal

import pytest
from cluster import MASTER, Cluster
from freezing import freeze, freeze_in, wake
from harness import PATIENCE_SECONDS, is_alive, oarlock, pids, wait_for
from test_same_model import model, unbroken

ENDLESS = {"train__epochs": 100000}
# So that a frozen process holds the job still for as long as a test likes.
PATIENT = {"recovery__silence_seconds": 300, "recovery__grace_seconds": 600}


def failures(summary):
    return [(entry["role"], entry["index"]) for entry in summary["recoveries"]]


def test_a_frozen_process_of_any_role_is_fenced_when_it_wakes(job):
    cluster = Cluster(job, 2, 2, checkpoint__every_steps=50, **ENDLESS).start_all()
    for place in [("trainer", 0), ("pserver", 1), MASTER]:
        cluster.advance()
        old = cluster.holders[place]
        freeze(old.pid)
        cluster.start(place)
        cluster.await_status(cluster.is_whole)
        wake(old.pid)
        cluster.expect_fenced(old, place)
    cluster.advance()
    summary = cluster.stop()
    assert model(summary) == unbroken(job, summary["steps"], trainers=2)


def test_members_that_were_given_an_address_follow_the_master_to_a_new_one(job):
    cluster = Cluster(job, 1, 1, checkpoint__every_steps=50, **ENDLESS)
    cluster.start(MASTER)
    cluster.master_flag = wait_for(cluster.contact)["address"]
    cluster.start(("trainer", 0))
    cluster.start(("pserver", 0))
    cluster.advance()
    cluster.kill(MASTER)
    cluster.master_arguments += ["--listen", "127.0.0.2:0"]
    cluster.start(MASTER)
    cluster.advance()
    summary = cluster.stop()
    assert failures(summary) == [MASTER]
    assert model(summary) == unbroken(job, summary["steps"], trainers=1)


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_a_trainer_with_a_survivor_replays_at_most_one_step(job, transport):
    cluster = Cluster(job, 2, 2, tables__transport=transport, **ENDLESS).start_all()
    victims = [("trainer", 0), ("trainer", 1)]
    for place in victims:
        assert cluster.advance()["checkpoint_step"] == 0
        freeze_in("push", [cluster.holders[place].pid], give_up=cluster.check_holders)
        cluster.kill(place)
        cluster.start(place)
    cluster.advance()
    summary = cluster.stop()
    assert failures(summary) == victims
    assert max(entry["replayed_steps"] for entry in summary["recoveries"]) <= 1
    assert model(summary) == unbroken(job, summary["steps"], trainers=2)


def test_trainers_of_a_large_network_all_reduce_over_gloo_and_survive_a_death(job):
    large = {"model__hidden": "[1500, 1500]", "train__batch_size": 16}
    cluster = Cluster(job, 2, 1, **large, **ENDLESS).start_all()
    cluster.advance()
    cluster.kill(("trainer", 1))
    cluster.start(("trainer", 1))
    cluster.advance()
    summary = cluster.stop()
    assert failures(summary) == [("trainer", 1)]
    assert model(summary) == unbroken(job, summary["steps"], trainers=2, **large)
    assert "all-reduce: Gloo" in oarlock("logs", job.at("unbroken").out).stdout


@pytest.mark.parametrize(("trainers", "place"), [(2, ("pserver", 0)), (1, ("trainer", 0))])
def test_a_pserver_or_the_only_trainer_goes_back_to_the_checkpoint(job, trainers, place):
    job.train(trainers=trainers, train__max_steps=30)
    cluster = Cluster(job, trainers, 1, **ENDLESS).start_all()
    seen = cluster.advance()
    cluster.kill(place)
    cluster.start(place)
    cluster.advance()
    summary = cluster.stop()
    assert failures(summary) == [place]
    (recovery,) = summary["recoveries"]
    assert recovery["step"] >= seen["step"]
    assert recovery["step"] - recovery["replayed_steps"] == 30
    assert model(summary) == unbroken(job, summary["steps"], trainers)


def test_regrouping_again_and_again_with_no_new_step_ends_the_job(job):
    cluster = Cluster(job, 1, 1, **ENDLESS, **PATIENT).start_all()
    cluster.advance()
    master, place = cluster.holders[MASTER], ("pserver", 0)
    freeze(cluster.holders["trainer", 0].pid)

    def has_ended():
        return (job.out / "summary.json").exists()

    replaced = 0
    while not has_ended():
        assert replaced < 20
        cluster.kill(place)
        pid = cluster.start(place).pid
        wait_for(lambda pid=pid: has_ended() or pid in pids(cluster.status()).values())
        replaced += 1
    cluster.kill(("trainer", 0))
    cluster.expect_exit(master, 1, "keeps failing")
    assert replaced > 12
    assert job.summary()["state"] == "failed"
    assert "pserver 0" in job.summary()["error"]


def test_the_launcher_gives_up_on_a_process_that_keeps_dying(job):
    launcher = job.start(pservers=1, **PATIENT)
    first = pids(job.await_step(1))
    freeze(first["trainer", 0])
    killed = set()

    def kill_the_new_pserver():
        status = job.status()
        pid = pids(status).get(("pserver", 0)) if status["state"] else None
        if pid and pid not in killed:
            os.kill(pid, signal.SIGKILL)
            killed.add(pid)
        assert len(killed) < 20
        return launcher.poll() is not None

    wait_for(kill_the_new_pserver)
    error = launcher.communicate(timeout=PATIENCE_SECONDS)[1]
    assert launcher.returncode == 1
    assert "pserver-0 keeps dying" in error
    assert "killed by signal 9" in error.splitlines()[-1]
    assert len(killed) > 8
    assert not any(map(is_alive, first.values()))


def test_many_deaths_at_once_are_no_crash_loop(job):
    cluster = Cluster(job, 1, 14, **ENDLESS, **PATIENT).start_all()
    cluster.advance(1)
    for act in (cluster.kill, cluster.start):
        for index in range(14):
            act(("pserver", index))
    cluster.advance(1)
    summary = cluster.stop()
    assert len(summary["recoveries"]) == 14
    assert model(summary) == unbroken(job, summary["steps"], 1)


def test_a_fenced_master_that_holds_the_tables_exits_and_leaves_the_trainer(job):
    cluster = Cluster(job, 1, 0, recovery__grace_seconds=1000, **ENDLESS).start_all()
    cluster.advance()
    old = cluster.holders[MASTER]
    freeze(old.pid)
    cluster.start(MASTER)
    cluster.advance()
    old.send_signal(signal.SIGCONT)
    cluster.expect_fenced(old, MASTER)
    cluster.advance()
    summary = cluster.stop()
    assert model(summary) == unbroken(job, summary["steps"], 1)
