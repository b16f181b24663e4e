"""Lexicon files: tables of weights, and LIWC dictionaries."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.columns import find_column, is_number, numbers_of, text_of
from moda_jax.io.labels import MOST_CLASSES, categories, refuse_identifiers
from moda_jax.io.tables import format_of, read_table
from moda_jax.io.text_files import open_text
from moda_jax.io.writers import without_formula_guards

if TYPE_CHECKING:
    from jaxtyping import Float

_WORD_COLUMNS = ("word", "term", "token")
_WEIGHT_COLUMNS = ("weight", "score", "valence", "mean")
_CLASS_COLUMNS = ("class", "category", "label", "sentiment", "polarity", "emotion")


class Entries(NamedTuple):
    """Words, phrases and stems (`happ*`) as the file spells them."""

    words: list[str]
    classes: list[str]
    weights: Float[np.ndarray, "words classes"]


def read_lexicon(path: Path) -> Entries:
    entries = _read_dictionary(path) if format_of(path) == ".dic" else _read_weights(path)
    if not entries.weights.any():
        raise ModaError(f"The lexicon {path} gives no word a weight.")
    return entries


def _read_weights(path: Path) -> Entries:
    """Read `word,weight`, a column per class, or `word,class` with or without a weight."""
    table = read_table(path, _WORD_COLUMNS)
    if not _named(table, _WORD_COLUMNS) and is_number(pa.array(table.column_names)).tolist() == [
        False,
        True,
    ]:
        headless = table.cast(pa.schema([(name, pa.string()) for name in table.column_names]))
        first = pa.table([[name] for name in table.column_names], schema=headless.schema)
        table = pa.concat_tables([first, headless]).rename_columns(["word", "weight"])
    word, weight = _named(table, _WORD_COLUMNS), _named(table, _WEIGHT_COLUMNS)
    category = _named(table, _CLASS_COLUMNS)
    is_numeric = category and len(table) and is_number(text_of(table, category)).all()
    if category and is_numeric and not weight and (numbers_of(table, category) < 0).any():
        weight, category = category, None
    numeric = (
        [weight]
        if weight
        else [
            name
            for name in table.column_names
            if name.strip()
            and name not in (word, category)
            and len(table)
            and is_number(text_of(table, name)).mean() >= 0.5
        ]
    )
    if not word or not (numeric or category) or (category and len(numeric) > 1):
        raise ModaError(
            f"{path} is not a lexicon: its columns are {listed(table.column_names)}. A lexicon has "
            "the columns word,weight, or word and a column of weights per class, or word,class."
        )

    words = without_formula_guards(text_of(table, word)).to_pylist()
    columns = [np.nan_to_num(numbers_of(table, name)) for name in numeric]
    weights = np.column_stack(columns or [np.ones(len(table))])
    if category and weights.min(initial=0) >= 0:  # Signed weights say the class themselves.
        classes, numbers = categories(text_of(table, category))
        refuse_identifiers(classes, len(table), MOST_CLASSES, "classes", "bundle")
        return _merged(words, classes, weights * (numbers[:, None] == np.arange(len(classes))))
    if len(numeric) == 1:
        return Entries(words, ["negative", "positive"], weights * [-0.5, 0.5])
    classes = without_formula_guards(pa.array([name.strip() for name in numeric]))
    return Entries(words, classes.to_pylist(), weights)


def _named(table: pa.Table, names: Sequence[str]) -> str | None:
    """The first of these columns that the table has, in the table's spelling."""
    positions = (find_column(table, name) for name in names)
    return next((table.column_names[each] for each in positions if each is not None), None)


def _merged(words: list[str], classes: list[str], weights: np.ndarray) -> Entries:
    """Join the rows of a word that is listed once for each of its classes."""
    distinct, rows = np.unique(words, return_inverse=True)
    totals, counts = np.zeros((2, len(distinct), len(classes)))
    np.add.at(totals, rows, weights)
    np.add.at(counts, rows, weights != 0)
    return Entries(distinct.tolist(), classes, totals / np.maximum(counts, 1))


def _read_dictionary(path: Path) -> Entries:
    """Read categories between two `%` lines, and then words with their categories' numbers."""
    with open_text(path) as file:
        parts = re.split(r"(?m)^[ \t]*%[ \t]*$", "\n".join(file.read().splitlines()))
    if len(parts) != 3:
        raise ModaError(f"{path} is not a LIWC dictionary: its categories lie between two % lines.")

    names: dict[str, str] = {}
    for line in filter(str.strip, parts[1].splitlines()):
        found = re.fullmatch(r"\s*0*(\d+)\s+([^(\s][^(]*)(?:\(.*)?", line)
        if not found:
            raise ModaError(f"In {path}, the category {listed([line])} is not a number and a name.")
        names[found[1]] = found[2].strip()

    words, rows = [], []
    for line in filter(str.strip, parts[2].splitlines()):
        # Conditional categories, such as `<of>131/125` or `(02 134)125/464`, are passed over.
        line = re.sub(r"(?<=\s)(?:<[^>]*>|\([^)]*\))[\d/]+", "", line).strip()
        word, *numbers = re.split(r"\s+(?=\d+(?:\s|$))", line)
        numbers = [number.lstrip("0") or "0" for number in numbers]
        if unknown := set(numbers) - set(names):
            raise ModaError(
                f"In {path}, {word!r} has the unlisted category {listed(sorted(unknown))}."
            )
        words.append(word)
        rows.append([number in numbers for number in names])
    return _merged(
        words, list(names.values()), np.array(rows, float).reshape(len(words), len(names))
    )
