import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax

from moda_jax.models.adapter import Adapter
from moda_jax.solvers.refit import Ridges, fit_adapters


def test_the_fit_matches_scipy_and_ignores_padding():
    rng = np.random.default_rng(0)
    scores, features = rng.normal(size=(40, 2, 3)), rng.random((40, 5))
    labels = (scores[:, 1] + rng.gumbel(size=(40, 3))).argmax(1)
    start = Adapter(np.array([0.0, 1.0]), np.array([0.1, 0.0, -0.2]))

    def objective(theta):
        scale, bias, weights = theta[:2], theta[2:5], theta[5:].reshape(5, 3)
        change = (
            np.einsum("nhk,h->nk", scores - scores.mean(0), scale)
            + (features - features.mean(0)) @ weights
        )
        losses = -log_softmax(start.logits(scores) + change + bias, 1)[np.arange(40), labels]
        return losses.sum() + (4 * scale @ scale + 2 * bias @ bias + 0.5 * (weights**2).sum()) / 2

    def padded(values):
        return np.concatenate([values, np.zeros_like(values[:8])])

    solution = fit_adapters(
        *map(padded, (scores, features, labels, np.ones((40, 1)))),
        start,
        Ridges(4.0, 2.0, 0.5),
        tolerance=1e-9,
    )
    assert 40 * solution.objective[0] == pytest.approx(
        minimize(objective, np.zeros(20)).fun, abs=1e-3
    )
    adapter = Adapter(*(part[..., 0] for part in solution.params))
    assert_allclose(adapter.logits(scores, features), solution.outputs[:40, :, 0], atol=1e-4)
