"""What every form of lexicon is read into."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from moda_jax.errors import ModaError, listed
from moda_jax.shapes import Float
from moda_jax.study.names import MOST_CLASSES

_LONGEST_ENTRY = 1000


class Entries(NamedTuple):
    """Words, phrases and stems (`happ*`) as the file spells them.

    A word counts only in the longest entry that matches it, as in LIWC. But a fitted model's
    weights are `additive`: those of a word, its stems and its pairs are meant to be summed.
    """

    words: list[str]
    classes: list[str]
    weights: Float[np.ndarray, "words classes"]
    additive: bool = False


def merged(words: list[str], classes: list[str], weights: np.ndarray) -> Entries:
    """Join the rows of a word that is listed once for each of its classes."""
    distinct, rows = np.unique(words, return_inverse=True)
    totals, counts = np.zeros((2, len(distinct), len(classes)))
    np.add.at(totals, rows, weights)
    np.add.at(counts, rows, weights != 0)
    return Entries(distinct.tolist(), classes, totals / np.maximum(counts, 1))


def check_size(path: Path, entries: Sequence[str], classes: int) -> None:
    if long := [entry for entry in entries if len(entry) > _LONGEST_ENTRY]:
        raise ModaError(
            f"In {path}, {listed(long[:1])} has over {_LONGEST_ENTRY:,} characters. Give each "
            "word of a lexicon a line of its own."
        )
    if classes > MOST_CLASSES:
        raise ModaError(f"The lexicon {path} has {classes:,} classes. Keep {MOST_CLASSES} at most.")
