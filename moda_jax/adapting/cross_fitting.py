"""Cross-fitting: scoring each labelled row by a fit that left its fold out.

The labels that adapt a model can then measure it too.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from moda_jax.adapting.method import Task
from moda_jax.shapes import Bool, Float, Int


class Folds:
    """A random split of a task's examples. The representative ones are shared out evenly.

    Folds split the rows as the draw did: whole clusters stay together, and copies of a text do not.
    Anything else would break the intervals' coverage.
    """

    def __init__(self, task: Task, count: int) -> None:
        self._task, self.count, examples = task, count, task.examples
        representative = np.bincount(examples.units, examples.representative) > 0
        order = np.random.default_rng(task.seed).permutation(len(representative))
        order = order[np.argsort(~representative[order], kind="stable")]
        self.of_row: Int[np.ndarray, " rows"] = np.argsort(order)[examples.units] % count

    def without(self, *folds: int) -> Bool[np.ndarray, " rows"]:
        """The rows that a fit which leaves these folds out is trained on."""
        return ~np.isin(self.of_row, folds)

    def out_of_fold(
        self, score: Callable[[int, Bool[np.ndarray, " rows"]], np.ndarray]
    ) -> Float[np.ndarray, "rows classes *rest"]:
        """Put together `score(fold, its rows)`, which must use a fit that left that fold out."""
        parts = [score(fold, self.of_row == fold) for fold in range(self.count)]
        return np.concatenate(parts)[np.argsort(np.argsort(self.of_row, kind="stable"))]

    def share_flipped(
        self,
        first: Float[np.ndarray, "rows classes"],
        second: Float[np.ndarray, "rows classes"],
        rows: Int[np.ndarray, " rows"] | slice = slice(None),
    ) -> float:
        """The share of these representative rows that just one of two models predicts rightly."""
        examples, predicted = self._task.examples, self._task.variable.predicted
        labels = examples.labels[rows]
        flipped = (predicted(first) == labels) != (predicted(second) == labels)
        return float(np.mean(flipped, where=examples.representative[rows]))
