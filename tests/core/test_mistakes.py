"""A mistake in using the core raises, or gives NaN. It never gives a plausible number."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random_array

from moda_jax.models.bilstm import BiLSTM
from moda_jax.models.cnn import CNN
from moda_jax.models.head import Head
from moda_jax.models.packed import Packed, max_pool, mean_pool
from moda_jax.models.transformer import Encoder, TextEncoder, Transformer, TransformerConfig
from moda_jax.solvers.gradient import fit_head
from moda_jax.solvers.kcca import fit_kcca
from moda_jax.solvers.logistic import fit_logistic
from moda_jax.sparse import SparseMatrix
from moda_jax.transforms import domain_means, dsbias, dsnorm, label_frequencies, reverse_gradient

KEY, ROWS = jax.random.key(0), np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
LABELS, DOMAINS, HALVES = np.arange(8) % 2, np.arange(8) // 4, np.full((2, 2), 0.5)
MASK, VECTORS = np.array([[1, 1, 1, 0]]), ROWS[None, :4]
CONFIG = TransformerConfig(9, width=4, layers=1, heads=2, feed_forward=8, positions=4)


def output_of(module, *inputs):
    return jax.jit(lambda: module.init_with_output(KEY, *inputs)[0])()


@pytest.mark.parametrize(
    ("values", "mean"),
    [(jnp.full(4096, 1.0078125, jnp.bfloat16), 1.0078125), (np.full(1000, 200, np.uint8), 200)],
)
def test_a_mean_of_narrow_numbers_keeps_its_digits(values, mean):
    assert domain_means(values[:, None]) == pytest.approx(mean)


@pytest.mark.parametrize("unseen", [2, -1])
def test_an_unseen_domain_never_takes_a_sources_statistics(unseen):
    domains = np.array([0, unseen])
    dr = output_of(Head(2, 2, "dr"), jnp.ones((2, 3)), domains).logits
    for found in (dsbias(HALVES, HALVES, domains), dsnorm(HALVES, HALVES, domains), dr):
        assert np.isnan(found).tolist() == [[False, False], [True, True]]


NAN = {
    "a label past the classes": lambda: fit_logistic(ROWS, LABELS + 1, 2, l2=0.1).weights,
    "a label of -1": lambda: fit_logistic(ROWS, LABELS - 1, 2, l2=0.1).weights,
    "a label in Adam": lambda: fit_head(KEY, Head(2, 2, "dr"), ROWS, LABELS + 1, DOMAINS).weights,
    "a negative penalty": lambda: fit_logistic(ROWS, LABELS, 2, l2=-0.1).weights,
    "a label in counting": lambda: label_frequencies(LABELS + 1, 2),
    "a domain in means": lambda: domain_means(ROWS, DOMAINS + 1, 2),
    "a mask, mean": lambda: mean_pool(VECTORS, MASK, 1),
    "a mask, max": lambda: max_pool(VECTORS, MASK, 2),
    "a mask, CNN": lambda: output_of(CNN(2), VECTORS, MASK),
    "a mask, BiLSTM": lambda: output_of(BiLSTM(2), VECTORS, MASK),
    "a mask, Encoder": lambda: output_of(Encoder(CONFIG), Packed(MASK, MASK, MASK)),
    "documents that alternate": lambda: mean_pool(VECTORS, np.array([[0, 1, 0, 1]]), 2),
    "a mask, Transformer": lambda: output_of(Transformer(CONFIG), Packed(MASK, MASK, MASK)),
    "an additive mask": lambda: output_of(TextEncoder(CONFIG), MASK, 1e4 * (MASK - 1)).mean,
    "a token past the table": lambda: output_of(TextEncoder(CONFIG), 9 * MASK, MASK).mean,
    "a text too long": lambda: output_of(TextEncoder(CONFIG), *np.ones((2, 1, 5), int)).mean,
}
RAISES = {
    "`kind` cannot be 'coral'": lambda: Head(2, 2, "coral"),
    "`kernel` cannot be 'poly'": lambda: fit_kcca(KEY, ROWS, ROWS, 1, kernel="poly"),
    "`pooling` cannot be 'max'": lambda: output_of(Encoder(CONFIG, "max"), Packed(*[0 * MASK] * 3)),
    "`precision` cannot": lambda: output_of(CNN(2, precision="float16"), VECTORS, 0 * MASK),
    "`frequencies` of shape": lambda: dsbias(HALVES, HALVES),
    "`means` of shape": lambda: dsnorm(HALVES, HALVES),
    "`means` of shape .2, 1.": lambda: dsnorm(HALVES, HALVES[:, :1], np.arange(2)),
    "`domains` of shape .1,.": lambda: dsbias(HALVES, HALVES, np.arange(1)),
    "must each have one axis": lambda: label_frequencies(LABELS, 2, weights=np.ones((8, 1))),
    "1 domains by 2 classes": lambda: fit_logistic(ROWS, LABELS, 2, frequencies=HALVES[:, :1]),
    "must have one shape": lambda: Packed.from_mask(np.ones((2, 4), int), MASK),
    "Bare.kind needs a type": lambda: type("Bare", (Head,), {"kind": "dr"}),
    "must be integers": lambda: fit_logistic(ROWS, LABELS / 2, 2),
    "do not fit labels": lambda: fit_logistic(ROWS, LABELS[:5], 2),
    "must be signed integers": lambda: mean_pool(VECTORS, MASK > 0, 1),
}


@pytest.mark.parametrize("mistake", NAN)
def test_a_wrong_value_gives_nan(mistake):
    assert np.isnan(NAN[mistake]()).all()


@pytest.mark.parametrize("message", RAISES)
def test_a_wrong_name_shape_or_type_raises(message):
    with pytest.raises((ValueError, TypeError), match=message):
        RAISES[message]()


def test_the_label_of_a_row_with_no_weight_is_never_read():
    options = {"l2": 0.1, "row_weights": np.arange(8) > 2, "use_dsbias": True}
    first, second = (
        fit_logistic(ROWS, np.where(np.arange(8) > 2, LABELS, other), 2, **options).logits
        for other in (1, -1)
    )
    assert np.isfinite(first).all()
    assert_array_equal(first, second)


def test_flaxs_dropout_stream_turns_dropout_on():
    module = TextEncoder(CONFIG)
    variables = jax.jit(module.init)(KEY, MASK, MASK)
    apply = jax.jit(lambda **rngs: module.apply(variables, MASK, MASK, rngs=rngs).mean)
    found = [apply(), apply(dropout=KEY), apply(dropout=KEY), apply(dropout=jax.random.key(1))]
    assert len({np.asarray(each).tobytes() for each in found}) == 3


def test_a_pytree_with_integers_passes_through_the_reversal():
    gradient = jax.grad(lambda x: reverse_gradient({"x": x, "n": 3}, 2.0)["x"] * 5)(1.0)
    assert gradient == -10


def test_a_sparse_matrix_has_a_hessian_and_minibatches():
    reference = random_array((6, 40), density=0.6, rng=0, format="csr")
    matrix, dense = SparseMatrix.from_scipy(reference), reference.toarray()
    hessian = jax.hessian(lambda w: ((matrix @ w) ** 2).sum() / 2)(jnp.ones(40))
    assert_allclose(hessian, dense.T @ dense, atol=1e-5)

    order = np.array([[4, 0, 4], [1, 5, 2]])
    batches = SparseMatrix.stack([matrix[rows] for rows in order])
    gradients = jax.lax.map(
        lambda batch: jax.grad(lambda w: (batch @ w).sum())(hessian[0]), batches
    )
    assert_allclose(gradients, dense[order].sum(1), atol=1e-5)


def test_gaussian_kcca_has_a_finite_gradient_with_many_tiny_eigenvalues():
    first = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    first[:5] = first[0]

    def correlation(first):
        return fit_kcca(KEY, first, first**2, 3, landmarks=150).correlations.sum()

    assert np.isfinite(jax.jit(jax.grad(correlation))(first)).all()
