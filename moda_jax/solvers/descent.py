"""AdamW steps that train a network and its head together."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import optax

from moda_jax.shapes import Array, ArrayLike, Float, Int, PyTree

# AdamW less its learning rate, which differs by parameter. Only matrices decay.
_DIRECTION = optax.chain(
    optax.clip_by_global_norm(1.0),
    optax.scale_by_adam(),
    optax.add_decayed_weights(0.01, mask=partial(jax.tree.map, lambda value: value.ndim > 1)),
)


class State(NamedTuple):
    params: PyTree
    moments: optax.OptState


def start(params: PyTree) -> State:
    return State(params, _DIRECTION.init(params))


def descend(
    loss: Callable[[PyTree, Any, Array], Float[Array, ""]],
    state: State,
    batches: PyTree,
    progress: Float[Array, " steps"],
    count: Int[ArrayLike, ""],
    rates: Callable[[Array], PyTree],
) -> State:
    """Take the first `count` steps, each on the sum of `loss(params, part, progress)` over parts.

    `batches` starts with axes of steps and parts. `rates(progress)` gives each parameter's
    learning rate. Several steps share a call because a CPU gets fresh memory for every call,
    which is slow.
    """

    def step(number: Array, state: State) -> State:
        parts = jax.tree.map(lambda values: values[number], batches)

        def gradient(part: Array | int) -> PyTree:
            batch = jax.tree.map(lambda values: values[part], parts)
            return jax.grad(loss)(state.params, batch, progress[number])

        if (part_count := len(jax.tree.leaves(parts)[0])) == 1:
            total = gradient(0)
        else:
            total = jax.lax.fori_loop(
                0,
                part_count,
                lambda part, total: optax.tree.add(total, gradient(part)),
                optax.tree.zeros_like(state.params),
            )
        directions, moments = _DIRECTION.update(total, state.moments, state.params)
        changes = optax.tree.mul(directions, rates(progress[number]))
        return State(optax.tree.sub(state.params, changes), moments)

    return jax.lax.fori_loop(0, count, step, state)
