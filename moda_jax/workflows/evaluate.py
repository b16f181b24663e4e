"""`evaluate`: a model's metrics on labelled text, and a test against another model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.adapting.checks.seen import refuse_seen_texts
from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, check_level, check_seed, listed
from moda_jax.estimands.metrics import cluster_effect, confusion_matrix, metrics_with_gaps
from moda_jax.estimands.ratings import rating_metrics
from moda_jax.io.files import as_file
from moda_jax.io.tables.columns import (
    Names,
    column_key,
    has_columns,
    split_names,
    texts_of,
)
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.runtime.progress import track
from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.design import Design
from moda_jax.stats.rounds import Rounds
from moda_jax.stats.significance import mcnemar_p, mcnemar_power
from moda_jax.study.code_lists import Code
from moda_jax.study.coders import one_line_each
from moda_jax.study.label_cells import aligned, cells_of
from moda_jax.study.matching import keys_of_texts
from moda_jax.study.names import ClassNames, label_key
from moda_jax.study.plans import DRAW, is_sample, places_in, plan_of
from moda_jax.study.rating import Rating, rating_of, ratings_in
from moda_jax.study.scheme import Scheme, check_labels, in_column
from moda_jax.study.sheets import rounds_in
from moda_jax.study.sources import stated_in
from moda_jax.study.variable import Variable
from moda_jax.text.copies import copy_groups
from moda_jax.workflows.load import BundleLike, load

# A text that stands more often than this is a common one, and not one row for each annotator.
_MOST_ANNOTATORS = 10


def evaluate(
    bundle: BundleLike,
    data: Data,
    labels: Any = None,
    *,
    against: BundleLike | None = None,
    classes: ClassNames = None,
    against_classes: ClassNames = None,
    probability_column: str | None = None,
    level: float = 0.95,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    label_column: Names | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Measure a model on the labelled rows, taken as a random sample of more such text.

    Rows that the model learned from are refused. Rows weigh the inverse of their chance in
    `probability_column`, or in `inclusion_probability` if the table has that.
    A rating gets its error and correlation, and several variables a record each in `variables`.
    With `against`, the result gains that model's metrics, McNemar's exact test, and the
    test's power at a significance level of `1 - level`.

    Args:
        bundle: A `Bundle`, or what `load` takes.
        data: A table or its path, or just the texts.
        labels: One label per row, if `data` has no label column.
        against: A second model to compare with.
        classes, against_classes: New names for each model's classes, as for `load`.
        probability_column: Each row's chance of being drawn, if the chances differed.
        level: The confidence level of every interval.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        label_column: The column of labels (default `label`). For a model of several variables,
            those to measure (default all).
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> accuracy = evaluate("bundle", "truth.csv")["accuracy"]
    >>> accuracy["low"] < accuracy["estimate"] < accuracy["high"]
    True
    """
    check_level(level)
    check_seed(seed)
    first, text_columns = load(bundle, classes=classes), split_names(text_column)
    second = None if against is None else load(against, classes=against_classes)
    if second and {*map(label_key, first.variable.classes)} != {
        *map(label_key, second.variable.classes)
    }:
        raise ModaError(
            f"The models' classes differ: {listed(first.classes)} against "
            f"{listed(second.classes)}. Rename them with --classes or --against_classes."
        )
    scheme = Scheme.of(label_column, None, None, first.variables)
    wanted = [*first.instrument.columns(text_columns), *scheme.columns, probability_column]
    table = read_table(as_file(data, sheet, encoding), wanted)
    columns = scheme.for_table(table, first.variables).columns
    chosen = _variables_in(first, columns)
    if labels is not None and len(columns) > 1:
        raise ModaError("Give the labels of several variables as columns of the table.")
    cells = {name: cells_of(table, aligned(labels, data), name, "label_column") for name in columns}
    for name in {each.column for each in chosen.values() if isinstance(each, Code)}:
        check_labels([v for v in chosen.values() if v.column == name], cells[name], "the model")
    truths = {number: _parsed(each, cells[each.column]) for number, each in chosen.items()}
    for number, variable in chosen.items():
        if variable.is_blank(truths[number]).all():
            raise ModaError(f"No row has a label in {variable.column!r}. Check --label_column.")
    is_labelled = ~np.all([chosen[n].is_blank(truth) for n, truth in truths.items()], 0)
    lines, rounds = np.flatnonzero(is_labelled), None
    if is_sample(table):
        lines, rounds = _drawn_lines(table, is_labelled)
    table, is_labelled = table.take(lines), is_labelled[lines]
    truths = {number: truth[lines] for number, truth in truths.items()}

    copies = np.ones(len(table))
    if has_columns(table, text_columns):
        texts = texts_of(table, text_columns)
        for model in filter(None, (first, second)):
            _refuse_if_seen(model, texts.filter(is_labelled), table)
        if not is_sample(table):  # One row for each annotator, say, is still one text.
            groups = copy_groups(keys_of_texts(texts))
            copies = np.minimum(np.bincount(groups)[groups], _MOST_ANNOTATORS)
    if rounds:
        chances = rounds.probabilities
        design = replace(Design.unlimited(chances), targeted=chances if np.ptp(chances) else None)
    else:
        stated = stated_in(table, probability_column)
        chances = stated.probabilities(np.arange(len(table))) if stated else np.ones(len(table))
        design = Design.unlimited(chances, copies)
    if is_sample(table):
        design = replace(design, clusters=plan_of(table).clusters(table))
    predicted = _predicted(first, table, text_columns)
    records = {
        variable.name: _measured(variable, truths[n], predicted[n], design, level)
        for n, variable in chosen.items()
    }
    if len(first.variables) > 1:
        return {"variables": records}
    [result], truth = records.values(), truths[0]
    if second:
        renumber = first.variable.parse(pa.array(second.classes))
        other = renumber[_predicted(second, table, text_columns)[0]]
        figures = _measured(chosen[0], truth, other, design, level)
        result["against"] = {
            k: v for k, v in figures.items() if k not in ("rows", "skipped", "level")
        }
        counts_as = is_labelled / copies / cluster_effect(other == truth, design, level)
        counts_as *= _counts_in_table(predicted[0] != other, design)
        result["mcnemar"] = _mcnemar(predicted[0] == truth, other == truth, counts_as, level, seed)
    return result


def _drawn_lines(
    sheet: pa.Table, is_labelled: Bool[np.ndarray, " lines"]
) -> tuple[Int[np.ndarray, " n"], Rounds | None]:
    """A line for each row down to the last label. Blank ones were skipped, and may be hard."""
    plan = plan_of(sheet)
    draws = places_in(sheet, DRAW, plan)
    lines, last = one_line_each(sheet, draws, is_labelled), draws[is_labelled].max()
    rounds = rounds_in([sheet]).first(last + 1) if plan.is_targeted else None
    return lines[draws[lines] <= last], rounds


def _counts_in_table(differ: Bool[np.ndarray, " n"], design: Design) -> Float[np.ndarray, " n"]:
    """Each row's weight, scaled so that the rows that `differ` count as their effective number."""
    if not differ.any():
        return np.ones(len(differ))
    own = design.weights[differ]
    return design.weights * own.sum() / (own @ own)


def _variables_in(model: Bundle, columns: Sequence[str]) -> dict[int, Variable]:
    """The model's variables whose labels these columns hold, by their position."""
    if len(model.variables) == len(columns) == 1:
        return {0: in_column(model.variables[0], columns[0])}
    known, spelled = (
        {column_key(v.column) for v in model.variables},
        {column_key(c): c for c in columns},
    )
    if unknown := [name for name in columns if column_key(name) not in known]:
        raise ModaError(
            f"--label_column names {listed(unknown)}, and the model has {model.measures}."
        )
    return {
        number: in_column(each, spelled[key])
        for number, each in enumerate(model.variables)
        if (key := column_key(each.column)) in spelled
    }


def _parsed(variable: Variable, cells: pa.Array) -> np.ndarray:
    """A model's scale may be only the span of the ratings that it met, so others are taken too."""
    if isinstance(variable, Rating) and variable.is_outside(ratings_in(cells, variable.name)).any():
        variable = rating_of(variable.name, cells)
    return variable.parse(cells)


def _measured(
    variable: Variable, truth: np.ndarray, predicted: np.ndarray, design: Design, level: float
) -> dict[str, Any]:
    labelled = ~variable.is_blank(truth)
    answered, of_answered = (truth[labelled], predicted[labelled]), design.of_subgroup(labelled)
    counts = {"rows": int(labelled.sum()), "skipped": int((~labelled).sum()), "level": level}
    if isinstance(variable, Rating):
        found = msgspec.to_builtins(rating_metrics(*answered, of_answered, level))
        return counts | found | {"scale": [variable.low, variable.high]}
    found = metrics_with_gaps(truth, predicted, variable.classes, (of_answered, design), level)
    confusion = confusion_matrix(*answered, len(variable.classes))
    return counts | msgspec.to_builtins(found) | {"confusion": confusion.tolist()}


def _mcnemar(
    first: Bool[np.ndarray, " rows"],
    second: Bool[np.ndarray, " rows"],
    counts_as: Float[np.ndarray, " rows"],
    level: float,
    seed: int,
) -> dict[str, Any]:
    """From the rows that each model gets right, and the share of a text that each row is."""
    only_first, only_second = (
        round(float(each @ counts_as)) for each in (first > second, second > first)
    )
    size = max(round(counts_as.sum()), only_first + only_second, 1)
    return {
        "only_bundle_right": only_first,
        "only_against_right": only_second,
        "p": float(mcnemar_p(only_first, only_second)),
        "power": mcnemar_power(only_first, only_second, size, 1 - level, seed),
    }


def _refuse_if_seen(model: Bundle, texts: pa.Array, table: pa.Table) -> None:
    fix = "Give rows that are new to it. For labels that adapted it, see `adapt`'s own estimates."
    refuse_seen_texts(model.seen, texts, fix)
    adapted = model.adaptation
    is_unrecorded = adapted and adapted.labelled and not model.adapted_on
    if adapted and is_unrecorded and is_sample(table) and plan_of(table).rows == adapted.rows:
        raise ModaError(
            "This sample is from a table of the size that the model was adapted to, and the "
            f"bundle has no sketch to show that other labels adapted it. {fix}"
        )


def _predicted(model: Bundle, table: pa.Table, text_columns: Sequence[str]) -> list[np.ndarray]:
    """Each variable's value for every row."""
    instrument = model.instrument

    def predicted(inputs: pa.Array) -> list[np.ndarray]:
        pairs = model.logits_by_variable(instrument.read(inputs))
        return [variable.predicted(logits) for variable, logits in pairs]

    parts = instrument.batching.map(predicted, [instrument.inputs(table, text_columns)])
    parts = track(parts, "Scoring", len(table), lambda each: len(each[0]))
    return [*map(np.concatenate, zip(*parts, strict=True))]
