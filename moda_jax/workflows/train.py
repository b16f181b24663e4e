"""`train`: labelled text from several domains in, a bundle out."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, check_choice, check_seed, listed, warn
from moda_jax.instruments.linear.recipes import RECIPES
from moda_jax.instruments.linear.training import train_linear
from moda_jax.instruments.validation import Corpus
from moda_jax.io.columns import MISSING_MARKS, Names, joined_text, split_names
from moda_jax.io.frames import Data, aligned, cells_of, label_type
from moda_jax.io.labels import (
    BLANK,
    MOST_CLASSES,
    MOST_GROUPS,
    categories,
    groups_of,
    refuse_identifiers,
)
from moda_jax.io.outputs import PathLike
from moda_jax.io.tables import read_table
from moda_jax.io.term_lists import read_terms
from moda_jax.models.linear import HeadKind

MODELS = {"linear": train_linear}
FEWEST_ROWS = 6


def train(
    data: Data,
    labels: Any = None,
    domains: Any = None,
    *,
    model: str = "linear",
    recipe: str = "best",
    head: HeadKind = "dsbias",
    dsnorm: bool = True,
    exclude_terms: PathLike | Sequence[str] = (),
    text_column: Names = "text",
    label_column: str = "label",
    domain_column: str = "domain",
    seed: int = 0,
) -> Bundle:
    """Tune and train a model that others can adapt. Rows with no label are left out.

    Args:
        data: A table or its path, or just the texts.
        labels: One label per row, if `data` has no label column.
        domains: One domain per row. With neither these nor a column, there is one domain.
        recipe: `"best"`, or `"paper"` for the features and tuning of the paper.
        head: `"dsbias"`, `"intercept"` (the paper's Base), `"dr"` or `"gr"`.
        dsnorm: Whether to centre the features in each domain.
        exclude_terms: Words and phrases to keep out of the bundle, or a file with one a line.
    """
    check_choice("model", model, MODELS)
    check_choice("recipe", recipe, RECIPES)
    check_choice("head", head, get_args(HeadKind))
    check_seed(seed)
    excluded_terms = read_terms(exclude_terms)
    text_columns = split_names(text_column)
    table = read_table(data, [*text_columns, label_column, domain_column])
    texts = joined_text(table, text_columns, "text_column", "\n")

    labels, domains = aligned(labels, data), aligned(domains, data)
    classes, numbers = categories(cells_of(table, labels, label_column, "label_column"))
    labelled = numbers != BLANK
    rows = int(labelled.sum())
    refuse_identifiers(classes, rows, MOST_CLASSES, "labels", "label_column")
    if rows < FEWEST_ROWS:
        raise ModaError(f"Training needs at least {FEWEST_ROWS} labelled rows, and got {rows}.")
    if len(classes) < 2:
        raise ModaError(f"Every label is {listed(classes)}. Training needs two classes or more.")
    if rows < len(table):
        warn(f"Rows with no label are left out: {len(table) - rows:,} of {len(table):,}.")
    if marks := [name for name in classes if name in MISSING_MARKS]:
        warn(f"{listed(marks)} is taken as a class. If it means no label, empty those cells.")

    cells = cells_of(
        table, domains, domain_column, "domain_column", optional=domain_column == "domain"
    )
    domain_names, domain_numbers = groups_of(cells.filter(labelled))
    if domain_names == ["(blank)"]:
        domain_names = ["all"]
    refuse_identifiers(domain_names, rows, MOST_GROUPS, "domains", "domain_column")

    corpus = Corpus(
        texts if labelled.all() else texts.filter(labelled),
        numbers[labelled].astype(np.int32),
        tuple(classes),
        domain_numbers.astype(np.int32),
        tuple(domain_names),
    )
    instrument, facts = MODELS[model](
        corpus, recipe=recipe, head=head, dsnorm=dsnorm, excluded_terms=excluded_terms, seed=seed
    )
    if not facts.converged:
        warn("The solver stopped before it converged. Check the card's accuracies before use.")
    return Bundle(
        corpus.classes, instrument, facts, label_type=label_type(table, labels, label_column)
    )
