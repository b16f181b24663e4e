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
        above, delimiter, has_row_names = _find_header(text, file, wanted)
        header = next(_from_line(text, above))
        is_spaced = f"{delimiter} " in re.sub('"[^"]*"', '""', header)
        dialect = {"delimiter": delimiter, "skipinitialspace": is_spaced}
        lines = _from_line(text, above)
        # A program that quotes its header leaves no quote stray. But R writes one inside as `\"`.
        if '"' not in header and _has_stray_quotes(text, above, file, dialect):
            dialect["quoting"] = csv.QUOTE_NONE
        elif has_row_names or ('"' in header and delimiter == "\t"):
            lines = (s.replace('\\"', '""') if re.search(r'\\"[^"\t\r\n]', s) else s for s in lines)
        reader = csv.reader(lines, strict=True, **dialect)
        yield from data_rows(_batches(reader, has_row_names, file, above), file)


def _from_line(text: TextIO, skipped: int) -> Iterator[str]:
    text.seek(0)
    yield from islice(text, skipped, None)


def _find_header(text: TextIO, file: File, wanted: Sequence[str]) -> tuple[int, str, bool]:
    """The lines above it, the delimiter, and whether rows have a name first, as R writes them."""
    lines = list(islice(text, ROWS_SEARCHED))
    rows = {d: [next(csv.reader([s], delimiter=d), []) for s in lines] for d in _DELIMITERS}
    if not (found := {d: header for d in rows if (header := find_header(rows[d], wanted))}):
        raise ModaError(f"{file} is empty.")
    # Cells may hold lists with commas, but seldom tabs.
    best = max(found, key=lambda d: (found[d][:2], found[d][1] and d == "\t", found[d]))
    above, width = found[best].position, found[best].width
    for each in best if width > 1 else _DELIMITERS:
        below = [row for row in rows[each][above + 1 :] if row]
        named = {r[0] for r in below if len(r) == width + 1 and r[-1].strip() and r[0].isdigit()}
        # Where R quotes the names, the first row shows them. Later texts may hold line breaks.
        is_quoted = all(line[0] == '"' for line in lines[above : above + 2])
        if named and (len(named) == len(below) or (is_quoted and below[0][0] in named)):
            return above, each, True
    return above, best if width > 1 else _NO_DELIMITER, False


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
    if not stray or mark == "\t":
        return bool(stray)
    # Two stray quotes look like one cell of several lines, so the extension has to decide.
    is_valid = _is_valid(_from_line(text, above), dialect, separators + 1)
    if separators or (is_valid and format_of(file) == ".csv"):
        return not is_valid
    cause = f"Line {stray:,} of {file} starts with a quote that does not end it"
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
    for (number, size), following in zip_longest(sizes.items(), [*sizes.values()][1:]):
        is_broken = size < width and (size == 1 or size + (following or width) - 1 <= width)
        if is_broken or "".join(rows[number][width:]).strip():
            raise ModaError(
                f"Line {line + _lines_of(rows[:number]):,} of {file} has {size} cells where the "
                f"header has {width}. {_FIX}"
            )


def _lines_of(rows: list[list[str]]) -> int:
    return sum(1 + "".join(row).count("\n") for row in rows)
