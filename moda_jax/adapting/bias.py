"""The paper's adaptation: the target's mean and label frequencies, with no training."""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from moda_jax.adapting.cross_fitting import Folds
from moda_jax.adapting.method import Fitted, Method, Task
from moda_jax.instruments.base import Anchor
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float
from moda_jax.stats.probabilities import softmax
from moda_jax.transforms import smoothed_shares


def bias_adapter(
    anchor: Anchor,
    mean_scores: Float[np.ndarray, "heads classes"],
    frequencies: Float[np.ndarray, " classes"],
) -> Adapter:
    """DSNorm and DSBias for a domain, folded into one vector."""
    bias = np.log(frequencies) - np.log(anchor.frequencies)
    if anchor.centre is not None:
        bias += anchor.centre - mean_scores[-1]
    return Adapter(np.eye(len(mean_scores), dtype=np.float32)[-1], bias.astype(np.float32))


def matching_adapter(
    scores: Float[np.ndarray, "rows heads classes"], frequencies: Float[np.ndarray, " classes"]
) -> Adapter:
    """For scores of unknown frequencies: the bias under which mean probabilities match these."""
    from scipy.optimize import minimize

    logits = scores[:, -1].astype(float)

    def dual(bias: np.ndarray) -> tuple[float, np.ndarray]:
        value = np.mean(logsumexp(logits + bias, 1)) - frequencies @ bias
        return value, softmax(logits + bias).mean(0) - frequencies

    bias = minimize(dual, np.zeros_like(frequencies), jac=True).x
    return Adapter(np.eye(scores.shape[1], dtype=np.float32)[-1], bias.astype(np.float32))


def adapter_for_frequencies(task: Task, row_weights: Float[np.ndarray, " rows"]) -> Adapter:
    """`bias_adapter` with the prior, or else with the label frequencies of the weighted examples.

    Scores of unknown frequencies can only be matched to a prior, and otherwise stay as they are.
    """
    examples, anchor, prior = task.examples, task.instrument.anchor, task.prior
    _, heads, classes = task.instrument.shape
    if anchor is None and prior is not None:
        return matching_adapter(examples.scores, prior)
    if anchor is None:
        return Adapter(np.eye(heads, dtype=np.float32)[-1], np.zeros(classes, np.float32))
    if prior is None:
        weights = examples.table_weights * row_weights
        prior = smoothed_shares(weights @ task.variable.outcomes(examples.labels))
    return bias_adapter(anchor, task.mean_scores(), prior)


def fit_bias(task: Task) -> Fitted:
    """Each half of the labels gives the frequencies that score the other (section 4.4).

    Scores that do not say which frequencies they contain get a scale and a bias by regression.
    """
    examples = task.examples
    if task.instrument.anchor is None:
        from moda_jax.adapting.refit import SCALE_AND_BIAS, fit_refit

        unused = np.zeros((len(examples.labels), 0), np.float32)
        weighted = examples._replace(weights=examples.table_weights, features=unused)
        return fit_refit(task._replace(examples=weighted, usable=task.usable[:0]), [SCALE_AND_BIAS])
    folds = Folds(task, 2)
    # Doubled, a half is smoothed as much as the whole, and its errors are the whole's.
    halves = [
        adapter_for_frequencies(task, 2.0 * folds.without(half)).logits(examples.scores)
        for half in (0, 1)
    ]
    return Fitted(
        task.instrument,
        adapter_for_frequencies(task, np.ones(len(examples.labels))),
        folds.out_of_fold(lambda half, rows: halves[half][rows]),
        folds.share_flipped(*halves) / 2,
    )


BIAS = Method(fit_bias)
