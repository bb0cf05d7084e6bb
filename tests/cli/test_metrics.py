"""The metrics are scikit-learn's, however the rows are spread over trainers."""

import json

import numpy as np
import pytest
from curves import points
from harness import Job, oarlock, write_csv

LABELS = {"common": "binary", "rare": "binary", "amount": "regression"}
ROWS = 20000
JOB = f"""
data:
  train: train.csv
  eval: [test-*.csv]
  label: {list(LABELS)}
  objective: {list(LABELS.values())}
  group: user
  dense: [x]
  sparse: [kind]
model: {{type: lr}}
optimizer: {{dense: {{lr: 0.05}}, sparse: {{lr: 0.3}}}}
train: {{epochs: 1, batch_size: 500}}
"""


@pytest.fixture(scope="module")
def sklearn():
    return pytest.importorskip("sklearn.metrics", reason="scikit-learn is not installed")


def make_columns(seed):
    """Sorted by kind, so that no part of the rows has the figures of the whole."""
    rng = np.random.default_rng(seed)
    kind, x = np.sort(rng.integers(8, size=ROWS)), rng.normal(size=ROWS).round(3)
    signal = kind / 2 - 2 + x
    rare = np.zeros(ROWS, int)
    rare[np.argsort(signal + 2 * rng.normal(size=ROWS))[-ROWS // 1000 :]] = 1
    return {
        "common": (rng.random(ROWS) < 1 / (1 + np.exp(-signal))).astype(int),
        "rare": rare,
        "amount": (5 + 3 * signal + rng.normal(size=ROWS)).round(3),
        "user": np.minimum(rng.zipf(1.3, ROWS), 150),
        "kind": kind,
        "x": x,
    }


TRAIN, TEST = make_columns(1), make_columns(2)


def write_columns(path, columns, rows=slice(None)):
    cells = zip(*(column[rows].tolist() for column in columns.values()), strict=True)
    return write_csv(path, [",".join(map(str, row)) for row in cells], ",".join(columns))


@pytest.fixture
def job(tmp_path):
    write_columns(tmp_path / "train.csv", TRAIN)
    write_columns(tmp_path / "test-1.csv", TEST, slice(3000))
    write_columns(tmp_path / "test-2.csv", TEST, slice(3000, None))
    (tmp_path / "job.yaml").write_text(JOB)
    return Job(tmp_path / "job.yaml", tmp_path / "out")


def eval_files(job):
    return sorted(job.file.parent.glob("test-*.csv"))


def predictions(job):
    lines = oarlock("predict", job.out, *eval_files(job)).stdout
    return np.array(lines.split(), float).reshape(ROWS, -1).T


def figures(sklearn, name, scores):
    labels = TEST[name]
    result = {
        "calibration": scores.mean() / labels.mean(),
        "rmse": sklearn.root_mean_squared_error(labels, scores),
    }
    if LABELS[name] == "binary":
        groups = [TEST["user"] == user for user in np.unique(TEST["user"])]
        mixed = [rows for rows in groups if 0 < labels[rows].mean() < 1]
        assert 1 < len(mixed) < len(groups) or name == "common"
        aucs = [sklearn.roc_auc_score(labels[rows], scores[rows]) for rows in mixed]
        result["group_auc"] = np.average(aucs, weights=[rows.sum() for rows in mixed])
        result["auc"] = sklearn.roc_auc_score(labels, scores)
        result["logloss"] = sklearn.log_loss(labels, scores)
    return result


def assert_matches(reported, expected):
    assert {key: reported[key] for key in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("trainers", [1, 3])
@pytest.mark.parametrize("dense", ["[x]", "[]"], ids=["distinct", "ties"])
def test_each_labels_metrics_are_scikit_learns(sklearn, job, trainers, dense):
    result = job.train(trainers=trainers, pservers=trainers - 1, data__dense=dense)["eval"]
    scored = json.loads(oarlock("eval", job.out, *eval_files(job), "--json").stdout)
    assert (result["rows"], TEST["rare"].mean()) == (ROWS, 0.001)
    for name, scores in zip(LABELS, predictions(job), strict=True):
        assert (len(set(scores)) == 8) == (dense == "[]")
        expected = figures(sklearn, name, scores)
        for report in (result, scored, *points(job, "eval")):
            assert_matches(report["labels"][name], expected)
            if name == "common":
                assert_matches(report, expected)
    assert result["labels"]["amount"].get("auc") is None


@pytest.mark.parametrize("trainers", [1, 3])
def test_a_regression_learns_and_has_only_its_own_metrics(sklearn, job, trainers):
    alone = {"data__label": "amount", "data__objective": "regression", "data__group": "null"}
    result = job.train(trainers=trainers, train__epochs=5, **alone)["eval"]
    assert_matches(result, figures(sklearn, "amount", predictions(job)[0]))
    assert result["rmse"] < TEST["amount"].std() / 3
    assert [result.get(name) for name in ("auc", "logloss", "group_auc")] == [None] * 3


def test_one_model_gets_the_same_figures_on_any_number_of_trainers(job):
    expected = job.train(train__exact="true")["eval"]
    assert job.at("three").train(trainers=3, train__exact="true")["eval"] == expected


@pytest.mark.parametrize("trainers", [1, 3])
def test_a_label_with_one_class_says_so(job, trainers):
    write_columns(job.file.with_name("negatives.csv"), TEST, TEST["rare"] == 0)
    said = job.run(trainers=trainers, data__eval="negatives.csv").stderr
    summary = job.summary()
    rare, common = (summary["eval"]["labels"][name] for name in ("rare", "common"))
    assert (rare["auc"], rare["group_auc"], rare["calibration"]) == (None, None, None)
    assert rare["logloss"] > 0 and "one class" in rare["note"]
    assert common["auc"] > 0.7 and not common.get("note")
    (warning,) = summary["warnings"]
    assert "one class" in warning and "rare" in warning and warning in said


def test_groups_that_each_have_one_class_say_so(job):
    result = job.train(data__group="common")["eval"]
    assert result["group_auc"] is None and "group" in result["note"]
    assert result["auc"] > 0.7


def test_an_undefined_metric_stops_no_job_early(job):
    write_columns(job.file.with_name("positives.csv"), TEST, TEST["common"] == 1)
    summary = job.train(data__eval="positives.csv", evaluation="{every_steps: 5, patience: 1}")
    assert (summary["steps"], summary["stopped_early"]) == (ROWS // 500, False)
    assert any("one class" in warning for warning in summary["warnings"])


def test_a_bad_setting_is_refused_by_name(job):
    """tests/job/job_settings_test.cc has the other cases."""
    said = job.run(status=2, data__group="usr").stderr
    assert "usr" in said and "user" in said, said
