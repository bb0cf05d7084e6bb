"""Writes the same rows in each format, with none of the readers' code."""

import csv
import ctypes
import gzip
import io
import struct

import pytest
from harness import click_rows

COLUMNS = ["y", "n", "user", "item", "tags"]


def typed_rows(count, seed=1):
    """The click rows, with gaps, fractions, accents and a list."""
    rows = []
    for i, line in enumerate(click_rows(count, seed)):
        y, n, user, item, tags = line.split(",")
        number = None if i % 7 == 3 else int(n) * 7 / 10 + (1200 if i % 11 == 5 else 0)
        rows.append(
            {
                "y": int(y),
                "n": number and round(number, 1),
                "user": None if i % 13 == 4 else int(user),
                "item": f"café{item}",
                "tags": tags.split("|") if tags else [],
            }
        )
    return rows


def values_of(cell):
    return cell if isinstance(cell, list) else [] if cell is None else [cell]


def table_of(rows):
    """The header and the rows, as cells of text."""
    return [COLUMNS] + [["|".join(map(str, values_of(row[c]))) for c in COLUMNS] for row in rows]


def delimited(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(table)
    return text.getvalue()


def as_csv(rows):
    return delimited(table_of(rows)).encode()


def in_two(compress, data):
    return compress(data[: len(data) // 3]) + compress(data[len(data) // 3 :])


def as_gzip(rows):
    return in_two(lambda data: gzip.compress(data, mtime=0), as_csv(rows))


def zstd(data):
    compress = ctypes.CDLL("libzstd.so.1").ZSTD_compress
    compress.restype = size = ctypes.c_size_t
    out = ctypes.create_string_buffer(2 * len(data) + 100)
    written = compress(out, size(len(out)), data, size(len(data)), 1)
    assert written <= len(out)
    return out.raw[:written]


def as_zstd(rows):
    return in_two(zstd, as_csv(rows))


def as_slots(rows):
    lines = (" ".join(f"{c}:{value}" for c in row for value in values_of(row[c])) for row in rows)
    return "".join(line + "\n" for line in lines).encode()


def as_parquet(rows):
    arrow = pytest.importorskip("pyarrow", reason="the GPU bundle has no pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    out = io.BytesIO()
    parquet.write_table(arrow.Table.from_pylist(rows), out, row_group_size=700)
    return out.getvalue()


def crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    return crc


CRC32C = [crc_of_byte(byte) for byte in range(256)]


def with_checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ CRC32C[(crc ^ byte) & 0xFF]
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def tf_values(values):
    if isinstance(values[0], str):
        return field(1, b"".join(field(1, value.encode()) for value in values))
    if isinstance(values[0], float):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, b"".join(varint(value % 2**64) for value in values)))


def as_tfrecord(rows):
    frames = []
    for row in rows:
        features = (
            field(1, field(1, name.encode()) + field(2, tf_values(values)))
            for name, cell in row.items()
            if (values := values_of(cell))
        )
        example = field(1, b"".join(features))
        frames += [with_checksum(struct.pack("<Q", len(example))), with_checksum(example)]
    return b"".join(frames)


WRITERS = {
    "csv": as_csv,
    "gzip": as_gzip,
    "zstd": as_zstd,
    "parquet": as_parquet,
    "tfrecord": as_tfrecord,
    "slots": as_slots,
}


def save(job, name, data):
    """Beside the job file. Names have no ending, as formats are known by content."""
    path = job.file.with_name(name)
    path.write_bytes(data)
    return path


def reading(*paths):
    """The settings of a job that trains on these files, and scores none."""
    return {"data__train": f"[{', '.join(map(str, paths))}]", "data__eval": "[]"}
