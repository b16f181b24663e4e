"""Telling a table's data from what surrounds it: titles, empty rows, and other sheets."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.files import File
from moda_jax.io.tables.columns import column_key, name_key

ROWS_SEARCHED = 50


class Header(NamedTuple):
    """A row that may be the header. Of two, the one with the greater fields is the likelier."""

    wanted_names: int
    as_wide_as_most_rows_below: bool
    other_names: int  # Only in a row with no wanted name: data may well be fuller than its header.
    minus_position: int
    width: int
    titles: int  # The rows above it that are not blank.

    @property
    def position(self) -> int:
        return -self.minus_position


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> Header | None:
    """The likeliest header among the first rows, or `None` if they are blank."""
    keys = {column_key(name) for name in wanted}
    filled = [(i, row) for i, row in enumerate(rows[:ROWS_SEARCHED]) if "".join(row).strip()]

    def rated(titles: int, position: int, row: Sequence[str]) -> Header:
        names, above = [column_key(cell) for cell in row if cell.strip()], rows[position - 1]
        found = len(keys.intersection(names))
        if found == 1 and position and len(above) == len(row) > 1 and all(above[1:]):
            found = 0  # Below a full row, a lone "text" is a value.
        below = [len(other) == len(row) for _, other in filled[titles + 1 :]]
        fits = len(row) > 1 and 2 * sum(below) > len(below)
        return Header(found, fits, 0 if found else len(names), -position, len(row), titles)

    return max((rated(titles, *each) for titles, each in enumerate(filled)), default=None)


def data_rows(
    batches: Iterable[pa.Table], source: object, titles: int, only_nulls_are_blank: bool = False
) -> Iterator[pa.Table]:
    """The rows below a header, less empty ones and further headings, with a warning of how many.

    Cells are text, or null where nothing is written. In a lone column, "" is an empty text.
    """
    rows = kept = headings = last = 0
    for batch in batches:
        empty, heading = np.ones(len(batch), bool), np.full(len(batch), batch.num_columns > 1)
        keeps_spaces = only_nulls_are_blank or batch.num_columns == 1
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            if empty.any():  # The fence that closes a table copied from Markdown is no row either.
                blank = pc.match_substring_regex(cells, r"^[\s\pZ]*$|^```$").fill_null(True)
                empty &= np.asarray(cells.is_null() if keeps_spaces else blank)
            if heading.any():  # Joined files repeat their header, with its byte order mark.
                repeats = pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"'], cells.type)
                heading &= np.asarray(pc.is_in(cells.fill_null(""), repeats))
        heading[: 0 if rows else _survey_headings(batch)] = True
        is_data = ~(empty | heading)
        last = rows + np.flatnonzero(~empty)[-1] + 1 if not empty.all() else last
        rows, kept = rows + len(batch), kept + is_data.sum()
        headings += (heading & ~empty).sum()
        batch = batch if is_data.all() else batch.filter(is_data)
        yield pa.table([cells.fill_null("") for cells in batch.columns], batch.column_names)
    if others := titles + headings:
        warn(f"Rows of {source} that are titles or headings, not data, are left out: {others:,}.")
    if gaps := last - kept - headings:  # Those at the end put no row out of line.
        warn(f"Empty rows of {source} are left out: {gaps:,}. The output has fewer rows for that.")


def _survey_headings(batch: pa.Table) -> int:
    """The number of rows of questions and ids that Qualtrics or SurveyMonkey put below a header."""
    starts = ([*cells[:2].fill_null("").to_pylist(), "", ""] for cells in batch.columns)
    count, is_indented = 0, not any(batch.column(0)[:1].to_pylist())
    for name, (first, second, *_) in zip(batch.column_names, starts, strict=True):
        if re.match(r"\{.ImportId.:", second):
            return 2
        is_before_ids = name in ("ResponseId", "V1") and second[:2] == "R_" != first[:2]
        is_answer_type = is_indented and re.fullmatch(r"(Open-Ended )?Response|Other \(.*", first)
        is_question = is_before_ids or (name, first) == ("StartDate", "Start Date")
        count |= bool(is_question or is_answer_type or re.match(r"\{.ImportId.:", first))
    return count


def chosen_sheets(file: File, fitting: Sequence[str], every: Collection[str]) -> Sequence[str]:
    """What `--sheet` picks from `every` sheet. Without it, only one may be `fitting`."""
    if file.sheet is None and len(fitting) > 1:
        raise ModaError(
            f"{file} holds several tables: {listed(fitting)}. For --data, name one with --sheet, "
            "or read them as one with --sheet=all. In any other file, hide or delete all but one."
        )
    named = [name for name in every if name_key(name) == name_key(file.sheet or "")]
    if file.sheet is not None and not named and name_key(file.sheet) != "all":
        raise ModaError(f"--sheet cannot be {file.sheet!r}. {file} holds {listed(every)}.")
    return named[:1] or fitting
