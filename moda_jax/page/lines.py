"""A sheet's lines as the page sees them: who has labelled what, and whose turn a row is.

A coder who opens a row claims it, by putting their name on its empty line. So coders share the
work through the sheet alone, and go down it together, as a sample's first rows must be finished.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.io.tables.columns import find_column, text_of
from moda_jax.page.form import Prompt
from moda_jax.study.coders import CODER, RULING
from moda_jax.study.names import label_key
from moda_jax.study.plans import DRAW, NOTES

# A claim lapses once the others have gone this many rows past it.
_CLAIM_ROWS = 10


class Line(NamedTuple):
    """`draw` is the row's place in the draw, from 0. `cells` holds one for each question."""

    draw: int
    coder: str
    cells: tuple[str, ...]
    note: str

    @property
    def is_begun(self) -> bool:
        return any(self.cells)

    @property
    def is_done(self) -> bool:
        return all(self.cells)


class Lines:
    """A view of a sheet that `Layout` has laid out. A change gives a new sheet."""

    def __init__(self, sheet: pa.Table, questions: Sequence[Prompt]) -> None:
        self.sheet, self._questions = sheet, questions
        coders, notes, *cells = (
            [cell.strip() for cell in text_of(sheet, name).to_pylist()]
            for name in (CODER, NOTES, *(each.column for each in questions))
        )
        draws = (sheet[DRAW].to_numpy() - 1).tolist()
        self._lines = [*map(Line, draws, coders, zip(*cells, strict=True), notes)]
        self._keys = {name: label_key(name) for name in {*coders}}
        self._of_draw: dict[int, list[int]] = defaultdict(list)
        for number, draw in enumerate(draws):
            self._of_draw[draw].append(number)

    def __contains__(self, draw: int) -> bool:
        return draw in self._of_draw

    @property
    def coders(self) -> list[str]:
        return sorted(name for name, key in self._keys.items() if key not in ("", RULING))

    @cached_property
    def done(self) -> set[int]:
        """The rows that some coder has labelled or skipped."""
        return {line.draw for line in self._lines if line.is_done}

    @property
    def filled(self) -> set[tuple[int, int]]:
        """The row and the question of each label."""
        return {(each.draw, n) for each in self._lines for n, cell in enumerate(each.cells) if cell}

    @property
    def gaps(self) -> list[int]:
        """Rows that are not done, though a later one is. To `adapt` they are skipped."""
        return sorted({*range(max(self.done, default=0))} - self.done)

    @property
    def left(self) -> int:
        """The number of rows that nobody has done."""
        return len(self._of_draw) - len(self.done)

    @cached_property
    def skipped(self) -> list[int]:
        """Of those, the rows that nobody has labelled."""
        marks = tuple(each.skip_mark for each in self._questions)
        labelled = {line.draw for line in self._lines if line.is_begun and line.cells != marks}
        return sorted(self.done - labelled)

    def line(self, draw: int, coder: str) -> Line:
        """An empty one, if the coder has none for this row."""
        number = self._number(draw, coder)
        empty = Line(draw, coder, ("",) * len(self._questions), "")
        return empty if number is None else self._lines[number]

    def begun_by(self, coder: str) -> list[int]:
        key = label_key(coder)
        return [
            each.draw for each in self._lines if each.is_begun and self._keys[each.coder] == key
        ]

    def of_coders(self, draw: int) -> list[Line]:
        """A row's lines that hold labels, but for a ruling."""
        lines = (self._lines[number] for number in self._of_draw[draw])
        return [each for each in lines if each.is_begun and self._keys[each.coder] != RULING]

    def next_for(self, coder: str, overlap: float, takes_over: bool) -> int | None:
        """The first row that needs this coder. A share `overlap` of the rows needs two.

        One who `takes_over` also gets the rows that others have just claimed.
        """
        key, lapsed = label_key(coder), max(self.done, default=0) - _CLAIM_ROWS
        for draw, numbers in self._of_draw.items():
            lines = {self._keys[self._lines[n].coder]: self._lines[n] for n in numbers}
            lines.pop(RULING, None)
            if (own := lines.pop(key, None)) and own.is_begun:
                if own.is_done:
                    continue
                return draw
            holds_claims = draw > lapsed and not takes_over
            others = [n for n, each in lines.items() if each.is_done or (n and holds_claims)]
            # A line with no name may be this very coder's.
            is_shared = key and all(others) and int((draw + 1) * overlap) > int(draw * overlap)
            if len(others) < 1 + bool(is_shared):
                return draw
        return None

    @cached_property
    def disputes(self) -> dict[int, list[int]]:
        """For each row, the numbers of the questions on which coders differ or have a ruling."""
        shared = [draw for draw, numbers in self._of_draw.items() if len(numbers) > 1]
        by_row, found = [self.of_coders(draw) for draw in shared], defaultdict(list)
        ends = np.cumsum([*map(len, by_row)])
        for number, question in enumerate(self._questions if ends.any() else ()):
            values = question.values([line.cells[number] for own in by_row for line in own])
            for draw, own in zip(shared, np.split(values, ends[:-1]), strict=True):
                given = own[~np.isnan(own).any(1)]
                if (given != given[:1]).any() or self.line(draw, RULING).cells[number]:
                    found[draw].append(number)
        return dict(sorted(found.items()))

    def with_line(self, line: Line) -> Lines:
        """In place of its coder's line, or of one that is nobody's, or else below the row's."""
        sheet, number = self.sheet, self._number(line.draw, line.coder)
        if number is None and not self.line(line.draw, "").is_begun:
            number = self._number(line.draw, "")
        if number is None:
            number = self._of_draw[line.draw][-1] + 1
            sheet = sheet.take(np.insert(np.arange(len(sheet)), number, number - 1))
        typed = dict(zip((each.column for each in self._questions), line.cells, strict=True))
        for name, cell in (typed | {CODER: line.coder, NOTES: line.note}).items():
            cells, position = text_of(sheet, name), find_column(sheet, name)
            parts = [cells[:number], pa.array([cell], cells.type), cells[number + 1 :]]
            sheet = sheet.set_column(position, name, pa.concat_arrays(parts))
        return Lines(sheet, self._questions)

    def adopted_by(self, coder: str) -> Lines:
        """With this name on the labels that have none, unless the coder has a line there too."""
        names = [
            coder
            if each.is_begun and not each.coder and self._number(each.draw, coder) is None
            else each.coder
            for each in self._lines
        ]
        position = find_column(self.sheet, CODER)
        return Lines(self.sheet.set_column(position, CODER, pa.array(names)), self._questions)

    def with_claim(self, draw: int, coder: str) -> Lines:
        if self._number(draw, coder) is not None:
            return self
        note = "" if (free := self.line(draw, "")).is_begun else free.note
        return self.with_line(self.line(draw, coder)._replace(note=note))

    def _number(self, draw: int, coder: str) -> int | None:
        key = label_key(coder)
        return next(
            (n for n in self._of_draw[draw] if self._keys[self._lines[n].coder] == key), None
        )
