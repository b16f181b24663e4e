"""Making trained heads ready for a domain that they have not seen."""

from __future__ import annotations

import numpy as np

from moda_jax.errors import ModaError
from moda_jax.instruments.base import Anchor
from moda_jax.instruments.heads import Heads
from moda_jax.models.linear import HeadKind
from moda_jax.shapes import Float, Int
from moda_jax.transforms import smoothed_shares


def check_trained(is_sound: bool) -> None:
    if not is_sound:
        raise ModaError(
            "Training diverged. Lower --learning_rate, and check that the model it starts from "
            "holds no NaN. A head of your own needs finite gradients where its weights are zero, "
            "and logits that follow from its weights, its intercept and its kind."
        )


def anchored(
    weights: Float[np.ndarray, "features heads classes"],
    intercepts: Float[np.ndarray, "heads classes"],
    head: HeadKind,
    label_counts: Int[np.ndarray, " classes"],
    mean: Float[np.ndarray, " features"] | None = None,
) -> Heads:
    """Fold the source's frequencies, and with DSNorm its `mean`, into the last intercept."""
    check_trained(bool(np.isfinite(weights).all() and np.isfinite(intercepts).all()))
    # DR's network holds the frequencies, and is left out for an unseen domain.
    frequencies = smoothed_shares(0 * label_counts if head == "dr" else label_counts)
    intercepts, centre = intercepts.copy(), None
    if head == "dsbias":
        intercepts[-1] += np.log(frequencies)
    if mean is not None:
        centre = tuple(intercepts[-1].tolist())
        intercepts[-1] -= mean @ weights[:, -1]
    return Heads(weights, intercepts, Anchor(tuple(frequencies.tolist()), centre))
