"""Plays the scheduler of one job, while it kills and freezes the job's processes.

A seed fixes the plan. Where a fault lands also depends on the machine, so it is observed.
"""

import random
import re
import shutil
import signal
import subprocess
import time
from typing import NamedTuple

from chaos_plan import Scale, draw_plan
from cluster import MASTER, Cluster, places
from freezing import ACTIVITIES, activities, freeze, freeze_in, wake
from harness import OARLOCK, PATIENCE_SECONDS, Job, oarlock, pids, wait_for

SPOTS = (*ACTIVITIES, "recovery")
# No trainer may be left out, as that would change the rounding.
LIMITS = {"recovery__silence_seconds": 5, "recovery__grace_seconds": 30}


class Landing(NamedTuple):
    role: str
    signal: signal.Signals
    # Those of SPOTS that were confirmed while the victim stood still.
    spots: frozenset[str]


class ChaosError(AssertionError):
    pass


class Chaos:
    def __init__(self, workload, plan, job, seed):
        self.workload, self.plan, self.job = workload, plan, job
        self.rng = random.Random(seed)
        settings = {**workload.settings, **LIMITS, "checkpoint__every_steps": workload.every_steps}
        settings["tables__transport"] = random.Random(f"transport {seed}").choice(["auto", "grpc"])
        self.cluster = Cluster(job, plan.trainers, plan.pservers, **settings)
        self.landings = []
        self.scales = 0
        self.diary = []
        self.joined = set()  # Pids that the master has listed.
        self.replacements = []  # Since the job was last seen whole.
        self.surplus = []
        self.frozen = {}  # Each process's place, as in `woken`.
        self.woken = {}

    def run(self):
        self.cluster.start_all()
        wakes_early = False
        for event in self.plan.events:
            if event.share or isinstance(event, Scale):
                self.settle()
                if wakes_early or isinstance(event, Scale):
                    self.wake_frozen()
                self.await_saved(event.share * self.workload.steps)
            if isinstance(event, Scale):
                self.scale(event)
            else:
                self.strike(event)
                wakes_early = event.wakes_early
        self.settle()
        self.wake_frozen()
        self.await_end()
        self.workload.check(self.job, self.plan.trainers)
        oarlock("inspect", self.job.out, "--verify")

    def has_ended(self):
        self.cluster.check_holders()
        return (self.job.out / "summary.json").exists()

    def saved_step(self):
        """Follows the job more closely than `status`, and takes no processor time from it."""
        names = " ".join(path.name for path in self.job.out.glob("checkpoints/parts/*"))
        return max(map(int, re.findall(r"-step(\d+)-", names)), default=0)

    def await_saved(self, step):
        wait_for(lambda: self.has_ended() or self.saved_step() >= step)

    def settle(self):
        """Waits until the last recovery or change of size is over."""

        def settled(status):
            self.joined.update(pids(status).values())
            return self.has_ended() or self.cluster.is_whole(status)

        self.cluster.await_status(settled)
        self.replacements.clear()
        while self.surplus and not self.has_ended():
            self.cluster.expect_exit(self.surplus.pop(), 0)

    def wake_frozen(self):
        for process in self.frozen:
            self.diary.append(f"woke pid {process.pid}")
            wake(process.pid)
        members = [process for process, place in self.frozen.items() if place != MASTER]
        self.woken |= self.frozen
        self.frozen = {}
        # If the next fault took the master first, its successor could not tell old from new.
        wait_for(lambda: self.has_ended() or all(member.poll() is not None for member in members))

    def scale(self, event):
        sizes = ["--trainers", str(event.trainers), "--pservers", str(event.pservers)]
        command = [OARLOCK, "scale", self.job.out, *sizes, "--no-wait"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        if self.has_ended():
            return
        assert done.returncode == 0, done.stderr
        self.scales += 1
        self.diary.append(f"scaled to {' '.join(sizes)} after step {self.saved_step()}")
        wanted, holders = places(event.trainers, event.pservers), self.cluster.holders
        self.surplus += [holders.pop(place) for place in list(holders) if place not in wanted]
        for place in wanted:
            if place not in holders:
                self.cluster.start(place)

    def freeze_victims(self, fault):
        """Returns what each was doing, by place."""
        holders = self.cluster.holders
        suspects = {holders[place].pid: place for place in holders if place[0] == fault.role}
        victims = [self.rng.choice(sorted(suspects.values()))]
        if fault.aim:
            last_step = self.saved_step() + 3 * self.workload.every_steps
            caught = freeze_in(
                fault.aim, suspects, lambda: self.has_ended() or self.saved_step() >= last_step
            )
            victims = [suspects[caught]] if caught else victims
        victims += self.rng.sample(sorted(holders.keys() - victims), len(fault.signals) - 1)
        if self.has_ended():
            for place in victims:
                holders[place].send_signal(signal.SIGCONT)
            return {}
        return {place: freeze(holders[place].pid) for place in victims}

    def is_recovering(self, victims):
        """Whether an earlier fault's recovery is provably not over."""
        if not self.replacements:
            return False
        holders = self.cluster.holders.values()
        if not self.cluster.contact() or any("load" in activities(each.pid) for each in holders):
            return True
        if MASTER in victims:
            return False
        status = self.cluster.status()
        awaited = {each.pid for each in self.replacements if each in holders}
        return status["state"] == "recovering" or not awaited <= set(pids(status).values())

    def strike(self, fault):
        time.sleep(fault.delay_seconds)
        victims = self.freeze_victims(fault)
        recovery = {"recovery"} if self.is_recovering(victims) else set()
        if self.has_ended():
            for place in victims:
                wake(self.cluster.holders[place].pid)
            return
        for (place, doing), how in zip(victims.items(), fault.signals, strict=True):
            process = self.cluster.holders[place]
            # One that woke before it had ever joined would rightly take the place back.
            if how == signal.SIGSTOP and (doing or process.pid in self.joined):
                self.frozen[process] = place
            else:
                how = signal.SIGKILL
                self.cluster.kill(place)
            spots = frozenset(doing | recovery)
            self.landings.append(Landing(place[0], how, spots))
            self.diary.append(
                f"{how.name} to {place[0]} {place[1]}, pid {process.pid}, "
                f"after step {self.saved_step()}, in {sorted(spots)}"
            )
        self.replacements += [self.cluster.start(place) for place in victims]

    def await_end(self):
        cluster = self.cluster
        wait_for(self.has_ended)
        cluster.expect_exit(cluster.holders[MASTER], 0)
        assert self.job.summary()["state"] == "finished", self.job.summary()
        for process in cluster.holders.values():
            # Any other may have come too late, and waits for a master.
            if process.pid in self.joined:
                cluster.expect_exit(process, 0)
        for process, place in self.woken.items():
            # One that met the job's end first may exit with 0, or go on waiting.
            if process.poll() and "gave up" not in cluster.log(process):
                cluster.expect_fenced(process, place)


def run_once(kind, seed, workload, folder):
    job = Job(workload.file, folder / "out", [])
    chaos = Chaos(workload, draw_plan(kind, seed), job, seed)
    try:
        chaos.run()
    except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
        lines = [
            f"{kind} seed {seed} failed: {str(error) or repr(error)}",
            f"{chaos.plan.trainers} trainers and {chaos.plan.pservers} pservers",
            *chaos.diary,
            f"kept: {folder}",
            f"again: scripts/soak --kind {kind} --first-seed {seed} --runs 1",
        ]
        raise ChaosError("\n  ".join(lines)) from error
    finally:
        for process in job.processes:
            process.kill()
            process.wait()
    shutil.rmtree(folder)
    return chaos


def run_chaos(kind, seed, workload, folder):
    """Returns where the faults landed. A failure raises ChaosError, and keeps `folder`."""
    # A run proves nothing if the job outran its faults, as it may when this process is starved.
    for _ in range(3):
        chaos = run_once(kind, seed, workload, folder)
        if chaos.landings and (chaos.scales or kind != "scale"):
            return chaos.landings
    raise ChaosError(f"{kind} seed {seed}: the job keeps ending before its faults; lengthen it")
