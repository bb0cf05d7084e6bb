"""Runs commands one after another within one deadline, each with its own log and time limit."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# A process that is stuck in the driver may outlast SIGKILL.
REAP_SECONDS = 1


@dataclass(frozen=True)
class Ending:
    status: int | None  # As Popen gives it; None if the command ran out of time.
    seconds: float
    output: str

    def describe(self) -> str:
        if self.status is None:
            return f"timed out after {self.seconds:.0f} s"
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status)})"
        return f"exit status {self.status}"

    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2].strip()


def share_of(seconds_left: float, weight: float, later_weights: float) -> float:
    """A stage counts double against later ones: most end early, and none can starve the rest."""
    return max(0, seconds_left) * 2 * weight / (2 * weight + later_weights)


def has_ended(process: subprocess.Popen[bytes]) -> bool:
    """Leaves it unreaped, so that its group's id cannot pass to another process."""
    return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


@dataclass(frozen=True)
class Stage:
    name: str
    logs: Path
    limit_seconds: float

    def file(self, suffix: str) -> Path:
        return self.logs / (re.sub(r"\W+", "-", self.name).strip("-") + suffix)

    def run(self, command: list[str], environment: Mapping[str, str]) -> Ending:
        """Leaves nothing running in the command's process group, however this ends."""
        start = time.monotonic()
        header = f"$ {shlex.join(command)}\n"
        self.file(".log").write_text(header)
        with self.file(".log").open("ab") as log:
            try:
                process = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                return Ending(127, 0, str(error))
        try:
            deadline = start + self.limit_seconds
            while not (ended := has_ended(process)) and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(REAP_SECONDS)
        output = self.file(".log").read_text(errors="replace").removeprefix(header)
        return Ending(process.returncode if ended else None, time.monotonic() - start, output)
