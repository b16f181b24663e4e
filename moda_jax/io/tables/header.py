"""Finding the header in rows that may start with a title or blank lines."""

from collections.abc import Sequence
from typing import NamedTuple

from moda_jax.io.tables.columns import column_key

ROWS_SEARCHED = 50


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
