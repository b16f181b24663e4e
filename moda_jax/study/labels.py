"""The coders' labels for the drawn rows: as they were typed, and as values of a variable."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import MISSING_MARKS
from moda_jax.shapes import Bool, Int
from moda_jax.study.draws import Draws, StatedProbabilities
from moda_jax.study.names import BLANK
from moda_jax.study.variable import Agreement, Variable


@dataclass(frozen=True)
class Labels:
    """One value for each drawn row. It is `BLANK` where every coder skipped the row."""

    variable: Variable
    draws: Draws
    values: Int[np.ndarray, " n"]
    agreement: Agreement | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def skipped(self) -> Bool[np.ndarray, " n"]:
        return self.values == BLANK

    @cached_property
    def answered(self) -> Labels:
        """The sample without its skipped rows."""
        return self.only(~self.skipped)

    def only(self, kept: Bool[np.ndarray, " n"]) -> Labels:
        return replace(self, draws=self.draws.thinned(kept), values=self.values[kept])


@dataclass(frozen=True)
class Answers:
    """What each coder typed for the rows that were put before them.

    Attributes:
        offered: Those rows. For a table's own label column, they are all of its rows.
        cells: For each coder, a text for each of those rows.
        blanks: What an empty cell means. Coders go through Moda's sheets from the top down, so
            there it is a skipped row above the last label, and a row that was not drawn below it.
        plan: How Moda drew the rows, if it did. Any other labels are only said to be random.
        stated: The chances with which somebody else drew them, if the user has a column of those.
    """

    offered: Draws
    cells: list[pa.Array]
    blanks: Literal["not drawn", "skipped", "skipped above the last label"] = "not drawn"
    plan: str | None = None
    stated: StatedProbabilities | None = None

    @staticmethod
    def in_column(cells: pa.Array) -> Answers:
        rows = len(cells)
        return Answers(Draws(np.zeros(rows, int), np.arange(rows), np.ones(rows)), [cells])

    def labels(self, variable: Variable, seed: int) -> Labels:
        by_coder = np.stack([variable.parse(cells) for cells in self.cells])
        drawn = np.any([*map(_was_coded, self.cells, by_coder)], 0)
        if self.blanks != "not drawn":
            if (by_coder == BLANK).all():
                raise ModaError(
                    "The file given as --labels has no label yet. Fill it in, and save it."
                )
            drawn[: None if self.blanks == "skipped" else np.flatnonzero(drawn).max()] = True
        values, agreement = variable.consensus(by_coder[:, drawn], seed)
        draws = self.offered.thinned(drawn)
        if self.stated and self.stated.is_named and len(draws):
            draws = self.stated.draws(draws.rows)
        return Labels(variable, draws, values, agreement)


def _was_coded(cells: pa.Array, values: Int[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    """Which rows a coder dealt with. Beside empty cells, an `NA` was typed, and is a skip."""
    marked = np.asarray(pc.is_in(cells, pa.array(MISSING_MARKS, cells.type))) & (values == BLANK)
    has_empty_cells = ((values == BLANK) & ~marked).any()
    return (values != BLANK) | (marked & has_empty_cells)
