"""Parquet as pyarrow and Spark write it gives the model of the same rows as text."""

import datetime
import decimal
import re
import struct
import uuid

import numpy as np
import pyarrow as pa
import pytest
from formats import as_csv, reading, save, typed_rows
from harness import oarlock
from pyarrow import parquet
from recipes import make_job, write_rows
from test_same_model import model

ROWS = typed_rows(2500)
TABLE = pa.Table.from_pylist(ROWS)


def packed(table=TABLE, **options):
    out = pa.BufferOutputStream()
    parquet.write_table(table, out, **options)
    return out.getvalue().to_pybytes()


def trained(job, name, data):
    summary = job.at(f"{name}-out").train(**reading(save(job, name, data)))
    assert summary["rows_rejected"] == 0
    return model(summary)


def retyped(**types):
    return TABLE.cast(pa.schema([(f.name, types.get(f.name, f.type)) for f in TABLE.schema]))


DELTAS = {"user": "DELTA_BINARY_PACKED", "item": "DELTA_BYTE_ARRAY", "n": "BYTE_STREAM_SPLIT"}
WAYS = {
    **{
        codec: (TABLE, {"compression": codec})
        for codec in ("none", "gzip", "brotli", "lz4", "zstd")
    },
    "tiny groups": (TABLE, {"row_group_size": 7}),
    "tiny pages": (TABLE, {"data_page_size": 1, "write_batch_size": 5}),
    "version 2 pages": (TABLE, {"data_page_version": "2.0", "write_page_checksum": True}),
    "a full dictionary": (TABLE, {"dictionary_pagesize_limit": 64, "write_batch_size": 50}),
    "deltas": (TABLE, {"use_dictionary": False, "column_encoding": DELTAS}),
    "old lists": (TABLE, {"version": "1.0", "use_compliant_nested_type": False}),
    "categories": (retyped(item=pa.dictionary(pa.int32(), pa.string())), {}),
    "large types": (retyped(item=pa.large_binary(), tags=pa.large_list(pa.large_string())), {}),
    "as pandas has gaps": (retyped(user=pa.float64(), y=pa.bool_()), {}),
    "case and order": (
        TABLE.rename_columns(["Y", "N", "User", "Item", "Tags"]).select([4, 2, 3, 0, 1]),
        {},
    ),
}


def test_every_way_of_writing_gives_the_model_of_csv(job):
    expected = trained(job, "csv", as_csv(ROWS))
    for number, (way, (table, options)) in enumerate(WAYS.items()):
        assert trained(job, f"way{number}", packed(table, **options)) == expected, way


def test_empty_groups_and_files_add_nothing(job):
    with parquet.ParquetWriter(job.file.with_name("groups"), TABLE.schema) as writer:
        for part in (TABLE[:0], TABLE[:900], TABLE[:0], TABLE[900:], TABLE[:0]):
            writer.write_table(part)
    summary = job.train(**reading("groups", save(job, "empty", packed(TABLE[:0]))))
    assert model(summary) == trained(job, "csv", as_csv(ROWS))


def assert_reads_as(folder, columns, texts, data):
    """`columns` in Parquet, and the cells `texts` in CSV, give the same model and predictions."""
    count = len(next(iter(texts.values())))
    labels = {"clicked": [i % 2 for i in range(count)]}
    rows = [{name: cells[i] for name, cells in (labels | texts).items()} for i in range(count)]
    text_job, job = make_job(folder / "text", rows, data), make_job(folder / "typed", rows, data)
    path = save(job, "rows", packed(pa.table(labels | columns), store_decimal_as_integer=True))
    summary = job.train(data__train=path)
    assert summary["rows_trained"] == count
    assert model(summary) == model(text_job.train())
    scores = oarlock("predict", job.out, path).stdout
    assert scores == oarlock("predict", text_job.out, job.file.with_name("train.csv")).stdout
    return job


NOON = datetime.datetime(2024, 2, 29, 12, 0, 1)
TYPED = [
    (pa.bool_(), {"true": True, "false": False}),
    (pa.int8(), {"-128": -128, "127": 127}),
    (pa.int32(), {"9999": 9999, "10000": 10000}),
    (pa.int64(), {str(-(2**63)): -(2**63), "123456789": 123456789}),
    (pa.uint32(), {str(2**32 - 1): 2**32 - 1, "0": 0}),
    (pa.uint64(), {str(2**64 - 1): 2**64 - 1, "12345678": 12345678}),
    (pa.float16(), {"0.5": np.float16(0.5), "-3": np.float16(-3)}),
    (pa.float32(), {"0.1": 0.1, "260": 260.0}),
    (pa.float64(), {"0.30000000000000004": 0.1 + 0.2, "": float("nan")}),
    (pa.decimal128(5, 2), {"1.50": decimal.Decimal("1.5"), "-7": decimal.Decimal(-7)}),
    (pa.decimal128(30, 1), {"-0.5": decimal.Decimal("-0.5"), str(10**25): decimal.Decimal(10**25)}),
    (pa.string(), {"x" * 70000: "x" * 70000, 'a,\n"b"': ' a,\n"b" '}),
    (pa.binary(3), {"abc": b"abc", "é1": "é1".encode()}),
    (pa.uuid(), {str(uuid.UUID(int=i)): uuid.UUID(int=i).bytes for i in (1, 2**127 + 171)}),
    (pa.date32(), {"2024-02-29": NOON.date(), "1969-12-31": datetime.date(1969, 12, 31)}),
    (pa.time32("ms"), {"12:00:01.000": NOON.time(), "00:00:00.000": datetime.time()}),
    (pa.timestamp("ms"), {"2024-02-29 12:00:01.000": NOON, "": None}),
    (pa.null(), {"": None, " ": None}),
]


def test_a_typed_value_is_its_text(tmp_path):
    columns = {f"c{i}": pa.array([*v.values(), None], kind) for i, (kind, v) in enumerate(TYPED)}
    texts = {f"c{i}": [*values, ""] for i, (_, values) in enumerate(TYPED)}
    assert_reads_as(tmp_path, columns, texts, {"sparse": list(columns)})


def test_lists_and_structs_are_columns(tmp_path):
    long = list(range(3000))
    columns = {
        "ids": [[1, 2], None, [], [None], [3, None, 3], long],
        "image": pa.array([[1, 2], [3, None], [0.5, -1], None, [], [0, 0]], pa.list_(pa.float32())),
        "fixed": pa.array([[i, -i] for i in range(6)], pa.list_(pa.int16(), 2)),
        "user": [{"id": 7, "home": {"city": "Oslo"}}, None, {"id": None, "home": None}] * 2,
        "cart": [[{"sku": "a", "n": 1}, None, {"sku": "b", "n": None}], [], None] * 2,
    }
    texts = {
        "ids": ["1|2", "", "", "", "3|3", "|".join(map(str, long))],
        "image": ["1 2", "3 NA", "0.5 -1", "", "", "0 0"],
        "fixed": [f"{i} {-i}" for i in range(6)],
        "user.id": ["7", "", ""] * 2,
        "user.home.city": ["Oslo", "", ""] * 2,
        "cart.sku": ["a|b", "", ""] * 2,
    }
    data = {
        "dense": [{"name": name, "size": 2} for name in ("image", "fixed")],
        "sparse": [
            "user.id",
            "user.home.city",
            *({"name": n, "split": "|"} for n in ("ids", "cart.sku")),
        ],
    }
    assert_reads_as(tmp_path, columns, texts, data)


def test_a_list_needs_no_split(job):
    path = save(job, "rows", packed())
    summary = job.train(data__sparse="[user, item, tags]", **reading(path))
    assert model(summary) == trained(job, "csv", as_csv(ROWS))
    assert r"tags {split: '\x1f'}" in oarlock("inspect", job.out).stdout


def test_a_column_with_no_text_is_refused_only_if_it_is_used(job):
    count = len(ROWS)
    table = TABLE.append_column("grid", pa.array([[[1], [2]]] * count))
    of_lists = pa.map_(pa.string(), pa.list_(pa.int8()))
    table = table.append_column("map", pa.array([[("a", [1])]] * count, of_lists))
    assert trained(job, "rows", packed(table)) == trained(job, "csv", as_csv(ROWS))
    for name, kind in [("grid", "list<.*list<"), ("map", "map<")]:
        error = job.run(status=2, data__sparse=name, **reading("rows")).stderr
        assert re.search(f"rows.*'{name}'.*{kind}", error), error


def test_a_spark_folder_has_columns_in_its_names(job):
    places = {"a%2Fb%20c": "a/b c", "__HIVE_DEFAULT_PARTITION__": "", "x": "x"}
    root, plain = job.file.with_name("table"), job.file.with_name("plain")
    plain.mkdir()
    for i, name in enumerate(sorted(places)):
        folder = root / "day=7" / f"Place={name}"
        folder.mkdir(parents=True)
        part = packed(TABLE[i * 500 : (i + 1) * 500], flavor="spark")
        (folder / "part-00000.snappy.parquet").write_bytes(part)
        (folder / ".part-00000.snappy.parquet.crc").write_bytes(b"crc\0\0\0\2\0")
        rows = [
            row | {"tags": "|".join(row["tags"]), "day": 7, "place": places[name]}
            for row in ROWS[i * 500 : (i + 1) * 500]
        ]
        write_rows(plain / f"{i}.csv", rows)
    (root / "_SUCCESS").touch()
    (root / "_temporary").mkdir()
    (root / "_started_1").write_bytes(b"PAR1")
    parquet.write_metadata(TABLE.schema, root / "_common_metadata")
    settings = {"data__sparse": "[item, day, place]", "trainers": 2, "pservers": 1}
    expected = job.at("plain-out").train(**reading(plain), **settings)
    assert model(job.train(**reading(root), **settings)) == model(expected)
    assert expected["rows_trained"] == 1500
    assert oarlock("predict", job.out, root).stdout == oarlock("predict", job.out, plain).stdout


def test_a_bad_row_is_listed_by_its_number(job):
    rows = [row | {"y": 7} if i in (0, 1499) else row for i, row in enumerate(ROWS)]
    rows[700] = rows[700] | {"y": None}
    path = save(job, "rows", packed(pa.Table.from_pylist(rows), row_group_size=700))
    assert job.train(**reading(path))["rows_trained"] == len(ROWS) - 3
    assert sorted(int(number) for _, number, _ in job.rejected()) == [1, 701, 1500]


def with_footer(data, change):
    start = len(data) - 8 - struct.unpack("<I", data[-8:-4])[0]
    footer = change(data[start:-8])
    return data[:start] + footer + struct.pack("<I", len(footer)) + b"PAR1"


def with_flipped_page(data):
    chunk = parquet.read_metadata(pa.BufferReader(data)).row_group(1).column(3)
    at = chunk.dictionary_page_offset + chunk.total_compressed_size - 3
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "only the magic": (lambda data: data[:4], "footer"),
    "no last byte": (lambda data: data[:-1], "footer"),
    "junk after it": (lambda data: data + b"\n", "footer"),
    "a footer too long": (lambda data: data[:-8] + b"\xff\xff\xff\x7fPAR1", "footer"),
    "a zeroed footer": (lambda data: with_footer(data, lambda f: bytes(len(f))), "footer"),
    "half a footer": (lambda data: with_footer(data, lambda f: f[: len(f) // 2]), "footer"),
    # Thrift's 2,500, which becomes 2,501.
    "a wrong count": (
        lambda data: with_footer(data, lambda f: f.replace(b"\x16\x88\x27", b"\x16\x8a\x27", 1)),
        "footer.*2501 rows",
    ),
    "a hole": (lambda data: data[:100] + data[600:], r"row 1 \(row group 1"),
    "a flipped bit": (with_flipped_page, r"row 1,001 \(row group 2, column 'item'\).*checksum"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_with_its_place(job, damage):
    spoil, place = DAMAGE[damage]
    path = save(job, "rows", spoil(packed(row_group_size=1000, write_page_checksum=True)))
    error = job.run(status=2, **reading(path)).stderr
    assert re.search(f"{re.escape(str(path))}.*{place}", error), error


def test_a_row_past_the_limit_is_refused(job):
    rows = [*ROWS[:5], ROWS[5] | {"item": "x" * (5 << 20)}]
    path = save(job, "rows", packed(pa.Table.from_pylist(rows)))
    assert "more than 4 MiB, at row 6 " in job.run(status=2, **reading(path)).stderr


def test_without_the_module_only_parquet_is_refused(job, monkeypatch):
    monkeypatch.setenv("OARLOCK_PARQUET_MODULE", str(job.file.with_name("missing.so")))
    path = save(job, "rows", packed())
    assert f"{path} is Parquet, but" in job.run(status=2, **reading(path)).stderr
    assert trained(job, "csv", as_csv(ROWS))["rows_trained"] == len(ROWS)
