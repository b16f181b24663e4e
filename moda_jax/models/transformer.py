"""One encoder for the BERT and RoBERTa families, over packed rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from flax import linen as nn

from moda_jax.arrays import nan_unless, rows_at
from moda_jax.models.fusion import Lookup
from moda_jax.models.layers import Dense, Precision, dropout, dropout_seeds, fold_in, product
from moda_jax.models.packed import Packed, checked, mean_pool, membership
from moda_jax.shapes import Array, Bool, Float, Int, UInt32

ACTIVATIONS = {
    # Through erf, which costs a fraction of the erfc that `jax.nn.gelu` uses.
    "gelu": lambda x: x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
}

# The mean of the tokens, or the first token: as it is, or through a dense layer and an activation.
Pooling = Literal["mean", "first", "tanh", "relu"]

_HEAD_DROPOUT = 0.2


@dataclass(frozen=True)
class TransformerConfig:
    """A transformer's sizes. `load_encoder` gives those of a pretrained one.

    Args:
        vocabulary: The number of tokens.
        width: Of the hidden states.
        layers: The number of layers.
        heads: The number of attention heads.
        feed_forward: The width inside each layer's feed-forward network.
        positions: The most tokens in a document. Their table includes the token type's embedding.
        activation: Of that network.
        epsilon: Of the layer norms.
        dropout, attention_dropout: The rates for hidden states and for attention weights.

    >>> TransformerConfig(9, width=4, layers=1, heads=2, feed_forward=8, positions=8).activation
    'gelu'
    """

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

    Args:
        config: The sizes.
        precision: Of the products. `bfloat16` is faster on most hardware, and has no forward mode.
        fused: Whether a table of domain vectors is mixed into the word vectors.
        earlier: Layers, counted from 1, whose states are set before the last one's, side by side.

    >>> config = TransformerConfig(9, width=4, layers=1, heads=2, feed_forward=8, positions=8)
    >>> packed = Packed.from_mask(jnp.array([[7, 8, 0]]), jnp.array([[1, 1, 0]]))
    >>> Transformer(config).init_with_output(jax.random.key(0), packed)[0].shape
    (1, 3, 4)
    """

    config: TransformerConfig
    precision: Precision = "float32"
    fused: bool = False
    earlier: tuple[int, ...] = ()

    @nn.compact
    def __call__(
        self, packed: Packed, seeds: UInt32[Array, " rows"] | None = None, first_only: bool = False
    ) -> Float[Array, "rows length_or_slots width"]:
        """The states.

        Args:
            packed: The rows. A token or a position that is out of range gives NaN.
            seeds: Turns dropout on, with one seed for each row. So does `rngs={"dropout": key}`.
            first_only: Computes the last layer for each document's first token alone, and gives
                one state for each slot.
        """
        config, segments = self.config, packed.segments
        seeds = dropout_seeds(self, seeds, len(segments))
        if config.activation not in ACTIVATIONS:
            raise ValueError(
                f"`activation` cannot be {config.activation!r}. Choose {[*ACTIVATIONS]}."
            )
        shape = (config.positions, config.width)
        positions = self.param("positions", nn.initializers.normal(0.02), shape)
        states = Lookup(config.vocabulary, config.width, self.fused, name="words")(packed.tokens)
        states += rows_at(positions, packed.positions)
        states = dropout(_norm(config, "norm")(states), config.dropout, seeds)

        queried, bias = None, _bias(segments[:, :, None] == segments[:, None, :])
        kept = []
        for number in range(config.layers):
            if number in self.earlier:
                kept.append(states)
            if first_only and number == config.layers - 1:
                members = membership(segments, packed.slots)
                queried, bias = members.argmax(-1), _bias(members)
                kept = [jnp.take_along_axis(each, queried[..., None], 1) for each in kept]
            layer = _Layer(config, self.precision, name=f"layer_{number}")
            states = layer(states, bias, queried, fold_in(seeds, number))
        return checked(jnp.concatenate([*kept, states], -1), segments)


class Encoder(nn.Module):
    """A transformer's features for each document.

    Args:
        config, precision, fused, earlier: As for `Transformer`.
        pooling: The `mean` of the tokens, the `first` token, or the first token through a dense
            layer with `tanh`, as in the paper's head, or with `relu`.

    >>> config = TransformerConfig(9, width=4, layers=1, heads=2, feed_forward=8, positions=8)
    >>> packed = Packed.from_mask(jnp.array([[7, 8, 0]]), jnp.array([[1, 1, 0]]))
    >>> Encoder(config).init_with_output(jax.random.key(0), packed)[0].shape
    (1, 1, 4)
    """

    config: TransformerConfig
    pooling: Pooling = "tanh"
    precision: Precision = "float32"
    fused: bool = False
    earlier: tuple[int, ...] = ()

    @nn.compact
    def __call__(
        self, packed: Packed, seeds: UInt32[Array, " rows"] | None = None
    ) -> Float[Array, "rows slots width"]:
        """The features, in the order of each row's documents.

        Args:
            packed: The rows. A token or a position that is out of range gives NaN.
            seeds: Turns dropout on, with one seed for each row. So does `rngs={"dropout": key}`.
        """
        if self.pooling not in get_args(Pooling):
            raise ValueError(f"`pooling` cannot be {self.pooling!r}. Choose {get_args(Pooling)}.")
        seeds = dropout_seeds(self, seeds, len(packed.tokens))
        transformer = Transformer(
            self.config, self.precision, self.fused, self.earlier, name="transformer"
        )
        states = transformer(packed, fold_in(seeds, 0), first_only=self.pooling != "mean")
        if self.pooling == "mean":
            return mean_pool(states, packed.segments, packed.slots)
        if self.pooling == "first":
            return states
        states = dropout(states, _HEAD_DROPOUT, fold_in(seeds, 1))
        states = getattr(nn, self.pooling)(Dense(self.config.width, name="pooler")(states))
        return dropout(states, _HEAD_DROPOUT, fold_in(seeds, 2))


class Encoded(NamedTuple):
    """Each token's last hidden state, and each text's mean of them without its padding."""

    last_hidden_state: Float[Array, "rows length width"]
    mean: Float[Array, "rows width"]


class TextEncoder(nn.Module):
    """A `Transformer` on one padded text in each row, as a Hugging Face tokenizer gives them.

    Args:
        config, precision: As for `Transformer`.

    >>> config = TransformerConfig(9, width=4, layers=1, heads=2, feed_forward=8, positions=8)
    >>> inputs = jnp.array([[7, 8, 0]]), jnp.array([[1, 1, 0]])
    >>> TextEncoder(config).init_with_output(jax.random.key(0), *inputs)[0].mean.shape
    (1, 4)
    """

    config: TransformerConfig
    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self,
        input_ids: Int[Array, "rows length"],
        attention_mask: Int[Array, "rows length"],
        token_type_ids: Int[Array, "rows length"] | None = None,
    ) -> Encoded:
        """The states and their mean. Dropout is on under `rngs={"dropout": key}`.

        Args:
            input_ids: The tokens. A text that is longer than the model's positions gives NaN.
            attention_mask: 1 on tokens, and 0 on padding.
            token_type_ids: Zeros. Pairs of texts are not supported, and give NaN.
        """
        packed = Packed.from_mask(input_ids, attention_mask)
        states = Transformer(self.config, self.precision, name="transformer")(packed)
        if token_type_ids is not None:
            states = nan_unless((token_type_ids == 0).all(1)[:, None, None], states)
        return Encoded(states, mean_pool(states, packed.segments, 1)[:, 0])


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
    return jax.lax.optimization_barrier(jnp.where(visible, 0, jnp.float32(-1e30))[:, None])
