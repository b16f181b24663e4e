"""The adapter, which fits an instrument to one domain.

It is written with operators alone, so it serves NumPy and SciPy arrays as well as JAX's,
and scoring never has to import JAX.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from moda_jax.shapes import Array, Float

if TYPE_CHECKING:
    import numpy as np


class Adapter(NamedTuple):
    """`logits = scale @ scores + bias + features @ weights`.

    Attributes:
        scale: The weight of each head. An instrument gives one row of scores per head.
        bias: Added to each class.
        weights: What the adapter learned of each feature, if anything.

    >>> import numpy as np
    >>> Adapter(np.array([2.0]), np.array([0.0, 1.0])).logits(np.array([[[1.0, 0.0]]])).tolist()
    [[2.0, 1.0]]
    """

    scale: Float[Array | np.ndarray, " heads"]
    bias: Float[Array | np.ndarray, " classes"]
    weights: Float[Array | np.ndarray, "features classes"] | None = None

    def logits(
        self, scores: Float[Array | np.ndarray, "rows heads classes"], features: Any = None
    ) -> Float[Any, "rows classes"]:
        """The adapted logits.

        Args:
            scores: The instrument's logits under each of its heads.
            features: Rows by features, dense or sparse. Only an adapter with `weights` needs them.
        """
        logits = (self.scale[:, None] * scores).sum(1) + self.bias
        return logits if self.weights is None else logits + features @ self.weights
