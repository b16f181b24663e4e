"""Which columns of a table hold a lexicon's words, classes and weights.

VADER's, NRC's, Loughran and McDonald's and LIWC's files are all read as they are published.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed, warn
from moda_jax.instruments.linear.lexicon_entries import Entries, check_size, merged
from moda_jax.io.files import format_of
from moda_jax.io.tables.cells import as_text
from moda_jax.io.tables.columns import column_key, find_column, is_number, numbers_of, text_of
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.shapes import Float
from moda_jax.study.names import MOST_CLASSES, categories, refuse_identifiers
from moda_jax.study.sketch import is_entry

WORD_COLUMNS = ("word", "term", "token", "dicterm", "entry", "keyword")
# Ratings that run from negative to positive, whatever their numbers.
_SCALE_COLUMNS = ("valence", "v.mean.sum", "valmn", "happiness_average")
_WEIGHT_COLUMNS = ("weight", "score", *_SCALE_COLUMNS, "mean", "value")
_CLASS_COLUMNS = (
    "class",
    "category",
    "label",
    "sentiment",
    "polarity",
    "emotion",
    "affectdimension",
)
_BOOKKEEPING = re.compile(
    r"(?:x|v1|\.\.\.1|unnamed:_\d+|n|no\.|index|row|\w+num)$|(?:^|.*[_.])"
    r"(?:id|num|number|rank|count|freq|frequency|occurrences|proportion|year|sd|std|dev)(?:[_.]|$)"
)
_YEARS = (1800, 2100)
_LARGEST_WEIGHT = 1e15  # Sums and squares of weights must fit 32-bit floats.

# The numbers in some columns, by name.
Columns = dict[str, np.ndarray]


def entries_of_table(table: pa.Table, path: Path) -> Entries:
    """Read `word,weight`, a column per class, or `word,class` with or without a weight."""
    table = table if _named(table, WORD_COLUMNS) else _with_header(table, path)
    word = _named(table, WORD_COLUMNS) or ""
    words = without_formula_guards(text_of(table, word)).to_pylist()
    check_size(path, words, 0)
    others = [name for name in table.column_names if name.strip() and name != word]
    if format_of(path) == ".dicx" or any(map(is_entry, words)):  # LIWC's, or Moda's export.
        return _by_class(words, _numeric_columns(table, others, path), path)

    weight, category = _named(table, _WEIGHT_COLUMNS), _named(table, _CLASS_COLUMNS)
    if category and not weight and _is_rating(table, category):
        weight, category = category, None
    columns = _numeric_columns(table, [weight] if weight else [*{*others} - {category}], path)
    columns = columns if weight else _class_columns(columns, path)
    if len(columns) > 1 and not category:
        return _by_class(words, columns, path)
    if not (columns or category) and all(map(_BOOKKEEPING.match, map(column_key, others))):
        return Entries(words, [path.name.split(".")[0]], np.ones((len(words), 1)))
    if len(columns) > 1 or not (columns or category):
        raise _no_lexicon(table, path)

    [(name, weights)] = columns.items() or [("", np.ones(len(table)))]
    if category and not _signs_say_the_class(weights, categories(text_of(table, category))[1]):
        classes, numbers = categories(text_of(table, category))
        refuse_identifiers(classes, len(table), MOST_CLASSES, "classes", "bundle")
        members = numbers[:, None] == np.arange(len(classes))
        return merged(words, classes, np.nan_to_num(weights)[:, None] * members)
    if not weight and not (weights < 0).any() and len({*weights[weights > 0]}) == 1:
        return _by_class(words, columns, path)
    return Entries(
        words, ["negative", "positive"], _signed(weights, name, path)[:, None] * [-0.5, 0.5]
    )


def _with_header(table: pa.Table, path: Path) -> pa.Table:
    """Name the columns of a table whose first row is an entry, by what they hold."""
    first = table.column_names
    numbers = np.flatnonzero(is_number(pa.array(first, pa.string()))).tolist()
    layout = len(first), numbers  # How many columns there are, and which hold numbers.
    if layout in [(4, [1, 2, 3]), (2, [1])] and re.search("vad(?!er)|valence", path.name.lower()):
        names = ["word", "valence"]  # NRC-VAD: arousal and dominance follow.
    elif layout in [(2, [1]), (4, [1, 2])]:
        names = ["word", "weight"]  # In VADER's file, the spread and the ratings follow.
    elif layout == (3, [2]):
        names = ["word", "class", "weight"]
    elif layout == (2, []) and first[1] in as_text(table[1]).to_pylist():
        names = ["word", "class"]
    else:
        raise _no_lexicon(table, path)
    return pa.table([[first[n], *as_text(table[n]).to_pylist()] for n in range(len(names))], names)


def _numeric_columns(table: pa.Table, names: Sequence[str], path: Path) -> Columns:
    """In the table's order, with NaN for an empty cell and 1 for LIWC's mark `X`.

    Mostly numbers is enough, so that a typo is reported and does not hide its column.
    """
    columns = {}
    for name in (each for each in table.column_names if each in names):
        cells = pc.replace_substring_regex(text_of(table, name), r"^\s*[Xx]\s*$", "1")
        if len(cells) and is_number(cells).mean() >= 0.5:
            columns[name] = numbers_of(pa.table({name: cells}), name)
    if any((abs(each) > _LARGEST_WEIGHT).any() for each in columns.values()):
        raise ModaError(f"The lexicon {path} has weights past {_LARGEST_WEIGHT:g}. Scale it down.")
    return columns


def _class_columns(columns: Columns, path: Path) -> Columns:
    """Those that are not row numbers, counts or years."""
    filled = {name: np.nan_to_num(values) for name, values in columns.items()}
    years = {name: (abs(v) >= _YEARS[0]) & (abs(v) <= _YEARS[1]) for name, v in filled.items()}
    years = {name: is_year & (filled[name] % 1 == 0) for name, is_year in years.items()}

    def is_bookkeeping(name: str, values: np.ndarray) -> bool:
        if (values < 0).any() or np.isin(values, (0, 1)).all():
            return False
        is_whole = (values % 1 == 0).all()
        is_numbering = len(values) > 2 and (np.diff(values) == 1).all()
        is_count = len(columns) > 1 and values.min() > 0 and values.max() > 100
        by_values = is_whole and (is_numbering or is_count or years[name].all())
        return bool(by_values or _BOOKKEEPING.match(column_key(name)))

    kept = {name: columns[name] for name, v in filled.items() if not is_bookkeeping(name, v)}
    # Loughran and McDonald give the year that a word joined a class, or minus the year it left.
    dated = [n for n in kept if years[n].any() and (years[n] | (filled[n] == 0)).all()]
    if dated:
        return {name: (filled[name] > 0).astype(float) for name in dated}
    if kept and (others := [name for name in columns if name not in kept]):
        warn(f"In {path}, row numbers, counts and years are no classes: {listed(others)}.")
    return kept


def _by_class(words: list[str], columns: Columns, path: Path) -> Entries:
    check_size(path, (), len(columns))
    classes = without_formula_guards(pa.array([name.strip() for name in columns], pa.string()))
    weights = np.nan_to_num(np.reshape([*columns.values()], (len(columns), len(words))).T)
    has_one_sign = (weights >= 0).all(0) | (weights <= 0).all(0)
    if has_one_sign.all() and ((weights != 0).sum(1) <= 1).all():
        weights = abs(weights)  # The -3 of "awful" under `negative` speaks for that class.
    return Entries(words, classes.to_pylist(), weights, additive=bool((weights < 0).any()))


def _signs_say_the_class(weights: Float[np.ndarray, " words"], classes: np.ndarray) -> bool:
    """Whether some classes have only negative weights, and the others none."""
    negative = {*classes[weights < 0]}
    return bool(negative) and negative.isdisjoint(classes[weights > 0])


def _signed(weights: Float[np.ndarray, " words"], name: str, path: Path) -> np.ndarray:
    """Weights for which 0 is neutral. An empty cell weighs nothing."""
    given = weights[~np.isnan(weights)]
    if not len(given) or given.min() < 0 or given.min() == given.max():
        return np.nan_to_num(weights)
    low, high = given.min(), given.max()
    if column_key(name) not in (*_SCALE_COLUMNS, "sentiment", "polarity"):
        raise ModaError(
            f"In {path}, {name!r} runs from {low:g} to {high:g}, so no word would be negative. If "
            "it is a scale from negative to positive, give the file the header word,valence. If "
            "all its words mark one class, add a column `class` with that class's name."
        )
    middle = (low + high) / 2
    warn(f"In {path}, {name!r} runs from {low:g} to {high:g}. {middle:g} is taken as neutral.")
    return np.nan_to_num(weights - middle)


def _is_rating(table: pa.Table, name: str) -> bool:
    """Whether a column holds signs or fractions, which the numbers of classes do not."""
    if not is_number(text_of(table, name)).all():
        return False
    values = numbers_of(table, name)
    return bool(((values < 0) | (values % 1 > 0)).any())


def _named(table: pa.Table, names: Sequence[str]) -> str | None:
    """The first of these columns that the table has, in the table's spelling."""
    positions = (find_column(table, name) for name in names)
    return next((table.column_names[each] for each in positions if each is not None), None)


def _no_lexicon(table: pa.Table, path: Path) -> ModaError:
    return ModaError(
        f"{path} is not a lexicon: its columns are {listed(table.column_names)}. A lexicon has the "
        "columns word,weight, or word and a column of weights per class, or word,class."
    )
