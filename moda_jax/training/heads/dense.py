"""Heads on the features of a network that stays as it is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from moda_jax.instruments.heads import Heads
from moda_jax.instruments.networks.network import Network
from moda_jax.shapes import Bool, Float
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.heads.blocks import one_matrix
from moda_jax.training.heads.fitting import Fitter
from moda_jax.training.heads.settings import Setting, Tuning
from moda_jax.training.heads.tuning import Job, Tuned, fit_on_all, tune_and_fit
from moda_jax.training.options import Options

_TUNING = Tuning(tuple(Setting(l2=l2) for l2 in (8.0, 2.0, 0.5, 0.12, 0.03, 0.008)))


class DenseFit(NamedTuple):
    """Heads on `(features - mean) @ to_axes`, the features' principal axes.

    A ridge does not change under rotation, and on those axes the solver needs few steps.
    """

    tuned: Tuned
    mean: Float[np.ndarray, " width"]
    to_axes: Float[np.ndarray, "width width"]

    @staticmethod
    def tuned_on(
        sample: Corpus, features: Float[np.ndarray, "rows width"], options: Options
    ) -> DenseFit:
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T)))
        to_axes = (axes / (max(variances.sum(), 0) or 1) ** 0.5).astype(np.float32)
        mean = features.mean(0, dtype=float).astype(np.float32)
        fitter = Fitter(sample, (features - mean) @ to_axes)
        return DenseFit(tune_and_fit(fitter, _TUNING, [Job.of(sample, options)])[0], mean, to_axes)

    def on_all(self, corpus: Corpus, network: Network, seed: int) -> DenseFit:
        """The same setting, fitted to the whole of a corpus that it was tuned on a sample of."""
        blocks = features_of(corpus, network)
        mean = np.asarray(
            sum(b.sum(0, dtype=float) for b in blocks) / len(corpus.labels), np.float32
        )
        for number, block in enumerate(blocks):
            blocks[number] = (block - mean) @ self.to_axes
        tuned = fit_on_all(Fitter(corpus, one_matrix(blocks)), _TUNING, self.tuned, seed)
        blocks.clear()  # JAX's caches would keep them.
        return DenseFit(tuned, mean, self.to_axes)

    def heads(self, corpus: Corpus) -> Heads:
        weights, intercepts, anchor = self.tuned.heads(corpus, np.zeros_like(self.mean))
        weights = np.tensordot(self.to_axes, weights, 1)
        return Heads(weights, intercepts - np.tensordot(self.mean, weights, 1), anchor)

    @property
    def chosen(self) -> str:
        return f"L2 penalty {self.tuned.setting.l2:g}"


def features_of(corpus: Corpus, network: Network) -> list[Float[np.ndarray, "rows width"]]:
    return [network.features(batch).values for batch in network.batches(corpus.texts)]


def rows_to_tune_on(corpus: Corpus, network: Network, seed: int) -> Bool[np.ndarray, " rows"]:
    return corpus.tuning_rows(seed, row_bytes=4 * network.width)


def train_dense_heads(
    corpus: Corpus, network: Network, options: Options
) -> tuple[Heads, TrainingFacts]:
    rows = rows_to_tune_on(corpus, network, options.seed)
    sample = corpus.only(rows)
    fit = DenseFit.tuned_on(sample, np.concatenate(features_of(sample, network)), options)
    fit = fit if rows.all() else fit.on_all(corpus, network, options.seed)
    return fit.heads(corpus), fit.tuned.facts(corpus, rows, options, fit.chosen)
