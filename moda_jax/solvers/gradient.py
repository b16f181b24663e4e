"""Full-batch gradient training, for the heads that are not convex."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import optax

from moda_jax.models.linear import LinearFit
from moda_jax.shapes import Array, ArrayLike, Float, Int, PRNGKeyArray
from moda_jax.solvers.losses import cross_entropy
from moda_jax.transforms import domain_means, dsnorm, label_frequencies

if TYPE_CHECKING:
    from moda_jax.models.head import Head, HeadOutput
    from moda_jax.sparse import SparseMatrix


def reversal_strength(progress: Float[ArrayLike, ""]) -> Float[Array, ""]:
    """Ganin et al.'s ramp from 0 towards 1, as `progress` goes from 0 to 1."""
    return jnp.tanh(5 * progress)


@partial(jax.jit, static_argnames=("head", "use_dsnorm", "steps", "learning_rate"))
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
    steps: int = 300,
    learning_rate: float = 0.05,
) -> LinearFit:
    """Train a head by Adam with a cosine schedule, on the objective of `fit_logistic`.

    The result holds one problem. Its logits leave out what DR learned about a domain
    without training rows. A fixed schedule has no stopping test: `converged` says only
    that training stayed finite.
    """
    row_weights = jnp.ones(len(labels)) if row_weights is None else row_weights
    shares = (row_weights / row_weights.sum())[:, None]
    frequencies = label_frequencies(
        labels, head.num_classes, domains, head.num_domains, weights=row_weights
    )
    l1, l2 = (jnp.reshape(penalty, (-1, 1)) for penalty in (l1, l2))
    kept = jnp.isfinite(l2)
    # With two classes, `fit_logistic` penalises the log-odds, which is twice either column.
    l2 = jnp.where(kept, l2, 0) * (2 if head.num_classes == 2 else 1)
    inputs = features
    if use_dsnorm:
        inputs = dsnorm(features, domain_means(features, domains, head.num_domains), domains)

    def objectives(params: Any, progress: Array) -> tuple[Array, tuple[Array, HeadOutput]]:
        output: Any = head.apply(params, inputs, domains, frequencies, reversal_strength(progress))
        objective = cross_entropy(output.logits[..., None], labels, shares)[0]
        objective += (l1 * abs(output.weights) + l2 * output.weights**2 / 2).sum()
        adversary = 0.0
        if output.domain_logits is not None and head.num_domains > 1:
            adversary = cross_entropy(output.domain_logits[..., None], domains, shares)[0]
        return objective + adversary, (objective, output)

    optimiser = optax.adam(optax.cosine_decay_schedule(learning_rate, steps))

    def step(state: tuple[Any, Any], progress: Array) -> tuple[tuple[Any, Any], None]:
        params, optimiser_state = state
        gradients, _ = jax.grad(objectives, has_aux=True)(params, progress)
        per_feature = "shared" if head.kind == "gr" else "weights"
        gradients["params"][per_feature] *= kept
        updates, optimiser_state = optimiser.update(gradients, optimiser_state)
        return (optax.apply_updates(params, updates), optimiser_state), None

    params = head.init(key, inputs, domains, frequencies)
    (params, _), _ = jax.lax.scan(step, (params, optimiser.init(params)), jnp.arange(steps) / steps)
    _, (objective, output) = objectives(params, jnp.ones(()))

    seen = jax.ops.segment_sum(row_weights, domains, head.num_domains)[domains] > 0
    logits = jnp.where(seen[:, None], output.logits, inputs @ output.weights + output.intercept)
    fit = (output.weights, output.intercept, logits, objective, steps, jnp.isfinite(objective))
    return LinearFit(*(jnp.asarray(part)[..., None] for part in fit))
