"""Where a study's labels come from: Moda's sheets, files of ids and labels, or a column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.files import as_file
from moda_jax.io.tables.columns import column_key, has_columns, text_of
from moda_jax.io.tables.reading import is_table
from moda_jax.study.clusters import rows_of_whole_clusters
from moda_jax.study.coders import RULING, typed_labels
from moda_jax.study.covariates import ids_of
from moda_jax.study.draws import Draws, StatedProbabilities
from moda_jax.study.label_cells import cells_of
from moda_jax.study.labels import Answers
from moda_jax.study.plans import PROBABILITY, is_sample
from moda_jax.study.round_records import RECORD
from moda_jax.study.rows import rows_by_id
from moda_jax.study.sheets import answers_in, read_sheet, sample_in
from moda_jax.text.copies import first_copies
from moda_jax.text.vocabulary import positions_in


def read_answers(
    labels: Any,
    table: pa.Table,
    text_columns: Sequence[str],
    label_columns: Sequence[str],
    id_column: str | None,
    probability_column: str | None,
    encoding: str | None = None,
) -> Answers:
    """`labels` is one or more tables, one value for each row, or `None` for the table's own."""
    sources = [labels] if isinstance(labels, str) or is_table(labels) else labels
    if not (isinstance(sources, list | tuple) and sources and all(map(is_table, sources))):
        if id_column:
            raise ModaError("--id_column joins a file of labels to the table. Give --labels too.")
        if labels is not None and len(label_columns) > 1:
            raise ModaError("Give the labels of several variables as columns of the table.")
        cells = {
            name: cells_of(table, labels, name, "label_column", optional=name == "label")
            for name in label_columns
        }
        return replace(Answers.in_columns(cells), stated=stated_in(table, probability_column))

    files = [Path(source).resolve() for source in sources if isinstance(source, str | Path)]
    if len(set(files)) < len(files):
        raise ModaError("--labels names a file twice. Give each coder's file once.")
    sheets = [
        read_sheet(as_file(each, None, encoding), label_columns, id_column) for each in sources
    ]
    if any(has_columns(each, [RULING]) and not has_columns(each, label_columns) for each in sheets):
        raise ModaError("A file of rulings goes in --rulings, and the coders' files in --labels.")
    is_targeted = any(has_columns(each, [RECORD]) for each in sheets)
    if id_column and not (is_targeted or all(map(is_sample, sheets))):
        return _joined(sheets, table, text_columns, label_columns, id_column, probability_column)
    if probability_column and column_key(probability_column) != PROBABILITY:
        raise ModaError("Moda drew this sample, and knows its chances. Drop --probability_column.")
    drawn = sample_in(sheets, table, text_columns, label_columns, id_column)
    return answers_in(sheets, drawn, label_columns)


def in_clusters(answers: Answers, table: pa.Table, column: str) -> Answers:
    """The same answers, of which the user says that whole groups of this column were drawn.

    Unless chances are stated, a row of such a group that has no label was skipped.
    """
    if answers.plan is not None:
        if column_key(column) == column_key(answers.cluster_column or ""):
            return answers
        raise ModaError(
            "Moda drew this sample, and not in these clusters. Drop --cluster here. To cluster a "
            "regression's errors, give it to `moda estimate`."
        )
    clusters, offered = ids_of(table, column, "cluster"), answers.offered
    labelled = offered.rows if answers.blanks == "skipped" else answers.filled_rows
    if len(labelled) and not (answers.stated and answers.stated.is_named):
        rows = rows_of_whole_clusters(clusters, labelled)
        lines = positions_in(pa.array(rows), pa.array(offered.rows))
        taken = pa.array(lines, mask=lines < 0)
        cells = {n: [c.take(taken).fill_null("") for c in own] for n, own in answers.cells.items()}
        offered = Draws.stratified(offered.strata, rows)
        answers = replace(answers, cells=cells, blanks="skipped")
    return replace(answers, offered=replace(offered, clusters=clusters), cluster_column=column)


def _joined(
    sheets: Sequence[pa.Table],
    table: pa.Table,
    text_columns: Sequence[str],
    label_columns: Sequence[str],
    id_column: str,
    probability_column: str | None,
) -> Answers:
    """Files of ids and labels. Each further line with the same id is another coder's."""
    found = [rows_by_id(sheet, table, id_column, text_columns) for sheet in sheets]
    listed_rows = np.concatenate(found)
    offered = listed_rows[first_copies(listed_rows)]
    cells: dict[str, list[pa.Array]] = {name: [] for name in label_columns}
    for sheet, rows in zip(sheets, found, strict=True):
        typed = {name: typed_labels(sheet, name) for name in label_columns}
        lines = np.arange(len(rows))
        while len(lines):
            position = positions_in(pa.array(offered), pa.array(rows[lines]))
            taken = pa.array(lines[position], mask=position < 0)
            for name in label_columns:
                cells[name].append(typed[name].take(taken).fill_null(""))
            lines = np.delete(lines, position[position >= 0])
    if not len(offered):
        raise ModaError("The file given as --labels has no label yet. Fill it in, and save it.")
    # A file that lists only some rows lists those that were drawn, so its gaps are skipped rows.
    draws = Draws.stratified(np.zeros(len(table), int), offered)
    name, stated = probability_column or PROBABILITY, None
    if all(has_columns(sheet, [name]) for sheet in sheets):
        in_files = pa.concat_arrays([text_of(sheet, name) for sheet in sheets])
        line = positions_in(pa.array(np.arange(len(table))), pa.array(listed_rows))
        stated = pa.table({name: in_files.take(pa.array(line, mask=line < 0))})
    stated = stated_in(table if stated is None else stated, probability_column)
    return Answers(
        draws, cells, "skipped" if len(offered) < len(table) else "not drawn", stated=stated
    )


def stated_in(table: pa.Table, probability_column: str | None) -> StatedProbabilities | None:
    name = probability_column or PROBABILITY
    if probability_column or has_columns(table, [name]):
        return StatedProbabilities(
            name, text_of(table, name, "probability_column"), bool(probability_column)
        )
    return None
