"""Tests of many words at once against shuffles of two groups."""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Bool, Float, Int

_MOST_BANDS = 10
_FEWEST_IN_BAND = 50
# Equal splits can differ in rounding, and must count as ties.
_TIE = 1e-3


def shuffled_splits(
    in_second: Bool[np.ndarray, " units"],
    authors: Int[np.ndarray, " units"],
    shuffles: int,
    rng: np.random.Generator,
) -> Bool[np.ndarray, "units splits"]:
    """The true split into two groups, followed by random ones of the same sizes.

    A unit is all that one author wrote in one group. Authors of one group trade places, and
    an author who is in both has the two units swapped or not.
    """
    is_paired = np.bincount(authors)[authors] > 1
    pairs = np.unique(authors[is_paired], return_inverse=True)[1]
    splits = np.tile(in_second, (shuffles + 1, 1))
    for split in splits[1:]:
        split[~is_paired] = rng.permutation(in_second[~is_paired])
        split[is_paired] ^= (rng.random(len(pairs) // 2) < 0.5)[pairs]
    return np.ascontiguousarray(splits.T)


def standardised(scores: Float[np.ndarray, "words splits"]) -> Float[np.ndarray, "words splits"]:
    """Each score in standard deviations from the word's other scores. NaN marks no score.

    The true split is treated as the shuffles are, so that by chance all are exchangeable.
    """
    masked = np.ma.masked_invalid(scores.astype(float))
    spread = masked.std(1, keepdims=True).filled(1).clip(1e-9)
    deviations = (scores - masked.mean(1, keepdims=True).filled(0)) / spread
    # An outlier inflates the spread that it is measured by. This takes its part out.
    return deviations / np.sqrt(1 - deviations**2 / masked.count(1, keepdims=True).clip(1))


def pooled_p_values(
    deviations: Float[np.ndarray, "words splits"], frequencies: Int[np.ndarray, " words"]
) -> Float[np.ndarray, " words"]:
    """The share of all splits, of all words of like frequency, that reach a word's true score.

    A word's own shuffles give no p-value small enough for a test of thousands of words, and a
    normal curve has too light a tail.
    """
    p = np.full(len(deviations), np.nan)
    bands = np.clip(len(deviations) // _FEWEST_IN_BAND, 1, _MOST_BANDS)
    for band in np.array_split(np.argsort(frequencies, kind="stable"), bands):
        scores = deviations[band]
        pool, tested = np.sort(scores[~np.isnan(scores)]), ~np.isnan(scores[:, 0])
        p[band[tested]] = (len(pool) - np.searchsorted(pool, scores[tested, 0] - _TIE)) / len(pool)
    return p
