"""Secrets go only where they are needed, and users' text stays text."""

import base64
import json
import os
import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import click_rows, oarlock, write_csv

# Each text, and the cell that stands for it.
CELLS = {
    "=1+1": r"\oarlock.=1+1",
    '@HYPERLINK("x")': r"\oarlock.@HYPERLINK(\x22x\x22)",
    "\x1b[2Jwiped": r"\oarlock.\x1b[2Jwiped",
    r"\oarlock.=1+1": r"\oarlock.\\oarlock.=1+1",
    "-5": "-5",
    "'=1+1": "'=1+1",
    r"\x3d1+1": r"\x3d1+1",
}


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    """Stands in for ssh. It notes what it is given, and fails."""
    (tmp_path / "bin").mkdir()
    script = tmp_path / "bin/ssh"
    script.write_text('#!/bin/sh\necho "$@" >"$0.arguments"\ncat >"$0.input"\nexit 255\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")
    (tmp_path / "hosts").write_text("localhost\n")
    return script


def train_over_ssh(job, **settings):
    flags = ["--on", "ssh", "--hosts", job.file.with_name("hosts")]
    return oarlock("train", *job.arguments(**settings), *flags, status=2).stderr


def test_hosts_get_the_jobs_variables_and_no_needless_key(job, ssh, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-users-key")
    monkeypatch.setenv("NCCL_DEBUG", "the-users-setting")
    said = train_over_ssh(job, cluster__env__TOKEN="the-jobs-token", cluster__ssh_options="[-p, 2]")
    sent = base64.b64decode(ssh.with_suffix(".input").read_text())
    assert b"the-users-key" not in sent
    assert b"the-users-setting" in sent and b"the-jobs-token" in sent
    arguments = ssh.with_suffix(".arguments").read_text()
    assert arguments.startswith("-p 2 ") and "the-jobs-token" not in arguments + said


def test_a_job_file_cannot_have_ssh_run_a_command(job, ssh):
    for options in (["-o", "ProxyCommand=true"], ["-F", "config"]):
        assert "~/.ssh/config" in train_over_ssh(job, cluster__ssh_options=json.dumps(options))
    assert not ssh.with_suffix(".arguments").exists()


def test_cluster_env_is_in_no_message_and_no_file_of_the_job(job):
    assert "the-token" not in job.run(status=2, cluster__env="{TOKEN: the-token").stderr
    job.train(cluster__env="{TOKEN: the-token}", train__max_steps=1)
    assert not any(b"the-token" in p.read_bytes() for p in job.out.rglob("*") if p.is_file())


@pytest.fixture
def odd(job, tmp_path):
    """A trained job, whose users and one column have names that are not harmless."""
    users = list(CELLS) * 50
    rows = {"y": [i % 7 % 2 for i in range(len(users))], "user": users, "=note": users}
    pq.write_table(pa.table(rows), tmp_path / "rows.parquet")
    job.file.write_text(
        "data: {train: rows.parquet, label: y, sparse: [{name: user, keep_ids: true}]}\n"
        "model: {type: fm, embedding_dim: 2}\n"
        "train: {epochs: 5}"
    )
    job.train()
    return job


def cells_of(text):
    return [line.split("\t") for line in text.splitlines()]


def test_kept_text_is_escaped_and_gives_the_same_keys_again(odd, tmp_path):
    rows, kept = tmp_path / "rows.parquet", tmp_path / "kept.tsv"
    oarlock("predict", odd.out, rows, "--keep", "user,=note,y", "--out", kept)
    header, *lines = cells_of(kept.read_text())
    assert header == ["user", r"\oarlock.=note", "y", "prediction"]
    assert [line[0] for line in lines] == list(CELLS.values()) * 50
    assert oarlock("predict", odd.out, kept, "--keep", "user,=note,y").stdout == kept.read_text()
    again = odd.at("again").train(data__train=kept)
    assert again["model_digest"] == odd.summary()["model_digest"]

    oarlock("predict", odd.out, kept, "--keep", "user", "--out", tmp_path / "kept.parquet")
    assert pq.read_table(tmp_path / "kept.parquet")["user"].to_pylist() == list(CELLS) * 50


def test_ids_are_escaped_and_name_the_same_rows_again(odd, tmp_path):
    written = oarlock("embeddings", odd.out, "--feature", "user").stdout
    ids = [line[0] for line in cells_of(written)[1:]]
    assert sorted(ids) == sorted(CELLS.values())
    (tmp_path / "ids").write_text("\n".join(ids))
    assert (
        oarlock("embeddings", odd.out, "--feature", "user", "--ids", tmp_path / "ids").stdout
        == written
    )

    (tmp_path / "users.tsv").write_text(written)
    started = odd.at("started")
    feature = "[{name: user, keep_ids: true, init_from: users.tsv}]"
    started.train(data__sparse=feature, optimizer__sparse__lr=0)
    assert oarlock("embeddings", started.out, "--feature", "user").stdout == written


def test_slices_are_escaped(odd, tmp_path):
    table = oarlock("eval", odd.out, tmp_path / "rows.parquet", "--by", "user").stdout
    assert set(CELLS.values()) <= {line.split(" ")[0] for line in table.splitlines()}


def test_names_and_bad_rows_steer_no_terminal(job, tmp_path):
    name = "train\x1b[2J=.csv"
    write_csv(tmp_path / name, [*click_rows(50), "=1+1\x1b[2J,1,2,3,a"])
    job.train()
    (listed,) = job.rejected()
    assert not any(re.search(r"^[=+@-]|\x1b", cell) for cell in listed)
    (tmp_path / name).write_text("another,header\n1,2\n")
    shutil.rmtree(job.out)
    said = job.run(status=2).stderr
    assert r"train\x1b[2J=.csv" in said and "\x1b" not in said
