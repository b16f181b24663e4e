"""The producer's table and flags, checked."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from moda_jax.errors import ModaError, check_at_least, check_choice, check_seed, listed, warn
from moda_jax.io.files import PathLike
from moda_jax.io.tables.columns import Names, split_names, texts_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.io.term_lists import read_terms
from moda_jax.models.linear import HeadKind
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
from moda_jax.training.heads.settings import Technique
from moda_jax.training.linear.recipes import RECIPES
from moda_jax.training.options import FusionMode, Options

FEWEST_ROWS = 6
_DEFAULT_BASE = "FacebookAI/roberta-base"


class ModelKind(NamedTuple):
    """`trainer` is imported when needed. `takes` holds the model's own flags, with defaults."""

    trainer: str
    takes: dict[str, Any]


_WORD_NETWORK = ModelKind(
    "networks.words:train_words", {"vectors": None, "fusion": "joint", "epochs": None}
)
MODELS = {
    "linear": ModelKind("linear.training:train_linear", {"dsnorm": True, "max_terms": None}),
    "frozen": ModelKind("networks.encoder:train_frozen", {"dsnorm": True, "base": _DEFAULT_BASE}),
    "encoder": ModelKind(
        "networks.encoder:train_encoder", {"base": _DEFAULT_BASE, "fusion": "none", "epochs": None}
    ),
    "average": ModelKind(
        "networks.words:train_words", {"dsnorm": True, "vectors": None, "fusion": "joint"}
    ),
    "cnn": _WORD_NETWORK,
    "bilstm": _WORD_NETWORK,
}


def training_options(
    model: str = "linear",
    recipe: str = "best",
    head: HeadKind = "dsbias",
    exclude_terms: PathLike | Sequence[str] = (),
    checkpoints: PathLike | None = None,
    credit: str = "",
    terms_of_use: str = "",
    seed: int = 0,
    **flags: Any,
) -> Options:
    """`flags` are those that only some models take."""
    check_choice("model", model, MODELS)
    check_choice("recipe", recipe, RECIPES)
    check_choice("head", head, get_args(HeadKind))
    check_seed(seed)
    own = _own_flags(model, **flags)
    return Options(
        model,
        recipe,
        Technique(head, own.get("dsnorm", False)),
        seed,
        read_terms(exclude_terms),
        source=Path(own.get("base") or own.get("vectors") or ""),
        fusion=own.get("fusion", "none"),
        epochs=own.get("epochs"),
        max_terms=own.get("max_terms"),
        credit=credit,
        terms_of_use=terms_of_use,
        checkpoints=None if checkpoints is None else Path(checkpoints),
    )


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


def _own_flags(model: str, **flags: Any) -> dict[str, Any]:
    """The model's own flags with their defaults. One that it would ignore is refused."""
    given = {flag: value for flag, value in flags.items() if value is not None}
    takes = MODELS[model].takes
    for flag, value in given.items():
        if flag not in takes and (flag, value) not in [("dsnorm", False), ("fusion", "none")]:
            users = listed(name for name, kind in MODELS.items() if flag in kind.takes)
            raise ModaError(
                f"--model={model} takes no --{flag}. That is for {users or 'no model'}."
            )
    if "vectors" in takes and "vectors" not in given:
        raise ModaError(
            f"--model={model} needs --vectors: a file of word vectors, or a Hugging Face encoder "
            "such as google-bert/bert-base-uncased."
        )
    check_choice("fusion", given.get("fusion", "none"), get_args(FusionMode))
    if (model, given.get("fusion")) == ("average", "fixed"):
        raise ModaError("--model=average has no encoder to hold fixed. Use --fusion=joint or none.")
    for flag in ("epochs", "max_terms"):
        check_at_least(flag, given.get(flag, 1), 1)
    return takes | given
