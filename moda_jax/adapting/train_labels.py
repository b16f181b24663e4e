"""The consumer's labels that were not drawn at random. They adapt a model, and measure nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.arrow import take_rows
from moda_jax.errors import warn
from moda_jax.instruments.base import Instrument
from moda_jax.io.tables.columns import has_columns, text_of, texts_of
from moda_jax.shapes import Int, Shaped
from moda_jax.study.labels import Labels
from moda_jax.study.matching import keys_of_rows
from moda_jax.text.copies import first_copies
from moda_jax.text.vocabulary import positions_in

# A text that is no row of the table, and one that could be any of several.
_OUTSIDE, _AMBIGUOUS = -1, -2


class TrainLabels(NamedTuple):
    """Labelled texts that somebody chose.

    Row `table_rows[i]` of the table has the text of label number `label_of_row[i]`, and so must be
    scored out of fold.
    """

    inputs: pa.Array
    values: Shaped[np.ndarray, " chosen"]
    table_rows: Int[np.ndarray, " copies"]
    label_of_row: Int[np.ndarray, " copies"]


def read_train_labels(
    sheet: pa.Table | None,
    instrument: Instrument,
    table: pa.Table,
    sample: Labels,
    text_columns: Sequence[str],
) -> TrainLabels:
    """Keep each text once. Those of the random sample go, or they would judge themselves."""
    nothing = np.zeros(0, int)
    if sheet is None:
        return TrainLabels(instrument.inputs(table[:0], text_columns), nothing, nothing, nothing)
    variable = sample.variable
    values = variable.parse(text_of(sheet, variable.column, "label_column"))
    sheet, values = sheet.filter(~variable.is_blank(values)), values[~variable.is_blank(values)]
    inputs = instrument.inputs(sheet, text_columns)
    if not (has_columns(sheet, text_columns) and has_columns(table, text_columns)):
        warn("With no text column, check yourself that --train_labels holds no sampled row.")
        return TrainLabels(inputs, values, nothing, nothing)

    # Only the table's copies of a labelled text matter, and a table may be large.
    texts, keys = texts_of(sheet, text_columns), keys_of_rows(sheet, text_columns)
    table_keys = keys_of_rows(table, text_columns)
    related = np.flatnonzero(np.isin(table_keys, keys))
    table, table_keys = take_rows(table, related), pa.array(table_keys[related])
    table_texts = texts_of(table, text_columns)

    # A text stands for the table's first row with its very spelling, or else with its words.
    # The match does not depend on the sample, so sampled rows and others are treated alike.
    first_alike, first_equal = (positions_in(each, each) for each in (table_keys, table_texts))
    equal, alike = positions_in(texts, table_texts), positions_in(pa.array(keys), table_keys)
    has_spellings = np.isin(alike, first_alike[first_alike != first_equal])
    rows = np.where(equal >= 0, equal, np.where(has_spellings, _AMBIGUOUS, alike))

    outside = np.flatnonzero(rows == _OUTSIDE)
    outside = outside[first_copies(positions_in(texts, texts)[outside])]
    sampled = first_equal[np.isin(related, sample.draws.rows)]
    inside = np.flatnonzero((rows >= 0) & ~np.isin(rows, sampled))
    # Of two labels for one row, the one with the row's own spelling is the surer.
    inside = inside[np.argsort(equal[inside] < 0, kind="stable")]
    inside = inside[first_copies(rows[inside])]

    # The table's own rows are trained on, so that their out-of-fold scores are their own.
    matched = instrument.inputs(table.take(rows[inside]), text_columns)
    label_of_row = positions_in(pa.array(first_equal), pa.array(rows[inside], pa.int32()))
    return TrainLabels(
        pa.concat_arrays([matched, inputs.take(outside)]),
        values[np.concatenate([inside, outside])],
        related[label_of_row >= 0],
        label_of_row[label_of_row >= 0],
    )
