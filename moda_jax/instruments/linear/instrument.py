"""A linear model over terms: one that Moda trained, or somebody's lexicon."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.instruments.base import Anchor, Description, Instrument, Lexicon, Reading
from moda_jax.io.bundle_folder import Stored
from moda_jax.shapes import Float, Int
from moda_jax.text.features import Featuriser, TextRules, learn_featuriser
from moda_jax.text.ragged import Ragged
from moda_jax.text.tokens import Tokens, tokenize
from moda_jax.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class _Settings:
    text_rules: TextRules
    anchor: Anchor | None


@dataclass(frozen=True, eq=False)
class Linear(Instrument):
    """`weights` covers the first terms. Any others came from a consumer's labelled texts."""

    kind: ClassVar[str] = "linear"
    feature_kind = "terms"

    featuriser: Featuriser
    weights: Float[np.ndarray, "source_terms heads classes"]
    intercepts: Float[np.ndarray, "heads classes"]
    anchor: Anchor | None

    @classmethod
    def untrained(cls, rules: TextRules) -> Self:
        """No terms and no classes: it only gains the terms of a consumer's labelled texts."""
        featuriser = Featuriser(
            rules, Vocabulary(pa.array([], pa.string())), np.zeros(0, np.float32)
        )
        return cls(featuriser, np.zeros((0, 1, 0), np.float32), np.zeros((1, 0), np.float32), None)

    @property
    def shape(self) -> tuple[int, int, int]:
        return (len(self.featuriser.vocabulary), *self.intercepts.shape)

    def description(self) -> Description:
        return Description({}, ("terms",))

    def read(self, inputs: pa.Array) -> Reading:
        tokens = tokenize(inputs, self.featuriser.rules.tokenizer)
        features = self.featuriser.features(tokens)
        weights = self._all_weights.reshape(self.shape[0], self.intercepts.size)
        scores = (features @ weights).reshape(len(inputs), *self.intercepts.shape)
        familiarity = partial(self._familiarity, tokens, scores)
        words = tokens if self.featuriser.rules.tokenizer in ("web", "unicode") else None
        lengths = tokens.documents.lengths
        return Reading(scores + self.intercepts, features, familiarity, lengths, words)

    def specialised(
        self, inputs: pa.Array, excluded_terms: Sequence[str]
    ) -> tuple[Self, Int[np.ndarray, " usable"]]:
        source = self.featuriser
        if len(self.weights) < len(source.vocabulary):
            source = source.select(np.arange(len(self.weights)))
        tokens = tokenize(inputs, source.rules.tokenizer)
        learned = learn_featuriser(tokens, source.rules, excluded_terms)[0]
        if source.rules.weighting == "longest":
            # A new word would hide the stem that scores it now, so the stem stands in for it.
            words, known = learned.vocabulary.terms, source.vocabulary
            matches = known.longest_matches(words)
            terms = pc.coalesce(known.terms.take(pa.array(matches, mask=matches < 0)), words)
            distinct = Vocabulary(terms.unique())
            learned = Featuriser(source.rules, distinct, np.ones(len(distinct), np.float32))
        featuriser, usable = source.extended(learned)
        return replace(self, featuriser=featuriser), usable

    def lexicon(self) -> Lexicon:
        values = self.featuriser.term_weights
        scores = values[:, None, None] * self._all_weights
        additive = self.featuriser.rules.weighting != "longest"
        return Lexicon(self.featuriser.vocabulary.terms, values, scores, additive)

    def stored(self) -> Stored:
        arrays = {
            "term_weights": self.featuriser.term_weights,
            "weights": self.weights,
            "intercepts": self.intercepts,
        }
        settings = msgspec.to_builtins(_Settings(self.featuriser.rules, self.anchor))
        return Stored(settings, arrays, self.featuriser.vocabulary.terms)

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        settings = msgspec.convert(stored.metadata, _Settings)
        values, weights, intercepts = map(
            stored.arrays.__getitem__, ("term_weights", "weights", "intercepts")
        )
        if (
            values.shape != (len(stored.terms),)
            or weights.ndim != 3
            or weights.shape[1:] != intercepts.shape
            or len(weights) > len(values)
        ):
            raise ValueError("the arrays do not fit the vocabulary")
        featuriser = Featuriser(settings.text_rules, Vocabulary(stored.terms), values)
        return cls(featuriser, weights, intercepts, settings.anchor)

    @cached_property
    def _all_weights(self) -> Float[np.ndarray, "terms heads classes"]:
        added = self.shape[0] - len(self.weights)
        return np.pad(self.weights, ((0, added), (0, 0), (0, 0))) if added else self.weights

    def _familiarity(self, tokens: Tokens, sums: np.ndarray) -> Float[np.ndarray, " rows"]:
        """The share of a row's words that the producer saw; for a lexicon, whether any scored."""
        if self.anchor is None:
            return np.asarray(sums.any((1, 2)), np.float32)
        documents = tokens.documents
        columns = self.featuriser.vocabulary.columns_of_words(tokens.words)
        known = ((columns >= 0) & (columns < len(self.weights))).astype(np.float32)
        return Ragged(known[documents.values], documents.offsets).means()
