"""Random typed tables give one model and the same predictions, whatever wrote them."""

import csv
import datetime as dt
import decimal
import json
import random

import numpy as np
import oarlock as ol
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from c_api import score_apart
from harness import Job, oarlock
from test_onnx import encode

ROWS = 240
START = dt.datetime(2026, 3, 1)
JOB = """
data:
  label: y
  weight: w
  eval_fraction: 0.2
  eval_time: at
  time_zone: {zone}
  join: [{{file: items.{ending}, key: item}}]
  dense: [amount, share, flag, {{name: price, transform: standardize}},
          {{column: at, since: listed}}]
  sparse: [flag, code, level, cost, day, moment, word, numbers, words, scores, item, genres,
           {{column: at, part: hour}}, {{column: day, part: weekday}}, {{cross: [flag, level]}}]
model: {{embedding_dim: 4, hidden: [8]}}
train: {{batch_size: 32, epochs: 2}}
"""


def tables(rng):
    """A log and its side table, each as Arrow has it."""

    def column(kind, make, gaps=0.1, rows=ROWS):
        return pa.array([None if rng.random() < gaps else make() for _ in range(rows)], kind)

    def among(count, make):
        values = [make() for _ in range(count)]
        return lambda: rng.choice(values)

    def moment():
        return START + dt.timedelta(seconds=rng.randrange(40 * 86400))

    def double():
        return float(f"{rng.randint(-9999, 9999)}e{rng.randint(-9, 6)}")

    def some(make):
        return lambda: [make() for _ in range(rng.randrange(4))]

    # After a backslash, a quote and then a comma would end the cell.
    pieces = [*"abé' ,", '"c']
    word = among(9, lambda: "".join(rng.choices(pieces, k=rng.randrange(4))).join("xy"))
    unit = rng.choice(["ms", "us", "ns"])
    log = {
        "y": column(pa.bool_(), lambda: rng.random() < 0.4, gaps=0),
        "w": column(pa.float64(), lambda: rng.randint(1, 8) / 4),
        "at": column(pa.timestamp(unit, "UTC"), moment),
        "amount": column(pa.float64(), lambda: rng.choice([double()] * 30 + [float("inf")])),
        "share": column(pa.float64(), lambda: rng.randrange(1000) / 1000),
        "flag": column(pa.bool_(), lambda: rng.random() < 0.5),
        "code": column(pa.int64(), among(9, lambda: rng.randrange(10**10))),
        "level": column(pa.float64(), among(9, double)),
        "cost": column(
            pa.decimal128(9, 3), among(9, lambda: decimal.Decimal(rng.randrange(999)) / 10)
        ),
        "day": column(pa.date32(), lambda: moment().date()),
        "moment": column(pa.timestamp(unit), among(9, moment)),
        "word": column(pa.string(), word),
        "numbers": column(pa.list_(pa.int32()), some(lambda: rng.randrange(30))),
        "words": column(pa.list_(pa.string()), some(word)),
        "scores": column(
            pa.map_(pa.string(), pa.float64()),
            lambda: [
                (key, rng.randint(-20, 20) / 8) for key in rng.sample("abcde", rng.randrange(4))
            ],
        ),
        "item": column(pa.int64(), lambda: 54623100 + rng.randrange(31)),
    }
    items = {
        "item": pa.array(range(54623100, 54623130)),
        "price": column(pa.float64(), lambda: rng.randrange(99999) / 100, rows=30),
        "listed": column(pa.timestamp(unit, "UTC"), moment, rows=30),
        "genres": column(pa.list_(pa.string()), some(word), rows=30),
    }
    return pa.table(log), pa.table(items)


def write_text(table, path, spell, delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        rows = ([spell(name, cell) for name, cell in row.items()] for row in table.to_pylist())
        csv.writer(file, delimiter=delimiter).writerows([table.column_names, *rows])


def write_as_spark(table, path):
    def field(text):
        quoted = text.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{quoted}"' if "," in text or '"' in text else text

    rows = ([as_spark(name, cell) for name, cell in row.items()] for row in table.to_pylist())
    lines = ([field("" if cell is None else str(cell)) for cell in row] for row in rows)
    path.write_text("".join(",".join(line) + "\n" for line in [table.column_names, *lines]))


def plain(name, cell):
    return dict(cell) if name == "scores" and cell is not None else cell


def as_spark(name, cell):
    """Spark has no lists in CSV, so they are written with to_json."""
    if isinstance(cell, dt.datetime):
        return cell.strftime("%Y-%m-%dT%H:%M:%S.000") + ("Z" if cell.tzinfo else "")
    if isinstance(cell, float) or (name in ("code", "item") and cell is not None):
        if cell == float("inf"):
            return "Infinity"
        if cell == 0 or 1e-3 <= abs(cell) < 1e7:
            return str(float(cell))
        digits, exponent = np.format_float_scientific(cell, trim="0").split("e")
        return f"{digits}E{int(exponent)}"
    if isinstance(cell, list | bool):
        return json.dumps(plain(name, cell), separators=(",", ":"))
    return cell


def as_spreadsheet(is_german):
    def spell(name, cell):
        if isinstance(cell, dt.date):
            date = f"{cell:%d.%m.%Y}" if is_german else f"{cell.month}/{cell.day}/{cell.year}"
            if not isinstance(cell, dt.datetime):
                return date
            clock = f"{cell:%H:%M:%S}" if is_german else f"{cell:%I:%M:%S %p}".lstrip("0")
            return f"{date} {clock}" + (" UTC" if cell.tzinfo else "")
        if isinstance(cell, bool):
            return str(cell).upper()
        if not isinstance(cell, float | decimal.Decimal):
            return plain(name, cell)
        text = f"{cell:.15G}"
        if name == "share":
            text = f"{100 * cell:.1f}%"
        if name == "price":
            text = f"{cell:,.2f} €" if is_german else f"${cell:,.2f}"
        return text.translate(str.maketrans(".,", ",.")) if is_german else text

    return spell


def write_json(table, path):
    def other(cell):
        return float(cell) if isinstance(cell, decimal.Decimal) else cell.isoformat()

    rows = ({name: plain(name, cell) for name, cell in row.items()} for row in table.to_pylist())
    path.write_text("".join(json.dumps(row, default=other) + "\n" for row in rows))


WRITERS = {
    "parquet": pq.write_table,
    "pandas": lambda table, path: table.to_pandas().to_csv(path, index=False),
    "spark": lambda table, path: write_text(table, path, as_spark),
    "backslashes": write_as_spark,
    "american": lambda table, path: write_text(
        table, path, as_spreadsheet(False), ",", "utf-8-sig"
    ),
    "german": lambda table, path: write_text(table, path, as_spreadsheet(True), ";", "cp1252"),
    "json": write_json,
}


def scores(model, file):
    return np.array(oarlock("predict", model, file).stdout.split(), np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_one_digest_and_the_same_predictions(tmp_path, seed):
    rng = random.Random(seed)
    log, items = tables(rng)
    zone = rng.choice(["UTC", "Europe/Berlin", "America/New_York", '"+05:30"'])
    digests, predictions = {}, {}
    for name, write in WRITERS.items():
        write(log, tmp_path / f"log.{name}")
        write(items, tmp_path / f"items.{name}")
        job = Job(tmp_path / f"{name}.yaml", tmp_path / name)
        job.file.write_text(JOB.format(zone=zone, ending=name))
        summary = job.train(data__train=tmp_path / f"log.{name}")
        assert (summary["rows_trained"], summary["rows_rejected"]) == (2 * ROWS, 0), name
        digests[name] = summary["model_digest"]
        predictions[name] = scores(job.out, tmp_path / f"log.{name}")
    assert digests == dict.fromkeys(WRITERS, digests["parquet"])
    expected = predictions["parquet"]
    assert len(set(expected)) > 0.9 * ROWS
    for name in WRITERS:
        np.testing.assert_array_equal(predictions[name], expected, name)
    for name in WRITERS.keys() - {"german"}:
        found = scores(tmp_path / "parquet", tmp_path / f"log.{name}")
        np.testing.assert_array_equal(found, expected, name)
    # A scored file has no say in the decimal mark, so its 1,234 cannot be read.
    refusal = oarlock("predict", tmp_path / "parquet", tmp_path / "log.german", status=2)
    assert "may have a decimal mark" in refusal.stderr

    frame = log.to_pandas()
    for name in "parquet", "german":
        predictor = ol.Predictor(tmp_path / name)
        for rows in log.to_pylist(), frame:
            np.testing.assert_allclose(predictor.predict(rows), expected, atol=1e-6, err_msg=name)

    for name, delimiter, encoding in ("spark", ",", "utf-8"), ("german", ";", "cp1252"):
        with (tmp_path / f"log.{name}").open(newline="", encoding=encoding) as file:
            header, *cells = csv.reader(file, delimiter=delimiter)
        np.testing.assert_allclose(score_apart(tmp_path / name, header, cells), expected, atol=1e-6)

    texts = pd.read_csv(tmp_path / "log.spark", dtype=str, keep_default_na=False).to_dict("records")
    for name, rows in ("parquet", log.to_pylist()), ("german", log.to_pylist()), ("spark", texts):
        # The labels are noise, so the model may be worse than a constant.
        ol.export(f"{tmp_path / name}@{summary['steps']}", tmp_path / f"{name}.onnx", format="onnx")
        session = onnxruntime.InferenceSession(tmp_path / f"{name}.onnx")
        (found,) = session.run(None, encode(session, rows))
        np.testing.assert_allclose(found[:, 0], expected, atol=1e-5, err_msg=name)
