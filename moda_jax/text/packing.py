"""Cutting documents into windows, and packing those into rows of a fixed length."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from moda_jax.models.packed import Packed, slots_in
from moda_jax.shapes import Float, Int
from moda_jax.text.ragged import Ragged, offsets_of

Row = list[int]

# How many windows that do not fit a step may wait for the next, while others fill its gaps.
_MOST_WAITING = 24
_WINDOWS_TRIED, _WELL_FILLED = 2000, 0.9


class Windows(NamedTuple):
    """Each window's tokens, its document, and its share of that document."""

    tokens: Ragged
    documents: Int[np.ndarray, " windows"]
    shares: Float[np.ndarray, " windows"]


def windows_of(documents: Ragged, limit: int, ends: Sequence[int], cut: bool) -> Windows:
    """Windows of at most `limit` tokens, with `ends`: the last closes each, the others open it.

    A long document gives windows of equal size, or with `cut` only its start.

    >>> windows_of(Ragged(np.arange(5), np.array([0, 5])), 6, [8, 9], False).tokens.values.tolist()
    [8, 0, 1, 9, 8, 2, 3, 4, 9]
    """
    room = limit - len(ends)
    lengths = np.minimum(documents.lengths, room) if cut else documents.lengths
    counts = np.maximum(-(-lengths // room), 1 if len(ends) else 0)
    owners = np.repeat(np.arange(len(documents)), counts)
    number = np.arange(len(owners)) - offsets_of(counts)[owners]
    first, last = ((number + side) * lengths[owners] // counts[owners] for side in (0, 1))

    offsets = offsets_of(last - first + len(ends))
    starts = documents.offsets[owners] + first - len(ends[:-1])
    sources = np.repeat(starts - offsets[:-1], np.diff(offsets)) + np.arange(offsets[-1])
    values = np.pad(documents.values, (0, 1)).astype(np.int32).take(sources, mode="clip")
    if len(ends):
        values[offsets[:-1, None] + np.arange(len(ends) - 1)] = ends[:-1]
        values[offsets[1:] - 1] = ends[-1]
    shares = np.maximum(last - first, 1) / np.maximum(lengths[owners], 1)
    return Windows(Ragged(values, offsets), owners, shares.astype(np.float32))


def joined(parts: Sequence[Windows], documents: Iterable[int]) -> Windows:
    """The windows of several batches, which held so many documents each."""
    lengths = np.concatenate([part.tokens.lengths for part in parts])
    firsts = np.cumsum([0, *documents])
    return Windows(
        Ragged(np.concatenate([part.tokens.values for part in parts]), offsets_of(lengths)),
        np.concatenate(
            [part.documents + first for part, first in zip(parts, firsts, strict=False)]
        ),
        np.concatenate([part.shares for part in parts]),
    )


def tight_steps(
    lengths: Int[np.ndarray, " windows"], shapes: dict[int, int]
) -> Iterator[tuple[int, list[Row]]]:
    """Fill rows as tightly as may be. `shapes` gives the rows in a step of each row length.

    A step takes the shortest rows that its longest window fits, since attention costs less there.
    """
    waiting: dict[int, list[int]] = defaultdict(list)
    for window, size in enumerate(lengths.tolist()):
        waiting[size].append(window)
    sizes, row_lengths = sorted(waiting), sorted(shapes)

    def filled(room: int) -> Row:
        row, slots = [], slots_in(room)
        while len(row) < slots and (fitting := bisect_right(sizes, room)):
            size = sizes[fitting - 1]
            row.append(waiting[size].pop())
            room -= size
            if not waiting[size]:
                del sizes[fitting - 1]
        return row

    while sizes:
        length = row_lengths[bisect_left(row_lengths, sizes[-1])]
        yield length, [filled(length) for _ in range(shapes[length])]


def shuffled_steps(
    lengths: Int[np.ndarray, " windows"], length: int, rows: int, rng: np.random.Generator
) -> Iterator[list[Row]]:
    """One epoch of steps, with the windows very nearly in random order."""
    queue, sizes = deque(rng.permutation(len(lengths)).tolist()), lengths.tolist()
    while queue:
        step: list[Row] = [[] for _ in range(rows)]
        rooms, waiting = [length] * rows, []
        while queue and len(waiting) < _MOST_WAITING:
            window = queue.popleft()
            row = next((row for row, room in enumerate(rooms) if room >= sizes[window]), None)
            if row is None:
                waiting.append(window)
                continue
            step[row].append(window)
            rooms[row] = rooms[row] - sizes[window] if len(step[row]) < slots_in(length) else 0
        queue.extendleft(reversed(waiting))
        yield step


def tight_length(lengths: Int[np.ndarray, " windows"], least: int, most: int) -> int:
    """The shortest rows that `shuffled_steps` can fill well, up to half as long again as `least`.

    Texts that are just over half a row long would otherwise leave nearly half of it empty.

    >>> tight_length(np.full(500, 20), 64, 256), tight_length(np.full(500, 38), 64, 256)
    (64, 80)
    """
    some = lengths[:: 1 + len(lengths) // _WINDOWS_TRIED]
    for length in range(least, min(least * 3 // 2, most) + 1, max(least // 32, 1) * 8):
        steps = shuffled_steps(some, length, 16, np.random.default_rng(0))
        if some.sum() > _WELL_FILLED * length * sum(map(bool, chain.from_iterable(steps))):
            return length
    return least


def pack(
    windows: Ragged, rows: Sequence[Row], length: int
) -> tuple[Packed, Int[np.ndarray, "rows slots"]]:
    """The arrays of these rows, and the window in each slot, or -1."""
    held = np.full((len(rows), slots_in(length)), -1)
    for slots, row in zip(held, rows, strict=True):
        slots[: len(row)] = row
    taken = windows.take(held[held >= 0])
    sizes = np.zeros_like(held)
    sizes[held >= 0] = taken.lengths
    used = np.arange(length) < sizes.sum(1, keepdims=True)

    arrays: Any = np.zeros((3, len(rows), length), np.int32)
    tokens, segments, positions = arrays
    tokens[used] = taken.values
    segments[:] = -1
    segments[used] = np.repeat(np.nonzero(held >= 0)[1], taken.lengths)
    positions[used] = np.arange(len(taken.values)) - np.repeat(taken.offsets[:-1], taken.lengths)
    return Packed(*arrays), held
