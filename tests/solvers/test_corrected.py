import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from moda_jax import estimate
from moda_jax.solvers.corrected import fit_corrected
from tests.measurements import measured, world


def logistic(params, row):
    logit = params["intercept"] + params["slope"] * row["x"]
    return jax.nn.softplus(logit) - row["y"] * logit


START = {"intercept": 0.0, "slope": 0.0}


def test_with_every_row_labelled_it_is_statsmodels():
    rows = world(500)
    data = {"x": rows["x"].to_numpy(), "y": rows["attack"].to_numpy(float)}
    groups = rows["speaker"].to_numpy()
    found = fit_corrected(
        logistic,
        START,
        data | {"y": np.zeros(500)},
        data,
        np.arange(500),
        1.0,
        clusters=groups,
        num_clusters=100,
    )
    expected = sm.Logit(data["y"], sm.add_constant(data["x"])).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
    )
    assert_allclose([*found.params.values()], expected.params, atol=1e-5)
    assert_allclose(found.covariance, expected.cov_params(), rtol=1e-3)


def test_a_measured_predictor_agrees_with_estimate_in_a_large_sample():
    rows = world(30_000)
    study = measured(rows, 5000)
    drawn, won = study.labels[0].draws.rows, rows["won"].to_numpy(float)
    predicted = {"x": np.tile([0.0, 1.0], (len(rows), 1)), "y": np.stack([won, won], 1)}
    observed = {"x": rows["attack"].to_numpy(float)[drawn], "y": won[drawn]}
    found = fit_corrected(
        logistic, START, predicted, observed, drawn, 1 / 6, chances=study.probabilities[0]
    )
    expected = estimate(study, formula="won ~ attack", family="logit").estimates.iloc[1]
    assert found.params["slope"] == pytest.approx(
        expected["estimate"], abs=expected["std_error"] / 2
    )
    assert found.std_errors["slope"] == pytest.approx(expected["std_error"], rel=0.1)


def test_a_loss_that_is_no_regression_covers():
    def expectile(value, row):
        return jnp.where(row > value, 0.8, 0.2) * (row - value) ** 2

    def study(key):
        truth, noise = jax.random.normal(key, (2, 2000))
        fit = fit_corrected(
            expectile, 0.0, 0.7 * truth + 0.4 * noise + 0.5, truth[:300], jnp.arange(300), 0.15
        )
        return (fit.params - 0.5492) / fit.std_errors  # The normal curve's 80% expectile.

    scores = jax.jit(jax.vmap(study))(jax.random.split(jax.random.key(0), 400))
    assert 0.92 < (abs(scores) < 1.96).mean() < 0.98


@pytest.mark.parametrize(
    "wrong",
    [
        {"labelled": np.array([0, 9])},
        {"probabilities": 2.0},
        {"probabilities": 1.0},
        {"clusters": np.arange(4) % 2, "num_clusters": 2},
        {"observed": {"x": np.array([-2.0, -1]), "y": np.zeros(2)}},
    ],
)
def test_a_mistake_or_separation_gives_nan(wrong):
    data = {"x": np.array([-2.0, -1, 1, 2]), "y": np.array([0.0, 0, 1, 1])}
    given = {
        "observed": {"x": data["x"][:2], "y": np.array([0.3, 0.4])},
        "labelled": np.arange(2),
        "probabilities": 0.9,
    }
    assert fit_corrected(logistic, START, data, **given).converged
    found = fit_corrected(logistic, START, data, **given | wrong)
    assert not found.converged
    assert np.isnan(found.params["slope"])
