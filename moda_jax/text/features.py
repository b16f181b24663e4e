"""Weighted bag-of-words features."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from moda_jax.shapes import Float, Int
from moda_jax.text.cleaning import Tokenizer
from moda_jax.text.copies import copied_words, first_copies, text_keys
from moda_jax.text.grams import lacks_spaces
from moda_jax.text.selection import (
    LONGEST_WORD,
    MIN_DOCUMENTS,
    candidate_terms,
    document_frequencies,
    is_excluded,
    is_or_holds,
)
from moda_jax.text.tokens import Tokens
from moda_jax.text.vocabulary import Vocabulary, positions_in

# Pairs and stems repeat part of what the words say, so they count less. N-grams count alike.
_WEIGHT_OF_KIND = np.array([1.0, 0.7, 0.6])
# Brings a document's features to a length near 1, the scale that penalties are stated on.
_TYPICAL_NORM = 7.0


@dataclass(frozen=True)
class TextRules:
    """How texts become features.

    With `binary`, a term is 1 if it is present. With `tfidf` it is `1 + log(count)`, times
    its inverse document frequency, over the square root of the document's length in words.
    Unlike the usual L2 norm, that length does not depend on the vocabulary, so terms can be
    added and dropped without changing any other feature. `longest` is `binary` for a lexicon,
    where a word counts only in the longest term that matches it.
    """

    tokenizer: Tokenizer
    weighting: Literal["binary", "longest", "tfidf"]
    pairs: bool
    stem_lengths: tuple[int, ...]
    max_terms: int

    def __post_init__(self) -> None:
        lengths = self.stem_lengths
        if not 0 < self.max_terms < 2**31 or not all(0 < n <= LONGEST_WORD for n in lengths):
            raise ValueError("its text rules are out of range")
        if len({*lengths}) < len(lengths):
            raise ValueError("its text rules repeat a length of stem")

    def suited_to(self, texts: pa.Array) -> TextRules:
        """These rules, with character n-grams if the texts are in a script without spaces."""
        if self.tokenizer != "web" or not lacks_spaces(texts):
            return self
        return replace(self, tokenizer="grams", stem_lengths=(1, 2, *self.stem_lengths))


WORDS_AND_PAIRS = TextRules("web", "tfidf", pairs=True, stem_lengths=(4, 5), max_terms=500_000)


@dataclass(frozen=True)
class Featuriser:
    rules: TextRules
    vocabulary: Vocabulary
    term_weights: Float[np.ndarray, " terms"]

    def features(self, tokens: Tokens) -> csr_array:
        count = Vocabulary.count_longest if self.rules.weighting == "longest" else Vocabulary.count
        return _weigh(count(self.vocabulary, tokens), tokens, self.rules, self.term_weights)

    def select(self, columns: Int[np.ndarray, " kept"]) -> Featuriser:
        vocabulary = Vocabulary(self.vocabulary.terms.take(columns))
        return Featuriser(self.rules, vocabulary, self.term_weights[columns])

    def extended(self, other: Featuriser) -> tuple[Featuriser, Int[np.ndarray, " other_terms"]]:
        """Append the terms that only `other` has, and give the column of each of its terms."""
        # Only the second list is hashed, and `other` is by far the shorter.
        in_other = positions_in(self.vocabulary.terms, other.vocabulary.terms)
        columns = np.full(len(other.vocabulary), -1)
        columns[in_other[in_other >= 0]] = np.flatnonzero(in_other >= 0)
        new = columns < 0
        if not new.any():
            return self, columns
        columns[new] = len(self.vocabulary) + np.arange(new.sum())
        terms = pa.concat_arrays([self.vocabulary.terms, other.vocabulary.terms.filter(new)])
        weights = np.concatenate([self.term_weights, other.term_weights[new]])
        return Featuriser(self.rules, Vocabulary(terms), weights), columns


def learn_featuriser(
    tokens: Tokens,
    rules: TextRules,
    excluded: Sequence[str] = (),
) -> tuple[Featuriser, csr_array]:
    """Choose and weigh the terms of a corpus, and give its features too."""
    with ThreadPoolExecutor(1) as pool:  # Copies are found while the terms are counted.
        copies = pool.submit(_copies_in, tokens)
        terms = candidate_terms(tokens, pairs=rules.pairs, stem_lengths=rules.stem_lengths)
        if len(excluded):
            terms = terms.filter(~is_excluded(terms, excluded, rules.tokenizer))
        candidates = Vocabulary(terms[: 4 * rules.max_terms])
        distinct, copied = copies.result()
        copied_counts = pool.submit(candidates.count, copied)
        counts = candidates.count(tokens)

    frequencies, sources = document_frequencies(counts, distinct, copied_counts.result())
    # A quoted word must not get in as half of a pair, beside "RT" or "!".
    is_rare = sources < MIN_DOCUMENTS
    is_rare |= is_or_holds(candidates.terms, candidates.terms.filter(is_rare))
    kept = np.flatnonzero(~is_rare)[: rules.max_terms]
    weights = np.ones(len(candidates), np.float32)
    if rules.weighting == "tfidf":
        rarity = 1 + np.log((1 + len(distinct)) / (1 + frequencies))
        of_kind = 1 if rules.tokenizer == "grams" else _WEIGHT_OF_KIND[candidates.kinds]
        weights *= rarity * of_kind / _TYPICAL_NORM
    featuriser = Featuriser(rules, candidates, weights).select(kept)
    return featuriser, _weigh(counts[:, kept], tokens, rules, featuriser.term_weights)


def _copies_in(tokens: Tokens) -> tuple[Int[np.ndarray, " distinct"], Tokens]:
    """The first row of each different text, and the words that copies and quotations repeat."""
    distinct = first_copies(text_keys(tokens))
    return distinct, Tokens(tokens.words, tokens.documents.keep(copied_words(tokens, distinct)))


def _weigh(
    counts: csr_array, tokens: Tokens, rules: TextRules, term_weights: Float[np.ndarray, " terms"]
) -> csr_array:
    """Turn counts into features, in place."""
    values = counts.data
    if rules.weighting != "tfidf":
        values[:] = term_weights[counts.indices]
        return counts
    np.log(values, out=values)
    values += 1
    values *= term_weights[counts.indices]
    shrink = (tokens.documents.lengths + 1).astype(np.float32) ** -0.5
    values *= np.repeat(shrink, np.diff(counts.indptr))
    return counts
