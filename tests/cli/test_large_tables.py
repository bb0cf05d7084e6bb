"""The job file's tables section: a budget, admission, eviction, and 16-bit rows and traffic."""

import os
import random
import signal
import struct
from collections import Counter

import pytest
from harness import PATIENCE_SECONDS, Job, oarlock, pids, write_csv

# A record of this job takes 12 + 20 + 20 + 8 bytes, and counts as 80.
STREAM_JOB = """
data: {train: [stream.csv], eval: [stream.csv], label: y, sparse: [{name: id, raw: true}, kind]}
model: {embedding_dim: 4, hidden: [8]}
train: {epochs: 1, batch_size: 200, lanes: 4, shuffle: false}
"""
ROWS, ROW_BYTES, PARTITIONS = 40_000, 80, 1024
EVERYTHING = (
    "{precision: fp16, wire: bf16, memory: 400KiB, when_full: evict, admit_after: 2,"
    " max_idle_steps: 40}"
)


@pytest.fixture
def stream(job):
    """Ids come into fashion and go out of it. A tenth of the rows have one of a few that stay."""
    rng = random.Random(1)
    ids = [
        rng.randrange(20) if rng.random() < 0.1 else 20 + row // 3 + rng.randrange(600)
        for row in range(ROWS)
    ]
    lines = [f"{int(rng.random() < 0.2 + 0.6 * (i % 2))},{i},k{i % 7}" for i in ids]
    write_csv(job.file.with_name("stream.csv"), lines, header="y,id,kind")
    file = job.file.with_name("stream.yaml")
    file.write_text(STREAM_JOB)
    stream = Job(file, job.out, job.processes)
    stream.ids = ids
    return stream


def records(out, variable="embedding"):
    """For each id: its weights, its number of steps, and the steps since the last."""
    found = {}
    for line in oarlock("inspect", out, "--values").stdout.splitlines():
        name, feature, key, weights, _, *use = line.split("\t")
        if (name, feature) == (variable, "id"):
            assert int(key) not in found
            found[int(key)] = ([float(weight) for weight in weights.split()], *map(int, use))
    return found


def model(summary):
    return {key: summary[key] for key in ("model_digest", "steps", "table_rows")}


def has_increments(out):
    return "-changes" in oarlock("inspect", out).stdout


def test_a_key_gets_its_row_in_the_nth_step_that_has_it(stream):
    stream.train(tables__admit_after=3, train__lanes=1, pservers=2)
    steps = Counter(i for row in range(0, ROWS, 200) for i in set(stream.ids[row : row + 200]))
    rows, waiting = records(stream.out), records(stream.out, "embedding@SIGHTINGS")
    assert {i: uses for i, (_, uses, _) in rows.items()} == {
        i: count for i, count in steps.items() if count >= 3
    }
    assert {i: uses for i, (_, uses, _) in waiting.items()} == {
        i: count for i, count in steps.items() if count < 3
    }
    assert stream.summary()["table_rows"] == len(rows) + 7


def test_idle_rows_go_and_are_gone_from_every_reader_of_increments(stream, tmp_path):
    summary = stream.train(
        tables__max_idle_steps=64, train__lanes=1, checkpoint__every_steps=4, pservers=2
    )
    assert has_increments(stream.out)
    oarlock("inspect", stream.out, "--verify")
    rows = records(stream.out)
    assert set(stream.ids[-64 * 200 :]) <= rows.keys() <= set(stream.ids[-72 * 200 :])
    assert summary["table_rows"] == len(rows) + 7
    listed = oarlock("embeddings", stream.out, "--feature", "id").stdout.splitlines()[1:]
    assert {int(line.split("\t")[0]) for line in listed} == rows.keys()
    oarlock("export", stream.out, "--out", tmp_path / "model")
    data = stream.file.with_name("stream.csv")
    assert (
        oarlock("predict", tmp_path / "model", data).stdout
        == oarlock("predict", stream.out, data).stdout
    )
    child = stream.at("child")
    child.train(train__init_from=stream.out, train__max_steps=0, tables__max_idle_steps=64)
    assert records(child.out) == rows


def test_a_budget_holds_and_keeps_the_most_used(stream):
    summary = stream.train(tables="{memory: 400KiB, when_full: evict}")
    assert 3.5 * PARTITIONS < summary["table_rows"] <= 400 * 1024 // ROW_BYTES
    assert set(range(20)) <= records(stream.out).keys()


def test_pservers_checkpoints_and_a_resume_change_no_bit(stream):
    options = {"tables": EVERYTHING}
    expected = model(stream.at("alone").train(**options))
    stream.train(pservers=3, checkpoint__every_steps=3, train__max_steps=110, **options)
    assert has_increments(stream.out)
    assert model(stream.train(pservers=2, **options)) == expected


def test_a_killed_pserver_changes_no_bit(stream):
    options = {"tables": EVERYTHING, "trainers": 2, "pservers": 2}
    launcher = stream.start(checkpoint__every_steps=5, **options)
    seen = stream.await_status(lambda status: status["checkpoint_step"] > 60)
    os.kill(pids(seen)["pserver", 1], signal.SIGKILL)
    stream.await_status(
        lambda status: (
            pids(status).get(("pserver", 1)) not in (None, pids(seen)["pserver", 1])
            and status["step"] > seen["step"] + 100
        )
    )
    launcher.send_signal(signal.SIGTERM)
    launcher.wait(PATIENCE_SECONDS)
    stopped = stream.summary()
    assert stopped["recoveries"]
    length = {"train__epochs": 100000, "train__max_steps": stopped["steps"]}
    assert model(stopped) == model(stream.at("unbroken").train(**length, **options))


def test_a_warm_start_goes_on_as_one_job_would(stream):
    options = {"tables": EVERYTHING}
    stream.train(**options)
    child = stream.at("child").train(train__init_from=stream.out, **options)
    whole = stream.at("whole").train(train__epochs=2, **options)
    assert child["model_digest"] == whole["model_digest"]


@pytest.mark.parametrize(
    ("layout", "mode"), [((1, 0), "sync"), ((2, 3), "sync"), ((2, 1), "async")]
)
def test_a_full_job_saves_stops_with_advice_and_goes_on_with_more(stream, layout, mode):
    options = {"trainers": layout[0], "pservers": layout[1], "train__mode": mode}
    for _ in range(2):  # The second run trains nothing.
        errors = stream.run(status=1, tables__memory="800KiB", **options).stderr
        assert "outgrown tables.memory: 800KiB" in errors and "when_full: evict" in errors
        full = stream.summary()
        assert f"Step {full['steps']} is saved" in errors
        assert 1000 < full["table_rows"] < 800 * 1024 // ROW_BYTES
    assert full["samples_per_second"] == 0
    finished = stream.train(tables__memory="1GB", **options)
    assert finished["rows_trained"] == ROWS
    if mode == "sync":
        options["pservers"] = 1
        other = stream.at("other")
        other.run(status=1, tables__memory="800KiB", checkpoint__every_steps=1, **options)
        assert model(other.summary()) == model(full)
        assert other.train(tables="{memory: 800KiB, when_full: evict}", **options)["steps"] == 200
        roomy = stream.at("roomy").train(tables__memory="1GB", **options)
        assert model(finished) == model(roomy)


def test_a_job_that_tracks_no_use_can_get_a_budget_but_no_eviction(stream):
    stream.train(train__max_steps=20)
    errors = stream.run(status=2, tables__max_idle_steps=5).stderr
    assert "train.init_from" in errors
    assert "tables.precision was" in stream.run(status=2, tables__precision="bf16").stderr
    assert "when_full" not in stream.run(status=1, tables__memory="800KiB").stderr
    assert model(stream.train()) == model(stream.at("plain").train())


@pytest.mark.parametrize("tables", ["{precision: fp16}", "{precision: bf16}", "{wire: bf16}"])
def test_16_bits_learn_as_well(job, tables):
    options = {"trainers": 2, "pservers": 2, "train__epochs": 2}
    plain, narrow = job.at("plain").train(**options), job.train(tables=tables, **options)
    assert narrow["model_digest"] != plain["model_digest"]
    assert narrow["eval"]["auc"] == pytest.approx(plain["eval"]["auc"], abs=0.001)


def test_a_warm_start_changes_the_precision(stream):
    stream.train()
    child = stream.at("child")
    child.train(train__init_from=stream.out, train__max_steps=0, tables__precision="fp16")
    wide, narrow = records(stream.out), records(child.out)
    assert wide.keys() == narrow.keys()
    for key, (weights,) in narrow.items():
        assert weights == pytest.approx(wide[key][0], rel=2**-10, abs=2**-24)
        assert struct.unpack("5e", struct.pack("5e", *weights)) == pytest.approx(weights, rel=1e-8)


def test_a_weight_beyond_fp16_is_never_saved(stream):
    options = {"tables__precision": "fp16", "optimizer__sparse": "{type: sgd, lr: 1e12}"}
    assert "fp16 ends at 65,504" in stream.run(status=1, train__max_steps=1, **options).stderr
    assert stream.summary()["steps"] == 0


def test_damage_to_the_removed_keys_is_found(stream):
    stream.train(tables__max_idle_steps=64, train__lanes=1, checkpoint__every_steps=4)
    part = max(stream.out.glob("checkpoints/parts/*step200-changes0"))
    gone = set(stream.ids[-76 * 200 :]) - records(stream.out).keys()
    data = part.read_bytes()
    key = next(key for i in sorted(gone) if (key := struct.pack("<Q", i)) in data)
    part.write_bytes(data.replace(key, bytes(8), 1))
    assert "keys removed from" in oarlock("inspect", stream.out, "--verify", status=1).stderr


def test_a_bad_setting_is_named(stream):
    """tests/job/job_settings_test.cc has the other cases."""
    said = stream.run(status=2, tables="{memory: 8}").stderr
    assert "needs at least 163,840" in said
    assert not stream.out.exists()
