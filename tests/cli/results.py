"""Reads what `predict` and `embeddings` write, and what they should have written."""

import io

import numpy as np
import pandas as pd
import xxhash
from harness import stored_values


def read_tsv(source, texts=()):
    """From a path, or from what was printed. The columns `texts` stay as they are written."""
    source = io.StringIO(source) if isinstance(source, str) else source
    options = {"keep_default_na": False, "na_values": ["nan"]}
    return pd.read_csv(source, sep="\t", dtype=dict.fromkeys(texts, str), **options)


def floats(table):
    return np.asarray(table, np.float64).astype(np.float32)


def key_of(feature, text):
    return xxhash.xxh3_64_intdigest(text.encode(), xxhash.xxh3_64_intdigest(feature.encode()))


def weights_of(out):
    """Each dense parameter by its name, and each row by its table and key."""
    return {
        value.variable if value.key is None else (value.variable, value.key): floats(value.weights)
        for value in stored_values(out)
    }
