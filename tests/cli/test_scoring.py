"""`predict` with --keep, --outputs, --out and --shard."""

import os
import pty
import resource
import signal
import subprocess

import numpy as np
import oarlock as ol
import pandas as pd
import pyarrow as pa
import pytest
from formats import WRITERS, as_csv, as_parquet, delimited, save, table_of, typed_rows
from harness import CLICK_JOB, OARLOCK, Job, click_rows, oarlock, write_csv
from pyarrow import parquet
from recipes import EVERYTHING, make_job, shop_rows, write_rows
from results import floats, key_of, read_tsv, weights_of

BATCH_ROWS = 2048


def click_job(folder, text=CLICK_JOB, **settings):
    write_csv(folder / "train.csv", click_rows(3000))
    write_csv(folder / "test.csv", click_rows(2500, seed=2))
    (folder / "job.yaml").write_text(text)
    job = Job(folder / "job.yaml", folder / "out")
    job.run(**settings)
    return job


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    return click_job(tmp_path_factory.mktemp("clicks"))


def predict(job, *arguments, status=0):
    return oarlock("predict", job.out, *arguments, status=status)


def plain(job, *files):
    return floats(predict(job, *files).stdout.split())


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_any_text_comes_back_from_pandas(clicks, tmp_path):
    notes = [
        "a\tb",
        '"hi", she said',
        "two\nlines",
        "a\rb",
        "",
        "NA",
        "007",
        "1.0",
        "é ✓",
        "\\t",
        "#",
    ]
    rows = [[note, *line.split(",")] for note, line in zip(notes, click_rows(11), strict=True)]
    path = tmp_path / "rows.csv"
    table = [["My Note", "y", "n", "user", "item", "tags"], *rows]
    path.write_bytes(delimited(table, quoting=1).encode())
    for name in ("scores.tsv", "scores.parquet"):
        out = tmp_path / "new" / name
        assert (
            predict(clicks, path, "--keep", "my note,user", "--keep", "y", "--out", out).stdout
            == ""
        )
        found = (
            pd.read_parquet(out) if "parquet" in name else read_tsv(out, ["my note", "user", "y"])
        )
        assert list(found) == ["my note", "user", "y", "prediction"]
        # A carriage return would let the rest of a cell overwrite its line in a terminal.
        escaped = {} if "parquet" in name else {"a\rb": r"\oarlock.a\x0db"}
        expected = [[escaped.get(r[0], r[0]), r[3], r[1]] for r in rows]
        assert found.iloc[:, :3].to_numpy().tolist() == expected
        assert np.array_equal(floats(found.prediction), plain(clicks, path))
    assert sorted(path.name for path in out.parent.iterdir()) == ["scores.parquet", "scores.tsv"]


def test_latin1_is_kept_as_utf8(clicks, tmp_path):
    (tmp_path / "rows.csv").write_bytes("n,user,item,tags\n1,2,café,a\n".encode("latin-1"))
    assert predict(clicks, tmp_path / "rows.csv", "--keep", "item").stdout.split()[2] == "café"


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_keeps_columns_and_shards_make_the_whole(clicks, kind):
    rows = typed_rows(8 * BATCH_ROWS + 5)
    path = save(clicks, kind, WRITERS[kind](rows))
    arguments = [path, "--keep", "item,y,tags,user", "--outputs", "prediction,hidden1"]
    arguments.append("--cold-start")  # These rows spell their items otherwise than training's.
    whole = predict(clicks, *arguments).stdout
    found = read_tsv(whole, ["item", "y", "tags", "user"])
    assert found[["y", "user", "item", "tags"]].to_numpy().tolist() == [
        [y, user, item, tags] for y, _, user, item, tags in table_of(rows)[1:]
    ]
    shards = [
        predict(clicks, *arguments, "--shard", f"{i}/4", "--threads", i + 1).stdout
        for i in range(4)
    ]
    assert "".join(shards) == whole
    assert all(BATCH_ROWS <= shard.count("\n") <= 3 * BATCH_ROWS + 1 for shard in shards)
    refused = predict(clicks, path, "--keep", "usr", status=2)
    assert "no column 'usr'; the nearest is 'user'" in refused.stderr and refused.stdout == ""


def test_shards_of_many_files(clicks, tmp_path):
    files = [
        write_csv(tmp_path / "a.csv", [*click_rows(3000), "bad", *click_rows(2000, seed=3)]),
        write_csv(tmp_path / "b.csv", []),
        save(clicks, "c", as_parquet(typed_rows(2 * BATCH_ROWS))),
        write_csv(tmp_path / "d.csv", click_rows(7)),
    ]
    whole = predict(clicks, *files).stdout
    for count in (1, 4, 9):
        shards = [predict(clicks, *files, "--shard", f"{i}/{count}").stdout for i in range(count)]
        assert "".join(shards) == whole
    parts = [tmp_path / f"parts/{i}.parquet" for i in range(9)]
    for i, part in enumerate(parts):
        predict(clicks, *files, "--shard", f"{i}/9", "--out", part)
    assert min(parquet.read_table(part).num_rows for part in parts) == 0
    joined = pd.read_parquet(tmp_path / "parts").prediction
    assert np.array_equal(joined, floats(whole.split()), equal_nan=True)


def test_a_shard_parses_only_its_own_rows(clicks, tmp_path):
    path = write_csv(tmp_path / "rows.csv", ["bad", *click_rows(3 * BATCH_ROWS)])
    assert "rejected 1 bad row" in predict(clicks, path, "--shard", "0/2").stderr
    assert predict(clicks, path, "--shard", "1/2").stderr == ""


def test_rejected_rows_keep_their_columns(clicks, tmp_path):
    lines = ["a,1,2,3,x", "b,many,2,3,x", "c,1", 'd,1,"2"2,3,x', "e,1,2,3,x"]
    path = write_csv(tmp_path / "rows.csv", lines, "id,n,user,item,tags")
    arguments = [path, "--keep", "id,item", "--outputs", "logit,hidden1"]
    text = read_tsv(predict(clicks, *arguments).stdout, ["item"])
    assert text[["id", "item"]].sum(axis=1).tolist() == ["a3", "b3", "c", "d3", "e3"]
    assert text.isna().sum(axis=1).tolist() == [0, 9, 9, 9, 0]
    predict(clicks, *arguments, "--out", tmp_path / "out.parquet")
    table = parquet.read_table(tmp_path / "out.parquet")
    assert table.schema.types == [pa.string(), pa.string(), pa.float32(), pa.list_(pa.float32())]
    assert table["logit"].is_null().to_pylist() == [False, True, True, True, False]
    vector = floats(text.filter(like="hidden1.").iloc[0]).tolist()
    assert table["hidden1"].to_pylist() == [vector, None, None, None, vector]

    slots = save(clicks, "broken", b"id:a n:1 user:2\nid:b n:1 broken\nid:c n:x user:2\n")
    found = read_tsv(predict(clicks, slots, "--keep", "id").stdout)
    assert (found.id.tolist(), found.prediction.isna().sum()) == (["a", "b", "c"], 2)


@pytest.mark.parametrize("kind", ["criteo", "libsvm", "libffm"])
def test_formats_with_no_header(tmp_path, kind):
    line, column, expected = {
        "criteo": ("\t".join(["{y}", *"1" * 13, "{i}", *"a" * 25]), "c1", "{i}"),
        "libsvm": ("{y} qid:{i} 1:1 {i}:2", "qid", "{i}"),
        "libffm": ("{y} 0:1:1 1:{i}:2 1:7:1", "1", "{i}:2 7:1"),
    }[kind]
    path = tmp_path / "rows"
    path.write_text("".join(line.format(y=i % 2, i=i) + "\n" for i in range(10, 60)))
    (tmp_path / "job.yaml").write_text(
        f"data: {{train: rows, format: {kind}}}\nmodel: {{type: lr}}"
    )
    job = Job(tmp_path / "job.yaml", tmp_path / "out")
    job.run()
    found = read_tsv(predict(job, path, "--keep", f"label,{column}").stdout, [column])
    assert found.label.tolist() == [0, 1] * 25
    assert found[column].tolist() == [expected.format(i=i) for i in range(10, 60)]
    assert np.array_equal(floats(found.prediction), plain(job, path))


@pytest.mark.parametrize("kind", ["deepfm", "dcn_v2"])
def test_logit(tmp_path, kind):
    job = click_job(tmp_path, model__type=kind, model__batch_norm="true", model__dropout=0.1)
    logits = read_tsv(predict(job, tmp_path / "test.csv", "--outputs", "logit").stdout).logit
    np.testing.assert_allclose(sigmoid(logits), plain(job, tmp_path / "test.csv"), atol=1e-6)


def test_several_labels_and_a_cross_that_needs_only_its_members(tmp_path):
    rows = shop_rows(300)
    job = make_job(tmp_path / "job", rows, EVERYTHING)
    job.run()
    path = job.file.with_name("train.csv")
    found = read_tsv(predict(job, path, "--outputs", "prediction").stdout)
    assert list(found) == ["prediction.clicked", "prediction.bought"]
    assert np.array_equal(floats(found).ravel(), plain(job, path))
    for feature, columns in [
        ("age*country", ["age", "country"]),
        ("history", ["history", "bought"]),
    ]:
        few = write_rows(tmp_path / "few.csv", [{c: row[c] for c in columns} for row in rows])
        output = ["--outputs", f"pooled.sparse.{feature}"]
        assert predict(job, few, *output).stdout == predict(job, path, *output).stdout


@pytest.fixture(scope="module")
def towers(tmp_path_factory):
    """`spare` is trained, and is no part of the prediction."""
    folder = tmp_path_factory.mktemp("towers")
    model = ol.Model()
    user = ol.embedding(model.sparse_input("user"), model.table("users", 4))
    item = ol.embedding(model.sparse_input("item"), 4)
    user_tower = ol.dense({"x": user}, 3, "tanh", name="user_tower")
    logit = ol.dot(user_tower, ol.dense([item, model.dense_input("n")], 3, name="item_tower"))
    spare = ol.dense({"x": user_tower}, 1, name="spare")
    whole = model.op("cast", "whole", X=user_tower * 1000, out_dtype=ol.DataType.INT32)
    double = model.op("cast", "double", X=user_tower, out_dtype=ol.DataType.FP64)
    for typed in (whole, double):
        spare = spare + ol.dot(user_tower, ol.cast(typed, "float32")) * 0
    losses = ol.sigmoid_cross_entropy(logit, model.label())
    errors = model.op("assign", "errors", X=ol.squared_error(spare, model.label()))
    model.output(ol.sigmoid(logit), losses + errors)
    model.save(folder / "program")
    text = CLICK_JOB.replace("embedding_dim: 4, hidden: [16, 8]", "program: program")
    job = click_job(folder, text, data__sparse="[user, item]")
    oarlock("export", job.out, "--out", folder / "export")
    return job


def test_a_tower_needs_only_its_own_columns(towers, tmp_path):
    users = ["5", "17", "never", "299"] * 700
    path = write_csv(tmp_path / "users.csv", users, "user")
    weights = weights_of(towers.out)
    rows = np.array([weights.get(("users", key_of("user", u)), np.zeros(4)) for u in users])
    tower = np.tanh(
        rows @ weights["user_tower.weight.x"].reshape(4, 3) + weights["user_tower.bias"]
    )
    out = tmp_path / "out.parquet"
    predict(towers, path, "--outputs", "spare,user_tower,whole,double", "--out", out)
    table = parquet.read_table(out)
    assert table.schema.types[2:] == [pa.list_(pa.int64()), pa.list_(pa.float64())]
    np.testing.assert_allclose(table["user_tower"].to_pylist(), tower, atol=1e-6)
    np.testing.assert_allclose(table["double"].to_pylist(), tower, atol=1e-6)
    np.testing.assert_allclose(table["whole"].to_pylist(), np.trunc(tower * 1000), atol=1)
    spare = tower @ weights["spare.weight.x"] + weights["spare.bias"]
    np.testing.assert_allclose(table["spare"], spare, atol=1e-6)

    export = towers.at("export")
    found = read_tsv(predict(export, path, "--keep", "user", "--outputs", "user_tower").stdout)
    assert list(found) == ["user", "user_tower.0", "user_tower.1", "user_tower.2"]
    np.testing.assert_allclose(found.iloc[:, 1:], tower, atol=1e-6)
    assert "no variable 'spare'" in predict(export, path, "--outputs", "spare", status=2).stderr
    assert "no column 'n'" in predict(towers, path, "--outputs", "item_tower", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--outputs user_towr", "no variable 'user_towr'; the nearest is 'user_tower'"),
        ("--outputs logits", "the nearest is 'logit'"),
        ("--outputs loss", "'loss' has the shape [1]"),
        ("--outputs spare.bias", "is a parameter"),
        ("--outputs sparse.user", "is a sequence"),
        ("--outputs errors", "depends on the input 'label'"),
        ("--keep user,user", "two columns would be named 'user'"),
        ("--shard 4/4", "I from 0 to N-1"),
        ("--shard 1", "I from 0 to N-1"),
        ("--out .", "not a regular file"),
        ("--out test.csv", "is also an input"),
        ("--out scores.tsv.gz", "would not be compressed"),
        ("--out test.csv/scores.tsv", "cannot write test.csv/scores.tsv"),
    ],
)
def test_mistakes(towers, monkeypatch, arguments, message):
    monkeypatch.chdir(towers.out.parent)
    assert message in predict(towers, "test.csv", *arguments.split(), status=2).stderr


def limit_files():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize("name", ["scores.tsv", "scores.parquet"])
def test_a_failure_leaves_the_old_file(clicks, tmp_path, name):
    out = tmp_path / name
    predict(clicks, clicks.file.with_name("test.csv"), "--out", out)
    old = out.read_bytes()
    good = save(clicks, "good", as_csv(typed_rows(3000)))
    cut = save(clicks, "cut", WRITERS["gzip"](typed_rows(30000))[:-100])
    assert "cut off" in predict(clicks, good, cut, "--out", out, status=2).stderr
    command = [OARLOCK, "predict", clicks.out, good, "--cold-start", "--out", out]
    full = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files)
    assert full.returncode == 1 and "File too large" in full.stderr
    assert (list(tmp_path.iterdir()), out.read_bytes()) == ([out], old)


def test_a_terminal_gets_a_bar(clicks, tmp_path):
    def shown(*arguments):
        screen, terminal = pty.openpty()
        command = [OARLOCK, "predict", clicks.out, clicks.file.with_name("test.csv"), *arguments]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
        os.write(terminal, b"end")
        text = b""
        while not text.endswith(b"end"):
            text += os.read(screen, 65536)
        os.close(terminal)
        os.close(screen)
        return text.decode()

    assert shown() == "end"
    text = shown("--out", tmp_path / "scores.tsv")
    assert "..]   0%  2,048 rows" in text and text.endswith("\r\x1b[Kend")
