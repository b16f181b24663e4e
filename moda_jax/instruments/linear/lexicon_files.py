"""Lexicon files: tables of weights, and LIWC dictionaries."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import as_text, find_column, is_number, numbers_of, text_of
from moda_jax.io.tables.reading import format_of, read_table
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.io.text_files import open_text
from moda_jax.shapes import Float
from moda_jax.study.names import MOST_CLASSES, categories, refuse_identifiers

_WORD_COLUMNS = ("word", "term", "token")
_WEIGHT_COLUMNS = ("weight", "score", "valence", "mean")
_CLASS_COLUMNS = ("class", "category", "label", "sentiment", "polarity", "emotion")
_LONGEST_ENTRY = 1000
_LARGEST_WEIGHT = 1e15  # Sums and squares of weights must fit 32-bit floats.


class Entries(NamedTuple):
    """Words, phrases and stems (`happ*`) as the file spells them."""

    words: list[str]
    classes: list[str]
    weights: Float[np.ndarray, "words classes"]


class _Layout(NamedTuple):
    """The names of a table's columns of words, of weights, and of classes if it has one."""

    word: str
    weights: list[str]
    category: str | None


def read_lexicon(path: Path) -> Entries:
    entries = _read_dictionary(path) if format_of(path) == ".dic" else _read_weights(path)
    if not entries.weights.any():
        raise ModaError(f"The lexicon {path} gives no word a weight.")
    return entries


def _read_weights(path: Path) -> Entries:
    """Read `word,weight`, a column per class, or `word,class` with or without a weight."""
    table = _with_header(read_table(path, _WORD_COLUMNS))
    layout = _layout(table, path)
    words = without_formula_guards(text_of(table, layout.word)).to_pylist()
    _check_size(path, words, len(layout.weights))
    weights = _weights(table, layout.weights, path)
    if layout.category and weights.min(initial=0) >= 0:  # Signed weights say the class themselves.
        classes, numbers = categories(text_of(table, layout.category))
        refuse_identifiers(classes, len(table), MOST_CLASSES, "classes", "bundle")
        return _merged(words, classes, weights * (numbers[:, None] == np.arange(len(classes))))
    if len(layout.weights) == 1:
        return Entries(words, ["negative", "positive"], weights * [-0.5, 0.5])
    classes = without_formula_guards(pa.array([name.strip() for name in layout.weights]))
    return Entries(words, classes.to_pylist(), weights)


def _with_header(table: pa.Table) -> pa.Table:
    """A word and a number are no header, but the first entry of a table that has none."""
    names = pa.array(table.column_names, pa.string())
    if _named(table, _WORD_COLUMNS) or is_number(names).tolist() != [False, True]:
        return table
    columns = [
        [name, *as_text(cells).to_pylist()]
        for name, cells in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, names=["word", "weight"])


def _layout(table: pa.Table, path: Path) -> _Layout:
    word, weight = _named(table, _WORD_COLUMNS), _named(table, _WEIGHT_COLUMNS)
    category = _named(table, _CLASS_COLUMNS)
    if category and not weight and _holds_signed_numbers(table, category):
        weight, category = category, None
    weights = [weight] if weight else _numeric_columns(table, besides=(word, category))
    if not word or not (weights or category) or (category and len(weights) > 1):
        raise ModaError(
            f"{path} is not a lexicon: its columns are {listed(table.column_names)}. A lexicon has "
            "the columns word,weight, or word and a column of weights per class, or word,class."
        )
    return _Layout(word, weights, category)


def _holds_signed_numbers(table: pa.Table, name: str) -> bool:
    return bool(is_number(text_of(table, name)).all() and (numbers_of(table, name) < 0).any())


def _numeric_columns(table: pa.Table, besides: Sequence[str | None]) -> list[str]:
    """Mostly numbers is enough, so that a typo is reported and does not hide its column."""
    names = [name for name in table.column_names if name.strip() and name not in besides]
    return [name for name in names if len(table) and is_number(text_of(table, name)).mean() >= 0.5]


def _weights(
    table: pa.Table, names: Sequence[str], path: Path
) -> Float[np.ndarray, "words columns"]:
    """An empty cell weighs nothing. With no column of weights, every entry weighs 1."""
    columns = [np.nan_to_num(numbers_of(table, name)) for name in names]
    weights = np.column_stack(columns or [np.ones(len(table))])
    if np.abs(weights).max(initial=0) > _LARGEST_WEIGHT:
        raise ModaError(f"The lexicon {path} has weights past {_LARGEST_WEIGHT:g}. Scale it down.")
    return weights


def _check_size(path: Path, entries: Sequence[str], classes: int) -> None:
    if long := [entry for entry in entries if len(entry) > _LONGEST_ENTRY]:
        raise ModaError(
            f"In {path}, {listed(long[:1])} has over {_LONGEST_ENTRY:,} characters. Give each "
            "word of a lexicon a line of its own."
        )
    if classes > MOST_CLASSES:
        raise ModaError(f"The lexicon {path} has {classes:,} classes. Keep {MOST_CLASSES} at most.")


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
    listing, entries = ([*filter(None, map(str.strip, part.splitlines()))] for part in parts[1:])
    _check_size(path, [*listing, *entries], len(listing))

    names: dict[str, str] = {}
    for line in listing:
        found = re.fullmatch(r"0*(\d+)\s+([^(\s][^(]*)(?:\(.*)?", line)
        if not found:
            raise ModaError(f"In {path}, the category {listed([line])} is not a number and a name.")
        if found[1] in names:
            raise ModaError(f"In {path}, two categories have the number {found[1]}. Renumber one.")
        names[found[1]] = found[2].strip()

    words, rows = [], []
    for line in entries:
        # Conditional categories, such as `<of>131/125` or `(02 134)125/464`, are passed over.
        line = re.sub(r"(?<=\s)(?:<[^>]*>|\([^)]*\))[\d/]+", "", line).strip()
        word, *numbers = re.split(r"\s+(?=\d+(?:\s|$))", line)
        numbers = {number.lstrip("0") or "0" for number in numbers}
        if unknown := numbers - names.keys():
            raise ModaError(
                f"In {path}, {word!r} has the unlisted category {listed(sorted(unknown))}."
            )
        words.append(word)
        rows.append([number in numbers for number in names])
    return _merged(
        words, list(names.values()), np.array(rows, float).reshape(len(words), len(names))
    )
