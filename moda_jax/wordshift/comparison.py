"""Two groups of texts and their shuffles: what every score of word shift starts from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from moda_jax.shapes import Bool, Int
from moda_jax.stats.shuffling import shuffled_splits
from moda_jax.training.vectors.corpus import EmbeddedCorpus

# Splits are widened to numbers this many cells at a time.
_CELLS_AT_ONCE = 1 << 24


class Comparison(NamedTuple):
    """A unit is all that one author wrote in one group, or one text if it has no author.

    Attributes:
        units: Each document's unit.
        splits: Whether a unit is in the second group: first in truth, then in each shuffle.
        words: The words that enough units use, whichever their groups.
        users: How many units use each of them.
        tested: Whether both groups of a split have enough of those units.
    """

    corpus: EmbeddedCorpus
    units: Int[np.ndarray, " documents"]
    splits: Bool[np.ndarray, "units splits"]
    words: Int[np.ndarray, " compared"]
    users: Int[np.ndarray, " compared"]
    tested: Bool[np.ndarray, "compared splits"]


def compare(
    corpus: EmbeddedCorpus,
    in_second: Bool[np.ndarray, " documents"],
    authors: Int[np.ndarray, " documents"],
    *,
    min_count: int,
    shuffles: int,
    seed: int,
) -> Comparison:
    keys, units = np.unique(2 * authors + in_second, return_inverse=True)
    # A stream of its own: a user's random split may well have come from this very seed.
    rng = np.random.default_rng(seed).spawn(1)[0]
    splits = shuffled_splits(keys % 2 == 1, keys // 2, shuffles, rng)

    documents = corpus.documents
    cells = documents.values, np.repeat(units, documents.lengths)
    used = csr_array((np.ones(len(documents.values), bool), cells), (len(corpus.words), len(keys)))
    users = np.diff(used.indptr)
    words = np.flatnonzero(users >= 2 * min_count)
    used, users = used[words].astype(np.float32), users[words]

    parts = np.array_split(splits, 1 + splits.size // _CELLS_AT_ONCE, axis=1)
    in_second_group = np.hstack([used @ part.astype(np.float32) for part in parts])
    tested = np.minimum(in_second_group, users[:, None] - in_second_group) >= min_count
    return Comparison(corpus, units, splits, words, users, tested)
