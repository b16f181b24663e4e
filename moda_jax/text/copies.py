"""When two texts count as the same text."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.shapes import Int, UInt64
from moda_jax.text.hashing import word_hashes
from moda_jax.text.ragged import Ragged
from moda_jax.text.tokens import Tokens

# A retweet's mark, emoticons, emoji, "!" and "?". Links and handles are never words.
_DECORATION = r"^(?:rt|via|[:;=<].*|[!?\p{So}])$"


def text_keys(tokens: Tokens) -> UInt64[np.ndarray, " rows"]:
    """A hash of each text, which its copies share.

    Copies have the same words in any order. They may differ in case, punctuation, emoji, a link,
    a handle or a retweet's mark.
    """
    hashes, documents = word_hashes(tokens.words), tokens.documents
    plain = np.where(pc.match_substring_regex(tokens.words, _DECORATION), 0, hashes)
    keys = Ragged(plain[documents.values], documents.offsets).sums()
    if not keys.all():  # A text of nothing but emoji is told apart by them.
        wordless = documents.take(np.flatnonzero(keys == 0))
        keys[keys == 0] = Ragged(hashes[wordless.values], wordless.offsets).sums()
    return keys


def copy_groups(keys: UInt64[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Number the distinct keys from 0, in the order in which they first appear."""
    return pa.array(keys).dictionary_encode().indices.to_numpy()


def first_copies(keys: UInt64[np.ndarray, " rows"]) -> Int[np.ndarray, " distinct"]:
    """The first row with each key, in the order of the rows."""
    return np.sort(np.unique(keys, return_index=True)[1])
