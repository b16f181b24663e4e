"""The convex refit, with its ridge chosen on the labels and that choice cross-fitted.

Candidates are fitted without each fold and, for up to 2,000 labels, each pair of folds. Pairs let a
fold's model weigh the candidates without seeing that fold. The adapter is the mean of the
folds' models. One fitted on all the labels would be shrunk less than they are, so their errors
would not be its errors, and the corrected shares would be biased.

With more labels, the other folds' out-of-fold losses weigh the candidates. A fold's own labels then
sway its blend, through those folds' fits, but only slightly. One pair shows their stability.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple, cast

import jax
import numpy as np
from scipy.sparse import csr_array, hstack

from moda_jax.adapting.cross_fitting import Folds
from moda_jax.adapting.method import Examples, Fitted, Method, Task
from moda_jax.instruments.base import Anchor, Matrix
from moda_jax.models.adapter import Adapter
from moda_jax.runtime.devices import SOLVER_OPTIONS
from moda_jax.shapes import Float
from moda_jax.solvers.refit import Ridges, fit_adapters
from moda_jax.sparse import SparseMatrix, padded_size
from moda_jax.stats.probabilities import log_losses, softmax

_FOLDS = 5
_MOST_ROWS_FOR_ALL_PAIRS = 2000
# Past this many rows times classes, a second compilation costs less than multiplying by zeros.
_MOST_LOGITS_FOR_ONE_SHAPE = 10_000
# Up to this many rows, the fit runs in the features' principal axes, one per row.
_MOST_ROWS_TO_ROTATE = 1024


class Candidate(NamedTuple):
    """Ridges on the scale, the bias, and the weights of features whose rows have length 1."""

    scale: float
    bias: float
    weights: float


SCALE_AND_BIAS = Candidate(1.0, 0.5, np.inf)
# From a model that is nearly right to one that the labels must overrule. These ridges and the
# temperature were set with `experiments.accuracy`.
_CANDIDATES = (
    Candidate(32.0, 8.0, np.inf),
    Candidate(16.0, 2.0, np.inf),
    Candidate(16.0, 4.0, 1.0),
    Candidate(8.0, 4.0, 0.2),
    Candidate(4.0, 1.0, 0.04),
)
_MARKER = 3.0  # Large, so that the ridge on its weight hardly counts.
# Held-out likelihoods are noisy, so the blend trusts them less than Bayes' rule would.
_TEMPERATURE = 2.0
# If a weaker ridge on the weights adds this much held-out loss, a still weaker one is not tried.
_HOPELESS = 40.0

_fit_adapters = jax.jit(fit_adapters, compiler_options=SOLVER_OPTIONS)


def fit_refit(task: Task, candidates: Sequence[Candidate], or_unadapted: bool = False) -> Fitted:
    """Blend the candidates, and the unadapted model if asked, by their out-of-fold likelihood."""
    examples, folds = task.examples, Folds(task, _FOLDS)
    rows, subsets = len(examples.labels), _Subsets(folds)
    training = np.stack([folds.without(*each) for each in subsets.left_out], 1)
    start, score_variance = _starting_point(examples, task.instrument.anchor, task.prior)
    # Measured on all features, or the few that few labels allow would be blown up.
    unscaled = cast(Matrix, examples.features)
    length = _typical_length(unscaled)
    # Rows that somebody chose have a class balance of their own. A marker feature takes it up.
    marker = _MARKER * ~examples.representative
    usable = unscaled[:, task.usable] / length
    is_large = examples.scores[:, 0].size > _MOST_LOGITS_FOR_ONE_SHAPE
    features, to_features = _conditioned(_with_column(usable, marker), is_large)

    padding = (0, features.shape[0] - rows)
    scores = np.pad(examples.scores, (padding, (0, 0), (0, 0)))
    labels = np.pad(examples.labels, padding)
    weights = np.pad(training * examples.weights[:, None], (padding, (0, 0))).astype(np.float32)
    adapters, logits, losses, converged = [], [], [], True
    for scale, bias, ridge in candidates:
        ridges = Ridges(*np.array([scale * score_variance, bias, ridge], np.float32))
        used = scores[:, 0, :0] if is_large and np.isinf(ridge) else features
        solution = jax.device_get(_fit_adapters(scores, used, labels, weights, start, ridges))
        unused = ((0, features.shape[1] - used.shape[1]), (0, 0), (0, 0))
        found = solution.params._replace(weights=np.pad(solution.params.weights, unused))
        adapters.append(jax.tree.map(lambda values: values[..., :_FOLDS], found))
        logits.append(solution.outputs[:rows])
        if marker.any():
            effect = to_features(found.weights.reshape(features.shape[1], -1))[-1]
            logits[-1] = logits[-1] - marker[:, None, None] * effect.reshape(-1, training.shape[1])
        converged &= bool(solution.converged[:_FOLDS].all())
        if np.isfinite(ridge):
            held_out = log_losses(subsets.out_of_fold(logits[-1]), examples.labels)
            losses.append(examples.table_weights @ held_out)
            if losses[-1] > min(losses) + _HOPELESS:
                break
    if or_unadapted:
        unadapted = jax.tree.map(np.zeros_like, adapters[0])
        unadapted.scale[0] = 1
        adapters.append(unadapted)
        logits.append(np.broadcast_to(examples.scores[:, 0, :, None], logits[0].shape))

    blends, out_of_fold, instability = _blended(np.stack(logits, -1), task, subsets)
    scale, bias, coefficients = jax.tree.map(
        lambda *parts: (np.stack(parts, -1) * blends / _FOLDS).sum((-2, -1)).astype(np.float32),
        *adapters,
    )
    all_weights = None
    if coefficients.any():
        all_weights = np.zeros(task.instrument.shape[::2], np.float32)
        all_weights[task.usable] = to_features(coefficients)[:-1] / length
    adapter = Adapter(scale, bias, all_weights)
    return Fitted(task.instrument, adapter, out_of_fold, instability, converged)


REFIT = Method(partial(fit_refit, candidates=_CANDIDATES), weighs_features=True)
AUTO = Method(partial(fit_refit, candidates=_CANDIDATES, or_unadapted=True), weighs_features=True)


class _Subsets:
    """The folds that each fit leaves out: every single one first, and then pairs."""

    def __init__(self, folds: Folds) -> None:
        self.folds, pairs = folds, [*combinations(range(_FOLDS), 2)]
        self.pairs = pairs if len(folds.of_row) <= _MOST_ROWS_FOR_ALL_PAIRS else pairs[:1]
        self.left_out = [*combinations(range(_FOLDS), 1), *self.pairs]

    def out_of_fold(
        self, logits: Float[np.ndarray, "rows classes subsets *rest"], also: int | None = None
    ) -> Float[np.ndarray, "rows classes *rest"]:
        """Each row's logits from the fit without its fold, and without `also` if there is one."""

        def fit_for(own: int) -> int:
            pair = (own, own) if also is None else (min(own, also), max(own, also))
            return self.left_out.index(pair) if pair in self.pairs else own

        return self.folds.out_of_fold(lambda own, rows: logits[rows, :, fit_for(own)])


def _blended(
    logits: Float[np.ndarray, "rows classes subsets candidates"], task: Task, subsets: _Subsets
) -> tuple[Float[np.ndarray, "folds candidates"], Float[np.ndarray, "rows classes"], float]:
    """Each fold's weights for the candidates, the out-of-fold logits, and their instability."""
    folds = subsets.folds

    def blend_without(fold: int) -> Float[np.ndarray, " candidates"]:
        judges = task.examples.table_weights * folds.without(fold)
        losses = judges @ log_losses(subsets.out_of_fold(logits, fold), task.examples.labels)
        return softmax(-losses[None] / _TEMPERATURE)[0]

    blends = np.stack([blend_without(fold) for fold in range(_FOLDS)])
    out_of_fold, *with_less = (
        np.einsum("nkc,nc->nk", subsets.out_of_fold(logits, also), blends[folds.of_row])
        for also in (None, *range(_FOLDS))
    )
    # Each pair gives the rows of two folds a second prediction.
    flipped = sum(folds.share_flipped(out_of_fold, each) for each in with_less)
    return blends, out_of_fold.astype(np.float32), flipped * _FOLDS / (2 * len(subsets.pairs))


def _typical_length(features: np.ndarray | csr_array) -> float:
    """The rows' root-mean-square distance from their mean. Ridges are stated for a length of 1."""
    rows = cast(tuple[int, int], features.shape)[0]
    mean = features.sum(0, dtype=float) / rows
    return max(float((features**2).sum(dtype=float) / rows - mean @ mean), 1e-6) ** 0.5


def _starting_point(
    examples: Examples, anchor: Anchor | None, prior: np.ndarray | None
) -> tuple[Adapter, float]:
    """Where the ridges pull to, and the unit of the ridge on the scale."""
    scores = examples.scores[:, -1]
    scale, bias, variance = np.eye(examples.scores.shape[1])[-1], np.zeros(scores.shape[1]), 1.0
    if anchor is None:  # The scores may be on any scale, as a lexicon's sums are.
        variance = float((scores - scores.mean(1, keepdims=True)).var(0).mean()) or 1.0
        scale, bias = scale / variance**0.5, -scores.mean(0) / variance**0.5
    if prior is not None:
        bias = bias + np.log(prior) - (np.log(anchor.frequencies) if anchor else 0)
    return Adapter(scale.astype(np.float32), bias.astype(np.float32)), variance


def _with_column(features: np.ndarray | csr_array, column: np.ndarray) -> np.ndarray | csr_array:
    column = column.astype(np.float32)[:, None]
    if isinstance(features, np.ndarray):
        return np.hstack([features, column])
    return csr_array(hstack([features, csr_array(column)], format="csr"))


def _conditioned(
    features: np.ndarray | csr_array, is_large: bool
) -> tuple[jax.Array | SparseMatrix, Callable[[np.ndarray], np.ndarray]]:
    """Padded features, and the map from their weights to the originals'.

    A ridge does not change under rotation, so few rows can be fitted in their own span:
    a small, dense and well-conditioned problem whose shape depends on the rows alone,
    unless it `is_large`.
    """
    rows, width = cast(tuple[int, int], features.shape)
    size = padded_size(max(rows, 64), steps_per_doubling=2)
    if rows > _MOST_ROWS_TO_ROTATE:
        if isinstance(features, np.ndarray):
            matrix = np.pad(features, ((0, size - rows), (0, 0)))
        else:
            matrix = SparseMatrix.from_scipy(features, (size, width))
        return jax.device_put(matrix), lambda weights: weights

    gram = features @ features.T
    variances, axes = np.linalg.eigh(
        (gram if isinstance(gram, np.ndarray) else gram.toarray()).astype(float)
    )
    kept = variances > 1e-5 * variances.max()
    roots, axes = np.sqrt(variances[kept]), axes[:, kept]
    columns = padded_size(len(roots), steps_per_doubling=2) if is_large else size
    rotated = np.zeros((size, columns), np.float32)
    rotated[:rows, : len(roots)] = axes * roots
    dual = (axes / roots).astype(np.float32)
    return jax.device_put(rotated), lambda weights: features.T @ (dual @ weights[: len(roots)])
