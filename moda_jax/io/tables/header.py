"""Telling a table's data from what surrounds it: titles, empty rows, and other sheets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.files import File
from moda_jax.io.tables.columns import column_key, name_key

ROWS_SEARCHED = 50

# Cells that show the rows of questions and ids which Qualtrics and SurveyMonkey put below a header.
_SURVEY_HEADINGS = r'^(?:\{"ImportId":.*|Response ?ID|Start Date|Open-Ended Response)$'


class Header(NamedTuple):
    """A row that may be the header. Of two, the greater is the likelier."""

    wanted_names: int
    as_wide_as_most_rows_below: bool
    other_names: int  # Only in a row with no wanted name: data may well be fuller than its header.
    earliness: int
    width: int

    @property
    def position(self) -> int:
        return -self.earliness


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> Header | None:
    """The likeliest header among the first rows, or `None` if they are blank."""
    keys = {column_key(name) for name in wanted}
    filled = [(i, row) for i, row in enumerate(rows[:ROWS_SEARCHED]) if "".join(row).strip()]

    def rated(position: int, row: Sequence[str]) -> Header:
        names = [column_key(cell) for cell in row if cell.strip()]
        found = len(keys.intersection(names))
        below = [len(other) == len(row) for i, other in filled if i > position]
        fits = len(row) > 1 and 2 * sum(below) > len(below)
        return Header(found, fits, 0 if found else len(names), -position, len(row))

    return max((rated(*each) for each in filled), default=None)


def data_rows(
    batches: Iterable[pa.Table], source: object, only_nulls_are_blank: bool = False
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
            if heading.any():  # Files that were joined repeat their header.
                heading &= np.asarray(pc.equal(cells.fill_null(""), name))
        if not rows and batch.num_columns > 1:
            marks = [pc.match_substring_regex(c[:2], _SURVEY_HEADINGS) for c in batch.columns]
            marked = np.any([each.fill_null(False) for each in marks], 0)
            heading[: np.flatnonzero(marked).max(initial=-1) + 1] = True
        is_data = ~(empty | heading)
        last = rows + np.flatnonzero(~empty)[-1] + 1 if not empty.all() else last
        rows, kept = rows + len(batch), kept + is_data.sum()
        headings += (heading & ~empty).sum()
        batch = batch if is_data.all() else batch.filter(is_data)
        yield pa.table([cells.fill_null("") for cells in batch.columns], batch.column_names)
    if headings:
        warn(f"Rows of {source} that are headings, not data, are left out: {headings:,}.")
    if gaps := last - kept - headings:  # Those at the end put no row out of line.
        warn(f"Empty rows of {source} are left out: {gaps:,}. The output has fewer rows for that.")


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
