"""Weighing several sets of logits by likelihood, with no weight below zero."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from moda_jax.shapes import Float

_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 30, 12, 1e-4
# Far from the optimum, Newton's method overshoots on rare classes, and halving back is slow.
_LONGEST_STEP = 2.0


class Weighing(NamedTuple):
    """`logits = weights @ terms + bias`, for each problem."""

    weights: Float[np.ndarray, "problems terms"]
    bias: Float[np.ndarray, "problems classes"]


def weigh(
    terms: Float[np.ndarray, "problems terms classes rows"],
    outcomes: Float[np.ndarray, "classes rows"],
    row_weights: Float[np.ndarray, "problems rows"],
    prior: Weighing,
    precisions: Float[np.ndarray, " terms+classes"],
) -> Weighing:
    """Minimise the summed cross-entropy under a normal prior, by projected Newton steps.

    Rows are on the last axis, where NumPy sums over a few classes quickest.
    """
    problems, count, classes, _ = terms.shape
    flat, start = terms.reshape(problems, count, -1), np.hstack(prior)
    is_weight, row_weights = np.arange(count + classes) < count, row_weights[:, None]

    def objective(params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = (params[:, None, :count] @ flat).reshape(problems, classes, -1)
        logits += params[:, count:, None]
        logits -= logits.max(1, keepdims=True)
        powers = np.exp(logits)
        totals = powers.sum(1, keepdims=True)
        losses = np.log(totals) - (outcomes * logits).sum(1, keepdims=True)
        penalty = np.square(params - start) @ precisions / 2
        return (row_weights * losses).sum((1, 2)) + penalty, powers / totals

    params = start
    value, probabilities = objective(params)
    for _ in range(_MOST_STEPS):
        errors, masses = row_weights * (probabilities - outcomes), row_weights * probabilities
        gradient = np.hstack([(flat @ errors.reshape(problems, -1, 1))[..., 0], errors.sum(2)])
        gradient += precisions * (params - start)

        # A row's Hessian is the covariance, under its probabilities, of the logits' slopes.
        means = np.hstack([np.einsum("ptkn,pkn->ptn", terms, probabilities), probabilities])
        hessian = np.diag(precisions) - (row_weights * means) @ means.mT
        weighted = terms * masses[:, None]
        hessian[:, :count, :count] += weighted.reshape(flat.shape) @ flat.mT
        hessian[:, :count, count:] += (mixed := weighted.sum(3))
        hessian[:, count:, :count] += mixed.mT
        hessian[:, count:, count:] += masses.sum(2)[..., None] * np.eye(classes)

        is_free = ~(is_weight & (params < 1e-6) & (gradient > 0))
        hessian = np.where(is_free[:, None] & is_free[..., None], hessian, np.eye(len(is_weight)))
        step = np.linalg.solve(hessian, (gradient * is_free)[..., None])[..., 0]
        # A problem that has converged stands still, so that no other's labels can move it.
        lengths = ((step * gradient).sum(1) > _TOLERANCE) / np.maximum(
            abs(step).max(1) / _LONGEST_STEP, 1
        )
        if not lengths.any():
            break
        for halving in itertools.count():
            tried = np.maximum(params - lengths[:, None] * step, np.where(is_weight, 0, -np.inf))
            lower, probabilities = objective(tried)
            if not (is_worse := lower > value + 1e-9).any():
                params, value = tried, lower
                break
            lengths[is_worse] *= 0.5 * (halving < _MOST_HALVINGS)
    return Weighing(params[:, :count], params[:, count:])
