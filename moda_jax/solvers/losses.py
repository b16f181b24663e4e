"""Losses with classes on the second axis and problems on the last."""

from __future__ import annotations

import jax

from moda_jax.shapes import Array, Float, Int

# Roughly the mean of p * (1 - p) for a fitted classifier. It affects speed, not the optimum.
TYPICAL_CURVATURE = 0.07
STEEPEST_CURVATURE = 0.25


@jax.custom_jvp
def cross_entropy(
    logits: Float[Array, "rows classes problems"],
    labels: Int[Array, " rows"],
    row_weights: Float[Array, "rows problems"],
) -> Float[Array, " problems"]:
    """The weighted sum over rows. A single column of logits is the log-odds of class 1."""
    if logits.shape[1] == 1:
        normaliser = jax.nn.softplus(logits[:, 0])
    else:
        normaliser = jax.nn.logsumexp(logits, axis=1)
    return (row_weights * (normaliser - (_truth(logits, labels) * logits).sum(1))).sum(0)


def _logits_jvp(tangent: Array, _: Array, logits: Array, labels: Array, weights: Array) -> Array:
    # Spelled out so that a gradient needs no logarithm, the slowest part on a CPU.
    predicted = jax.nn.sigmoid(logits) if logits.shape[1] == 1 else jax.nn.softmax(logits, axis=1)
    return (weights[:, None] * (predicted - _truth(logits, labels)) * tangent).sum((0, 1))


cross_entropy.defjvps(_logits_jvp, None, None)


def _truth(logits: Array, labels: Array) -> Float[Array, "rows classes 1"]:
    classes = logits.shape[1]
    return jax.nn.one_hot(labels - (classes == 1), classes)[:, :, None]
