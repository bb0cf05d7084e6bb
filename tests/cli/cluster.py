"""Runs a job's roles one by one, as a scheduler does."""

import json
import signal
import subprocess

from harness import OARLOCK, PATIENCE_SECONDS, STATUS_PAUSE_SECONDS, pids, wait_for

MASTER = ("master", 0)


def places(trainers, pservers):
    counts = {"master": 1, "trainer": trainers, "pserver": pservers}
    return [(role, index) for role, count in counts.items() for index in range(count)]


class Cluster:
    """A place is a role and an index. Whoever owns `job.processes` ends what is left running.

    Every master gets the flags of the first, and a new port.
    """

    def __init__(self, job, trainers, pservers, **settings):
        self.job = job
        self.first_places = places(trainers, pservers)
        self.master_arguments = job.arguments(trainers, pservers, threads=None, **settings)
        self.master_flag = job.out
        self.holders = {}
        self.logs = {}

    def command(self, place):
        role, index = place
        if role == "master":
            return [OARLOCK, role, *self.master_arguments]
        device = ["--device", "cpu"] if role == "trainer" else []
        flags = ["--master", self.master_flag, "--index", index, "--threads", 1, *device]
        return [OARLOCK, role, *flags]

    def status_command(self):
        return [OARLOCK, "status", self.job.out, "--json"]

    def start(self, place):
        """The place's last holder is left as it is."""
        folder = self.job.out.with_name(f"{self.job.out.name}-logs")
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{len(self.logs):02}-{place[0]}-{place[1]}.log"
        with path.open("w") as log:
            process = subprocess.Popen(list(map(str, self.command(place))), stdout=log, stderr=log)
        self.job.processes.append(process)
        self.holders[place], self.logs[process] = process, path
        return process

    def start_all(self):
        for place in reversed(self.first_places):
            self.start(place)
        return self

    def kill(self, place):
        """Leaves the place empty."""
        process = self.holders.pop(place)
        process.kill()
        process.wait()

    def log(self, process):
        return self.logs[process].read_text()

    def describe(self, process):
        last_lines = "\n".join(self.log(process).splitlines()[-5:])
        return f"{self.logs[process].name} ended with status {process.returncode}:\n{last_lines}"

    def expect_exit(self, process, status, message=""):
        process.wait(PATIENCE_SECONDS)
        assert process.returncode == status and message in self.log(process), self.describe(process)

    def expect_fenced(self, process, place):
        message = "has taken over" if place == MASTER else "has taken this one's place"
        self.expect_exit(process, 1, message)

    def check_holders(self):
        for process in self.holders.values():
            assert not process.poll(), self.describe(process)

    def contact(self):
        """None until the present master has published its own."""
        try:
            contact = json.loads((self.job.out / "master.json").read_text())
        except FileNotFoundError:
            return None
        return contact if contact["pid"] == self.holders[MASTER].pid else None

    def status(self):
        """Never asks an earlier master, which may be frozen."""
        if not self.contact():
            return {"state": None, "processes": []}
        command = list(map(str, self.status_command()))
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def is_whole(self, status):
        """Whether the job runs on the present holders, and on no others."""
        holders = {place: process.pid for place, process in self.holders.items()}
        return status["state"] == "running" and pids(status) == holders

    def await_status(self, condition):
        def ready():
            self.check_holders()
            status = self.status()
            return status if condition(status) else None

        return wait_for(ready, STATUS_PAUSE_SECONDS)

    def advance(self, steps=50):
        """Waits until the job is whole, and has then trained that many more steps."""
        goal = self.await_status(self.is_whole)["step"] + steps
        return self.await_status(lambda status: self.is_whole(status) and status["step"] >= goal)

    def stop(self):
        """Stops the job at a checkpoint, and returns its summary."""
        self.holders[MASTER].send_signal(signal.SIGINT)
        for place, process in self.holders.items():
            self.expect_exit(process, 130 if place == MASTER else 0)
        return self.job.summary()
