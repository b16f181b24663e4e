"""The products and the dropout that the networks share."""

from __future__ import annotations

import math
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
from flax import linen as nn

from moda_jax.arrays import varying_like, widened
from moda_jax.shapes import Array, Float, UInt32

Precision = Literal["float32", "bfloat16"]


def product(subscripts: str, left: Array, right: Array, precision: Precision) -> Array:
    """An einsum of two operands, summed in at least float32.

    Under `bfloat16` the operands are rounded to it, also in the backward pass. That pass is
    hand-written, so there is then no forward mode.
    """
    if precision not in get_args(Precision):
        raise ValueError(f"`precision` cannot be {precision!r}. Choose {get_args(Precision)}.")
    if precision == "float32":
        return jnp.einsum(subscripts, widened(left), widened(right), precision="highest")
    return _rounded_product(subscripts, *varying_like((left, right), left, right))


def rounded_einsum(subscripts: str, left: Array, right: Array) -> Array:
    names, right_names, out = subscripts.replace("->", ",").split(",")
    ordered = "".join(sorted(names, key=lambda name: name not in out))
    left, right = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    if ordered != names and jax.default_backend() == "cpu":
        # A CPU multiplies in bfloat16 only along the left operand's last axis. The transposition
        # has to be flat and behind a barrier, or XLA folds it back into the product.
        turned = jnp.einsum(f"{names}->{ordered}", left)
        left, names = jax.lax.optimization_barrier(turned.ravel()).reshape(turned.shape), ordered
    subscripts = f"{names},{right_names}->{out}"
    return jnp.einsum(subscripts, left, right, preferred_element_type=jnp.float32)


def _forward(subscripts: str, *operands: Array) -> tuple[Array, list[tuple[Array, Array]]]:
    # An empty array remembers the type that each operand's gradient must have.
    saved = [(each.astype(jnp.bfloat16), jnp.zeros(0, each.dtype)) for each in operands]
    return _rounded_product(subscripts, saved[0][0], saved[1][0]), saved


def _backward(
    subscripts: str, saved: list[tuple[Array, Array]], cotangent: Array
) -> tuple[Array, Array]:
    # Left to JAX, a float32 cotangent would widen the other operand, at half the speed.
    first, second, out = subscripts.replace("->", ",").split(",")
    (left, like_left), (right, like_right) = saved
    return (
        _rounded_product(f"{out},{second}->{first}", cotangent, right).astype(like_left.dtype),
        _rounded_product(f"{out},{first}->{second}", cotangent, left).astype(like_right.dtype),
    )


_rounded_product: Any = jax.custom_vjp(rounded_einsum, nondiff_argnums=(0,))
_rounded_product.defvjp(_forward, _backward)


class Dense(nn.Module):
    """A linear layer. Its kernel is outputs by inputs, as pretrained files hold it."""

    width: int
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch width"]:
        initialiser = nn.initializers.lecun_normal(in_axis=-1, out_axis=-2)
        kernel = self.param("kernel", initialiser, (self.width, inputs.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        flat = product("ti,oi->to", inputs.reshape(-1, inputs.shape[-1]), kernel, self.precision)
        return (flat + bias).reshape(*inputs.shape[:-1], self.width)


def dropout(
    values: Float[Array, "rows *rest"], rate: float, seeds: UInt32[Array, " rows"] | None
) -> Float[Array, "rows *rest"]:
    """Drop values at `rate`, or none if `seeds` is `None`.

    A row's mask is a hash of its own seed. So it does not depend on how rows are spread over
    devices, and it fuses with its neighbours, where `jax.random` would take most of a step.
    """
    if seeds is None or not rate:
        return values
    counters = jnp.arange(math.prod(values.shape[1:]), dtype=jnp.uint32).reshape(values.shape[1:])
    bits = _hash(counters + jnp.expand_dims(_hash(seeds), range(1, values.ndim)))
    return jnp.where(bits >= jnp.uint32(rate * 2**32), values * (1 / (1 - rate)), 0)


def dropout_seeds(
    module: nn.Module, seeds: UInt32[Array, " rows"] | None, rows: int
) -> UInt32[Array, " rows"] | None:
    """The given seeds or, if the module has Flax's `dropout` stream, new ones from that."""
    if seeds is None and module.has_rng("dropout"):
        return jax.random.bits(module.make_rng("dropout"), (rows,), jnp.uint32)
    if seeds is not None and (jnp.shape(seeds), jnp.result_type(seeds)) != ((rows,), jnp.uint32):
        raise ValueError(
            '`seeds` takes one uint32 for each row. Give a key as rngs={"dropout": key}.'
        )
    return seeds


def fold_in(seeds: UInt32[Array, " rows"] | None, number: int) -> UInt32[Array, " rows"] | None:
    """Fresh seeds for one of several uses."""
    return None if seeds is None else _hash(seeds) + jnp.uint32(number)


def _hash(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
