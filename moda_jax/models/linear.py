"""The linear classifier that every head reduces to once it is trained."""

from __future__ import annotations

from typing import Literal, NamedTuple

from moda_jax.shapes import Array, Bool, Float, Int

HeadKind = Literal["dsbias", "intercept", "dr", "gr"]


class LinearFit(NamedTuple):
    """Trained linear heads, one per problem on the last axis.

    A head's logits are `features @ weights + intercept`, before DSNorm and DSBias. `logits`
    holds every row's with both applied, so rows of weight zero serve for validation.
    """

    weights: Float[Array, "features classes problems"]
    intercept: Float[Array, "classes problems"]
    logits: Float[Array, "rows classes problems"]
    objective: Float[Array, " problems"]
    steps: Int[Array, " problems"]
    converged: Bool[Array, " problems"]
