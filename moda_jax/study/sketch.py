"""A record of the texts that a model learned from, which cannot tell whether one given text was.

Each text adds 1 or -1 to four cells that its hash picks. Noise is added to every cell, and only the
signs are kept. A text that was in the data agrees with about 71% of its cells, and any other text
with 50%. One text proves nothing: 6% of strangers agree with all four, and 0.7% of members with
none. A hundred texts together leave no doubt.

Bundles store sketches, so the cells that a text picks must never change.
"""

from __future__ import annotations

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from moda_jax.shapes import Bool, Float, Int, UInt64
from moda_jax.text.hashing import mixed

_VOTES, _CELLS_PER_TEXT, _FEWEST_CELLS = 4, 2, 256
# Of all else in a cell, other texts and noise together. More hides single texts better, and less
# finds fewer of them. `experiments.slips` measures both sides.
_VARIANCE = 3.2

_ENTRY = re.compile(r"moda-sketch:(\d{1,9}):(\d{1,9})/(\d{1,9}):([0-9a-f]+)", re.IGNORECASE)
_BYTES_PER_ENTRY = 450


@dataclass(frozen=True)
class Sketch:
    """`signs` holds a bit for each cell."""

    signs: bytes

    @staticmethod
    def of(keys: UInt64[np.ndarray, " rows"]) -> Sketch:
        """From the texts' `text_keys`. Copies count once."""
        keys = np.unique(keys)
        size = 8 * math.ceil(max(_CELLS_PER_TEXT * len(keys), _FEWEST_CELLS) / 8)
        cells, is_up = _votes(keys, size)
        sums = np.bincount(cells.ravel(), 2.0 * is_up.ravel() - 1, size)
        # The noise must stay secret, so its seed is all the texts, and not the published --seed.
        rng = np.random.default_rng(int.from_bytes(hashlib.sha256(keys.tobytes()).digest()))
        noise = rng.normal(0, (_VARIANCE - _VOTES * len(keys) / size) ** 0.5, size)
        return Sketch(np.packbits(sums + noise > 0).tobytes())

    def agreements(self, keys: UInt64[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
        """How many of its four cells each text agrees with."""
        cells, is_up = _votes(keys, 8 * len(self.signs))
        bits = np.frombuffer(self.signs, np.uint8)[cells >> 3] >> (7 - cells % 8) & 1
        return (bits == is_up).sum(0)

    def p_value(self, keys: UInt64[np.ndarray, " rows"]) -> float:
        """The chance that texts which the sketch never met agree with it this well."""
        from scipy.special import bdtrc  # `predict` has no other use for this slow import.

        distinct = np.unique(keys)
        return float(bdtrc(self.agreements(distinct).sum() - 1, _VOTES * len(distinct), 0.5))


def _votes(
    keys: UInt64[np.ndarray, " rows"], size: int
) -> tuple[Int[np.ndarray, "votes rows"], Bool[np.ndarray, "votes rows"]]:
    hashes = mixed(mixed(keys) + np.arange(_VOTES, dtype=np.uint64)[:, None])
    return ((hashes >> 1) % size).astype(np.int64), hashes & 1 == 1


def marked(
    probabilities: Float[np.ndarray, "rows classes"], agreements: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, "rows classes"]:
    """Write each row's agreement with a sketch into the last two bits of its predicted numbers.

    Scores in a table have left their bundle behind. The marks let `adapt` notice all the same that
    its labelled rows were seen. They move a probability by less than 4 parts in 10 million.
    """
    bits = probabilities.astype(np.float32).view(np.uint32)
    # A whole number, such as a probability of 1 or the top of a scale, must not grow.
    inside = bits - (bits.view(np.float32) % 1 == 0)
    marks = np.maximum(agreements - 1, 0).astype(np.uint32)[:, None]
    return np.where(bits, inside >> 2 << 2 | marks, 0).astype(np.uint32).view(np.float32)


def marks_in(probabilities: Float[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """What `marked` wrote, from 0 to 3. In anybody else's numbers it is noise."""
    return probabilities.astype(np.float32).view(np.uint32) & 3


def as_entries(sketches: Sequence[Sketch]) -> list[str]:
    """Sketches as lines of text, for formats that Moda does not own. No text holds such a word."""
    entries = []
    for number, sketch in enumerate(sketches):
        starts = range(0, len(sketch.signs), _BYTES_PER_ENTRY)
        for part, start in enumerate(starts, 1):
            content = sketch.signs[start : start + _BYTES_PER_ENTRY].hex()
            entries.append(f"moda-sketch:{number}:{part}/{len(starts)}:{content}")
    return entries


def is_entry(line: str) -> bool:
    return bool(_ENTRY.fullmatch(line))


def from_entries(lines: Iterable[str]) -> tuple[Sketch, ...]:
    """The whole sketches among some lines, in any order."""
    parts: dict[tuple[int, int], dict[int, str]] = defaultdict(dict)
    for found in filter(None, map(_ENTRY.fullmatch, lines)):
        if len(found[4]) % 2 == 0:
            parts[int(found[1]), int(found[3])][int(found[2])] = found[4]
    return tuple(
        Sketch(bytes.fromhex("".join(pieces[part] for part in sorted(pieces))))
        for (_, count), pieces in sorted(parts.items())
        if len(pieces) == count
    )
