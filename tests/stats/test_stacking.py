"""The stack's two solvers, against scikit-learn and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax
from sklearn import linear_model

from moda_jax.stats.neighbours import smoothing
from moda_jax.stats.ridge import Axes, Ridge
from moda_jax.stats.weighing import Weighing, weigh


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(("rows", "width"), [(30, 50), (60, 4)])
@pytest.mark.parametrize("most_in_double", [0, 1000])
def test_a_ridge_gives_what_refitting_would(rows, width, form, most_in_double, monkeypatch):
    monkeypatch.setattr("moda_jax.stats.ridge._MOST_ROWS_IN_DOUBLE", most_in_double)
    rng = np.random.default_rng(0)
    features = rng.poisson(1, (rows, width)) * 7.0
    outcomes, folds = rng.normal(size=(rows, 2)) + features[:, :2] / 7, np.arange(rows) % 3
    ridge = Ridge(Axes.of(form(features)), 2.0, folds, np.arange(5))
    fits = ridge.fit(outcomes)

    def deviations(training):
        reference = linear_model.Ridge(2.0 * features.var(0).sum())
        reference.fit(features[training], outcomes[training])
        return reference.predict(features) - outcomes[training].mean(0)

    assert_allclose(fits.out_of_fold[folds == 1], deviations(folds != 1)[folds == 1], atol=2e-3)
    for row in (0, 1, 2):
        expected = deviations((folds != 1) & (np.arange(rows) != row))[row]
        assert_allclose(fits.left_out[1, row], expected, atol=2e-3)
    weights, bias = ridge.linear_form(fits, np.array([[0, 0], [2, 2], [0, 0]]))
    assert_allclose(features @ weights + bias, 2 * deviations(folds != 1), atol=4e-3)


def test_features_that_never_vary_predict_nothing():
    ridge = Ridge(Axes.of(np.full((12, 3), 0.1)), 1.0, np.arange(12) % 4, np.arange(12))
    assert_allclose(ridge.fit(np.eye(2)[np.arange(12) // 6]).out_of_fold, 0, atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_weights_are_the_constrained_optimum(seed):
    rng = np.random.default_rng(seed)
    outcomes = np.eye(3)[rng.integers(0, 3, 80)].T
    terms = rng.normal(size=(4, 3, 80)) + np.array([2, 1, 0, -3])[:, None, None] * outcomes
    rows, precisions = rng.random(80), np.array([2, 0.5, 0.5, 0.5, 1, 1, 1])
    start = np.array([1, 0.3, 0.3, 0.3, 0, 0, 0])

    def objective(params):
        logits = np.tensordot(params[:4], terms, 1) + params[4:, None]
        return (
            precisions @ (params - start) ** 2 / 2
            - (outcomes * log_softmax(logits, 0)).sum(0) @ rows
        )

    expected = minimize(objective, start, bounds=[(0, None)] * 4 + [(None, None)] * 3).x
    found = weigh(
        terms[None], outcomes, rows[None], Weighing(start[None, :4], start[None, 4:]), precisions
    )
    assert_allclose(np.hstack(found)[0], expected, atol=0.02)
    assert found.weights[0, 3] == 0


def test_smoothing_keeps_clusters_and_shrinks_noise():
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(400, 40))
    embeddings[:, 0] += rng.choice([-3, 3], 400)
    gains = np.diag(smoothing(embeddings))
    assert gains[0] > 1.3 * gains[1:].mean()
    assert_allclose(smoothing(embeddings[:50]), np.eye(40))
