"""The rate at which two reading threads deliver planned batches, against that of one.

A planned batch is read from the page cache, shuffled, parsed, hashed, de-duplicated, grouped for 2
pservers and packed. The file is indexed beforehand.
"""

import json
import math
import statistics
import subprocess

from compare import verdict
from live_job import MeasurementError
from runs import Interleaving, Run, describe
from workload import Workload, spread

LEAST_RATIO = 1.7
PSERVERS = 2


def measure(workload: Workload, rounds: int) -> list[bool]:
    job_file = workload.folder / "job.json"
    job_file.write_text(json.dumps(workload.large_steps_job(epochs=2)))
    program = workload.program.with_name("oarlock_read_steps")
    if not program.is_file():
        raise MeasurementError(f"{program} is missing; `scripts/build all` makes it")

    def run(threads: int) -> Run:
        command = [str(program), str(job_file), str(threads), str(PSERVERS)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise MeasurementError(done.stderr)
        return Run(float(done.stdout), math.nan, math.nan)

    interleaving = Interleaving(lambda: run(2))
    for _ in range(rounds):
        interleaving.add({"one": lambda: run(1)})
    ratios = interleaving.ratios["one"]

    print(f"  one thread: {describe(interleaving.theirs['one'])}")
    print(f"  two threads: {describe(interleaving.ours)}")
    text = f"{spread(ratios, '.2f')} times as fast; target {LEAST_RATIO}"
    return [verdict(statistics.median(ratios) >= LEAST_RATIO, text)]
