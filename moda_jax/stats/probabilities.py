"""From logits, with classes on the second axis, to probabilities and losses."""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Float, Int


def softmax(
    logits: Float[np.ndarray, "rows classes *rest"],
) -> Float[np.ndarray, "rows classes *rest"]:
    # `scipy.special` has this too, but takes longer to import than a small table takes to score.
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def log_losses(
    logits: Float[np.ndarray, "rows classes *rest"],
    labels: Int[np.ndarray, " rows"] | Float[np.ndarray, "rows classes"],
) -> Float[np.ndarray, "rows *rest"]:
    """Each row's cross-entropy, capped so that one wild row cannot decide a comparison.

    Labels with a second axis are each row's shares of the classes.
    """
    if labels.ndim == 2:
        return -np.einsum("nk,nk...->n...", labels, np.log(softmax(logits) + 1e-6))
    return -np.log(softmax(logits)[np.arange(len(labels)), labels] + 1e-6)
