"""An accelerated proximal-gradient solver for many linear models at once.

It minimises, for each problem on the last axis of every array,

    loss(offset + linear(params)) + sum(l1 * |params|) + sum(l2 * params**2) / 2

by FISTA (Beck and Teboulle 2009) with gradient restarts (O'Donoghue and Candes 2015).
Steps are scaled by each parameter's `curvature`, and their length follows the curvature
met on the way. Since `linear` is linear, the outputs at the extrapolated point come free,
and a step costs one product and one transposed product.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from moda_jax.arrays import nan_unless, varying_like
from moda_jax.shapes import Array, ArrayLike, Bool, Float, Int

Params = TypeVar("Params")

_STEP_GROWTH = 1.15
# A step is undone when it met this much more curvature than it allowed for.
_OVERSHOOT = 1.5
_LARGEST_RISE, _RISE_IN_TOLERANCES = 0.01, 100


class Solution(NamedTuple, Generic[Params]):
    """The minimiser, its outputs and its objective, and how the solver fared, for each problem."""

    params: Params
    outputs: Float[Array, "*outputs problems"]
    objective: Float[Array, " problems"]
    steps: Int[Array, " problems"]
    converged: Bool[Array, " problems"]


class _State(NamedTuple, Generic[Params]):
    params: Params
    previous_params: Params
    outputs: Float[Array, "*outputs problems"]
    previous_outputs: Float[Array, "*outputs problems"]
    streak: Float[Array, " problems"]  # Steps since the momentum was last reset.
    stiffness: Float[Array, " problems"]  # The inverse of the step length.
    steps: Int[Array, " problems"]
    converged: Bool[Array, " problems"]


def minimise(
    linear: Callable[[Params], Float[Array, "*outputs problems"]],
    loss: Callable[[Float[Array, "*outputs problems"]], Float[Array, " problems"]],
    zeros: Params,
    offset: Float[Array, "*outputs problems"],
    *,
    curvature: Params,
    l1: Params,
    l2: Params,
    tolerance: Float[ArrayLike, ""],
    max_steps: Int[ArrayLike, ""],
    stiff: Any = None,
) -> Solution[Params]:
    """Minimise `loss(offset + linear(params))` plus penalties, for every problem at once.

    `curvature`, `l1`, `l2` and `stiff` are pytrees like the parameters, and broadcast against
    them. A problem with NaN in its data or a negative penalty gets NaN. There is no reverse mode.

    Args:
        linear: A linear function from the parameters to the outputs.
        loss: A smooth convex function of the outputs, with one value for each problem.
        zeros: Where the parameters start: a pytree of zeros, with problems on every last axis.
        offset: The outputs there.
        curvature: A guess at the diagonal of the loss's Hessian, up to a factor that the solver
            learns. A poor guess costs steps, not accuracy.
        l1: The penalty on each parameter's absolute value.
        l2: The penalty on half of its square. An infinite one holds it at zero.
        tolerance: A problem has converged, and then stands still, once a step promises to lower
            its objective by less.
        max_steps: The most steps.
        stiff: Adds `stiff @ stiff.T` to that guess, along the first axis of each leaf where it is
            not `None`.

    >>> loss, zeros = lambda outputs: (outputs - 3)[0] ** 2 / 2, jnp.zeros((1, 2))
    >>> options = {"curvature": 1.0, "l2": 0.0, "tolerance": 1e-9, "max_steps": 99}
    >>> fit = minimise(lambda x: x, loss, zeros, zeros, l1=jnp.array([1.0, 4.0]), **options)
    >>> fit.params.round(2).tolist()
    [[2.0, 0.0]]
    """
    zeros, offset = jax.tree.map(lambda each: each.astype(float), (zeros, offset))
    # XLA drops this first evaluation. It only tells `shard_map` what the loop depends on.
    inputs = loss(offset + linear(zeros)), curvature, l1, l2, stiff, tolerance, max_steps
    zeros, offset = varying_like((zeros, offset), inputs)
    _, transposed = jax.vjp(linear, zeros)
    l1, l2 = jax.tree.map(lambda each: nan_unless(each >= 0, each), (l1, l2))
    l1 = jax.tree.map(lambda l1, l2: jnp.where(jnp.isinf(l2), jnp.inf, l1), l1, l2)
    l2 = jax.tree.map(lambda l2: jnp.where(jnp.isinf(l2), 0, l2), l2)
    has_stiff = bool(jax.tree.leaves(stiff))
    stiff = stiff if has_stiff else jax.tree.map(lambda _: None, zeros)
    metric = jax.tree.map(jnp.add, curvature, l2)

    slope_at = jax.grad(lambda outputs: loss(outputs).sum())

    def objective(params: Params, outputs: Array) -> Float[Array, " problems"]:
        return loss(outputs) + _total(_penalty, params, l1, l2)

    def step(state: _State[Params]) -> _State[Params]:
        momentum = state.streak / (state.streak + 3)
        ahead, outputs_ahead = jax.tree.map(
            lambda now, before: now + momentum * (now - before),
            (state.params, state.outputs),
            (state.previous_params, state.previous_outputs),
        )
        slope = slope_at(outputs_ahead)

        gradient = transposed(slope)[0]
        params = jax.tree.map(
            partial(_proximal_step, state.stiffness), ahead, gradient, metric, l1, l2, stiff
        )
        outputs = offset + linear(params)

        length = _total(lambda new, at, scale: scale * (new - at) ** 2, params, ahead, metric)
        bend = _total(jnp.multiply, outputs - outputs_ahead, slope_at(outputs) - slope)
        bend += _total(lambda new, at, l2: l2 * (new - at) ** 2, params, ahead, l2)
        foreseen = _total(
            lambda new, at, stiff: (
                0 * at[:1] if stiff is None else (stiff * (new - at)).sum(0) ** 2
            ),
            *(params, ahead, stiff),
        )
        met = (bend - foreseen) / jnp.maximum(length, 1e-30)
        uphill = _total(
            lambda new, at, old, scale: scale * (at - new) * (new - old),
            *(params, ahead, state.params, metric),
        )

        running = ~state.converged
        accepted = running & (met <= _OVERSHOOT * state.stiffness)
        if has_stiff:
            # A generous `stiff` can hide an overshoot from `met`. By convexity, the objective
            # rises by at most `bend - gain`, and a short step that bends this little lowers it.
            gain = -_total(_first_order_change, params, ahead, gradient, l1, l2)
            accepted &= bend <= jnp.minimum(_OVERSHOOT * gain, gain + _LARGEST_RISE)
            # Momentum can feed such rises for ever, in a cycle that `uphill` does not see. The
            # objective is slow to compute, so it is checked only where it may have risen by much.
            is_suspect = accepted & (uphill <= 0) & (bend - gain > _RISE_IN_TOLERANCES * tolerance)
            rise = jax.lax.cond(
                is_suspect.any(),
                lambda: objective(params, outputs) - objective(state.params, state.outputs),
                lambda: jnp.zeros_like(bend),
            )
            uphill = jnp.maximum(uphill, is_suspect * rise)
        stiffness = state.stiffness * jnp.where(accepted, 1 / _STEP_GROWTH, _OVERSHOOT)
        moved = jax.tree.map(
            lambda new, old: jnp.where(accepted, new, old),
            (params, state.params, outputs, state.outputs),
            state[:4],
        )
        return _State(
            *moved,
            streak=jnp.where(accepted, jnp.where(uphill > 0, 0, state.streak + 1), state.streak),
            stiffness=jnp.where(running, jnp.maximum(stiffness, 1.1 * met), state.stiffness),
            steps=state.steps + running,
            converged=state.converged
            | (jnp.maximum(state.stiffness, met) * length + foreseen <= tolerance),
        )

    ones = jnp.ones_like(offset, shape=offset.shape[-1:])
    start = _State(zeros, zeros, offset, offset, 0 * ones, 3 * ones, 0 * ones.astype(int), ones < 0)

    def goes_on(state: _State[Params]) -> Array:
        return jnp.any(~state.converged & (state.steps < max_steps) & ~jnp.isnan(state.stiffness))

    end = jax.lax.while_loop(goes_on, step, start)
    # No step is accepted on NaN, so the parameters would pass for a fit of all zeros.
    found = nan_unless(
        ~jnp.isnan(end.stiffness), (end.params, end.outputs, objective(end.params, end.outputs))
    )
    return Solution(*found, end.steps, end.converged)


def _proximal_step(
    stiffness: Array,
    at: Array,
    gradient: Array,
    metric: Array,
    l1: Array,
    l2: Array,
    stiff: Array | None,
) -> Array:
    """Minimise the penalty plus a quadratic of Hessian `stiffness * metric + stiff @ stiff.T`.

    The rank-one part leaves one unknown, the step's length along `stiff` (Becker and
    Fadili 2012). That length is zero at the optimum, so one step of Newton's method is enough.
    """
    scale = stiffness * metric
    pull = (scale - l2) * at - gradient

    def shrunk(pull: Array) -> Array:
        return (pull - jnp.clip(pull, -l1, l1)) / scale

    if stiff is None:
        return shrunk(pull)
    plain = shrunk(pull)
    slope = 1 + jnp.where(plain == 0, 0, stiff**2 / scale).sum(0)
    return shrunk(pull - stiff * (stiff * (plain - at)).sum(0) / slope)


def _penalty(at: Array, l1: Array, l2: Array) -> Array:
    return jnp.where(at == 0, 0, l1 * abs(at) + l2 * at**2 / 2)


def _first_order_change(new: Array, at: Array, gradient: Array, l1: Array, l2: Array) -> Array:
    return (gradient + l2 * at) * (new - at) + jnp.where(new == at, 0, l1 * (abs(new) - abs(at)))


def _total(function: Callable[..., Array], *trees: object) -> Float[Array, " problems"]:
    """Map over pytrees and sum everything but the problem axis."""
    leaves = jax.tree.leaves(jax.tree.map(function, *trees))
    return sum((leaf.reshape(-1, leaf.shape[-1]).sum(0) for leaf in leaves), start=jnp.zeros(()))
