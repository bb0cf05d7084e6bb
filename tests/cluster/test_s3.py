"""Data and checkpoints in a real S3 server."""

import gzip
import io
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import threading
import urllib.parse

import oarlock as ol
import object_store
import pyarrow.csv
import pyarrow.parquet
import pytest
from harness import PATIENCE_SECONDS, Job, click_rows, oarlock, pids, write_csv
from object_store import KEY_ID, SECRET, Store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    with store.running:
        store.start()
        yield store


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{object_store.PORT}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


@pytest.fixture
def proxy(monkeypatch):
    with object_store.proxy() as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        yield proxy


class StoredJob(Job):
    """The same job, with its file, its data and its folder in the store."""

    def __init__(self, job, store):
        self.store, self.top = store, f"bucket/{job.file.parent.name}/a b+c&é"
        super().__init__(f"s3://{self.top}/job.yaml", f"s3://{self.top}/out", job.processes)
        for path in job.file.parent.iterdir():
            if path.is_file():
                store.put(f"{self.top}/{path.name}", path.read_bytes())

    def read(self, name):
        return self.store.get(f"{self.top}/out/{name}").decode()

    def summary(self):
        return json.loads(self.read("summary.json"))


def test_a_job_in_the_store_is_the_local_one(job, store, tmp_path):
    write_csv(tmp_path / "train2.csv", [*click_rows(500, seed=3), "bad"])
    rows = write_csv(tmp_path / "more", click_rows(3000, seed=4))
    (tmp_path / "train3.csv").write_bytes(gzip.compress(rows.read_bytes()))
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(rows), tmp_path / "train4.csv")
    stored, settings = StoredJob(job, store), {"trainers": 2, "train__epochs": 2}
    expected = job.train(**settings)
    stored.train(pservers=2, train__max_steps=150, **settings)
    got = stored.train(pservers=1, **settings)
    assert (got["model_digest"], got["eval"]) == (expected["model_digest"], expected["eval"])
    assert stored.read("rejected.tsv").startswith(f"s3://{stored.top}/train2.csv\t502\t")
    assert stored.read("rejected.tsv").count("\n") == 1
    steps = [json.loads(line)["step"] for line in stored.read("metrics.jsonl").splitlines()]
    assert set(range(10, got["steps"], 10)) <= set(steps)

    predictions = oarlock("predict", job.out, tmp_path / "test.csv").stdout
    assert oarlock("predict", stored.out, f"s3://{stored.top}/test.csv").stdout == predictions
    oarlock("export", stored.out, "--out", tmp_path / "model")
    assert oarlock("predict", tmp_path / "model", tmp_path / "test.csv").stdout == predictions
    assert "verified" in oarlock("inspect", stored.out, "--verify").stderr
    assert stored.status()["state"] == "finished"
    assert "joined" in oarlock("logs", stored.out, "pserver-0").stdout
    assert SECRET not in oarlock("logs", stored.out).stdout
    assert f"s3://{stored.top}/test.csv" in oarlock("init", f"s3://{stored.top}/test.csv").stdout


C_PREDICTOR = """
import sys
from c_api import Api
api = Api()
predictor = api.open(set_path=[sys.argv[1]])
print(*api.score_rows(predictor, ["n", "user", "item", "tags"], [["1", "2", "3", "a"]]).ravel())
"""


def test_an_export_in_the_store_serves_as_a_local_one(job, store, tmp_path):
    top = f"bucket/{tmp_path.name}"
    local, stored, rows = tmp_path / "model", f"s3://{top}/model", tmp_path / "test.csv"
    job.train()
    ol.export(job.out, local)
    ol.export(job.out, stored)
    for command, *rest in [("predict", rows), ("eval", rows, "--json"), ("inspect", "--verify")]:
        got, expected = (oarlock(command, model, *rest).stdout for model in (f"{stored}/", local))
        assert got.replace(f"{stored}/", str(local)) == expected
    row = [{"n": 1, "user": 2, "item": 3, "tags": "a"}]
    predictor, (score,) = ol.Predictor(stored), ol.Predictor(local).predict(row)
    # The C library cannot be loaded beside the Python package.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", C_PREDICTOR, stored], env=environment)
    assert float(printed) == pytest.approx(score, abs=1e-7)

    for source in (job.out, stored):
        oarlock("export", source, "--format", "onnx", "--out", f"s3://{top}/m.onnx", "--overwrite")
        oarlock("export", local, "--format", "onnx", "--out", tmp_path / "m.onnx", "--overwrite")
        assert store.get(f"{top}/m.onnx") == (tmp_path / "m.onnx").read_bytes()

    assert "--overwrite" in oarlock("export", job.out, "--out", stored, status=2).stderr
    job.train(train__epochs=2)
    for out in (local, stored, stored):
        ol.export(job.out, out, overwrite=True)
    assert ol.predict(stored, rows).tolist() == ol.predict(local, rows).tolist()
    assert store.get(f"{top}/model/model.pdiparams") == (local / "model.pdiparams").read_bytes()
    assert predictor.predict(row).tolist() == [score] != ol.Predictor(stored).predict(row).tolist()


def test_kills_change_no_bit(job, store):
    stored = StoredJob(job, store)
    launcher = stored.start(trainers=2, pservers=1, checkpoint__every_steps=100)
    for place in [("trainer", 1), ("pserver", 0), ("master", 0)]:
        victim = pids(stored.await_step(stored.await_step(1)["step"] + 120))[place]
        os.kill(victim, signal.SIGKILL)
        back = stored.await_status(lambda now, old=victim, at=place: pids(now).get(at, old) != old)
        # The record of a recovery outlasts the master only in a checkpoint.
        stored.await_status(lambda now, step=back["step"]: now["checkpoint_step"] > step)
    oarlock("stop", stored.out)
    assert launcher.wait(PATIENCE_SECONDS) == 130
    got = stored.summary()
    expected = job.train(trainers=2, train__epochs=100000, train__max_steps=got["steps"])
    assert got["model_digest"] == expected["model_digest"] and len(got["recoveries"]) == 3


def test_a_save_goes_on_after_the_store_restarts_in_its_middle(job, store, proxy):
    wide = {"model__embedding_dim": 4096, "model__type": "fm", "checkpoint__every_steps": 60}
    stored, restarted = StoredJob(job, store), threading.Event()

    def meddle(call):
        if "partNumber=2&" in call.path and not restarted.is_set():
            restarted.set()
            store.kill()
            restart.start()
        return call.forward()

    proxy.meddle, restart = meddle, threading.Thread(target=store.start)
    settings = {"pservers": 1, "recovery__grace_seconds": 200, **wide}
    launcher = stored.spawn("train", *stored.arguments(**settings))
    assert launcher.wait(2 * PATIENCE_SECONDS) == 0 and restarted.is_set()
    restart.join()
    assert stored.summary()["model_digest"] == job.train(**settings)["model_digest"]
    oarlock("inspect", stored.out, "--verify")
    more = {"train__epochs": 2, "train__max_steps": 110, **settings}
    assert stored.train(**more)["model_digest"] == job.train(**more)["model_digest"]


def test_a_job_that_ended_with_the_store_down_resumes(job, store, proxy, monkeypatch):
    stored, down = StoredJob(job, store), threading.Event()

    def meddle(call):
        if call.command == "PUT" and "step80-" in call.path:
            down.set()
        return (503, {}, b"") if down.is_set() else call.forward()

    proxy.meddle = meddle
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    assert "503, after 2 attempts" in stored.run(status=1, checkpoint__every_steps=40).stderr
    proxy.meddle = object_store.Call.forward
    assert "resuming from step 40" in stored.run().stderr
    assert stored.summary()["model_digest"] == job.train()["model_digest"]


def test_refused_requests_and_lost_answers_change_nothing(job, store, proxy):
    stored, rng, lost = StoredJob(job, store), random.Random(1), set()

    def meddle(call):
        if rng.random() < 0.1:
            return 503, {}, b"<Error><Code>SlowDown</Code></Error>"
        answer = call.forward()
        # Each commit takes effect before its writer knows.
        if (call.command, call.path) not in lost and call.command != "GET":
            lost.add((call.command, call.path))
            raise OSError
        return answer

    proxy.meddle = meddle
    assert (
        stored.train(train__epochs=2)["model_digest"] == job.train(train__epochs=2)["model_digest"]
    )
    commits = {
        path.rpartition("/")[2] for _, path, headers in proxy.calls if "if-none-match" in headers
    }
    assert {name for name in commits if not name.startswith(".")} == {
        "generation-00000001",
        "manifest-00000001",
        "manifest-00000002",
    }


def test_a_store_that_ignores_conditional_writes_is_refused(job, store, proxy):
    proxy.meddle = lambda call: (
        (200, {}, b"") if "if-none-match" in call.headers else call.forward()
    )
    assert "does not honour conditional writes" in StoredJob(job, store).run(status=2).stderr
    assert not any("manifest" in path for _, path, _ in proxy.calls)


def test_a_listing_of_several_pages_misses_no_file(job, store, proxy):
    for number in range(1010):
        store.put(
            f"bucket/many/part-{number}.csv", f"y,n,user,item,tags\n1,2,{number},4,a\n".encode()
        )
    store.put("bucket/many/_SUCCESS", b"")
    job.train()
    printed = oarlock("predict", job.out, "s3://bucket/many/part-*7.csv").stdout
    assert len(printed.split()) == 101
    assert any("continuation-token" in path for _, path, _ in proxy.calls)


def serve_keys(objects, call):
    """As a bucket that takes any key, which SeaweedFS is not. Only `logs/` may be listed."""
    url = urllib.parse.urlsplit(call.path)
    if not url.query:
        body = objects.get(urllib.parse.unquote(url.path).removeprefix("/bucket/"))
        return (404, {}, b"") if body is None else (200, {}, body)
    (prefix,) = urllib.parse.parse_qs(url.query, keep_blank_values=True)["prefix"]
    if not prefix.startswith("logs/"):
        return 403, {}, b"<Error><Code>AccessDenied</Code></Error>"
    page = ""
    for key in sorted(key for key in objects if key.startswith(prefix)):
        if (slash := key.find("/", len(prefix))) >= 0:
            page += f"<CommonPrefixes><Prefix>{key[: slash + 1]}</Prefix></CommonPrefixes>"
        else:
            page += f"<Contents><Key>{key}</Key><Size>{len(objects[key])}</Size></Contents>"
    return 200, {}, f"<ListBucketResult>{page}</ListBucketResult>".encode()


def test_no_key_is_dropped_for_its_slashes(job, proxy, tmp_path):
    keys = ["logs/a.csv", "logs//a.csv", "logs//day/b.csv", "logs/day", "logs/day///c.csv"]
    objects = {"logs/": b"", "logs/day/": b""}
    for number, key in enumerate(keys):
        objects[key] = write_csv(tmp_path / "rows", click_rows(100 << number)).read_bytes()
    proxy.meddle = lambda call: serve_keys(objects, call)
    assert job.train(data__train="s3://bucket/logs")["rows_trained"] == 3100
    for entry, rows in {"*.csv": 300, "day": 2800, "/day/b.csv": 400, "*/*.csv": 2000}.items():
        assert len(oarlock("predict", job.out, f"s3://bucket/logs/{entry}").stdout.split()) == rows
    settings = {"data__train": "s3://bucket/logs", "data__exclude": "s3://bucket/logs/day"}
    assert job.at("fewer").train(**settings)["rows_trained"] == 300


def test_tables_and_unfinished_folders_are_known_in_the_store(job, store):
    job.train()
    rows = job.file.with_name("test.csv").read_bytes()
    for table in ("delta", "hudi", "spark"):
        for name in ("old", "new"):
            store.put(f"bucket/{table}/day=1/{name}", rows)
    store.put(f"bucket/delta/_delta_log/{0:020}.json", b'{"add": {"path": "day=1/new"}}')
    store.put("bucket/hudi/.hoodie/hoodie.properties", b"a")
    store.put("bucket/spark/_temporary/0/task_1/day=1/more", rows)
    for entry in ("", "/day=1", "/day=1/*"):
        assert len(oarlock("predict", job.out, f"s3://bucket/delta{entry}").stdout.split()) == 2000
        for table, words in {"hudi": "Hudi", "spark": "still being written"}.items():
            assert (
                words in oarlock("predict", job.out, f"s3://bucket/{table}{entry}", status=2).stderr
            )


def test_large_files_are_read_in_ranges_and_a_change_is_noticed(job, store, proxy):
    stored, reads = StoredJob(job, store), itertools.count()

    def meddle(call):
        if "if-match" in call.headers and next(reads) == 20:
            store.put(f"{stored.top}/train.csv", job.file.with_name("test.csv").read_bytes())
        return call.forward()

    proxy.meddle = meddle
    assert "has changed" in stored.run(status=2).stderr
    assert all(
        "range" in headers
        for verb, path, headers in proxy.calls
        if verb == "GET" and "?" not in path
    )


def test_a_long_list_of_rejected_rows_is_appended_to_and_cut(job, store, tmp_path):
    lines = [line for row in click_rows(1000) for line in [row, *["x" * 60 + ",1,2,3,a"] * 120]]
    write_csv(tmp_path / "train.csv", lines)
    settings = {
        "data__max_bad_rows": "100%",
        "train__batch_size": 5000,
        "checkpoint__every_steps": 8,
    }
    stored = StoredJob(job, store)
    stored.train(train__max_steps=20, **settings)
    assert len(stored.read("rejected.tsv")) > 8 << 20
    # An evaluation's bad rows are listed too, and cut off again by the next run.
    stored.train(train__max_steps=22, data__train="train.csv", data__eval="train.csv", **settings)
    stored.train(**settings)
    listed = [int(line.split("\t")[1]) for line in io.StringIO(stored.read("rejected.tsv"))]
    assert sorted(listed) == [number for number, line in enumerate(lines, 2) if line[0] == "x"]


def test_a_web_identity_is_exchanged_for_keys(job, store, proxy, monkeypatch, tmp_path):
    asked, token = [], ""

    def meddle(call):
        if call.path != "/":
            return call.forward()
        asked.append(urllib.parse.parse_qs(call.body.decode()))
        keys = {"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET, "SessionToken": token}
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        return 200, {}, f"<Response><Credentials>{fields}</Credentials></Response>".encode()

    proxy.meddle, stored = meddle, StoredJob(job, store)
    (tmp_path / "token").write_text("a.b+c\n")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::1:role/train")
    assert stored.train()["state"] == "finished"
    (form,) = asked
    assert (form["RoleArn"], form["WebIdentityToken"]) == (["arn:aws:iam::1:role/train"], ["a.b+c"])
    token = "unknown-to-the-store"
    stored.status()
    headers = proxy.calls[-1][2]
    assert headers["x-amz-security-token"] == token
    assert "x-amz-security-token" in headers["Authorization"]


@pytest.mark.parametrize(
    ("variables", "address", "words"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "s3://bucket/ready", "SignatureDoesNotMatch"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "s3://bucket/ready", "set both"),
        (
            {"AWS_SECRET_ACCESS_KEY": "", "AWS_ACCESS_KEY_ID": ""},
            "s3://bucket/ready",
            "no AWS_ACCESS",
        ),
        ({}, "s3://absent/a.csv", "NoSuchBucket"),
        ({}, "s3://bucket/absent.csv", "there is no file s3://bucket/absent.csv"),
        ({}, "s3://", "names no bucket"),
    ],
)
def test_a_mistake_names_its_cause(job, store, monkeypatch, variables, address, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert words in job.run(status=2, data__train=address).stderr
