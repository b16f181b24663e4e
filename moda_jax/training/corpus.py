"""The producer's labelled texts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa

from moda_jax.arrow import BATCH_BYTES, in_batches
from moda_jax.runtime.progress import track
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Bool, Float, Int, Shaped, UInt64
from moda_jax.study.matching import keys_of_texts
from moda_jax.study.rating import Rating
from moda_jax.study.variable import Variable
from moda_jax.text.cleaning import Tokenizer
from moda_jax.text.copies import text_keys
from moda_jax.text.tokens import Tokens, concatenate, tokenize

Result = TypeVar("Result")

FOLDS = 5
# Past this size, a domain's mean is known well enough that all count alike.
_FULL_WEIGHT_ROWS = 500
_TUNING_BYTES, _TUNING_ROWS = 80 << 20, 200_000


@dataclass(frozen=True)
class Corpus:
    """Labelled texts, with their values of a variable, and their domains as numbers from 0."""

    texts: pa.Array
    labels: Shaped[np.ndarray, " rows"]
    variable: Variable
    domains: Int[np.ndarray, " rows"]
    domain_names: tuple[str, ...]
    unlabelled: pa.Array = field(default_factory=lambda: pa.array([], pa.large_string()))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.variable.classes

    @property
    def is_rated(self) -> bool:
        return isinstance(self.variable, Rating)

    @property
    def targets(self) -> Int[np.ndarray, " rows"] | Float[np.ndarray, "rows 2"]:
        """The labels as a loss takes them: classes, or a rating's shares of its scale's ends."""
        return (
            self.variable.outcomes(self.labels).astype(np.float32) if self.is_rated else self.labels
        )

    @property
    def domain_sizes(self) -> Int[np.ndarray, " domains"]:
        return np.bincount(self.domains, minlength=len(self.domain_names))

    def tuning_rows(self, seed: int, row_bytes: float | None = None) -> Bool[np.ndarray, " rows"]:
        """All the rows or, of a large corpus, a sample with some of each domain and class."""
        rows = len(self.labels)
        size = min(_TUNING_ROWS, int(_TUNING_BYTES / (row_bytes or self.texts.nbytes / rows)))
        order = np.random.default_rng(seed).permutation(rows)
        chosen = np.zeros(rows, bool)
        chosen[order[:size]] = True
        kinds = (self.domains,) if self.is_rated else (self.domains, self.labels)
        for groups in kinds if size < rows else ():
            for group in np.flatnonzero(
                np.bincount(groups[chosen], minlength=groups.max() + 1) < FOLDS
            ):
                chosen[order[groups[order] == group][:FOLDS]] = True
        return chosen

    def only(self, rows: Bool[np.ndarray, " rows"]) -> Corpus:
        if rows.all():
            return self
        return replace(
            self,
            texts=self.texts.filter(rows),
            labels=self.labels[rows],
            domains=self.domains[rows],
        )

    def without(self, domain: int) -> Corpus:
        """The other domains' rows. Those with no label have no domain, and might be this one's."""
        rows, names = self.domains != domain, self.domain_names
        domains = self.domains[rows] - (self.domains[rows] > domain)
        others = names[:domain] + names[domain + 1 :]
        unlabelled = self.unlabelled[:0]
        return replace(self.only(rows), domains=domains, domain_names=others, unlabelled=unlabelled)

    @cached_property
    def keys(self) -> UInt64[np.ndarray, " rows"]:
        """A hash of each text, which its copies share."""
        return keys_of_texts(self.texts)

    def map_words(
        self,
        function: Callable[[Tokens], Result],
        tokenizer: Tokenizer,
        batch_bytes: int = BATCH_BYTES,
    ) -> list[Result]:
        """`function` of the words of each batch of texts, without holding all the words at once."""

        def read(texts: pa.Array) -> tuple[Result, np.ndarray | None]:
            tokens = tokenize(texts, tokenizer)
            return function(tokens), text_keys(tokens) if tokenizer == "web" else None

        batches = track(in_batches(self.texts, batch_bytes), "Reading texts", len(self.texts), len)
        results, keys = zip(*ordered_map(read, batches), strict=True)
        if tokenizer == "web":  # `keys` would otherwise split all the texts again.
            vars(self)["keys"] = np.concatenate(keys)
        return list(results)

    def label_counts(
        self, rows: np.ndarray | slice = slice(None)
    ) -> Shaped[np.ndarray, "domains classes"]:
        shape = len(self.domain_names), len(self.classes)
        counts = np.zeros(shape, float if self.is_rated else int)
        if self.is_rated:
            np.add.at(counts, self.domains[rows], self.targets[rows])
        else:
            np.add.at(counts, (self.domains[rows], self.labels[rows]), 1)
        return counts

    def balancing_weights(self) -> Float[np.ndarray, " rows"]:
        """Row weights under which no large domain drowns out the others."""
        return np.minimum(1, _FULL_WEIGHT_ROWS / self.domain_sizes)[self.domains]


def tokens_of(texts: pa.Array, tokenizer: Tokenizer) -> Tokens:
    return concatenate(
        list(ordered_map(lambda batch: tokenize(batch, tokenizer), in_batches(texts)))
    )


def texts_for_vectors(corpus: Corpus, seed: int) -> pa.Array:
    """The labelled and the unlabelled texts, or as many random ones as tuning takes."""
    parts = (corpus.texts, corpus.unlabelled)
    share = min(_TUNING_ROWS / sum(map(len, parts)), _TUNING_BYTES / sum(p.nbytes for p in parts))
    rng = np.random.default_rng(seed)
    return pa.concat_arrays([part.filter(rng.random(len(part)) < share) for part in parts])
