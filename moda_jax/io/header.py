"""Finding the header in rows that may start with a title or blank lines."""

from collections.abc import Sequence
from typing import NamedTuple

from moda_jax.io.columns import name_key

ROWS_SEARCHED = 50


class Header(NamedTuple):
    """Headers compare by how likely they are: wanted names first, then width, then height."""

    wanted_names: int
    filled_cells: int
    rows_below: int


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[Header, int]:
    """The likeliest header among the first rows, and its position."""
    keys = {name_key(name) for name in wanted}

    def rate(position: int) -> tuple[Header, int]:
        cells = [name_key(cell) for cell in rows[position] if cell.strip()]
        return Header(len(keys.intersection(cells)), len(cells), -position), position

    return max(map(rate, range(min(len(rows), ROWS_SEARCHED))), default=(Header(0, 0, 0), 0))
