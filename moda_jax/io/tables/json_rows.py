"""JSON and JSON Lines files."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import NoneType
from typing import Any

import pyarrow as pa

from moda_jax.arrow import BATCH_BYTES
from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import RAW_JSON, strings
from moda_jax.io.text_files import open_text

Record = dict[str, Any]

_ARROW_TYPES: dict[type, pa.DataType] = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def read_json_lines(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    def blocks() -> Iterator[list[Record]]:
        with open_text(path) as file:
            done = 0
            while lines := file.readlines(BATCH_BYTES):
                numbered = enumerate(lines, done + 1)
                yield [_record(line, path, number) for number, line in numbered if line.strip()]
                done += len(lines)

    return _tables(blocks, path)


def read_json(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """Read a list of records, an object of columns or of records, or an object around a list."""
    with open_text(path) as file:
        text = file.read()
        try:
            content = json.loads(text, strict=False)
        except ValueError as error:  # Not only bad syntax: a number may have too many digits.
            if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
                return read_json_lines(path, wanted)
            raise ModaError(f"{path} is not valid JSON: {error}.") from error
    records = _records_in(content, wanted) if isinstance(content, dict) else content
    if not _are_records(records):
        raise ModaError(f'{path} holds no table. Write it as [{{"text": "..."}}, ...].')
    return _tables(lambda: [records], path)


def _records_in(content: Record, wanted: Sequence[str]) -> list[Record]:
    values = list(content.values())
    inner = [value for value in values if value and _are_records(value)]
    if len(inner) == 1:
        return inner[0]
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
    if not _are_records(values):
        return [content]
    if {name.casefold() for name in wanted}.isdisjoint(name.casefold() for name in content):
        return [{"id": key} | record for key, record in content.items()]
    keys = dict.fromkeys(key for column in values for key in column)  # pandas' default layout.
    return [{name: column.get(key) for name, column in content.items()} for key in keys]


def _are_records(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, dict) for value in values)


def _record(line: str, path: Path, number: int) -> Record:
    try:
        record = json.loads(line)
    except ValueError as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise ModaError(f"Line {number} of {path} is not valid JSON: {cause}.") from error
    if not isinstance(record, dict):
        raise ModaError(f'Line {number} of {path} is not an object such as {{"text": "..."}}.')
    return record


def _tables(blocks: Callable[[], Iterable[list[Record]]], path: Path) -> Iterator[pa.Table]:
    """Take two passes, since the last record may bring a new field or a new type."""
    kinds: dict[str, set[type]] = {}
    for block in blocks():
        for record in block:
            for name, value in record.items():
                too_long = type(value) is int and abs(value) >= 2**63
                kinds.setdefault(name, set()).add(object if too_long else type(value))
    if not kinds:
        raise ModaError(f"{path} is empty.")
    names = strings(kinds).to_pylist()
    for block in blocks():
        yield pa.table(
            [_column(block, name, kinds[name] - {NoneType}) for name in kinds], names=names
        )


def _column(records: list[Record], name: str, kinds: set[type]) -> pa.Array:
    values = [record.get(name) for record in records]
    if kinds <= {str}:
        return strings(values)
    if len(kinds) == 1 and (kind := _ARROW_TYPES.get(next(iter(kinds)))):
        return pa.array(values, kind)
    return pa.array([None if value is None else json.dumps(value) for value in values], RAW_JSON)
