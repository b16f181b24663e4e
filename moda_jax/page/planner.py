"""Rounds behind the page: adapting as labels come in, and drawing rows before they run out."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moda_jax.adapting.aiming import FEWEST_LABELS, Guess
from moda_jax.errors import ModaError
from moda_jax.page.chores import Chore
from moda_jax.page.precision import Width, widths_of
from moda_jax.page.sheet_file import Saved, SheetFile
from moda_jax.shapes import Float, Int
from moda_jax.study.labels import Answers
from moda_jax.study.plans import Drawn
from moda_jax.study.sheets import answers_in
from moda_jax.study.variable import Variable
from moda_jax.workflows.sampling import Sampling

ROUND_ROWS = 50
# A round is drawn when this many rows are left. Until a model is ready, rounds are this small.
_ROWS_AHEAD = 10
# The pool grows in steps of this many rows of the sample, so that it is seldom read again.
_POOL_STEP = 250


@dataclass
class Goal:
    """When to stop: at this many `rows`, or once no interval is wider than `width`."""

    rows: int
    width: float | None
    level: float
    is_targeted: bool


class _Model(NamedTuple):
    """What was learned from the first `labelled` rows. It is out of fold for later ones too."""

    labelled: int
    pool: Int[np.ndarray, " pool"]
    guesses: Sequence[Guess]
    doubts: Float[np.ndarray, " pool"] | None


class Planner:
    """No coder waits for the model: a round takes the latest, and is random if there is none."""

    def __init__(
        self, file: SheetFile, sampling: Sampling, variables: Sequence[Variable], goal: Goal
    ) -> None:
        self.goal, self._file, self._sampling, self._variables = goal, file, sampling, variables
        self.widths: list[Width] = []
        self.has_reached_width = False
        self._model = _Model(0, np.zeros(0, int), (), None)
        self._checked = len(file.saved.lines.done) // ROUND_ROWS
        self._chores = Chore(self._draw), Chore(self._fit), Chore(self._measure)
        self.wake()

    @property
    def problems(self) -> list[str]:
        drawing, fitting, _ = (each.problem for each in self._chores)
        fitting = fitting and f"The model cannot learn yet, so new rows are random. {fitting}"
        warnings = self._sampling.aim.sources.remarks.warnings
        return [*dict.fromkeys(filter(None, [drawing, fitting, *warnings]))]

    @property
    def is_drawn(self) -> bool:
        """Whether the sheet holds all the rows that it will."""
        return len(self._file.saved.drawn.draws) >= self.goal.rows

    def wake(self) -> None:
        """After a change. The width is judged only now and then, or luck would end a study."""
        checked, wanted = len(self._file.saved.lines.done) // ROUND_ROWS, self.goal.width
        if wanted and self.widths and checked > max(self._checked, 1):
            self.has_reached_width = max(each.now for each in self.widths) <= wanted
        self._checked = max(checked, self._checked)
        for chore in self._chores:
            chore.wake()

    def close(self) -> None:
        for chore in self._chores:
            chore.close()

    def _answers(self, saved: Saved) -> Answers:
        return answers_in([saved.lines.sheet], saved.drawn, self._sampling.aim.scheme.columns)

    def _fit(self) -> None:
        saved, aim, table = self._file.saved, self._sampling.aim, self._sampling.table
        drawn, labelled = saved.drawn, len(saved.lines.done) - len(saved.lines.skipped)
        if drawn.plan.cluster or not drawn.follows_seed:
            return
        if labelled >= self._model.labelled + max(FEWEST_LABELS, labelled // 20):
            size = -(-len(drawn.draws) // _POOL_STEP) * _POOL_STEP
            pool = self._sampling.sampler.pool(size, drawn)
            guesses = aim.guesses(table, pool, self._answers(saved))
            self._model = _Model(labelled, pool, guesses, aim.doubts(table, pool, guesses))
            self._chores[2].wake()

    def _measure(self) -> None:
        saved, model, aim = self._file.saved, self._model, self._sampling.aim
        if len(saved.lines.done) >= FEWEST_LABELS and not saved.drawn.plan.cluster:
            with suppress(ModaError):  # The labels cannot give an interval yet.
                labels = self._answers(saved).labels(self._variables, aim.seed)
                aimed, level = aim.aimed(self._variables), self.goal.level
                self.widths = [*widths_of(labels, aimed, model.pool, model.guesses, level)]

    def _draw(self) -> None:
        drawn, lines = self._file.saved
        if self.is_drawn or lines.left > _ROWS_AHEAD:
            return
        longer = self._extended(drawn)
        self._sampling.layout.keys_of(longer.draws.rows)  # Here it keeps no label waiting.
        with self._file.current() as saved:
            if saved.drawn is drawn:
                self._file.write(self._file.laid_out(longer, saved.lines.sheet))
        self._chores[0].wake()

    def _extended(self, drawn: Drawn) -> Drawn:
        sampler, model, held = self._sampling.sampler, self._model, len(drawn.draws)
        total = min(held + max(ROUND_ROWS, held // 5), self.goal.rows)
        if not self.goal.is_targeted:
            return sampler.at_random(total, drawn)
        if model.doubts is None or not np.isin(drawn.draws.rows, model.pool).all():
            return sampler.at_random(min(held + _ROWS_AHEAD, total), drawn)
        return sampler.targeted(total, drawn, model.pool, model.doubts)
