"""Array operations that the core shares.

Compiled code cannot raise on a value, and JAX clips an index that is out of range. The core turns
such a mistake into NaN, which no result can hide.
"""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from moda_jax.shapes import Array, ArrayLike, Bool, Float, Int, PyTree

Tree = TypeVar("Tree")


@contextmanager
def exact_products() -> Generator[None]:
    """A context, or a decorator, in which products keep float32's digits.

    By default a GPU rounds their operands to 10 bits, and a TPU to 7.
    """
    with jax.default_matmul_precision("highest"):
        yield


def widened(values: ArrayLike) -> Float[Array, "*shape"]:
    """As floats of at least 32 bits, in which a long sum keeps its digits."""
    return jnp.asarray(values, jnp.promote_types(jnp.result_type(values), jnp.float32))


def rows_at(
    table: Float[ArrayLike, "count *rest"], ids: Int[ArrayLike, "*ids"]
) -> Float[Array, "*ids_rest"]:
    """`table[ids]`, with NaN for an id that is negative or past the end."""
    table = jnp.asarray(table, jnp.result_type(table, float))
    ids = whole_numbers(ids)
    return table.at[ids].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)


def whole_numbers(ids: ArrayLike) -> Int[Array, "*ids"]:
    """Labels or domains as signed integers. Booleans become 0 and 1, and floats are refused."""
    if jnp.issubdtype(jnp.result_type(ids), jnp.inexact):
        raise TypeError(f"Labels, domains and tokens must be integers, not {jnp.result_type(ids)}.")
    return jnp.asarray(ids, int)


def in_range(ids: Int[ArrayLike, "*ids"], count: int) -> Bool[Array, "*ids"]:
    return (whole_numbers(ids) >= 0) & (whole_numbers(ids) < count)


def nan_unless(is_valid: Bool[ArrayLike, "*#shape"], values: Tree) -> Tree:
    """The values of a pytree where `is_valid`, and elsewhere NaN, as are their derivatives."""
    factor = jnp.where(is_valid, 1.0, jnp.nan)
    return jax.tree.map(lambda leaf: leaf * factor, values)


def varying_like(tree: Tree, *others: PyTree) -> Tree:
    """The same values, which `jax.shard_map` then lets differ by device wherever `others` do.

    A loop's start, and the operands of a hand-written derivative, must agree in that.
    """
    leaves = (leaf for leaf in jax.tree.leaves(others) if isinstance(leaf, jax.Array))
    zero: Any = sum(jnp.zeros_like(leaf, jnp.int8, ()) for leaf in leaves)
    return jax.tree.map(lambda leaf: leaf + jnp.asarray(zero, jnp.result_type(leaf)), tree)
