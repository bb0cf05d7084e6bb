"""A job whose roles each have a network namespace, joined by a relay that delays packets.

The kernel may lack netem, and a relay of single frames would take the job's cores. This one passes
TCP's large unsegmented packets between tun devices, so TCP still counts segments of 1,500 bytes.
"""

import collections
import contextlib
import fcntl
import json
import os
import select
import shutil
import struct
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from live_job import MOST_JOB_SECONDS, Json, MeasurementError, undisturbed

TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
TUN_WITH_OFFLOAD_HEADER, CHECKSUMS_AND_TSO = 0x5001, 3
# After the offload header: of the IP version, and of the last byte of the destination.
VERSION_OFFSET, HOST_OFFSET = 10, 10 + 19


@dataclass(frozen=True)
class Outcome:
    """A host is named as "trainer0"."""

    summary: Json
    cpu_seconds: dict[str, float]
    sent_bytes: dict[tuple[str, str], int]
    round_trip_seconds: float


def ip(*arguments: str) -> None:
    done = subprocess.run(["ip", *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        raise MeasurementError(f"ip {' '.join(arguments)}: {done.stderr.strip()}")


@contextlib.contextmanager
def host(number: int, congestion_control: str) -> Iterator[tuple[str, int]]:
    """Its namespace, and the relay's end of its only link."""
    name = f"oar{os.getpid()}h{number}"
    ip("netns", "add", name)
    try:
        with Path("/dev/net/tun").open("r+b", buffering=0) as link:
            fcntl.ioctl(
                link, TUNSETIFF, struct.pack("16sH", name.encode(), TUN_WITH_OFFLOAD_HEADER)
            )
            fcntl.ioctl(link, TUNSETOFFLOAD, CHECKSUMS_AND_TSO)
            ip("link", "set", name, "netns", name)
            ip("-n", name, "address", "add", f"192.0.2.{number}/24", "dev", name)
            ip("-n", name, "link", "set", name, "up", "txqueuelen", "10000")
            ip("-n", name, "link", "set", "lo", "up")
            route = ["192.0.2.0/24", "dev", name, "congctl", congestion_control]
            ip("-n", name, "route", "replace", *route)
            os.set_blocking(link.fileno(), False)
            yield name, link.fileno()
    finally:
        ip("netns", "delete", name)


class Relay:
    """`links` are by the last byte of each host's address."""

    def __init__(self, links: dict[int, int], delay_seconds: float) -> None:
        self.links, self.delay_seconds = links, delay_seconds
        self.sources = {link: number for number, link in links.items()}
        self.queue: collections.deque[tuple[float, bytes]] = collections.deque()
        self.sent_bytes: collections.Counter[tuple[int, int]] = collections.Counter()
        self.packets, self.held_seconds = 0, 0.0

    def run_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            if self.queue and self.queue[0][0] + self.delay_seconds <= now:
                came, packet = self.queue.popleft()
                os.write(self.links[packet[HOST_OFFSET]], packet)
                self.packets, self.held_seconds = self.packets + 1, self.held_seconds + now - came
                continue
            due = self.queue[0][0] + self.delay_seconds if self.queue else end
            for link in select.select(self.sources, [], [], due - now)[0]:
                self.take(link)

    def take(self, link: int) -> None:
        with contextlib.suppress(BlockingIOError):
            while packet := os.read(link, 1 << 17):
                if packet[VERSION_OFFSET] >> 4 == 4 and packet[HOST_OFFSET] in self.links:
                    self.queue.append((time.monotonic(), packet))
                    self.sent_bytes[self.sources[link], packet[HOST_OFFSET]] += len(packet)


def run(
    program: Path,
    folder: Path,
    job: Json,
    trainers: int,
    pservers: int,
    round_trip_seconds: float,
    threads: int | None = None,
    congestion_control: str = "cubic",
) -> Outcome:
    """From scratch. The relay runs in this process, ahead of the job's in the scheduler."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "job.json").write_text(json.dumps(job))
    roles = {"master": ["master", "job.json", "--out=out", f"--trainers={trainers}"]}
    roles["master"].append(f"--pservers={pservers}")
    compute = [f"--threads={threads or max(len(os.sched_getaffinity(0)) // trainers, 1)}"]
    for index in range(trainers):
        roles[f"trainer{index}"] = ["trainer", f"--index={index}", *compute, "--device=cpu"]
    for index in range(pservers):
        roles[f"pserver{index}"] = ["pserver", f"--index={index}", "--threads=1"]
    names = dict(enumerate(roles, 1))
    environment = {**os.environ, "OARLOCK_CACHE_DIR": str(folder / "cache")}
    cpu_seconds: dict[str, float] = {}
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "roles.log").open("wb"))
        links, running = {}, {}
        for number, name in names.items():
            namespace, links[number] = stack.enter_context(host(number, congestion_control))
            listen = f"--listen=192.0.2.{number}" + ("" if "trainer" in name else ":7000")
            command = ["ip", "netns", "exec", namespace, str(program), *roles[name], listen]
            command += ["--insecure"] + ([] if number == 1 else ["--master=192.0.2.1:7000"])
            running[name] = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=log, stderr=log
            )
            stack.callback(running[name].wait)
            stack.callback(running[name].kill)
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        relay = Relay(links, round_trip_seconds / 2)
        deadline = time.monotonic() + MOST_JOB_SECONDS
        while running and time.monotonic() < deadline:
            relay.run_for(0.2)
            for name, process in list(running.items()):
                pid, status, usage = os.wait4(process.pid, os.WNOHANG)
                if pid == 0:
                    continue
                running.pop(name).returncode = status
                if status != 0:
                    raise MeasurementError(f"{name} failed; see {log.name}")
                cpu_seconds[name] = usage.ru_utime + usage.ru_stime
        if running:
            raise MeasurementError(f"the job did not end within {MOST_JOB_SECONDS} s")
    return Outcome(
        undisturbed(json.loads((folder / "out/summary.json").read_text())),
        cpu_seconds,
        {(names[a], names[b]): count for (a, b), count in relay.sent_bytes.items()},
        2 * relay.held_seconds / relay.packets,
    )
