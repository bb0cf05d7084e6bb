"""Who may call a job's services, and what a bad request does to them."""

import os
import random
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from cluster import MASTER, Cluster
from harness import PATIENCE_SECONDS, oarlock, pids
from test_elastic import stop
from test_same_model import model, unbroken

STATUS = "/oarlock.pb.MasterService/GetStatus"
EXCHANGE = "/oarlock.pb.PserverService/Exchange"
HEALTH, SERVING = "/grpc.health.v1.Health/Check", b"\x08\x01"
SECRET_FILE = ".oarlock-secret"
MASTER_METHODS = "Join Heartbeat NextTask FinishTask Deal Reject Rendezvous Lease Commit Scale Stop"
OPTIONS = [("grpc.ssl_target_name_override", "oarlock"), ("grpc.enable_http_proxy", 0)]
OVER_GRPC = {"tables__transport": "grpc"}


def certs(folder):
    oarlock("certs", folder)
    return folder


def channel(address, trusted=None, shown=None):
    """Both are folders of certificates."""
    if trusted is None:
        return grpc.insecure_channel(address, OPTIONS[1:])
    own = [(shown / name).read_bytes() for name in ("tls.key", "tls.crt")] if shown else []
    credentials = grpc.ssl_channel_credentials((trusted / "ca.crt").read_bytes(), *own)
    return grpc.secure_channel(address, credentials, OPTIONS)


def call(channel, method, request=b""):
    """The answer's bytes, or the code of the refusal."""
    try:
        if method == EXCHANGE:
            return next(
                channel.stream_stream(method)(iter([request]), timeout=PATIENCE_SECONDS), b""
            )
        return channel.unary_unary(method)(request, timeout=PATIENCE_SECONDS)
    except grpc.RpcError as error:
        return error.code()


def services(job):
    """The address of each server, with a method of its own."""
    methods = {"master": STATUS, "pserver": EXCHANGE}
    processes = job.status()["processes"]
    return [
        (each["address"], methods[each["role"]]) for each in processes if each["role"] in methods
    ]


def test_every_service_refuses_a_client_without_the_jobs_certificate(job, tmp_path):
    own, other = certs(tmp_path / "own"), certs(tmp_path / "other")
    arguments = job.arguments(trainers=2, pservers=2, train__epochs=100000, **OVER_GRPC)
    launcher = job.spawn("train", *arguments, "--tls", own, stderr=subprocess.PIPE, text=True)
    job.await_step(1)
    assert len(services(job)) == 3
    for address, method in services(job):
        for trusted, shown in [(None, None), (own, None), (own, other), (other, other)]:
            with channel(address, trusted, shown) as stranger:
                assert {call(stranger, each) for each in (method, HEALTH)} == {
                    grpc.StatusCode.UNAVAILABLE
                }
        with channel(address, own, own) as member:
            assert call(member, HEALTH) == SERVING and isinstance(call(member, method), bytes)
    master = services(job)[0][0]
    oarlock("stop", "--master", master, "--tls", other, "--no-wait", status=1)
    assert "running" in oarlock("status", "--master", master, "--tls", own).stdout
    assert stat.S_IMODE((job.out / ".tls/tls.key").stat().st_mode) == 0o600
    summary, _ = stop(job, launcher)
    assert not summary["recoveries"] and not (job.out / ".tls").exists()
    assert model(summary) == unbroken(job, summary["steps"], trainers=2)


def test_malformed_and_oversized_requests_get_errors_and_the_job_goes_on(job):
    launcher, rng = job.start(trainers=2, pservers=1, **OVER_GRPC), random.Random(1)
    (master, _), (pserver, _) = services(job)
    with channel(master) as to_master, channel(pserver) as to_pserver:
        for name in MASTER_METHODS.split():
            for request in [b"\xff" * 9, b"\x0a\x7f", *(rng.randbytes(40) for _ in range(20))]:
                assert isinstance(
                    call(to_master, f"/oarlock.pb.MasterService/{name}", request), grpc.StatusCode
                )
        assert call(to_master, "/oarlock.pb.MasterService/Absent") == grpc.StatusCode.UNIMPLEMENTED
        assert b"must start with a header" in call(to_pserver, EXCHANGE)
        for _ in range(100):
            assert call(to_pserver, EXCHANGE, rng.randbytes(40))  # A frame with the failure.
        huge = bytes((256 << 20) + 1)
        assert call(to_master, STATUS, huge) == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert call(to_pserver, EXCHANGE, huge) == grpc.StatusCode.RESOURCE_EXHAUSTED
    job.await_step(job.await_step(1)["step"] + 50)
    summary, _ = stop(job, launcher)
    assert not summary["recoveries"]
    assert model(summary) == unbroken(job, summary["steps"], trainers=2)


AS_ANOTHER_USER = """
import os, sys, grpc
address, method, secret = sys.argv[1:]
asking = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]).stream_stream(method)
os.setuid(65534)  # It connects only at the first call.
try:
    print(bool(next(asking(iter([b""]), metadata=[("oarlock-secret", secret)], timeout=60))))
except grpc.RpcError as error:
    print(error.code().name)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="being another user needs root")
def test_another_user_of_the_machine_needs_the_secret(job):
    launcher = job.start(pservers=1, **OVER_GRPC)
    secret = (job.out / SECRET_FILE).read_text()
    assert stat.S_IMODE((job.out / SECRET_FILE).stat().st_mode) == 0o600
    for address, method in services(job):
        for shown, expected in [
            ("", "UNAUTHENTICATED"),
            (secret[::-1], "UNAUTHENTICATED"),
            (secret, "True"),
        ]:
            command = [sys.executable, "-c", AS_ANOTHER_USER, address, method, shown]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.stdout.strip() == expected, done.stderr
        with channel(address) as owner:
            assert isinstance(call(owner, method), bytes)
    _, said = stop(job, launcher)
    assert secret not in said + oarlock("logs", job.out).stdout
    assert not (job.out / SECRET_FILE).exists()


AT_THE_LOCAL_SOCKET = """
import os, socket, sys
os.setuid(int(sys.argv[2]))
link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
link.settimeout(60)
link.connect("\\0" + sys.argv[1])
if os.getuid() == 0:
    link.send(b"a wrong secret")
print(link.recv(100))
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="being another user needs root")
def test_a_pserver_shares_no_memory_with_another_user_or_without_its_secret(job):
    launcher = job.start(pservers=1)
    files = Path(f"/proc/{pids(job.await_step(1))['pserver', 0]}/fd")
    own = {file.resolve().name for file in files.iterdir()}
    sockets = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    (name,) = {row[7][1:] for row in sockets if f"socket:[{row[6]}]" in own and len(row) > 7}
    for user in ("65534", "0"):
        command = [sys.executable, "-c", AT_THE_LOCAL_SOCKET, name, user]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stdout.strip() == "b''", done.stderr
    assert not stop(job, launcher)[0]["recoveries"]


@pytest.mark.parametrize(("text", "mode"), [("a" * 64, 0o644), ("guessable", 0o600)])
def test_a_secret_that_others_could_know_is_replaced(job, text, mode):
    job.out.mkdir()
    (job.out / SECRET_FILE).write_text(text)
    (job.out / SECRET_FILE).chmod(mode)
    launcher = job.start(pservers=1)
    assert (job.out / SECRET_FILE).read_text() != text
    assert stat.S_IMODE((job.out / SECRET_FILE).stat().st_mode) == 0o600
    stop(job, launcher)


class SecuredCluster(Cluster):
    def command(self, place):
        host = "::1" if place[0] == "trainer" else "[::1]:0"
        return [*super().command(place), "--tls", self.certs, "--listen", host]

    def status_command(self):
        return [*super().status_command(), "--tls", self.certs]


def test_roles_that_are_started_by_hand_share_a_folder_of_certificates(job, tmp_path):
    cluster = SecuredCluster(job, trainers=2, pservers=1, train__epochs=100000, **OVER_GRPC)
    cluster.certs = certs(tmp_path / "certs")
    cluster.start_all().advance()
    assert "give --tls" in oarlock("status", job.out, status=1).stderr
    for flags in [[], ["--tls", certs(tmp_path / "other")]]:
        assert "already running" in oarlock("train", *job.arguments(), *flags, status=2).stderr
    cluster.advance()
    cluster.kill(MASTER)
    assert "stopped" in oarlock("status", job.out).stdout
    cluster.start(MASTER)
    cluster.advance()
    summary = cluster.stop()
    assert model(summary) == unbroken(job, summary["steps"], trainers=2)


def test_unfit_certificates_are_named_before_anything_starts(job, tmp_path):
    own, other = certs(tmp_path / "own"), certs(tmp_path / "other")
    assert "already" in oarlock("certs", own, status=2).stderr
    for name, source, words in [
        ("ca.crt", other / "ca.crt", "does not vouch"),
        ("tls.key", other / "tls.key", "not the certificate's"),
        ("tls.key", job.file, "key is not PEM"),
        ("tls.crt", job.file, "certificate is not PEM"),
    ]:
        mixed = shutil.copytree(own, tmp_path / "mixed", dirs_exist_ok=True)
        shutil.copy(source, mixed / name)
        assert words in oarlock("train", *job.arguments(), "--tls", mixed, status=2).stderr
    assert "ca.crt" in oarlock("train", *job.arguments(), "--tls", tmp_path, status=2).stderr
    assert not job.out.exists()
