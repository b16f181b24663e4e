"""Deep CORAL (Sun and Saenko 2016), as an example of a technique that is added with no fork."""

import jax
import jax.numpy as jnp

from moda_jax.models.head import Head, HeadOutput, Rows
from moda_jax.models.linear import HeadKind


class Coral(Head):
    """Draws the covariance of each domain's scores towards the domains' mean covariance."""

    kind: HeadKind = "intercept"
    strength: float = 1.0

    def extra_loss(self, rows: Rows, output: HeadOutput) -> jax.Array:
        scores = rows.features @ output.weights
        weights = jax.nn.one_hot(rows.domains, self.num_domains).T * rows.weights
        sizes = weights.sum(1)
        shares = weights / jnp.maximum(sizes, 1e-9)[:, None]
        centred = scores - (shares @ scores)[rows.domains]
        covariances = jnp.einsum("dr,ri,rj->dij", shares, centred, centred)
        gaps = covariances - jnp.tensordot(sizes, covariances, 1)
        return self.strength * sizes @ (gaps**2).mean((1, 2)) / 4
