"""Runs the bundled `oarlock` program."""

import signal
import subprocess
import sys
from collections import deque
from dataclasses import dataclass

from oarlock.errors import Error, InvalidArgumentError
from oarlock.paths import PROGRAM

_ERROR_MARK = "oarlock: "
_MISTAKE_STATUS = 2
_MOST_KEPT_LINES = 100


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str  # Its end, at least.
    interrupted: bool = False

    @property
    def is_mistake(self) -> bool:
        return self.status == _MISTAKE_STATUS

    def error(self) -> Error:
        """With the program's own message."""
        _, found, message = f"\n{self.output}".rpartition(f"\n{_ERROR_MARK}")
        if not found:
            how = f"signal {-self.status}" if self.status < 0 else f"status {self.status}"
            if self.status == -signal.SIGKILL:
                how += ", with which the kernel also kills a process for lack of memory"
            message = f"oarlock ended with {how}\n{self.output}"
        return (InvalidArgumentError if self.is_mistake else Error)(message.strip())


def _relay(process: subprocess.Popen[str], lines: deque[str]) -> None:
    for line in process.stdout or ():
        lines.append(line)
        if not line.startswith(_ERROR_MARK):
            print(line, end="", file=sys.stderr, flush=True)
    process.wait()


def run_to_end(arguments: list[str]) -> Outcome:
    """Shows its output on sys.stderr, passes each Ctrl-C on, and never leaves it running."""
    lines: deque[str] = deque(maxlen=_MOST_KEPT_LINES)
    interrupted = False
    # In a group of its own, it gets no second copy of a terminal's Ctrl-C.
    with subprocess.Popen(
        [PROGRAM, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="backslashreplace",
        process_group=0,
    ) as process:
        try:
            while True:
                try:
                    _relay(process, lines)
                    return Outcome(process.returncode, "".join(lines), interrupted)
                except KeyboardInterrupt:
                    interrupted = True
                    process.send_signal(signal.SIGINT)
        finally:
            process.terminate()


def output_of(arguments: list[str]) -> str:
    done = subprocess.run(
        [PROGRAM, *arguments], capture_output=True, encoding="utf-8", errors="backslashreplace"
    )
    if done.returncode != 0:
        raise Outcome(done.returncode, done.stderr).error()
    print(done.stderr, end="", file=sys.stderr)
    return done.stdout
