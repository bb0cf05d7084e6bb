"""The processor time in a large step that more threads cannot share, from a profile of a real job.

The job runs in one process on two threads, so the profile has the pserver's part of a step too.
`perf` samples the stacks. A sample is serial if it is inside the step's loop or the reader's, and
neither in a task of the thread pool nor waiting for one. The two loops run side by side, and their
serial times are added all the same.
"""

import json
import re
import shutil
import statistics
import subprocess
from collections import Counter

from compare import verdict
from live_job import MeasurementError
from workload import Workload, spread

MOST_MILLISECONDS = 2
SAMPLE_MILLISECONDS = 0.5
LOOPS = {"oarlock::Trainer::Train": "step", "oarlock::BatchReader::Read": "reader"}
TASK, WAIT = "oarlock::ThreadPool::Loop::RunOneTask", "AwaitReady"


def run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise MeasurementError(done.stderr)
    return done.stdout


def profile(workload: Workload) -> tuple[list[list[str]], int]:
    """The stack of each sample, innermost function first, and the job's steps."""
    job_file, out, samples = (workload.folder / name for name in ("job.json", "out", "perf.data"))
    job_file.write_text(json.dumps(workload.large_steps_job(epochs=2)))
    shutil.rmtree(out, ignore_errors=True)
    period = f"--count={round(SAMPLE_MILLISECONDS * 1e6)}"
    record = ["perf", "record", "-ecpu-clock", period, "--call-graph=dwarf", f"-o{samples}", "-N"]
    train = ["train", str(job_file), f"--out={out}", "--device=cpu", "--threads=2"]
    run(*record, "--mmap-pages=64M", str(workload.program), *train)
    text = run("perf", "script", f"-i{samples}", "--fields=ip,sym", "--no-inline")
    samples.unlink()
    stacks = [re.findall(r"^\s*\w+ (.+)$", block, re.MULTILINE) for block in text.split("\n\n")]
    return stacks, json.loads((out / "summary.json").read_text())["steps"]


def place_of(stack: list[str]) -> str | None:
    """For a serial sample: its loop, and the innermost of Oarlock's functions."""
    loop = next((LOOPS[frame] for frame in stack if frame in LOOPS), None)
    if loop is None or any(frame == TASK or frame.endswith(WAIT) for frame in stack):
        return None
    own = next(frame for frame in stack if frame.startswith("oarlock::"))
    return f"{loop}: {own.replace('oarlock::', '').replace('(anonymous namespace)::', '')}"


def measure(workload: Workload, rounds: int) -> list[bool]:
    if shutil.which("perf") is None:
        raise MeasurementError("it needs perf, from Debian's linux-perf")
    places: Counter[str] = Counter()
    milliseconds = []
    for _ in range(rounds):
        stacks, steps = profile(workload)
        serial = [place for stack in stacks if (place := place_of(stack))]
        if not serial or not any(TASK in stack for stack in stacks):
            raise MeasurementError("perf could not follow the program's stacks")
        places.update(serial)
        milliseconds.append(len(serial) * SAMPLE_MILLISECONDS / steps)

    print(f"  the whole job: {len(stacks) * SAMPLE_MILLISECONDS / steps:.1f} ms a step")
    for place, count in places.most_common(10):
        print(f"  {count * SAMPLE_MILLISECONDS / steps / rounds:.2f} ms in the {place}")
    text = f"{spread(milliseconds, '.2f')} ms of a step are serial; target {MOST_MILLISECONDS}"
    return [verdict(statistics.median(milliseconds) < MOST_MILLISECONDS, text)]
