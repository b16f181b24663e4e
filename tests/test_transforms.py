import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import random_array

from moda_jax.sparse import SparseMatrix
from moda_jax.transforms import domain_means, dsbias, dsnorm, label_frequencies, reverse_gradient

RNG = np.random.default_rng(0)
DOMAINS = np.arange(30) % 3
LOGITS = RNG.normal(size=(4, 30, 5)).astype(np.float32)
FREQUENCIES = RNG.dirichlet(np.ones(5), (4, 3)).astype(np.float32)


def centred(rows):
    return rows - np.stack([rows[d == DOMAINS].mean(0) for d in DOMAINS])


def normalise(rows):
    return dsnorm(rows, domain_means(rows, DOMAINS, 3), DOMAINS)


def test_dsbias_is_equation_5_under_jit_vmap_and_grad():
    found = jax.jit(jax.vmap(dsbias, (0, 0, None)))(LOGITS, FREQUENCIES, DOMAINS)
    assert_allclose(found, LOGITS + np.log(FREQUENCIES)[:, DOMAINS], atol=1e-5)
    slopes = jax.grad(lambda *a: dsbias(*a, DOMAINS).sum(), (0, 1))(LOGITS[0], FREQUENCIES[0])
    assert_allclose(slopes[0], 1)
    assert_allclose(slopes[1], 10 / FREQUENCIES[0], rtol=1e-5)


def test_dsnorm_is_equation_6_under_jit_vmap_and_grad():
    assert_allclose(jax.jit(jax.vmap(normalise))(LOGITS), list(map(centred, LOGITS)), atol=1e-5)
    gradient = jax.grad(lambda rows: (LOGITS[1] * normalise(rows)).sum())(LOGITS[0])
    assert_allclose(gradient, centred(LOGITS[1]), atol=1e-5)


def test_sparse_dsnorm_matches_the_dense_formula_and_commutes_with_the_head():
    reference = random_array((30, 20), density=0.3, rng=0)
    matrix, dense = SparseMatrix.from_scipy(reference), centred(reference.toarray())
    weights = RNG.normal(size=(4, 20, 5)).astype(np.float32)
    assert_allclose(
        jax.jit(jax.vmap(lambda w: normalise(matrix) @ w))(weights), dense @ weights, atol=1e-5
    )
    assert_allclose(normalise(matrix @ weights[0]), dense @ weights[0], atol=1e-5)
    gradient = jax.grad(lambda w: (LOGITS[0] * (normalise(matrix) @ w)).sum())(weights[0])
    assert_allclose(gradient, dense.T @ LOGITS[0], atol=1e-5)
    pooled = dsnorm(matrix, domain_means(matrix)) @ weights[0]
    assert_allclose(pooled, (reference.toarray() - reference.mean(0)) @ weights[0], atol=1e-5)


@pytest.mark.parametrize("strength", [(), (0.0,), (0.3,)])
def test_reverse_gradient_is_the_identity_with_a_reversed_slope(strength):
    def cube(x):
        return reverse_gradient(x, *strength) ** 3

    x = jnp.arange(1.0, 5.0)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(cube)))(x)
    assert_allclose(values, x**3)
    assert_allclose(slopes, -np.prod(strength) * 3 * x**2, rtol=1e-6)


def test_label_frequencies_add_half_a_count():
    found = label_frequencies(jnp.array([0, 0, 1]), 3, jnp.array([0, 0, 1]), 3)
    assert_allclose(found, [np.array([5, 1, 1]) / 7, [0.2, 0.6, 0.2], np.full(3, 1 / 3)], rtol=1e-6)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "import moda_jax.transforms, moda_jax.solvers.logistic",
            "pandas pyarrow flax scipy.sparse",
        ),
        ("from moda_jax.cli.main import main; main(['nonsense'])", "jax numpy"),
        ("import moda_jax.cli.commands, moda_jax.workflows.predict", "jax"),
    ],
)
def test_imports_stay_light(code, absent):
    check = f"{code}; import sys; print([m for m in {absent.split()} if m in sys.modules])"
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True)
    assert done.stdout == "[]\n"
