"""The figures of the benchmarks that scripts/gpu-check runs."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from bare import run
from harness import OARLOCK, ROOT

BUILD = Path(OARLOCK).resolve().parents[1]


@pytest.fixture
def phases(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    import phases

    return phases


def test_the_steady_figures_leave_out_the_start_and_keep_the_gaps(phases, tmp_path):
    events, now = [{"name": "process_name", "args": {"name": "master"}}, {"name": "indexing"}], 0
    for step in range(1, 41):
        for name, duration in (("reading", 1000), ("compute", 900_000 if step <= 10 else 2000)):
            events.append({"name": name, "ts": now, "dur": duration, "args": {"step": step}})
            now += duration
        now += 1000
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    summary = {"rows_trained": 4000, "steps": 40, "time": {"compute": 9.06, "hint": "wait"}}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    found = phases.read(tmp_path)
    assert found.steady_rate == pytest.approx(100 / 0.004)
    assert phases.describe_step([found]) == "reading 1.00, compute 2.00, other 1.00"
    assert phases.describe_run([found]) == "compute 9.06"


def test_thread_counts_above_the_cores_are_skipped(tmp_path):
    cores = len(os.sched_getaffinity(0))
    command = [sys.executable, ROOT / "bench/cpu_threads.py", f"--build={BUILD}"]
    command += ["--rows=2048", "--batch=128", "--hidden=8", f"--keep={tmp_path}"]
    said = run(*command, "--threads", 1, 1, cores + 1).stdout
    assert re.search(r"1 thread: steady [\d,]+ rows/s, 1.00 times 1 thread; with start-up", said)
    assert re.search(r"ms a steady step: reading [\d.]+, .*compute [\d.]+", said)
    assert f"skipped {cores + 1} threads: more than this host's cores" in said
    assert "passed  AUC" in said
    assert {folder.name for folder in tmp_path.iterdir()} == {"01-cpu-1", "02-cpu-1"}
    assert json.loads((tmp_path / "01-cpu-1/summary.json").read_text())["steps"] == 16
