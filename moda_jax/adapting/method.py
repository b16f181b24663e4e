"""What goes into an adaptation method, and what comes out."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int
    from scipy.sparse import csr_array

    from moda_jax.models.adapter import Adapter


class Examples(NamedTuple):
    """Labelled rows as an instrument reads them, with only the features an adapter may use.

    `weights` undo unequal chances of being drawn, and average 1. `trusted` marks the rows that
    speak for the table: the random sample, or all rows if there is none.
    """

    scores: Float[np.ndarray, "rows heads classes"]
    features: Float[np.ndarray, "rows features"] | csr_array
    labels: Int[np.ndarray, " rows"]
    weights: Float[np.ndarray, " rows"]
    trusted: Bool[np.ndarray, " rows"]

    def folds(self, count: int, seed: int) -> Int[np.ndarray, " rows"]:
        """Each row's fold. Folds are by row: keeping duplicates together breaks coverage."""
        order = np.random.default_rng(seed).permutation(len(self.labels))
        return np.argsort(order[np.argsort(~self.trusted[order], kind="stable")]) % count


class Fitted(NamedTuple):
    """An adapter, and each example's logits from one that was fitted without it.

    `instability` is the share of held-out predictions that turn from right to wrong, or
    back, when a fold less is trained on.
    """

    adapter: Adapter
    held_out_logits: Float[np.ndarray, "rows classes"]
    instability: float = 0.0
    converged: bool = True
