"""Whether labels that Moda did not draw itself could be a random sample of their table."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.adapting.results import READ_COLUMN, Adapted
from moda_jax.arrow import numbered, take_rows
from moda_jax.errors import listed
from moda_jax.io.tables.cells import as_text
from moda_jax.io.tables.columns import (
    MISSING_MARKS,
    column_key,
    has_columns,
    is_number,
    numbers_of,
    texts_of,
    without_columns,
)
from moda_jax.shapes import Bool, Int
from moda_jax.stats.design import draw_order
from moda_jax.stats.probabilities import softmax
from moda_jax.stats.randomness import clumping_p, different_p, mean_p, mix_p
from moda_jax.study.draws import REPEATED_TEXTS, Draws
from moda_jax.study.labels import Answers

# The chance that all the tests together doubt a sample that is random, at most.
_FALSE_ALARM = 2e-4
# Rows this near each other may be one document, or one sitting of a coder.
_NEIGHBOURHOODS = (4, 32, 256)
_MOST_KINDS, _LEAST_OF_OWN_DRAW = 1000, 0.9
# Folds train on each other's rows, which can double the variance of their mean prediction.
_CROSS_FIT_INFLATION = 2.0
_ABOUT_LABELLING = re.compile("(?i)annot|batch|coded|coder|done|drawn|gold|label|sampl|split|train")

# A p-value, and what it shows if it is small.
Test = tuple[float, str]


def evidence_of_selection(
    answers: Answers,
    draws: Draws,
    adapted: Adapted,
    table: pa.Table,
    text_columns: Sequence[str],
    groups: Int[np.ndarray, " rows"] | None,
    seed: int,
) -> list[str]:
    """What sets the labelled rows apart from a random sample, if anything does.

    `table` lacks its label column. No row is compared by anything that its own label touched.
    """
    stated, reviewed = answers.stated, adapted.reviewed
    if stated and not stated.is_named and len(stated.cells.take(draws.rows).unique()) > 1:
        return [f"they were drawn with unequal chances, by the column {stated.name!r}"]
    if draws.clusters is not None:
        return _evidence_among_clusters(draws.clusters, draws)
    compared = draws.with_others(seed)
    is_drawn = np.isin(compared, draws.rows)
    if is_drawn.all():
        return []
    rows = table if len(compared) == len(table) else take_rows(table, compared)

    tests: list[Test] = []
    if has_columns(rows, text_columns):
        texts = numbered(texts_of(rows, text_columns))
        # A copy was as likely to be drawn as its twin. Unlabelled rows may have been thinned out.
        chances = draws.probabilities
        kept = (~is_drawn).sum() / (len(table) - len(draws))
        chance = float(np.max(chances / (chances + (1 - chances) * kept)))
        different = len(np.unique(texts[is_drawn]))
        evidence = f"{len(draws):,} of them hold only {different:,} {REPEATED_TEXTS}"
        tests.append((clumping_p(texts, is_drawn, chance), evidence))
    if draws.has_equal_chances and draws.reached.all():
        probabilities, is_labelled = (
            softmax(reviewed.unadapted),
            np.isin(reviewed.compared, draws.rows),
        )
        differences = {
            "position in the table": different_p(compared, is_drawn),
            "length": different_p(reviewed.lengths[compared], is_drawn),
            "the model's confidence": different_p(probabilities.max(1), is_labelled),
            "predicted class": mix_p(probabilities.argmax(1), is_labelled),
            "their mix of groups": 1.0 if groups is None else mix_p(groups[compared], is_drawn),
        }
        tests += [(p, f"they differ from the rest in {what}") for what, p in differences.items()]
        if not adapted.instrument.has_scores:
            for measured in adapted.measured:
                logits = np.log(measured.probabilities[compared] + 1e-6)
                logits -= logits.mean(1, keepdims=True)
                p = mean_p(logits, is_drawn, _CROSS_FIT_INFLATION)
                tests.append((p, "they differ from the rest in what the model predicts"))
        tests += [_test_of_own_draw(draws, each) for each in {0, seed}]
        for size in _NEIGHBOURHOODS:
            p = clumping_p(compared // size, is_drawn)
            tests.append((p, "they stand together in runs of neighbouring rows"))
        others = without_columns(rows, text_columns)
        for name, cells in zip(others.column_names, others.columns, strict=True):
            if not _is_added(name, others.column_names):
                tests += _tests_of_column(name, as_text(cells).combine_chunks(), is_drawn)
    return _evidence(tests)


def _test_of_own_draw(draws: Draws, seed: int) -> Test:
    """Labels that were copied from a sheet hold the first rows of Moda's order for this seed.

    If that sample was plain they hold little else, and if it was targeted they go far down it.
    """
    is_drawn = np.isin(draw_order(np.zeros_like(draws.strata), seed), draws.rows, kind="table")
    first, is_plain = int(is_drawn.argmin()), is_drawn[: len(draws)].mean() > _LEAST_OF_OWN_DRAW
    evidence = "they come from a sheet of Moda's with unequal chances, so give that as --labels"
    return 1.0 if is_plain else float(is_drawn.mean()) ** first, evidence


def _evidence(tests: Sequence[Test]) -> list[str]:
    return list(dict.fromkeys(what for p, what in tests if p * len(tests) < _FALSE_ALARM))


def _evidence_among_clusters(clusters: Int[np.ndarray, " rows"], draws: Draws) -> list[str]:
    _, firsts, sizes = np.unique(clusters, return_index=True, return_counts=True)
    is_drawn = np.isin(np.arange(len(sizes)), clusters[draws.rows])
    if is_drawn.all() or not draws.has_equal_chances:
        return []
    values = {"position in the table": firsts, "size": sizes}
    return _evidence(
        [
            (different_p(each, is_drawn), f"their clusters differ from the rest in {what}")
            for what, each in values.items()
        ]
    )


def _is_added(name: str, names: Sequence[str]) -> bool:
    """Whether a column is Moda's own output, which differs on labelled rows by design.

    Such a column stands beside a `prediction` with the same prefix, if it has one.
    """
    starts = (
        each.removesuffix("prediction")
        for each in map(column_key, names)
        if each.endswith("_prediction")
    )
    own = "|".join(["", *map(re.escape, starts)])
    return bool(
        re.fullmatch(f"(?:{own})(?:p_.+|corrected(?:_.+)?|{READ_COLUMN})", column_key(name))
    )


def _tests_of_column(name: str, cells: pa.Array, is_drawn: Bool[np.ndarray, " rows"]) -> list[Test]:
    cells = cells.fill_null("")
    kinds = numbered(cells)
    if not kinds.any() or _records_labelling(name, cells, kinds, is_drawn):
        return []
    values = len(np.unique(kinds[is_drawn]))
    clumps = f"they come in clumps, from only {values:,} of the values of {listed([name])}"
    tests = [(clumping_p(kinds, is_drawn), clumps)]
    differs = f"they differ from the rest in {listed([name])}"
    if kinds.max() < _MOST_KINDS:
        tests.append((mix_p(kinds, is_drawn), differs))
    if is_number(cells.filter(is_drawn)).all() and is_number(cells).all():
        numbers = numbers_of(pa.table({"cells": cells}), "cells")
        tests.append((different_p(np.nan_to_num(numbers), is_drawn), differs))
    return tests


def _records_labelling(name: str, cells: pa.Array, kinds: np.ndarray, is_drawn: np.ndarray) -> bool:
    """Whether a column, such as `coder` or `done`, is filled in or set because a row was labelled.

    A flag of any other name that marks just the labelled rows may be what they were chosen by.
    """
    is_usual = kinds == np.bincount(kinds[~is_drawn]).argmax()
    marks_labelled = is_usual[~is_drawn].mean() > 0.9 and is_drawn[~is_usual].mean() > 0.8
    is_blank = cells[int(is_usual.argmax())].as_py().strip() in ("", *MISSING_MARKS)
    return bool(marks_labelled and (is_blank or _ABOUT_LABELLING.search(name)))
