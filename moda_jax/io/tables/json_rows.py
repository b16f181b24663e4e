"""JSON and JSON Lines files: records, or the pages of records that an API gives."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa

from moda_jax.arrow import BATCH_BYTES
from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.files import File, open_text
from moda_jax.io.tables.cells import RAW_JSON, strings
from moda_jax.io.tables.columns import value_at
from moda_jax.io.tables.header import chosen_sheets

Record = dict[str, Any]

_ARROW_TYPES: dict[type, pa.DataType] = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def read_json_lines(file: File, wanted: Sequence[str]) -> Iterator[pa.Table]:
    def blocks() -> Iterator[list[Record]]:
        with open_text(file) as text:
            done = 0
            while lines := text.readlines(BATCH_BYTES):
                numbered = enumerate(lines, done + 1)
                yield [r for n, line in numbered if line.strip() for r in _records(line, file, n)]
                done += len(lines)

    return _tables(blocks, file, wanted)


def read_json(file: File, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """Read a list of records, an object of columns or of records, or an object around a list."""
    with open_text(file) as text:
        try:
            content = json.loads(text.read(), strict=False)
        except UnicodeError:
            raise
        except ValueError as error:  # Not only bad syntax: a number may have too many digits.
            if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
                return read_json_lines(file, wanted)
            raise ModaError(f"{file} is not valid JSON: {error}.") from error
    records = _records_in(content, wanted) if isinstance(content, dict) else content
    if not _are_records(records):
        raise ModaError(f'{file} holds no table. Write it as [{{"text": "..."}}, ...].')
    return _tables(lambda: [records], file, wanted)


def _records_in(content: Record, wanted: Sequence[str]) -> list[Record]:
    values, has_wanted = list(content.values()), _have([content], wanted)
    if all(isinstance(v, list) and len(v) == len(values[0]) for v in values) and has_wanted:
        return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
    if not _are_records(values) or (not _have(values, wanted) and any(_lists_in(content))):
        return [content]
    if not has_wanted:
        return [{"id": key} | record for key, record in content.items()]
    keys = dict.fromkeys(key for column in values for key in column)  # pandas' default layout.
    return [{name: column.get(key) for name, column in content.items()} for key in keys]


def _are_records(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, dict) for value in values)


def _have(records: Iterable[Record], wanted: Sequence[str]) -> bool:
    return any(value_at(record, name) is not None for record in records for name in wanted)


def _records(line: str, file: File, number: int) -> list[Record]:
    try:
        value = json.loads(line)
    except ValueError as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise ModaError(f"Line {number} of {file} is not valid JSON: {cause}.") from error
    if not _are_records(records := value if isinstance(value, list) else [value]):
        raise ModaError(f'Line {number} of {file} is not an object such as {{"text": "..."}}.')
    return records


def _lists_in(page: Record, prefix: str = "") -> Iterator[tuple[str, list[Record]]]:
    """The lists of records at any depth, by their dotted names."""
    for key, value in page.items():
        if isinstance(value, dict):
            yield from _lists_in(value, f"{prefix}{key}.")
        elif value and _are_records(value):
            yield prefix + key, value


def _lists_of_rows(records: list[Record], file: File, wanted: Sequence[str]) -> Sequence[str]:
    """Which lists hold the rows, if these records are pages and not rows themselves."""
    values = [value for record in records for value in record.values()]
    if not file.sheet and _have(records, wanted[:1]) and len(records) > 1:
        return ()
    # A tweet's hashtags and quotations have a `text` too, but lie deep in a record with its own.
    has_prose = _have(values, wanted[:1]) or any(isinstance(v, str) and " " in v for v in values)
    lists: dict[str, list[Record]] = {}
    for name, rows in chain.from_iterable(map(_lists_in, records)):
        if file.sheet or not (has_prose and "." in name):
            lists.setdefault(name, []).extend(rows)
    fitting = [name for name, rows in lists.items() if _have(rows, wanted[:1])]
    if not (fitting or has_prose or _have(records, wanted)):  # An error will list their columns.
        fitting = sorted(lists, key=lambda n: (not _have(lists[n], wanted), -len(lists[n])))[:1]
    depth = min((name.count(".") for name in fitting), default=0)
    chosen = chosen_sheets(file, [name for name in fitting if name.count(".") == depth], lists)
    if chosen and not file.sheet and (depth or has_prose or len(fitting) > 1):
        warn(f"The rows of {file} are those in {listed(chosen)}. --sheet names another list.")
    return chosen


def _tables(
    blocks: Callable[[], Iterable[list[Record]]], file: File, wanted: Sequence[str]
) -> Iterator[pa.Table]:
    """Take two passes, since the last record may bring a new field or a new type."""
    lists = _lists_of_rows(next(filter(None, blocks()), []), file, wanted)

    def rows_of(page: Record) -> Iterator[Record]:
        for name in lists:
            rows = value_at(page, name)
            for row in filter(None, rows if isinstance(rows, list) else [rows]):
                row = row if isinstance(row, dict) else {wanted[0]: row}
                yield row if len(lists) == 1 else row | {"sheet": name}

    def rows() -> Iterator[list[Record]]:
        return ([r for page in b for r in rows_of(page)] if lists else b for b in blocks())

    kinds: dict[str, set[type]] = {}
    for record in chain.from_iterable(rows()):
        for name, value in record.items():
            too_long = type(value) is int and abs(value) >= 2**63
            kinds.setdefault(name, set()).add(object if too_long else type(value))
    if not kinds:
        raise ModaError(f"{file} is empty.")
    names = strings(kinds).to_pylist()
    for block in rows():
        yield pa.table([_column(block, name, kinds[name] - {NoneType}) for name in kinds], names)


def _column(records: list[Record], name: str, kinds: set[type]) -> pa.Array:
    values = [record.get(name) for record in records]
    if kinds <= {str}:
        return strings(values)
    if len(kinds) == 1 and (kind := _ARROW_TYPES.get(next(iter(kinds)))):
        return pa.array(values, kind)
    return pa.array([None if value is None else json.dumps(value) for value in values], RAW_JSON)
