"""Lists of integers of unequal length, held in two flat arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool, Int


def offsets_of(lengths: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows+1"]:
    """Where each row starts in a flat array, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Int[np.ndarray, " total"]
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

    def take(self, rows: Int[np.ndarray, " taken"]) -> Ragged:
        lengths = self.lengths[rows]
        offsets = offsets_of(lengths)
        positions = np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        positions += np.arange(len(positions))
        return Ragged(self.values[positions], offsets)

    def keep(self, mask: Bool[np.ndarray, " total"]) -> Ragged:
        kept = np.flatnonzero(mask)
        return Ragged(self.values[kept], np.searchsorted(kept, self.offsets))
