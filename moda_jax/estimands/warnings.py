"""What the reader of a measurement should know, in words for the person who will publish it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from moda_jax.adapting.adaptation import Adapted
from moda_jax.errors import listed
from moda_jax.estimands.metrics import Baseline
from moda_jax.instruments.columns import Columns
from moda_jax.study.labels import Labels

_LEAST_FAMILIARITY = 0.6
_MOST_TIES = 0.1
# Fewer empty rows than this can move a share by only a point or so.
_MOST_EMPTY = 0.02
_MOST_EVIDENCE = 3
# Few models agree this well with labels that are new to them.
_SUSPECT_AGREEMENT, _FEWEST_TO_SUSPECT = 0.93, 30


def warnings_for(
    adapted: Adapted, labels: Labels, doubts: Sequence[str], baseline: Baseline | None
) -> Iterator[str]:
    """What changes the result or its use. `doubts` are on the labels' randomness."""
    sample = labels.answered
    if doubts:
        yield (
            f"The labelled rows are not a random sample: {'; '.join(doubts[:_MOST_EVIDENCE])}. "
            "They adapted the model, but give no accuracy and no interval, and the shares are "
            "uncorrected counts that can be far off. Label rows from `moda sample`, and pass these "
            "as --train_labels. If they were drawn with known chances, name that column with "
            "--probability_column. Drop any column that only records the labelling. If you know "
            "that they are random, add --assume_random."
        )
    elif not len(sample):
        yield (
            "There are no random labels, so there is no accuracy and no interval. The shares are "
            "uncorrected counts of predictions, and can be far off. Label rows from "
            "`moda sample`, or name a column of labels with --label_column."
        )
    if skipped := int(labels.skipped.sum()):
        yield (
            f"Some drawn rows were skipped ({skipped:,}). The intervals cover any labels for them, "
            "but the estimates and the corrected columns assume that they are like the rest."
        )
    if len(sample) and not labels.draws.reached.all():
        yield "Some groups of the sample have no drawn row. The intervals allow for anything there."
    if len(np.unique(sample.values)) == 1:
        name = labels.variable.classes[sample.values[0]]
        yield f"Every label is {listed([name])}. Check that this is right."
    if baseline and not baseline.beaten:
        yield (
            "The model does no better, within the noise, than always answering the commonest "
            f"class, {listed([baseline.answer])}. Do not rely on its predictions, and check that "
            "each label stands beside its own text."
        )
    instrument = adapted.instrument
    if isinstance(instrument, Columns) and instrument.answers and len(sample) >= _FEWEST_TO_SUSPECT:
        answers = adapted.out_of_fold["before"].predicted[~labels.skipped]
        if baseline and baseline.beaten and np.mean(answers == sample.values) >= _SUSPECT_AGREEMENT:
            yield (
                "The answers agree with nearly all the labels. If the model that gave them was "
                "trained or prompted on these labels, every figure here is wrong, and bare answers "
                "cannot show that. Give its probabilities as --score_columns, which can."
            )
    if np.mean(adapted.lengths == 0) > _MOST_EMPTY:
        yield _empty_rows(adapted)
    filled = adapted.familiarity[adapted.lengths > 0]
    if len(filled) and filled.mean() < _LEAST_FAMILIARITY:
        yield (
            f"The model knows few of this table's words or values: it covers {filled.mean():.0%}. "
            "Check the language and the columns, or use a model trained on more similar text."
        )


def notes_for(adapted: Adapted) -> Iterator[str]:
    """What is worth knowing, and leaves the estimates as they are."""
    if 0 < np.mean(adapted.lengths == 0) <= _MOST_EMPTY:
        yield _empty_rows(adapted)
    is_best = adapted.unadapted == adapted.unadapted.max(1, keepdims=True)
    if (tied := np.mean(is_best.sum(1) > 1)) > _MOST_TIES:
        yield (
            f"Before adapting, {tied:.0%} of the rows tie between classes, and go to the first of "
            "them. That skews the unadapted predictions, but not corrected shares."
        )
    if not adapted.converged:
        yield "The refit stopped before it converged. The estimates hold for the model as it is."


def _empty_rows(adapted: Adapted) -> str:
    count = np.sum(adapted.lengths == 0)
    return f"Rows that hold no words ({count:,}) count in the shares like any other."
