"""Heads on the features of a network that stays as it is."""

import numpy as np

from moda_jax.instruments.heads import Heads
from moda_jax.instruments.networks.network import Network
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.heads.blocks import one_matrix
from moda_jax.training.heads.fitting import Fitter
from moda_jax.training.heads.settings import Setting, Tuning
from moda_jax.training.heads.tuning import Job, fit_on_all, tune_and_fit
from moda_jax.training.options import Options

_TUNING = Tuning(tuple(Setting(l2=l2) for l2 in (8.0, 2.0, 0.5, 0.12, 0.03, 0.008)))


def train_dense_heads(
    corpus: Corpus, network: Network, options: Options
) -> tuple[Heads, TrainingFacts]:
    blocks = [network.features(batch).values for batch in network.batches(corpus.texts)]
    rows = corpus.tuning_rows(options.seed, row_bytes=4 * network.width)
    chosen = np.split(rows, np.cumsum([len(block) for block in blocks])[:-1])
    features = np.concatenate([block[each] for block, each in zip(blocks, chosen, strict=True)])

    # A ridge does not change under rotation, and on principal axes the solver needs few steps.
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T)))
    to_axes = (axes / (max(variances.sum(), 0) or 1) ** 0.5).astype(np.float32)
    mean = sum(block.sum(0, dtype=float) for block in blocks) / len(rows)
    mean = np.asarray(mean, np.float32)

    sample = corpus.only(rows)
    fitter = Fitter(sample, (features - mean) @ to_axes)
    [tuned] = tune_and_fit(fitter, _TUNING, [Job.of(sample, options)])
    if not rows.all():
        for number, block in enumerate(blocks):
            blocks[number] = (block - mean) @ to_axes
        tuned = fit_on_all(Fitter(corpus, one_matrix(blocks)), _TUNING, tuned, options.seed)
        blocks.clear()  # JAX's caches would keep them.
    weights, intercepts, anchor = tuned.heads(corpus, np.zeros_like(mean))
    weights = np.tensordot(to_axes, weights, 1)
    heads = Heads(weights, intercepts - np.tensordot(mean, weights, 1), anchor)
    return heads, tuned.facts(corpus, rows, options, f"L2 penalty {tuned.setting.l2:g}")
