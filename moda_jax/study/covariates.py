"""A table's other columns, as what a question needs of them: numbers, levels or weights."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import MISSING_MARKS, find_column, is_number, numbers_of, text_of
from moda_jax.shapes import Float, Int
from moda_jax.study.names import BLANK, categories

# Among numbers, these can mean nothing else. The dot is Stata's and SPSS's.
_NO_NUMBER = ("", ".", "-", "n/a", "na", "nan", "<na>", "#n/a", "null")
# A number with thousands marks, a currency or a unit: 1.234,50, $1,200 or 12 years.
_AMOUNT = r"^\s*[-+]?\p{Sc}?\s*\d[\d.,'\p{Zs}]*(?:\p{Sc}|\p{L}{1,7})?\s*$"
# A weight of 0 becomes this share of the mean, so that no group's weights sum to 0.
NO_WEIGHT = 1e-12


class Levels(NamedTuple):
    """The sorted names in a column, and each row's position among them, or `BLANK`."""

    names: list[str]
    codes: Int[np.ndarray, " rows"]


def levels_of(table: pa.Table, name: str, flag: str | None = None) -> Levels:
    """Case and spacing are ignored."""
    text_of(table[:0], name, flag)
    column = table.column(find_column(table, name)).combine_chunks()
    # A few distinct numbers are made text far sooner than a whole column.
    encoded = (
        column if pa.types.is_integer(column.type) else text_of(table, name)
    ).dictionary_encode("encode")
    cells = text_of(pa.table({name: encoded.dictionary}), name)
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING_MARKS, cells.type)), "", cells)
    return Levels(*categories(cells, encoded.indices.to_numpy()))


def ids_of(table: pa.Table, name: str, flag: str) -> Int[np.ndarray, " rows"]:
    """Each row's document, speaker or the like, numbered from 0 in the order of their names."""
    codes = levels_of(table, name, flag).codes
    if missing := int((codes == BLANK).sum()):
        raise ModaError(f"--{flag} needs a value in every row, and {missing:,} lack {name!r}.")
    return codes


def covariate_of(
    table: pa.Table, name: str, is_factor: bool = False
) -> Float[np.ndarray, " rows"] | Levels:
    """Numbers, with NaN where they are missing, if the column holds numbers or true and false.

    If it `is_factor`, any mix of numbers and texts is taken as levels.
    """
    position = find_column(table, name)
    kind = None if position is None else table.schema.types[position]
    if kind and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return table.column(position).to_numpy().astype(float, copy=False)
    encoded = text_of(table, name).dictionary_encode()
    cells, indices = encoded.dictionary, encoded.indices.to_numpy()
    plain = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    is_missing = np.asarray(pc.is_in(plain, pa.array(_NO_NUMBER, plain.type)))
    truth = pc.index_in(plain, pa.array(["false", "true"], plain.type))
    if truth.null_count == is_missing.sum():
        return truth.to_numpy(zero_copy_only=False).astype(float)[indices]
    cells = pc.if_else(is_missing, "", cells)
    is_text = ~is_number(cells)
    if not is_text.any():
        numbers = numbers_of(pa.table({name: cells}), name)
        _refuse_thousands(cells, numbers, name)
        return numbers[indices]
    # Some levels may be numbers, as in 1, 2 and 3+. Many numbers and a few texts are a slip.
    is_numeral = (~is_text & ~is_missing) | np.asarray(pc.match_substring_regex(cells, _AMOUNT))
    if not is_factor and is_numeral.sum() > max(np.sum(is_text & ~is_numeral), 5):
        raise ModaError(
            f"The column {name!r} holds numbers, but also "
            f"{listed(cells.filter(is_text).to_pylist(), 3)}. Write plain numbers, with no "
            f"thousands marks or units, or empty those cells. If they are names, write C({name})."
        )
    return levels_of(table, name)


def _refuse_thousands(cells: pa.Array, numbers: Float[np.ndarray, " cells"], name: str) -> None:
    """Three digits after every comma are doubtful. After a point, if 950 stands by 1.200."""
    for mark in ",.":
        is_marked = np.asarray(pc.match_substring(cells, mark))
        marked, others = cells.filter(is_marked), numbers[~is_marked & ~np.isnan(numbers)]
        is_grouped = pc.match_substring_regex(marked, rf"^\s*-?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$")
        if not (len(marked) and pc.all(is_grouped).as_py()):
            continue
        if mark == "," or (len(others) and np.median(others) > 10 * np.median(numbers[is_marked])):
            raise ModaError(
                f"In the column {name!r}, {listed(marked[:1].to_pylist())} may have thousands or "
                "decimals. Save the numbers with no thousands mark, and with a decimal point."
            )


def missing_code_in(column: Float[np.ndarray, " rows"] | Levels) -> float | None:
    """A value such as -99 or 999 that stands apart from a column's other numbers."""
    if isinstance(column, Levels) or np.isnan(low := np.fmin.reduce(column)):
        return None
    for end in (low, np.fmax.reduce(column)):
        if re.fullmatch(r"-[89]|-?9+[789]", f"{end:g}"):
            rest = column[(column != end) & ~np.isnan(column)]
            if len(rest) and abs(rest - end).min() > max(np.ptp(rest) / 4, 5):
                return float(end)
    return None


def weights_of(table: pa.Table, name: str) -> Float[np.ndarray, " rows"]:
    """Survey weights, scaled to a mean of 1."""
    text_of(table[:0], name, "weight_column")
    weights = covariate_of(table, name)
    if isinstance(weights, Levels):
        raise ModaError(f"The weights in {name!r} must be numbers, not {listed(weights.names, 3)}.")
    if (wrong := weights[~(np.isfinite(weights) & (weights >= 0))]).size or not weights.any():
        first = "none" if np.isnan(wrong[:1]).any() else f"{wrong[:1].sum():g}"
        raise ModaError(
            f"Every row needs a weight in {name!r}, and one has {first}. Weights cannot be "
            "negative. Give 0 only to rows that should not count."
        )
    return np.maximum(weights / weights.mean(), NO_WEIGHT)
