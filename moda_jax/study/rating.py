"""A variable whose labels are numbers on a scale."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import is_number, numbers_of
from moda_jax.shapes import Bool, Float
from moda_jax.stats.probabilities import softmax
from moda_jax.study.variable import Mark, Variable

# A scale from 0 to 10 is the longest whose points are listed.
MOST_POINTS = 11
# How surveys write "no answer": -1, -8, 9, 98, -99, 777 and the like.
_MISSING_CODE, _MOST_STRAYS = r"-[1-9]|-?(?:7+|8+|9+|9+[78])", 4


@dataclass(frozen=True)
class Rating(Variable):
    """A number from `low` to `high`, or NaN for no label. A short scale `is_whole`.

    To a model, a rating is a mix of two classes, the ends of its scale: on a scale from 1 to 5,
    a 4 is 25% low and 75% high. That is the fractional logit of Papke and Wooldridge (1996). So
    whatever learns or corrects class shares serves ratings too.
    """

    low: float
    high: float
    is_whole: bool = False

    def __post_init__(self) -> None:
        if not -1e100 < self.low < self.high < 1e100:
            raise ValueError("a scale does not run upwards")
        if self.is_whole and self.high - self.low >= MOST_POINTS:
            raise ValueError("a short scale has too many points")

    @property
    def classes(self) -> tuple[str, ...]:
        return "low", "high"

    @property
    def keys(self) -> list[str]:
        return ["the low end", "the high end"]  # Not those of classes named low and high.

    @property
    def points(self) -> Float[np.ndarray, " points"]:
        return np.arange(self.low, self.high + 1) if self.is_whole else np.zeros(0)

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(f"{point:zg}" for point in self.points)

    def parse(self, cells: pa.Array) -> Float[np.ndarray, " rows"]:
        values = ratings_in(cells, self.name)
        if (outside := values[self.is_outside(values)]).size:
            raise ModaError(
                f"The ratings in {self.name!r} run from {self.low:g} to {self.high:g}, but one is "
                f"{outside[0]:g}. Correct it, or leave the cell empty to skip its row."
            )
        return values

    def is_outside(self, values: Float[np.ndarray, "*rows"]) -> Bool[np.ndarray, "*rows"]:
        return (values < self.low) | (values > self.high)

    def is_blank(self, values: Float[np.ndarray, "*rows"]) -> Bool[np.ndarray, "*rows"]:
        return np.isnan(values)

    def outcomes(self, values: Float[np.ndarray, "*rows"]) -> Float[np.ndarray, "*rows 2"]:
        high = (values - self.low) / (self.high - self.low)
        return np.nan_to_num(np.stack([1 - high, high], -1))

    def has_scale_of(self, other: Variable) -> bool:
        return isinstance(other, Rating) and (self.low, self.high) == (other.low, other.high)

    def on_scale(self, high: Float[np.ndarray, "*rows"]) -> Float[np.ndarray, "*rows"]:
        """The rating that is this share of the way from `low` to `high`."""
        return self.low + (self.high - self.low) * high

    def predicted(self, logits: Float[np.ndarray, "rows 2"]) -> Float[np.ndarray, " rows"]:
        return self.on_scale(softmax(logits.astype(float))[:, 1])

    def consensus(
        self, by_coder: Float[np.ndarray, "coders rows"], seed: int
    ) -> tuple[Float[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
        """The mean, which never ties."""
        coders = (~np.isnan(by_coder)).sum(0)
        return np.nansum(by_coder, 0) / np.where(coders, coders, np.nan), coders < 0

    def prediction_columns(
        self, probabilities: Float[np.ndarray, "rows 2"], mark: Mark = np.asarray
    ) -> dict[str, object]:
        return {"prediction": mark(self.on_scale(probabilities[:, 1:].astype(np.float32)))[:, 0]}

    def corrected_columns(self, outcomes: Float[np.ndarray, "rows 2"]) -> dict[str, object]:
        return {"corrected": self.on_scale(outcomes[:, 1].astype(float))}

    def meanings(self) -> list[str] | None:
        ends = [self.definitions.get(f"{end:zg}", "") for end in (self.low, self.high)]
        return ends if all(ends) else None


def ratings_in(cells: pa.Array, name: str) -> Float[np.ndarray, " rows"]:
    """Typed ratings, with NaN for an empty cell."""
    if len(wrong := cells.filter(~is_number(cells)).unique()):
        raise ModaError(
            f"The ratings in {name!r} must be numbers, but hold {listed(wrong.to_pylist(), 3)}. "
            "Correct them, or leave a cell empty to skip its row."
        )
    return numbers_of(pa.table({name: cells}), name)


def rating_of(name: str, cells: pa.Array) -> Rating:
    """The scale that labels span. A slip would stretch it, and move the mean, so it is refused."""
    values = ratings_in(cells, name)
    values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    fix = "give the scale in a --codebook"
    if len(values) < 2:
        raise ModaError(f"Every rating in {name!r} is {values[0]:g}. If that is right, {fix}.")
    for size in range(min(_MOST_STRAYS, len(values) - 2), 0, -1):
        for end, rest in ((np.s_[:size], values[size:]), (np.s_[-size:], values[:-size])):
            if counts[end].sum() < counts.sum() / 2 and _are_strays(values[end], rest):
                raise ModaError(
                    f"The ratings in {name!r} run from {rest[0]:g} to {rest[-1]:g}, but for "
                    f"{', '.join(f'{each:g}' for each in values[end])}. Correct a slip, and empty "
                    f"the cells that mean no rating. If all are ratings, {fix}."
                )
    is_whole = not (values % 1).any()
    low, high = float(values[0]), float(values[-1])
    return Rating(low, high, bool(is_whole and high - low < MOST_POINTS), name=name)


def _are_strays(values: Float[np.ndarray, " few"], rest: Float[np.ndarray, " many"]) -> bool:
    """Whether values at one end are far from the rest, or apart from it and codes for missing."""
    gap, span = abs(values[:, None] - rest).min(), np.ptp(rest)
    is_short = not (rest % 1).any() and span < MOST_POINTS
    is_far = len(rest) > 2 and gap > (max(span, 2) if is_short else 3 * span)
    are_codes = all(re.fullmatch(_MISSING_CODE, f"{each:g}") for each in values)
    is_mirrored = values[0] < 0 and rest[0] < 0 and gap <= span
    return bool(is_far or (are_codes and gap > max(span / 4, is_short) and not is_mirrored))
