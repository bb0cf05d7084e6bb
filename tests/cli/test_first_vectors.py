"""Ids that are kept through failures and warm starts, and features that start from a file."""

import gzip
import shutil

import pytest
from days import entries, rows_of
from harness import oarlock, write_csv
from test_warm_start import train_with_kill

KEPT = "[{name: user, keep_ids: true}, {name: item, keep_ids: true}]"


def vectors(model, feature):
    lines = oarlock("embeddings", model, "--feature", feature).stdout.splitlines()[1:]
    return {cells[0]: cells[1:] for cells in (line.split("\t") for line in lines)}


@pytest.mark.parametrize("role", ["trainer", "master"])
def test_no_id_is_lost_in_a_kill(job, role):
    write_csv(job.file.parent / "train.csv", [f"{i % 2},0,u{i},1,a" for i in range(20000)])
    settings = {"data__sparse": KEPT, "train__batch_size": 16, "checkpoint__every_steps": 40}
    train_with_kill(job, role, 100, trainers=2, pservers=1, **settings)
    assert set(vectors(job.out, "user")) == {f"u{i}" for i in range(20000)}
    assert len(list((job.out / "checkpoints/parts").glob("*-ids*"))) < 12
    oarlock("inspect", job.out, "--verify")


def test_ids_pass_to_a_child_and_change_no_weight(week):
    parent = week.at("parent")
    kept = parent.train(data__train=entries(0), data__sparse=KEPT)
    plain = week.at("plain").train(data__train=entries(0), data__sparse="[user, item]")
    assert kept["model_digest"] == plain["model_digest"]
    week.run(data__train=entries(1, 2), data__sparse=KEPT, train__init_from="parent")
    shutil.rmtree(parent.out)
    items = {line.split(",")[3] for day in range(3) for line in rows_of(day)}
    assert set(vectors(week.out, "item")) == items

    part = max((week.out / "checkpoints/parts").glob("*-ids*"), key=lambda p: p.stat().st_mtime_ns)
    part.write_bytes(part.read_bytes()[:-1])
    assert part.name in oarlock("inspect", week.out, "--verify", status=1).stderr
    summary = week.train(data__train=entries(3), data__sparse=KEPT)
    assert any(part.name in text for text in summary["warnings"])


@pytest.mark.parametrize("name", ["users.tsv", "users.parquet"])
def test_a_feature_starts_from_what_embeddings_wrote(job, name):
    source = job.at("source")
    source.run(data__sparse=KEPT)
    oarlock("embeddings", source.out, "--feature", "user", "--out", job.file.parent / name)
    sparse = f"[item, {{name: user, keep_ids: true, frozen: true, init_from: {name}}}]"
    job.run(pservers=3, data__sparse=sparse, train__max_steps=0)
    assert vectors(job.out, "user") == vectors(source.out, "user")
    (job.file.parent / name).unlink()
    job.run(data__sparse=sparse)
    child = job.at("child")
    child.run(data__sparse=sparse, train__init_from="out")
    assert vectors(child.out, "user") == vectors(source.out, "user")


def test_a_file_of_vectors_as_people_have_it(job):
    path = job.file.parent / "v.csv"
    settings = {"data__sparse": "[{name: user, keep_ids: true, init_from: v.csv}]"}
    for i, text in enumerate(
        [
            ",ID,a,b,c,d\n0,7.0,1,2,3,4.5\n1,x y,0,0,0,-1\n",
            "v10,v11,v8,v9,id\n3,4.5,1,2,7\n0,-1,0,0,x y\n",
            'user,vector\n7,"[1, 2, 3, 4.5]"\nx y,"[0, 0, 0, -1]"\n',
        ]
    ):
        path.write_bytes(gzip.compress(text.encode()))
        job.at(f"good{i}").run(train__max_steps=0, **settings)
        found = vectors(job.at(f"good{i}").out, "user")
        numbers = {name: list(map(float, cells)) for name, cells in found.items()}
        assert numbers == {"7": [1, 2, 3, 4.5], "x y": [0, 0, 0, -1]}
    for text, told in [
        ("id,a,b\n7,1,2\n", "has 2 columns beside the ids"),
        ("id,a,b,c,d\n7,1,2,3,4\n8,1,,3,4\n", "v.csv:3: a number is missing"),
        ("id,a,b,c,d\n7,1,2,3,4\n8,1,x,3,4\n", "v.csv:3: column b"),
    ]:
        path.write_text(text)
        assert told in job.run(status=2, **settings).stderr
    path.unlink()
    assert "init_from" in job.run(status=2, **settings).stderr
