"""The column in which a targeted sample records its rounds, so that the sheet needs no other file.

A cell such as `round 2 at 0.85: 0.041 0.057 (k3fa2)` holds the fields of `Rounds`, and a checksum
that ties them to the row. It is a text, so no spreadsheet rounds it.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence

import numpy as np

from moda_jax.errors import ModaError
from moda_jax.shapes import Int
from moda_jax.stats.rounds import Rounds

RECORD = "draw_record"
_NUMBER = r"\d(?:\.\d+)?(?:e-\d+)?"
_CELL = re.compile(rf"(round (\d{{1,6}}) at ({_NUMBER}):((?: {_NUMBER})+)) \(k(\w+)\)")


def round_records(rounds: Rounds, rows: Int[np.ndarray, " n"]) -> list[str]:
    """A cell for each of the drawn `rows`."""
    cells = []
    for draw, (own, reach, chances) in enumerate(zip(*(a.tolist() for a in rounds), strict=True)):
        text = f"round {own + 1} at {reach:.5g}: {' '.join(f'{c:.5g}' for c in chances[own:])}"
        cells.append(f"{text} (k{_checksum(text, draw, rows[draw])})")
    return cells


def read_rounds(
    cells: Sequence[str], draws: Int[np.ndarray, " lines"], rows: Int[np.ndarray, " lines"]
) -> Rounds:
    """From the lines of any copies of a sheet, with each one's place in the draw and the table.

    A copy from before the last round has shorter cells, which the longer ones replace.
    """
    found: dict[int, tuple[int, float, list[float]]] = {}
    for cell, draw, row in zip(cells, draws.tolist(), rows.tolist(), strict=True):
        parts = _CELL.fullmatch(" ".join(cell.lower().split()))
        if not parts or parts[5] != _checksum(parts[1], draw, row):
            raise ModaError(
                f"The sample's {RECORD!r} is empty or changed in draw_order {draw + 1}. Restore "
                "it, and sort the sample only with all its columns selected."
            )
        own = int(parts[2]) - 1, float(parts[3]), [*map(float, parts[4].split())]
        shorter, longer = sorted([own, found.get(draw, own)], key=lambda each: len(each[2]))
        if shorter != (*longer[:2], longer[2][: len(shorter[2])]):
            raise extended_apart()
        found[draw] = longer
    if missing := {*range(max(found))} - {*found}:
        raise ModaError(
            f"Rows were deleted from a targeted sample (draw_order {min(missing) + 1}). Put them "
            "back, with no label, or give the other coders' files too."
        )
    of_row, reaches, owns = zip(*map(found.__getitem__, range(len(found))), strict=True)
    count = of_row[-1] + 1  # Rows that were deleted from the end may have taken rounds with them.
    chances = [([0.0] * first + own)[:count] for first, own in zip(of_row, owns, strict=True)]
    if any(len(each) < count for each in chances):
        raise ModaError(
            "Some rows of the targeted sample are from a copy that lacks its last round. Keep all "
            "the rows of the file that `moda sample --extend` wrote last, and give that file too."
        )
    return Rounds(np.array(of_row), np.array(reaches), np.array(chances))


def extended_apart() -> ModaError:
    return ModaError(
        "These copies of a sample were each extended on their own, with other rows. Give one of "
        "them as --labels, and another as --train_labels. Next time extend one file, and copy that."
    )


def _checksum(text: str, draw: int, row: int) -> str:
    return f"{zlib.crc32(f'{text} {draw} {row}'.encode()) % 16**4:04x}"
