"""How a sample relates to the rows that it stands for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.squares import fitted_power, shares_by_power

# A table that its owner shuffled or split with the same seed must not line up with the draw.
_STREAM = int.from_bytes(b"moda")
# A round makes squared errors go with the chance to a power of up to 2, or 0 if its model fails.
# This prior spread around 0 was set with `experiments.estimates.rounds`.
_SPREAD_OF_POWER = 2.0


def draw_order(
    strata: Int[np.ndarray, " rows"], seed: int, earlier: Int[np.ndarray, " n"] | None = None
) -> Int[np.ndarray, " rows"]:
    """All rows in the order to label them. Every start of it is a stratified random sample.

    Strata take turns. Sample files are checked against this order, so it must never change:
    it uses the raw bit stream, the only part of NumPy's generators that is fixed for good.
    Rows that were drawn `earlier` come first, and the strata then catch up on their turns.
    """
    shuffled = np.argsort(np.random.PCG64([_STREAM, seed]).random_raw(len(strata)), kind="stable")
    if earlier is not None:
        shuffled = np.concatenate([earlier, shuffled[~np.isin(shuffled, earlier)]])
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    sizes = np.bincount(strata)
    turns = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    order = by_stratum[np.argsort(turns, kind="stable")]
    return order if earlier is None else np.concatenate([earlier, order[~np.isin(order, earlier)]])


def random_numbers(
    strata: Int[np.ndarray, " rows"], order: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " rows"]:
    """For each row, the share of its stratum that a draw in this `order` holds once it has the row.

    >>> random_numbers(np.array([0, 0, 1]), np.array([1, 2, 0])).tolist()
    [1.0, 0.5, 1.0]
    """
    by_stratum, sizes = order[np.argsort(strata[order], kind="stable")], np.bincount(strata)
    turns = np.empty(len(strata))
    turns[by_stratum] = np.arange(1, len(strata) + 1) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return turns / sizes[strata]


def cluster_order(
    strata: Int[np.ndarray, " rows"], clusters: Int[np.ndarray, " rows"], seed: int
) -> Int[np.ndarray, " rows"]:
    """`draw_order` for whole clusters, each of which lies in one stratum and keeps its order."""
    strata_of_clusters = np.zeros(clusters.max() + 1, int)
    strata_of_clusters[clusters] = strata
    return np.argsort(np.argsort(draw_order(strata_of_clusters, seed))[clusters], kind="stable")


@dataclass(frozen=True)
class Design:
    """A stratified random sample without replacement, as estimates need to know it.

    `weights` sum to 1, and `variance_factors` scale each row's part of a variance. Usually they
    are the finite-population correction. Rows of one of the `clusters` were drawn together.
    `usual_units` is the `effective_units` of a sample with clusters of typical sizes.
    `targeted` holds the rows' inclusion probabilities, if those follow a model's doubt.
    """

    strata: Int[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]
    variance_factors: Float[np.ndarray, " n"]
    clusters: Int[np.ndarray, " n"] | None = None
    usual_units: float = np.inf
    targeted: Float[np.ndarray, " n"] | None = None

    @staticmethod
    def of(
        strata: Int[np.ndarray, " n"],
        sizes: Int[np.ndarray, " strata"],
        probabilities: Float[np.ndarray, " n"],
        clusters: Int[np.ndarray, " n"] | None = None,
    ) -> Design:
        """The design of rows drawn with these `probabilities` from strata of these `sizes`.

        Rows weigh the inverse of their probability, scaled so that each stratum weighs its size
        (post-stratification). Where one has too few rows to show its variance, all are pooled.
        """
        weights = 1 / probabilities
        apart = strata if clusters is None else strata[np.unique(clusters, return_index=True)[1]]
        rows, units = (np.bincount(each, minlength=len(sizes)) for each in (strata, apart))
        if ((units > 1) | (rows >= sizes)).all():
            weights *= sizes[strata] / np.bincount(strata, weights)[strata]
            variance_factors = np.maximum(1 - 1 / weights, 0)
        else:
            variance_factors = np.full(len(strata), 1 - len(strata) / sizes.sum())
            strata = np.zeros_like(strata)
        return Design(strata, weights / weights.sum(), variance_factors, clusters)

    @staticmethod
    def unlimited(
        probabilities: Float[np.ndarray, " n"], copies: Float[np.ndarray, " n"] | float = 1.0
    ) -> Design:
        """A sample of an endless supply, whose rows were drawn with these relative chances.

        A row that is one of several `copies` adds as much variance as if they all erred together.
        """
        weights = (1 / probabilities) / (1 / probabilities).sum()
        return Design(np.zeros(len(weights), int), weights, copies * np.ones(len(weights)))

    def of_subgroup(self, rows: Bool[np.ndarray, " n"]) -> Design:
        """Some of the drawn rows, as a sample of a subpopulation whose size is not known."""
        weights, clusters = self.weights[rows], self.clusters
        return Design(
            np.zeros(len(weights), int),
            weights / weights.sum(),
            self.variance_factors[rows],
            None if clusters is None else clusters[rows],
            targeted=None if self.targeted is None else self.targeted[rows],
        )

    def reweighted(
        self, weights: Float[np.ndarray, " n"], totals: Float[np.ndarray, " strata"]
    ) -> Design:
        """For a mean in which the rows have these `weights`, and the strata these `totals`."""
        weights = self.weights * weights
        if self.strata.any():  # Or else they may have been pooled.
            weights *= totals[self.strata] / np.bincount(self.strata, weights)[self.strata]
        return replace(self, weights=weights / weights.sum())

    @property
    def unit_variance(self) -> float:
        """The variance of the mean of values whose own variance is 1."""
        return float(self.variance_factors @ self.weights**2)

    @property
    def untargeted(self) -> Float[np.ndarray, " n"]:
        """What each row's weight would be multiplied by, had its stratum been drawn at random."""
        if self.targeted is None:
            return np.ones(len(self.weights))
        totals, counts = (np.bincount(self.strata, each) for each in (1 / self.targeted, None))
        return self.targeted * totals[self.strata] / counts[self.strata]

    @cached_property
    def units(self) -> Int[np.ndarray, " n"]:
        """What each row was drawn as a part of, from 0: its cluster, or else itself."""
        if self.clusters is None:
            return np.arange(len(self.weights))
        return np.unique(self.clusters, return_inverse=True)[1]

    @property
    def effective_units(self) -> float:
        """The number of clusters of equal weight that would be as precise (Kish 1965).

        A sample that happens to lack large clusters is given no credit for that.
        """
        return min(effective_count(np.bincount(self.units, self.weights)), self.usual_units)

    def variance(self, values: Float[np.ndarray, "n k"]) -> Float[np.ndarray, " k"]:
        """The estimated variance of `weights @ values`, by linearisation.

        A few clusters may agree by chance, so they count as no better than their rows drawn apart.
        """
        strata, weights = self.strata, self.weights[:, None]
        drawn, of_stratum = np.bincount(strata)[strata], np.bincount(strata, self.weights)[strata]
        means = totals_by(strata, weights * values)[strata] / of_stratum[:, None]
        deviations = weights * (values - means)
        apart = (self.variance_factors * drawn / np.maximum(drawn - 1, 1)) @ deviations**2
        if self.clusters is None:
            return apart
        # A heavy cluster pulls the mean towards itself, which hides part of its deviation.
        shown = 1 - np.bincount(self.units, self.weights)[self.units] / of_stratum
        scales = np.sqrt(self.variance_factors / np.maximum(shown, 1e-6))
        together = np.square(totals_by(self.units, scales[:, None] * deviations)).sum(0)
        missed = effective_count(np.bincount(self.units, self.weights)) / self.effective_units
        return np.maximum(missed * together, apart)

    def targeted_variance(
        self, values: Float[np.ndarray, "n k"], prior: float = 0.0
    ) -> Float[np.ndarray, " k"]:
        """`variance` for a targeted sample, with a `prior` sum of squares spread over all rows.

        Its heaviest rows seldom err, so a sample often shows none of the errors that count most.
        All rows together show how fast errors fall with the chance, and so what to expect of those.
        """
        count = len(values)
        squares = np.square(values - self.weights @ values) * count / max(count - 1, 1)
        per_square = self.variance_factors * self.weights**2 @ self.error_shares(squares, prior)
        return np.maximum(self.variance(values), per_square * squares.sum(0)) + per_square * prior

    def error_shares(
        self, squares: Float[np.ndarray, "n k"], prior: float = 0.0
    ) -> Float[np.ndarray, "n k"]:
        """Each row's expected share of a targeted sample's squared errors, given its chance."""
        assert self.targeted is not None
        chances = self.targeted[:, None]
        power = fitted_power(squares + prior / len(squares), chances, 0, _SPREAD_OF_POWER)
        return shares_by_power(chances, power)


def effective_count(weights: Float[np.ndarray, " n"]) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def planned_design(sizes: Int[np.ndarray, " strata"], labels: int) -> Design:
    """The design of a sample of this size, before it is drawn."""
    # No stratum can give more than `labels` rows, so a cut-down table has the same counts.
    strata = np.repeat(np.arange(len(sizes)), np.minimum(sizes, labels))
    drawn = strata[draw_order(strata, seed=0)[:labels]]
    return Design.of(drawn, sizes, np.bincount(drawn)[drawn] / sizes[drawn])


def members_of(groups: Int[np.ndarray, " rows"]) -> list[Int[np.ndarray, " members"]]:
    """The rows of each group, in order."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def totals_by(
    groups: Int[np.ndarray, " rows"],
    values: Float[np.ndarray, "rows *k"],
    factors: Float[np.ndarray, " rows"] | None = None,
) -> Float[np.ndarray, "groups *k"]:
    """The sum of each group's values, with each row's multiplied by any `factors`.

    >>> totals_by(np.array([1, 0, 1]), np.array([1.0, 2.0, 4.0])).tolist()
    [2.0, 5.0]
    """
    factors = np.ones(len(groups)) if factors is None else factors
    shape = groups.max() + 1, len(groups)
    return csc_array((factors, groups, np.arange(len(groups) + 1)), shape) @ values
