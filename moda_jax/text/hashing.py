"""Hashes of many words at once. Bundles record texts by them, so they must never change."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.shapes import UInt64
from moda_jax.text.ragged import Ragged, offsets_of


def mixed(values: UInt64[np.ndarray, "*shape"]) -> UInt64[np.ndarray, "*shape"]:
    """Scramble integers, by the output function of SplitMix64 (Steele et al. 2014).

    >>> hex(mixed(np.zeros(1, np.uint64))[0])
    '0xe220a8397b1dcdaf'
    """
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def word_hashes(words: pa.Array) -> UInt64[np.ndarray, " words"]:
    """A hash of each word's bytes, which is the same in any batch and on any machine."""
    content = pc.binary_join(pa.ListArray.from_arrays([0, len(words)], words), "")[0].as_buffer()
    lengths = pc.binary_length(words).to_numpy()
    offsets = offsets_of(lengths)
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    codes = (places << 8 | np.frombuffer(content, np.uint8)).view(np.uint64)
    return mixed(Ragged(mixed(codes), offsets).sums())
