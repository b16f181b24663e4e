"""Writing a table in the format of its extension, a batch at a time where the format allows."""

import codecs
import gzip
import io
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.csv

from moda_jax.arrow import pc
from moda_jax.errors import ModaError
from moda_jax.io.outputs import PathLike, check_file, output_file
from moda_jax.io.stamps import StampKind
from moda_jax.io.tables.columns import RAW_JSON, as_text
from moda_jax.io.tables.reading import format_of

_TEXT_FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_FORMATS = (*_TEXT_FORMATS, ".parquet", ".xlsx", ".dta", ".sav")
_FORMULA_START = r"\s*[-=+@]"
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
# In place of the time of writing, so that the same rows give the same bytes.
_NO_DATE = datetime(1980, 1, 1)


def check_table_target(path: Path, inputs: Iterable[PathLike | None] = ()) -> None:
    _check_format(path)
    check_file(path, inputs)


def _check_format(path: Path) -> None:
    if not path.is_dir() and format_of(path) not in (_TEXT_FORMATS if _is_gzip(path) else _FORMATS):
        raise ModaError(
            f"Cannot tell the format of {path} from its extension. Use one of "
            f"{', '.join(_FORMATS)}; text formats may add .gz."
        )


def write_table(
    path: Path,
    batches: Iterable[pa.Table],
    *,
    guard_formulas: bool = False,
    to_fill_in: Mapping[str, Sequence[str]] | None = None,
    stamp_as: StampKind | None = "result",
) -> None:
    """Write one or more batches with the same columns.

    `guard_formulas` puts an apostrophe before CSV text that a spreadsheet would run.
    `to_fill_in` names the columns that people will fill in, with the values of their drop-downs.
    """
    _check_format(path)
    kind = format_of(path)
    with output_file(path, stamp_as) as staged:
        if kind in _TEXT_FORMATS:
            with open_bytes(staged) as file:
                if kind in (".csv", ".tsv"):
                    if to_fill_in:  # Without the mark, Excel reads the system's legacy encoding.
                        file.write(codecs.BOM_UTF8)
                    _write_delimited(file, batches, kind, guarded=guard_formulas)
                else:
                    _write_json(file, batches, lines=kind != ".json")
        elif kind == ".parquet":
            _write_parquet(staged, map(_with_distinct_names, batches))
        elif kind == ".xlsx":
            _write_workbook(staged, iter(batches), to_fill_in or {})
        else:
            _write_statistics_file(staged, pa.concat_tables(batches))


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    return (
        gzip.GzipFile(path, "wb", compresslevel=3, mtime=0) if _is_gzip(path) else path.open("wb")
    )


def _write_delimited(
    file: IO[bytes] | gzip.GzipFile, batches: Iterable[pa.Table], kind: str, *, guarded: bool
) -> None:
    delimiter = "\t" if kind == ".tsv" else ","
    guard = _with_formula_guards if guarded else lambda cells: cells
    for number, batch in enumerate(batches):
        names = guard(pa.chunked_array([batch.column_names])).to_pylist()
        columns = [cells if _is_number(cells) else guard(as_text(cells)) for cells in batch.columns]
        options = pyarrow.csv.WriteOptions(include_header=number == 0, delimiter=delimiter)
        pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def _with_formula_guards(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    guarded = pc.replace_substring_regex(cells, f"^{_FORMULA_START}", r"'\0")
    return pc.if_else(pc.match_substring_regex(cells, r"^[-+][\d.]+$"), cells, guarded)


def without_formula_guards(cells: pa.Array) -> pa.Array:
    """Undo what `guard_formulas` does."""
    return pc.replace_substring_regex(cells, f"^'({_FORMULA_START})", r"\1")


def _is_number(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def _write_json(
    file: IO[bytes] | gzip.GzipFile, batches: Iterable[pa.Table], *, lines: bool
) -> None:
    encoder = msgspec.json.Encoder(enc_hook=str)
    blocks = (_records(_with_distinct_names(batch)) for batch in batches if len(batch))
    if lines:
        for records in blocks:
            file.write(encoder.encode_lines(records))
        return
    file.write(b"[")
    for number, records in enumerate(blocks):
        file.write((b",\n" if number else b"\n") + b",\n".join(map(encoder.encode, records)))
    file.write(b"\n]\n")


def _records(table: pa.Table) -> list[dict[str, object]]:
    records = table.to_pylist()
    for name in (field.name for field in table.schema if field.type == RAW_JSON):
        for record in records:
            record[name] = msgspec.Raw(record[name] or "null")
    return records


def _write_parquet(path: Path, batches: Iterator[pa.Table]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(batches)
    with ParquetWriter(path, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)


def _write_workbook(
    path: Path, batches: Iterator[pa.Table], choices: Mapping[str, Sequence[str]]
) -> None:
    from xlsxwriter.utility import xl_range_abs

    first = next(batches)
    names = first.column_names
    with _new_workbook(path) as book:
        sheet = book.add_worksheet("rows")
        # `write` would take a text in braces for an array formula.
        sheet.add_write_handler(
            str, lambda sheet, *cell: sheet.write_string(*cell) if cell[2] else 0
        )
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        for position, cells in enumerate(first.columns):
            long = (pc.max(pc.utf8_length(as_text(cells))).as_py() or 0) > 60
            sheet.set_column(position, position, 90 if long else 16, wrapped if choices else None)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, names, book.add_format({"bold": True}))
        rows = 0
        for batch in chain([first], batches):
            for cells in zip(*map(_sheet_cells, batch.columns), strict=True):
                rows += 1
                if sheet.write_row(rows, 0, cells):
                    raise ModaError(
                        f"Row {rows:,} does not fit in xlsx, which holds {_SHEET_ROWS:,} rows and "
                        f"{_CELL_CHARACTERS:,} characters a cell. Write .csv or .parquet instead."
                    )
        for name, values in choices.items():
            if values:
                # A list on a sheet of its own has no length limit, and may hold commas.
                options = book.add_worksheet()
                for row, value in enumerate(values):
                    options.write_string(row, 0, value)
                options.hide()
                source = f"={options.name}!{xl_range_abs(0, 0, len(values) - 1, 0)}"
                column = names.index(name)
                sheet.data_validation(
                    1, column, rows, column, {"validate": "list", "source": source}
                )


@contextmanager
def _new_workbook(path: Path) -> Iterator[Any]:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    literal = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    archive = io.BytesIO()  # Unlike a file on a full disk, it can always be closed.
    try:
        # Scratch files beside the staged one are cleared with it.
        with Workbook(archive, {"constant_memory": True, "tmpdir": path.parent, **literal}) as book:
            book.set_properties({"created": _NO_DATE})
            yield book
    except FileCreateError as error:
        cause: OSError = error.args[0]
        # Close xlsxwriter's zip file now. Left to the collector, it prints a traceback.
        traceback.clear_frames(cause.__traceback__)
        raise cause from None
    path.write_bytes(archive.getbuffer())


def _sheet_cells(cells: pa.ChunkedArray) -> list[object]:
    return (cells if _fits_a_double(cells) else as_text(cells)).to_pylist()


def _fits_a_double(cells: pa.ChunkedArray) -> bool:
    """Spreadsheets and statistics packages round numbers past 15 digits, such as tweet ids."""
    if pa.types.is_integer(cells.type):
        return (pc.max(pc.abs(cells)).as_py() or 0) < 10**15
    return _is_number(cells)


def _write_statistics_file(path: Path, table: pa.Table) -> None:
    import pyreadstat

    # Both programs want short names of letters, digits and underscores.
    names = [re.sub(r"\W", "_", name, flags=re.ASCII)[:28] for name in table.column_names]
    names = [name if name[:1].isalpha() else f"v{name}" for name in names]
    columns = [c if _fits_a_double(c) else as_text(c).fill_null("") for c in table.columns]
    frame = _with_distinct_names(pa.table(columns, names=names)).to_pandas()
    write = pyreadstat.write_dta if format_of(path) == ".dta" else pyreadstat.write_sav
    try:
        write(frame, str(path), column_labels=table.column_names)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ModaError(
            f"Cannot write {path.name}: {error}. Check the space on the disk, or write .csv."
        ) from error
    # pyreadstat does not notice when the disk fills in its last write. One more byte does.
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        file.write(b"\0")
        file.truncate(size)


def _with_distinct_names(table: pa.Table) -> pa.Table:
    names: list[str] = []
    for position, name in enumerate(table.column_names, 1):
        names.append(f"{name}_{position}" if name in names else name)
    return table.rename_columns(names)
