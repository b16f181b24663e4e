"""A corpus as word numbers, with a generic vector for each word that has one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, warn
from moda_jax.io.files import PathLike
from moda_jax.shapes import Bool, Float, Int
from moda_jax.text.copies import first_copies, text_keys
from moda_jax.text.ragged import Ragged
from moda_jax.training.corpus import tokens_of
from moda_jax.training.vectors.generic import generic_vectors, table_for


class EmbeddedCorpus(NamedTuple):
    """`rows` says which text each document is. `generic` is zero for a word that is not `known`."""

    words: pa.Array
    documents: Ragged
    rows: Int[np.ndarray, " documents"]
    generic: Float[np.ndarray, "words width"]
    known: Bool[np.ndarray, " words"]


def embedded_corpus(
    texts: pa.Array, source: PathLike, seed: int, generic_words: int = 0
) -> EmbeddedCorpus:
    """Keep one copy of each text that has words, and add the source's first `generic_words`."""
    tokens = tokens_of(texts, "web")
    # The copy is a random one. The first would favour the group at the top of a sorted table.
    order = np.random.default_rng(seed).permutation(np.flatnonzero(tokens.documents.lengths))
    if not len(order):
        raise ModaError("The texts hold no words. Check --data and --text_column.")
    rows = np.sort(order[first_copies(text_keys(tokens)[order])])
    documents = tokens.documents.take(rows)

    found = generic_vectors(source, tokens.words, generic_words)
    added = found.words.filter(pc.invert(pc.is_in(found.words, tokens.words)))
    words = pa.concat_arrays([tokens.words, added])
    generic, known = table_for(words, found)
    check_coverage(known[documents.values], source)
    return EmbeddedCorpus(words, documents, rows, generic, known)


def check_coverage(known: Bool[np.ndarray, " running_words"], source: PathLike) -> None:
    if not known.any():
        raise ModaError(f"{source} has no word of the texts. Give --vectors in their language.")
    if (covered := known.mean()) < 0.5:
        warn(f"Only {covered:.0%} of the running words have a vector. Check --vectors' language.")


def word_counts(documents: Ragged, words: int) -> csr_array:
    """A matrix of documents by words."""
    entries = (np.ones(len(documents.values), np.float32), documents.values, documents.offsets)
    counts = csr_array(entries, shape=(len(documents), words), copy=True)
    counts.sum_duplicates()
    return counts
