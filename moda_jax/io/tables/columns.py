"""Finding a table's columns by name, and reading them as text."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.cells import as_text, records_in, strings

Names = str | Sequence[str]


# The key of a column's metadata that says how Stata or SPSS described it.
NOTES = b"moda"


# How R, pandas and Excel spell an empty cell. As labels, they count only if a class has that name.
MISSING_MARKS = ("NA", "NaN", "nan", "<NA>", "#N/A")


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
    key = str if name in names else column_key
    matches = [position for position, found in enumerate(names) if key(found) == key(name)]
    if len(matches) > 1:
        raise ModaError(f"The table has {len(matches)} columns named {name!r}. Rename all but one.")
    return matches[0] if matches else None


def has_columns(table: pa.Table, names: Sequence[str]) -> bool:
    return all(find_column(table, name) is not None for name in names)


def without_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    dropped = {find_column(table, name) for name in names}
    return table.select([number for number in range(table.num_columns) if number not in dropped])


def nested_cells(table: pa.Table, name: str) -> pa.Array | None:
    """The cells that a name such as `record.text` reaches, if it starts with a column's name."""
    outer, dot, inner = name.partition(".")
    if not dot or has_columns(table, [name]) or not has_columns(table, [outer]):
        return None
    records = records_in(table.column(find_column(table, outer)))
    return strings(value_at(each, inner) for each in records)


def value_at(record: Any, name: str) -> Any:
    """The value of a field, or of one in nested records, as in `user.name`. `None` if absent."""
    if not isinstance(record, dict):
        return None
    if name in record:
        return record[name]
    fields = {column_key(key): value for key, value in record.items()}
    outer, dot, inner = column_key(name).partition(".")
    return fields.get(column_key(name), value_at(fields.get(outer), inner) if dot else None)


def text_of(table: pa.Table, name: str, flag: str | None = None) -> pa.Array:
    """A column as text, with missing cells empty. `flag` is how the user names it."""
    position = find_column(table, name)
    if position is None:
        found = [*table.column_names]
        for outer, cells in zip(table.column_names, table[:1].columns, strict=True):
            found += [f"{outer}.{k}" for r in records_in(cells) if isinstance(r, dict) for k in r]
        fix = f" Name the right one with --{flag}." if flag else ""
        raise ModaError(f"The table has no column {name!r}. Its columns are {listed(found)}.{fix}")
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
        raise ModaError(f"--text_column is empty. The columns are {listed(table.column_names)}.")
    columns = [text_of(table, name, "text_column") for name in names]
    if len(columns) == 1:
        return columns[0]
    return pc.binary_join_element_wise(*columns, pa.scalar("\n", pa.large_string()))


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
    new = pa.table(added)
    fields = [*table.rename_columns(names).schema, *new.schema]
    return pa.table([*table.columns, *new.columns], schema=pa.schema(fields))


def distinct(names: Sequence[str], key: Callable[[str], str] = str, room: int = 999) -> list[str]:
    """Add its position to each name that an earlier one has taken, after cutting it to `room`.

    >>> distinct(["abc", "ABC", "a_2"], str.casefold, room=1)
    ['abc', 'A_3', 'a_2']
    """
    reserved, found = {*map(key, names)}, {}
    for position, name in enumerate(names, 1):
        numbered = (f"{name[:room]}_{number}" for number in count(position))
        free = (each for each in numbered if key(each) not in reserved and key(each) not in found)
        name = next(free) if key(name) in found else name
        found[key(name)] = name
    return [*found.values()]


def stacked(sheets: Mapping[str, pa.Table]) -> pa.Table:
    """Tables of text as one, with the name of each row's own in a column `sheet`."""
    if len(sheets) == 1:
        return next(iter(sheets.values()))
    spelling, tables = {}, []
    for sheet, table in sheets.items():
        names = [spelling.setdefault(column_key(name), name) for name in table.column_names]
        table = table.rename_columns(distinct(names))
        tables.append(with_columns(table, {"sheet": pa.repeat(sheet, len(table))}))
    table = pa.concat_tables(tables, promote_options="default")
    return pa.table([cells.fill_null("") for cells in table.columns], table.column_names)
