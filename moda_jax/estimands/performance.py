"""How well a model does on a table, allowing for rows that the coders skipped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from moda_jax.stats.intervals import Interval
from moda_jax.stats.metrics import Metrics, metrics

if TYPE_CHECKING:
    from jaxtyping import Int

    from moda_jax.study.labels import Labelling


@dataclass(frozen=True)
class Performance:
    accuracy: Interval
    macro_f1: Interval
    kappa: Interval | None
    precision: dict[str, Interval | None]
    recall: dict[str, Interval | None]

    @staticmethod
    def named(found: Metrics, classes: Sequence[str]) -> Performance:
        precision, recall = (
            dict(zip(classes, each, strict=True)) for each in (found.precision, found.recall)
        )
        return Performance(found.accuracy, found.macro_f1, found.kappa, precision, recall)


def performance(
    labelling: Labelling,
    predicted: Int[np.ndarray, " n"],
    instability: float,
    classes: Sequence[str],
    level: float,
) -> Performance:
    """`predicted` holds a class for every drawn row, skipped or not."""
    sample, skipped, count = labelling.answered, labelling.skipped, len(classes)
    found = metrics(sample.labels, predicted[~skipped], count, sample.design, level, instability)
    cases = [found]
    if skipped.any():
        # At best all skipped rows were predicted right. At worst all wrong, and of one class.
        worst = (np.where(predicted == each, (each + 1) % count, each) for each in range(count))
        for guesses in (predicted, *worst):
            labels = np.where(skipped, guesses, labelling.labels)
            cases.append(metrics(labels, predicted, count, labelling.design, level, instability))
    unreached = labelling.unreached[labelling.strata].mean()

    def widest(first: Interval | None, *others: Interval | None) -> Interval | None:
        if first is None:
            return None
        ends = [end for each in (first, *others) if each for end in each.ends]
        low, high = min(ends), max(ends)
        return Interval.spanning(
            first.estimate, (min(low, low * (1 - unreached)), high + unreached * (1 - high))
        )

    accuracy, macro_f1, kappa = (
        widest(*(getattr(case, name) for case in cases))
        for name in ("accuracy", "macro_f1", "kappa")
    )
    assert accuracy is not None
    assert macro_f1 is not None
    precision = list(map(widest, *(case.precision for case in cases)))
    recall = list(map(widest, *(case.recall for case in cases)))
    return Performance.named(Metrics(accuracy, macro_f1, kappa, precision, recall), classes)
