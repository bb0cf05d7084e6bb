"""A job under `oarlock train`, watched and disturbed from outside while it runs."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# No job of a benchmark lasts this long unless it hangs.
MOST_JOB_SECONDS = 600
MOST_WAIT_SECONDS = 90


class MeasurementError(Exception):
    """The job failed, or did not do what the measurement relies on."""


@dataclass(frozen=True)
class Status:
    """`seconds` is the monotonic time of the answer's arrival, so never before what it tells of."""

    seconds: float
    state: str
    step: int
    checkpoint_step: int
    processes: list[Json]

    def process(self, role: str, index: int) -> Json:
        """Empty if the job lists no such process."""
        return next((p for p in self.processes if (p["role"], p["index"]) == (role, index)), {})


class Process:
    """One of a job's processes. A signal never reaches a later process with the same pid."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.descriptor = os.pidfd_open(pid)

    def send(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.descriptor, number)

    def cpu_seconds(self) -> float | None:
        """Of all its threads. None once it is gone."""
        # Linux's clock_getcpuclockid, which Python lacks. /proc counts only in steps of 10 ms.
        clock = ~self.pid << 3 | 2
        try:
            return time.clock_gettime(clock)
        except OSError:
            return None

    def field(self, name: str) -> int | None:
        """The number on that line of /proc/PID/status. None once the line is gone."""
        try:
            lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        except OSError:
            return None
        return next((int(line.split()[1]) for line in lines if line.startswith(f"{name}:")), None)


class LiveJob:
    """Made by `launch`. `history` holds every status that was asked for, in order."""

    def __init__(self, program: Path, folder: Path, launcher: subprocess.Popen[bytes]) -> None:
        self.program, self.folder, self.launcher = program, folder, launcher
        self.history: list[Status] = []
        self.held: list[Process] = []
        self.deadline = time.monotonic() + MOST_JOB_SECONDS

    def alive(self) -> bool:
        if time.monotonic() > self.deadline:
            raise self.failure(f"the job did not end within {MOST_JOB_SECONDS} s")
        return self.launcher.poll() is None

    def status(self) -> Status | None:
        """None while the folder holds no job yet."""
        command = [str(self.program), "status", str(self.folder / "out"), "--json"]
        answer = subprocess.run(command, capture_output=True, timeout=MOST_WAIT_SECONDS)
        if answer.returncode != 0:
            return None
        found = json.loads(answer.stdout)
        saved = -1 if found["checkpoint_step"] is None else found["checkpoint_step"]
        status = Status(time.monotonic(), found["state"], found["step"], saved, found["processes"])
        self.history.append(status)
        return status

    def await_status(
        self, what: str, wanted: Callable[[Status], bool], pause_seconds: float = 0.03
    ) -> Status:
        """Each question starts a process, which takes processor time from the job."""
        deadline = time.monotonic() + MOST_WAIT_SECONDS
        while self.alive():
            if (status := self.status()) and wanted(status):
                return status
            if time.monotonic() > deadline:
                raise self.failure(f"waited {MOST_WAIT_SECONDS} s for {what}")
            time.sleep(pause_seconds)
        raise self.failure(f"the job ended with status {self.launcher.returncode} before {what}")

    def await_running(self) -> Status:
        return self.await_status("the start of training", lambda now: now.state == "running")

    def process(self, status: Status, role: str, index: int) -> Process:
        """Refuses a pid that is no child of this job's launcher."""
        try:
            process = Process(status.process(role, index)["pid"])
        except (KeyError, ProcessLookupError):
            raise self.failure(f"{role} {index} is not there") from None
        self.held.append(process)
        if process.field("PPid") != self.launcher.pid:
            raise self.failure(f"{role} {index}, pid {process.pid}, is no child of the launcher")
        return process

    def summary(self, exit_status: int = 0) -> Json:
        """Waits for the job's end."""
        while self.alive():
            time.sleep(0.1)
        if self.launcher.returncode != exit_status:
            raise self.failure(f"the job ended with status {self.launcher.returncode}")
        summary: Json = json.loads((self.folder / "out/summary.json").read_text())
        return summary

    def stop(self) -> Json:
        """Ends the job at a checkpoint, and returns its summary."""
        self.launcher.terminate()
        return self.summary(128 + signal.SIGTERM)

    def failure(self, text: str) -> MeasurementError:
        log = self.folder / "launcher.log"
        last_line = log.read_text().strip().rpartition("\n")[2]
        return MeasurementError(f"{text}; {log} ends with: {last_line}")


def undisturbed(summary: Json) -> Json:
    """A restart would spoil a rate, and replace the process that is slowed or sampled."""
    if summary["recoveries"]:
        raise MeasurementError(f"expected no recovery, found {summary['recoveries']}")
    return summary


@contextlib.contextmanager
def launch(
    program: Path,
    folder: Path,
    job: Mapping[str, object],
    trainers: int,
    pservers: int,
    resume: bool = False,
    flags: Sequence[str] = (),
) -> Iterator[LiveJob]:
    """Unless it resumes, empties `folder`, and so starts with a cold index cache.

    A launcher that still runs at the end is killed, which takes its processes with it.
    """
    if not resume:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    job_file = folder / "job.json"
    job_file.write_text(json.dumps(job))
    command = [str(program), "train", str(job_file), f"--out={folder / 'out'}", "--device=cpu"]
    command += [f"--trainers={trainers}", f"--pservers={pservers}", *flags]
    environment = {**os.environ, "OARLOCK_CACHE_DIR": str(folder / "cache")}
    with (folder / "launcher.log").open("ab") as log:
        launcher = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=log)
    live = LiveJob(program, folder, launcher)
    try:
        yield live
    finally:
        launcher.kill()
        launcher.wait()
        for process in live.held:
            os.close(process.descriptor)
