"""Fitting heads on a large corpus, with the setting that was tuned on a sample of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from moda_jax.models.linear import LinearFit
from moda_jax.runtime.devices import SOLVER_OPTIONS
from moda_jax.runtime.progress import say
from moda_jax.training.corpus import Corpus
from moda_jax.training.heads.blocks import BlockMatrix
from moda_jax.training.heads.fitting import Problem, batch_arguments, ridge_of, solver_for
from moda_jax.training.heads.tuning import Tuned
from moda_jax.training.splits import Split

if TYPE_CHECKING:
    from jaxtyping import Float


def fit_on_all(
    corpus: Corpus,
    blocks: list[Any],
    ridge_factors: Float[np.ndarray, " features"],
    tuned: Tuned,
    tolerance: float,
    seed: int,
) -> Tuned:
    """Replace the sample's final fits. This empties `blocks`, which JAX's caches would keep."""
    say(f"Training on all {len(corpus.labels):,} rows...")
    whole, fits = Split.whole(len(corpus.labels)), []
    shared = (BlockMatrix(blocks), corpus.labels, corpus.domains)
    for head in tuned.technique.heads:
        problem = Problem(head, tuned.setting, whole, seed)
        sizes = len(corpus.classes), len(corpus.domain_names)
        solver = solver_for(None if head.convex else head, *sizes, bool(tuned.setting.l1))
        arguments = batch_arguments([problem], [ridge_of(problem, ridge_factors)], tolerance)
        fit = jax.device_get(jax.jit(solver, compiler_options=SOLVER_OPTIONS)(shared, arguments))
        fits.append(LinearFit(*(part[..., 0] for part in fit._replace(logits=np.zeros(1)))))
    blocks.clear()
    return tuned._replace(fits=fits)
