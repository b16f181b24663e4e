"""The consumer's labels that were not drawn at random."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.arrow import in_batches, pc, take_rows
from moda_jax.bundle import Bundle
from moda_jax.errors import warn
from moda_jax.io.tables.columns import joined_text, text_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.study.labels import Extra, Labelling
from moda_jax.study.names import BLANK, class_numbers
from moda_jax.study.sheets import text_gists
from moda_jax.text.vocabulary import positions_in

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

# A text that is no row of the table, and one that could be any of several.
_OUTSIDE, _AMBIGUOUS = -1, -2


class _Texts(NamedTuple):
    exact: pa.Array
    gists: pa.Array

    @staticmethod
    def of(table: pa.Table, text_columns: Sequence[str]) -> _Texts | None:
        if (gists := text_gists(table, text_columns)) is None:
            return None
        return _Texts(joined_text(table, text_columns, "text_column", "\n"), gists)


def read_train_labels(
    source: Data,
    model: Bundle,
    table: pa.Table,
    labelling: Labelling,
    text_columns: Sequence[str],
    label_column: str,
) -> Extra:
    """Keep each text once. Those of the random sample go, or they would judge themselves."""
    instrument, nothing = model.instrument, np.zeros(0, int)
    if source is None:
        return Extra(instrument.inputs(table[:0], text_columns), nothing, nothing, nothing)
    sheet = read_table(source, [*instrument.columns(text_columns), label_column])
    labels = class_numbers(text_of(sheet, label_column, "label_column"), model.classes)
    sheet, labels = sheet.filter(labels != BLANK), labels[labels != BLANK]
    inputs = instrument.inputs(sheet, text_columns)

    own = _Texts.of(sheet, text_columns)
    if own is None or _Texts.of(table[:0], text_columns) is None:
        warn("With no text column, check yourself that --train_labels holds no sampled row.")
        return Extra(inputs, labels, nothing, nothing)

    # Only rows with the letters and digits of a labelled text matter, and a table may be large.
    alike = (pc.is_in(text_gists(each, text_columns), own.gists) for each in in_batches(table))
    related = np.flatnonzero(np.concatenate([np.asarray(each) for each in alike]))
    table = take_rows(table, related)
    in_table = _Texts.of(table, text_columns)
    assert in_table is not None
    first_copy = positions_in(in_table.exact, in_table.exact)
    rows = _rows_in_table(own, in_table, first_copy)
    outside = np.flatnonzero(rows == _OUTSIDE)
    outside = outside[_is_first(own.exact.take(outside))]
    inside = np.flatnonzero(
        (rows >= 0) & ~np.isin(rows, first_copy[np.isin(related, labelling.drawn)])
    )
    # Of two labels for one row, the one with the row's own spelling is the surer.
    respelled = pc.not_equal(own.exact.take(inside), in_table.exact.take(rows[inside]))
    inside = inside[np.argsort(np.asarray(respelled), kind="stable")]
    inside = inside[_is_first(pa.array(rows[inside]))]

    # The table's own rows are trained on, so that their out-of-fold scores are their own.
    matched = instrument.inputs(table.take(rows[inside]), text_columns)
    positions = positions_in(pa.array(first_copy), pa.array(rows[inside]))
    copies = np.flatnonzero(positions >= 0)
    return Extra(
        pa.concat_arrays([matched, inputs.take(outside)]),
        labels[np.concatenate([inside, outside])],
        related[copies],
        positions[copies],
    )


def _rows_in_table(
    own: _Texts, in_table: _Texts, first_copy: Int[np.ndarray, " rows"]
) -> Int[np.ndarray, " labelled"]:
    """The first row of the table with each text, or else with the same letters and digits.

    Spreadsheets mangle quotes and emoji, and a sampled row must be known even so. The match
    does not depend on the sample, so sampled rows and others are treated alike.
    """
    exact = positions_in(own.exact, in_table.exact)
    similar = positions_in(own.gists, in_table.gists)
    first_similar = positions_in(in_table.gists, in_table.gists)
    has_variants = np.isin(similar, first_similar[first_similar != first_copy])
    return np.where(exact >= 0, exact, np.where(has_variants, _AMBIGUOUS, similar))


def _is_first(values: pa.Array) -> Bool[np.ndarray, " values"]:
    return positions_in(values, values) == np.arange(len(values))
