"""Numbers that a table already holds, on any scale, as features for a stack."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.instruments.base import Description, Instrument, Reading
from moda_jax.io.bundle_folder import Stored
from moda_jax.io.tables.columns import numbers_of

# In standard deviations. One wild cell must not decide a row's prediction, or a fit.
_FURTHEST = 5


@dataclass(frozen=True)
class Numbers(Instrument):
    """The columns `names`, standardised. An empty cell counts as the mean. There are no classes."""

    kind: ClassVar[str] = "numbers"
    feature_kind = "scores"
    anchor = None

    names: tuple[str, ...]
    means: tuple[float, ...]
    deviations: tuple[float, ...]

    @classmethod
    def of(cls, table: pa.Table, names: Sequence[str]) -> Self:
        values = np.ma.masked_invalid(_values(table, names))
        deviations = np.ma.masked_equal(values.std(0), 0).filled(1)
        return cls(
            tuple(names), tuple(values.mean(0).filled(0).tolist()), tuple(deviations.tolist())
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.names), 1, 0

    def description(self) -> Description:
        return Description({"columns": ", ".join(self.names)}, ("nothing",))

    def columns(self, text_columns: Sequence[str]) -> Sequence[str]:
        return self.names

    def inputs(self, table: pa.Table, text_columns: Sequence[str]) -> pa.Array:
        values = np.nan_to_num((_values(table, self.names) - self.means) / self.deviations)
        values = values.clip(-_FURTHEST, _FURTHEST).astype(np.float32)
        return pa.FixedSizeListArray.from_arrays(values.ravel(), len(self.names))

    def read(self, inputs: pa.Array) -> Reading:
        values, ones = inputs.flatten().to_numpy(), np.ones(len(inputs), int)
        scores = np.zeros((len(inputs), 1, 0), np.float32)
        return Reading(scores, values.reshape(-1, len(self.names)), lambda: ones, ones)

    def stored(self) -> Stored:
        return Stored(msgspec.to_builtins(self), {}, pa.array([], pa.string()))

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        found = msgspec.convert(stored.metadata, cls)
        if len({*map(len, vars(found).values())}) > 1 or min(found.deviations) <= 0:
            raise ValueError("its columns do not fit their scales")
        return found


def _values(table: pa.Table, names: Sequence[str]) -> np.ndarray:
    return np.column_stack([numbers_of(table, name, "score_columns") for name in names])
