"""Losses with classes on the second axis and problems on the last."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from moda_jax.arrays import in_range, nan_unless, whole_numbers
from moda_jax.shapes import Array, Float, Int

# Roughly the mean of p * (1 - p) for a fitted classifier. It affects speed, not the optimum.
TYPICAL_CURVATURE = 0.07
STEEPEST_CURVATURE = 0.25


def cross_entropy(
    logits: Float[Array, "rows classes problems"],
    labels: Int[Array, " rows"] | Float[Array, "rows classes"],
    row_weights: Float[Array, "rows problems"],
) -> Float[Array, " problems"]:
    """The weighted sum over rows. A single column of logits is the log-odds of class 1.

    It is NaN if a weight is negative, or a row with a weight has a label that is out of range.
    Labels with a second axis are soft: each row's shares of the classes.
    """
    classes = logits.shape[1]
    if labels.ndim == 2:
        is_label = (labels >= 0).all(1) & (abs(labels.sum(1) - 1) < 1e-3)
        truth = jnp.where(is_label[:, None], labels, 0)[:, -classes:].astype(logits.dtype)
    else:
        labels = whole_numbers(labels)
        is_label = in_range(labels, max(classes, 2))
        truth = jax.nn.one_hot(labels - (classes == 1), classes, dtype=logits.dtype)
    is_valid = (row_weights == 0) | ((row_weights > 0) & is_label[:, None])
    return (nan_unless(is_valid, row_weights) * _row_losses(logits, truth[:, :, None])).sum(0)


def plain_row_losses(
    logits: Float[Array, "rows classes problems"], truth: Float[Array, "rows classes 1"]
) -> Float[Array, "rows problems"]:
    is_odds = logits.shape[1] == 1
    normaliser = jax.nn.softplus(logits[:, 0]) if is_odds else jax.nn.logsumexp(logits, axis=1)
    return normaliser - (truth * logits).sum(1)


def _logits_jvp(tangent: Array, _: Array, logits: Array, truth: Array) -> Array:
    # Spelled out so that a gradient needs no logarithm, the slowest part on a CPU.
    predicted = jax.nn.sigmoid(logits) if logits.shape[1] == 1 else jax.nn.softmax(logits, axis=1)
    return ((predicted - truth) * tangent).sum(1)


_row_losses: Any = jax.custom_jvp(plain_row_losses)
_row_losses.defjvps(_logits_jvp, None)
