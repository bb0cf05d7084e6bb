"""Follows a process from one system call to the next, to stop it at a moment too short to see."""

import ctypes
import os
import signal
import time
from pathlib import Path

LIBC = ctypes.CDLL(None)
DETACH, SYSCALL, SEIZE, INTERRUPT = 17, 24, 0x4206, 0x4207
MARK_SYSCALLS = 1  # PTRACE_O_TRACESYSGOOD
ANY_THREAD = 0x40000000  # __WALL


def ptrace(request, thread, data=0):
    return LIBC.ptrace(request, thread, None, ctypes.c_void_p(data)) == 0


def held_signal(status):
    """The signal that a stopped thread was about to get, or 0 if only the tracing stopped it."""
    is_ours = status >> 16 != 0 or os.WSTOPSIG(status) == signal.SIGTRAP | 0x80
    return 0 if is_ours else os.WSTOPSIG(status)


def stop_at_name(pid, name, seconds):
    """Sends SIGSTOP to the first thread that takes the name within that time, and tells whether
    one did. The main thread is not followed, as waiting for it would take its exit status."""
    tasks = Path(f"/proc/{pid}/task")
    try:
        others = {int(task.name) for task in tasks.iterdir()} - {pid}
    except (FileNotFoundError, ProcessLookupError):
        return False
    threads = {thread for thread in others if ptrace(SEIZE, thread, MARK_SYSCALLS)}
    deadline = time.monotonic() + seconds
    is_caught = False
    for thread in threads:
        ptrace(INTERRUPT, thread)
    while threads and not is_caught and time.monotonic() < deadline:
        for thread in sorted(threads):
            has_news, status = os.waitpid(thread, ANY_THREAD | os.WNOHANG)
            if not has_news:
                continue
            if not os.WIFSTOPPED(status):
                threads.remove(thread)
            elif (tasks / str(thread) / "comm").read_text().strip() == name:
                is_caught = LIBC.tgkill(pid, thread, signal.SIGSTOP) == 0
                ptrace(DETACH, thread, held_signal(status))
                threads.remove(thread)
                break
            else:
                ptrace(SYSCALL, thread, held_signal(status))
    # Only a thread that has stopped can be let go. One that is killed meanwhile must be waited for.
    for thread in threads:
        ptrace(INTERRUPT, thread)
        while os.WIFSTOPPED(status := os.waitpid(thread, ANY_THREAD)[1]):
            if ptrace(DETACH, thread, held_signal(status)):
                break
    return is_caught
