"""What `export`, `predict` and `eval` publish is right, or they stop and replace nothing."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import oarlock as ol
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats import WRITERS, typed_rows
from harness import CLICK_JOB, OARLOCK, Job, auc, click_rows, oarlock, write_csv
from small_store import small_store

HERE = Path(__file__).parent
COLUMNS = ["y", "n", "user", "item", "tags"]


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    """A folder with the jobs `out` and `other`, and `model`, the export of the first."""
    folder = tmp_path_factory.mktemp("clicks")
    write_csv(folder / "train.csv", click_rows(3000))
    write_csv(folder / "test.csv", click_rows(1000, seed=2))
    (folder / "job.yaml").write_text(CLICK_JOB)
    Job(folder / "job.yaml", folder / "out").run(train__epochs=2)
    Job(folder / "job.yaml", folder / "other").run(
        pservers=1, train__mode="async", model__type="fm"
    )
    oarlock("export", folder / "out", "--out", folder / "model")
    return folder


def changed(lines, column, pattern):
    """With that column's cells put through `pattern`."""
    at = COLUMNS.index(column)
    rows = (line.split(",") for line in lines)
    return [",".join([*row[:at], pattern.format(row[at]), *row[at + 1 :]]) for row in rows]


@pytest.mark.parametrize("name", ["table0.index", "table0.keys", "table0.values"])
def test_a_damaged_table_is_never_served(clicks, tmp_path, name):
    model, rows = shutil.copytree(clicks / "model", tmp_path / "model"), clicks / "test.csv"
    old = shutil.copytree(HERE / "recorded/export1", tmp_path / "old")
    for file in (model / name, old / name):
        content = file.read_bytes()
        file.write_bytes(content[:64] + content[64:][::-1])
    (tmp_path / "ids").write_text("1\n2\n")
    for arguments in [
        ("predict", model, rows),
        ("eval", model, rows),
        ("embeddings", model, "--feature", "user", "--ids", tmp_path / "ids"),
        ("predict", old, HERE / "recorded/format2/rows.csv"),
    ]:
        done = oarlock(*arguments, status=1)
        assert done.stdout == "" and f"{arguments[1] / name} is damaged" in done.stderr
    predictor = ol.Predictor(model)
    for _ in range(2):
        with pytest.raises(ol.Error, match=f"{name} is damaged"):
            predictor.predict([{"n": 1, "user": 1, "item": 1, "tags": "a"}])


def test_bad_rows_past_the_limit_publish_nothing(clicks, tmp_path):
    model, out, good = clicks / "model", tmp_path / "scores.tsv", click_rows(50)
    oarlock("predict", model, clicks / "test.csv", "--out", out)
    before = out.read_bytes()
    all_bad = write_csv(tmp_path / "all.csv", changed(good[:5], "n", "x"))
    many_bad = write_csv(tmp_path / "many.csv", [*good, *changed(good, "n", "x")])
    for rows, words in [(all_bad, "every row is bad"), (many_bad, "--max-bad-rows")]:
        assert words in oarlock("predict", model, rows, "--out", out, status=2).stderr
        assert oarlock("predict", model, rows, status=2).stdout == ""
    assert out.read_bytes() == before
    scores = oarlock("predict", model, many_bad, "--max-bad-rows", "50%").stdout.split()
    assert [score == "nan" for score in scores] == [False] * 50 + [True] * 50


def test_the_default_limit_holds_for_all_files_together(clicks, tmp_path):
    good = click_rows(10)
    for i in range(8):
        write_csv(tmp_path / f"{i}.csv", [good[0], *changed(good[1:4], "n", "x")])
    command = ["predict", clicks / "model", tmp_path]
    for shard in ([], ["--shard", "7/8"]):
        done = oarlock(*command, *shard, status=2)
        assert done.stdout == "" and "24 bad rows in 32" in done.stderr
    assert oarlock(*command, "--max-bad-rows", 3).stdout.count("nan") == 24
    for shard in ("0/1", "0/100"):
        oarlock(*command, clicks / "train.csv", "--shard", shard)


@pytest.mark.parametrize("name", ["scores.tsv", "scores.parquet"])
def test_an_input_without_rows_replaces_no_scores(clicks, tmp_path, name):
    command, out = ["predict", clicks / "model"], tmp_path / name
    empty, few = write_csv(tmp_path / "empty.csv", []), write_csv(tmp_path / "few", click_rows(5))
    for rows in (empty, empty, few):
        oarlock(*command, rows, "--out", out)
    before = out.read_bytes()
    for shard in ("0/1", "1/2"):
        done = oarlock(*command, empty, "--shard", shard, "--out", out, status=2)
        assert "has no rows" in done.stderr and out.read_bytes() == before
    oarlock(*command, few, "--shard", "1/2", "--out", out)
    assert out.read_bytes() != before


def test_a_model_whose_epoch_is_one_step_notices_respelled_keys(clicks, tmp_path):
    settings = {"train__batch_size": 3000, "train__epochs": 2, "data__sparse": "[user]"}
    Job(clicks / "job.yaml", tmp_path / "out").run(data__dense="[]", **settings)
    oarlock("predict", tmp_path / "out", clicks / "test.csv")
    rows = write_csv(tmp_path / "rows.csv", changed(click_rows(1000), "user", "u{}"))
    assert "knows under 2%" in oarlock("predict", tmp_path / "out", rows, status=2).stderr


def test_rows_that_are_not_counted_change_no_verdict(clicks, tmp_path):
    good = write_csv(tmp_path / "good.csv", click_rows(2000) * 11)
    new = write_csv(tmp_path / "new.csv", ["0,1,new,1,a"] * 100_000)
    command = ["predict", clicks / "model", "--threads", 2, "--out", tmp_path / "scores", good]
    # Of the first 22,000 rows, those that were counted are under 2% of all.
    oarlock(*command, *[new] * 10)
    assert "feature 'user'" in oarlock(*command, *[new] * 11, status=2).stderr


@pytest.mark.parametrize("kind", ["tfrecord", "slots"])
def test_a_file_without_the_models_features_is_not_scored(clicks, tmp_path, kind):
    rows = [{f"my_{name}": cell for name, cell in row.items()} for row in typed_rows(100)]
    (tmp_path / "few").write_bytes(WRITERS[kind](rows[:3]))
    (tmp_path / "more").write_bytes(WRITERS[kind](rows))
    for files in ([tmp_path / "few"], [clicks / "test.csv", tmp_path / "more"]):
        done = oarlock("predict", clicks / "model", *files, status=2)
        assert done.stdout == "" and f"no row of {files[-1]} has any" in done.stderr


@pytest.mark.parametrize(
    ("source", "column", "pattern"),
    [("model", "user", "u{}"), ("out", "n", ""), ("other", "item", "NULL")],
)
def test_a_feature_that_the_model_no_longer_knows_stops_it(
    clicks, tmp_path, source, column, pattern
):
    model, out = clicks / source, tmp_path / "scores.tsv"
    lines = changed(click_rows(1000, seed=2), column, pattern)
    rows = write_csv(tmp_path / "rows.csv", lines)
    for arguments in [("predict", model, rows, "--out", out), ("eval", model, rows)]:
        done = oarlock(*arguments, status=2)
        assert done.stdout == "" and not out.exists()
        assert f"feature '{column}'" in done.stderr and done.stderr.count("feature '") == 1
    oarlock("eval", model, rows, "--cold-start")
    fewer = oarlock("predict", model, write_csv(tmp_path / "fewer.csv", lines[:999])).stdout
    forced = oarlock("predict", model, rows, "--cold-start").stdout
    expected = pytest.approx([float(score) for score in fewer.split()], abs=1e-6)
    assert [float(score) for score in forced.split()[:999]] == expected


def test_a_baseline_that_does_not_know_the_keys_is_no_measure(clicks, job):
    for name in ("train.csv", "test.csv"):
        rows = write_csv(job.file.with_name(name), changed(click_rows(2000), "user", "u{}"))
    job.run()
    gate = ["eval", job.out, rows, "--baseline", clicks / "model", "--max-auc-drop", 0]
    assert "the baseline: the model does not know" in oarlock(*gate, status=2).stderr


def test_what_is_new_every_day_is_exempt_but_a_respelled_key_is_not(tmp_path):
    def write(batch, date, pattern="{}"):
        (folder := tmp_path / f"batch={batch}").mkdir()
        lines = changed(click_rows(1500), "user", pattern)
        lines = [f"{line},{batch},{date},{batch}{i}" for i, line in enumerate(lines)]
        return write_csv(folder / "rows.csv", lines, ",".join([*COLUMNS, "batch,seen,request"]))

    write("a", "2024-03-01")
    (tmp_path / "job.yaml").write_text(
        "data: {train: batch=a, label: y, sparse: [user, batch, seen, request, "
        "{cross: [user, seen]}]}\nmodel: {type: lr}\ntrain: {batch_size: 50, epochs: 3}"
    )
    Job(tmp_path / "job.yaml", tmp_path / "out").run()
    printed = oarlock("predict", tmp_path / "out", write("b", "2024-03-02")).stdout
    assert len(set(printed.split())) > 200
    message = oarlock("predict", tmp_path / "out", write("c", "2024-03-03", "u{}"), status=2).stderr
    assert "feature 'user'" in message and message.count("feature '") == 1


def test_shards_stop_only_where_the_whole_input_would(clicks, tmp_path):
    def shards(rows, status):
        command = ["predict", clicks / "model", rows, "--shard"]
        return "".join(oarlock(*command, f"{i}/4", status=status).stdout for i in range(4))

    new_users = changed(click_rows(2048), "user", "u{}")
    shards(write_csv(tmp_path / "respelled.csv", new_users), status=2)
    lines = [*new_users, *click_rows(4096), *["bad"] * 40, *click_rows(100)]
    rows = write_csv(tmp_path / "sorted.csv", lines)
    assert shards(rows, status=0) == oarlock("predict", clicks / "model", rows).stdout


def test_out_replaces_only_an_earlier_result(clicks, tmp_path):
    folder = shutil.copytree(clicks, tmp_path / "copy")
    (folder / "link").symlink_to("job.yaml")
    (folder / "ids").write_text("1\n2\n")
    (folder / "data.parquet").write_bytes(WRITERS["parquet"](typed_rows(10)))
    predict = ["predict", folder / "out", folder / "test.csv"]
    embeddings = ["embeddings", folder / "model", "--feature", "user", "--ids", folder / "ids"]
    names = ["job.yaml", "link", "train.csv", "data.parquet", "model/manifest", "out/rejected.tsv"]
    for command, name in itertools.product([predict, embeddings], names):
        before = (folder / name).read_bytes()
        oarlock(*command, "--out", folder / name, status=2)
        assert (folder / name).read_bytes() == before
    shard = ["predict", folder / "out", folder / "train.csv", "--keep", "tags", "--shard", "1/2"]
    for name, commands in {
        "scores.tsv": [predict, [*predict, "--keep", "user"]],
        "day=1/scores.parquet": [[*predict, "--outputs", "hidden0"]] * 2,
        "part.tsv": [shard] * 2,
        "vectors.tsv": [embeddings] * 2,
    }.items():
        oarlock(*commands[0], "--out", folder / name)
        (folder / name).chmod(0o600)
        oarlock(*commands[1], "--out", folder / name)
        assert (folder / name).stat().st_size > 0 and (folder / name).stat().st_mode & 0o77 == 0
    assert (folder / "scores.tsv").read_text().startswith("user\tprediction\n")


def test_out_does_not_replace_training_rows_that_end_in_a_prediction(clicks, tmp_path):
    command = ["predict", clicks / "model", clicks / "test.csv", "--out"]
    oarlock(*command, tmp_path / "all.tsv", "--keep", ",".join(COLUMNS))
    (tmp_path / "some.tsv").write_text("y\tuser\tprediction\n1\t7\t0.25\n")
    pq.write_table(pa.table({"user": [7], "prediction": [0.25]}), tmp_path / "some.parquet")
    for name in ("all.tsv", "some.tsv", "some.parquet"):
        before = (tmp_path / name).read_bytes()
        assert "may be training data" in oarlock(*command, tmp_path / name, status=2).stderr
        assert (tmp_path / name).read_bytes() == before
    oarlock(*command, tmp_path / "all.tsv", "--keep", ",".join(COLUMNS))
    for name in ("scores.tsv", "scores.parquet"):
        for kept in (["--keep", "y,n,user"], ["--keep", "user"], []):
            oarlock(*command, tmp_path / name, *kept)


def predict_into_a_store(clicks, scratch):
    command, rows = ["predict", clicks / "model"], clicks / "test.csv"
    out = ["--out", "s3://bucket/scores"]
    (scratch / "cut").write_bytes(WRITERS["gzip"](typed_rows(3000))[:-100])
    with small_store() as store:
        oarlock(*command, rows, *out)
        before = store.objects["bucket/scores"]
        assert before.decode() == "prediction\n" + oarlock(*command, rows).stdout
        assert "cut off" in oarlock(*command, rows, scratch / "cut", *out, status=2).stderr
        assert store.objects == {"bucket/scores": before}

        # This result takes several parts, and the earlier one has the same size.
        large = [*command, *[rows] * 45, "--outputs", "hidden0,prediction", *out]
        oarlock(*large)
        whole = store.objects["bucket/scores"]
        assert whole.count(b"\n") == 45001 and len(store.parts) > 1
        store.objects["bucket/scores"], store.loses_uploads = whole[:-2] + b"x\n", True
        assert "has lost parts" in oarlock(*large, status=1).stderr

        store.objects["bucket/scores"] = CLICK_JOB.encode()
        oarlock(*command, rows, *out, status=2)
        assert store.objects == {"bucket/scores": CLICK_JOB.encode()}


def test_an_object_stays_until_the_new_one_is_whole(clicks, tmp_path):
    alone = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("ip") or subprocess.run([*alone, "true"]).returncode != 0:
        pytest.skip("it needs a network namespace of its own, and `ip`")
    code = "import sys, test_publishing as t; t.predict_into_a_store(*map(t.Path, sys.argv[1:]))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [*alone, sys.executable, "-c", code, clicks, tmp_path], env=environment, check=True
    )


def test_an_export_is_replaced_on_nfs_and_a_kill_leaves_a_whole_one(clicks, tmp_path):
    library, model = tmp_path / "like_nfs.so", tmp_path / "model"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "like_nfs.c"], check=True)
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    rows = write_csv(tmp_path / "rows.csv", click_rows(20))

    def overwrite(source, kill_at=0):
        shim = {"LD_PRELOAD": str(library), "KILL_AT": str(kill_at), "ASAN_OPTIONS": sanitizer}
        command = [OARLOCK, "export", clicks / source, "--out", model, "--overwrite"]
        return subprocess.run(command, env=os.environ | shim, capture_output=True).returncode

    def paddle_files(folder):
        files = [folder / "model.pdmodel", folder / "model.pdiparams"]
        return [file.read_bytes() for file in files] if files[0].exists() else None

    oarlock("export", clicks / "other", "--out", tmp_path / "new")
    both = [clicks / "model", tmp_path / "new"]
    scores = [oarlock("predict", each, rows).stdout for each in both]
    seen = []
    for kill_at in itertools.count(1):
        shutil.rmtree(model, ignore_errors=True)
        shutil.copytree(clicks / "model", model)
        status = overwrite("other", kill_at)
        assert status in (0, -signal.SIGKILL)
        seen.append(scores.index(oarlock("predict", model, rows).stdout))
        assert paddle_files(model) in [None, *map(paddle_files, both)]
        assert overwrite("other") == 0 and paddle_files(model) == paddle_files(both[1])
        if status == 0:
            break
    assert seen == sorted(seen) and seen.count(0) > 5 and seen.count(1) > 5


def test_files_that_a_reader_may_have_mapped_stay(clicks, tmp_path):
    model = shutil.copytree(clicks / "model", tmp_path / "model")

    def overwrite():
        oarlock("export", clicks / "other", "--out", model, "--overwrite")
        return len(list(model.glob("*.values")))

    with (model / "table0.values").open("rb") as first:
        assert overwrite() == 2 and os.fstat(first.fileno()).st_nlink == 1
        assert not (model / "table0.values").exists()
    reader = ol.Predictor(model)
    assert [overwrite() for _ in range(3)] == [2, 3, 3]
    del reader
    assert overwrite() == 2


def test_the_auc_of_raw_scores_is_that_of_their_order(job):
    model = ol.Model()
    logit = ol.dense([ol.embedding(model.sparse_input("item"), 4), model.dense_input("n")], 1)
    model.output(logit, ol.sigmoid_cross_entropy(logit, model.label()))
    model.save(job.file.with_name("program"))
    job.file.write_text(CLICK_JOB.replace("embedding_dim: 4, hidden: [16, 8]", "program: program"))
    lines = changed(click_rows(2000, seed=2), "user", "0")
    rows = write_csv(job.file.with_name("test.csv"), lines)
    settings = {"data__sparse": "[item]", "data__group": "user", "optimizer__dense__lr": 0.05}
    trained = job.train(pservers=1, **settings)["eval"]
    scores = [float(score) for score in oarlock("predict", job.out, rows).stdout.split()]
    expected = auc([line[0] == "1" for line in lines], scores)
    assert min(scores) < 0 < max(scores) and expected > 0.6
    for figures in (trained, json.loads(oarlock("eval", job.out, rows, "--json").stdout)):
        assert [figures["auc"], figures["group_auc"]] == pytest.approx([expected] * 2, abs=1e-5)
        assert (figures["logloss"], figures["calibration"]) == (None, None)
