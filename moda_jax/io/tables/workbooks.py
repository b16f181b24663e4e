"""Spreadsheets: reading any workbook with every cell as text, and writing xlsx."""

import io
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.files import File, format_of, reading
from moda_jax.io.tables.cells import as_text, cell_text, fits_a_double, strings
from moda_jax.io.tables.columns import has_columns, stacked
from moda_jax.io.tables.header import ROWS_SEARCHED, chosen_sheets, data_rows, find_header

EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")

# In place of the time of writing, so that the same rows give the same bytes.
_NO_DATE = datetime(1980, 1, 1)
_GUIDE = "codebook"


def read_workbook(file: File, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """Read the visible sheet that has the first wanted column, or the sheets that `file` names."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    merges = format_of(file) != ".ods"  # The library cannot tell which cells are merged there.
    with reading(file, CalamineError), CalamineWorkbook.from_path(file.path) as book:
        found = {
            name: _sheet(book.get_sheet_by_name(name, load_merged_cells=merges), wanted, merges)
            for name in book.sheet_names
        }
        hidden = {s.name for s in book.sheets_metadata if s.visible != SheetVisibleEnum.Visible}
    sheets = {name: each for name, each in found.items() if each}
    visible = [name for name in sheets if name not in hidden]
    having = ([name for name in visible if has_columns(sheets[name][0], [w])] for w in wanted)
    if not (chosen := chosen_sheets(file, next(filter(None, having), visible), sheets)):
        raise ModaError(f"{file} is empty, or hides its sheets. Name a hidden one with --sheet.")
    others = [name for name in visible if name not in (*chosen, _GUIDE)]
    if others and file.sheet in (None, "all"):
        warn(f"Sheets of {file} with no column {wanted[0]!r} are left out: {listed(others)}.")

    tables = {}
    for name in chosen:
        (table, titles, errors), source = sheets[name], f"the sheet {name!r} of {file}"
        [tables[name]] = data_rows([table], source, titles, only_nulls_are_blank=True)
        if errors:
            warn(f"Errors such as {errors[0]} in {source} count as empty cells: {len(errors):,}.")
    yield stacked(tables)


def _sheet(sheet: Any, wanted: Sequence[str], merges: bool) -> tuple[pa.Table, int, list] | None:
    """The table below the header, the number of titles above it, and errors such as `#N/A`."""
    from python_calamine import CellError

    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    top, left = sheet.start or (0, 0)
    first = [[cell_text(cell) or "" for cell in row[left:]] for row in rows[top:][:ROWS_SEARCHED]]
    if not (header := find_header(first, wanted)):
        return None
    start = top + header.position + 1
    for (row, column), (last, _) in sheet.merged_cell_ranges if merges else ():
        if start <= row < len(rows) and column < len(rows[row]):
            for spanned in rows[row + 1 : last + 1]:
                spanned[column] = rows[row][column]
    errors = []

    def value(cell: Any) -> Any:
        if isinstance(cell, CellError):
            errors.append(cell.value)
            return ""  # Unlike a blank, it keeps its row.
        return None if isinstance(cell, str) and not cell.strip() else cell

    names = first[header.position]
    columns = [strings(value(row[left + i]) for row in rows[start:]) for i in range(len(names))]
    return pa.table(columns, names), header.titles, errors


def write_workbook(
    path: Path,
    batches: Iterator[pa.Table],
    choices: Mapping[str, Sequence[str]],
    guide: Sequence[Sequence[str]] = (),
) -> None:
    """`choices` gives some columns a drop-down of values. A `guide` gets a sheet of its own."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    archive = io.BytesIO()  # Unlike a file on a full disk, it can always be closed.
    try:
        # Scratch files beside the staged one are cleared with it.
        with Workbook(archive, {"constant_memory": True, "tmpdir": path.parent}) as book:
            book.set_properties({"created": _NO_DATE})
            _fill(book, next(batches), batches, choices)
            if guide:
                _add_guide(book, guide)
    except FileCreateError as error:
        cause: OSError = error.args[0]
        # Close xlsxwriter's zip file now. Left to the collector, it prints a traceback.
        traceback.clear_frames(cause.__traceback__)
        raise cause from None
    path.write_bytes(archive.getbuffer())


def _fill(
    book: Any, first: pa.Table, rest: Iterable[pa.Table], choices: Mapping[str, Sequence[str]]
) -> None:
    sheet, rows = book.add_worksheet("rows"), 0
    # `write` would take some texts for formulas or links.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell) if cell[2] else 0)
    wrapped = book.add_format({"text_wrap": True, "valign": "top"})
    for position, cells in enumerate(first.columns):
        long = (pc.max(pc.utf8_length(as_text(cells))).as_py() or 0) > 60
        sheet.set_column(position, position, 90 if long else 16, wrapped if choices else None)
    sheet.freeze_panes(1, 0)
    sheet.write_row(0, 0, first.column_names, book.add_format({"bold": True}))
    for batch in chain([first], rest):
        columns = [(c if fits_a_double(c) else as_text(c)).to_pylist() for c in batch.columns]
        for cells in zip(*columns, strict=True):
            rows += 1
            sheet.write_row(rows, 0, [None if cell != cell else cell for cell in cells])
    for name, values in choices.items():
        if values:
            # A list on a sheet of its own has no length limit, and may hold commas.
            options, column = book.add_worksheet(), first.column_names.index(name)
            for row, value in enumerate(values):
                options.write_string(row, 0, value)
            options.hide()
            source = f"={options.name}!$A$1:$A${len(values)}"
            sheet.data_validation(1, column, rows, column, {"validate": "list", "source": source})


def _add_guide(book: Any, rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header, and the last column holds long texts."""
    sheet, last = book.add_worksheet(_GUIDE), len(rows[0]) - 1
    wrapped = {"text_wrap": True, "valign": "top"}
    plain, bold = book.add_format(wrapped), book.add_format(wrapped | {"bold": True})
    sheet.set_column(0, last - 1, 24)
    sheet.set_column(last, last, 90)
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write_string(row, column, cell, plain if row and column else bold)
