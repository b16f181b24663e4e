"""Which rows of a table were drawn for labelling, and with what probability."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.design import Design


@dataclass(frozen=True)
class Draws:
    """A random sample of a table's rows, in the order of the draw.

    Attributes:
        strata: The stratum of every row of the table. A simple sample has one stratum.
        rows: The drawn rows' positions in the table.
        probabilities: Their inclusion probabilities. Estimates take them as they are recorded here.
    """

    strata: Int[np.ndarray, " table"]
    rows: Int[np.ndarray, " n"]
    probabilities: Float[np.ndarray, " n"]

    def __len__(self) -> int:
        return len(self.rows)

    @staticmethod
    def stratified(strata: Int[np.ndarray, " table"], rows: Int[np.ndarray, " n"]) -> Draws:
        """Rows that were drawn with equal chances within each stratum."""
        own = strata[rows]
        return Draws(strata, rows, np.bincount(own)[own] / np.bincount(strata)[own])

    def only(self, kept: Bool[np.ndarray, " n"]) -> Draws:
        """The sample that is left if the other rows dropped out of their strata at random."""
        own = self.strata[self.rows]
        staying = np.bincount(own[kept])[own[kept]] / np.bincount(own)[own[kept]]
        return replace(self, rows=self.rows[kept], probabilities=self.probabilities[kept] * staying)

    @cached_property
    def reached(self) -> Bool[np.ndarray, " table"]:
        """The rows that the sample speaks for: those of strata with a drawn row."""
        return np.isin(self.strata, self.strata[self.rows], kind="table")

    @cached_property
    def design(self) -> Design:
        return Design.of(self.strata[self.rows], np.bincount(self.strata), self.probabilities)

    def design_within(
        self, members: Int[np.ndarray, " members"]
    ) -> tuple[Bool[np.ndarray, " n"], Design]:
        """Which draws fall among some rows of the table, and their design as a sample of those."""
        inside, sizes = np.isin(self.rows, members), np.bincount(self.strata[members])
        return inside, Design.of(self.strata[self.rows[inside]], sizes, self.probabilities[inside])
