"""The producer's table, checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.tables.columns import Names, split_names, texts_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.shapes import Int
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
)
from moda_jax.training.corpus import Corpus

FEWEST_ROWS = 6


def read_corpus(
    data: Data,
    labels: Any,
    domains: Any,
    text_column: Names,
    label_column: str,
    domain_column: str,
    unlabelled: Names | None = None,
    uses_unlabelled: bool = False,
) -> Corpus:
    text_columns = split_names(text_column)
    table = read_table(data, [*text_columns, label_column, domain_column])
    texts = texts_of(table, text_columns)

    labels, domains = aligned(labels, data), aligned(domains, data)
    classes, numbers = label_categories(cells_of(table, labels, label_column, "label_column"))
    given = str(unlabelled) if np.isscalar(unlabelled) else unlabelled  # Python may give -1.
    marks = {label_key(str(each)) for each in split_names(given)} - {""}
    classes, numbers = _without(classes, numbers, marks)
    labelled = numbers != BLANK
    rows = int(labelled.sum())
    refuse_identifiers(classes, rows, MOST_CLASSES, "labels", "label_column")
    if rows < FEWEST_ROWS:
        raise ModaError(f"Training needs at least {FEWEST_ROWS} labelled rows, and got {rows}.")
    if len(classes) < 2:
        raise ModaError(f"Every label is {listed(classes)}. Training needs two classes or more.")
    if rows < len(table) and not uses_unlabelled:
        warn(f"Rows with no label are left out: {len(table) - rows:,} of {len(table):,}.")
    if unlabelled is None or marks:  # An empty list vouches that every label is a class.
        check_classes(classes, np.bincount(numbers[labelled]).tolist())

    cells = cells_of(
        table, domains, domain_column, "domain_column", optional=domain_column == "domain"
    )
    domain_names, domain_numbers = groups_of(cells.filter(labelled))
    if domain_names == ["(blank)"]:
        domain_names = ["all"]
    refuse_identifiers(domain_names, rows, MOST_GROUPS, "domains", "domain_column")

    return Corpus(
        texts if labelled.all() else texts.filter(labelled),
        numbers[labelled].astype(np.int32),
        tuple(classes),
        domain_numbers.astype(np.int32),
        tuple(domain_names),
        texts.filter(~labelled),
        label_type(table, labels, label_column),
    )


def _without(
    classes: list[str], numbers: Int[np.ndarray, " rows"], marks: set[str]
) -> tuple[list[str], Int[np.ndarray, " rows"]]:
    """The classes and each row's number, once the labels with these keys are blank."""
    kept = [name for name in classes if label_key(name) not in marks]
    renumbered = [kept.index(name) if name in kept else BLANK for name in classes]
    return kept, np.array([*renumbered, BLANK])[numbers]
