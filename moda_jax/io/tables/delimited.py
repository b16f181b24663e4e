"""CSV and TSV files, read a block at a time, with every cell as text.

Arrow parses a block that is regular. It would misread stray quotes without a word, so any
other block goes to Python's strict reader.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, zip_longest
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from moda_jax.arrow import BATCH_BYTES, pc
from moda_jax.errors import ModaError, warn
from moda_jax.io.files import File, format_of, open_text
from moda_jax.io.tables.header import ROWS_SEARCHED, data_rows, find_header

_DELIMITERS = "\t,;|"
_NO_DELIMITER = "\x1f"  # One column has none, and its texts may hold any.
_MOST_LINES_TO_CLOSE_A_QUOTE = 10_000

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


class _Layout(NamedTuple):
    """`is_quoted` says that the header has quotes, so the program that wrote it left none stray."""

    file: File
    delimiter: str
    names: list[str]
    is_quoted: bool

    @property
    def doubts_quotes(self) -> bool:
        """Whether what looks like one cell over several lines may be two stray quotes instead."""
        is_list = self.delimiter == _NO_DELIMITER and format_of(self.file) != ".csv"
        return (self.delimiter == "\t" or is_list) and not self.is_quoted


def read_delimited(file: File, wanted: Sequence[str]) -> Iterator[pa.Table]:
    def blocks() -> Iterator[pa.Table]:
        with open_text(file) as text:
            layout, line = _read_header(text, file, wanted)
            yield _table([], layout.names)
            while block := _next_block(text):
                if (table := _parse_regular(block, layout)) is not None:
                    line += _count(block, "\n")
                else:
                    rows, line = _parse_irregular(block.decode(), text, layout, line)
                    table = _table(rows, layout.names)
                yield table

    return data_rows(blocks(), file)


def _read_header(text: TextIO, file: File, wanted: Sequence[str]) -> tuple[_Layout, int]:
    """Give the layout and the header's last line, and stop just after it."""
    lines = list(islice(iter(text.readline, ""), ROWS_SEARCHED))
    rows = {
        each: [
            next(csv.reader([line], delimiter=each, skipinitialspace=True), []) for line in lines
        ]
        for each in _DELIMITERS
    }
    headers = {each: found for each in rows if (found := find_header(rows[each], wanted))}
    if not headers:
        raise ModaError(f"{file} is empty.")
    # Cells may hold lists with commas, but seldom tabs.
    delimiter = max(
        headers, key=lambda d: (headers[d][:2], headers[d][1] and d == "\t", headers[d])
    )
    position = headers[delimiter].position
    text.seek(0)
    rest = islice(iter(text.readline, ""), position, None)
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
    names, is_quoted = next(reader), '"' in lines[position]
    # R's `write.table` gives its row names no header.
    for each in delimiter if len(names) > 1 else _DELIMITERS:
        below = [row for row in rows[each][position + 1 :] if len(row) == len(names) + 1]
        numbers = {row[0] for row in below if is_quoted or row[0].isdigit()}
        is_whole = len(numbers) == len(lines) - position - 1
        if (is_whole or (is_quoted and "1" in numbers)) and any(row[-1].strip() for row in below):
            return _Layout(file, each, ["", *names], is_quoted), position + 1
    layout = _Layout(file, delimiter if len(names) > 1 else _NO_DELIMITER, names, is_quoted)
    return layout, position + reader.line_num


def _next_block(text: TextIO) -> bytearray:
    """Whole lines in UTF-8, ending outside quotes if it can."""
    block = bytearray()
    # Small pieces stay in the cache. One emoji makes Python hold a whole string at four bytes.
    while len(block) < BATCH_BYTES and (piece := text.read(1 << 16)):
        block += piece.encode()
    quotes = _count(block, '"')
    for line in islice(iter(text.readline, ""), _MOST_LINES_TO_CLOSE_A_QUOTE):
        block += line.encode()
        if (quotes := quotes + line.count('"')) % 2 == 0:
            break
    return block


def _count(data: bytearray, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _parse_regular(block: bytearray, layout: _Layout) -> pa.Table | None:
    """Parse a block if it follows RFC 4180 and every row is as wide as the header."""
    mark = rf"\x{ord(layout.delimiter):02x}"
    doubtful = (r"\t" if layout.delimiter == "\t" else r"\r\n") * layout.doubts_quotes
    cell = rf'(?:"(?:[^"{doubtful}]|"")*"|(?:[^"{mark}\r\n][^{mark}\r\n]*)?)'
    data = pa.array([block], pa.large_binary())
    if not pc.match_substring_regex(data, rf"^{cell}(?:[{mark}\r\n]{cell})*$")[0].as_py():
        return None
    numbers = [str(position) for position in range(len(layout.names))]
    nulls = {"null_values": [""], "strings_can_be_null": True, "quoted_strings_can_be_null": False}
    try:
        return pyarrow.csv.read_csv(
            data[0].as_buffer(),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=data.nbytes, column_names=numbers
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string()), **nulls),
        ).rename_columns(layout.names)
    except pa.ArrowInvalid:
        return None


def _parse_irregular(
    block: str, text: TextIO, layout: _Layout, line: int
) -> tuple[list[list[str]], int]:
    """Give a block's rows and its last line. `line` is the one before it."""
    file, delimiter, width = layout.file, layout.delimiter, len(layout.names)
    lines, end_of_block = list(io.StringIO(block, newline="")), text.tell()
    plain = [each.rstrip("\r\n").split(delimiter) if each.strip("\r\n") else [] for each in lines]
    is_line_per_row = all(len(row) == width or not "".join(row).strip() for row in plain)

    faults = []
    # R puts a backslash before a quote in a cell, and people put a space before a quoted cell.
    for quote, skips_spaces in (('""', False), ('\\"', False), ('""', True)):
        source = chain(lines, iter(text.readline, ""))  # A cell may run on past the block.
        source = (each.replace(quote, '""') for each in source)
        reader = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=skips_spaces)
        rows, ends, fault = _strict_rows(reader, len(lines), width)
        if is_line_per_row and not layout.is_quoted:
            spans_lines = ends[-1] > len(rows)
            is_doubted = layout.doubts_quotes and spans_lines and (width > 1 or '""' not in block)
            if fault or is_doubted:
                if width == 1:
                    _note_stray_quotes(lines, line, file, may_be_cells=not fault)
                text.seek(end_of_block)
                return plain, line + len(lines)
        if not fault:
            return rows, line + ends[-1]
        faults.append(fault)
        text.seek(end_of_block)
    number, cause = max(faults, key=lambda fault: fault[0])
    raise ModaError(
        f"Line {line + number:,} of {file} {cause}. Give each row all its separators, put quotes "
        'around a cell that holds one, a line break or a quote, and double the quotes inside ("").'
    )


def _strict_rows(
    reader: "csv._reader", lines: int, width: int
) -> tuple[list[list[str]], list[int], tuple[int, str] | None]:
    """The rows that start in the first `lines`, where they end, and any fault's line and cause."""
    rows, ends, faults = [], [0], []
    try:
        while ends[-1] < lines and not faults:
            rows.append(row := next(reader))
            if "".join(row[width:]).strip():
                faults.append((ends[-1] + 1, f"has {len(row)} cells where the header has {width}"))
            ends.append(reader.line_num)
    except csv.Error:
        faults.append((ends[-1] + 1, "opens a quote that does not close at the end of a cell"))
    # Programs leave out a row's last empty cells. But two rows that fit in one may be one, broken.
    sizes = [
        (end, len(r)) for end, r in zip(ends, rows, strict=False) if "".join(r).strip(" \t\r`")
    ]
    for (end, size), (next_end, next_size) in pairwise([(-1, width), *sizes, (-1, width)]):
        if 1 < width >= size + next_size - 1:
            end, size = (end, size) if size < width else (next_end, next_size)
            cause = f"has {size} of the header's {width} cells, and may be part of a broken row"
            faults.append((end + 1, cause))
    return rows, ends, min(faults, default=None)


def _note_stray_quotes(lines: list[str], line: int, file: File, may_be_cells: bool) -> None:
    """In a lone column, no count of separators shows whether a quote encloses several lines."""
    opening = (
        n for n, each in enumerate(lines, line + 1) if each[0] == '"' and each.count('"') % 2
    )
    if number := next(opening, None):
        cause = f"Line {number:,} of {file} opens a quote that it does not close"
        if may_be_cells and format_of(file) != ".txt":
            raise ModaError(
                f"{cause}. Name the file .txt if each line is a row, or .csv if quotes enclose "
                "texts of several lines."
            )
        warn(
            f"{cause}. Each line is read as a row. In a .csv file, quotes that pair up join lines."
        )


def _table(rows: list[list[str]], names: list[str]) -> pa.Table:
    columns = islice(zip_longest(names, *rows), len(names))
    return pa.table([pa.array(cells[1:], pa.string()) for cells in columns], names=names)
