"""Whether the top of a ranking holds more of a gold list than chance gives."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from moda_jax.shapes import Bool, Int

_WORDS_IN_BAND = 20


class Chance(NamedTuple):
    """The hits of a random choice, and `p`, its probability of at least the hits found."""

    mean: float
    sd: float
    p: float


def hypergeometric_test(
    is_gold: Bool[np.ndarray, " words"], is_top: Bool[np.ndarray, " words"]
) -> Chance:
    """Against as many words drawn at random: section 3.3 of Sarma et al. (2019)."""
    return _test(is_gold, is_top, [np.arange(len(is_gold))])


def frequency_matched_test(
    is_gold: Bool[np.ndarray, " words"],
    is_top: Bool[np.ndarray, " words"],
    frequencies: Int[np.ndarray, " words"],
) -> Chance:
    """Against random words that are as frequent as the top ones. Gold words tend to be common."""
    bands = max(1, len(frequencies) // _WORDS_IN_BAND)
    return _test(is_gold, is_top, np.array_split(np.argsort(frequencies, kind="stable"), bands))


def _test(is_gold: np.ndarray, is_top: np.ndarray, bands: list[np.ndarray]) -> Chance:
    """Draws stay within their bands, so the hits are a sum of hypergeometric counts."""
    draws = ((len(band), is_gold[band].sum(), is_top[band].sum()) for band in bands)
    each = (hypergeom.pmf(np.arange(min(counts) + 1), *counts) for counts in draws)
    chances = reduce(np.convolve, each)
    hits = np.arange(len(chances))
    mean = chances @ hits
    tail = chances[(is_gold & is_top).sum() :].sum()
    return Chance(float(mean), float(np.sqrt(chances @ (hits - mean) ** 2)), min(1.0, float(tail)))
