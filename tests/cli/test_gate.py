"""`eval` with --by, --baseline and thresholds."""

import json
import random

import numpy as np
import pytest
from harness import auc, oarlock
from recipes import make_job, predicted, write_rows

FAILED = 3


def visits(count, seed):
    """The item tells the label everywhere but in jp, where the price does. xx never clicks."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        country = rng.choices(["de", "fr", "jp", "", "xx"], [10, 10, 3, 2, 1])[0]
        item, price = rng.randrange(10), rng.randrange(2)
        is_liked = price if country == "jp" else item % 2
        clicked = int(country != "xx" and rng.random() < 0.1 + 0.8 * is_liked)
        cells = {"clicked": clicked, "bought": int(rng.random() < 0.2 + 0.5 * price)}
        cells |= {"country": country, "item": item, "price": price, "id": len(rows)}
        rows.append(cells | {"amount": round(item + rng.random(), 2)})
    return rows


ROWS = visits(3000, seed=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    write_rows(folder / "test.csv", ROWS)
    return folder


def trained(folder, name, **data):
    job = make_job(folder / name, visits(2000, seed=1), data, model={"type": "lr"})
    job.run(optimizer__sparse="{type: adagrad, lr: 0.5}", optimizer__dense__lr=0.1)
    return job.out


@pytest.fixture(scope="module")
def new(folder):
    return trained(folder, "new", sparse=["item"])


@pytest.fixture(scope="module")
def old(folder):
    oarlock("export", trained(folder, "old", dense=["price"]), "--out", folder / "export")
    return folder / "export"


def evaluate(model, *arguments, status=0, path=None):
    path = path or model.parents[1] / "test.csv"
    return oarlock("eval", model, path, *arguments, status=status)


def report(*arguments, **options):
    return json.loads(evaluate(*arguments, "--json", **options).stdout)


def assert_figures(found, scores, chosen, label="clicked"):
    labels, scores = np.array([row[label] for row in ROWS])[chosen], scores[chosen]
    assert found["rows"] == len(labels)
    assert found["auc"] == (pytest.approx(auc(labels, scores)) if labels.any() else None)
    assert found["logloss"] == pytest.approx(-np.log(np.where(labels, scores, 1 - scores)).mean())


def test_slices_of_both_models_match_their_predictions(new, old):
    found = report(new, "--by", "country", "--baseline", old)
    own, other = predicted(new, ROWS)[:, 0], predicted(old, ROWS)[:, 0]
    assert [each["value"] for each in found["slices"]] == ["", "de", "fr", "jp", "xx"]
    for each in [found, *found["slices"]]:
        chosen = np.array([each.get("value", row["country"]) == row["country"] for row in ROWS])
        assert_figures(each, own, chosen)
        assert_figures(each["baseline"], other, chosen)

    def without(figures, *keys):
        return {key: value for key, value in figures.items() if key not in keys}

    assert report(new) == without(found, "by", "slices", "baseline")
    assert report(new, "--baseline", old) == without(found, "by", "slices")
    assert report(new, "--by", "country")["slices"] == [
        without(each, "baseline") for each in found["slices"]
    ]

    text = evaluate(new, "--by", "country", "--baseline", old).stdout
    usual, table = text.split("\n\n")
    assert usual + "\n" == evaluate(new).stdout
    lines = [line.split() for line in table.splitlines()]
    assert [line[0] for line in lines] == ["country", "(all)", "(empty)", "de", "fr", "jp", "xx"]
    jp = found["slices"][3]
    numbers = [jp["auc"], jp["baseline"]["auc"], jp["auc"] - jp["baseline"]["auc"]]
    assert [float(cell) for cell in lines[5][2:5]] == pytest.approx(numbers, abs=1e-5)


def test_a_threshold_names_the_slices_that_fail(new, old):
    assert "the gate passed" in evaluate(new, "--baseline", old, "--max-auc-drop", 0).stderr
    gate = ["--by", "country", "--baseline", old, "--max-auc-drop"]
    done = evaluate(new, *gate, 0.01, status=FAILED)
    assert done.stderr.count("the gate failed") == 1 and "on country 'jp'" in done.stderr
    assert "only one class: 1 slice" in done.stderr
    assert [line[:2] for line in done.stdout.splitlines() if "FAILED" in line] == ["jp"]

    (failure,) = report(new, *gate, 0.01, status=FAILED)["gate"]["failures"]
    assert (failure["slice"], failure["metric"]) == ("jp", "auc")
    drop = failure["baseline"] - failure["model"]
    evaluate(new, *gate, drop - 1e-9, status=FAILED)
    evaluate(new, *gate, drop + 1e-9)
    evaluate(new, *gate, 0.01, "--min-rows", failure["rows"], status=FAILED)
    passed = report(new, *gate, 0.01, "--min-rows", failure["rows"] + 1)["gate"]
    assert (passed["passed"], passed["small_slices"]) == (True, 3)


def test_all_rows_are_judged_whatever_min_rows_is(new, old, folder):
    gate = ["--by", "country", "--min-rows", 10**6, "--max-logloss-rise", 0.01]
    done = evaluate(old, "--baseline", new, *gate, path=folder / "test.csv", status=FAILED)
    assert "failed on all rows (3,000 rows): the logloss of 'clicked'" in done.stderr


def test_both_are_judged_on_the_rows_that_both_accept(new, old, tmp_path):
    rows = [row | {"price": "bad"} if i % 500 == 7 else row for i, row in enumerate(ROWS)]
    rows[9] = rows[9] | {"clicked": "bad"}
    found = report(new, "--baseline", old, path=write_rows(tmp_path / "rows.csv", rows))
    chosen = np.array(["bad" not in row.values() for row in rows])
    assert found["rows_rejected"] == 7
    assert_figures(found, predicted(new, ROWS)[:, 0], chosen)
    assert_figures(found["baseline"], predicted(old, ROWS)[:, 0], chosen)


def test_labels_are_matched_by_name(folder):
    both = trained(folder, "both", label=["clicked", "bought"], sparse=["item"])
    bought = trained(folder, "bought", label="bought", sparse=["price"])
    gate = ["--baseline", bought, "--max-auc-drop", 0.01]
    failure, unasked = report(both, *gate, status=FAILED)["gate"]["failures"]
    assert (unasked["label"], unasked["metric"]) == ("bought", "logloss")
    labels = [row["bought"] for row in ROWS]
    assert failure["label"] == "bought"
    assert failure["model"] == pytest.approx(auc(labels, predicted(both, ROWS)[:, 1]))
    assert failure["baseline"] == pytest.approx(auc(labels, predicted(bought, ROWS)[:, 0]))
    assert "\nlabel bought\n" in evaluate(both, *gate, status=FAILED).stdout


def test_a_regression_is_judged_by_rmse(folder, new):
    data = {"label": "amount", "objective": "regression"}
    good = trained(folder, "good", sparse=["item"], **data)
    poor = trained(folder, "poor", sparse=["price"], **data)
    evaluate(good, "--baseline", poor, "--max-rmse-rise", 0)
    found = report(poor, "--baseline", good, "--max-rmse-rise", 0.1, status=FAILED)
    errors = predicted(good, ROWS)[:, 0] - [row["amount"] for row in ROWS]
    assert found["baseline"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    refused = evaluate(good, "--baseline", poor, "--max-auc-drop", 0, status=2)
    assert "use --max-rmse-rise" in refused.stderr
    assert "need a label in common" in evaluate(new, "--baseline", good, status=2).stderr


def test_mistakes(new, old, folder, tmp_path):
    def error(*arguments, **options):
        return evaluate(new, *arguments, status=2, **options).stderr

    assert "'id' has more than 1,000 values" in error("--by", "id")
    assert "the nearest is 'country'" in error("--by", "contry")
    assert "requires --baseline" in error("--max-auc-drop", 0.1)
    assert "it is empty" in error("--baseline", "")
    assert "it is empty" in error("--baseline", old, "--max-auc-drop", "")
    assert "must be finite" in error("--baseline", old, "--max-auc-drop", "nan")
    assert "needs a threshold" in error("--by", "country", "--min-rows", 5)
    assert "the baseline: there is no model" in error("--baseline", tmp_path / "none")
    no_price = write_rows(tmp_path / "a.csv", [{"clicked": 1, "item": 1}])
    assert "the baseline: " in error("--baseline", old, path=no_price)
    no_clicks = write_rows(tmp_path / "b.csv", [row | {"clicked": 0} for row in ROWS])
    assert "cannot be compared" in error("--baseline", old, "--max-auc-drop", 1, path=no_clicks)
    flipped = trained(folder, "flipped", sparse=["item"], positive=["0"])
    assert "data.positive must agree" in error("--baseline", flipped)
