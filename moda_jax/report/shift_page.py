"""The report of word shift: one HTML page with an inline plot, and no script."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.report.sentences import Json, gold_sentence, shift_headline
from moda_jax.report.templates import template
from moda_jax.wordshift.usage import Usage

_WIDTH, _HEIGHT = 780, 380
_MOST_POINTS = 10_000
_LETTER_WIDTH, _LINE_HEIGHT = 7, 12


class Word(NamedTuple):
    """`x` and `y` are its place in the plot."""

    text: str
    shift: float
    p: float
    q: float
    counts: tuple[int, int]
    x: float
    y: float


def shift_page(table: pa.Table, summary: Json, usage: Mapping[str, tuple[Usage, Usage]]) -> str:
    texts, shifts, p, q, first, second = (column.to_pylist() for column in table.columns)
    decades = np.log10(np.add(first, second))
    left, right = math.floor(decades.min()), math.floor(decades.max()) + 1
    ticks = _round_ticks(min(0, *shifts), max(0, *shifts))
    x = np.interp(decades, [left, right], [0, _WIDTH]).round(1)
    y = np.interp(shifts, ticks[[0, -1]], [_HEIGHT, 0]).round(1)
    words = list(map(Word, texts, shifts, p, q, zip(first, second, strict=True), x, y))
    return template("shift.html.jinja", autoescape=True).render(
        summary,
        headline=shift_headline(summary),
        gold_sentence=summary["gold"] and gold_sentence(summary["gold"]),
        points=words[:_MOST_POINTS],
        labelled=_uncrowded(words[: len(usage)]),
        shown=list(zip(words, usage.values(), strict=False)),
        width=_WIDTH,
        height=_HEIGHT,
        x_ticks=[10**power for power in range(left, right + 1)],
        y_ticks=ticks,
    )


def _round_ticks(low: float, high: float) -> np.ndarray:
    """
    >>> _round_ticks(-1.2, 17).tolist()
    [-5.0, 0.0, 5.0, 10.0, 15.0, 20.0]
    """
    least = (high - low) / 8 or 1
    steps = np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(least))
    step = steps[steps >= least][0]
    return np.arange(math.floor(low / step), math.floor(high / step) + 2) * step


def _uncrowded(words: list[Word]) -> list[Word]:
    """The words whose labels, to the right of their dots, cover no stronger word's."""

    def collide(one: Word, other: Word) -> bool:
        left, right = sorted((one, other), key=lambda word: word.x)
        reach = _LETTER_WIDTH * (len(left.text) + 1)
        return abs(one.y - other.y) < _LINE_HEIGHT and right.x - left.x < reach

    kept: list[Word] = []
    for word in words:
        if not any(collide(word, other) for other in kept):
            kept.append(word)
    return kept
