"""The adaptation layer of *Shallow Domain Adaptive Embeddings* (section 3)."""

from __future__ import annotations

from flax import linen as nn

from moda_jax.arrays import rows_at, widened
from moda_jax.shapes import Array, Float, Int


class Fusion(nn.Module):
    """`alpha * generic + beta * domain`, with two learned scalars that start as given.

    This is the paper's convolution, of width and stride 2, over the interleaved vectors.

    Args:
        alpha: The first weight of the generic vectors.
        beta: The first weight of the domain's vectors.

    >>> import jax
    >>> import jax.numpy as jnp
    >>> generic, domain = jnp.array([2.0, 4.0]), jnp.array([0.0, 2.0])
    >>> Fusion().init_with_output(jax.random.key(0), generic, domain)[0].tolist()
    [1.0, 3.0]
    """

    alpha: float = 0.5
    beta: float = 0.5

    @nn.compact
    def __call__(
        self, generic: Float[Array, "*words width"], domain: Float[Array, "*words width"]
    ) -> Float[Array, "*words width"]:
        """Mix two sets of vectors of one shape.

        Args:
            generic: Vectors from a large corpus.
            domain: The same words' vectors from the domain, aligned with those.
        """
        alpha = self.param("alpha", nn.initializers.constant(self.alpha), ())
        beta = self.param("beta", nn.initializers.constant(self.beta), ())
        return alpha * generic + beta * domain


class Lookup(nn.Module):
    """Word vectors from the table `generic`, and if `fused`, from the table `domain` too."""

    words: int
    width: int
    fused: bool = False

    @nn.compact
    def __call__(self, tokens: Int[Array, "*shape"]) -> Float[Array, "*shape width"]:
        def rows_of(name: str) -> Array:
            table = self.param(name, nn.initializers.normal(0.02), (self.words, self.width))
            return widened(rows_at(table, tokens))

        if not self.fused:
            return rows_of("generic")
        return Fusion(name="fusion")(rows_of("generic"), rows_of("domain"))
