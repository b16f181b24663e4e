"""Finding a table's columns by name, and reading them as text."""

import json
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed

Names = str | Sequence[str]

# A column of JSON values of mixed or nested types, kept as they were written.
RAW_JSON = pa.json_()

# How R and pandas spell an empty cell. As labels, they count only where a class has that name.
MISSING_MARKS = ("NA", "NaN", "nan", "<NA>")


def name_key(name: str) -> str:
    """What is left of a name without its case and outer spaces."""
    return unicodedata.normalize("NFKC", name).strip(" \t\r\n\ufeff").casefold()


def column_key(name: str) -> str:
    """`Row ID` and `row_id` are one column."""
    return name_key(name).replace(" ", "_")


def split_names(names: Names | None) -> list[str]:
    """`"title,body"` and `["title", "body"]` name the same columns."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",")]
    return list(names or ())


def find_column(table: pa.Table, name: str) -> int | None:
    """A column's position. Case and spacing are ignored unless they tell two columns apart."""
    names = table.column_names
    matches = [i for i, found in enumerate(names) if found == name]
    matches = matches or [
        i for i, found in enumerate(names) if column_key(found) == column_key(name)
    ]
    if len(matches) > 1:
        raise ModaError(f"The table has {len(matches)} columns named {name!r}. Rename all but one.")
    return matches[0] if matches else None


def has_columns(table: pa.Table, names: Sequence[str]) -> bool:
    return all(find_column(table, name) is not None for name in names)


def without_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    dropped = {find_column(table, name) for name in names}
    return table.select([number for number in range(table.num_columns) if number not in dropped])


def missing_column(name: str, found: Sequence[str], flag: str | None) -> ModaError:
    fix = f" Name the right one with --{flag}." if flag else ""
    return ModaError(f"The table has no column {name!r}. Its columns are {listed(found)}.{fix}")


def text_of(table: pa.Table, name: str, flag: str | None = None) -> pa.Array:
    """A column as text, with missing cells empty. `flag` is how the user names it."""
    position = find_column(table, name)
    if position is None:
        raise missing_column(name, table.column_names, flag)
    return as_text(table.column(position)).combine_chunks().fill_null("")


def numbers_of(table: pa.Table, name: str, flag: str | None = None) -> np.ndarray:
    """A column as numbers, with NaN for empty cells. Decimal commas and percentages are read."""
    cells = text_of(table, name, flag)
    if len(wrong := cells.filter(~is_number(cells))):
        raise ModaError(f"The column {name!r} must hold numbers, but holds {listed(wrong[:1])}.")
    values = _digits(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(pc.match_substring(cells, "%"), values / 100, values)


def is_number(cells: pa.Array) -> np.ndarray:
    """Which cells are a number or empty."""
    number = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE](?:-\d+|\+?0*\d))?$"
    return np.asarray(pc.match_substring_regex(_digits(cells), number).fill_null(True))


def _digits(cells: pa.Array) -> pa.Array:
    """Numbers in the spelling that Arrow reads, with empty cells null."""
    cells = pc.utf8_trim_whitespace(pc.utf8_rtrim(pc.utf8_trim_whitespace(cells), "%"))
    for mark, usual in ((",", "."), ("\N{MINUS SIGN}", "-")):
        cells = pc.replace_substring(cells, mark, usual)
    return pc.if_else(pc.is_in(cells, pa.array(["", *MISSING_MARKS], cells.type)), None, cells)


def texts_of(table: pa.Table, names: Sequence[str]) -> pa.Array:
    """Each row's text: the cells of the text columns, with line breaks between them."""
    if not names:
        raise ModaError(
            f"--text_column names no column. The columns are {listed(table.column_names)}."
        )
    columns = [text_of(table, name, "text_column") for name in names]
    if len(columns) == 1:
        return columns[0]
    return pc.binary_join_element_wise(*columns, pa.scalar("\n", pa.large_string()))


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as strings. NaN becomes null, and nested values become JSON."""
    if column.type == RAW_JSON:
        return pa.chunked_array(
            [strings(json.loads(cell or "null") for cell in column.to_pylist())]
        )
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        return column.cast(pa.large_string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.chunked_array([strings(column.to_pylist())])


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


def with_columns(table: pa.Table, added: dict[str, object]) -> pa.Table:
    """Append columns. One of the table's own with such a name gains the prefix `input_`."""
    reserved = {name_key(name) for name in added}
    taken = reserved | {name_key(name) for name in table.column_names}
    names = []
    for name in table.column_names:
        if name_key(name) in reserved:
            while name_key(name) in taken:
                name = f"input_{name}"
            taken.add(name_key(name))
        names.append(name)
    return pa.table([*table.columns, *added.values()], names=[*names, *added])


def strings(values: Iterable[object]) -> pa.Array:
    """Python values as a column of text. Half an emoji, as cut-off tweets hold, becomes `?`."""
    texts = (value if type(value) is str else cell_text(value) for value in values)
    encoded = [text and text.encode(errors="replace") for text in texts]
    return pa.array(encoded, pa.large_string())
