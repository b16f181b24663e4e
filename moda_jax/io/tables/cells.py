"""Cells of any type as text, and what a format can hold of them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc

# A column of JSON values of mixed or nested types, kept as they were written.
RAW_JSON = pa.json_()


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as strings. NaN becomes null, and nested values become JSON."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if column.type != RAW_JSON and (is_short_number(column) or not _is_number(column)):
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
            return column.cast(pa.large_string())
    values = records_in(column) if column.type == RAW_JSON else column.to_pylist()
    return pa.chunked_array([strings(values)])


def is_short_number(column: pa.ChunkedArray) -> bool:
    """Whether Arrow writes these numbers in full. It would write an id as `1.2345678901e+10`."""
    return pa.types.is_integer(column.type) or _all_below(column, 1e10)


def fits_a_double(column: pa.ChunkedArray) -> bool:
    """Whether these are numbers that a spreadsheet holds exactly. It rounds a tweet's id."""
    return _all_below(column, 1e15 if pa.types.is_integer(column.type) else 1e307)


def _all_below(column: pa.ChunkedArray, limit: float) -> bool:
    return _is_number(column) and not (np.abs(column.to_numpy().astype(float)) >= limit).any()


def _is_number(column: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def first_longer(column: pa.ChunkedArray, limit: int, unit: str) -> int | None:
    """The first row whose text has over `limit` "bytes" or "characters"."""
    length = pc.binary_length if unit == "bytes" else pc.utf8_length
    row = pc.index(pc.greater(length(as_text(column)), limit), True).as_py()
    return None if row < 0 else row


def cell_text(value: object) -> str | None:
    """A Python value as it would be typed.

    >>> [cell_text(value) for value in (7.0, 0.5, float("nan"), ["a"])]
    ['7', '0.5', None, '["a"]']
    """
    if value is None or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def strings(values: Iterable[object]) -> pa.Array:
    """Python values as a column of text. Half an emoji, as cut-off tweets hold, becomes `?`."""
    texts = (value if type(value) is str else cell_text(value) for value in values)
    encoded = [text and text.encode(errors="replace") for text in texts]
    return pa.array(encoded, pa.large_string())


def records_in(column: pa.ChunkedArray) -> Iterator[Any]:
    """Nested values as Python's, also where a cell holds them as JSON."""
    for cell in column.to_pylist():
        try:
            yield json.loads(cell) if isinstance(cell, str) else cell
        except ValueError:
            yield None
