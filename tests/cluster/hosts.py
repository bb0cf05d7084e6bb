"""Hosts made of network namespaces, on a bridge in the tests' own."""

import contextlib
import itertools
import socket
import subprocess

BRIDGE, GATEWAY = "bridge0", "192.0.2.1"
NUMBERS = itertools.count(2)


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


def make_bridge():
    ip("link", "add", BRIDGE, "up", "type", "bridge")
    # Or it would take a port's, and change with its ports.
    ip("link", "set", BRIDGE, "address", "02:00:00:00:00:01")
    ip("address", "add", f"{GATEWAY}/24", "dev", BRIDGE)


class Host:
    def __init__(self):
        number = next(NUMBERS)
        self.name, self.address = f"host{number}", f"192.0.2.{number}"
        self.inside = ["ip", "netns", "exec", self.name]
        ip("netns", "add", self.name)
        ip("link", "add", self.name, "up", "type", "veth", "peer", "eth0", "netns", self.name)
        ip("-n", self.name, "address", "add", f"{self.address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            ip("-n", self.name, "link", "set", link, "up")
        self.connect()

    def connect(self):
        ip("link", "set", self.name, "master", BRIDGE)

    def cut(self):
        """The link stays up, so packets vanish and neither end is told."""
        ip("link", "set", self.name, "nomaster")

    def pids(self):
        listed = subprocess.run(["ip", "netns", "pids", self.name], capture_output=True, check=True)
        return [int(pid) for pid in listed.stdout.split()]

    def remove(self):
        ip("link", "delete", self.name)
        ip("netns", "delete", self.name)


def listens(address, port):
    with contextlib.suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False


@contextlib.contextmanager
def server(command, log):
    with log.open("a") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
