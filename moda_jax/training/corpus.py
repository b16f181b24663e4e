"""The producer's labelled texts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from moda_jax.arrow import in_batches
from moda_jax.io.tables.frames import LabelType
from moda_jax.runtime.threads import ordered_map
from moda_jax.text.cleaning import Tokenizer
from moda_jax.text.tokens import Tokens, concatenate, tokenize

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

FOLDS = 5
# Past this size, a domain's mean is known well enough that all count alike.
_FULL_WEIGHT_ROWS = 500
_TUNING_BYTES, _TUNING_ROWS = 80 << 20, 200_000


@dataclass(frozen=True)
class Corpus:
    texts: pa.Array
    labels: Int[np.ndarray, " rows"]
    classes: tuple[str, ...]
    domains: Int[np.ndarray, " rows"]
    domain_names: tuple[str, ...]
    unlabelled: pa.Array = field(default_factory=lambda: pa.array([], pa.large_string()))
    label_type: LabelType = "text"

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
        for groups in (self.domains, self.labels) if size < rows else ():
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
        return Corpus(self.texts.filter(rows), self.labels[rows], self.classes, domains, others)

    def duplicate_groups(self) -> Int[np.ndarray, " rows"]:
        """As `Tokens.duplicate_groups`, without holding the words of all the texts at once."""
        keys = ordered_map(
            lambda batch: tokenize(batch, "unicode").duplicate_keys(), in_batches(self.texts)
        )
        return pa.array(np.concatenate(list(keys))).dictionary_encode().indices.to_numpy()

    def label_counts(
        self, rows: np.ndarray | slice = slice(None)
    ) -> Int[np.ndarray, "domains classes"]:
        counts = np.zeros((len(self.domain_names), len(self.classes)), int)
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
