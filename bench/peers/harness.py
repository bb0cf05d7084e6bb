"""Runs a peer's processes in a network namespace of their own, and collects their result.

The namespace has only loopback. So a peer can reach nothing else, nothing can reach the ports that
it opens on every interface, and its fixed ports are always free. Making one needs root.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

from peers.workload import BATCH, HIDDEN, WARM_UP_BATCHES

Step = TypeVar("Step")

PACKAGE = Path(__file__).resolve().parent
CLONE_NEWNET = 0x40000000
TIMEOUT_SECONDS = 600


class PeerError(Exception):
    pass


@dataclass(frozen=True)
class Job:
    """What each of a peer's processes is told. `work` is absolute."""

    name: str
    model: str
    batches: int
    processes: int
    work: Path
    seed: int = 1  # Only the twins heed it.

    @property
    def hidden(self) -> list[int]:
        return HIDDEN[self.model]

    @property
    def folder(self) -> Path:
        """Empty when the job starts. It keeps the logs afterwards."""
        return self.work / "peers/runs" / self.name

    @property
    def result_file(self) -> Path:
        return self.folder / "result.json"


class Member:
    """One of the processes that launch() started. The job ends when rank 0 has reported."""

    def __init__(self) -> None:
        job, self.rank, self._launched = json.loads(sys.argv[1])
        self.job = Job(**job | {"work": Path(job["work"])})
        self._first_step = self._warm = self._done = self._launched

    def first_step_done(self) -> None:
        self._first_step = time.monotonic()

    def warm_up_done(self) -> None:
        self._warm = time.monotonic()

    def training_done(self) -> None:
        self._done = time.monotonic()

    def own_batches(self) -> range:
        """This member's share, in a job whose members all train."""
        return range(self.rank, self.job.batches, self.job.processes)

    def timed(self, steps: Iterable[Step]) -> Iterator[Step]:
        """Times a loop over own_batches(), in a job whose members keep in step."""
        for count, step in enumerate(steps, start=1):
            yield step
            if count == 1:
                self.first_step_done()
            if count * self.job.processes == WARM_UP_BATCHES:
                self.warm_up_done()
        self.training_done()

    def report_training(self, auc: float) -> None:
        rows = (self.job.batches - WARM_UP_BATCHES) * BATCH
        self.report(rows / (self._done - self._warm), auc, self._first_step - self._launched)

    def report(self, rate: float, auc: float | None, startup_seconds: float) -> None:
        result = {"samples_per_s": rate, "auc": auc, "startup_s": startup_seconds}
        unfinished = self.job.result_file.with_suffix(".part")
        unfinished.write_text(json.dumps(result))
        unfinished.replace(self.job.result_file)


def command(environment: str, module: str) -> list[str]:
    """Runs a module of this package, from any folder. Installs the environment if it is missing."""
    setup = subprocess.run([PACKAGE / "setup", environment], stdout=subprocess.PIPE, text=True)
    if setup.returncode != 0:
        raise PeerError(f"bench/peers/setup could not make the environment {environment}")
    return ["env", f"PYTHONPATH={PACKAGE.parent}", setup.stdout.strip(), "-m", f"peers.{module}"]


def leave_network() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        reason = os.strerror(ctypes.get_errno())
        raise PeerError(f"a peer runs in its own network namespace, which needs root: {reason}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def wait_for_result(job: Job, members: list[subprocess.Popen[bytes]]) -> str:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        # The statuses are read first, as rank 0 may report and end between the two checks.
        statuses = [member.poll() for member in members]
        if job.result_file.exists():
            return job.result_file.read_text()
        if statuses[0] is not None or any(statuses):
            raise PeerError(f"{job.name} ended with no result; its logs are in {job.folder}")
        time.sleep(0.1)
    raise PeerError(f"{job.name} took over {TIMEOUT_SECONDS} s; its logs are in {job.folder}")


def launch(job: Job, program: list[str], variables: Mapping[str, str]) -> str:
    """Returns the result as a line of JSON. The caller stays in the new namespace for good."""
    leave_network()
    shutil.rmtree(job.folder, ignore_errors=True)
    job.folder.mkdir(parents=True)
    members: list[subprocess.Popen[bytes]] = []
    launched = time.monotonic()
    try:
        for rank in range(job.processes):
            orders = json.dumps([asdict(job), rank, launched], default=str)
            with (job.folder / f"{rank}.log").open("w") as log:
                members.append(
                    subprocess.Popen(
                        [*program, orders],
                        cwd=job.folder,
                        env={**os.environ, **variables},
                        stdout=log,
                        stderr=log,
                    )
                )
        return wait_for_result(job, members)
    finally:
        for member in members:
            member.kill()
            member.wait()
