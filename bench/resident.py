"""The resident memory of a job's processes, as the kernel counts it."""

import time
from dataclasses import dataclass, field

from live_job import Json, LiveJob, Process, undisturbed

MIB, GIB = 1 << 20, 1 << 30


@dataclass
class Residence:
    """Bytes. The launcher is one of the processes."""

    summary: Json = field(default_factory=dict)
    # The job's step, and the sum over its processes.
    samples: list[tuple[int, int]] = field(default_factory=list)
    peaks: dict[tuple[str, int], int] = field(default_factory=dict)


def watch(job: LiveJob, processes: int, pause_seconds: float = 0.5) -> Residence:
    """Until the job ends. Peaks are the kernel's own, as last read before each process ended."""
    joined = job.await_status("every process", lambda now: len(now.processes) == processes)
    places = [(each["role"], each["index"]) for each in joined.processes]
    held = {place: job.process(joined, *place) for place in places}
    held["launcher", 0] = Process(job.launcher.pid)
    job.held.append(held["launcher", 0])
    found, asked = Residence(), 0.0
    while job.alive():
        for place, process in held.items():
            found.peaks[place] = 1024 * (process.field("VmHWM") or 0) or found.peaks.get(place, 0)
        if time.monotonic() > asked + pause_seconds:
            status, asked = job.status(), time.monotonic()
            kib = [process.field("VmRSS") or 0 for process in held.values()]
            if status and all(kib):
                found.samples.append((status.step, 1024 * sum(kib)))
        time.sleep(0.02)
    found.summary = undisturbed(job.summary())
    return found
