"""One encoder for the BERT and RoBERTa families, over packed rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from flax import linen as nn

from moda_jax.models.fusion import Lookup
from moda_jax.models.layers import Dense, Precision, dropout, fold_in, product
from moda_jax.models.packed import Packed, mean_pool, membership
from moda_jax.shapes import Array, Bool, Float, Int, UInt32

ACTIVATIONS = {
    # Through erf, which costs a fraction of the erfc that `jax.nn.gelu` uses.
    "gelu": lambda x: x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
}

# The mean of the tokens, or the first token through a dense layer with that activation.
Pooling = Literal["mean", "tanh", "relu"]

_HEAD_DROPOUT = 0.2


@dataclass(frozen=True)
class TransformerConfig:
    """`positions` count from 0, and their table includes the embedding of the token type."""

    vocabulary: int
    width: int
    layers: int
    heads: int
    feed_forward: int
    positions: int
    activation: Literal["gelu", "gelu_new", "relu"] = "gelu"
    epsilon: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1


class Transformer(nn.Module):
    """Each token's last hidden state. A token sees only its own document.

    Dropout is on when `seeds` are given. With `first_only`, the last layer is computed for
    each document's first token alone, and the result has one state per slot.
    """

    config: TransformerConfig
    precision: Precision = "float32"
    fused: bool = False

    @nn.compact
    def __call__(
        self, packed: Packed, seeds: UInt32[Array, " rows"] | None = None, first_only: bool = False
    ) -> Float[Array, "rows length_or_slots width"]:
        config, segments = self.config, packed.segments
        shape = (config.positions, config.width)
        positions = self.param("positions", nn.initializers.normal(0.02), shape)
        states = Lookup(config.vocabulary, config.width, self.fused, name="words")(packed.tokens)
        states += jnp.take(positions, packed.positions, 0, mode="clip")
        states = dropout(_norm(config, "norm")(states), config.dropout, seeds)

        queried, bias = None, _bias(segments[:, :, None] == segments[:, None, :])
        for number in range(config.layers):
            if first_only and number == config.layers - 1:
                members = membership(segments, packed.slots)
                queried, bias = members.argmax(-1), _bias(members)
            layer = _Layer(config, self.precision, name=f"layer_{number}")
            states = layer(states, bias, queried, fold_in(seeds, number))
        return states


class Encoder(nn.Module):
    """A transformer's features for each document. `tanh` pooling is the paper's head."""

    config: TransformerConfig
    pooling: Pooling = "tanh"
    precision: Precision = "float32"
    fused: bool = False

    @nn.compact
    def __call__(
        self, packed: Packed, seeds: UInt32[Array, " rows"] | None = None
    ) -> Float[Array, "rows slots width"]:
        transformer = Transformer(self.config, self.precision, self.fused, name="transformer")
        states = transformer(packed, fold_in(seeds, 0), first_only=self.pooling != "mean")
        if self.pooling == "mean":
            return mean_pool(states, packed.segments, packed.slots)
        states = dropout(states, _HEAD_DROPOUT, fold_in(seeds, 1))
        states = getattr(nn, self.pooling)(Dense(self.config.width, name="pooler")(states))
        return dropout(states, _HEAD_DROPOUT, fold_in(seeds, 2))


class _Layer(nn.Module):
    config: TransformerConfig
    precision: Precision

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "rows length width"],
        bias: Float[Array, "rows 1 queries length"],
        queried: Int[Array, "rows queries"] | None,
        seeds: UInt32[Array, " rows"] | None,
    ) -> Float[Array, "rows queries width"]:
        config, dense = self.config, partial(Dense, precision=self.precision)

        def heads(name: str, inputs: Array) -> Float[Array, "rows heads length size"]:
            outputs = dense(config.width, name=name)(inputs)
            return outputs.reshape(*inputs.shape[:2], config.heads, -1).swapaxes(1, 2)

        keys, values = heads("key", states), heads("value", states)
        if queried is not None:
            states = jnp.take_along_axis(states, queried[..., None], 1, mode="clip")
        queries = heads("query", states) * keys.shape[-1] ** -0.5

        # Heads are too narrow for a CPU to gain from bfloat16.
        exact = "float32" if jax.default_backend() == "cpu" else self.precision
        scores = product("rhqd,rhkd->rhqk", queries, keys, exact) + bias
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        kept = dropout(weights, config.attention_dropout, fold_in(seeds, 0))
        mixed = product("rhqk,rhkd->rhqd", kept, values, exact) / weights.sum(-1, keepdims=True)
        change = dense(config.width, name="mix")(mixed.swapaxes(1, 2).reshape(states.shape))
        states += dropout(change, config.dropout, fold_in(seeds, 1))
        states = _norm(config, "attention_norm")(states)

        hidden = ACTIVATIONS[config.activation](dense(config.feed_forward, name="up")(states))
        change = dense(config.width, name="down")(hidden)
        states += dropout(change, config.dropout, fold_in(seeds, 2))
        return _norm(config, "output_norm")(states)


def _norm(config: TransformerConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(config.epsilon, use_fast_variance=False, name=name)


def _bias(visible: Bool[Array, "rows queries length"]) -> Float[Array, "rows 1 queries length"]:
    # Behind the barrier it is made once, and added inside the product's own kernel.
    return jax.lax.optimization_barrier(jnp.where(visible, 0.0, -1e30)[:, None])
