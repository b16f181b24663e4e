"""Fitting a list of linear heads, in batches that share one compilation and spread over devices."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.sparse import issparse

from moda_jax.models.linear import LinearFit
from moda_jax.runtime.devices import SOLVER_OPTIONS
from moda_jax.runtime.grid import map_batches
from moda_jax.runtime.progress import track
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Float
from moda_jax.solvers.logistic import fit_logistic
from moda_jax.sparse import SparseMatrix
from moda_jax.training.corpus import Corpus
from moda_jax.training.heads.blocks import BlockMatrix
from moda_jax.training.heads.settings import Setting, Technique
from moda_jax.training.splits import Split

# Columns in one sparse product. Fewer waste the vector unit, and more fall out of the cache.
_COLUMNS_PER_BATCH = 16


class Problem(NamedTuple):
    """One head to fit, on the training rows of `split`."""

    technique: Technique
    setting: Setting
    split: Split
    seed: int = 0


class Fitter:
    """Fits heads to a corpus's features, which are dense, sparse or a `BlockMatrix`.

    `ridge_factors` weigh the ridge by feature. An infinite factor leaves a feature out.
    """

    def __init__(
        self,
        corpus: Corpus,
        features: Any,
        ridge_factors: Callable[[Problem], Float[np.ndarray, " features"]] | None = None,
        checkpoints: Path | None = None,
    ) -> None:
        matrix = SparseMatrix.from_scipy(features) if issparse(features) else features
        self.corpus, self._on_host = corpus, isinstance(matrix, BlockMatrix)
        self._shared = jax.device_put((matrix, corpus.labels, corpus.domains))
        self._sizes = len(corpus.classes), len(corpus.domain_names)
        self._ridge_factors = ridge_factors or (lambda _: np.ones(matrix.shape[1]))
        self._checkpoints = checkpoints

    def fit(
        self, problems: Sequence[Problem], tolerance: float, description: str
    ) -> Iterator[LinearFit]:
        """Yield each problem's fit, in order, without the problem axis."""
        return track(self._fits(problems, tolerance), description, len(problems))

    def _fits(self, problems: Sequence[Problem], tolerance: float) -> Iterator[LinearFit]:
        classes = self._sizes[0]
        columns = 1 if classes == 2 else classes
        for technique, run in groupby(
            problems, lambda p: None if p.technique.convex else p.technique
        ):
            width = 1 if technique or self._on_host else -(-_COLUMNS_PER_BATCH // columns)
            waiting = list(run)
            batches = [waiting[start : start + width] for start in range(0, len(waiting), width)]
            padded = (batch + batch[-1:] * (width - len(batch)) for batch in batches)
            # The next batch is prepared on a thread, while the devices work on this one.
            arguments = ordered_map(partial(self._arguments, tolerance=tolerance), padded, 1)
            solver = _solver_for(technique, *self._sizes, any(each.setting.l1 for each in waiting))
            if self._on_host:  # Devices would only queue for the host's products.
                compiled = jax.jit(solver, compiler_options=SOLVER_OPTIONS)
                fits = (jax.device_get(compiled(self._shared, each)) for each in arguments)
            else:
                fits = map_batches(solver, self._shared, arguments, self._checkpoints)
            for batch, fit in zip(batches, fits, strict=True):
                yield from (LinearFit(*(a[..., i] for a in fit)) for i in range(len(batch)))

    def _arguments(self, batch: Sequence[Problem], tolerance: float) -> dict[str, Any]:
        ridges = [_ridge_of(problem, self._ridge_factors(problem)) for problem in batch]
        return {
            "l1": np.array([problem.setting.l1 for problem in batch], np.float32),
            "l2": np.stack(ridges, 1),
            "row_weights": np.stack([problem.split.train for problem in batch], 1),
            "use_dsnorm": np.array([problem.technique.dsnorm for problem in batch]),
            "use_dsbias": np.array([problem.technique.head == "dsbias" for problem in batch]),
            "tolerance": np.float32(tolerance),
            "seed": np.uint32(0 if batch[0].technique.convex else batch[0].seed),
        }


def _ridge_of(
    problem: Problem, factors: Float[np.ndarray, " features"]
) -> Float[np.ndarray, " features"]:
    ridge = factors.astype(np.float32)
    ridge[np.isfinite(ridge)] *= problem.setting.l2 / problem.split.train.sum()
    return ridge


@cache
def _solver_for(
    technique: Technique | None, classes: int, domains: int, has_l1: bool
) -> Callable[[Any, dict[str, Any]], LinearFit]:
    """One program serves all the convex techniques, for which `technique` is `None`."""

    def convex(shared: Any, batch: dict[str, Any]) -> LinearFit:
        options = {name: value for name, value in batch.items() if name != "seed"}
        options["l1"] = batch["l1"] if has_l1 else None
        return fit_logistic(*shared[:2], classes, domains=shared[2], num_domains=domains, **options)

    def by_adam(shared: Any, batch: dict[str, Any]) -> LinearFit:
        # Flax and Optax are slow to import, and only DR and GR need them.
        from moda_jax.models.head import Head
        from moda_jax.solvers.gradient import fit_head

        assert technique is not None
        return fit_head(
            jax.random.key(batch["seed"]),
            Head(classes, domains, technique.head),
            *shared,
            l1=batch["l1"],
            l2=batch["l2"],
            row_weights=batch["row_weights"][:, 0].astype(float),
            use_dsnorm=technique.dsnorm,
        )

    return convex if technique is None else by_adam
