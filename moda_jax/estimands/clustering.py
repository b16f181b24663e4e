"""How the error of a group's share divides among clusters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from moda_jax.shapes import Float, Int
from moda_jax.stats.design import totals_by
from moda_jax.stats.projections import crossed
from moda_jax.study.labels import Labels


class ByCluster(NamedTuple):
    """What each of the clusters `ids` adds to the error of a group's shares.

    Attributes:
        weights: Their shares of the group.
        of_table: The variance from their being a sample, apart from that of labelling.
    """

    ids: Int[np.ndarray, " clusters"]
    errors: Float[np.ndarray, "clusters classes"]
    weights: Float[np.ndarray, " clusters"]
    of_table: Float[np.ndarray, " classes"]

    def opposition(self, other: ByCluster) -> Float[np.ndarray, " classes"]:
        """The correlation of two groups' errors, where it is negative and so widens their gap.

        A positive one would narrow it, and few clusters show that too poorly to be trusted.
        """
        _, mine, theirs = np.intersect1d(self.ids, other.ids, True, return_indices=True)
        sizes = np.linalg.norm(self.errors, axis=0) * np.linalg.norm(other.errors, axis=0)
        products = (self.errors[mine] * other.errors[theirs]).sum(0)
        return np.clip(products / np.maximum(sizes, 1e-300), -1, 0)


def by_cluster(
    sample: Labels,
    probabilities: Float[np.ndarray, "rows classes"],
    rows: Int[np.ndarray, " members"],
    clusters: Int[np.ndarray, " rows"] | None = None,
) -> ByCluster | None:
    """Among the `clusters` of which the table is a sample, or else those of the labels."""
    is_sample_of_clusters = clusters is not None
    if (clusters := sample.draws.clusters if clusters is None else clusters) is None:
        return None
    ids, own = np.unique(clusters[rows], return_inverse=True)
    (inside, draws), weights = sample.draws.within(rows), sample.draws.weights_of(rows)
    design, weights, predicted = draws.design, weights / weights.sum(), probabilities[rows]
    errors = sample.variable.outcomes(sample.values[inside]) - predicted[draws.rows]
    errors = design.weights[:, None] * (errors - design.weights @ errors)
    deviations = is_sample_of_clusters * weights[:, None] * (predicted - weights @ predicted)
    deviations[draws.rows] += errors
    totals, shares = totals_by(own, deviations), np.bincount(own, weights)
    together = crossed(own[draws.rows], design.units)
    noise = np.square(totals_by(together, errors, design.variance_factors**0.5)).sum(0)
    sandwich = 1 / np.maximum(1 - shares, 1e-6) @ np.square(totals)
    return ByCluster(ids, totals, shares, np.maximum(sandwich - noise, 0))
