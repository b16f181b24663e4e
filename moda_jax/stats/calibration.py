"""Calibrating a model's probabilities on other columns, out of fold."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

from moda_jax.shapes import Float, Int

_FOLDS, _STEPS = 10, 5
# So many labels settle a calibration. Any others are treated like unlabelled rows.
_MOST_ROWS = 4000
# Prior variances of the intercept, and of the factor on a model's own logit, which starts at 1.
# `experiments.estimates.regression` checks them.
_OF_INTERCEPT, _OF_FACTOR = 1.0, 0.5
_LEAST_PROBABILITY = 1e-4


def calibrated(
    probabilities: Float[np.ndarray, "rows classes"],
    features: Float[np.ndarray, "rows features"],
    prior_variances: Float[np.ndarray, " features"],
    labelled: Int[np.ndarray, " n"],
    outcomes: Float[np.ndarray, "n classes"],
    units: Int[np.ndarray, " n"],
    seed: int,
) -> Float[np.ndarray, "rows classes"]:
    """Shift each class's logit by a ridge logistic regression on itself and on the `features`.

    `prior_variances` are those of the features' weights, once these are standardised.
    A `labelled` row gets the fit without its fold, in which `units` stay whole. Every other row
    gets the mean of the folds' fits.
    """
    order = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    used = order <= np.sort(order)[:_MOST_ROWS][-1]
    labelled, outcomes, fold_of_row = labelled[used], outcomes[used], order[used] % _FOLDS
    training = fold_of_row != np.arange(_FOLDS)[:, None]
    own_features, result = features[labelled], np.ones(probabilities.shape)
    is_binary = probabilities.shape[1] == 2
    for k in range(is_binary, probabilities.shape[1]):
        chances = probabilities[:, k].astype(float)
        logits = logit(np.clip(chances, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        raw = np.column_stack([logits[labelled], own_features])
        mean, scale = raw.mean(0), _scales(raw)
        x = np.column_stack([np.ones(len(raw)), (raw - mean) / scale])
        variances = [_OF_INTERCEPT, _OF_FACTOR * min(scale[0], 1e3) ** 2, *prior_variances]
        precisions = np.diag(1 / np.array(variances))
        fits = _ridge_logistic(x, raw[:, 0], outcomes[:, k], training, precisions)
        intercept, slopes = fits[:, 0].mean(), fits[:, 1:].mean(0) / scale
        logits += intercept - mean @ slopes + slopes[0] * logits + features @ slopes[1:]
        logits[labelled] = raw[:, 0] + (x * fits[fold_of_row]).sum(1)
        result[:, k] = np.clip(expit(logits), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if is_binary:
        result[:, 0] -= result[:, 1]
        return result
    return result / result.sum(1, keepdims=True)


def _scales(columns: Float[np.ndarray, "n terms"]) -> Float[np.ndarray, " terms"]:
    """Standard deviations for normal columns, and more for rare levels, which few labels show."""
    squares = np.square(columns - columns.mean(0))
    typical = np.sqrt(np.square(squares).sum(0) / np.maximum(3 * squares.sum(0), 1e-100))
    return np.where(np.ptp(columns, axis=0) > 0, typical, np.inf)


def _ridge_logistic(
    x: Float[np.ndarray, "n terms"],
    offsets: Float[np.ndarray, " n"],
    outcomes: Float[np.ndarray, " n"],
    training: Float[np.ndarray, "folds n"],
    precisions: Float[np.ndarray, "terms terms"],
) -> Float[np.ndarray, "folds terms"]:
    fits = np.zeros((len(training), x.shape[1]))
    for _ in range(_STEPS):
        means = expit(offsets + fits @ x.T)
        scores = (training * (outcomes - means)) @ x - fits @ precisions
        information = (x.T * (training * means * (1 - means))[:, None]) @ x + precisions
        steps = np.linalg.solve(information, scores[..., None])[..., 0]
        fits += steps / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1)
    return fits
