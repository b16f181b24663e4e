"""CSV and TSV files, with every cell as text.

Python's reader parses them, since it alone refuses a quote that does not close. The header gives
the separator: it is the one under which a line holds the wanted columns.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, TextIO

import pyarrow as pa

from moda_jax.arrow import BATCH_BYTES
from moda_jax.errors import ModaError, warn
from moda_jax.io.files import File, format_of, open_text
from moda_jax.io.tables.header import ROWS_SEARCHED, data_rows, find_header

_DELIMITERS = "\t,;|"
_NO_DELIMITER = "\x1f"  # One column has none, and its texts may hold any.
_FIX = (
    "Give each row all its separators, put quotes around a cell that holds one, a line break or a "
    'quote, and double the quotes inside it ("").'
)

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


def read_delimited(file: File, wanted: Sequence[str]) -> Iterator[pa.Table]:
    with open_text(file) as text:
        above, titles, delimiter, has_row_names = _layout(text, file, wanted)
        header = next(_from_line(text, above))
        is_spaced = f"{delimiter} " in re.sub('"[^"]*"', '""', header)
        dialect = {"delimiter": delimiter, "skipinitialspace": is_spaced}
        lines = _from_line(text, above)
        # A program that quotes its header leaves no quote stray. But R writes one inside as `\"`.
        if '"' not in header and _has_stray_quotes(text, above, file, dialect):
            dialect["quoting"] = csv.QUOTE_NONE
        elif has_row_names or ('"' in header and delimiter == "\t"):
            lines = map(_with_plain_quotes, lines)
        reader = csv.reader(lines, strict=True, **dialect)
        yield from data_rows(_batches(reader, has_row_names, file, above), file, titles)


def _with_plain_quotes(line: str) -> str:
    return line.replace('\\"', '""') if re.search(r'\\"(?:[^"\t\r\n]|"(?:\t|\r?$))', line) else line


def _from_line(text: TextIO, skipped: int) -> Iterator[str]:
    text.seek(0)
    yield from islice(text, skipped, None)


def _layout(text: TextIO, file: File, wanted: Sequence[str]) -> tuple[int, int, str, bool]:
    """The lines and the titles above the header, the delimiter, and whether R numbered the rows."""
    lines = list(map(_with_plain_quotes, islice(text, ROWS_SEARCHED)))
    rows = {mark: list(csv.reader(lines, delimiter=mark)) for mark in _DELIMITERS}
    if not (found := {mark: each for mark in rows if (each := find_header(rows[mark], wanted))}):
        raise ModaError(f"{file} is empty.")

    def likelihood(mark: str) -> tuple:
        header = found[mark]
        fits = header.as_wide_as_most_rows_below
        # Cells may hold lists with commas, but seldom tabs.
        return header.wanted_names, fits, fits and mark == "\t", header

    header = found[best := max(found, key=likelihood)]
    above, width = _lines_of(rows[best][: header.position]), header.width
    is_quoted = all(line[0] == '"' for line in lines[above : above + 2])
    for mark in [best] if width > 1 else _DELIMITERS if is_quoted else "\t":
        below = [row for row in rows[mark][header.position + 1 :] if row]
        numbered = [len(row) == width + 1 and row[0].isdigit() for row in below]
        # Unquoted, an empty last cell is likelier to be a separator too many.
        if any(numbered[:1]) and (is_quoted or (all(numbered) and any(row[-1] for row in below))):
            return above, header.titles, mark, True
    return above, header.titles, best if width > 1 else _NO_DELIMITER, False


def _has_stray_quotes(text: TextIO, above: int, file: File, dialect: dict[str, Any]) -> bool:
    """Whether each line is a row, and some cell starts with a quote that is part of its text."""
    mark, lines, stray = dialect["delimiter"], enumerate(_from_line(text, above), above + 1), 0
    separators = next(lines)[1].count(mark)
    opens = re.compile(rf'(?:^|[{mark}])"(?!(?:[^"{mark}]|"")*+"(?:[{mark}\r\n]|$))')
    for number, line in lines:
        if line.count(mark) != separators and line.strip():
            return False
        if not stray and '"' in line and opens.search(line):
            stray = number
    if not stray:
        return False
    # Two stray quotes look like one cell of several lines, so the format has to decide.
    is_valid = mark != "\t" and _is_valid(_from_line(text, above), dialect, separators + 1)
    if is_valid and (separators or format_of(file) == ".csv"):
        return False
    cause = f"Line {stray:,} of {file} starts a cell with a quote that does not end it"
    if is_valid and format_of(file) != ".txt":
        raise ModaError(f"{cause}. Name the file .txt if each line is a row, and otherwise .csv.")
    warn(f"{cause}. Each line is read as a row, with its quotes.")
    return True


def _is_valid(lines: Iterable[str], dialect: dict[str, Any], width: int) -> bool:
    try:
        return all(len(row) in (0, width) for row in csv.reader(lines, strict=True, **dialect))
    except csv.Error:
        return False


def _batches(reader: Any, has_row_names: bool, file: File, above: int) -> Iterator[pa.Table]:
    names, rows, count, line, last = [], [], 64, above + 1, []
    try:
        names = [""] * has_row_names + next(reader)
        while True:
            rows, line = [], above + reader.line_num + 1
            rows.extend(islice(reader, count))
            if {*map(len, rows)} != {len(names)}:
                _check_widths([*last, *rows], len(names), file, line - _lines_of(last))
            columns = islice(zip_longest(names, *rows), len(names))
            yield (table := pa.table([pa.array(c[1:], pa.string()) for c in columns], names))
            if len(rows) < count:
                return
            count, last = max(1, count * BATCH_BYTES // table.nbytes), rows[-1:]
    except csv.Error:
        cause = "opens a quote that does not close at the end of a cell"
        raise ModaError(f"Line {line + _lines_of(rows):,} of {file} {cause}. {_FIX}") from None


def _check_widths(rows: list[list[str]], width: int, file: File, line: int) -> None:
    """Programs leave out a row's last empty cells. But two short rows may be one that is broken."""
    sizes = {n: len(row) for n, row in enumerate(rows) if "".join(row).strip().strip("`")}
    for (number, size), after in zip_longest(sizes.items(), [*sizes][1:]):
        has_id = after is not None and rows[number][0].isdigit() and rows[after][0].isdigit()
        has_rest = after is not None and not has_id and size + sizes[after] - 1 <= width
        if (size < width and (size == 1 or has_rest)) or "".join(rows[number][width:]).strip():
            raise ModaError(
                f"Line {line + _lines_of(rows[:number]):,} of {file} fills {size} of the header's "
                f"{width} columns. Delete it if it is no row. {_FIX}"
            )


def _lines_of(rows: list[list[str]]) -> int:
    return sum(1 + "".join(row).count("\n") for row in rows)
