"""The day, week, month, quarter or year that each row belongs to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import has_columns
from moda_jax.io.tables.dates import PERIODS, dates_of
from moda_jax.shapes import Int, Shaped
from moda_jax.study.covariates import Levels
from moda_jax.study.names import BLANK

MOST_PERIODS = 5000
# NumPy's unit, the number of them in a period, and how many before 1970 the period 0 starts.
_STEPS = {"day": ("D", 1, 0), "week": ("D", 7, 3), "month": ("M", 1, 0)}
_STEPS |= {"quarter": ("M", 3, 0), "year": ("Y", 1, 0)}


class Periods(NamedTuple):
    """The periods that hold any row.

    Attributes:
        places: Each one's distance from the first, in periods.
        starts: Each one's first day.
    """

    column: str
    period: str
    levels: Levels
    places: Int[np.ndarray, " periods"]
    starts: Shaped[np.ndarray, " periods"]


def periods_of(table: pa.Table, time: str, day_first: bool | None) -> Periods:
    """`time` is `COLUMN:period`. A column alone gives months, or what its dates allow."""
    column, _, period = time.rpartition(":")
    if not column or has_columns(table, [time]):
        column, period = time, ""
    if (period := period.strip().lower().removesuffix("s")) and period not in PERIODS:
        raise ModaError(f"Write --time as COLUMN:PERIOD, with a period among {listed(PERIODS)}.")
    dates = dates_of(table, column, day_first)
    period = period or max("month", dates.finest, key=PERIODS.index)
    if PERIODS.index(period) < PERIODS.index(dates.finest):
        raise ModaError(
            f"The column {column!r} holds {listed([dates.coarsest_cell])}, which has no {period}. "
            f"Use --time={column}:{dates.finest}, or complete that date."
        )
    (unit, size, offset), is_dated = _STEPS[period], ~np.isnat(dates.days)
    numbers = (dates.days[is_dated].astype(f"datetime64[{unit}]").astype(int) + offset) // size
    found, positions = np.unique(numbers, return_inverse=True)
    if len(found) > MOST_PERIODS:
        raise ModaError(
            f"There are {len(found):,} {period}s, and the limit is {MOST_PERIODS:,}. Give --time a "
            "longer period."
        )
    codes = np.full(len(table), BLANK)
    codes[is_dated] = positions
    starts = (found * size - offset).astype(f"datetime64[{unit}]").astype("datetime64[D]")
    levels = Levels([_name(day, period) for day in starts], codes)
    return Periods(column, period, levels, found - found[0], starts)


def _name(start: np.datetime64, period: str) -> str:
    day = start.astype(object)
    if period == "week":
        return "{}-W{:02}".format(*day.isocalendar())
    if period == "quarter":
        return f"{day.year}-Q{(day.month + 2) // 3}"
    return str(start.astype(f"datetime64[{_STEPS[period][0]}]"))
