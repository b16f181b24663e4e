import numpy as np
import pytest
from scipy import stats

from moda_jax.stats.enrichment import frequency_matched_test, hypergeometric_test
from moda_jax.stats.shuffling import pooled_p_values, shuffled_splits, standardised
from moda_jax.wordshift.contexts import welch_ratios


def test_shuffles_keep_the_sizes_and_an_author_in_both_groups():
    in_second = np.array([0, 1, 0, 0, 0, 1, 0, 1], bool)
    authors = np.array([0, 0, 1, 2, 3, 4, 5, 5])
    splits = shuffled_splits(in_second, authors, 400, np.random.default_rng(0))
    np.testing.assert_array_equal(splits[:, 0], in_second)
    assert (splits.sum(0) == 3).all()
    assert (splits[[0, 6]] != splits[[1, 7]]).all()
    assert len(np.unique(splits, axis=1).T) == 2 * 4 * 2


def test_pooled_p_values_are_uniform_by_chance_and_tiny_for_an_outlier():
    rng = np.random.default_rng(0)
    frequencies = np.arange(2000)
    scores = rng.gamma(1 + frequencies[:, None] / 100, size=(2000, 100))
    scores[1:][rng.random((1999, 100)) < 0.2] = np.nan
    scores[0, 0] = 100
    p = pooled_p_values(standardised(scores), frequencies)
    np.testing.assert_array_equal(np.isnan(p), np.isnan(scores[:, 0]))
    assert stats.kstest(p[~np.isnan(p)], "uniform").pvalue > 0.01
    assert 0 < p[0] < 1e-4


def test_welch_ratios_match_scipy():
    rng = np.random.default_rng(0)
    points, splits = np.float32(rng.normal(3, size=(30, 1))), rng.random((40, 5)) < 0.3
    expected = [
        stats.ttest_ind(points[split], points[~split], equal_var=False).statistic[0] ** 2
        for split in splits[10:].T
    ]
    np.testing.assert_allclose(welch_ratios(points, np.arange(10, 40), splits), expected, rtol=1e-3)


def test_the_papers_hypergeometric_figures():
    ranks = np.arange(1573)
    is_gold, is_top = (ranks >= 180) & (ranks < 254), ranks < 200
    found = hypergeometric_test(is_gold, is_top)
    assert found == pytest.approx((9.4088, 2.7984, 0.000524), rel=1e-3)
    one_more = hypergeometric_test(np.roll(is_gold, -1), is_top)
    assert found.p - one_more.p == pytest.approx(0.000346, rel=2e-3)


def test_frequency_alone_fools_only_the_hypergeometric_test():
    rng, frequencies = np.random.default_rng(0), np.arange(1000)
    is_gold, is_top = (rng.random((2, 1000)) < 0.5) & (frequencies >= 800)
    assert hypergeometric_test(is_gold, is_top).p < 1e-9
    matched = frequency_matched_test(is_gold, is_top, frequencies)
    hits = [
        (rng.permuted(is_top.reshape(-1, 20), axis=1).ravel() & is_gold).sum() for _ in range(2000)
    ]
    simulated = np.mean(hits), np.std(hits), np.mean(hits >= (is_gold & is_top).sum())
    assert matched == pytest.approx(simulated, rel=0.05, abs=0.03)
    assert matched.p > 0.05
