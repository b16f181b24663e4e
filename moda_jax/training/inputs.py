"""The producer's table, checked."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.tables.columns import Names, split_names, texts_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.shapes import Int
from moda_jax.study.code_lists import codes_in, separators_in
from moda_jax.study.label_cells import aligned, cells_of, label_type
from moda_jax.study.label_slips import check_classes
from moda_jax.study.names import (
    BLANK,
    MOST_CLASSES,
    MOST_GROUPS,
    groups_of,
    label_categories,
    label_key,
    refuse_identifiers,
    unlisted,
)
from moda_jax.study.scheme import Scheme
from moda_jax.study.variable import Categorical
from moda_jax.training.corpus import Corpus

FEWEST_ROWS = 6
_FIX = (
    "If it means no label, name it in --unlabelled. If all labels are classes, add --unlabelled= "
    "with nothing after it."
)


def read_corpus(
    data: Data,
    labels: Any,
    domains: Any,
    text_column: Names,
    label_column: str | Scheme,
    domain_column: str,
    unlabelled: Names | None = None,
    uses_unlabelled: bool = False,
) -> Corpus:
    scheme = Scheme((label_column,)) if isinstance(label_column, str) else label_column
    if max(len(scheme.columns), len(scheme.defined)) > 1:
        raise _several_variables([each.name for each in scheme.defined] or scheme.columns)
    text_columns, [column] = split_names(text_column), scheme.columns
    table = read_table(data, [*text_columns, column, domain_column])
    texts = texts_of(table, text_columns)

    labels, domains = aligned(labels, data), aligned(domains, data)
    given = str(unlabelled) if np.isscalar(unlabelled) else unlabelled  # Python may give -1.
    marks = {label_key(str(each)) for each in split_names(given)} - {""}
    cells = _without(cells_of(table, labels, column, "label_column"), marks)
    if scheme.is_plain:
        # An empty list vouches that every label is a class.
        classes, values = _classes_in(cells, is_vouched=unlabelled is not None and not marks)
        variable = Categorical(classes, label_type(table, labels, column))
    else:
        [variable] = scheme.variables({column: [cells]})
        values = variable.parse(cells)
    labelled = ~variable.is_blank(values)
    rows = int(labelled.sum())
    if rows < FEWEST_ROWS:
        raise ModaError(f"Training needs at least {FEWEST_ROWS} labelled rows, and got {rows}.")
    if len(np.unique(values[labelled])) < 2:
        first = cells[int(labelled.argmax())].as_py()
        raise ModaError(f"Every label is {listed([first])}. Training needs two classes or more.")
    if rows < len(table) and not uses_unlabelled:
        warn(f"Rows with no label are left out: {len(table) - rows:,} of {len(table):,}.")

    cells = cells_of(
        table, domains, domain_column, "domain_column", optional=domain_column == "domain"
    )
    domain_names, domain_numbers = groups_of(cells.filter(labelled))
    if domain_names == ["(blank)"]:
        domain_names = ["all"]
    refuse_identifiers(domain_names, rows, MOST_GROUPS, "domains", "domain_column")

    return Corpus(
        texts if labelled.all() else texts.filter(labelled),
        values[labelled].astype(np.int32 if isinstance(variable, Categorical) else float),
        variable,
        domain_numbers.astype(np.int32),
        tuple(domain_names),
        texts.filter(~labelled),
    )


def _without(cells: pa.Array, marks: set[str]) -> pa.Array:
    """The cells, with the labels that have these keys made empty."""
    if not marks:
        return cells
    encoded = cells.dictionary_encode()
    kept = [
        each * (label_key(unlisted(each)) not in marks) for each in encoded.dictionary.to_pylist()
    ]
    return pa.array(kept, cells.type).take(encoded.indices)


def _classes_in(
    cells: pa.Array, is_vouched: bool
) -> tuple[tuple[str, ...], Int[np.ndarray, " rows"]]:
    classes, numbers = label_categories(cells)
    counts = np.bincount(numbers[numbers != BLANK]).tolist()
    refuse_identifiers(classes, sum(counts), MOST_CLASSES, "labels", "label_column")
    if not is_vouched and sum(counts) >= FEWEST_ROWS and len(classes) > 1:
        if separators := separators_in(classes):
            several = next(each for each in classes if len(codes_in(each, separators) or ()) > 1)
            raise ModaError(
                f"The label {several!r} lists several codes, and a model is trained on one "
                "variable. Give each code a column of 0 and 1, and name one with --label_column. "
                "If all labels are classes, add --unlabelled= with nothing after it."
            )
        for remark in check_classes(classes, counts, _FIX):
            warn(remark)
    return tuple(classes), numbers


def _several_variables(names: Iterable[str]) -> ModaError:
    return ModaError(
        f"A model is trained on one variable, and got several: {listed(names, 8)}. Choose a column "
        "with --label_column. `moda adapt` takes all the resulting bundles at once."
    )
