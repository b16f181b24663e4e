"""The producer's training rows, and how they are split for validation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa
    from jaxtyping import Bool, Float, Int

FOLDS = 5
# A smaller domain is too little to be trained on alone, or to judge a setting by.
_SMALLEST_USEFUL_DOMAIN = 30
# Past this size, a domain's mean is known well enough that all count alike.
_FULL_WEIGHT_ROWS = 500


@dataclass(frozen=True)
class Corpus:
    texts: pa.Array
    labels: Int[np.ndarray, " rows"]
    classes: tuple[str, ...]
    domains: Int[np.ndarray, " rows"]
    domain_names: tuple[str, ...]

    @property
    def domain_sizes(self) -> Int[np.ndarray, " domains"]:
        return np.bincount(self.domains, minlength=len(self.domain_names))

    def label_counts(
        self, rows: np.ndarray | slice = slice(None)
    ) -> Int[np.ndarray, "domains classes"]:
        counts = np.zeros((len(self.domain_names), len(self.classes)), int)
        np.add.at(counts, (self.domains[rows], self.labels[rows]), 1)
        return counts

    def balancing_weights(self) -> Float[np.ndarray, " rows"]:
        """Row weights under which no large domain drowns out the others."""
        return np.minimum(1, _FULL_WEIGHT_ROWS / self.domain_sizes)[self.domains]


@dataclass(frozen=True, eq=False)
class Split:
    train: Bool[np.ndarray, " rows"]
    held_out: Bool[np.ndarray, " rows"]


def split_by_row(duplicate_groups: Int[np.ndarray, " rows"], seed: int) -> list[Split]:
    """Random folds that keep copies of a text together."""
    order = np.random.default_rng(seed).permutation(duplicate_groups.max() + 1)
    return _splits(order[duplicate_groups] % FOLDS, duplicate_groups)


def split_by_domain(corpus: Corpus, duplicate_groups: Int[np.ndarray, " rows"]) -> list[Split]:
    """Folds of whole domains, of like size. There are none unless two domains are large enough."""
    sizes = corpus.domain_sizes
    folds = min(FOLDS, int((sizes >= _SMALLEST_USEFUL_DOMAIN).sum()))
    if folds < 2:
        return []
    fold_of_domain, load = np.zeros_like(sizes), np.zeros(folds)
    for domain in np.argsort(-sizes, kind="stable"):
        fold_of_domain[domain] = load.argmin()
        load[load.argmin()] += sizes[domain]
    splits = _splits(fold_of_domain[corpus.domains], duplicate_groups)
    return splits if len(splits) == folds else []


def _splits(folds: np.ndarray, duplicate_groups: np.ndarray) -> list[Split]:
    """No copy of a held-out text is trained on."""
    held_out = (folds == fold for fold in np.unique(folds))
    splits = (Split(~np.isin(duplicate_groups, duplicate_groups[rows]), rows) for rows in held_out)
    return [split for split in splits if split.train.any()]
