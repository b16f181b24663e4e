"""The coders' labels for the drawn rows: as they were typed, and as values of a variable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import MISSING_MARKS
from moda_jax.shapes import Bool, Float, Int, Shaped
from moda_jax.stats.rounds import Rounds
from moda_jax.study.clusters import check_enough_clusters, finished_clusters
from moda_jax.study.code_lists import NO_CODE, Code
from moda_jax.study.draws import Draws, StatedProbabilities
from moda_jax.study.variable import Categorical, Variable

_FEWEST_SHARED = 8


@dataclass(frozen=True)
class Coding:
    """How a variable's values came about, for each drawn row.

    Attributes:
        by_coder, typed: Each coder's value, and the cell that it was read from.
        is_tied: Whether the coders' majority was tied.
        rulings: The cell that overrules them, or an empty text.
    """

    by_coder: Shaped[np.ndarray, "coders n"]
    typed: Shaped[np.ndarray, "coders n"]
    is_tied: Bool[np.ndarray, " n"]
    rulings: Shaped[np.ndarray, " n"]

    def counted(self, values: Shaped[np.ndarray, " n"]) -> Shaped[np.ndarray, "coders n"]:
        """The coders' values, with the final `values` in their place where there is a ruling."""
        return np.where(self.rulings != "", values, self.by_coder)


@dataclass(frozen=True)
class Labels:
    """One value for each drawn row. It is blank where every coder skipped the row."""

    variable: Variable
    draws: Draws
    values: Shaped[np.ndarray, " n"]
    coding: Coding | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def skipped(self) -> Bool[np.ndarray, " n"]:
        return self.variable.is_blank(self.values)

    @property
    def is_disputed(self) -> Bool[np.ndarray, " n"]:
        """Which rows two coders gave different values."""
        by_coder = self.values[None] if self.coding is None else self.coding.by_coder
        given = np.ma.masked_array(by_coder, self.variable.is_blank(by_coder))
        return np.ma.filled(given.max(0) > given.min(0), False)

    @cached_property
    def answered(self) -> Labels:
        """The sample without its skipped rows."""
        return self.only(~self.skipped)

    def weighted(self, weights: Float[np.ndarray, " table"] | None) -> Labels:
        return replace(self, draws=replace(self.draws, weights=weights))

    def ruled(self, draws: Int[np.ndarray, " ruled"], rulings: pa.Array) -> Labels:
        """With each of the `rulings` in place of the value at its place in the draw."""
        assert self.coding is not None
        parsed = self.variable.parse(rulings)
        is_given = ~self.variable.is_blank(parsed)
        values, typed = self.values.copy(), self.coding.rulings.copy()
        values[draws[is_given]] = parsed[is_given]
        typed[draws[is_given]] = rulings.filter(is_given).to_pylist()
        return replace(self, values=values, coding=replace(self.coding, rulings=typed))

    def only(self, kept: Bool[np.ndarray, " n"]) -> Labels:
        coding = self.coding and Coding(*(each[..., kept] for each in vars(self.coding).values()))
        return replace(
            self, draws=self.draws.thinned(kept), values=self.values[kept], coding=coding
        )


@dataclass(frozen=True)
class Answers:
    """What each coder typed for the rows that were put before them.

    Attributes:
        offered: Those rows. For a table's own label columns, they are all of its rows.
        cells: For each column of labels and each coder, a text for each of those rows.
        blanks: What an empty cell means. Coders go through Moda's sheets from the top down, so
            there it is a skipped row above the last label, and a row that was not drawn below it.
        plan: How Moda drew the rows, if it did. Any other labels are only said to be random.
        stated: The chances with which somebody else drew them, if the user has a column of those.
        cluster_column: The column whose groups were drawn whole, if any.
        rounds: Those of a targeted sample.
        rulings: Like `cells`, for lines that overrule the coders.
    """

    offered: Draws
    cells: dict[str, list[pa.Array]]
    blanks: Literal["not drawn", "skipped", "skipped above the last label"] = "not drawn"
    plan: str | None = None
    stated: StatedProbabilities | None = None
    cluster_column: str | None = None
    rounds: Rounds | None = None
    rulings: dict[str, list[pa.Array]] = field(default_factory=dict)

    @staticmethod
    def in_columns(cells: dict[str, pa.Array]) -> Answers:
        rows = len(next(iter(cells.values())))
        draws = Draws(np.zeros(rows, int), np.arange(rows), np.ones(rows))
        return Answers(draws, {name: [each] for name, each in cells.items()})

    @property
    def filled_rows(self) -> Int[np.ndarray, " filled"]:
        """The table's rows for which anybody typed anything."""
        blanks = pa.array(["", *MISSING_MARKS])
        columns = (each for own in self.cells.values() for each in own)
        return self.offered.rows[~np.all([pc.is_in(c, blanks.cast(c.type)) for c in columns], 0)]

    def within(self, members: Int[np.ndarray, " members"]) -> Answers:
        """As a sample of some rows of the table, given in order, that hold all the offered ones."""
        return replace(self, offered=self.offered.within(members)[1])

    def with_equal_chances(self, draws: Draws) -> Draws:
        """The start of these `draws` that came before any targeted round, or else all of them."""
        if not self.rounds:
            return draws
        count = min(len(draws), int(np.sum(self.rounds.of_row == 0)))
        return Draws.in_rounds(draws.strata, draws.rows[:count], self.rounds.first(count))

    def warnings(self, labels: Sequence[Labels]) -> Iterator[str]:
        """Only Moda's own sheets show which rows were read and got no code."""
        columns = (each.variable.column for each in labels if isinstance(each.variable, Code))
        for column in dict.fromkeys(columns) if self.plan is None else ():
            own = [each for each in labels if each.variable.column == column]
            is_census = len(own[0]) == len(self.offered.strata)
            if not is_census and np.any([each.values != 0 for each in own], 0).all():
                yield (
                    f"Every labelled row has a code in {column!r}. If some rows were read and left "
                    "empty or out because no code applies, every share is too high: label those "
                    f"{NO_CODE!r}."
                )

    def labels(self, variables: Sequence[Variable], seed: int) -> list[Labels]:
        """A row that has a label of any variable was drawn, and is skipped where it has none.

        But in a sheet, a variable may have been coded for only the first rows.
        """
        parsed = [np.stack([v.parse(cells) for cells in self.cells[v.column]]) for v in variables]
        coded = [
            np.any([*map(_was_coded, self.cells[v.column], v.is_blank(values))], 0)
            for v, values in zip(variables, parsed, strict=True)
        ]
        any_coded, found = np.any(coded, 0), []
        for variable, by_coder, own in zip(variables, parsed, coded, strict=True):
            drawn = any_coded.copy()
            if self.blanks != "not drawn" and variable.is_blank(by_coder).all():
                raise ModaError(
                    "The file given as --labels has no label yet. Fill it in, and save it."
                )
            if self.blanks == "skipped":
                drawn[:] = True
            elif self.blanks != "not drawn":
                drawn = np.arange(len(own)) <= np.flatnonzero(own).max()
                drawn = finished_clusters(self.offered, drawn)
                if not drawn.any():
                    raise ModaError("No cluster of the sample is finished yet. Label more rows.")
            found.append(self._labels_of(variable, by_coder[:, drawn], drawn, seed))
            self._refuse_ticks(found[-1], any_coded.sum())
            self._refuse_lines_of_codes(found[-1])
        return found

    def _labels_of(
        self,
        variable: Variable,
        by_coder: np.ndarray,
        drawn: Bool[np.ndarray, " offered"],
        seed: int,
    ) -> Labels:
        values, is_tied = variable.consensus(by_coder, seed)
        draws = self.offered.thinned(drawn)
        if self.rounds:
            draws = Draws.in_rounds(draws.strata, draws.rows, self.rounds.first(len(draws)))
        if self.stated and self.stated.is_named and len(draws):
            draws = self.stated.draws(draws.rows, draws.clusters)
        check_enough_clusters(draws.thinned(~variable.is_blank(values)))
        typed = [each.filter(drawn).to_pylist() for each in self.cells[variable.column]]
        coding = Coding(
            by_coder, np.array(typed, object), is_tied, np.full(len(values), "", object)
        )
        labels = Labels(variable, draws, values, coding)
        for rulings in self.rulings.get(variable.column, ()):
            labels = labels.ruled(np.arange(len(values)), rulings.filter(drawn))
        return labels

    def _refuse_ticks(self, labels: Labels, coded_rows: int) -> None:
        """Refuse labels in which an empty cell or list may be meant otherwise than it is read."""
        variable, values = labels.variable, labels.answered.values
        if isinstance(variable, Code) and self.blanks == "not drawn":
            is_empty_list = pc.equal(self.cells[variable.column][0], "[]")
            if len(values) == len(self.offered) and pc.any(is_empty_list).as_py():
                raise ModaError(
                    f"An empty list in {variable.column!r} may mean no code, or no label. Write "
                    f"{NO_CODE!r} for no code, and leave the cell of an unlabelled row empty."
                )
        elif isinstance(variable, Categorical) and len(values) and (values == variable.yes).all():
            has_gaps = len(values) < max(len(labels), coded_rows) or self.blanks == "not drawn"
            if has_gaps and len(values) < len(self.offered):
                no, yes = (variable.classes[k] for k in (1 - values[0], values[0]))
                raise ModaError(
                    f"The column {variable.column!r} holds only {yes!r} and empty cells. An empty "
                    f"cell means no label, so type {no!r} where a labelled row lacks the code."
                )

    def _refuse_lines_of_codes(self, labels: Labels) -> None:
        """Lines with one id are taken for coders, who would agree now and then."""
        variable, coding = labels.variable, labels.coding
        if self.plan is None and coding and isinstance(variable, Categorical):
            is_shared = (~variable.is_blank(coding.by_coder)).sum(0) > 1
            if (
                is_shared.sum() >= _FEWEST_SHARED
                and not (variable.outcomes(coding.by_coder).sum(0) > 1).any()
            ):
                raise ModaError(
                    f"{is_shared.sum():,} ids have several labels in {variable.column!r}, and no "
                    "two agree, so they are hardly several coders'. If they are codes that occur "
                    "together, give each id one line, with ; between its codes."
                )


def _was_coded(cells: pa.Array, is_blank: Bool[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    """Which rows a coder dealt with. Beside empty cells, an `NA` was typed, and is a skip."""
    marked = np.asarray(pc.is_in(cells, pa.array(MISSING_MARKS, cells.type))) & is_blank
    return ~is_blank | (marked & (is_blank & ~marked).any())
