import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from moda_jax.models.head import Head
from moda_jax.solvers.gradient import fit_head, reversal_strength
from moda_jax.solvers.logistic import fit_logistic
from moda_jax.sparse import SparseMatrix

ROWS, WIDTH = 300, 25
DOMAINS = np.arange(ROWS) % 3


def problem(classes):
    rng = np.random.default_rng(classes)
    rates = rng.uniform(0.02, 0.3, (3, WIDTH))[DOMAINS] * rng.uniform(0.2, 3, (ROWS, 1))
    x = (rng.random((ROWS, WIDTH)) < rates).astype(float)
    logits = x @ rng.normal(size=(WIDTH, classes)) + rng.normal(size=(3, classes))[DOMAINS]
    return (
        x,
        (logits + rng.gumbel(size=logits.shape)).argmax(1),
        SparseMatrix.from_scipy(csr_array(x)),
    )


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_grid_of_penalties_and_folds_reaches_scikit_learns_objective(classes, penalty):
    x, y, matrix = problem(classes)
    strengths, train = np.repeat([1e-3, 1e-2], 2), np.arange(ROWS)[:, None] % 2 != [0, 1, 0, 1]
    fit = fit_logistic(matrix, y, classes, row_weights=train, **{penalty: strengths})
    assert fit.converged.all()
    for i, (strength, rows) in enumerate(zip(strengths, train.T, strict=True)):
        peer = LogisticRegression(
            C=1 / (strength * rows.sum()),
            l1_ratio=float(penalty == "l1"),
            solver="saga",
            tol=1e-7,
            max_iter=50_000,
            random_state=0,
        ).fit(x[rows], y[rows])
        size = abs(peer.coef_).sum() if penalty == "l1" else (peer.coef_**2).sum() / 2
        loss = -peer.predict_log_proba(x)[np.arange(ROWS), y][rows].mean()
        assert fit.objective[i] == pytest.approx(loss + strength * size, abs=1e-5)
        logits = x @ fit.weights[..., i] + fit.intercept[:, i]
        assert_allclose(fit.logits[..., i], logits, atol=1e-4)
        assert_allclose(jax.nn.softmax(logits)[rows], peer.predict_proba(x[rows]), atol=0.01)
    assert (fit.weights == 0).any() == (penalty == "l1")


@pytest.mark.parametrize("use_dsnorm", [False, True])
def test_dsbias_and_dsnorm_match_the_dense_formula(use_dsnorm):
    x, y, matrix = problem(4)
    counts = np.stack([np.bincount(y[d == DOMAINS], minlength=4) + 0.5 for d in DOMAINS])
    inputs = x - use_dsnorm * np.stack([x[d == DOMAINS].mean(0) for d in DOMAINS])

    def objective(w):
        logits = inputs @ w.reshape(WIDTH, 4) + np.log(counts)
        return -log_softmax(logits, 1)[np.arange(ROWS), y].mean() + 0.01 * w @ w / 2

    expected = minimize(objective, np.zeros(WIDTH * 4)).fun
    for features in (matrix, x):
        fit = fit_logistic(
            features,
            y,
            4,
            l2=0.01,
            domains=DOMAINS,
            num_domains=3,
            use_dsbias=True,
            use_dsnorm=use_dsnorm,
        )
        assert fit.objective[0] == pytest.approx(expected, abs=1e-5)
        assert not fit.intercept.any()


def test_it_reports_when_it_stops_short():
    _, y, matrix = problem(4)
    fit = fit_logistic(matrix, y, 4, l2=1e-4, max_steps=3)
    assert (fit.steps.tolist(), fit.converged.tolist()) == ([3], [False])


def test_an_infinite_ridge_leaves_a_feature_out():
    x, y, _ = problem(2)
    ridge = np.where(np.arange(WIDTH) < 5, np.inf, 0.01)[:, None]
    masked, dropped = fit_logistic(x, y, 2, l2=ridge), fit_logistic(x[:, 5:], y, 2, l2=0.01)
    assert not masked.weights[:5].any()
    assert_allclose(masked.objective, dropped.objective, atol=1e-6)


def test_it_works_under_vmap_and_new_penalties_need_no_compilation():
    x, y, _ = problem(2)
    strengths = np.array([0.1, 0.01], np.float32)
    mapped = jax.vmap(lambda l2: fit_logistic(x, y, 2, l2=l2).objective[0])(strengths)
    assert_allclose(mapped, fit_logistic(x, y, 2, l2=strengths).objective, atol=1e-6)
    compiled = fit_logistic._cache_size()
    fit_logistic(x, 1 - y, 2, l2=strengths * 3)
    assert fit_logistic._cache_size() == compiled


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", ["intercept", "dsbias"])
def test_gradient_training_finds_the_convex_optimum(kind, classes):
    _, y, matrix = problem(classes)
    found = fit_head(
        jax.random.key(0), Head(classes, 3, kind), matrix, y, DOMAINS, l2=0.01, use_dsnorm=True
    )
    convex = fit_logistic(
        matrix,
        y,
        classes,
        l2=0.01,
        domains=DOMAINS,
        num_domains=3,
        use_dsnorm=True,
        use_dsbias=kind == "dsbias",
    )
    assert_allclose(found.objective, convex.objective, atol=1e-4)


def test_dr_matches_a_free_intercept_for_each_domain():
    x, y, matrix = problem(2)
    fit = fit_head(jax.random.key(0), Head(2, 3, "dr"), matrix, y, DOMAINS, l2=0.01)
    ridge = np.append(np.full(WIDTH, 0.01), np.zeros(3))[:, None]
    reference = fit_logistic(np.hstack([x, np.eye(3)[DOMAINS]]), y, 2, l2=ridge)
    assert_allclose(fit.objective, reference.objective, atol=1e-3)


def test_gr_does_not_collapse():
    _, y, matrix = problem(4)
    fit = fit_head(jax.random.key(0), Head(4, 3, "gr"), matrix, y, DOMAINS, l1=1e-3)
    base = fit_logistic(matrix, y, 4, l1=1e-3)
    accuracy, base_accuracy = ((each.logits[..., 0].argmax(1) == y).mean() for each in (fit, base))
    assert accuracy > base_accuracy - 0.05
    assert (reversal_strength(0.0), reversal_strength(1.0)) == (0, pytest.approx(1, abs=1e-3))


def test_domains_need_their_number():
    x, y, _ = problem(2)
    with pytest.raises(ValueError, match="num_domains"):
        fit_logistic(x, y, 2, domains=DOMAINS, use_dsnorm=True)


@pytest.mark.parametrize("seed", range(4))
def test_long_and_short_documents_together_never_make_it_diverge(seed):
    rng = np.random.default_rng(seed)
    domains = np.arange(1500) % 3
    lengths = np.array([4, 10, 80])[domains] * rng.lognormal(0, 0.5, 1500)
    x = (rng.random((1500, 400)) < lengths[:, None] / np.arange(10, 410) / 3).astype(float)
    logits = x @ rng.laplace(size=400) + np.array([-2, 0, 2])[domains]
    y, train = 1 * (logits > rng.logistic(size=1500)), domains[:, None] != np.tile(range(4), 4)
    switches = {"use_dsnorm": np.arange(16) % 8 < 4, "use_dsbias": np.arange(16) % 8 < 4}
    l1 = np.repeat([2e-4, 2e-3], 8)
    fit = fit_logistic(
        x, y, 2, l1=l1, row_weights=train, domains=domains, num_domains=3, **switches
    )
    assert fit.converged.all()
    assert fit.objective.max() < np.log(2)


def test_momentum_does_not_cycle_where_rare_words_fit_noisy_labels():
    rng, words = np.random.default_rng(1), np.arange(1500)
    y = rng.integers(0, 19, 1000)
    rates = 0.095 * (words % 19 == y[:, None]) * (words < 380) + 3 / (words + 1)
    rates = rates * rng.uniform(0.25, 1.8, (1000, 1))
    x = SparseMatrix.from_scipy(csr_array(1.0 * (rng.random(rates.shape) < rates)))
    y = np.where(rng.random(1000) < 1 / 3, rng.integers(0, 19, 1000), y)
    fit = fit_logistic(x, y, 19, l1=np.array([1e-5, 4e-5]), tolerance=1e-6, max_steps=400)
    assert fit.converged.all()
