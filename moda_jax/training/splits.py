"""How the producer's rows are split for validation. Copies of a text stay on one side.

Throughout, `copies` gives each row a number that the copies of its text share.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from moda_jax.shapes import Bool, Int
from moda_jax.training.corpus import FOLDS, Corpus

# A smaller domain is too little to be trained on alone, or to judge a setting by.
_SMALLEST_USEFUL_DOMAIN = 30

_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.1, 2000


@dataclass(frozen=True, eq=False)
class Split:
    train: Bool[np.ndarray, " rows"]
    held_out: Bool[np.ndarray, " rows"]

    @staticmethod
    def whole(rows: int) -> Split:
        return Split(np.ones(rows, bool), np.zeros(rows, bool))


def validation_split(copies: Int[np.ndarray, " rows"], seed: int) -> Split:
    """One random split, for models that are too slow to train for each fold."""
    groups = copies.max() + 1
    count = np.clip(round(_VALIDATION_SHARE * groups), 1, _MOST_VALIDATION_ROWS)
    held_out = np.random.default_rng(seed).permutation(groups)[copies] < count
    return Split(~held_out, held_out)


def split_by_row(copies: Int[np.ndarray, " rows"], seed: int) -> list[Split]:
    """Random folds that keep copies of a text together."""
    order = np.random.default_rng(seed).permutation(copies.max() + 1)
    return _splits(order[copies] % FOLDS, copies)


def split_by_domain(corpus: Corpus, copies: Int[np.ndarray, " rows"]) -> list[Split]:
    """Folds of whole domains, of like size. There are none unless two domains are large enough."""
    sizes = corpus.domain_sizes
    folds = min(FOLDS, int((sizes >= _SMALLEST_USEFUL_DOMAIN).sum()))
    if folds < 2:
        return []
    fold_of_domain, load = np.zeros_like(sizes), np.zeros(folds)
    for domain in np.argsort(-sizes, kind="stable"):
        fold_of_domain[domain] = load.argmin()
        load[load.argmin()] += sizes[domain]
    splits = _splits(fold_of_domain[corpus.domains], copies)
    return splits if len(splits) == folds else []


def _splits(folds: np.ndarray, copies: np.ndarray) -> list[Split]:
    """No copy of a held-out text is trained on."""
    held_out = (folds == fold for fold in np.unique(folds))
    splits = (Split(~np.isin(copies, copies[rows]), rows) for rows in held_out)
    return [split for split in splits if split.train.any()]
