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
from moda_jax.runtime import devices
from moda_jax.runtime.grid import map_batches
from moda_jax.runtime.progress import track
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Array, Float
from moda_jax.solvers.logistic import fit_logistic
from moda_jax.sparse import SparseMatrix
from moda_jax.training.corpus import Corpus
from moda_jax.training.heads.blocks import BlockMatrix
from moda_jax.training.heads.settings import Setting, Technique
from moda_jax.training.splits import Split
from moda_jax.transforms import smoothed_shares

# Columns in one sparse product. Fewer waste the vector unit, and more fall out of the cache.
_COLUMNS_ON_CPU = 16
# An accelerator takes as many as fit. The solver holds about this many arrays with each column.
_ARRAYS_PER_COLUMN, _MOST_COLUMNS = 12, 1024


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
        # A held-out domain gets its true frequencies, as a consumer's labels would nearly give.
        frequencies = smoothed_shares(corpus.label_counts()).astype(np.float32)
        shared, local = (matrix, corpus.targets, corpus.domains, frequencies), jax.local_devices()
        self._shared = devices.spread(shared, local[:1] if self._on_host else local, None)
        self._widths: dict[Technique | None, int] = {}
        self._sizes = len(corpus.classes), len(corpus.domain_names)
        self._ridge_factors = ridge_factors or (lambda _: np.ones(matrix.shape[1]))
        self._checkpoints = checkpoints

    def fit(
        self, problems: Sequence[Problem], tolerance: float, description: str
    ) -> Iterator[LinearFit]:
        """Yield each problem's fit, in order, without the problem axis."""
        return track(self._fits(problems, tolerance), description, len(problems))

    def _fits(self, problems: Sequence[Problem], tolerance: float) -> Iterator[LinearFit]:
        for technique, run in groupby(
            problems, lambda p: None if p.technique.convex else p.technique
        ):
            waiting = list(run)
            # The first fits settle the width, so that later ones share their compilation.
            width = self._widths.setdefault(technique, self._width(technique, len(waiting)))
            batches = [waiting[start : start + width] for start in range(0, len(waiting), width)]
            # The next batch is prepared on a thread, while the devices work on this one.
            arguments = ordered_map(partial(self._arguments, width, tolerance), batches, 1)
            solver = _solver_for(technique, *self._sizes, any(each.setting.l1 for each in waiting))
            if self._on_host:  # Devices would only queue for the host's products.
                compiled = jax.jit(solver, compiler_options=devices.SOLVER_OPTIONS)
                fits = (jax.device_get(compiled(self._shared, each)) for each in arguments)
            else:
                fits = map_batches(solver, self._shared, arguments, self._checkpoints)
            for batch, fit in zip(batches, fits, strict=True):
                yield from (LinearFit(*(a[..., i] for a in fit)) for i in range(len(batch)))

    def _width(self, technique: Technique | None, problems: int) -> int:
        """The problems in one device's batch. `technique` is `None` for the convex ones."""
        matrix, classes = self._shared[0], self._sizes[0]
        if self._on_host:
            return 1
        columns = 1 if classes == 2 else classes
        if devices.on_cpu():
            return 1 if technique else -(-_COLUMNS_ON_CPU // columns)
        columns = max(columns, technique.module(*self._sizes).hidden) if technique else columns
        values = _ARRAYS_PER_COLUMN * sum(matrix.shape)
        if isinstance(matrix, SparseMatrix):
            values += len(matrix.by_row.rows) + len(matrix.by_column.rows)
        most = max(min(devices.spare_bytes() // (4 * values), _MOST_COLUMNS) // columns, 1)
        turns = -(-problems // (most * jax.device_count()))
        return -(-problems // (turns * jax.device_count()))

    def _arguments(self, width: int, tolerance: float, batch: list[Problem]) -> dict[str, Any]:
        # A problem that only fills the batch has converged from the start.
        tolerances = np.where(np.arange(width) < len(batch), tolerance, np.inf)
        batch = batch + batch[-1:] * (width - len(batch))
        ridges = [_ridge_of(problem, self._ridge_factors(problem)) for problem in batch]
        return {
            "l1": np.array([problem.setting.l1 for problem in batch], np.float32),
            "l2": np.stack(ridges, 1),
            "row_weights": np.stack([problem.split.train for problem in batch], 1),
            "use_dsnorm": np.array([problem.technique.dsnorm for problem in batch]),
            "use_dsbias": np.array([problem.technique.head == "dsbias" for problem in batch]),
            "tolerance": tolerances.astype(np.float32),
            "seed": np.array([0 if p.technique.convex else p.seed for p in batch], np.uint32),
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
        options |= {"domains": shared[2], "num_domains": domains, "frequencies": shared[3]}
        return fit_logistic(*shared[:2], classes, **options)

    def by_adam(shared: Any, batch: dict[str, Any]) -> LinearFit:
        # Flax and Optax are slow to import, and the convex techniques need neither.
        from moda_jax.solvers.gradient import LEARNING_RATE, fit_head

        def one(seed: Array, l1: Array, l2: Array, rows: Array) -> LinearFit:
            assert technique is not None
            return fit_head(
                jax.random.key(seed),
                technique.module(classes, domains),
                *shared[:3],
                l1=l1,
                l2=l2,
                row_weights=rows.astype(float),
                use_dsnorm=technique.dsnorm,
                frequencies=shared[3],
                learning_rate=technique.learning_rate or LEARNING_RATE,
                reversal=technique.reversal,
            )

        inputs = [batch[name] for name in ("seed", "l1", "l2", "row_weights")]
        if len(batch["seed"]) == 1:
            return one(*(each[..., 0] for each in inputs))
        return jax.tree.map(lambda part: part[..., 0, :], jax.vmap(one, -1, -1)(*inputs))

    return convex if technique is None else by_adam
