"""Word shift as psi, equation 1 of Sarma et al. (2019)."""

from __future__ import annotations

import numpy as np

from moda_jax.runtime.progress import track
from moda_jax.shapes import Bool, Float
from moda_jax.training.vectors.domain import domain_vectors, padded_kcca, project
from moda_jax.wordshift.comparison import Comparison

# Every shuffle takes three KCCAs.
_LANDMARKS = 500


def psi_scores(comparison: Comparison, seed: int) -> Float[np.ndarray, "compared splits"]:
    """The distance between a word's adapted vectors of the two groups, after a second KCCA."""
    corpus = comparison.corpus

    def adapted(in_group: Bool[np.ndarray, " documents"]) -> Float[np.ndarray, "words width"]:
        documents = corpus.documents.take(np.flatnonzero(in_group))
        generic, domain = domain_vectors(
            documents,
            corpus.generic,
            corpus.known,
            alignment="kcca",
            seed=seed,
            landmarks=_LANDMARKS,
        )
        return (generic + domain) / 2

    scores = np.zeros(comparison.tested.shape, np.float32)
    splits = np.flatnonzero(comparison.tested.any(0))
    for split in track(splits, "Aligning the groups", len(splits)):
        in_second, tested = comparison.splits[comparison.units, split], comparison.tested[:, split]
        first, second = (
            adapted(side)[comparison.words[tested]] for side in (~in_second, in_second)
        )
        fit = padded_kcca(first, second, seed, landmarks=_LANDMARKS)
        gaps = project(fit.first, first) - project(fit.second, second)
        scores[tested, split] = np.linalg.norm(gaps, axis=1)
    return scores
