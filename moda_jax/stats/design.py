"""How a sample relates to the rows that it stands for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from moda_jax.shapes import Bool, Float, Int

# A table that its owner shuffled or split with the same seed must not line up with the draw.
_STREAM = int.from_bytes(b"moda")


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


@dataclass(frozen=True)
class Design:
    """A stratified random sample without replacement, as estimates need to know it.

    `weights` sum to 1, and `variance_factors` scale each row's part of a variance. Usually they
    are the finite-population correction.
    """

    strata: Int[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]
    variance_factors: Float[np.ndarray, " n"]

    @staticmethod
    def of(
        strata: Int[np.ndarray, " n"],
        sizes: Int[np.ndarray, " strata"],
        probabilities: Float[np.ndarray, " n"],
    ) -> Design:
        """The design of rows drawn with these `probabilities` from strata of these `sizes`.

        Rows weigh the inverse of their probability, scaled so that each stratum weighs its size
        (post-stratification). Where one has too few rows to show its variance, all are pooled.
        """
        weights = 1 / probabilities
        if (np.bincount(strata, minlength=len(sizes)) >= np.minimum(sizes, 2)).all():
            weights *= sizes[strata] / np.bincount(strata, weights)[strata]
            variance_factors = np.maximum(1 - 1 / weights, 0)
        else:
            variance_factors = np.full(len(strata), 1 - len(strata) / sizes.sum())
            strata = np.zeros_like(strata)
        return Design(strata, weights / weights.sum(), variance_factors)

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
        weights = self.weights[rows]
        return Design(
            np.zeros(len(weights), int), weights / weights.sum(), self.variance_factors[rows]
        )

    @property
    def unit_variance(self) -> float:
        """The variance of the mean of values whose own variance is 1."""
        return float(self.variance_factors @ self.weights**2)

    def variance(self, values: Float[np.ndarray, "n k"]) -> Float[np.ndarray, " k"]:
        """The estimated variance of `weights @ values`, by linearisation."""
        strata, weights = self.strata, self.weights[:, None]
        drawn, totals = np.bincount(strata)[strata], np.zeros((strata.max() + 1, values.shape[1]))
        np.add.at(totals, strata, weights * values)
        means = totals[strata] / np.bincount(strata, self.weights)[strata, None]
        deviations = weights * (values - means)
        return (self.variance_factors * drawn / np.maximum(drawn - 1, 1)) @ deviations**2


def planned_design(sizes: Int[np.ndarray, " strata"], labels: int) -> Design:
    """The design of a sample of this size, before it is drawn."""
    # No stratum can give more than `labels` rows, so a cut-down table has the same counts.
    strata = np.repeat(np.arange(len(sizes)), np.minimum(sizes, labels))
    drawn = strata[draw_order(strata, seed=0)[:labels]]
    return Design.of(drawn, sizes, np.bincount(drawn)[drawn] / sizes[drawn])


def members_of(groups: Int[np.ndarray, " rows"]) -> list[Int[np.ndarray, " members"]]:
    """The rows of each group, in order."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
