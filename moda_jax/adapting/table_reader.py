"""Reading a whole table once, on other threads, while an adapter is being fitted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.instruments.base import Instrument, Reading
from moda_jax.runtime.progress import track
from moda_jax.shapes import Float, Int


class TableScores(NamedTuple):
    """A `Reading` of every row. Features are too large to keep, so it holds only their `effect`.

    That is `features @ weights`, for the adapter's weights.
    """

    scores: Float[np.ndarray, "rows heads classes"]
    effect: Float[np.ndarray, "rows classes"]
    familiarity: Float[np.ndarray, " rows"]
    lengths: Int[np.ndarray, " rows"]
    members: Float[np.ndarray, "rows scores"]


class TableReader:
    """It starts at once, and reads only a few batches ahead until its result is asked for."""

    def __init__(
        self, instrument: Instrument, table: pa.Table, text_columns: Sequence[str]
    ) -> None:
        def read(batch: pa.Table) -> tuple[Reading, np.ndarray]:
            reading = instrument.read(instrument.inputs(batch, text_columns))
            return reading, reading.familiarity()

        self.instrument, self._whole = instrument, None
        readings = instrument.batching.map(read, [table])
        self._readings = track(readings, "Scoring", len(table), lambda each: len(each[1]))

    def result(self, weights: Any = None) -> TableScores:
        """Only the first call's `weights` count."""
        if self._whole is None:
            parts = []
            for (scores, features, _, lengths, _, members), familiarity in self._readings:
                effect = np.zeros_like(scores[:, 0]) if weights is None else features @ weights
                members = scores[:, 0, :0] if members is None else members
                parts.append((scores, effect, familiarity, lengths, members))
            self._whole = TableScores(*map(np.concatenate, zip(*parts, strict=True)))
        return self._whole

    def mean_scores(self) -> Float[np.ndarray, "heads classes"]:
        return self.result().scores.mean(0, dtype=float)
