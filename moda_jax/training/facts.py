"""What the model card says about how a bundle was trained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from moda_jax.shapes import Float
from moda_jax.stats.correlation import correlation
from moda_jax.stats.design import members_of
from moda_jax.training.corpus import Corpus


@dataclass(frozen=True)
class DomainFacts:
    """A training domain. Accuracies are cross-validated, and `None` where there is none.

    For a rating they are correlations, and the last label frequency gives the mean.
    """

    name: str
    rows: int
    label_frequencies: tuple[float, ...]
    in_domain_accuracy: float | None
    held_out_accuracy: float | None
    held_out_adapted_accuracy: float | None


@dataclass(frozen=True)
class TrainingFacts:
    """What the producer did, whom the data is owed to, and the terms of use, for the model card."""

    recipe: str
    head: str
    dsnorm: bool
    chosen: str
    chosen_by: str
    converged: bool
    seed: int
    domains: tuple[DomainFacts, ...]
    top_words: tuple[tuple[str, ...], ...]
    credit: str = ""
    terms_of_use: str = ""
    settings: tuple[str, ...] = ()


def domain_facts(
    corpus: Corpus, correct: Sequence[Float[np.ndarray, " rows"]]
) -> tuple[DomainFacts, ...]:
    """`correct` has the rows behind each of the three accuracies, and NaN for those not tried.

    For a rating it holds the predictions.
    """

    def accuracy(values: np.ndarray, rows: np.ndarray) -> float | None:
        rows = rows[~np.isnan(values[rows])]
        if corpus.is_rated:
            found = correlation(values[rows], corpus.labels[rows], np.ones(len(rows)) / len(rows))
            return found and round(found, 4)
        return round(float(values[rows].mean(dtype=float)), 4) if len(rows) else None

    members = members_of(corpus.domains)
    return tuple(
        DomainFacts(
            name,
            len(rows),
            tuple((counts / len(rows)).round(6).tolist()),
            *(accuracy(each, rows) for each in correct),
        )
        for name, rows, counts in zip(
            corpus.domain_names, members, corpus.label_counts(), strict=True
        )
    )
