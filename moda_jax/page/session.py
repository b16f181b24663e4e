"""What the page's script can ask for, and the answers that it gets. None shows a model's guess."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import moda_jax
from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import text_of
from moda_jax.page.chores import Chore
from moda_jax.page.form import Prompt
from moda_jax.page.lines import Line, Lines
from moda_jax.page.planner import Planner
from moda_jax.page.precision import MORE_LABELS
from moda_jax.page.sheet_file import Saved, SheetFile
from moda_jax.study.coders import RULING
from moda_jax.study.names import label_key
from moda_jax.workflows.adapt import Adaptation
from moda_jax.workflows.sampling import Sampling

Json = dict[str, Any]
_EXCERPT = 240


@dataclass(frozen=True)
class PageRequest:
    """From the page.

    Attributes:
        draw: A row's place in the draw, from 0. With none, the row is the coder's next.
        was: The cells that the page showed, so that an old tab cannot overwrite newer ones.
        picked: For each question, the choices, or `None` for no label.
        cells: In place of those, cells as they once were.
        stays: Whether to show this row again, and not the next.
        adopts: Whether the labels that have no name are this coder's.
    """

    coder: str = ""
    draw: int | None = None
    was: tuple[str, ...] = ()
    picked: tuple[list[str] | None, ...] | None = None
    cells: tuple[str, ...] | None = None
    is_skipped: bool = False
    note: str = ""
    stays: bool = False
    adopts: bool = False


@dataclass(frozen=True)
class PageSettings:
    """`shown` are the columns that the user asked to see. What `adapt` gives goes to `result`."""

    coder: str
    overlap: float
    shown: Sequence[str]
    adapt: Callable[[], Adaptation]
    result: Path


class Session:
    """Each public method takes a `PageRequest`, and is an address of the server."""

    def __init__(
        self,
        file: SheetFile,
        sampling: Sampling,
        questions: Sequence[Prompt],
        planner: Planner,
        settings: PageSettings,
    ) -> None:
        self._file, self._sampling, self._questions = file, sampling, questions
        self._planner, self._settings = planner, settings
        self._adapting, self._is_adapting = Chore(self._adapt), False
        self._adapted: Lines | None = None

    @property
    def report(self) -> Path | None:
        return self._adapted and self._settings.result / "report.html"

    def close(self) -> None:
        self._planner.close()
        self._adapting.close()

    def study(self, _: PageRequest) -> Json:
        return {
            "file": self._file.path.name,
            "result": str(self._settings.result),
            "coder": self._settings.coder,
            "questions": [each.description() for each in self._questions],
            "more": MORE_LABELS,
        }

    def open(self, request: PageRequest) -> Json:
        with self._file.current() as saved:
            lines = saved.lines.adopted_by(request.coder.strip()) if request.adopts else saved.lines
            return self._show(lines, saved, request, request.draw)

    def save(self, request: PageRequest) -> Json:
        """The label is on disk before this returns. Sending it twice is as sending it once."""
        cells = self._cells(request)
        with self._file.current() as saved:
            lines, draw = saved.lines, self._checked(saved.lines, request.draw)
            held = lines.line(draw, request.coder)
            if held.cells not in (request.was, cells):
                notice = "This text was labelled in another tab or program. That label is shown."
                return self._show(lines, saved, request, draw) | {"conflict": notice}
            lines = lines.with_line(Line(draw, request.coder.strip(), cells, request.note))
            shown = self._show(lines, saved, request, draw if request.stays else None)
            return shown | {"saved": cells}

    def progress(self, request: PageRequest) -> Json:
        (drawn, lines), planner = self._file.saved, self._planner
        return {
            "done": len(lines.done),
            "goal": max(planner.goal.rows - len(drawn.draws), 0) + len(lines.done) + lines.left,
            "can_grow": len(drawn.draws) < drawn.plan.rows,
            "own": lines.begun_by(request.coder),
            "skipped": lines.skipped,
            "gaps": lines.gaps,
            "coders": lines.coders,
            "unruled": len(self._unruled(lines)),
            "widths": [each._asdict() for each in planner.widths],
            "has_model": planner.has_model,
            "wanted_width": planner.goal.width,
            "has_reached_width": planner.has_reached_width,
            "problems": [
                *planner.problems,
                *filter(None, [self._adapting.problem, self._file.notice]),
            ],
            "is_adapting": self._is_adapting,
            "has_report": self._adapted is not None and self._adapted.sheet.equals(lines.sheet),
        }

    def disagreements(self, _: PageRequest) -> Json:
        with self._file.current() as saved:
            items = [self._item(saved, draw, RULING) for draw in saved.lines.disputes]
        return {"items": [each | {"texts": [" ".join(each["texts"])[:_EXCERPT]]} for each in items]}

    def more(self, request: PageRequest) -> Json:
        planner, drawn = self._planner, self._file.saved.drawn
        wanted = len(self._file.saved.lines.done) + MORE_LABELS
        planner.goal.rows = min(max(len(drawn.draws), wanted), drawn.plan.rows)
        planner.goal.width, planner.has_reached_width = None, False
        return self.open(request)

    def finish(self, request: PageRequest) -> Json:
        if not self._is_adapting:
            self._is_adapting, self._adapting.problem = True, ""
            self._adapting.wake()
        return self.progress(request)

    def _adapt(self) -> None:
        try:
            with self._file.current() as saved:
                lines = saved.lines
            self._planner.worker.call(_adapt_and_save, self._settings)
            self._adapted = lines
        finally:
            self._is_adapting = False

    def _cells(self, request: PageRequest) -> tuple[str, ...]:
        questions, given = self._questions, request.cells or request.picked
        if request.is_skipped:
            return tuple(each.skip_mark for each in questions)
        if given is None or len(given) != len(questions):
            raise ModaError("The page is from another codebook. Load it again.")
        if request.picked is not None:
            return tuple(map(Prompt.cell, questions, request.picked))
        for question, cell in zip(questions, request.cells or (), strict=True):
            question.values([cell])
        return request.cells or ()

    def _checked(self, lines: Lines, draw: int | None) -> int:
        if draw is None or draw not in lines:
            raise ModaError("The sheet no longer has this row. Load the page again.")
        return draw

    def _show(self, lines: Lines, saved: Saved, request: PageRequest, draw: int | None) -> Json:
        """Write any change to the `lines`, together with the coder's claim to the next row."""
        coder, planner = request.coder.strip(), self._planner
        if is_next := draw is None:
            draw = self._next(lines, coder)
        else:
            self._checked(lines, draw)
        if is_next and draw is not None and label_key(coder) not in ("", RULING):
            lines = lines.with_claim(draw, coder)
        if lines is not saved.lines:
            self._file.write(saved._replace(lines=lines))
        planner.wake()
        if is_next and planner.has_reached_width and label_key(coder) != RULING:
            draw = None if draw is None or draw > max(lines.done) else draw
        is_waiting = not (planner.is_drawn or planner.has_reached_width)
        return {
            "item": None if draw is None else self._item(self._file.saved, draw, coder),
            "is_waiting": draw is None and is_waiting and label_key(coder) != RULING,
            "progress": self.progress(request),
        }

    def _next(self, lines: Lines, coder: str) -> int | None:
        if label_key(coder) == RULING:
            return next(iter(self._unruled(lines)), None)
        planner, overlap = self._planner, self._settings.overlap
        draw = lines.next_for(coder, overlap, takes_over=planner.has_reached_width)
        if draw is None and planner.is_drawn:
            return lines.next_for(coder, overlap, takes_over=True)
        return draw

    def _unruled(self, lines: Lines) -> list[int]:
        disputes = lines.disputes.items()
        return [d for d, own in disputes if not all(lines.line(d, RULING).cells[n] for n in own)]

    def _item(self, saved: Saved, draw: int, coder: str) -> Json:
        def picked(line: Line) -> list[list[str] | None]:
            return [*map(Prompt.picked, self._questions, line.cells)]

        row = self._sampling.table.slice(saved.drawn.draws.rows[draw], 1)
        line = saved.lines.line(draw, coder)
        item = {
            "draw": draw,
            "texts": [text_of(row, name)[0].as_py() for name in self._sampling.aim.text_columns],
            "shown": [(name, text_of(row, name)[0].as_py()) for name in self._settings.shown],
            "cells": line.cells,
            "picked": picked(line),
            "note": line.note,
        }
        if label_key(coder) == RULING:
            others = saved.lines.of_coders(draw)
            item["disputed"] = saved.lines.disputes.get(draw, [])
            item["others"] = [(each.coder, picked(each), each.note) for each in others]
        return item


def _adapt_and_save(_: object, settings: PageSettings) -> None:
    moda_jax.save(settings.adapt(), settings.result)
