"""Codes that can occur together, listed in one column: `attack;immigration`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from moda_jax.io.tables.columns import MISSING_MARKS
from moda_jax.shapes import Int
from moda_jax.study.names import BLANK, items_in_list, label_key
from moda_jax.study.variable import Categorical

NO_CODE = "none"
# These always part two codes. The others may be part of a name, as in "Law, crime and family".
_SEPARATORS, _DOUBTFUL = ";|\n\uff1b", ",+/&\uff0c\u3001"


@dataclass(frozen=True, kw_only=True)
class Code(Categorical):
    """A yes/no variable: whether the column `listed_in` names it, between these `separators`."""

    classes: tuple[str, ...] = ("no", "yes")
    listed_in: str
    separators: str = _SEPARATORS

    @property
    def column(self) -> str:
        return self.listed_in

    @property
    def choices(self) -> tuple[str, ...]:
        return ()

    def parse(self, cells: pa.Array) -> Int[np.ndarray, " rows"]:
        encoded, key = cells.dictionary_encode(), label_key(self.name)
        lists = (codes_in(cell, self.separators) for cell in encoded.dictionary.to_pylist())
        values = [BLANK if each is None else key in map(label_key, each) for each in lists]
        return np.array(values, int)[encoded.indices.to_numpy()]


def codes_in(cell: str, separators: str) -> list[str] | None:
    """The codes that a cell lists, or `None` if it is empty.

    >>> [codes_in(cell, ";") for cell in ("a; b;", '["a;b"]', "None", "[]", " ")]
    [['a', 'b'], ['a;b'], [], [], None]
    """
    if not cell.strip() or cell in MISSING_MARKS:
        return None
    if (parts := items_in_list(cell)) is None:
        parts = re.split(f"[{re.escape(separators)}]", cell)
    return [" ".join(part.split()) for part in parts if label_key(part) not in ("", NO_CODE)]


def separators_in(labels: Collection[str]) -> str | None:
    """What parts the codes in these distinct labels, or `None` if each is a single class.

    A mark such as `+` counts if all the parts of a label occur in other labels too. For a comma,
    one part that occurs alone is enough.

    >>> separators_in(["a", "a,b"])[-1], separators_in(["Law, crime", "Health"])
    (',', None)
    """
    found = "".join(mark for mark in _DOUBTFUL if _parts_codes(mark, labels))
    lists = (codes_in(label, _SEPARATORS) or () for label in labels)
    has_lists = found or any(len({*map(label_key, each)}) > 1 for each in lists)
    return _SEPARATORS + found if has_lists else None


def _parts_codes(mark: str, labels: Collection[str]) -> bool:
    pieces = {piece for label in labels for piece in codes_in(label, _SEPARATORS) or ()}
    lists = {frozenset(map(label_key, codes_in(piece, mark) or ())) for piece in pieces}
    for several in (each for each in lists if len(each) > 1):
        if all(any(part in other for other in lists - {several}) for part in several):
            return True
        if mark == "," and any(frozenset([part]) in lists for part in several):
            return True
    return False


def separators_beside(codes: Sequence[str]) -> str:
    """All the separators that none of these known codes has in its name."""
    return "".join(mark for mark in _SEPARATORS + _DOUBTFUL if mark not in "".join(codes))
