"""Jobs over real sshd servers, on three hosts."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import OARLOCK, PATIENCE_SECONDS, Job, oarlock, pids, wait_for
from hosts import Host, listens, server

EXACT = {"train__exact": "true", "checkpoint__every_steps": 200, "recovery__silence_seconds": 2}
ENDLESS = EXACT | {"train__epochs": 100000}


@pytest.fixture
def hosts(tmp_path, bridge, monkeypatch):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    settings = [
        f"HostKey={key}",
        f"AuthorizedKeysFile={key}.pub",
        "StrictModes=no",
        f"SetEnv=HOME={tmp_path}",
    ]
    sshd = ["/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", *(f"-o{each}" for each in settings)]
    hosts = [Host() for _ in range(3)]
    (tmp_path / "known").write_text(f"* {key.with_suffix('.pub').read_text()}")
    aliases = "".join(f"Host {host.name}\n HostName {host.address}\n" for host in hosts)
    (tmp_path / "ssh config").write_text(
        f"IdentityFile {key}\nUserKnownHostsFile {tmp_path}/known\nConnectTimeout 3\n{aliases}"
    )
    # It stands in for ~/.ssh/config, which ssh finds by the user and not by HOME.
    ssh = tmp_path / "bin/ssh"
    ssh.parent.mkdir()
    ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F "{tmp_path}/ssh config" "$@"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{ssh.parent}:{os.environ['PATH']}")
    (tmp_path / "hosts").write_text("# three\n" + "".join(f"{host.name}\n" for host in hosts))
    with contextlib.ExitStack() as cleanup:
        for host in hosts:
            cleanup.callback(host.remove)
            host.sshd = cleanup.enter_context(server([*host.inside, *sshd], tmp_path / "sshd.log"))
            wait_for(lambda host=host: listens(host.address, 22))
        yield hosts


class SshJob(Job):
    def arguments(self, **options):
        top = self.file.parents[1]
        reach = {
            "cluster__ssh_options": json.dumps(["-4", "-o", "ConnectTimeout=3"]),
            "cluster__program": self.file.with_name("oarlock"),
        }
        flags = ["--on", "ssh", "--hosts", top / "hosts"]
        return [*super().arguments(**{"trainers": 3, "pservers": 3} | reach | options), *flags]

    def start(self, **options):
        arguments = self.arguments(**ENDLESS | options)
        launcher = self.spawn("train", *arguments, stderr=subprocess.PIPE, text=True)
        self.advance()
        return launcher

    def advance(self):
        goal = self.await_status(lambda status: len(status["processes"]) == 7)["step"] + 50
        return self.await_status(lambda now: len(now["processes"]) == 7 and now["step"] >= goal)


@pytest.fixture
def job(job, hosts, tmp_path):
    """Its files and its program have a path that would not survive a shell."""
    folder = tmp_path / """it's a "$(touch x)" folder"""
    folder.mkdir()
    for name in ("job.yaml", "train.csv", "test.csv"):
        (tmp_path / name).rename(folder / name)
    (folder / "oarlock").symlink_to(OARLOCK)
    return SshJob(folder / "job.yaml", folder / "out", job.processes)


def roles_on(hosts):
    found = []
    for pid in (pid for host in hosts for pid in host.pids()):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "oarlock\n":
                found.append(pid)
    return found


def test_a_job_survives_cut_hosts_and_kills_with_the_local_model(job, hosts, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "never-shown")
    launcher = job.start()
    status = job.status()
    assert [len(roles_on([host])) for host in hosts] == [3, 2, 2]
    assert {each["address"].split(":")[0] for each in status["processes"]} == {
        host.address for host in hosts
    }
    address = status["processes"][0]["address"]
    oarlock("status", "--master", address, status=1)
    command_lines = subprocess.run(["ps", "axww"], capture_output=True, text=True).stdout

    for host in (hosts[1], hosts[0]):  # The second has the master.
        host.cut()
        wait_for(lambda host=host: not roles_on([host]))
        host.connect()
        job.advance()
    victim = pids(job.advance())["trainer", 2]
    os.kill(victim, signal.SIGKILL)
    job.await_status(lambda status: pids(status).get(("trainer", 2), victim) != victim)
    job.advance()
    launcher.send_signal(signal.SIGINT)
    said = launcher.communicate(timeout=PATIENCE_SECONDS)[1]
    assert launcher.returncode == 130, said
    wait_for(lambda: not roles_on(hosts))

    settings = ENDLESS | {"train__max_steps": job.summary()["steps"] + 100}
    summary = job.train(**settings)
    assert summary["model_digest"] == job.at("local").train(**settings)["model_digest"]
    assert {"master", "trainer"} <= {each["role"] for each in summary["recoveries"]}
    logs = oarlock("logs", job.out).stdout
    assert all(f"{name} | " in logs for name in ("master", "trainer-2", "pserver-1"))
    assert not any(secret in logs + said + command_lines for secret in ("never-shown", "BEGIN"))
    assert not list(job.out.glob(".*"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_nothing_stays_behind_a_launcher_that_dies_or_freezes(job, hosts, number):
    job.start().send_signal(number)
    wait_for(lambda: not roles_on(hosts))


def test_scale_and_stop_reach_the_job(job, hosts):
    launcher = job.start()
    assert (
        "4 trainers and 1 pserver"
        in oarlock("scale", job.out, "--trainers", 4, "--pservers", 1).stdout
    )
    oarlock("stop", job.out)
    assert launcher.wait(PATIENCE_SECONDS) == 130


def test_hosts_are_checked_before_anything_starts(job, hosts, tmp_path):
    def refusal(**options):
        said = job.run(status=2, **options).stderr
        assert not (job.out / "checkpoints").exists() and not roles_on(hosts)
        return said

    assert "/no/oarlock" in refusal(cluster__program="/no/oarlock")
    older = tmp_path / "older"
    older.write_text("#!/bin/sh\necho oarlock-host 0.0.1 2 192.0.2.9\n")
    older.chmod(0o755)
    assert "of release 0.0.1" in refusal(cluster__program=older)

    # The last host gets a copy of the folder, in place of the shared one.
    copy = shutil.copytree(job.file.parent, tmp_path / "copy", symlinks=True)
    enter = ["nsenter", "--mount", "--target", str(hosts[2].sshd.pid)]
    subprocess.run([*enter, "mount", "--bind", copy, job.file.parent], check=True)
    said = refusal()
    assert hosts[2].name in said and "Every host must see" in said

    hosts[1].cut()
    assert f"the host {hosts[1].name}: ssh: " in refusal()
