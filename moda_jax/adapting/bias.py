"""The paper's adaptation: the target's mean and label frequencies, with no training."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from moda_jax.adapting.method import Examples, Fitted
from moda_jax.models.adapter import Adapter
from moda_jax.stats.probabilities import softmax
from moda_jax.transforms import label_frequencies

if TYPE_CHECKING:
    from jaxtyping import Float

    from moda_jax.instruments.base import Anchor


def bias_adapter(
    anchor: Anchor,
    mean_scores: Float[np.ndarray, "heads classes"],
    frequencies: Float[np.ndarray, " classes"],
) -> Adapter:
    """DSNorm and DSBias for a domain, folded into one vector."""
    bias = np.log(frequencies) - np.log(anchor.frequencies)
    if anchor.centre is not None:
        bias += anchor.centre - mean_scores[-1]
    return Adapter(np.eye(len(mean_scores), dtype=np.float32)[-1], bias.astype(np.float32))


def matching_adapter(
    scores: Float[np.ndarray, "rows heads classes"], frequencies: Float[np.ndarray, " classes"]
) -> Adapter:
    """For scores of unknown frequencies: the bias under which mean probabilities match these."""
    from scipy.optimize import minimize
    from scipy.special import logsumexp

    logits = scores[:, -1].astype(float)

    def dual(bias: np.ndarray) -> tuple[float, np.ndarray]:
        value = np.mean(logsumexp(logits + bias, 1)) - frequencies @ bias
        return value, softmax(logits + bias).mean(0) - frequencies

    bias = minimize(dual, np.zeros_like(frequencies), jac=True).x
    return Adapter(np.eye(scores.shape[1], dtype=np.float32)[-1], bias.astype(np.float32))


def sample_adapter(
    examples: Examples,
    anchor: Anchor | None,
    mean_scores: Float[np.ndarray, "heads classes"],
    prior: Float[np.ndarray, " classes"] | None,
    row_weights: np.ndarray | float,
) -> Adapter:
    """`bias_adapter` with the frequencies of these rows. With no anchor, only a prior counts."""
    heads, classes = mean_scores.shape
    if anchor is None and prior is not None:
        return matching_adapter(examples.scores, prior)
    if anchor is None:
        return Adapter(np.eye(heads, dtype=np.float32)[-1], np.zeros(classes, np.float32))
    if prior is None:
        weights = examples.weights * examples.trusted * row_weights
        prior = np.asarray(label_frequencies(examples.labels, classes, weights=weights))
    return bias_adapter(anchor, mean_scores, prior)


def fit_bias(
    examples: Examples,
    anchor: Anchor,
    mean_scores: Float[np.ndarray, "heads classes"],
    prior: Float[np.ndarray, " classes"] | None,
    seed: int,
) -> Fitted:
    """Each half of the labels gives the frequencies that score the other (section 4.4)."""
    folds = examples.folds(2, seed)

    adapter_from = partial(sample_adapter, examples, anchor, mean_scores, prior)
    adapter = adapter_from(1.0)
    # Doubled, a half is smoothed as much as the whole, and its errors are the whole's.
    halves = [adapter_from(2.0 * (folds == half)).logits(examples.scores) for half in (0, 1)]
    right = [logits.argmax(1) == examples.labels for logits in halves]
    held_out = np.where(folds[:, None] == 0, halves[1], halves[0])
    return Fitted(
        adapter, held_out, float(np.mean(right[0] != right[1], where=examples.trusted)) / 2
    )
