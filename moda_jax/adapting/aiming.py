"""Aiming a round of the sample at the rows whose labels would narrow the intervals most.

A share's variance is least if each row's chance is proportional to the root of its expected squared
error (Zrnic and Candes 2024). That root is the row's *doubt*. A labelled row's doubt comes from
a prediction out of fold, and so is the one that it would have had without its label.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.adapting.adaptation import LabelledTable, adapt_instrument
from moda_jax.adapting.members import Sources, model_for
from moda_jax.adapting.outside_scores import Remarks
from moda_jax.adapting.stacking import STACK
from moda_jax.arrow import pc, take_rows
from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.tables.columns import texts_of
from moda_jax.shapes import Bool, Float
from moda_jax.stats.squares import fitted_power
from moda_jax.study.labels import Answers, Labels
from moda_jax.study.names import label_key
from moda_jax.study.rating import Rating
from moda_jax.study.scheme import Scheme, filled
from moda_jax.study.variable import Variable
from moda_jax.text.grams import lacks_spaces

FEWEST_LABELS = STACK.fewest_labels
# These were set with `experiments.estimates.rounds`. First, the least doubt as a share of the mean:
# rows that the model is sure of must be drawn too, or nothing would show that it is wrong.
_FLOOR, _FLOOR_STEPS = 0.5, 10
# The prior mean and spread of the power of p (1 - p) that squared errors follow.
_POWER_OF_CLASSES, _POWER_OF_RATINGS = (0.5, 0.4), (0.0, 0.5)
# Rows with a keyword are taken to be cases half the time, with the weight of this many labels.
_KEYWORD_LABELS, _MOST_KEYWORD_DOUBT = 2, 10


class Guess(NamedTuple):
    """A model's view of one variable in a pool of rows. The labels are a sample of that pool."""

    labels: Labels
    probabilities: Float[np.ndarray, "pool classes"]


@dataclass(frozen=True)
class Aim:
    """What a round aims at: the class or variable `name`, or else all of them alike."""

    sources: Sources
    scheme: Scheme
    text_columns: Sequence[str]
    name: str | None
    keywords: Sequence[str]
    seed: int

    def guesses(self, pool: pa.Table, answers: Answers) -> list[Guess]:
        """Adapt on `answers` within the pool. Variables with too few labels are left out."""
        cells = {
            name: own
            for name, own in answers.cells.items()
            if max(len(filled([each])) for each in own) >= FEWEST_LABELS
        }
        if not cells:
            raise ModaError(
                f"--targeted learns from the labels so far, and needs {FEWEST_LABELS} or more. "
                "Label the sample's rows first, and save it."
            )
        defined = tuple(each for each in self.scheme.defined if each.column in cells)
        scheme = replace(self.scheme, columns=(*cells,), defined=defined)
        columns = self.text_columns
        texts = texts_of(take_rows(pool, answers.filled_rows), columns)
        sources = replace(self.sources, remarks=Remarks([], []))
        model = model_for(sources, scheme, cells, pool, columns, texts, "auto")
        for warning in sources.remarks.warnings:
            warn(warning)
        self.aimed(model.variables)
        labels = answers.labels(model.variables, self.seed)
        adapted = adapt_instrument(
            model.instrument, LabelledTable(pool, columns, labels, seed=self.seed), "auto"
        )
        found = (each.probabilities.astype(float) for each in adapted.measured)
        return [*map(Guess, labels, found)]

    def aimed(self, variables: Sequence[Variable]) -> list[list[int]]:
        """The positions of the classes that are aimed at, for each variable."""
        key, found = self.name and label_key(self.name), []
        for each in variables:
            name, classes = label_key(each.name), [*map(label_key, each.classes)]
            own = [k for k, c in enumerate(classes) if key in (c, f"{name}:{c}", f"{name}: {c}")]
            own = [] if isinstance(each, Rating) else own
            found.append([*range(len(classes))] if key in (None, name) else own)
        if not any(found):
            names = [each.name for each in variables]
            names += [c for each in variables if not isinstance(each, Rating) for c in each.classes]
            raise ModaError(
                f"--aim names {self.name!r}, and the variables and classes are "
                f"{listed(dict.fromkeys(names))}. A class with no label yet needs a --codebook."
            )
        return found

    def doubts(self, pool: pa.Table, guesses: Sequence[Guess]) -> Float[np.ndarray, " pool"]:
        """Each row's, for any labels so far. With no `guesses`, only the keywords count."""
        matches = self._matches(pool)
        relative = [_with_keywords(np.ones(len(pool)), matches, matches.mean())]
        if guesses:
            aimed = zip(guesses, self.aimed([g.labels.variable for g in guesses]), strict=True)
            relative = [_relative_squares(guess, own, matches) for guess, own in aimed if own]
        doubts = np.sqrt(np.mean(relative, 0))
        for _ in range(_FLOOR_STEPS):  # Each step raises the mean, by less and less.
            doubts = np.maximum(doubts, _FLOOR * doubts.mean())
        return doubts

    def _matches(self, pool: pa.Table) -> Bool[np.ndarray, " pool"]:
        """Which rows have a word that starts with a keyword."""
        if not self.keywords:
            return np.zeros(len(pool), bool)
        texts = texts_of(pool, self.text_columns)
        start = "" if lacks_spaces(texts) else r"(?:^|[^\pL\pN])"
        pattern = f"{start}(?:{'|'.join(map(re.escape, self.keywords))})"
        matches = np.asarray(pc.match_substring_regex(texts, pattern, ignore_case=True))
        if not matches.any():
            warn(f"None of {len(pool):,} random texts holds {listed(self.keywords, 5)}.")
        return matches


def _relative_squares(
    guess: Guess, classes: list[int], matches: Bool[np.ndarray, " pool"]
) -> Float[np.ndarray, " pool"]:
    """Expected squared errors over their mean, with these classes counted alike.

    They follow the model's own variances only as far as its errors on the labels have done.
    """
    sample, probabilities = guess.labels.answered, guess.probabilities[:, classes]
    rows, variable = sample.draws.rows, sample.variable
    squares = np.square(variable.outcomes(sample.values)[:, classes] - probabilities[rows])
    variances = probabilities * (1 - probabilities) + 1e-6
    prior = _POWER_OF_RATINGS if isinstance(variable, Rating) else _POWER_OF_CLASSES
    expected = variances ** np.clip(fitted_power(squares, variances[rows], *prior), 0, 1)
    relative = (expected / expected.mean(0)).mean(1)
    seen, errors = np.zeros((2, len(matches)))
    seen[rows], errors[rows] = 1, squares.mean(1)
    mean = float(sample.draws.design.weights @ errors[rows]) + 0.25 / len(rows)
    others = (seen @ matches - seen, errors @ matches - errors)
    return _with_keywords(relative, matches, mean, *others)


def _with_keywords(
    relative: Float[np.ndarray, " pool"],
    matches: Bool[np.ndarray, " pool"],
    mean: float,
    labels: Float[np.ndarray, " pool"] | float = 0,
    squares: Float[np.ndarray, " pool"] | float = 0,
) -> Float[np.ndarray, " pool"]:
    """Expect of a row with a keyword at least the mean error of the other labelled ones.

    Those have this many `labels`, and this sum of `squares`. `mean` is that of all the rows.
    """
    of_matches = (squares + 0.25 * _KEYWORD_LABELS) / np.maximum(labels + _KEYWORD_LABELS, 1)
    least = np.minimum(of_matches / max(mean, 1e-9), _MOST_KEYWORD_DOUBT**2)
    return np.maximum(relative, matches * least)
