"""Where a finished job's time went, from its summary and its trace."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

# The first steps start CUDA's libraries, choose algorithms, grow arenas and check the back end.
MOST_WARM_UP_STEPS = 10


@dataclass(frozen=True)
class Phases:
    run_seconds: dict[str, float]  # By phase, over the whole run.
    steady_rate: float  # Rows a second after the warm-up.
    step_seconds: dict[str, float]  # By phase, in a mean step after the warm-up.


def read(out: Path) -> Phases:
    """For a job of one trainer that was run from scratch with --trace, for 3 steps or more.

    The steady time goes from one step's beginning to a later one's, on the trainer's own clock. So
    it includes whatever lies between steps, which is given as the phase "other".
    """
    summary = json.loads((out / "summary.json").read_text())
    events = json.loads((out / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if "step" in event.get("args", {})]
    begins: dict[int, int] = {}
    for span in spans:
        begins.setdefault(span["args"]["step"], span["ts"])
    steps = sorted(begins)
    if len(steps) < 3:
        raise ValueError(f"a steady rate needs 3 steps, and {out}/trace.json has {len(steps)}")
    first, end = steps[min(MOST_WARM_UP_STEPS, len(steps) // 3)], steps[-1]
    whole_step = (begins[end] - begins[first]) / 1e6 / (end - first)
    step_seconds: dict[str, float] = defaultdict(float)
    for span in spans:
        if first <= span["args"]["step"] < end:
            step_seconds[span["name"]] += span["dur"] / 1e6 / (end - first)
    step_seconds["other"] = max(0, whole_step - sum(step_seconds.values()))
    run_seconds = {name: value for name, value in summary["time"].items() if name != "hint"}
    step_rows = summary["rows_trained"] / summary["steps"]
    return Phases(run_seconds, step_rows / whole_step, dict(step_seconds))


def medians(runs: Iterable[Mapping[str, float]], scale: float = 1) -> str:
    by_phase = defaultdict(list)
    for run in runs:
        for name, seconds in run.items():
            by_phase[name].append(seconds * scale)
    return ", ".join(f"{name} {statistics.median(each):.2f}" for name, each in by_phase.items())


def describe_step(runs: list[Phases]) -> str:
    return medians((run.step_seconds for run in runs), scale=1000)


def describe_run(runs: list[Phases]) -> str:
    return medians(run.run_seconds for run in runs)
