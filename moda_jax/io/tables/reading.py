"""The one reader of tables, from files or from memory."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from moda_jax.arrow import in_batches
from moda_jax.errors import ModaError
from moda_jax.io.files import File, as_file, format_of, reading
from moda_jax.io.tables import parquet, stata_spss, workbooks
from moda_jax.io.tables.cells import first_longer
from moda_jax.io.tables.columns import find_column, nested_cells
from moda_jax.io.tables.delimited import read_delimited
from moda_jax.io.tables.folders import read_folder
from moda_jax.io.tables.frames import Data, from_memory
from moda_jax.io.tables.json_rows import read_json, read_json_lines

# Some ten million words of English. The longest novels have a tenth of that.
MOST_DOCUMENT_BYTES = 50_000_000

_Reader = Callable[[File, Sequence[str]], Iterator[pa.Table]]
_WITH_SHEETS: dict[str, _Reader] = {
    ".json": read_json,
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    **dict.fromkeys(workbooks.EXTENSIONS, workbooks.read_workbook),
}
# A file with any other extension is delimited text.
READERS: dict[str, _Reader] = {
    **_WITH_SHEETS,
    **dict.fromkeys(parquet.EXTENSIONS, parquet.read_parquet),
    **dict.fromkeys(stata_spss.EXTENSIONS, stata_spss.read_stata_spss),
}


def read_table(data: Data, wanted: Sequence[str | None] = ("text",)) -> pa.Table:
    """The whole table. See `read_batches`."""
    return pa.concat_tables(read_batches(data, wanted))


def is_table(value: object) -> bool:
    """Whether a value is a table or the path of one, and not a label."""
    is_path = isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))  # noqa: PTH113
    return is_path or isinstance(value, Mapping) or hasattr(value, "columns")


def read_batches(
    data: Data, wanted: Sequence[str | None], *, files: Sequence[Path] | None = None
) -> Iterator[pa.Table]:
    """A table's rows in order, as one or more batches with the same columns.

    `wanted` holds the column names that the caller will look for, the main one first. They tell
    the header from a title and the data from other sheets, and one such as `record.text` becomes
    a column. `files` picks some of a folder's `parquet_files`, and rows are counted within those.
    """
    if not (names := [name for name in wanted if name is not None]):
        raise ModaError("--text_column is empty. Give it the name of a column.")
    data, rows, absent = as_file(data), 0, set()
    is_file = isinstance(data, File)
    for table in _read_file(data, names, files) if is_file else [from_memory(data, names[0])]:
        for name in names:
            if name not in absent and (cells := nested_cells(table, name)) is not None:
                if rows or cells.null_count < len(cells):
                    table = table.append_column(name, cells)
                else:  # No record of the first batch has the field, so the name is a slip.
                    absent.add(name)
            _check_document_sizes(table, name, rows)
        rows += len(table)
        yield from in_batches(table)


def _read_file(
    file: File, wanted: Sequence[str], parts: Sequence[Path] | None
) -> Iterator[pa.Table]:
    if not os.path.exists(file):  # noqa: PTH110 - `Path.exists` raises on a very long name.
        raise ModaError(
            f"There is no file {str(file)[:200]!r}. Check the path, or pass texts as a list."
        )
    if file.sheet is not None and format_of(file) not in _WITH_SHEETS:
        raise ModaError(f"{file} has no sheets. Drop --sheet.")
    with reading(file):
        if file.path.is_dir():
            yield from read_folder(file, parts)
        else:
            yield from READERS.get(format_of(file), read_delimited)(file, wanted)


def _check_document_sizes(table: pa.Table, name: str, rows_before: int) -> None:
    if table.nbytes <= MOST_DOCUMENT_BYTES or (position := find_column(table, name)) is None:
        return
    if (row := first_longer(table.column(position), MOST_DOCUMENT_BYTES, "bytes")) is not None:
        raise ModaError(
            f"Row {rows_before + row + 1:,} holds over {MOST_DOCUMENT_BYTES:,} bytes in {name!r}, "
            "the limit for one document. Split it, or look for a quote that does not close."
        )
