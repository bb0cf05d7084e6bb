"""What a new job decides of its columns, what it refuses, and the layouts that hold them."""

import json
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import ROOT, oarlock
from small_jobs import job_of, save, scores


def rows_of(count=300, **columns):
    rng = random.Random(1)
    return [
        {"y": int(rng.random() < 0.4)} | {name: make(i) for name, make in columns.items()}
        for i in range(count)
    ]


def digest(folder, name, **data):
    summary = job_of(folder, name=name, **data).train()
    assert summary["rows_rejected"] == 0
    return summary["model_digest"]


def test_the_decimal_mark_is_the_jobs_and_not_a_scored_files(tmp_path):
    german = save(tmp_path / "de.csv", rows_of(n=lambda i: f"{i},5"), ";")
    job = job_of(tmp_path, train=german, dense=["n"])
    job.train()

    def score(*cells):
        return scores(job.out, save(tmp_path / "rows.csv", [{"n": n, "k": 1} for n in cells], ";"))

    assert score("1.234") == score("1234") == score("1.234", "2,5")[:1] != score("1,234")
    assert score("2.5") == score("2,5")
    save(tmp_path / "rows.csv", [{"n": "1.234"}, {"n": "2.5"}])
    assert "'1.234' may have" in oarlock("predict", job.out, tmp_path / "rows.csv", status=2).stderr


def test_a_mark_that_only_late_rows_show_holds_for_all(tmp_path):
    cells = rows_of(12000, n=lambda i: f"{1 + i % 900},{i % 1000:03}" if i < 9000 else f"{i},5")
    points = [row | {"n": row["n"].replace(",", ".")} for row in cells]
    expected = digest(tmp_path, "points", rows=points, dense=["n"])
    assert (
        digest(tmp_path, "commas", train=save(tmp_path / "de.csv", cells, ";"), dense=["n"])
        == expected
    )


def test_a_child_of_a_model_with_the_first_keys_keeps_its_rows(tmp_path):
    parent = shutil.copytree(ROOT / "tests/cli/recorded/format4", tmp_path / "parent")
    child = job_of(
        tmp_path,
        rows_of(n=int, user=lambda i: "True", item=lambda i: "a"),
        dense=["n"],
        sparse=["user", "item"],
        sections={"model": {}},
    )
    child.train(train__init_from=parent, train__max_steps=0)
    expected = (parent / "predictions.txt").read_text().split()
    assert [float(p) for p in scores(f"{child.out}@0", parent / "rows.csv")] == pytest.approx(
        [float(p) for p in expected],
        abs=1e-4,  # Its rows take their pending decay, and are rounded to 16 bits again.
    )
    child.train(train__init_from=parent)
    seen, other = scores(
        child.out,
        save(tmp_path / "two.csv", [{"n": 1, "user": u, "item": "a"} for u in ("True", "true")]),
    )
    assert seen != other
    assert (
        "keys of version 1"
        in child.at("newer").run(train__init_from=parent, data__key_version=2, status=2).stderr
    )


def test_lists_and_their_padding_are_found(tmp_path):
    def history(i):
        return [1 + i * k % 37 for k in range(1, 2 + i % 4)]

    piped = rows_of(seen=lambda i: "|".join(map(str, history(i))))
    expected = digest(tmp_path, "piped", rows=piped, sparse=[{"name": "seen", "split": "|"}])
    printed = rows_of(seen=lambda i: [0] * (6 - len(history(i))) + history(i))
    assert digest(tmp_path, "printed", rows=printed, sparse=["seen"]) == expected
    assert (
        digest(tmp_path, "kept", rows=printed, sparse=[{"name": "seen", "padding": ""}]) != expected
    )
    floats = rows_of(seen=lambda i: f"[{'. '.join(map(str, history(i)))}.]")
    assert digest(tmp_path, "numpy", rows=floats, sparse=["seen"]) == expected
    hive = tmp_path / "000000_0"
    hive.write_text("".join(f"{row['y']}\x01{row['seen']}\n".replace("|", "\x02") for row in piped))
    assert digest(tmp_path, "hive", train=hive, columns=["y", "seen"], sparse=["seen"]) == expected


def test_vectors_and_maps_are_weighted(tmp_path):
    rows = rows_of(x=lambda i: {k: i % 7 - 2.5 for k in range(i % 5) if i % 2 or k != 1})
    text = [row | {"x": "|".join(f"{k}:{v}" for k, v in row["x"].items())} for row in rows]
    expected = digest(
        tmp_path, "text", rows=text, sparse=[{"name": "x", "split": "|", "weighted": True}]
    )

    def vector(x, is_dense):
        return {
            "type": int(is_dense),
            "size": 5,
            "indices": None if is_dense else list(x),
            "values": list(x.values()),
        }

    vectors = [row | {"x": vector(row["x"], i % 2 == 1)} for i, row in enumerate(rows)]
    pq.write_table(pa.Table.from_pylist(vectors), tmp_path / "vectors.parquet", row_group_size=70)
    maps = pa.array([list(row["x"].items()) for row in rows], pa.map_(pa.int32(), pa.float32()))
    pq.write_table(
        pa.table({"y": [row["y"] for row in rows], "x": maps}), tmp_path / "maps.parquet"
    )
    pairs = [row | {"x": list(row["x"].items())} for row in rows]
    ducks = [row | {"x": str(row["x"]).replace(": ", "=")} for row in rows]
    for name, each in (
        ("pairs", [row | {"x": json.dumps(row["x"])} for row in pairs]),
        ("ducks", ducks),
    ):
        assert digest(tmp_path, name, rows=each, sparse=["x"]) == expected
    (tmp_path / "pairs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in pairs))
    assert digest(tmp_path, "lines", train=tmp_path / "pairs.jsonl", sparse=["x"]) == expected
    for name, each in ("vectors", vectors), ("maps", rows):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in each))
        for ending in "parquet", "jsonl":
            assert (
                digest(tmp_path, name + ending, train=tmp_path / f"{name}.{ending}", sparse=["x"])
                == expected
            )


@pytest.mark.parametrize("form", ["csv", "headerless", "jsonl", "slots"])
def test_folders_give_columns_in_every_format(tmp_path, form):
    rows = rows_of(ad=lambda i: f"a{i % 7}")
    lands = {"S%C3%A3o Tom%C3%A9": "São Tomé", "US": "US", "__HIVE_DEFAULT_PARTITION__": ""}
    spell = {"jsonl": json.dumps, "slots": "y:{0[y]} ad:{0[ad]}".format}.get(
        form, "{0[y]},{0[ad]}".format
    )
    for number, (folder, land) in enumerate(lands.items()):
        save(tmp_path / f"flat/{number}.csv", [row | {"land": land} for row in rows])
        file = tmp_path / f"logs/land={folder}/part-0"
        file.parent.mkdir(parents=True)
        file.write_text("y,ad\n" * (form == "csv") + "".join(spell(row) + "\n" for row in rows))
    settings = {"sparse": ["ad", {"name": "land", "split": "|"}]}
    expected = digest(tmp_path, "flat-job", train=tmp_path / "flat", **settings)
    settings |= {"columns": ["y", "ad"]} if form == "headerless" else {}
    assert digest(tmp_path, "job", train=tmp_path / "logs", **settings) == expected
    assert "- land" in oarlock("init", tmp_path / "logs").stdout


@pytest.mark.parametrize("delimiter", ["::", "|~|", "§", "\x01"])
def test_delimiters(tmp_path, delimiter):
    rows = rows_of(a=lambda i: f"x:{i % 5}", n=lambda i: i / 4)
    lines = ["y,a,n", *(f"{row['y']},{row['a']},{row['n']}" for row in rows)]
    (tmp_path / "rows").write_text("\n".join(lines).replace(",", delimiter))
    expected = digest(tmp_path, "commas", rows=rows, sparse=["a"], dense=["n"])
    assert (
        digest(
            tmp_path, "job", train=tmp_path / "rows", delimiter=delimiter, sparse=["a"], dense=["n"]
        )
        == expected
    )


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("1 |user u1 |item i2:0.5\n-1 2 'tag|user u3\n", "Vowpal Wabbit"),
        ("1 | price:.23 sqft:.25\n0 | price:.18 age:.35\n", "Vowpal Wabbit"),
        ('[{"y": 1, "a": 2}, {"y": 0, "a": 3}]', "one JSON document"),
        ('{\n  "y": [1, 0]\n}\n', "one JSON document"),
        ('{"y":{"0":1,"1":0},"a":{"0":2,"1":3}}', "one JSON document"),
        ('[1, "a"]\n[0, "b"]\n', "JSON arrays"),
        ("{'y': 1, 'a': 2}\n{'y': 0, 'a': 3}\n", "Python's dicts"),
        ("% a remark\n@RELATION rows\n@DATA\n1,2\n", "ARFF"),
        ('<?xml version="1.0"?>\n<rows/>\n', "XML"),
        ("__label__1 some words\n", "fastText"),
        ("SQLite format 3\0", "SQLite"),
    ],
)
def test_another_format_is_refused_by_its_name(tmp_path, text, name):
    (tmp_path / "rows").write_text(text)
    assert name in oarlock("init", tmp_path / "rows", status=2).stderr
    assert (
        name
        in job_of(tmp_path, train=tmp_path / "rows", format="csv", sparse=["a"])
        .run(status=2)
        .stderr
    )


def test_bad_lines_of_json_are_listed(tmp_path):
    bad = [
        '{"y": 1, "a": "cut',
        '{"y": 1, "a": tru}',
        '{"y": 1} {"y": 0}',
        "[1]",
        '{"a":' + "[" * 40 + "]" * 40 + "}",
    ]
    lines = [json.dumps(row) for row in rows_of(a=lambda i: {"b": 10**25 + i % 3})]
    (tmp_path / "rows").write_text("\n".join(lines + bad))
    job = job_of(tmp_path, train=tmp_path / "rows", sparse=["a.b"])
    assert job.train()["table_rows"] == 3
    assert sorted(int(row[1]) for row in job.rejected()) == [301, 302, 303, 304, 305]


@pytest.mark.parametrize(
    ("cell", "feature", "cause"),
    [
        (lambda i: i / 7, {"sparse": ["a"]}, "it holds measurements"),
        (lambda i: f"2026-03-01 {i // 60:02}:{i % 60:02}", {"sparse": ["a"]}, "part: hour"),
        (lambda i: f"2026-03-0{1 + i % 9}", {"dense": ["a"]}, "it holds times"),
        (lambda i: f"{i // 60:02}:{i % 60:02}:07", {"sparse": ["a"]}, "part: hour"),
        (lambda i: f"3 days {i // 60:02}:{i % 60:02}:07", {"sparse": ["a"]}, "measurements"),
        (
            lambda i: 45000 + i / 8,
            {"sparse": [{"name": "a", "part": "hour"}]},
            "too small for Unix",
        ),
        (lambda i: f"4.1000{i % 9}E+15", {"sparse": ["a"]}, "a spreadsheet has rounded"),
        (
            lambda i: f"{1 + i % 9}/3/2026",
            {"sparse": [{"name": "a", "part": "day"}]},
            "month first",
        ),
        (
            lambda i: f"20260301{i % 24:02}",
            {"sparse": [{"name": "a", "part": "hour"}]},
            "or Unix seconds",
        ),
    ],
)
def test_a_column_that_would_spoil_the_model_is_refused(tmp_path, cell, feature, cause):
    rows = rows_of(1200, a=cell)
    message = job_of(tmp_path, rows, **feature).run(status=2).stderr
    assert "column a: " in message and cause in message
    job_of(tmp_path, rows, sparse=[{"name": "a", "as_text": True}]).train(train__max_steps=1)


def test_versions_keep_their_spelling(tmp_path):
    versions = ["1.1", "1.10", "1.2"]
    rows = rows_of(app_version=lambda i: versions[i % 3], size=lambda i: versions[i % 3])
    assert job_of(tmp_path, rows, sparse=["app_version", "size"]).train()["table_rows"] == 3 + 2


def test_what_may_be_meant_is_a_warning(tmp_path):
    rows = rows_of(1000, id=lambda i: f"r{i}", tags=lambda i: f"a{i % 3}|b{i % 5}")
    rows = [row | {"paid": row["y"] * 5} for row in rows]
    said = (
        job_of(tmp_path, rows, sparse=["id", "tags"], dense=["paid"]).run(train__max_steps=1).stderr
    )
    for warning in (
        "'paid' gives the label away",
        "'id' is unique per row",
        "'tags' seems to hold lists",
    ):
        assert warning in said


def test_a_job_file_with_other_line_ends_or_tabs(tmp_path):
    job = job_of(tmp_path, rows_of(a=lambda i: i % 3))
    text = "data:\n  train: job.csv\n  label: y\n  sparse: [a]\n"
    for encoding in "utf-8", "utf-16":
        job.file.write_bytes(text.replace("\n", "\r").encode(encoding))
        assert job.at(encoding).train()["table_rows"] == 3
    job.file.write_text(text.replace("  ", "\t"))
    assert "job.yaml:2: the line is indented with a tab" in job.run(status=2).stderr


def test_a_scored_file_cannot_overrule_the_order_of_dates(tmp_path):
    rows = rows_of(at=lambda i: f"{1 + i % 12}/{1 + i % 28}/2026")
    job = job_of(tmp_path, rows, sparse=[{"column": "at", "part": "month"}])
    job.train()

    def score(*dates):
        return scores(job.out, save(tmp_path / "rows.csv", [{"at": at, "k": 1} for at in dates]))

    assert score("3/4/2026") == score("2026-03-04") != score("2026-04-03")
    assert score("3/4/2026", "25/3/2026") == ["nan", *score("2026-03-25")]
    job = job_of(tmp_path, rows, "category", sparse=["at"])
    job.train()
    assert score("3/3/2026", "3/7/2026", "25/1/2026")[:2] == [*score("2026-03-03"), "nan"]


def test_small_whole_numbers_show_a_point_between_thousands(tmp_path):
    plain = rows_of(n=lambda i: 17 * i)
    german = [row | {"n": f"{row['n']:,}".replace(",", ".")} for row in plain]
    file = save(tmp_path / "de.csv", german, ";")
    expected = digest(tmp_path, "plain", rows=plain, dense=["n"])
    assert digest(tmp_path, "german", train=file, dense=["n"]) == expected


def test_a_label_has_no_say_against_the_jobs_mark(tmp_path):
    rows = [row | {"y": float(row["y"])} for row in rows_of(n=lambda i: f"6,{i:03}")]
    digest(tmp_path, "job", train=save(tmp_path / "de.csv", rows, ";"), dense=["n"], decimal=",")


def test_the_first_keys_take_neither_marks_from_categories_nor_values_from_folders(tmp_path):
    file = save(tmp_path / "de.csv", rows_of(a=lambda i: f"{i % 5},5", n=lambda i: f"{i},5"), ";")
    job = job_of(tmp_path, train=file, sparse=["a"], dense=["n"], key_version=1, encoding="bytes")
    job.train()
    assert "decimal" not in (job.out / "job.used.yaml").read_text()
    known = scores(
        job.out, save(tmp_path / "rows.csv", [{"a": a, "n": "1,5"} for a in ("1,5", "1.5")], ";")
    )
    assert known[0] != known[1]

    lines = "".join(f"y:{i % 2} ad:a{i % 3}{' land:US' * (i % 2)}\n" for i in range(200))
    for folder in "plain", "land=US":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "rows").write_text(lines)
    settings = {"sparse": ["ad", "land"], "key_version": 1}
    expected = digest(tmp_path, "a", train=tmp_path / "plain", **settings)
    assert digest(tmp_path, "b", train=tmp_path / "land=US", **settings) == expected


def test_ids_with_colons_are_no_measurements(tmp_path):
    rows = rows_of(
        1500,
        a=lambda i: f"10.1.{i // 99}.{i % 99}:53",
        b=lambda i: f"shop{i}:17",
        c=lambda i: f"{i % 99}:{10 + i % 50} 7:11",
    )
    digest(tmp_path, "job", rows=rows, sparse=["a", "b", {"name": "c", "split": " "}])


def test_lists_within_a_list_of_json_are_laid_end_to_end(tmp_path):
    rows = rows_of(s=lambda i: [[i % 5, 7], [i % 3]], t=lambda i: [["a", f"b{i % 3}"]])
    (tmp_path / "rows").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flat = [row | {"s": [*row["s"][0], *row["s"][1]], "t": row["t"][0]} for row in rows]
    expected = digest(tmp_path, "flat", rows=flat, sparse=["s", "t"])
    assert digest(tmp_path, "job", train=tmp_path / "rows", sparse=["s", "t"]) == expected
