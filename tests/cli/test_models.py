"""The built-in models, their settings, and how they compare with PyTorch."""

import re

import pytest
from harness import oarlock, stored_values
from model_parity import CASES, TYPES, assert_matches_pytorch
from recipes import EVERYTHING, make_job, predicted, shop_rows

REGULARIZED = {"model__dropout": 0.3, "model__input_dropout": 0.2, "model__batch_norm": "true"}


@pytest.mark.parametrize("name", CASES)
def test_twenty_steps_match_pytorch(tmp_path, name):
    assert_matches_pytorch(tmp_path, name)


@pytest.mark.parametrize("name", ["din_batch_norm", "mmoe_mixed_labels"])
def test_twenty_steps_on_a_cluster_match_pytorch(tmp_path, name):
    assert_matches_pytorch(tmp_path, name, trainers=3, pservers=2)


@pytest.mark.parametrize("kind", TYPES[2:])
def test_each_network_takes_every_setting_and_serves_from_an_export(tmp_path, kind):
    job, rows = make_job(tmp_path / "job", shop_rows(300), EVERYTHING), shop_rows(40, seed=2)
    job.train(model__type=kind, train__lanes=2, **REGULARIZED)
    oarlock("export", job.out, "--out", tmp_path / "model")
    expected = predicted(job.out, rows)
    assert expected.shape == (40, 2) and expected.std(0).min() > 1e-4
    # In another order, as neither a mask nor the batch's statistics may take part.
    assert predicted(tmp_path / "model", rows[:9:-1]) == pytest.approx(expected[:9:-1], abs=1e-5)


@pytest.mark.parametrize("key", ["dropout", "input_dropout"])
def test_dropout_changes_training_and_no_parameters_name(job, key):
    plain, dropped = job.at("plain"), {f"model__{key}": 0.5}
    digests = [job.train(**dropped)["model_digest"], plain.train()["model_digest"]]
    assert digests[0] != digests[1] and job.summary()["eval"]["auc"] > 0.65
    assert job.at("off").train(**{f"model__{key}": 0})["model_digest"] == digests[1]
    ours, theirs = ({value.variable for value in stored_values(each.out)} for each in (job, plain))
    assert ours == theirs


@pytest.mark.parametrize("data", [{"dense": ["views"]}, {"sparse": ["item"]}], ids=str)
@pytest.mark.parametrize("kind", ["dnn", "wide_deep", "dcn_v2", "dlrm", "mmoe"])
def test_one_feature_is_enough(tmp_path, kind, data):
    job = make_job(tmp_path / "job", shop_rows(200), data)
    job.train(model__type=kind)
    assert predicted(job.out, shop_rows(20, seed=2)).std() > 0


def test_din_needs_a_history_and_a_query_with_one_value(tmp_path):
    item, history = {"name": "item", "split": "|"}, {"name": "history", "split": "|"}
    shared = history | {"share": "item"}
    for number, sparse in enumerate([["item", history], [item, shared]]):
        job = make_job(tmp_path / f"job{number}", shop_rows(60), {"sparse": sparse})
        assert "din needs a list in data.sparse" in job.run(status=2, model__type="din").stderr
    job = make_job(tmp_path / "job", shop_rows(60), {"sparse": [item | {"max_length": 1}, shared]})
    job.train(model__type="din")
    assert "attention.history.score.weight.attention.history.hidden0" in {
        value.variable for value in stored_values(job.out)
    }


def test_lr_has_a_sparse_rate_of_its_own_unless_it_was_stored_with_another(job):
    def rate(each):
        used = (each.out / "job.used.yaml").read_text()
        return float(re.search(r'sparse: {type: "adagrad", lr: ([\d.]+)', used)[1])

    job.train(model__type="lr", train__max_steps=1)
    job.train(model__type="lr", train__max_steps=2)
    earlier = job.at("earlier")
    earlier.train(model__type="lr", optimizer__sparse__lr=0.05, train__max_steps=1)
    earlier.train(model__type="lr", train__max_steps=2)
    assert (rate(job), rate(earlier)) == (0.2, 0.05)
    for parent in (job, earlier):
        child = job.at(f"{parent.out.name}-child")
        child.train(model__type="lr", train__init_from=parent.out, train__max_steps=1)
        assert rate(child) == rate(parent)
