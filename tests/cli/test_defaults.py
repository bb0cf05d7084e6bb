"""A job that names only its data and its columns gets a good model, or says that it has not."""

import json
import math
import random

import pytest
import yaml
from harness import Job, auc, oarlock, write_csv


def chance(logit):
    return 1 / (1 + math.exp(-logit))


def bare_job(folder, header, train, test, columns):
    folder.mkdir(exist_ok=True)
    write_csv(folder / "train.csv", train, header)
    write_csv(folder / "test.csv", test, header)
    file = folder / "job.yaml"
    file.write_text(f"data: {{train: train.csv, eval: test.csv, label: y, {columns}}}\n")
    return Job(file, folder / "out")


def used(job):
    return yaml.safe_load((job.out / "job.used.yaml").read_text())


@pytest.fixture
def crossed(tmp_path):
    """The label follows the parity of three columns, one of which holds numbers."""
    rng = random.Random(1)

    def row():
        a, b, c, d = (rng.randrange(4) for _ in range(4))
        return f"{int(rng.random() < (0.9 if (a + b + c) % 2 else 0.1))},a{a},b{b},{c},d{d}"

    rows = [row() for _ in range(3000)]
    return bare_job(tmp_path, "y,a,b,c,d", rows[:2000], rows[2000:], "dense: c, sparse: [a, b, d]")


def test_a_cross_is_found_trained_on_all_rows_and_served(crossed, tmp_path):
    summary = crossed.train()
    assert summary["found_features"] == ["a*b*c.value", "c.value"]
    assert summary["eval"]["auc"] > 0.87
    assert summary["rows_trained"] == 2000 * summary["trial"]["epochs"]
    oarlock("export", crossed.out, "--out", tmp_path / "export")
    scores = oarlock("predict", tmp_path / "export", tmp_path / "test.csv").stdout.split()
    labels = [int(line[0]) for line in (tmp_path / "test.csv").read_text().splitlines()[1:]]
    assert auc(labels, list(map(float, scores))) == pytest.approx(summary["eval"]["auc"], abs=1e-3)


def test_the_choices_depend_on_nothing_but_the_job(crossed, tmp_path):
    first = crossed.train(train__exact="true")
    spread = crossed.at("spread").train(trainers=2, pservers=2, train__exact="true")
    assert (spread["trial"], spread["model_digest"]) == (first["trial"], first["model_digest"])

    stopped = crossed.at("stopped")
    assert stopped.train(train__exact="true", train__max_steps=7)["steps"] == 7
    assert stopped.train()["model_digest"] == first["model_digest"]

    again = Job(crossed.out / "job.used.yaml", tmp_path / "again").train()
    assert again["model_digest"] == first["model_digest"]
    assert "trial" not in again


def test_a_warm_start_goes_on_with_what_its_parent_chose(crossed):
    parent = crossed.train()
    child = crossed.at("child")
    assert child.train(train__init_from=crossed.out, train__max_steps=0)["eval"] == parent["eval"]
    for section in ("model", "optimizer", "schedule"):
        assert used(child)[section] == used(crossed)[section]
    assert used(child)["train"]["epochs"] == parent["trial"]["epochs"]


@pytest.mark.parametrize("settings", [{}, {"train__epochs": 2}], ids=["tuned", "with epochs"])
def test_a_warm_start_on_more_rows_gets_less_of_what_suited_few(crossed, tmp_path, settings):
    parent = crossed.train()
    header, *rows = (tmp_path / "train.csv").read_text().splitlines()
    more = write_csv(tmp_path / "more.csv", rows * 8, header)
    child = crossed.at("child")
    settings = settings | {"train__init_from": crossed.out, "data__train": more}
    child.train(train__max_steps=3, **settings)
    child.train(train__max_steps=5, **settings)
    penalties = [float(used(job)["optimizer"]["sparse"]["table_l2"]) for job in (crossed, child)]
    assert penalties[0] == pytest.approx(8 * penalties[1]) != 0
    fewer = math.ceil(parent["trial"]["epochs"] / 8)
    assert used(child)["train"]["epochs"] == settings.get("train__epochs", fewer)


def test_what_the_job_file_gives_is_left_alone(crossed):
    given = "{type: adagrad, lr: 0.03}"
    crossed.train(optimizer__sparse=given, model__hidden="[5]", data__find_features="false")
    settings = used(crossed)
    sparse = settings["optimizer"]["sparse"]
    assert (sparse["lr"], float(sparse["initial_accumulator"]), sparse["table_l2"]) == (
        0.03,
        1e-4,
        0,
    )
    assert not sparse.get("summed")
    assert settings["schedule"]["decay"] == "none"
    assert settings["model"]["hidden"] == [5]
    assert [feature["name"] for feature in settings["data"]["sparse"]] == ["a", "b", "d"]


@pytest.mark.parametrize("model", ["lr", "deepfm"])
def test_neither_the_units_of_a_label_nor_those_of_a_number_matter(tmp_path, model):
    def rmse(scale, shift):
        rng = random.Random(2)
        points = [(rng.random(), rng.randrange(10), rng.gauss(0, 0.1)) for _ in range(2000)]
        rows = [
            f"{(math.sin(6 * x) + shop / 5 + noise) * scale + shift},{x * scale + shift},s{shop}"
            for x, shop, noise in points
        ]
        columns = "objective: regression, dense: x, sparse: shop"
        job = bare_job(tmp_path / str(scale), "y,x,shop", rows[:1500], rows[1500:], columns)
        return job.train(model__type=model)["eval"]["rmse"] / scale

    assert rmse(1e-4, 0) < 0.125
    assert rmse(3e4, 2e5) < 0.125


def test_a_feature_with_its_own_optimizer_keeps_it_through_resumes_and_warm_starts(crossed):
    own = {"data__sparse": "[a, b, {name: d, optimizer: {clip_norm: 5}}]"}
    whole = crossed.train(**own)
    stopped = crossed.at("stopped")
    stopped.train(train__max_steps=7, **own)
    assert stopped.train(**own)["model_digest"] == whole["model_digest"]
    child = crossed.at("child")
    child.train(train__init_from=crossed.out, train__max_steps=1, **own)
    assert used(child)["data"]["sparse"] == used(crossed)["data"]["sparse"]


def test_a_line_of_warm_starts_takes_only_what_still_suits_it(crossed):
    crossed.train()
    child, daily, other = (crossed.at(name) for name in ("child", "daily", "other"))
    child.train(train__init_from=crossed.out, train__epochs=1)
    daily.train(train__init_from=child.out, data__order="by_partition", train__max_steps=1)
    assert used(daily)["optimizer"]["sparse"]["table_l2"] == 0
    other.train(train__init_from=daily.out, train__tune="true", optimizer__sparse__summed="false")
    assert used(other)["train"]["epochs"] == 1
    assert float(used(other)["optimizer"]["sparse"]["initial_accumulator"]) == 1e-4


def test_a_penalty_that_was_given_lasts_through_a_line_of_days(crossed):
    parent = {"optimizer__sparse__table_l2": 0.001}
    for day in range(3):
        job = crossed.at(f"day{day}")
        job.train(data__order="by_partition", train__max_steps=1, **parent)
        parent = {"train__init_from": job.out}
    assert used(job)["optimizer"]["sparse"]["table_l2"] == 0.001


@pytest.mark.parametrize(
    "first", [{}, {"optimizer__sparse__summed": "false"}], ids=["new", "plain"]
)
def test_a_warm_start_that_keeps_the_dense_weights_keeps_their_base_rate(tmp_path, first):
    rows = [f"{int(i % 20 == 0)},{i % 9},u{i % 7}" for i in range(2000)]
    job = bare_job(tmp_path, "y,r,user", rows, rows, "sparse: user")
    parent = job.train(model__type="mmoe", train__epochs=2, train__batch_size=32, **first)["eval"]
    changes = [
        {"train__reset": "statistics", "optimizer__dense__type": "sgd"},
        {"data__label": "[y, r]", "data__objective": "[binary, regression]"},
    ]
    for number, change in enumerate(changes):
        child = job.at(f"child{number}")
        figures = child.train(train__init_from=job.out, train__max_steps=0, **change)["eval"]
        assert figures["logloss"] == pytest.approx(parent["logloss"], rel=1e-5)
    assert used(child)["data"]["label_mean"][1] == pytest.approx(4, abs=0.1)


def test_a_found_feature_does_not_take_the_name_of_another(crossed):
    summary = crossed.train(data__sparse="[a, b, {name: c.value, column: d}]")
    assert summary["found_features"] == ["a*b*c.value_", "c.value_"]
    assert summary["eval"]["auc"] > 0.87


@pytest.mark.parametrize("before", ["", "0", "7"])
def test_a_number_that_starts_to_vary_later_is_learned(tmp_path, before):
    rng = random.Random(4)
    later = [f"{int(x > 8)},{x},k{x % 2}" for x in (rng.randrange(18) for _ in range(4000))]
    early = [f"{i % 2},{before},k{i // 2 % 2}" for i in range(400)]
    job = bare_job(tmp_path, "y,x,key", early, later, "dense: x, sparse: key")
    job.train(train__epochs=1, train__batch_size=32)
    child = job.at("child")
    settings = {"train__init_from": job.out, "data__train": tmp_path / "test.csv"}
    assert child.train(train__epochs=3, **settings)["eval"]["auc"] > 0.9


def test_the_mean_of_a_long_list_is_learned(tmp_path):
    rng = random.Random(5)
    effects = [rng.gauss(0, 1) for _ in range(500)]

    def row():
        words = rng.sample(range(500), 30)
        is_positive = rng.random() < chance(sum(effects[word] for word in words))
        return f"{int(is_positive)},{'|'.join(map(str, words))}"

    rows = [row() for _ in range(4000)]
    job = bare_job(tmp_path, "y,w", rows[:3000], rows[3000:], "sparse: [{name: w, split: '|'}]")
    assert job.train()["eval"]["logloss"] < 0.45


@pytest.mark.parametrize("model", ["lr", "deepfm"])
def test_tiny_weights_give_the_model_of_no_weights(tmp_path, model):
    rng = random.Random(6)
    effects = [rng.gauss(0, 1.5) for _ in range(40)]
    points = [(rng.randrange(40), rng.gauss(0, 1)) for _ in range(3000)]
    rows = [f"{int(rng.random() < chance(effects[k] + x))},k{k},{x},1e-7" for k, x in points]
    job = bare_job(tmp_path, "y,key,x,w", rows[:2000], rows[2000:], "dense: x, sparse: key")
    plain = job.train(model__type=model)["eval"]
    weighted = job.at("weighted")
    weighted.train(model__type=model, data__weight="w", train__max_steps=5)
    figures = weighted.train()["eval"]
    assert figures["logloss"] == pytest.approx(plain["logloss"], rel=0.01)
    child = job.at("child")
    child.train(train__init_from=weighted.out, data__weight="w", train__max_steps=1)
    assert float(used(child)["data"]["weight_unit"]) == pytest.approx(1e-7)


def test_a_trial_takes_no_more_rows_than_the_tables_have_room_for(tmp_path):
    rows = [f"{i % 2},k{i}" for i in range(20_000)]
    job = bare_job(tmp_path, "y,key", rows, rows[:10], "sparse: key")
    trial = job.train(tables="{memory: 1MiB, when_full: evict}")["trial"]
    assert 200 < trial["rows"] < 2000


def test_an_untrained_model_predicts_the_base_rate(tmp_path):
    rows = [f"{int(i % 50 == 0)},u{i % 7}" for i in range(5000)]
    job = bare_job(tmp_path, "y,user", rows, rows, "sparse: user")
    figures = job.train(model__type="lr", train__epochs=1, train__max_steps=0)["eval"]
    assert figures["calibration"] == pytest.approx(1, abs=0.01)
    entropy = -0.02 * math.log(0.02) - 0.98 * math.log(0.98)
    assert figures["constant_logloss"] == pytest.approx(entropy)


def test_weight_decay_does_not_unlearn_the_base_rate(tmp_path):
    rows = [f"{int(i % 100 == 0)},u{i % 7}" for i in range(7000)]
    job = bare_job(tmp_path, "y,user", rows, rows, "sparse: user")
    summary = job.train(model__type="dnn", optimizer__dense="{lr: 0.02, weight_decay: 10}")
    assert summary["eval"]["calibration"] == pytest.approx(1, abs=0.05)


def test_a_rare_key_learns_as_much_at_any_batch_size(tmp_path):
    rows = [f"{i % 2},k{i}" for i in range(4096)]
    job = bare_job(tmp_path, "y,key", rows, rows, "sparse: key")
    small, large = (
        job.at(str(size)).train(model__type="lr", train__epochs=1, train__batch_size=size)["eval"]
        for size in (32, 4096)
    )
    assert large["logloss"] < 0.64
    assert large["logloss"] == pytest.approx(small["logloss"], abs=0.01)


@pytest.mark.parametrize("column", [0, 1], ids=["label", "user"])
def test_a_sorted_log_is_mixed_and_gives_the_shuffled_result(tmp_path, column):
    rng = random.Random(3)
    effects = [rng.gauss(0, 1) for _ in range(60)]
    users = [rng.randrange(60) for _ in range(60_000)]
    rows = [f"{int(rng.random() < chance(effects[user] - 4))},u{user}" for user in users]
    train, test = rows[:40_000], rows[40_000:]
    mixed = bare_job(tmp_path / "mixed", "y,user", train, test, "sparse: user")
    train = sorted(train, key=lambda row: row.split(",")[column])
    ordered = bare_job(tmp_path / "sorted", "y,user", train, test, "sparse: user")
    expected, found = mixed.train()["eval"], ordered.train()["eval"]
    assert used(mixed)["train"]["slices"] == 1 < used(ordered)["train"]["slices"]
    assert found["auc"] == pytest.approx(expected["auc"], abs=0.01)
    assert found["calibration"] == pytest.approx(expected["calibration"], abs=0.06)


def test_a_model_that_is_worse_than_a_constant_is_named_and_not_exported(tmp_path):
    train = [f"{i % 2},k{i % 2}" for i in range(400)]
    test = [f"{1 - i % 2},k{i % 2}" for i in range(400)]
    job = bare_job(tmp_path, "y,key", train, test, "sparse: key")
    summary = job.train(model__type="lr", train__epochs=2, train__batch_size=16)
    assert "clearly worse than a constant" in summary["eval"]["poor"]
    assert summary["eval"]["poor"] in summary["warnings"]
    refusal = oarlock("export", job.out, "--out", tmp_path / "export", status=2).stderr
    assert f"{job.out}@{summary['steps']}" in refusal
    assert not (tmp_path / "export").exists()
    oarlock("export", f"{job.out}@{summary['steps']}", "--out", tmp_path / "export")

    # Two wrong rows may be chance.
    few = write_csv(tmp_path / "few.csv", test[:2], "y,key")
    assert "poor" not in json.loads(oarlock("eval", job.out, few, "--json").stdout)


def test_any_poor_label_keeps_a_model_from_export(tmp_path):
    train = [f"{i % 2},{i % 2},k{i % 2}" for i in range(400)]
    test = [f"{i % 2},{1 - i % 2},k{i % 2}" for i in range(400)]
    job = bare_job(tmp_path, "y,z,key", train, test, "sparse: key")
    job.train(data__label="[y, z]", model__type="lr", train__epochs=2, train__batch_size=16)
    assert "for 'z'" in oarlock("export", job.out, "--out", tmp_path / "export", status=2).stderr


def test_one_heavy_row_does_not_make_a_model_poor(tmp_path):
    train = [f"{i % 2},k{i % 2},1" for i in range(400)]
    test = [*train, "0,k1,5000", "1,k1,5000"]
    job = bare_job(tmp_path, "y,key,w", train, test, "weight: w, sparse: key")
    figures = job.train(model__type="lr", train__epochs=2, train__batch_size=16)["eval"]
    assert figures["logloss"] > 1.1 * figures["constant_logloss"]
    assert "poor" not in figures
