"""Knowing a row by its content, whatever its place in the table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.arrow import in_batches
from moda_jax.io.tables.columns import texts_of
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import UInt64
from moda_jax.text.copies import text_keys
from moda_jax.text.tokens import tokenize


def keys_of_texts(texts: pa.Array) -> UInt64[np.ndarray, " rows"]:
    """A hash of each text, which its copies share. See `text_keys`."""
    keys = ordered_map(lambda batch: text_keys(tokenize(batch, "unicode")), in_batches(texts))
    return np.concatenate(list(keys))


def keys_of_rows(table: pa.Table, text_columns: Sequence[str]) -> UInt64[np.ndarray, " rows"]:
    return np.concatenate([keys_of_texts(texts_of(b, text_columns)) for b in in_batches(table)])
