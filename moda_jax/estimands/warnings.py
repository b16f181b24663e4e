"""Reasons to doubt a measurement, in words for the person who will publish it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from moda_jax.adapting.adaptation import Adapted
from moda_jax.errors import listed
from moda_jax.shapes import Int
from moda_jax.stats.randomness import mix_p, rank_sum_p
from moda_jax.study.labels import Labels

_LEAST_FAMILIARITY = 0.6
_MOST_TIES = 0.1
_NOT_RANDOM_P = 0.001


def warnings_for(
    adapted: Adapted,
    labels: Labels,
    verified: bool,
    groups: Int[np.ndarray, " rows"] | None,
) -> Iterator[str]:
    filled = adapted.familiarity[adapted.lengths > 0]
    if empty := len(adapted.familiarity) - len(filled):
        yield f"Rows that hold no words ({empty:,}) count in the shares like any other."
    if len(filled) and filled.mean() < _LEAST_FAMILIARITY:
        yield (
            f"The model knows few of this table's words or values: it covers {filled.mean():.0%}. "
            "Check the language and the columns, or use a model trained on more similar text."
        )
    unadapted = adapted.probabilities if adapted.unadapted is None else adapted.unadapted
    best = unadapted == unadapted.max(1, keepdims=True)
    if (tied := np.mean(best.sum(1) > 1)) > _MOST_TIES:
        yield (
            f"Before adapting, {tied:.0%} of the rows tie between classes, and go to the first of "
            "them. That skews the unadapted predictions, but not corrected shares."
        )
    if not adapted.converged:
        yield "The refit stopped before it converged. The estimates hold for the model as it is."

    sample, classes = labels.answered, labels.variable.classes
    if not len(sample):
        yield (
            "There are no random labels, so there is no accuracy and no interval. The shares are "
            "uncorrected counts of predictions, and can be far off. Label rows from "
            "`moda sample`, or name a column of labels with --label_column."
        )
        return
    if skipped := int(labels.skipped.sum()):
        yield (
            f"Some drawn rows were skipped ({skipped:,}). The intervals cover any labels for them, "
            "but the estimates and the corrected columns assume that they are like the rest."
        )
    if not labels.draws.reached.all():
        yield "Some groups of the sample have no drawn row. The intervals allow for anything there."
    if not verified and (signs := _signs_of_selection(adapted, sample, groups)):
        yield (
            f"The labelled rows do not look like a random sample: they differ from the rest in "
            f"{' and '.join(signs)}. If they were chosen, the estimates are biased. Label rows "
            "from `moda sample`, and pass these as --train_labels."
        )
    if len(np.unique(sample.values)) == 1:
        yield f"Every label is {listed([classes[sample.values[0]]])}. Check that this is right."
    yield from _no_better_than_commonest(adapted, sample, classes)


def _signs_of_selection(adapted: Adapted, sample: Labels, groups: np.ndarray | None) -> list[str]:
    """Compare on what no label has touched."""
    p_values = {
        "position in the table": rank_sum_p(np.arange(len(sample.draws.strata)), sample.draws.rows),
        "length": rank_sum_p(adapted.lengths, sample.draws.rows),
        "their mix of groups": 1.0 if groups is None else mix_p(groups, sample.draws.rows),
    }
    if adapted.unadapted is not None:
        p_values["the model's confidence"] = rank_sum_p(adapted.unadapted.max(1), sample.draws.rows)
        p_values["predicted class"] = mix_p(adapted.unadapted.argmax(1), sample.draws.rows)
    return [sign for sign, p in p_values.items() if p < _NOT_RANDOM_P]


def _no_better_than_commonest(
    adapted: Adapted, sample: Labels, classes: Sequence[str]
) -> Iterator[str]:
    """Warn unless the model leads by at least a standard error."""
    design = sample.draws.design
    commonest = int(np.bincount(sample.values, design.weights).argmax())
    right = adapted.probabilities[sample.draws.rows].argmax(1) == sample.values
    lead = right.astype(float) - (sample.values == commonest)
    if design.weights @ lead <= design.variance(lead[:, None])[0] ** 0.5 + 1e-9:
        yield (
            f"The model ({design.weights @ right:.0%} accurate) does no better, within the noise, "
            f"than always answering the commonest class, {listed([classes[commonest]])} "
            f"({design.weights @ (sample.values == commonest):.0%}). The corrected shares still "
            "hold, but do not rely on its predictions."
        )
