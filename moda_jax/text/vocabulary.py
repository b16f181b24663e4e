"""A list of terms, and how often each occurs in each document.

A term is a word (`good`), two adjacent words (`not good`), or a stem (`excel*`), which
stands for every word that starts so.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from moda_jax.arrow import pc
from moda_jax.shapes import Int
from moda_jax.text.ragged import Ragged, offsets_of
from moda_jax.text.tokens import Tokens

WORD, PAIR, STEM = range(3)

# Counting sorts this many words at a time, which keeps it inside the processor's cache.
_BLOCK_WORDS = 1 << 16


class Vocabulary:
    """Distinct terms, in the order of their columns."""

    def __init__(self, terms: pa.Array) -> None:
        self.terms = terms
        is_pair = pc.match_substring(terms, " ").to_numpy(zero_copy_only=False)
        is_stem = pc.ends_with(terms, "*").to_numpy(zero_copy_only=False)
        self.kinds: Int[np.ndarray, " terms"] = np.select([is_pair, is_stem], [PAIR, STEM], WORD)

        self._single_columns = _with_absent(np.flatnonzero(~is_pair))
        self._singles = terms.filter(~is_pair)
        stems = terms.filter(self.kinds == STEM)
        lengths = pc.utf8_length(stems).unique().to_pylist()
        self._stem_lengths = sorted((length - 1 for length in lengths), reverse=True)

        self._pair_columns = _with_absent(np.flatnonzero(is_pair))
        halves = pc.split_pattern(terms.filter(is_pair), " ", max_splits=1).values
        halves = halves.dictionary_encode()
        self._pair_words = halves.dictionary
        self._pair_keys = pa.array(self._keys_of_pairs(halves.indices.to_numpy())[::2])

    def __len__(self) -> int:
        return len(self.terms)

    def columns_of_words(self, words: pa.Array) -> Int[np.ndarray, " words"]:
        """Each word's column, or -1."""
        return self._single_columns[positions_in(words, self._singles)]

    def count(self, tokens: Tokens) -> csr_array:
        """A matrix of documents by terms, with each row's columns in order."""
        documents = tokens.documents
        columns_by_word = self._columns_of_forms(tokens.words)
        pair_columns = self._columns_of_pairs(tokens)

        # A key is a row and a column in 32 bits. An absent term's -1 sets all bits, and sorts last.
        bits = len(self).bit_length()
        absent = np.iinfo(np.uint32).max
        columns, counts, lengths = [], [], []
        for first, last in _blocks(documents, most_rows=1 << (32 - bits)):
            span = slice(documents.offsets[first], documents.offsets[last])
            row_keys = np.arange(last - first, dtype=np.uint32) << bits
            keys = np.vstack([columns_by_word.take(documents.values[span], 1), pair_columns[span]])
            keys = keys.view(np.uint32)
            keys |= np.repeat(row_keys, np.diff(documents.offsets[first : last + 1]))
            keys = np.append(keys, np.uint32(absent))
            keys.sort()
            run_ends = np.flatnonzero(keys[1:] != keys[:-1])
            distinct = keys[run_ends]
            columns.append((distinct & ((1 << bits) - 1)).view(np.int32))
            counts.append(np.diff(run_ends, prepend=-1).astype(np.float32))
            lengths.append(np.diff(np.searchsorted(distinct, row_keys), append=len(distinct)))

        offsets = offsets_of(np.concatenate(lengths))
        # SciPy widens the columns to the type of the offsets.
        offsets = offsets.astype(np.int32) if offsets[-1] < 2**31 else offsets
        matrix = (np.concatenate(counts), np.concatenate(columns), offsets)
        return csr_array(matrix, shape=(len(documents), len(self)))

    def longest_matches(self, words: pa.Array) -> Int[np.ndarray, " words"]:
        """Each word's own column, or else that of its longest stem, or -1."""
        columns = self._columns_of_forms(words)
        return columns[(columns >= 0).argmax(0), np.arange(len(words))]

    def count_longest(self, tokens: Tokens) -> csr_array:
        """As `count`, but as a dictionary is read: a word counts only in its longest term.

        Of two pairs that overlap, the earlier one wins.
        """
        documents, pairs = tokens.documents, self._columns_of_pairs(tokens)
        places = np.arange(len(pairs))
        since_no_pair = places - np.maximum.accumulate(np.where(pairs < 0, places, -1))
        starts_pair = since_no_pair % 2 == 1
        columns = np.where(starts_pair, pairs, self.longest_matches(tokens.words)[documents.values])
        columns[1:][starts_pair[:-1]] = -1
        found = Ragged(columns, documents.offsets).keep(columns >= 0)
        ones = np.ones(len(found.values), np.float32)
        counts = csr_array((ones, found.values, found.offsets), (len(documents), len(self)))
        counts.sum_duplicates()
        return counts

    def _columns_of_forms(self, words: pa.Array) -> Int[np.ndarray, "forms words"]:
        """The columns of the words, and then of their stems from the longest down, or -1."""
        forms = [words, *(stems_of(words, length) for length in self._stem_lengths)]
        return self.columns_of_words(pa.concat_arrays(forms)).reshape(len(forms), -1)

    def _columns_of_pairs(self, tokens: Tokens) -> Int[np.ndarray, " total"]:
        """The column of the pair that each word starts, or -1."""
        documents = tokens.documents
        columns = np.full(len(documents.values) + 1, -1, np.int32)
        if len(self._pair_keys):
            numbers = positions_in(tokens.words, self._pair_words)[documents.values]
            found = positions_in(pa.array(self._keys_of_pairs(numbers)), self._pair_keys)
            columns[: len(found)] = self._pair_columns[found]
            columns[documents.offsets - 1] = -1  # No pair spans two documents.
        return columns[:-1]

    def _keys_of_pairs(self, numbers: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n-1"]:
        # The radix leaves room for -1, the number of a word that is in no pair.
        return numbers[:-1] * np.int64(len(self._pair_words) + 1) + numbers[1:]


def stems_of(words: pa.Array, length: int) -> pa.Array:
    """Each word's stem of that many characters, or null if the word is shorter."""
    stems = pc.binary_join_element_wise(pc.utf8_slice_codeunits(words, 0, length), "*", "")
    return pc.if_else(pc.greater_equal(pc.utf8_length(words), length), stems, None)


def positions_in(values: pa.Array, known: pa.Array) -> Int[np.ndarray, " values"]:
    """Where each value is in `known`, or -1."""
    return pc.index_in(values, known).fill_null(-1).to_numpy()


def _with_absent(columns: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n+1"]:
    """Make position -1 look up column -1."""
    return np.pad(columns, (0, 1), constant_values=-1).astype(np.int32)


def _blocks(documents: Ragged, most_rows: int) -> Iterator[tuple[int, int]]:
    by_words = np.searchsorted(documents.offsets, range(0, len(documents.values), _BLOCK_WORDS))
    starts = np.union1d(by_words, range(0, max(len(documents), 1), most_rows)).astype(int)
    return pairwise([*starts.tolist(), len(documents)])
