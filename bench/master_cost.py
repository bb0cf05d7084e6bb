"""The processor time of a real master whose 256 trainers are simulated, over gRPC.

They join, send heartbeats and losses, and ask for shards as real ones with 1,024 rows a step would.
In async mode they also lease and commit each batch. In place of computing, they sleep.
"""

import json
import shutil
import subprocess
import time
from dataclasses import dataclass

from live_job import LiveJob, Process
from workload import ENDLESS_EPOCHS, Workload

TRAINERS, TRAINER_ROWS, FILE_STEPS, SECONDS = 256, 1024, 64, 10
# In async mode every trainer's batch is a step of the job.
SLEEP_SECONDS = {"sync": 0.01, "async": 0.1}


@dataclass(frozen=True)
class Cost:
    cores: float
    steps_a_second: float


def run(workload: Workload, mode: str) -> Cost:
    folder, rows = workload.folder / "job", workload.folder / "rows.tsv"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rows.write_text("y\tid\n" + "1\ta\n" * (TRAINERS * TRAINER_ROWS * FILE_STEPS))
    train = {"lanes": TRAINERS, "epochs": ENDLESS_EPOCHS, "mode": mode, "max_staleness": 10**6}
    train["batch_size"] = TRAINER_ROWS * (TRAINERS if mode == "sync" else 1)
    job = {"data": {"train": [str(rows)], "label": "y", "sparse": ["id"]}, "train": train}
    (folder / "job.json").write_text(json.dumps(job))
    sizes = [f"--trainers={TRAINERS}", "--pservers=1"]
    members = [workload.program.with_name("oarlock_simulated_members"), "out", str(TRAINERS)]
    with (folder / "launcher.log").open("wb") as log:
        master, simulated = (
            subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
            for command in (
                [workload.program, "master", "job.json", "--out=out", *sizes],
                [*members, SLEEP_SECONDS[mode]],
            )
        )
    try:
        live, process = LiveJob(workload.program, folder, master), Process(master.pid)
        first = live.await_status("training", lambda now: now.step > 100, pause_seconds=0.5)
        before = process.cpu_seconds() or 0
        time.sleep(SECONDS * workload.scale)
        last = live.await_running()
        seconds = last.seconds - first.seconds
        return Cost(
            ((process.cpu_seconds() or 0) - before) / seconds, (last.step - first.step) / seconds
        )
    finally:
        for each in (simulated, master):
            each.kill()
            each.wait()


def measure(workload: Workload, rounds: int) -> list[bool]:
    """There is no target."""
    for mode in [*SLEEP_SECONDS] * rounds:
        cost = run(workload, mode)
        print(
            f"  {mode}: {1e6 * cost.cores / cost.steps_a_second:,.0f} us a step, at"
            f" {cost.steps_a_second:,.0f} steps a second; {cost.cores:.2f} of a core"
        )
    return []
