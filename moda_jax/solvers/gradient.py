"""Full-batch gradient training, for DR, GR and researchers' own heads."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from moda_jax.arrays import nan_unless, varying_like, whole_numbers, widened
from moda_jax.models.head import Head, Rows, is_reducible, reduced_logits
from moda_jax.models.linear import LinearFit
from moda_jax.shapes import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray
from moda_jax.solvers.logistic import checked_features, weighted_frequencies
from moda_jax.solvers.losses import cross_entropy
from moda_jax.sparse import SparseMatrix
from moda_jax.transforms import domain_means, dsnorm

LEARNING_RATE = 0.05


class _Masked(NamedTuple):
    """A sparse matrix whose columns are zero unless they are `kept`."""

    matrix: Any
    kept: Bool[Array, " features"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __matmul__(self, dense: Float[Array, "features *rest"]) -> Float[Array, "rows *rest"]:
        return self.matrix @ (dense * jnp.expand_dims(self.kept, range(1, dense.ndim)))


def reversal_strength(progress: Float[ArrayLike, ""]) -> Float[Array, ""]:
    """Ganin et al.'s ramp from 0 towards 1, as `progress` goes from 0 to 1."""
    return jnp.tanh(5 * progress)


@partial(jax.jit, static_argnames=("head", "use_dsnorm", "steps"))
def fit_head(
    key: PRNGKeyArray,
    head: Head,
    features: Float[Array, "rows features"] | SparseMatrix,
    labels: Int[Array, " rows"],
    domains: Int[Array, " rows"],
    *,
    l1: Float[ArrayLike, "*#features"] = 0.0,
    l2: Float[ArrayLike, "*#features"] = 0.0,
    row_weights: Float[Array, " rows"] | None = None,
    use_dsnorm: bool = False,
    frequencies: Float[Array, "domains classes"] | None = None,
    steps: int = 300,
    learning_rate: Float[ArrayLike, ""] = LEARNING_RATE,
    reversal: Float[ArrayLike, ""] | None = None,
) -> LinearFit:
    """Train a head by full-batch Adam, on the objective of `fit_logistic` plus its extra loss.

    The result holds one problem. A row of weight zero is scored as a bundle would score it: with
    untransformed features, and without DR's network if its domain has no training rows. A fixed
    schedule has no stopping test, so `converged` says only that training stayed finite. The
    result is NaN if the head's logits do not follow from its weights, its intercept and its kind.

    Args:
        key: Draws the first parameters, and feeds the head's `dropout` stream.
        head: A `Head`, or a subclass with a technique of your own.
        features, labels, domains, row_weights, use_dsnorm, frequencies: As for `fit_logistic`.
        l1, l2: As for `fit_logistic`, but a vector holds a penalty for each feature.
        steps: The number of steps.
        learning_rate: At the start. It falls to zero along a cosine.
        reversal: GR's strength at every step. By default it ramps up from 0 to 1.

    >>> features, labels = jnp.array([[0.0], [1.0], [2.0], [3.0]]), jnp.array([0, 0, 1, 1])
    >>> fit = fit_head(jax.random.key(0), Head(2, 2, "dr"), features, labels, jnp.arange(4) % 2)
    >>> fit.logits[..., 0].argmax(1).tolist()
    [0, 0, 1, 1]
    """
    features = checked_features(features, labels)
    labels, domains = whole_numbers(labels), whole_numbers(domains)
    row_weights = jnp.ones(len(labels)) if row_weights is None else widened(row_weights)
    row_weights = row_weights.reshape(len(labels))
    shares = (row_weights / row_weights.sum())[:, None]
    if frequencies is None:
        sizes = (labels, head.num_classes, domains, head.num_domains)
        frequencies = weighted_frequencies(*sizes, row_weights)
    l1, l2 = (nan_unless(p >= 0, p) for p in (jnp.reshape(l1, (-1, 1)), jnp.reshape(l2, (-1, 1))))
    kept = jnp.broadcast_to(~jnp.isinf(l2), (features.shape[1], 1))
    # With two classes, `fit_logistic` penalises the log-odds, which is twice either column.
    l2 = jnp.where(kept, l2, 0) * (2 if head.num_classes == 2 else 1)
    given: Any = features
    if use_dsnorm:
        given = dsnorm(given, domain_means(given, domains, head.num_domains), domains)
    given = given * kept.T if isinstance(given, jax.Array) else _Masked(given, kept[:, 0])
    inputs = Rows(given, labels, domains, shares[:, 0]), frequencies

    def objectives(params: Any, step: ArrayLike) -> tuple[Array, Array]:
        strength = reversal_strength(step / steps) if reversal is None else reversal
        rngs = {"dropout": jax.random.fold_in(key, step)}
        variables = constants | params
        found: Any = head.apply(variables, *inputs, strength, method="training_step", rngs=rngs)
        output, extra = found
        objective = cross_entropy(output.logits[..., None], labels, shares)[0] + extra
        objective += (l1 * abs(output.weights) + l2 * output.weights**2 / 2).sum()
        adversary = 0.0
        if output.domain_logits is not None and head.num_domains > 1:
            adversary = cross_entropy(output.domain_logits[..., None], domains, shares)[0]
        return objective + adversary, objective

    schedule = optax.cosine_decay_schedule(1.0, steps)
    # `eps_root` keeps derivatives through the training finite where a gradient is zero.
    optimiser = optax.adam(lambda count: learning_rate * schedule(count), eps_root=1e-24)

    def step(state: tuple[Any, Any], number: Array) -> tuple[tuple[Any, Any], None]:
        params, optimiser_state = state
        gradients, _ = jax.grad(objectives, has_aux=True)(params, number)
        updates, optimiser_state = optimiser.update(gradients, optimiser_state)
        return (optax.apply_updates(params, updates), optimiser_state), None

    constants = dict(head.init(key, *inputs, method="training_step"))
    params = {"params": optax.tree.cast(constants.pop("params"), jnp.result_type(float))}
    start = varying_like(
        (params, optimiser.init(params)), key, inputs, l1, l2, learning_rate, reversal
    )
    (params, _), _ = jax.lax.scan(step, start, jnp.arange(steps))
    objective = objectives(params, steps)[1]

    output: Any = head.apply(constants | params, given, domains, frequencies)
    scoring = head.kind, output, given, domains, jnp.asarray(frequencies)
    is_seen = jax.ops.segment_sum(row_weights, domains, head.num_domains)[domains] > 0
    logits = jnp.where(is_seen[:, None], output.logits, reduced_logits(*scoring))
    found = output.weights * kept, output.intercept, logits, objective
    found = nan_unless(is_reducible(*scoring), found)
    fit = (*found, steps, jnp.isfinite(found[-1]))
    return LinearFit(*(jnp.asarray(part)[..., None] for part in fit))
