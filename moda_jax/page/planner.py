"""Rounds behind the page: adapting as labels come in, and drawing rows before they run out."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.adapting.aiming import FEWEST_LABELS, Aim, Guess
from moda_jax.arrow import take_rows
from moda_jax.errors import ModaError
from moda_jax.page.chores import Chore
from moda_jax.page.precision import Width, widths_of
from moda_jax.page.sheet_file import Saved, SheetFile
from moda_jax.page.worker import Worker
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
        self.worker = Worker(sampling.aim)
        self.goal, self._file, self._sampling, self._variables = goal, file, sampling, variables
        self.widths: list[Width] = []
        self.has_reached_width = False
        self._model = _Model(0, np.zeros(0, int), (), None)
        self._checked = len(file.saved.lines.done) // ROUND_ROWS
        self._chores = Chore(self._draw), Chore(self._fit), Chore(self._measure)
        self._drawing, self._fitting, self._measuring = self._chores
        self.wake()

    @property
    def problems(self) -> list[str]:
        drawing, fitting = self._drawing.problem, self._fitting.problem
        fitting = fitting and f"The model cannot learn yet, so new rows are random. {fitting}"
        return [*filter(None, [drawing, fitting]), *self.worker.warnings]

    @property
    def has_model(self) -> bool:
        return bool(self._model.guesses)

    @property
    def is_drawn(self) -> bool:
        """Whether the sheet holds all the rows that it will."""
        return len(self._file.saved.drawn.draws) >= self.goal.rows

    def wake(self) -> None:
        """After a change."""
        self._judge_width()
        for chore in self._chores:
            chore.wake()

    def close(self) -> None:
        for chore in self._chores:
            chore.close()
        self.worker.close()

    def _judge_width(self) -> None:
        """Only every `ROUND_ROWS` labels from the second round on, or luck would end a study."""
        rounds, past = divmod(len(self._file.saved.lines.done), ROUND_ROWS)
        wanted = self.goal.width
        if wanted and self.widths and rounds > 1 and (rounds > self._checked or not past):
            self.has_reached_width |= max(each.now for each in self.widths) <= wanted
        self._checked = max(rounds, self._checked)

    def _answers(self, saved: Saved) -> Answers:
        return answers_in([saved.lines.sheet], saved.drawn, self._sampling.aim.scheme.columns)

    def _fit(self) -> None:
        saved = self._file.saved
        drawn, labelled = saved.drawn, len(saved.lines.done) - len(saved.lines.skipped)
        if drawn.plan.cluster or not drawn.follows_seed:
            return
        if labelled >= self._model.labelled + max(FEWEST_LABELS, labelled // 20):
            size = -(-len(drawn.draws) // _POOL_STEP) * _POOL_STEP
            pool = self._sampling.sampler.pool(size, drawn)
            rows, answers = take_rows(self._sampling.table, pool), self._answers(saved).within(pool)
            self._model = _Model(labelled, pool, *self.worker.call(_learn, rows, answers))
            self._measuring.wake()

    def _measure(self) -> None:
        saved, model, aim = self._file.saved, self._model, self._sampling.aim
        if len(saved.lines.done) >= FEWEST_LABELS and not saved.drawn.plan.cluster:
            with suppress(ModaError):  # The labels cannot give an interval yet.
                labels = self._answers(saved).labels(self._variables, aim.seed)
                aimed, level = aim.aimed(self._variables), self.goal.level
                self.widths = [*widths_of(labels, aimed, model.pool, model.guesses, level)]
                self._judge_width()

    def _draw(self) -> None:
        before = self._file.saved
        if self.is_drawn or before.lines.left > _ROWS_AHEAD:
            return
        # Outside the file's lock, so that it keeps no label waiting.
        longer = self._file.laid_out(self._extended(before.drawn), before.lines.sheet)
        with self._file.current() as saved:
            if saved is before:
                self._file.write(longer)
            elif saved.drawn is before.drawn:  # Only labels have come in since.
                self._file.write(self._file.laid_out(longer.drawn, saved.lines.sheet))
        self._drawing.wake()

    def _extended(self, drawn: Drawn) -> Drawn:
        sampler, model, held = self._sampling.sampler, self._model, len(drawn.draws)
        total = min(held + max(ROUND_ROWS, held // 5), self.goal.rows)
        if not self.goal.is_targeted:
            return sampler.at_random(total, drawn)
        if model.doubts is None or not np.isin(drawn.draws.rows, model.pool).all():
            return sampler.at_random(min(held + _ROWS_AHEAD, total), drawn)
        return sampler.targeted(total, drawn, model.pool, model.doubts)


def _learn(
    aim: Aim, pool: pa.Table, answers: Answers
) -> tuple[list[Guess], Float[np.ndarray, " pool"]]:
    guesses = aim.guesses(pool, answers)
    return guesses, aim.doubts(pool, guesses)
