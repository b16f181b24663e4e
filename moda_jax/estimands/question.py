"""What is asked of a measurement, and the tables that answer it."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.shapes import Float


class Question(NamedTuple):
    """`estimate`'s arguments that shares and regressions have in common.

    `weights` are those of the table's rows, if a column gives any.
    """

    cluster: str | None
    unit: str | None
    weights: Float[np.ndarray, " rows"] | None
    day_first: bool | None
    level: float
    width: float | None
    seed: int

    @property
    def quantile(self) -> float:
        """The number of standard errors from a normal interval's middle to its end."""
        return NormalDist().inv_cdf((1 + self.level) / 2)


@dataclass
class Reply:
    """Tidy tables by their names, the `facts` that a report tells, and warnings in sentences."""

    tables: dict[str, pa.Table]
    facts: dict[str, Any]
    warnings: list[str]


def tidy(columns: dict[str, Any]) -> pa.Table:
    """A table in which NaN is an empty cell."""
    return pa.table({name: pa.array(cells, from_pandas=True) for name, cells in columns.items()})


def labels_needed(
    wanted: Float[np.ndarray, " k"],
    of_labelling: Float[np.ndarray, " k"],
    of_table: Float[np.ndarray, " k"],
    labels: Float[np.ndarray, " k"] | int,
    rows: Float[np.ndarray, " k"] | int,
) -> Float[np.ndarray, " k"]:
    """The labels at which a variance falls to the `wanted` one, or NaN if no number would do.

    Its part from labelling is proportional to `1 / labels - 1 / rows`, and that from the table
    being a sample stays.

    >>> labels_needed(np.array([1.0, 0.5]), np.array([9.75] * 2), np.array([0.75] * 2), 25, 1000)
    array([500.,  nan])
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse = (wanted - of_table) / of_labelling * (1 / labels - 1 / rows) + 1 / rows
        return np.where(
            wanted > of_table, np.maximum(np.ceil(np.round(1 / inverse, 6)), 10), np.nan
        )


def left_out_warning(counts: dict[str, int]) -> str:
    """`counts` holds numbers of rows, by the end of a sentence that gives the reason."""
    reasons = (f"{count:,} {reason}" for reason, count in counts.items())
    return f"Rows were left out: {'; '.join(reasons)}."
