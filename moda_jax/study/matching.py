"""Comparing the cells of a sheet with a table's, allowing for what spreadsheets do to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from moda_jax.arrow import in_batches, pc
from moda_jax.io.tables.columns import text_of, texts_of
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Bool, Int, UInt64
from moda_jax.stats.design import members_of
from moda_jax.text.cleaning import Tokenizer
from moda_jax.text.copies import text_keys
from moda_jax.text.tokens import tokenize
from moda_jax.text.vocabulary import positions_in

# A spelling in which cells are compared.
Form = Callable[[pa.Array], pa.Array]

# What a spreadsheet leaves of a text that it took for a formula, a number or a date.
_DESTROYED = (
    r"(?i)^(?:#[A-Z/0]+[!?]?|Err:\d+|true|false|[^\pL?]*(?:\pL{3}[^\pL?]+|[^\pL?]\pL{3})?)$"
)


def keys_of_texts(texts: pa.Array, tokenizer: Tokenizer = "web") -> UInt64[np.ndarray, " rows"]:
    """A hash of each text, which its copies share. See `text_keys`."""
    keys = ordered_map(lambda batch: text_keys(tokenize(batch, tokenizer)), in_batches(texts))
    return np.concatenate(list(keys))


def keys_of_rows(table: pa.Table, text_columns: Sequence[str]) -> UInt64[np.ndarray, " rows"]:
    return np.concatenate([keys_of_texts(texts_of(b, text_columns)) for b in in_batches(table)])


def rows_equal_to(
    wanted: pa.Array, table: pa.Table, columns: Sequence[str], forms: Sequence[Form], flag: str
) -> list[Int[np.ndarray, " rows"]]:
    """The rows that equal each wanted cell, in the first of the forms in which any do."""
    for name in columns:
        text_of(table[:0], name, flag)
    found = [np.zeros(0, int)] * len(wanted)
    for form in forms:
        missing = [number for number, rows in enumerate(found) if not len(rows)]
        if form in _LOSSY_FORMS:  # Only for cells whose other letters did become question marks.
            lossy = np.asarray(
                pc.match_substring_regex(wanted, r"^[\p{Latin}\PL]*\?[\p{Latin}\PL]*$")
            )
            missing = [number for number in missing if lossy[number]]
        if missing:
            own = form(wanted.take(missing))
            batches = (form(unguarded_texts(batch, columns)) for batch in in_batches(table))
            first_equal = np.concatenate([positions_in(cells, own) for cells in batches])
            members = members_of(np.append(first_equal + 1, len(own) + 1))[1:]
            for number, first in zip(missing, positions_in(own, own), strict=True):
                found[number] = members[first]
    return found


def is_damaged_copy(in_sheet: pa.Array, in_table: pa.Array) -> Bool[np.ndarray, " n"]:
    """Which cells a spreadsheet or a wrong encoding may have made of the texts in the table."""
    plain, plain_in_table = (
        pc.replace_substring_regex(c, "[^A-Za-z0-9]+", "") for c in (in_sheet, in_table)
    )
    same_ascii = pc.and_(pc.equal(plain, plain_in_table), pc.not_equal(plain, ""))
    return np.asarray(pc.or_(same_ascii, pc.match_substring_regex(in_sheet, _DESTROYED)))


def unguarded_texts(table: pa.Table, columns: Sequence[str]) -> pa.Array:
    """Each row's text, without the apostrophes that keep a spreadsheet from running it."""
    parts = {str(n): without_formula_guards(text_of(table, name)) for n, name in enumerate(columns)}
    return texts_of(pa.table(parts), list(parts))


def as_typed(cells: pa.Array) -> pa.Array:
    return cells


def as_id(cells: pa.Array) -> pa.Array:
    """Without case, outer spaces, or a whole number's leading and trailing zeros."""
    plain = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    return pc.replace_substring_regex(plain, r"^0*(\d+?)(?:[.,]0+)?$", r"\1")


def _in_ascii(cells: pa.Array, astral: str) -> pa.Array:
    """As a legacy encoding leaves them, with `?` for other characters. Excel gives emoji two."""
    cells = pc.replace_substring_regex(cells, r"[\x{10000}-\x{10ffff}]", astral)
    return pc.replace_substring_regex(cells, r"[^\x00-\x7f]", "?")


_LOSSY_FORMS = (partial(_in_ascii, astral="?"), partial(_in_ascii, astral="??"))

FORMS_OF_TEXT = (as_typed, *_LOSSY_FORMS, lambda cells: pa.array(keys_of_texts(cells)))
