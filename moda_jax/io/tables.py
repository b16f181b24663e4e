"""The one reader of tables, from files or from memory."""

import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from moda_jax.arrow import BATCH_BYTES, in_batches
from moda_jax.errors import ModaError
from moda_jax.io.columns import cell_text, strings
from moda_jax.io.delimited import read_delimited, without_empty_rows
from moda_jax.io.frames import Data, from_memory
from moda_jax.io.header import ROWS_SEARCHED, find_header
from moda_jax.io.json_rows import read_json, read_json_lines
from moda_jax.io.text_files import open_text


def read_table(data: Data, wanted: Sequence[str] = ("text",)) -> pa.Table:
    """The whole table. See `read_batches`."""
    return pa.concat_tables(read_batches(data, wanted))


def is_table(value: object) -> bool:
    """Whether a value is a table or the path of one, and not a label."""
    is_path = isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))  # noqa: PTH113
    return is_path or isinstance(value, Mapping) or hasattr(value, "columns")


def read_batches(data: Data, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """A table's rows in order, as one or more batches with the same columns.

    `wanted` holds the column names that the caller will look for. They tell the header from
    a title above it, and the first one names a plain list of texts.
    """
    if not wanted:
        raise ModaError("--text_column is empty. Give it the name of a column.")
    if not isinstance(data, str | os.PathLike):
        yield from in_batches(from_memory(data, wanted[0]))
        return
    path = Path(data)
    if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises on a very long name.
        raise ModaError(
            f"There is no file {str(data)[:200]!r}. Check the path, or pass texts as a list."
        )
    reader = _read_folder if path.is_dir() else _READERS.get(format_of(path), read_delimited)
    try:
        for table in reader(path, wanted):
            yield from in_batches(table)
    except (OSError, EOFError, RecursionError, zlib.error, pa.ArrowInvalid) as error:
        raise _unreadable(path, error) from error


def format_of(path: Path) -> str:
    """The extension that names a file's format, past any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_parquet(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        # Stored sizes say little about repeated texts, so gather small reads into a batch.
        pending, size = [], 0
        for batch in file.iter_batches(1024, use_threads=False):
            pending.append(batch)
            size += batch.nbytes
            if size >= BATCH_BYTES:
                yield pa.Table.from_batches(pending)
                pending, size = [], 0
        yield pa.Table.from_batches(pending, file.schema_arrow)


def _read_workbook(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """Read the first sheet that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                for name in book.sheet_names
            ]
    except CalamineError as error:
        raise _unreadable(path, error) from error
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
    try:
        columns, facts = read(str(path), output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise _unreadable(path, error) from error
    labels = facts.variable_value_labels
    for name in labels:
        columns[name] = [labels[name].get(value, value) for value in columns[name]]
    yield from_memory(columns, wanted[0])


def _read_folder(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """Read each `.txt` file below a folder as a row of `file`, `folder` and `text`."""
    found = sorted(file.relative_to(path) for file in path.rglob("*") if format_of(file) == ".txt")
    names = [name for name in found if not any(part.startswith(".") for part in name.parts)]
    if not names:
        raise ModaError(f"The folder {path} holds no .txt files. Give the path of a table.")
    for start in range(0, len(names), 1024):
        batch, texts = names[start : start + 1024], []
        for name in batch:
            with open_text(path / name) as file:
                texts.append(file.read())
        files = strings(name.as_posix() for name in batch)
        folders = strings("/".join(name.parts[:-1]) for name in batch)
        yield pa.table({"file": files, "folder": folders, "text": strings(texts)})


def _unreadable(path: Path, error: Exception) -> ModaError:
    return ModaError(
        f"Cannot read {path}: {error}. Check that it is whole, and that its extension is right."
    )


_READERS: dict[str, Callable[[Path, Sequence[str]], Iterator[pa.Table]]] = {
    ".json": read_json,
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _read_workbook),
    **dict.fromkeys((".dta", ".sav", ".zsav"), _read_statistics_file),
}
