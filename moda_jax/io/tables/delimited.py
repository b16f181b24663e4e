"""CSV and TSV files, read a block at a time, with every cell as text.

Arrow parses a block that is regular. It would misread stray quotes without a word, so any
other block goes to Python's strict reader.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from moda_jax.arrow import BATCH_BYTES, pc
from moda_jax.errors import ModaError
from moda_jax.io.tables.header import ROWS_SEARCHED, find_header
from moda_jax.io.text_files import open_text

_DELIMITERS = ",\t;|"
_MOST_LINES_TO_CLOSE_A_QUOTE = 10_000

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


def read_delimited(path: Path, wanted: Sequence[str]) -> Iterator[pa.Table]:
    with open_text(path) as file:
        delimiter, names, line = _read_header(file, path, wanted)
        yield _table([], names)
        while block := _next_block(file):
            table = _parse_regular(block, delimiter, names)
            if table is None:
                rows, line = _parse_irregular(
                    block.decode(), file, delimiter, len(names), path, line
                )
                table = _table(rows, names)
            else:
                line += _count(block, "\n")
            # With one column, `""` is an empty text; blank lines are gone already.
            yield without_empty_rows(table) if len(names) > 1 else table


def _next_block(file: TextIO) -> bytearray:
    """Whole lines in UTF-8, ending outside quotes if it can."""
    block, quotes = bytearray(), 0

    def add(text: str) -> bool:
        nonlocal quotes
        piece = text.encode()
        quotes += _count(piece, '"')
        block.extend(piece)
        return bool(text)

    # Small pieces stay in the cache. One emoji makes Python hold a whole string at four bytes.
    while len(block) < BATCH_BYTES and add(file.read(1 << 16)):
        pass
    for _ in range(_MOST_LINES_TO_CLOSE_A_QUOTE):
        if not add(file.readline()) or quotes % 2 == 0:
            break
    return block


def _count(data: bytes | bytearray, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def without_empty_rows(table: pa.Table) -> pa.Table:
    blank = (pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)) for cells in table.columns)
    # The fence that closes a table copied from Markdown is no row either.
    empty = reduce(pc.and_, blank, pc.or_(next(blank), pc.equal(table.column(0), "```")))
    return table.filter(pc.invert(empty)) if pc.any(empty).as_py() else table


def _read_header(file: TextIO, path: Path, wanted: Sequence[str]) -> tuple[str, list[str], int]:
    """Give the delimiter, the column names and the header's last line, and stop just after it."""
    lines = list(islice(iter(file.readline, ""), ROWS_SEARCHED))
    candidates = [
        (header, delimiter)
        for delimiter in _DELIMITERS
        if (header := find_header([_cells(line, delimiter) for line in lines], wanted))
    ]
    if not candidates:
        raise ModaError(f"{path} is empty.")
    header, delimiter = max(candidates, key=lambda candidate: candidate[0])
    position = header.position
    file.seek(0)
    rest = islice(iter(file.readline, ""), position, None)
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
    names = next(reader)
    # One column has no delimiter, and its texts may hold any.
    return delimiter if len(names) > 1 else "\x1f", names, position + reader.line_num


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _parse_regular(block: bytearray, delimiter: str, names: list[str]) -> pa.Table | None:
    """Parse a block if it follows RFC 4180 and every row is as wide as the header."""
    mark = rf"\x{ord(delimiter):02x}"
    # In a tab file, a quoted cell that holds a tab may be two stray quotes instead.
    inside = r'[^"\t]' if delimiter == "\t" else '[^"]'
    cell = rf'(?:"(?:{inside}|"")*"|(?:[^"{mark}\r\n][^{mark}\r\n]*)?)'
    data = pa.array([block], pa.large_binary())
    if not pc.match_substring_regex(data, rf"^{cell}(?:[{mark}\r\n]{cell})*$")[0].as_py():
        return None
    numbered = [str(position) for position in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            data[0].as_buffer(),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=data.nbytes, column_names=numbered
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return table.rename_columns(names)


def _parse_irregular(
    block: str, file: TextIO, delimiter: str, width: int, path: Path, line: int
) -> tuple[list[list[str]], int]:
    """Give a block's rows and its last line. Short rows are filled with empty cells."""
    lines = list(io.StringIO(block, newline=""))
    literal = [text.rstrip("\r\n").split(delimiter) for text in lines if text.strip("\r\n")]
    line_per_row = all(len(row) == width or not "".join(row).strip() for row in literal)

    end_of_block = file.tell()
    for skip_spaces in (False, True):
        source = chain(lines, iter(file.readline, ""))  # A cell may run on past the block.
        reader = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=skip_spaces)
        rows, done, cause = [], 0, ""
        try:
            for row in reader:
                if "".join(row[width:]).strip():
                    cause = f"has {len(row)} cells where the header has {width}"
                    break
                rows += [row] if row else []
                done = reader.line_num
                if done >= len(lines):
                    break
        except csv.Error:
            cause = "opens a quote that does not close at the end of a cell"
        # Two stray quotes in a tab file look like one cell around several rows.
        merged_rows = delimiter == "\t" and line_per_row and len(rows) < len(literal)
        if not cause and not merged_rows:
            return rows, line + done
        file.seek(end_of_block)
        if line_per_row:
            return literal, line + len(lines)
    raise ModaError(
        f"Line {line + done + 1} of {path} {cause}. Put quotes around any cell that holds "
        f'{delimiter!r}, a line break or a quote, and double the quotes inside it ("").'
    )


def _table(rows: list[list[str]], names: list[str]) -> pa.Table:
    columns = [
        pa.array([row[i] if i < len(row) else "" for row in rows], pa.string())
        for i in range(len(names))
    ]
    return pa.table(columns, names=names)
