"""The one reader of tables, from files or from memory."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from moda_jax.arrow import in_batches, pc
from moda_jax.errors import ModaError
from moda_jax.io.tables import parquet
from moda_jax.io.tables.columns import as_text, cell_text, column_key, strings
from moda_jax.io.tables.delimited import read_delimited, without_empty_rows
from moda_jax.io.tables.folders import files_below
from moda_jax.io.tables.frames import Data, from_memory
from moda_jax.io.tables.header import ROWS_SEARCHED, find_header
from moda_jax.io.tables.json_rows import read_json, read_json_lines
from moda_jax.io.text_files import open_text, reading

# Some ten million words of English. The longest novels have a tenth of that.
MOST_DOCUMENT_BYTES = 50_000_000


def read_table(data: Data, wanted: Sequence[str] = ("text",)) -> pa.Table:
    """The whole table. See `read_batches`."""
    return pa.concat_tables(read_batches(data, wanted))


def is_table(value: object) -> bool:
    """Whether a value is a table or the path of one, and not a label."""
    is_path = isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))  # noqa: PTH113
    return is_path or isinstance(value, Mapping) or hasattr(value, "columns")


def read_batches(
    data: Data, wanted: Sequence[str], *, files: Sequence[Path] | None = None
) -> Iterator[pa.Table]:
    """A table's rows in order, as one or more batches with the same columns.

    `wanted` holds the column names that the caller will look for. They tell the header from
    a title above it, and the first one names a plain list of texts. `files` picks some of a
    folder's `parquet_files`, and rows are then counted within those.
    """
    if not wanted:
        raise ModaError("--text_column is empty. Give it the name of a column.")
    if isinstance(data, str | os.PathLike):
        tables: Iterable[pa.Table] = _read_path(data, wanted, files)
    else:
        tables = [from_memory(data, wanted[0])]
    rows = 0
    for table in tables:
        _check_document_sizes(table, wanted, rows)
        rows += len(table)
        yield from in_batches(table)


def format_of(path: Path) -> str:
    """The extension that names a file's format, past any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_path(
    name: str | os.PathLike[str], wanted: Sequence[str], files: Sequence[Path] | None
) -> Iterator[pa.Table]:
    path = Path(name)
    if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises on a very long name.
        raise ModaError(
            f"There is no file {str(name)[:200]!r}. Check the path, or pass texts as a list."
        )
    with reading(path):
        if path.is_dir():
            yield from _read_folder(path, files)
        else:
            yield from _READERS.get(format_of(path), read_delimited)(path, wanted)


def _check_document_sizes(table: pa.Table, wanted: Sequence[str], rows_before: int) -> None:
    keys = {column_key(name) for name in wanted}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if cells.nbytes > MOST_DOCUMENT_BYTES and column_key(name) in keys:
            sizes = pc.binary_length(as_text(cells))
            row = pc.index(pc.greater(sizes, MOST_DOCUMENT_BYTES), True).as_py()
            if row >= 0:
                raise ModaError(
                    f"Row {rows_before + row + 1:,} holds {sizes[row].as_py():,} bytes in "
                    f"{name!r}, and the limit for one document is {MOST_DOCUMENT_BYTES:,}. Split "
                    "it into several rows, or look for a quote that does not close."
                )


def _read_workbook(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """Read the first sheet that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    with reading(path, CalamineError), CalamineWorkbook.from_path(path) as book:
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in book.sheet_names
        ]
    tops = [[[cell_text(c) or "" for c in row] for row in s[:ROWS_SEARCHED]] for s in sheets]
    candidates = [(h, i) for i, top in enumerate(tops) if (h := find_header(top, wanted))]
    if not candidates:
        raise ModaError(f"{path} is empty.")
    header, best = max(candidates, key=lambda candidate: candidate[0].wanted_names)
    position = header.position
    names, rows = tops[best][position], sheets[best][position + 1 :]
    columns = [strings(row[i] for row in rows) for i in range(len(names))]
    yield without_empty_rows(pa.table(columns, names=names))


def _read_statistics_file(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """Read Stata or SPSS. Coded values come out as their value labels."""
    import pyreadstat

    read = pyreadstat.read_dta if format_of(path) == ".dta" else pyreadstat.read_sav
    with reading(path, pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
        columns, facts = read(str(path), output_format="dict")
    labels = facts.variable_value_labels
    for name in labels:
        columns[name] = [labels[name].get(value, value) for value in columns[name]]
    yield from_memory(columns, wanted[0])


def _read_folder(path: Path, files: Sequence[Path] | None) -> Iterator[pa.Table]:
    texts = files_below(path, lambda file: format_of(file) == ".txt")
    if not (parts := parquet.parquet_files(path)):
        if not texts:
            raise ModaError(
                f"The folder {path} holds no .txt or .parquet files. Give the path of a table."
            )
        return _read_text_files(path, [file.relative_to(path) for file in texts])
    if others := [each for each in texts if not re.match(r"(?i)_|readme|licen[cs]e", each.name)]:
        raise ModaError(
            f"The folder {path} holds both texts ({others[0].name}) and Parquet files "
            f"({parts[0].name}). Move one kind elsewhere."
        )
    return parquet.read_parquet_folder(path, files)


def _read_text_files(path: Path, names: Sequence[Path]) -> Iterator[pa.Table]:
    """Read each file as a row of `file`, `folder` and `text`."""
    for start in range(0, len(names), 1024):
        batch, texts = names[start : start + 1024], []
        for name in batch:
            with open_text(path / name) as file:
                texts.append(file.read())
        files = strings(name.as_posix() for name in batch)
        folders = strings("/".join(name.parts[:-1]) for name in batch)
        yield pa.table({"file": files, "folder": folders, "text": strings(texts)})


_READERS: dict[str, Callable[[Path, Sequence[str]], Iterator[pa.Table]]] = {
    ".json": read_json,
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    **dict.fromkeys(parquet.EXTENSIONS, parquet.read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _read_workbook),
    **dict.fromkeys((".dta", ".sav", ".zsav"), _read_statistics_file),
}
