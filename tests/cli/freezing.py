"""Freezes a process, and tells from its threads' names what it was doing."""

import contextlib
import os
import signal
import time
from pathlib import Path

from harness import PATIENCE_SECONDS
from tracing import stop_at_name

# A thread has one of these names while it does that.
ACTIVITIES = ("push", "commit", "save", "load")
# An activity can be over in well under a millisecond, so wait_for() is too slow to see it.
GLANCE_SECONDS = 0.0005
TRACE_SECONDS = 0.05


def read_threads(pid, file):
    texts = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                texts.append((thread / file).read_bytes().decode())
    return texts


def activities(pid):
    return {name.strip() for name in read_threads(pid, "comm")}.intersection(ACTIVITIES)


def freeze(pid):
    """Returns once no thread runs, with what they were doing."""
    os.kill(pid, signal.SIGSTOP)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while any(stat.rpartition(") ")[2][:1] not in "TZX" for stat in read_threads(pid, "stat")):
        assert time.monotonic() < deadline, f"process {pid} never stopped"
        time.sleep(GLANCE_SECONDS)
    return activities(pid)


def wake(pid):
    os.kill(pid, signal.SIGCONT)


def freeze_in(activity, pids, give_up):
    """Returns the one of `pids` that it froze in the activity, or None once give_up() holds."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not give_up():
        assert time.monotonic() < deadline, f"the job stood still, and no {activity} came"
        for pid in pids:
            # A commit is over in microseconds, before it can be seen and stopped.
            if (
                stop_at_name(pid, activity, TRACE_SECONDS)
                if activity == "commit"
                else activity in activities(pid)
            ):
                if activity in freeze(pid):
                    return pid
                wake(pid)
        time.sleep(GLANCE_SECONDS)
    return None
