"""Lists of numbers of unequal length, held in two flat arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from moda_jax.shapes import Bool, Float, Int, Shaped


def offsets_of(lengths: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows+1"]:
    """Where each row starts in a flat array, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Shaped[np.ndarray, " total"]
    offsets: Int[np.ndarray, " rows+1"]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Int[np.ndarray, " rows"]:
        return np.diff(self.offsets)

    def sums(self) -> Int[np.ndarray, " rows"]:
        """Each row's sum, in the type of the values."""
        sums, filled = np.zeros(len(self), self.values.dtype), np.flatnonzero(self.lengths)
        sums[filled] = np.add.reduceat(self.values, self.offsets[filled])
        return sums

    def means(self) -> Float[np.ndarray, " rows"]:
        """Each row's mean, or 0 if it is empty."""
        sums = Ragged(self.values.astype(np.float32, copy=False), self.offsets).sums()
        return sums / np.maximum(self.lengths, 1).astype(np.float32)

    def take(self, rows: Int[np.ndarray, " taken"]) -> Ragged:
        lengths = self.lengths[rows]
        offsets = offsets_of(lengths)
        positions = np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        positions += np.arange(len(positions))
        return Ragged(self.values[positions], offsets)

    def keep(self, mask: Bool[np.ndarray, " total"]) -> Ragged:
        kept = np.flatnonzero(mask)
        return Ragged(self.values[kept], np.searchsorted(kept, self.offsets))
