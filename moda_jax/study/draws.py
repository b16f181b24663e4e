"""Which rows of a table were drawn for labelling, and with what probability."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import numbers_of
from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.design import Design, effective_count
from moda_jax.stats.rounds import Rounds

# How far the table's size may be from the one that stated probabilities imply.
_MOST_STANDARD_ERRORS, _ROUNDING = 4, 0.05
# The unlabelled rows that the checks of a sample compare it with.
COMPARED_ROWS = 20_000
# How a doubt on a sample ends that no inclusion probabilities could explain.
REPEATED_TEXTS = "different texts"


@dataclass(frozen=True)
class Draws:
    """A random sample of a table's rows, in the order of the draw.

    Attributes:
        strata: The stratum of every row of the table. A simple sample has one stratum.
        rows: The drawn rows' positions in the table.
        probabilities: Their inclusion probabilities. Estimates take them as they are recorded here.
        clusters: The cluster of every row of the table, if whole clusters were drawn.
        weights: How much every row of the table counts in a mean, if not equally.
        is_targeted: Whether rows had larger chances where a model was less sure.
    """

    strata: Int[np.ndarray, " table"]
    rows: Int[np.ndarray, " n"]
    probabilities: Float[np.ndarray, " n"]
    clusters: Int[np.ndarray, " table"] | None = None
    weights: Float[np.ndarray, " table"] | None = None
    is_targeted: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @staticmethod
    def stratified(strata: Int[np.ndarray, " table"], rows: Int[np.ndarray, " n"]) -> Draws:
        """Rows that were drawn with equal chances within each stratum."""
        own = strata[rows]
        return Draws(strata, rows, np.bincount(own)[own] / np.bincount(strata)[own])

    @staticmethod
    def in_rounds(
        strata: Int[np.ndarray, " table"], rows: Int[np.ndarray, " n"], rounds: Rounds
    ) -> Draws:
        """Rows from targeted rounds. A sample that ends before the first of those is plain."""
        draws = Draws(strata, rows, rounds.probabilities, is_targeted=True)
        return Draws.stratified(strata, rows) if draws.has_equal_chances else draws

    def thinned(self, kept: Bool[np.ndarray, " n"]) -> Draws:
        """The sample that is left if the other rows dropped out of their strata at random."""
        own = self.strata[self.rows]
        staying = np.bincount(own[kept])[own[kept]] / np.bincount(own)[own[kept]]
        return replace(self, rows=self.rows[kept], probabilities=self.probabilities[kept] * staying)

    def with_others(self, seed: int, most: int = COMPARED_ROWS) -> Int[np.ndarray, " compared"]:
        """The drawn rows and random others to compare them with, in the table's order."""
        # A stream of its own: the labelled rows may well have been drawn with this very seed.
        rng, size = np.random.default_rng(seed).spawn(1)[0], len(self.strata)
        return np.union1d(self.rows, rng.choice(size, min(size, most), replace=False))

    @cached_property
    def reached(self) -> Bool[np.ndarray, " table"]:
        """The rows that the sample speaks for: those of strata with a drawn row."""
        return np.isin(self.strata, self.strata[self.rows], kind="table")

    @cached_property
    def design(self) -> Design:
        return self.design_within(np.flatnonzero(self.reached))[1]

    @cached_property
    def expansions(self) -> Float[np.ndarray, " n"]:
        """The number of the table's rows that each drawn row stands for, itself among them."""
        design = self.design if self.weights is None else replace(self, weights=None).design
        return design.weights * self.reached.sum()

    def weights_of(self, rows: Int[np.ndarray, " members"]) -> Float[np.ndarray, " members"]:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def within(self, members: Int[np.ndarray, " members"]) -> tuple[Bool[np.ndarray, " n"], Draws]:
        """Which draws fall among some rows, given in order, and those as a sample of these rows."""
        inside = np.isin(self.rows, members)
        clusters, weights = (a if a is None else a[members] for a in (self.clusters, self.weights))
        rows = np.searchsorted(members, self.rows[inside])
        strata, probabilities = self.strata[members], self.probabilities[inside]
        return inside, Draws(strata, rows, probabilities, clusters, weights, self.is_targeted)

    @property
    def is_plain(self) -> bool:
        """Whether the rows of a stratum were drawn one by one, with equal chances and weights."""
        return self.clusters is None and self.weights is None and self.has_equal_chances

    @cached_property
    def has_equal_chances(self) -> bool:
        """Whether the rows of each stratum were equally likely to be drawn."""
        own = self.strata[self.rows]
        return len({*zip(own.tolist(), self.probabilities.tolist(), strict=True)}) == len({*own})

    def design_within(
        self, members: Int[np.ndarray, " members"]
    ) -> tuple[Bool[np.ndarray, " n"], Design]:
        """Which draws fall among some rows of the table, and their design as a sample of those."""
        inside, strata = np.isin(self.rows, members), self.strata[members]
        rows = self.rows[inside]
        clusters = None if self.clusters is None else self.clusters[rows]
        design = Design.of(
            self.strata[rows], np.bincount(strata), self.probabilities[inside], clusters
        )
        if self.clusters is not None and self.has_equal_chances and len(rows):
            sizes = np.bincount(self.clusters[members], self.weights_of(members))
            count = design.units.max() + 1
            typical = np.quantile(sizes[sizes > 0], (np.arange(count) + 0.5) / count)
            design = replace(design, usual_units=effective_count(typical))
        if self.is_targeted:
            design = replace(design, targeted=self.probabilities[inside])
        if self.weights is None:
            return inside, design
        totals = np.bincount(strata, self.weights[members])
        return inside, design.reweighted(self.weights[rows], totals)


class StatedProbabilities(NamedTuple):
    """A user's column of inclusion probabilities, with a cell for each row of the table.

    Unless it `is_named` as `--probability_column`, nobody has said what it is the probability of.
    """

    name: str
    cells: pa.Array
    is_named: bool

    def probabilities(self, rows: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        values = numbers_of(pa.table({self.name: self.cells.take(rows)}), self.name)
        if (wrong := values[~((values > 0) & (values <= 1))]).size:
            raise ModaError(
                f"Every labelled row needs a probability above 0 and up to 1 in {self.name!r}, and "
                f"one has {'none' if np.isnan(wrong[0]) else f'{wrong[0]:g}'}. If those are "
                "weights, give their inverses."
            )
        return values

    def draws(
        self, rows: Int[np.ndarray, " n"], clusters: Int[np.ndarray, " table"] | None = None
    ) -> Draws:
        """Rows that had no chance of being drawn form a stratum of which nothing is known."""
        probabilities = self.probabilities(rows)
        of_all = numbers_of(pa.table({self.name: self.cells}), self.name)
        had_no_chance = of_all == 0
        if np.sum(of_all > 0) > 2 * len(rows):  # The column is not only for the drawn rows.
            had_no_chance |= np.isnan(of_all)
        # The Horvitz-Thompson estimate of the table's size, and its standard error.
        implied, size = (1 / probabilities).sum(), np.sum(~had_no_chance)
        parts = np.sqrt(1 - probabilities) / probabilities
        error = np.linalg.norm(parts if clusters is None else np.bincount(clusters[rows], parts))
        if abs(implied - size) > _MOST_STANDARD_ERRORS * error + _ROUNDING * size:
            raise ModaError(
                f"By the probabilities in {self.name!r}, the {len(rows):,} labelled rows stand for "
                f"{implied:,.0f} rows, but the table has {size:,}. Give each row's chance of being "
                "among the labelled ones, and 0 for rows that had none."
            )
        return Draws(had_no_chance.astype(int), rows, probabilities, clusters)
