"""`evaluate`: a model's metrics on labelled text, and a test against another model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.adapting.checks.seen import refuse_seen_texts
from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, check_level, check_seed, listed
from moda_jax.estimands.metrics import confusion_matrix, metrics_with_gaps
from moda_jax.io.files import as_file
from moda_jax.io.tables.columns import Names, has_columns, numbers_of, split_names, texts_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.runtime.progress import track
from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.design import Design
from moda_jax.stats.significance import mcnemar_p, mcnemar_power
from moda_jax.study.label_cells import aligned, cells_of
from moda_jax.study.matching import keys_of_texts
from moda_jax.study.names import BLANK, ClassNames, label_key
from moda_jax.study.sheets import DRAW, is_sample, plan_of
from moda_jax.study.sources import stated_in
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
    label_column: str = "label",
    seed: int = 0,
) -> dict[str, Any]:
    """Measure a model on the labelled rows, taken as a random sample of more such text.

    Rows that the model learned from are refused. Rows weigh the inverse of their chance in
    `probability_column`, or in `inclusion_probability` if the table has that.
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
        label_column: The column of labels.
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
    if second and {*map(label_key, first.classes)} != {*map(label_key, second.classes)}:
        raise ModaError(
            f"The models' classes differ: {listed(first.classes)} against "
            f"{listed(second.classes)}. Rename them with --classes or --against_classes."
        )
    wanted = [*first.instrument.columns(text_columns), label_column, probability_column]
    table = read_table(as_file(data, sheet, encoding), wanted)
    truth = first.variable.parse(
        cells_of(table, aligned(labels, data), label_column, "label_column")
    )
    if (truth == BLANK).all():
        raise ModaError(f"No row has a label in {label_column!r}. Check --label_column.")
    is_drawn = truth != BLANK
    if is_sample(table):  # Blank rows above the last label were skipped, and may be the hard ones.
        order = numbers_of(table, DRAW)
        is_drawn |= order < np.nanmax(order, where=is_drawn, initial=0)
    table, truth = table.filter(is_drawn), truth[is_drawn]
    labelled = truth != BLANK

    copies = np.ones(len(truth))
    if has_columns(table, text_columns):
        texts = texts_of(table, text_columns)
        for model in filter(None, (first, second)):
            _refuse_if_seen(model, texts.filter(labelled), table)
        if not is_sample(table):  # One row for each annotator, say, is still one text.
            groups = copy_groups(keys_of_texts(texts))
            copies = np.minimum(np.bincount(groups)[groups], _MOST_ANNOTATORS)
    stated = stated_in(table, probability_column)
    chances = stated.probabilities(np.arange(len(table))) if stated else np.ones(len(table))
    design = Design.unlimited(chances, copies)

    def measured(predicted: np.ndarray) -> dict[str, Any]:
        designs = design.of_subgroup(labelled), design
        found = metrics_with_gaps(truth, predicted, first.classes, designs, level)
        confusion = confusion_matrix(truth[labelled], predicted[labelled], len(first.classes))
        return msgspec.to_builtins(found) | {"confusion": confusion.tolist()}

    predicted = _predicted(first, table, text_columns)
    counts = {"rows": int(labelled.sum()), "skipped": int((~labelled).sum())}
    result = {**counts, "level": level, **measured(predicted)}
    if second:
        renumber = first.variable.parse(pa.array(second.classes))
        other = renumber[_predicted(second, table, text_columns)]
        result["against"] = measured(other)
        result["mcnemar"] = _mcnemar(
            predicted == truth, other == truth, labelled / copies, level, seed
        )
    return result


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


def _predicted(
    model: Bundle, table: pa.Table, text_columns: Sequence[str]
) -> Int[np.ndarray, " rows"]:
    instrument = model.instrument
    parts = instrument.batching.map(
        lambda inputs: model.variable.predicted(model.logits(instrument.read(inputs))),
        [instrument.inputs(table, text_columns)],
    )
    return np.concatenate(list(track(parts, "Scoring", len(table), len)))
