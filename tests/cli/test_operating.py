"""Metrics, probes and logs; and wait, stop and logs on a job of this machine."""

import json
import re
import signal
import subprocess
import urllib.error
import urllib.request

import pytest
from cluster import MASTER, Cluster
from harness import PATIENCE_SECONDS, oarlock, wait_for
from prometheus_client.parser import text_string_to_metric_families

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class WatchedCluster(Cluster):
    def command(self, place):
        return [*super().command(place), "--monitor", "127.0.0.1:0", "--log-format", "json"]

    def get(self, place, path):
        """The page, or the HTTP status."""
        found = wait_for(lambda: re.search(r"http://[\d.:]+", self.log(self.holders[place])))
        try:
            return DIRECT.open(found[0] + path, timeout=PATIENCE_SECONDS).read().decode()
        except urllib.error.HTTPError as error:
            return error.code

    def metrics(self, place):
        families = text_string_to_metric_families(self.get(place, "/metrics"))
        return {
            " ".join([sample.name, *sample.labels.values()]): sample.value
            for family in families
            for sample in family.samples
        }


def test_each_role_serves_probes_and_metrics_and_logs_json(job):
    all_rows = job.at("short").train()["table_rows"]
    cluster = WatchedCluster(job, trainers=1, pservers=1, train__epochs=100000)
    trainer, pserver = ("trainer", 0), ("pserver", 0)
    cluster.start(trainer)
    assert [cluster.get(trainer, path) for path in ("/healthz", "/readyz", "/x")] == [
        "ok\n",
        503,
        404,
    ]
    for place in (pserver, MASTER):
        cluster.start(place)
    status = cluster.advance(200)
    for place in cluster.holders:
        wait_for(lambda place=place: cluster.get(place, "/readyz") == "ok\n")
        assert cluster.metrics(place)["process_resident_memory_bytes"] > 1e6
    # Each page shows what its role last published, which may be older than the status.
    wait_for(lambda: cluster.metrics(MASTER)["oarlock_step"] >= status["step"])
    of_master = cluster.metrics(MASTER)
    assert 0 < of_master["oarlock_loss"] < 1
    assert of_master["oarlock_state running"] == of_master["oarlock_processes trainer"] == 1
    wait_for(lambda: cluster.metrics(trainer).get("oarlock_phase_seconds_total compute", 0) > 0)
    wait_for(lambda: cluster.metrics(pserver)["oarlock_table_rows"] == all_rows)
    assert cluster.stop()["table_rows"] == all_rows
    for process in cluster.logs:
        lines = [json.loads(line) for line in cluster.log(process).splitlines()]
        assert lines and all(line.keys() == {"time", "level", "message"} for line in lines)


def test_the_cause_of_a_roles_end_is_json_too(job):
    arguments = job.arguments(threads=None, data__label='a"\\b')
    said = oarlock("master", *arguments, "--log-format", "json", status=2).stderr
    assert 'a"' in json.loads(said)["message"]


def test_stop_saves_and_wait_gives_the_result(job):
    launcher = job.start(pservers=1)
    waiters = [
        job.spawn("wait", job.out, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    assert all("step" in waiter.stderr.readline() for waiter in waiters)
    waiters[1].send_signal(signal.SIGINT)
    assert "the job goes on" in waiters[1].communicate(timeout=PATIENCE_SECONDS)[1]
    job.await_step(job.await_step(1)["step"] + 20)

    said = oarlock("stop", job.out).stdout
    assert said == f"stopped at step {job.summary()['steps']:,}\n"
    assert waiters[0].communicate(timeout=PATIENCE_SECONDS)[0].startswith("stopped: ")
    assert launcher.wait(PATIENCE_SECONDS) == waiters[0].returncode == 130
    assert oarlock("stop", job.out).stdout == said

    printed = job.run(train__epochs=100000, train__max_steps=job.summary()["steps"] + 5).stdout
    assert oarlock("wait", job.out).stdout == printed
    assert (
        oarlock("logs", job.out, "pserver-0").stdout == (job.out / "logs/pserver-0.log").read_text()
    )
    assert "trainer-0 | " in oarlock("logs", job.out).stdout
    assert "no log of 'trainer-1'" in oarlock("logs", job.out, "trainer-1", status=2).stderr


def test_wait_gives_the_cause_of_a_failure(job):
    said = job.run(status=1, optimizer__dense="{type: sgd, lr: 1e30}").stderr
    assert oarlock("wait", job.out, status=1).stderr in said


VOLUME = "cluster={image: i, volumes: {mount: /, nfs: {}}}"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--on", "ssh"], "go together"),
        (["--hosts", "file"], "go together"),
        (["--on", "ssh", "--hosts", "absent"], "--hosts: cannot read absent"),
        (["--detach"], "for --on k8s"),
        (["--monitor", "9090"], "HOST:PORT"),
        (["--on", "k8s"], "needs cluster.image"),
        (["--on", "k8s", "--set", "cluster.image=i"], "--out: the pods would not see"),
        (["--on", "k8s", "--set", "cluster={image: i, volumes: {nfs: {}}}"], "absolute `mount`"),
        (["--on", "k8s", "--set", VOLUME, "--set", "train.lanes=0"], "train.lanes"),
        (["--on", "k8s", "--set", VOLUME], "needs kubectl"),
        (["--set", "cluster.imge=i"], "the nearest is 'cluster.image'"),
    ],
)
def test_a_mistake_about_where_to_run_is_named(job, monkeypatch, flags, words):
    monkeypatch.setenv("PATH", "")
    assert words in oarlock("train", *job.arguments(), *flags, status=2).stderr
