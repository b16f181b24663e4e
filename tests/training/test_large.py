import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import random_array

import moda_jax
from moda_jax import arrow
from moda_jax.runtime import devices
from moda_jax.solvers.logistic import fit_logistic
from moda_jax.training import corpus as validation
from moda_jax.training.heads.blocks import BlockMatrix, one_matrix
from tests import corpora


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_blocks_on_the_host_give_the_dense_fit(penalty):
    matrix = random_array((90, 12), density=0.4, rng=0, format="csr", dtype=np.float32)
    options = {penalty: 0.01, "domains": np.arange(90) // 45, "num_domains": 2, "use_dsnorm": True}
    blocks, dense = (
        fit_logistic(features, np.arange(90) % 3, 3, **options)
        for features in (BlockMatrix([matrix[:20], matrix[20:]]), matrix.toarray())
    )
    assert_allclose(blocks.weights, dense.weights, atol=2e-3)


def test_blocks_go_to_an_accelerator_only_if_they_fit(monkeypatch):
    blocks = [np.ones((2, 3), np.float32), np.zeros((1, 3), np.float32)]
    monkeypatch.setattr(devices, "on_cpu", lambda: False)
    assert one_matrix(blocks).sum(1).tolist() == [3, 3, 0]
    monkeypatch.setattr(devices, "spare_bytes", lambda: 35)
    assert isinstance(one_matrix(blocks), BlockMatrix)


@pytest.mark.parametrize(
    "options", [{}, {"recipe": "paper", "head": "gr", "adversary": "linear"}, {"model": "frozen"}]
)
def test_a_large_corpus_is_tuned_on_a_sample_and_fitted_on_all(options, request, monkeypatch):
    if "model" in options:
        options = options | {"base": request.getfixturevalue("tiny_bert")}
    source, fresh = corpora.source_rows(1000), corpora.source_rows(500, seed=1)
    source.loc[0, "domain"] = "a domain of one row"
    monkeypatch.setattr(validation, "_TUNING_ROWS", 400)
    monkeypatch.setattr(arrow, "_MOST_BATCH_ROWS", 700)
    bundle = moda_jax.train(source, **options)
    assert bundle.training.chosen_by.endswith("random rows")
    assert [domain.rows for domain in bundle.training.domains] == [1, 999, 1000, 1000]
    sampled = moda_jax.train(source.sample(400, random_state=0), **options)
    whole, part = (moda_jax.evaluate(b, fresh)["accuracy"]["estimate"] for b in (bundle, sampled))
    assert whole > part
