"""Writing a table in the format of its extension, a batch at a time where the format allows."""

import codecs
import gzip
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.csv
from pyarrow.parquet import ParquetWriter

from moda_jax.arrow import pc
from moda_jax.errors import ModaError
from moda_jax.io.files import PathLike, format_of, is_gzip
from moda_jax.io.outputs import check_file, output_file
from moda_jax.io.stamps import StampKind
from moda_jax.io.tables.cells import RAW_JSON, as_text, first_longer, is_short_number
from moda_jax.io.tables.columns import distinct
from moda_jax.io.tables.stata_spss import write_stata_spss
from moda_jax.io.tables.workbooks import write_workbook

_TEXT_FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_FORMATS = (*_TEXT_FORMATS, ".parquet", ".xlsx", ".dta", ".sav")
_FORMULA_START = r"\s*[-=+@]"
# The most rows, columns, and length of a cell.
_LIMITS = {
    ".xlsx": (1_048_575, 16_384, 32_767, "characters"),
    ".dta": (2**31 - 1, 32_767, 2_000_000_000, "bytes"),
    ".sav": (2**31 - 1, 2**31 - 1, 32_767, "bytes"),
}


def check_table_target(path: Path, inputs: Iterable[PathLike | None] = ()) -> None:
    check_format(path)
    check_file(path, inputs)


def check_format(path: Path) -> None:
    if not path.is_dir() and format_of(path) not in (_TEXT_FORMATS if is_gzip(path) else _FORMATS):
        raise ModaError(
            f"Cannot tell the format of {path} from its extension. Use one of "
            f"{', '.join(_FORMATS)}; text formats may add .gz."
        )


def checked_to_fit(path: Path, batches: Iterable[pa.Table], added: int = 0) -> Iterable[pa.Table]:
    """Where a format has limits, take in all the rows at once, and refuse any that it cannot hold.

    `added` is the number of columns that are yet to come.
    """
    if (kind := format_of(path)) not in _LIMITS:
        return batches
    (most_rows, most_columns, longest, unit), held, rows = _LIMITS[kind], [], 0

    def too_large(cause: str) -> ModaError:
        return ModaError(f"{path.name} cannot hold this table: {cause}. Write .csv or .parquet.")

    for batch in batches:
        if rows + len(batch) > most_rows or batch.num_columns + added > most_columns:
            raise too_large(f"{kind} takes {most_rows:,} rows and {most_columns:,} columns")
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            if (row := first_longer(cells, longest, unit)) is not None:
                raise too_large(f"row {rows + row + 1:,} has over {longest:,} {unit} in {name!r}")
        held.append(batch)
        rows += len(batch)
    return held


def write_table(
    path: Path, batches: Iterable[pa.Table], *, stamp_as: StampKind | None = "result", **how: Any
) -> None:
    """`write_staged`, for an output that appears whole and replaces nobody's work."""
    check_format(path)
    batches = checked_to_fit(path, batches)
    with output_file(path, stamp_as) as staged:
        write_staged(staged, format_of(path), batches, **how)


def write_staged(
    path: Path,
    kind: str,
    batches: Iterable[pa.Table],
    *,
    guard_formulas: bool = False,
    to_fill_in: Mapping[str, Sequence[str]] | None = None,
    guide: Sequence[Sequence[str]] = (),
) -> None:
    """Write one or more batches with the same columns, in the format of the extension `kind`.

    `guard_formulas` puts an apostrophe before CSV text that a spreadsheet would run.
    `to_fill_in` names the columns that people will fill in, with the values of their drop-downs.
    A workbook gets the rows of `guide`, which tell them how, as a second sheet.
    """
    batches = iter(batches)
    by_name = (batch.rename_columns(distinct(batch.column_names)) for batch in batches)
    if kind in (".csv", ".tsv"):
        with open_bytes(path) as file:
            if to_fill_in:  # Without the mark, Excel reads the system's legacy encoding.
                file.write(codecs.BOM_UTF8)
            _write_delimited(file, batches, "\t" if kind == ".tsv" else ",", guard_formulas)
    elif kind in _TEXT_FORMATS:
        with open_bytes(path) as file:
            _write_json(file, by_name, lines=kind != ".json")
    elif kind == ".parquet":
        with ParquetWriter(path, (first := next(by_name)).schema) as writer:
            for batch in chain([first], by_name):
                writer.write_table(batch)
    elif kind == ".xlsx":
        write_workbook(path, batches, to_fill_in or {}, guide)
    else:
        write_stata_spss(path, pa.concat_tables(batches), to_fill_in or {})


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.GzipFile(path, "wb", compresslevel=3, mtime=0) if is_gzip(path) else path.open("wb")


def _write_delimited(
    file: IO[bytes] | gzip.GzipFile, batches: Iterable[pa.Table], delimiter: str, guarded: bool
) -> None:
    guard = _with_formula_guards if guarded else lambda cells: cells
    for number, batch in enumerate(batches):
        names = guard(pa.chunked_array([batch.column_names])).to_pylist()
        columns = [c if is_short_number(c) else guard(as_text(c)) for c in batch.columns]
        options = pyarrow.csv.WriteOptions(include_header=number == 0, delimiter=delimiter)
        pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def _with_formula_guards(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    guarded = pc.replace_substring_regex(cells, f"^{_FORMULA_START}", r"'\0")
    return pc.if_else(pc.match_substring_regex(cells, r"^[-+][\d.]+$"), cells, guarded)


def without_formula_guards(cells: pa.Array) -> pa.Array:
    """Undo what `guard_formulas` does."""
    return pc.replace_substring_regex(cells, f"^'({_FORMULA_START})", r"\1")


def _write_json(
    file: IO[bytes] | gzip.GzipFile, batches: Iterable[pa.Table], *, lines: bool
) -> None:
    encoder = msgspec.json.Encoder(enc_hook=str)
    blocks = (_records(batch) for batch in batches if len(batch))
    if lines:
        file.writelines(map(encoder.encode_lines, blocks))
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
