"""How much each term's counts alone say about the class."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from moda_jax.shapes import Bool, Float
from moda_jax.training.corpus import Corpus

_FLOOR = 0.02


def term_evidence(
    presence: Iterable[csr_array], corpus: Corpus, train: Bool[np.ndarray, " rows"]
) -> Float[np.ndarray, " terms"]:
    """A prior variance for each term's weight, with a mean near 1 over occurrences.

    It is the spread over classes of `log(observed / expected)` document counts: the ratio
    of Wang and Manning's (2012) NBSVM, for any number of classes. Counts are expected from
    each domain's own label frequencies, so a term that only marks a domain earns nothing.
    `presence` comes in blocks of rows.
    """
    from moda_jax.transforms import smoothed_shares  # Features are made before JAX is imported.

    classes = len(corpus.classes)
    counts = corpus.label_counts(train)
    frequencies = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    pooled = smoothed_shares(counts.sum(0)).astype(np.float32)

    totals, rows = np.zeros((), np.float32), slice(0, 0)
    for block in presence:
        rows = slice(rows.stop, rows.stop + len(block.indptr) - 1)
        per_row = np.hstack(
            [corpus.variable.outcomes(corpus.labels[rows]), frequencies[corpus.domains[rows]]]
        )
        totals = totals + block.T @ (per_row * train[rows, None]).astype(np.float32)
    observed, expected = np.split(totals.T.copy(), 2)
    smoothing = classes * pooled[:, None]
    ratios = np.log((observed + smoothing) / (expected + smoothing))
    spread = np.sqrt(
        np.einsum("k,kf->f", pooled, (ratios - np.einsum("k,kf->f", pooled, ratios)) ** 2)
    )
    return spread / (np.average(spread, weights=observed.sum(0) + 1e-6) + 1e-6) + _FLOOR


def presence_of(features: csr_array) -> csr_array:
    return csr_array(
        (np.ones_like(features.data), features.indices, features.indptr), features.shape
    )
