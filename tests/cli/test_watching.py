"""What a job shows of itself: curves, where its time went, a trace and its status."""

import itertools
import json
import os
import signal
import time
from pathlib import Path
from statistics import mean

import pytest
from curves import curve, points, steps_of
from harness import oarlock, pids
from test_elastic import ENDLESS, stop

STEP_PHASES = ("reading", "pull", "compute", "push", "all_reduce")
JOB_PHASES = ("indexing", "checkpoint", "evaluation")


@pytest.fixture
def tensorboard():
    """Gives a job's curves by tag, as TensorBoard loads them."""
    module = pytest.importorskip(
        "tensorboard.backend.event_processing.plugin_event_multiplexer",
        reason="TensorBoard is not installed",
    )

    def load(job):
        runs = module.EventMultiplexer(tensor_size_guidance={"scalars": 0})
        runs.AddRunsFromDirectory(str(job.out)).Reload()
        ((run, tags),) = runs.PluginRunToTagToContent("scalars").items()
        return {
            tag: [(event.step, event.tensor_proto.float_val[0]) for event in runs.Tensors(run, tag)]
            for tag in tags
        }

    return load


def assert_same(shown, expected):
    assert [step for step, _ in shown] == [step for step, _ in expected]
    assert dict(shown) == pytest.approx(dict(expected), rel=1e-6)


def assert_both_show_the_curves_of(whole, job, tensorboard):
    shown = tensorboard(job)
    for kind, name in [("train", "loss"), ("train", "lr_factor"), ("eval", "auc")]:
        assert_same(curve(job, kind, name), curve(whole, kind, name))
        assert_same(shown[f"{kind}/{name}"], curve(whole, kind, name))


def test_the_log_has_a_line_every_ten_steps_and_at_the_end(job):
    before = time.time()
    summary = job.train(trainers=2)
    assert steps_of(job, "train") == [*range(10, 101, 10), 101]
    times = [point["time"] for point in points(job, "train")]
    assert times == sorted(times) and before <= times[0] and times[-1] <= time.time()
    (evaluation,) = points(job, "eval")
    assert evaluation["step"] == 101 and summary["eval"].items() <= evaluation.items()


def test_tensorboard_shows_each_labels_metrics(job, tensorboard):
    labels = {"data__label": "[y, n]", "data__objective": "[binary, regression]"}
    job.train(data__dense="[]", data__group="user", evaluation__every_steps=40, **labels)
    shown, evaluations = tensorboard(job), points(job, "eval")
    assert steps_of(job, "eval") == [40, 80, 101]
    for name in ("auc", "logloss", "group_auc", "calibration", "rmse"):
        assert_same(shown[f"eval/{name}"], curve(job, "eval", name))
    for label, name in [("y", "auc"), ("n", "rmse")]:
        expected = [(point["step"], point["labels"][label][name]) for point in evaluations]
        assert_same(shown[f"eval/{label}/{name}"], expected)
    assert "eval/n/auc" not in shown


WATCHED = {"schedule__warmup_steps": 500, "evaluation__every_steps": 30}


def test_a_resume_continues_each_curve(job, tensorboard):
    whole = job.at("whole")
    whole.train(**WATCHED)
    job.train(train__max_steps=30, **WATCHED)
    job.train(train__max_steps=60, pservers=2, **WATCHED)
    job.train(**WATCHED)
    assert_both_show_the_curves_of(whole, job, tensorboard)


def test_going_back_past_a_damaged_checkpoint_drops_the_later_points(job, tensorboard):
    whole = job.at("whole")
    whole.train(train__max_steps=80, **WATCHED)
    job.train(train__max_steps=90, **WATCHED)
    (part,) = job.out.glob("checkpoints/parts/*step90-dense")
    part.write_bytes(b"damaged")
    job.train(train__max_steps=80, **WATCHED)
    assert_both_show_the_curves_of(whole, job, tensorboard)


@pytest.mark.parametrize("place", [("pserver", 0), ("master", 0), ("trainer", 0)], ids=str)
def test_a_kill_and_its_replay_leave_each_curve_one_line(job, tensorboard, place):
    settings = {"trainers": 2, "schedule__warmup_steps": 500}
    launcher = job.start(pservers=1, **settings)
    victim = pids(job.await_step(60))[place]
    os.kill(victim, signal.SIGKILL)
    job.await_status(lambda status: pids(status).get(place, victim) != victim)
    job.await_step(100)
    stopped, _ = stop(job, launcher)
    (recovery,) = stopped["recoveries"]
    assert place[0] != "pserver" or recovery["replayed_steps"] >= 60
    rest = ENDLESS | settings | {"train__max_steps": stopped["steps"] + 25}
    whole = job.at("whole")
    job.train(**rest)
    whole.train(**rest)
    assert_both_show_the_curves_of(whole, job, tensorboard)


def spans_by_track(job):
    events = json.loads((job.out / "trace.json").read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    tracks = {}
    for event in events:
        if event["ph"] != "M":
            assert event["ph"] == "X" and event["ts"] >= 0 and event["dur"] >= 0
            tracks.setdefault(names[event["pid"]], []).append(event)
    return tracks


def end_seconds(spans):
    return max(span["ts"] + span["dur"] for span in spans) / 1e6


def test_the_time_breakdown_adds_up_and_gives_a_hint(job):
    began = time.monotonic()
    done = job.run(trainers=2, pservers=1, train__epochs=3, train__trace="true")
    elapsed, summary = time.monotonic() - began, job.summary()
    spent = summary["time"]
    assert all(spent[phase] > 0 for phase in (*STEP_PHASES[1:], *JOB_PHASES)), spent
    training = summary["rows_trained"] / summary["samples_per_second"]
    # That includes the first checkpoint, which lasts as long as the disk likes. The trace says how
    # long the steps alone went on.
    tracks = spans_by_track(job)
    master = tracks.pop("master")
    stepping = mean(end_seconds(spans) - spans[0]["ts"] / 1e6 for spans in tracks.values())
    assert stepping / 2 < sum(spent[phase] for phase in STEP_PHASES) <= training
    assert training <= end_seconds(span for span in master if span["name"] == "training")
    assert sum(spent[phase] for phase in (*STEP_PHASES, *JOB_PHASES)) < elapsed
    assert spent["hint"] and spent["hint"] in done.stdout + done.stderr


def test_a_wide_network_spends_its_time_computing(job):
    settings = {"model__hidden": "[512, 512]", "train__batch_size": 2500, "train__epochs": 2}
    spent = job.train(**settings)["time"]
    assert max(STEP_PHASES, key=spent.get) == "compute"
    # A busy disk can make the checkpoint outlast the steps, and the hint must then follow.
    longest = max(("compute", *JOB_PHASES), key=spent.get)
    assert spent["hint"].startswith("computing" if longest == "compute" else longest), spent


def test_a_trace_has_each_phase_of_each_step(job):
    plain = job.at("plain").train(trainers=2, pservers=1)
    assert not (job.at("plain").out / "trace.json").exists()
    oarlock("train", *job.arguments(trainers=2, pservers=1), "--trace")
    assert job.summary()["model_digest"] == plain["model_digest"]
    tracks, spent = spans_by_track(job), job.summary()["time"]
    assert sorted(tracks) == ["master", "trainer 0", "trainer 1"]
    for spans in tracks.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(spans))
    assert {span["name"] for span in tracks.pop("master")} >= {"training", *JOB_PHASES}
    for phase in STEP_PHASES:
        of_trainers = [[s for s in spans if s["name"] == phase] for spans in tracks.values()]
        assert [len({s["args"]["step"] for s in spans}) for spans in of_trainers] == [101, 101]
        microseconds = sum(span["dur"] for spans in of_trainers for span in spans)
        assert microseconds / 2e6 == pytest.approx(spent[phase], abs=1e-3)


def test_a_trace_ends_after_2000_steps(job):
    job.train(train="{trace: true, epochs: 1, batch_size: 4}", model__type="lr")
    assert job.summary()["steps"] > 2500
    assert len({span["args"]["step"] for span in spans_by_track(job)["trainer 0"]}) == 2000


def test_status_is_a_table_of_processes_rows_and_memory(job):
    job.start(trainers=2, pservers=2)
    job.await_step(210)  # After one epoch the tables no longer grow.
    status = job.await_status(lambda now: all("resident_bytes" in p for p in now["processes"]))
    title, header, *lines = oarlock("status", job.out).stdout.splitlines()
    assert "running" in title and len({len(line) for line in (header, *lines)}) == 1
    for process, line in zip(status["processes"], lines, strict=True):
        cells = dict(zip(header.split(), line.replace(" MiB", "").split(), strict=True))
        assert all(cells[key] == str(process[key]) for key in ("role", "index", "pid"))
        assert cells["rows"] == (f"{process['rows']:,}" if process["role"] == "pserver" else "-")
        pages = int(Path(f"/proc/{process['pid']}/statm").read_text().split()[1])
        mebibytes = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
        assert float(cells["memory"]) == pytest.approx(mebibytes, rel=0.25)
