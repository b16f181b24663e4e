"""Reading a table once, on other threads, while an adapter is being fitted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.arrow import take_rows
from moda_jax.instruments.base import Instrument, Reading
from moda_jax.runtime.progress import track
from moda_jax.shapes import Float, Int
from moda_jax.study.draws import Draws


class TableScores(NamedTuple):
    """A `Reading` of every row. Features are too large to keep, so it holds only their `effect`.

    That is `features @ weights`, for the adapter's weights.
    """

    scores: Float[np.ndarray, "rows heads classes"]
    effect: Float[np.ndarray, "rows classes"]
    familiarity: Float[np.ndarray, " rows"]
    lengths: Int[np.ndarray, " rows"]
    members: Float[np.ndarray, "rows scores"]


class ReadRows(NamedTuple):
    """The only `rows` that may be read, in order: the `random` ones, and the labelled ones."""

    rows: Int[np.ndarray, " read"]
    random: Draws


class TableReader:
    """It starts at once, and reads only a few batches ahead until its result is asked for.

    Rows outside any `part` get zeros.
    """

    def __init__(
        self,
        instrument: Instrument,
        table: pa.Table,
        text_columns: Sequence[str],
        part: ReadRows | None = None,
    ) -> None:
        def read(batch: pa.Table) -> tuple[Reading, np.ndarray]:
            reading = instrument.read(instrument.inputs(batch, text_columns))
            return reading, reading.familiarity()

        self.instrument, self._whole, self._part, self._size = instrument, None, part, len(table)
        table = take_rows(table, part.rows) if part else table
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
            self._whole = TableScores(*map(self._joined, zip(*parts, strict=True)))
        return self._whole

    def mean_scores(self) -> Float[np.ndarray, "heads classes"]:
        scores = self.result().scores
        if self._part is None:
            return scores.mean(0, dtype=float)
        return np.tensordot(self._part.random.design.weights, scores[self._part.random.rows], 1)

    def _joined(self, batches: Sequence[np.ndarray]) -> np.ndarray:
        read = np.concatenate(batches)
        if self._part is None:
            return read
        whole = np.zeros((self._size, *read.shape[1:]), read.dtype)
        whole[self._part.rows] = read
        return whole
