"""The models learn what they should."""

import csv
import json
import math
import subprocess
import sys

import pytest
import torch_parity
import yaml
from harness import ROOT, Job, auc, oarlock


@pytest.mark.parametrize(
    ("name", "label", "reference"),
    [("movielens", "liked", 0.7818), ("adult", "high_income", 0.9017)],
)
def test_public_data_reaches_the_reference_auc(public_data, tmp_path, name, label, reference):
    settings = yaml.safe_load((public_data / name / "job.yaml").read_text())
    data = settings["data"]
    data |= {part: str(public_data / name / data[part][0]) for part in ("train", "eval")}
    # As the reference has them.
    data["dense"] = [{"name": column, "transform": "log1p"} for column in data.get("dense", [])]
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(settings))
    job = Job(tmp_path / "job.yaml", tmp_path / "out")
    result = job.train(trainers=2, pservers=2)["eval"]
    assert result["auc"] == pytest.approx(reference, abs=0.005)

    test_file = public_data / name / "test.csv"
    with test_file.open() as file:
        labels = [int(row[label]) for row in csv.DictReader(file)]
    scores = [float(line) for line in oarlock("predict", job.out, test_file).stdout.split()]
    assert auc(labels, scores) == pytest.approx(result["auc"], abs=1e-4)

    for trainers in (1, 3):
        other = job.at(f"on{trainers}").train(trainers=trainers, pservers=2)["eval"]
        assert other["auc"] == pytest.approx(result["auc"], abs=0.001)


@pytest.mark.parametrize(("name", "least"), [("movielens", 0.781), ("adult", 0.926)])
def test_a_job_with_only_data_and_columns_is_good(public_data, tmp_path, name, least):
    job = Job(public_data / name / "job.yaml", tmp_path / "out")
    assert job.train(model="null", optimizer="null", train="null")["eval"]["auc"] >= least


@pytest.mark.parametrize(("trainers", "pservers"), [(1, 0), (2, 2)])
def test_twenty_steps_match_pytorch(tmp_path, trainers, pservers):
    recorded = json.loads(torch_parity.RECORDED.read_text())
    job = torch_parity.write_job(tmp_path)
    losses = [
        job.train(trainers=trainers, pservers=pservers, train__max_steps=step)["last_loss"]
        for step in range(1, torch_parity.STEPS + 1)
    ]
    assert losses == pytest.approx(recorded["losses"], abs=1e-5)
    scores = oarlock("predict", job.out, tmp_path / "test.csv").stdout.split()
    assert [float(score) for score in scores] == pytest.approx(recorded["predictions"], abs=1e-5)


@pytest.mark.parametrize("model", ["lr", "fm", "deepfm"])
def test_each_model_learns_and_all_three_commands_agree(job, model):
    result = job.train(trainers=2, pservers=1, model__type=model)["eval"]
    assert result["auc"] > 0.7
    test_file = job.file.with_name("test.csv")
    labels = [int(line[0]) for line in test_file.read_text().splitlines()[1:]]
    scores = [float(line) for line in oarlock("predict", job.out, test_file).stdout.split()]
    losses = [-math.log(p if y else 1 - p) for p, y in zip(scores, labels, strict=True)]
    rate = sum(labels) / len(labels)
    expected = {
        "constant_logloss": -rate * math.log(rate) - (1 - rate) * math.log(1 - rate),
        "constant_rmse": math.sqrt(rate * (1 - rate)),
        "rows": 2000,
        "auc": auc(labels, scores),
        "logloss": sum(losses) / len(losses),
        "group_auc": None,
        "calibration": sum(scores) / sum(labels),
        "rmse": math.dist(scores, labels) / math.sqrt(len(labels)),
        "rows_rejected": 0,
    }
    assert result == pytest.approx(expected, abs=1e-5)
    assert json.loads(oarlock("eval", job.out, test_file, "--json").stdout) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("kind", "rate"),
    [
        ("sgd", 2),
        ("momentum", 0.2),
        ("adagrad", 0.1),
        ("rowwise_adagrad", 0.1),
        ("adam", 0.02),
        ("ftrl", 0.1),
    ],
)
def test_each_optimizer_learns_and_resumes_with_its_state(job, kind, rate):
    both = f"{{type: {kind}, lr: {rate}}}"
    settings = {
        "optimizer__dense": both,
        "optimizer__sparse": both,
        "model__type": "fm",
        "train__epochs": 3,
    }
    whole = job.at("whole").train(**settings)
    assert whole["eval"]["auc"] > 0.68
    job.train(train__max_steps=40, **settings)
    assert job.train(pservers=2, **settings)["model_digest"] == whole["model_digest"]


def test_the_quickstart_job_learns(tmp_path):
    example = ROOT / "examples/quickstart"
    made = subprocess.run(
        [sys.executable, example / "make_log.py", tmp_path],
        check=True,
        capture_output=True,
        text=True,
    )
    assert "synthetic" in made.stdout
    (tmp_path / "job.yaml").write_text((example / "job.yaml").read_text())
    printed = Job(tmp_path / "job.yaml", tmp_path / "out").run(trainers=2, pservers=2).stdout
    assert float(printed.split("AUC ")[1].split(",")[0]) > 0.72
