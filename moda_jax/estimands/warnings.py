"""What the reader of a measurement should know, in words for the person who will publish it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from moda_jax.adapting.results import Adapted, Measured, Reviewed
from moda_jax.errors import listed
from moda_jax.estimands.agreement import Agreement
from moda_jax.estimands.metrics import Baseline
from moda_jax.instruments.columns import Columns
from moda_jax.instruments.stack import Stack
from moda_jax.stats.intervals import Interval
from moda_jax.study.code_lists import NO_CODE, Code
from moda_jax.study.labels import Labels
from moda_jax.study.rating import Rating

_LEAST_FAMILIARITY = 0.6
_MOST_TIES = 0.1
# Fewer empty rows than this can move a share by only a point or so.
_MOST_EMPTY = 0.02
_MOST_EVIDENCE = 3
# Few models agree this well with labels that are new to them.
_SUSPECT_AGREEMENT, _FEWEST_TO_SUSPECT = 0.93, 30
# Krippendorff's own, for tentative conclusions.
_LEAST_ALPHA = 0.667
_ON_SKIPS = {
    Code: f" If no code applies to a row, type {NO_CODE!r}.",
    Rating: " Error and correlation describe the rated rows only.",
}


def warnings_for(
    adapted: Adapted, labels: Sequence[Labels], doubts: Sequence[str]
) -> Iterator[str]:
    """What changes the whole result or its use. `doubts` are on the labels' randomness."""
    reviewed = adapted.reviewed
    if doubts:
        yield (
            f"The labelled rows are not a random sample: {'; '.join(doubts[:_MOST_EVIDENCE])}. "
            "They adapted the model, but give no accuracy and no interval, and the shares are "
            "uncorrected counts that can be far off. Label rows from `moda sample`, and pass these "
            "as --train_labels. If they were drawn with known chances, name that column with "
            "--probability_column. Drop any column that only records the labelling. If you know "
            "that they are random, add --assume_random."
        )
    elif not any(len(each.answered) for each in labels):
        yield (
            "There are no random labels, so there is no accuracy and no interval. The shares are "
            "uncorrected counts of predictions, and can be far off. Label rows from "
            "`moda sample`, or name a column of labels with --label_column."
        )
    if np.mean(reviewed.lengths == 0) > _MOST_EMPTY:
        yield _empty_rows(reviewed)
    filled = reviewed.familiarity[(reviewed.lengths > 0) & ~np.isnan(reviewed.familiarity)]
    if len(filled) and filled.mean() < _LEAST_FAMILIARITY:
        yield (
            f"The model knows few of this table's words or values: it covers {filled.mean():.0%}. "
            "Check the language and the columns, or use a model trained on more similar text."
        )


def variable_warnings(
    adapted: Adapted,
    measured: Measured,
    labels: Labels,
    skill: Baseline | Interval | None,
    agreement: Agreement | None,
) -> Iterator[str]:
    """What changes one variable's result. `skill` is a rating's correlation, or a baseline."""
    sample, variable = labels.answered, labels.variable
    if skipped := int(labels.skipped.sum()):
        yield (
            f"Some drawn rows were skipped ({skipped:,}). The intervals cover any labels for them, "
            "but the estimates and the corrected columns assume that they are like the rest."
        ) + _ON_SKIPS.get(type(variable), "")
    if len(sample) and not labels.draws.reached.all():
        yield "Some groups of the sample have no drawn row. The intervals allow for anything there."
    if len(np.unique(sample.values)) == 1:
        value = sample.values[0]
        name = f"{value:g}" if isinstance(variable, Rating) else variable.classes[value]
        yield f"Every label is {listed([name])}. Check that this is right."
    if agreement and (alpha := agreement.krippendorff_alpha) is not None and alpha < _LEAST_ALPHA:
        yield (
            f"The coders agree poorly: Krippendorff's alpha is {alpha:.2f}, and {_LEAST_ALPHA} is "
            "the usual minimum. The estimates describe their combined labels. Sharpen the "
            "definitions, and settle the rows in disagreements.csv with --rulings."
        )
    advice = "Do not rely on its predictions, and check that each label stands beside its own text."
    model = "The word model" if measured.refined else "The model"
    if measured.refined:
        advice = "Do not rely on the predictions of rows that the encoder did not read."
    if isinstance(skill, Interval) and skill.ends[0] <= 0:
        yield f"{model}'s predictions show no clear correlation with the ratings. {advice}"
    if isinstance(skill, Baseline) and not skill.beaten:
        yield (
            f"{model} does no better, within the noise, than always answering the commonest "
            f"class, {listed([skill.answer])}. {advice}"
        )
    lead = adapted.instrument
    if isinstance(lead, Stack) and lead.lead:
        lead = lead.members[lead.lead.member].instrument
    if isinstance(lead, Columns) and lead.answers and len(sample) >= _FEWEST_TO_SUSPECT:
        answers = measured.out_of_fold["before"].predicted[~labels.skipped]
        is_beaten = isinstance(skill, Baseline) and skill.beaten
        if is_beaten and np.mean(answers == sample.values) >= _SUSPECT_AGREEMENT:
            yield (
                "The answers agree with nearly all the labels. If the model that gave them was "
                "trained or prompted on these labels, every figure here is wrong, and bare answers "
                "cannot show that. Give its probabilities as --score_columns, which can."
            )


def notes_for(adapted: Adapted) -> Iterator[str]:
    """What is worth knowing, and leaves the estimates as they are."""
    reviewed = adapted.reviewed
    if 0 < np.mean(reviewed.lengths == 0) <= _MOST_EMPTY:
        yield _empty_rows(reviewed)
    is_best = reviewed.unadapted == reviewed.unadapted.max(1, keepdims=True)
    if adapted.instrument.has_scores and (tied := np.mean(is_best.sum(1) > 1)) > _MOST_TIES:
        yield (
            f"Before adapting, {tied:.0%} of the rows tie between classes, and go to the first of "
            "them. That skews the unadapted predictions, but not corrected shares."
        )
    if adapted.method == "bias" and adapted.measured[0].refined:
        yield "Only the rows that the encoder read have the predictions of the producer's weights."
    if not all(each.converged for each in adapted.measured):
        yield "The refit stopped before it converged. The estimates hold for the model as it is."


def _empty_rows(reviewed: Reviewed) -> str:
    count = np.sum(reviewed.lengths == 0)
    return f"Rows that hold no words ({count:,}) count in the shares like any other."
