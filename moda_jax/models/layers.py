"""The products and the dropout that the networks share."""

from __future__ import annotations

import math
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from flax import linen as nn

from moda_jax.shapes import Array, Float, UInt32

Precision = Literal["float32", "bfloat16"]


def product(subscripts: str, left: Array, right: Array, precision: Precision) -> Array:
    """An einsum of two operands that are rounded to `precision`, and summed in float32.

    The products of the backward pass are rounded likewise.
    """
    return _product(subscripts, precision, left, right)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _product(subscripts: str, precision: Precision, left: Array, right: Array) -> Array:
    names, right_names, out = subscripts.replace("->", ",").split(",")
    ordered = "".join(sorted(names, key=lambda name: name not in out))
    left = left.astype(precision)
    if ordered != names and precision == "bfloat16" and jax.default_backend() == "cpu":
        # A CPU multiplies in bfloat16 only along the left operand's last axis. The transposition
        # has to be flat and behind a barrier, or XLA folds it back into the product.
        turned = jnp.einsum(f"{names}->{ordered}", left)
        left, names = jax.lax.optimization_barrier(turned.ravel()).reshape(turned.shape), ordered
    return jnp.einsum(
        f"{names},{right_names}->{out}",
        left,
        right.astype(precision),
        preferred_element_type=jnp.float32,
        precision="highest" if precision == "float32" else None,
    )


def _forward(subscripts: str, precision: Precision, *operands: Array) -> tuple[Array, list[Array]]:
    rounded = [operand.astype(precision) for operand in operands]
    return _product(subscripts, precision, *rounded), rounded


def _backward(
    subscripts: str, precision: Precision, operands: list[Array], cotangent: Array
) -> tuple[Array, Array]:
    # Left to JAX, a float32 cotangent would widen the other operand, at half the speed.
    left, right, out = subscripts.replace("->", ",").split(",")
    return (
        _product(f"{out},{right}->{left}", precision, cotangent, operands[1]),
        _product(f"{out},{left}->{right}", precision, cotangent, operands[0]),
    )


_product.defvjp(_forward, _backward)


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


def fold_in(seeds: UInt32[Array, " rows"] | None, number: int) -> UInt32[Array, " rows"] | None:
    """Fresh seeds for one of several uses."""
    return None if seeds is None else _hash(seeds) + jnp.uint32(number)


def _hash(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
