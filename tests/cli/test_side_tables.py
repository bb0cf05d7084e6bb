"""data.join: columns that come from a file by a key, and are stored with the model."""

import random

import pytest
from harness import oarlock
from small_jobs import job_of, save, scores

ITEMS = [
    {"id": i, "genres": "|".join("abc"[: i % 4]), "price": i * 1.5, "brand": f"b{i % 5}"}
    for i in range(40)
]
BRANDS = [{"brand": f"b{i}", "land": "xyz"[i % 3]} for i in range(5)]
FEATURES = {
    "dense": [{"name": "price", "transform": "standardize"}],
    "sparse": ["user", {"name": "genres", "split": "|"}, "land"],
}


def log(count=400, seed=1):
    rng = random.Random(seed)
    pairs = [(rng.randrange(9), rng.randrange(41)) for _ in range(count)]
    return [
        {"y": int(rng.random() < item / 40), "user": user, "item": item} for user, item in pairs
    ]


def joined(rows, items=ITEMS):
    by_id = {item["id"]: item | BRANDS[int(item["brand"][1:])] for item in items}
    empty = dict.fromkeys(by_id[0], "")
    return [row | by_id.get(row["item"], empty) for row in rows]


@pytest.fixture
def joining(tmp_path):
    joins = [
        {"file": save(tmp_path / "items.csv", ITEMS), "key": "item", "file_key": "id"},
        {"file": save(tmp_path / "brands.csv", BRANDS), "key": "brand"},
    ]
    return job_of(tmp_path, log(), join=joins, **FEATURES)


def test_the_model_is_that_of_the_joined_rows_and_needs_only_the_ids(tmp_path, joining):
    flat = job_of(tmp_path, joined(log()), "flat", **FEATURES)
    settings = {"train__exact": "true", "train__epochs": 5, "train__batch_size": 32}
    assert (
        joining.train(trainers=2, pservers=1, **settings)["model_digest"]
        == flat.train(**settings)["model_digest"]
    )
    for table in "items.csv", "brands.csv":
        (tmp_path / table).unlink()
    oarlock("export", joining.out, "--out", tmp_path / "model")
    expected = scores(flat.out, tmp_path / "flat.csv")
    assert scores(tmp_path / "model", tmp_path / "job.csv") == expected
    assert scores(joining.out, tmp_path / "job.csv") == expected
    assert "uses its own copy" in joining.run(train__epochs=9, train__exact="true").stderr


def test_an_export_takes_a_newer_table(tmp_path, joining):
    flat = job_of(tmp_path, joined(log()), "flat", **FEATURES)
    joining.train()
    flat.train()
    newer = [*ITEMS[:-1], ITEMS[3] | {"id": 39}, ITEMS[7] | {"id": 40}]
    file = save(tmp_path / "newer.csv", newer, ";")
    model = tmp_path / "model"
    oarlock("export", joining.out, "--out", model)
    oarlock("export", joining.out, "--out", model, "--overwrite", "--join", f"item={file}")
    expected = scores(flat.out, save(tmp_path / "rows.csv", joined(log(), newer)))
    assert (
        scores(model, tmp_path / "job.csv") == expected != scores(joining.out, tmp_path / "job.csv")
    )

    def refusal(join):
        return oarlock(
            "export", joining.out, "--out", tmp_path / "no", "--join", join, status=2
        ).stderr

    assert "but has 'item', 'brand'" in refusal(f"items={file}")
    save(file, [item | {"id": f"x{item['id']}"} for item in ITEMS])
    assert "none of the keys" in refusal(f"item={file}")
    save(file, [item | {"price": ""} for item in ITEMS])
    assert "hardly any values in 'price'" in refusal(f"item={file}")


def test_a_damaged_copy_is_named_and_a_job_makes_it_anew(tmp_path, joining):
    joining.train()
    oarlock("export", joining.out, "--out", tmp_path / "model")
    for copy in [*joining.out.glob("checkpoints/parts/*side*"), tmp_path / "model/table0.side"]:
        copy.write_bytes(copy.read_bytes().replace(b"b3", b"b4"))
    for model in joining.out, tmp_path / "model":
        assert (
            "the side table 'item'"
            in oarlock("predict", model, tmp_path / "job.csv", status=1).stderr
        )
    joining.train()
    assert len(scores(joining.out, tmp_path / "job.csv")) == 400


def test_only_a_job_by_partition_takes_a_changed_table(tmp_path, joining):
    days = [save(tmp_path / f"{day}.csv", log(seed=day)) for day in (1, 2)]
    daily = joining.at("daily")
    daily.train(data__order="by_partition", data__train=days[0])
    joining.train(train__max_steps=3)
    before = scores(daily.out, days[0])
    save(tmp_path / "items.csv", [*ITEMS, ITEMS[7] | {"id": 40}])
    assert "items.csv has changed since" in joining.run(status=2).stderr
    assert "the next partition" in daily.run(data__order="by_partition", data__train=days[0]).stderr
    assert scores(daily.out, days[0]) == before
    daily.train(data__order="by_partition", data__train=f"[{days[0]}, {days[1]}]")
    rows = save(tmp_path / "two.csv", [{"user": 1, "item": item} for item in (7, 40, 41)])
    seventh, new, unknown = scores(daily.out, rows)
    assert seventh == new != unknown


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([*ITEMS, ITEMS[2] | {"id": "3.0"}], "items.csv:42: the key '3' is also on line 5"),
        ([*ITEMS, ITEMS[2] | {"id": "4.10005E+15"}], "rounded"),
        ([item | {"id": f"i{item['id']}"} for item in ITEMS], "Check key and file_key"),
        ([item | {"user": 1} for item in ITEMS], "the training files have the column 'user'"),
        ([item | {"land": 1} for item in ITEMS], "have the column 'land'"),
        ([{"key": 1, "price": 2}], "has no column 'id'"),
        ([item | {"price": "dear"} for item in ITEMS], "'dear' cannot be read as a number"),
    ],
)
def test_a_table_that_cannot_be_joined(tmp_path, joining, items, cause):
    save(tmp_path / "items.csv", items)
    assert cause in joining.run(status=2).stderr


def test_a_repeated_row_and_a_few_unread_numbers_are_taken(tmp_path, joining):
    save(tmp_path / "items.csv", [ITEMS[0] | {"price": ""}, *ITEMS[1:]])
    digest = joining.at("clean").train()["model_digest"]
    save(tmp_path / "items.csv", [ITEMS[0] | {"price": "unkonwn"}, *ITEMS[1:], ITEMS[5]])
    assert "1 value will count as missing" in joining.run().stderr
    assert joining.summary()["model_digest"] == digest


def test_one_headerless_table_is_joined_twice(tmp_path):
    (tmp_path / "towns.dat").write_text("".join(f"{i}::Town: {i}::{i % 3}\n" for i in range(41)))
    table = {"file": tmp_path / "towns.dat", "file_key": "id", "columns": ["id", "name", "zone"]}
    joins = [table | {"key": key, "prefix": f"{key}_"} for key in ("user", "item")]
    features = {"sparse": ["user_zone", "item_zone"]}
    flat = [row | {"user_zone": row["user"] % 3, "item_zone": row["item"] % 3} for row in log()]
    expected = job_of(tmp_path, flat, "flat", **features).train()["model_digest"]
    assert job_of(tmp_path, log(), join=joins, **features).train()["model_digest"] == expected


def test_a_table_may_be_a_folder_in_any_order(tmp_path, joining):
    expected = joining.train()["model_digest"]
    (tmp_path / "items.csv").unlink()
    save(tmp_path / "items.csv/part-1", ITEMS[:9])
    save(tmp_path / "items.csv/part-2", ITEMS[:8:-1])
    for empty in "part-0", "_SUCCESS":
        (tmp_path / "items.csv" / empty).touch()
    assert joining.train()["model_digest"] == joining.at("anew").train()["model_digest"] == expected


def test_a_tables_vectors_have_its_decimal_mark(tmp_path):
    digests = set()
    for mark in ".,":
        items = [{"item": i, "v": f"{i}{mark}5 -1{mark}25"} for i in range(41)]
        join = [{"file": save(tmp_path / "items.csv", items, ";"), "key": "item"}]
        rows = [{"y": i % 2, "item": i % 41} for i in range(200)]
        job = job_of(
            tmp_path,
            rows,
            f"job{len(digests)}",
            join=join,
            dense=[{"name": "v", "size": 2}],
            decimal=mark,
        )
        digests.add(job.train()["model_digest"])
    assert len(digests) == 1
