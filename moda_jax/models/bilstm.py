"""The sentence encoder of Conneau et al. (2017): a bidirectional LSTM, max-pooled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from moda_jax.arrays import varying_like
from moda_jax.models.layers import Dense, Precision, product
from moda_jax.models.packed import max_pool
from moda_jax.shapes import Array, Float, Int

if TYPE_CHECKING:
    Pair = tuple[Array, Array]


class BiLSTMStates(nn.Module):
    """Each word's forward and backward state, side by side. Both restart with each document.

    Args:
        hidden: The width of each direction.
        precision: Of the products. `bfloat16` is faster on most hardware, and has no forward mode.
        reverse_only: Whether to use a hand-written backward pass, which is faster than JAX's own
            but rules out forward mode.

    >>> vectors, segments = jnp.ones((1, 4, 5)), jnp.array([[0, 0, 1, -1]])
    >>> BiLSTMStates(3).init_with_output(jax.random.key(0), vectors, segments)[0].shape
    (1, 4, 6)
    """

    hidden: int = 150
    precision: Precision = "float32"
    reverse_only: bool = False

    @nn.compact
    def __call__(
        self, vectors: Float[Array, "rows length width"], segments: Int[Array, "rows length"]
    ) -> Float[Array, "rows length 2*hidden"]:
        """The states, which mean nothing on padding.

        Args:
            vectors: Each word's vector.
            segments: Each word's document, in order from 0 within its row, and -1 on padding.
        """
        by_time, segments = vectors.swapaxes(0, 1), segments.T
        states: list[Array] = []
        for name, order in (("forward", slice(None)), ("backward", slice(None, None, -1))):
            inputs = Dense(4 * self.hidden, self.precision, name=name)(by_time[order])
            shape = (self.hidden, 4 * self.hidden)
            recurrent = self.param(f"{name}_recurrent", nn.initializers.lecun_normal(), shape)
            goes_on = jnp.diff(segments[order], axis=0, prepend=-2) == 0
            kind = jnp.result_type(inputs, recurrent)
            operands = [each.astype(kind) for each in (inputs, recurrent, goes_on[..., None])]
            unroll: Any = _unroll_in_reverse_only if self.reverse_only else _unroll
            states.append(unroll(self.precision, *varying_like(operands, operands))[order])
        return jnp.concatenate(states, -1).swapaxes(0, 1)


class BiLSTM(nn.Module):
    """The greatest of `BiLSTMStates` over each document.

    Args:
        hidden, precision, reverse_only: As for `BiLSTMStates`.

    >>> vectors, segments = jnp.ones((1, 4, 5)), jnp.array([[0, 0, 1, -1]])
    >>> BiLSTM(3).init_with_output(jax.random.key(0), vectors, segments, 2)[0].shape
    (1, 2, 6)
    """

    hidden: int = 150
    precision: Precision = "float32"
    reverse_only: bool = False

    @nn.compact
    def __call__(
        self,
        vectors: Float[Array, "rows length width"],
        segments: Int[Array, "rows length"],
        slots: int = 1,
    ) -> Float[Array, "rows slots 2*hidden"]:
        """Each document's features.

        Args:
            vectors: Each word's vector.
            segments: Each word's document, in order from 0 within its row, and -1 on padding.
            slots: The most documents in a row.
        """
        lstm = BiLSTMStates(self.hidden, self.precision, self.reverse_only, name="states")
        return max_pool(lstm(vectors, segments), segments, slots)


def _activated(gates: Float[Array, "rows 4*hidden"]) -> Float[Array, "rows 4*hidden"]:
    """The write, forget, content and read gates in one pass: a sigmoid is a scaled tanh."""
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), gates.shape[-1] // 4)
    return jnp.tanh(gates * scale) * scale + (1 - scale)


def _forward(
    precision: Precision,
    inputs: Float[Array, "length rows 4*hidden"],
    recurrent: Float[Array, "hidden 4*hidden"],
    goes_on: Float[Array, "length rows 1"],
) -> tuple[Float[Array, "length rows hidden"], tuple[Array, ...]]:
    def step(carry: Pair, now: Pair) -> tuple[Pair, tuple[Array, ...]]:
        state, cell = (now[1] * part for part in carry)
        gates = _activated(now[0] + jnp.matmul(state, recurrent, precision="highest"))
        write, forget, content, read = jnp.split(gates, 4, -1)
        cell = forget * cell + write * content
        state = read * jnp.tanh(cell)
        return (state, cell), (state, gates, cell)

    zeros = jnp.zeros_like(inputs[0, :, : len(recurrent)])
    states, gates, cells = jax.lax.scan(step, (zeros, zeros), (inputs, goes_on))[1]
    return states, (states, gates, cells, recurrent, goes_on)


def _backward(
    precision: Precision, saved: tuple[Array, ...], cotangents: Array
) -> tuple[Array, Array, None]:
    """JAX's own would store a dozen arrays, and add up an outer product, at every step."""
    states, gates, cells, recurrent, goes_on = saved
    write, forget, content, read = jnp.split(gates, 4, -1)
    squashed, transposed = jnp.tanh(cells), recurrent.T
    # All that does not depend on the later steps is computed at once, outside the loop.
    slopes = [
        content * write * (1 - write),
        jnp.roll(cells, 1, 0) * goes_on * forget * (1 - forget),
        write * (1 - content**2),
        squashed * read * (1 - read),
    ]

    def step(carry: Pair, now: tuple[Array, ...]) -> tuple[Pair, Array]:
        cotangent, slopes, cell_slope, kept, goes_on = now
        to_state = carry[0] + cotangent
        to_cell = carry[1] + to_state * cell_slope
        to_gates = jnp.concatenate([to_cell, to_cell, to_cell, to_state], -1) * slopes
        to_previous = jnp.matmul(to_gates, transposed, precision="highest")
        return (goes_on * to_previous, to_cell * kept), to_gates

    zeros = jnp.zeros_like(states[0])
    known = (
        cotangents,
        jnp.concatenate(slopes, -1),
        read * (1 - squashed**2),
        forget * goes_on,
        goes_on,
    )
    to_gates = jax.lax.scan(step, (zeros, zeros), known, reverse=True)[1]
    previous = jnp.roll(states, 1, 0) * goes_on
    flat = [values.reshape(-1, values.shape[-1]) for values in (previous, to_gates)]
    to_recurrent = product("th,tg->hg", flat[0], flat[1], precision)
    return to_gates, to_recurrent.astype(recurrent.dtype), None


def _unroll(precision: Precision, inputs: Array, recurrent: Array, goes_on: Array) -> Array:
    return _forward(precision, inputs, recurrent, goes_on)[0]


_unroll_in_reverse_only = jax.custom_vjp(_unroll, nondiff_argnums=(0,))
_unroll_in_reverse_only.defvjp(_forward, _backward)
