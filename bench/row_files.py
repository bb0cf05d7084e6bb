"""Files of Criteo-shaped rows, in the formats that readers.py measures."""

import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from click_log import FIELDS, FILE_ROWS, KEY_COUNTS, NUMBERS, as_text, draw
from pyarrow import csv, parquet

SCHEMA = pa.schema(
    [("label", pa.int32())]
    + [(f"i{i + 1}", pa.int32()) for i in range(NUMBERS)]
    + [(f"c{i + 1}", pa.string()) for i in range(FIELDS)]
)
# As pyarrow cuts them by default.
GROUP_ROWS = 1 << 20


def criteo_text(rows: int) -> bytes:
    rng = np.random.default_rng(1)
    key_weights = rng.standard_normal(KEY_COUNTS.sum(), np.float32)
    counts = [min(FILE_ROWS, rows - first) for first in range(0, rows, FILE_ROWS)]
    return b"".join(as_text(*draw(rng, count, key_weights)).tobytes() for count in counts)


def read_text(source: Any) -> Any:
    """pyarrow's table, read on the calling thread."""
    return csv.read_csv(
        source,
        csv.ReadOptions(use_threads=False, column_names=SCHEMA.names),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=SCHEMA),
    )


def read_parquet(path: Path) -> Any:
    """pyarrow's table, read on the calling thread."""
    return parquet.ParquetFile(path).read(use_threads=False)


def write_text(path: Path, text: bytes, copies: int) -> None:
    with path.open("wb") as file:
        file.writelines([text] * copies)


def write_gzip(path: Path, text: bytes, copies: int) -> None:
    """One member. After a full flush nothing refers back, so the text is compressed only once."""
    packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    packed = packer.compress(text) + packer.flush(zlib.Z_FULL_FLUSH)
    checksum = 0
    with path.open("wb") as file:
        file.write(b"\x1f\x8b\x08" + bytes(7))
        for _ in range(copies):
            file.write(packed)
            checksum = zlib.crc32(text, checksum)
        file.write(packer.flush() + struct.pack("<II", checksum, len(text) * copies % 2**32))


def write_parquet(path: Path, text: bytes, copies: int) -> None:
    table = pa.concat_tables([read_text(pa.BufferReader(text))] * copies)
    parquet.write_table(table, path, row_group_size=GROUP_ROWS)


WRITERS: dict[str, Callable[[Path, bytes, int], None]] = {
    "text": write_text,
    "gzip": write_gzip,
    "parquet": write_parquet,
}
