"""Fitting a list of linear heads, in batches that share one compilation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from moda_jax.instruments.linear.evidence import presence_of, term_evidence
from moda_jax.models.linear import HeadKind, LinearFit
from moda_jax.runtime.progress import track
from moda_jax.solvers.logistic import fit_logistic
from moda_jax.sparse import SparseMatrix
from moda_jax.text.vocabulary import PAIR

if TYPE_CHECKING:
    from jaxtyping import Float, Int
    from scipy.sparse import csr_array

    from moda_jax.instruments.linear.recipes import Setting
    from moda_jax.instruments.validation import Corpus, Split

# Columns in one sparse product. Fewer waste the vector unit, and more fall out of the cache.
_COLUMNS_PER_BATCH = 16


class Technique(NamedTuple):
    head: HeadKind
    dsnorm: bool

    @property
    def convex(self) -> bool:
        return self.head in ("dsbias", "intercept")

    @property
    def needs_target(self) -> bool:
        """Whether the head cannot score before it has met the target domain."""
        return self.dsnorm or self.head == "dsbias"


BASE = Technique("intercept", dsnorm=False)


class Problem(NamedTuple):
    technique: Technique
    setting: Setting
    split: Split


class Fitter:
    """Holds a corpus's features on the device."""

    def __init__(
        self, corpus: Corpus, features: csr_array, kinds: Int[np.ndarray, " terms"], seed: int
    ) -> None:
        self._corpus, self._seed = corpus, seed
        self._is_pair = kinds == PAIR
        self._matrix = jax.device_put(SparseMatrix.from_scipy(features))
        evidence = partial(term_evidence, presence_of(features), corpus)
        self._evidence = cache(lambda split: evidence(split.train))

    def fit(
        self, problems: Sequence[Problem], tolerance: float, description: str
    ) -> Iterator[LinearFit]:
        """Yield each problem's fit, in order, without the problem axis."""
        return track(self._fits(problems, tolerance), description, len(problems))

    def _fits(self, problems: Sequence[Problem], tolerance: float) -> Iterator[LinearFit]:
        classes = len(self._corpus.classes)
        for convex, run in groupby(problems, lambda problem: problem.technique.convex):
            width = -(-_COLUMNS_PER_BATCH // (1 if classes == 2 else classes)) if convex else 1
            waiting = list(run)
            for start in range(0, len(waiting), width):
                batch = waiting[start : start + width]
                padded = batch + batch[-1:] * (width - len(batch))
                fit = self._fit_convex(padded, tolerance) if convex else self._fit_head(batch[0])
                arrays = jax.device_get(fit)
                yield from (LinearFit(*(a[..., i] for a in arrays)) for i in range(len(batch)))

    def _fit_convex(self, batch: Sequence[Problem], tolerance: float) -> LinearFit:
        l1 = np.array([problem.setting.l1 for problem in batch], np.float32)
        return fit_logistic(
            self._matrix,
            self._corpus.labels,
            len(self._corpus.classes),
            l1=l1 if l1.any() else None,
            l2=np.stack([self._ridge(problem) for problem in batch], 1),
            row_weights=np.stack([problem.split.train for problem in batch], 1),
            domains=self._corpus.domains,
            num_domains=len(self._corpus.domain_names),
            use_dsnorm=np.array([problem.technique.dsnorm for problem in batch]),
            use_dsbias=np.array([problem.technique.head == "dsbias" for problem in batch]),
            tolerance=tolerance,
        )

    def _fit_head(self, problem: Problem) -> LinearFit:
        # Flax and Optax are slow to import, and only DR and GR need them.
        from moda_jax.models.head import Head
        from moda_jax.solvers.gradient import fit_head

        corpus = self._corpus
        return fit_head(
            jax.random.key(self._seed),
            Head(len(corpus.classes), len(corpus.domain_names), problem.technique.head),
            self._matrix,
            corpus.labels,
            corpus.domains,
            l1=problem.setting.l1,
            l2=self._ridge(problem),
            row_weights=problem.split.train.astype(np.float32),
            use_dsnorm=problem.technique.dsnorm,
        )

    def _ridge(self, problem: Problem) -> Float[np.ndarray, " terms"]:
        setting = problem.setting
        ridge = np.full(len(self._is_pair), setting.l2 / problem.split.train.sum(), np.float32)
        if setting.by_evidence:
            ridge /= self._evidence(problem.split)
        return ridge if setting.pairs else np.where(self._is_pair, np.inf, ridge)
