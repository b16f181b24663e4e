"""The sentence encoder of Kim (2014): convolutions over word vectors, max-pooled."""

from __future__ import annotations

import jax.numpy as jnp
from flax import linen as nn

from moda_jax.models.layers import Precision, product
from moda_jax.models.packed import max_pool
from moda_jax.shapes import Array, Float, Int


class CNN(nn.Module):
    """Convolutions over word vectors, and each filter's greatest response in each document.

    A filter is centred on every word, and sees zeros past its document's ends.

    Args:
        filters: The number of filters of each size.
        sizes: The numbers of words that filters span.
        precision: Of the products. `bfloat16` is faster on most hardware, and has no forward mode.

    >>> import jax
    >>> vectors, segments = jnp.ones((1, 4, 5)), jnp.array([[0, 0, 1, -1]])
    >>> CNN(filters=2).init_with_output(jax.random.key(0), vectors, segments, 2)[0].shape
    (1, 2, 6)
    """

    filters: int = 100
    sizes: tuple[int, ...] = (3, 4, 5)
    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self,
        vectors: Float[Array, "rows length width"],
        segments: Int[Array, "rows length"],
        slots: int = 1,
    ) -> Float[Array, "rows slots features"]:
        """Each document's features.

        Args:
            vectors: Each word's vector.
            segments: Each word's document, in order from 0 within its row, and -1 on padding.
            slots: The most documents in a row.
        """
        offsets = [[n - (size - 1) // 2 for n in range(size)] for size in self.sizes]
        shape = (sum(self.sizes) * self.filters, vectors.shape[-1])
        spread = (max(self.sizes) * shape[1]) ** -0.5
        kernel = self.param("kernel", nn.initializers.normal(spread), shape)
        bias = self.param("bias", nn.initializers.zeros, (len(self.sizes) * self.filters,))
        # Every word meets every tap of every filter in one product. Only the results are shifted.
        met = product("ti,oi->to", vectors.reshape(-1, shape[1]), kernel, self.precision)
        taps = iter(jnp.split(met.reshape(*segments.shape, -1), sum(self.sizes), -1))
        places = jnp.arange(segments.shape[1])

        def from_neighbour(offset: int) -> Array:
            inside = (places + offset >= 0) & (places + offset < len(places))
            same = inside & (jnp.roll(segments, -offset, 1) == segments)
            return jnp.where(same[..., None], jnp.roll(next(taps), -offset, 1), 0)

        responses = [jnp.asarray(sum(map(from_neighbour, each))) for each in offsets]
        return nn.relu(max_pool(jnp.concatenate(responses, -1) + bias, segments, slots))
