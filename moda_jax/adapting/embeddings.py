"""What a stack takes from an encoder beside the labelled rows' features."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from moda_jax.arrow import in_batches, take_rows
from moda_jax.instruments.base import Block, Instrument
from moda_jax.io.tables.columns import texts_of
from moda_jax.runtime.progress import track
from moda_jax.shapes import Float
from moda_jax.stats.neighbours import smoothing
from moda_jax.study.matching import keys_of_rows
from moda_jax.text.hashing import mixed

_TEXTS_TO_SMOOTH_ON = 4000


def smoothings_for(
    instrument: Instrument, table: pa.Table, text_columns: Sequence[str], seed: int
) -> dict[int, Float[np.ndarray, "width width"]]:
    """A `smoothing` for each block that is an embedding, from random texts of the table.

    They are picked by their hashes, so the table's order changes nothing. A network remembers what
    it has read, so the table's own pass does not read them again.
    """
    blocks = {n: block for n, block in enumerate(instrument.blocks) if block.kind == "embedding"}
    if not blocks:
        return {}
    _, rows = np.unique(
        mixed(keys_of_rows(table, text_columns) + np.uint64(seed)), return_index=True
    )
    texts, found = texts_of(take_rows(table, rows[:_TEXTS_TO_SMOOTH_ON]), text_columns), {}
    for number, block in blocks.items():
        batches = in_batches(texts, block.source.batching.batch_bytes)
        batches = track(batches, "Reading texts", len(texts), len)
        embeddings = np.vstack([embedded(block, batch) for batch in batches])
        found[number] = _smoothing(embeddings.astype(np.float32).tobytes(), block.width)
    return found


@lru_cache(maxsize=2)
def _smoothing(embeddings: bytes, width: int) -> Float[np.ndarray, "width width"]:
    """Rounds adapt to the same texts again and again, and this takes longer than all the rest."""
    return smoothing(np.frombuffer(embeddings, np.float32).reshape(-1, width))


def embedded(block: Block, texts: pa.Array) -> Float[np.ndarray, "texts width"]:
    return np.asarray(block.source.read(texts).features)[:, -block.width :]
