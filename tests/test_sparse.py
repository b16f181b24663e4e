import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import random_array

from moda_jax.sparse import SparseMatrix, padded_size


@settings(max_examples=12)
@given(
    st.sampled_from([(1, 1), (7, 50), (60, 9)]), st.sampled_from([0, 0.1, 1]), st.integers(0, 99)
)
def test_products_and_gradients_match_scipy(shape, density, seed):
    rng = np.random.default_rng(seed)
    reference = random_array(shape, density=density, rng=rng)
    matrix = SparseMatrix.from_scipy(reference)
    dense, slope = rng.normal(size=(shape[1], 3)), rng.normal(size=(shape[0], 3))
    assert_allclose(matrix @ dense, reference @ dense, atol=1e-4)
    gradient = jax.grad(lambda w: (slope * (matrix @ w)).sum())(jnp.array(dense))
    assert_allclose(gradient, reference.T @ slope, atol=1e-4)
    assert_allclose(matrix.column_sums(2), (reference**2).sum(0), atol=1e-4)


def test_vmap_and_trailing_axes_agree():
    reference = random_array((9, 40), density=0.5, rng=0)
    matrix = SparseMatrix.from_scipy(reference, (12, 40))
    dense = np.random.default_rng(0).normal(size=(40, 2, 5))
    expected = np.pad(np.tensordot(reference.toarray(), dense, 1), ((0, 3), (0, 0), (0, 0)))
    assert_allclose(matrix @ dense, expected, atol=1e-5)
    assert_allclose(jax.jit(jax.vmap(matrix.__matmul__, 2, 2))(dense), expected, atol=1e-5)


def test_a_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="Cannot multiply"):
        SparseMatrix.from_scipy(random_array((3, 4), rng=0)) @ jnp.ones(3)


@given(st.integers(0, 10**9))
def test_padding_wastes_little(size):
    assert size <= padded_size(size) <= size * 1.125 + 16
