import itertools
import warnings
from types import SimpleNamespace

import krippendorff
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as reference
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from moda_jax.estimands.estimand import Estimand, prediction_weight
from moda_jax.estimands.metrics import metrics
from moda_jax.stats.agreement import krippendorff_alpha, majority
from moda_jax.stats.design import Design, draw_order
from moda_jax.stats.intervals import Interval, corrected_share_interval, difference, wilson
from moda_jax.stats.randomness import different_p
from moda_jax.stats.significance import mcnemar_p, mcnemar_power


@given(st.integers(0, 50), st.integers(1, 50), st.sampled_from([0.8, 0.95]))
def test_wilson_and_newcombe_match_statsmodels(hits, misses, level):
    n = hits + misses
    ends = wilson(hits / n, 1 / n, level)
    assert_allclose(ends, proportion_confint(hits, n, 1 - level, "wilson"), atol=1e-9)
    found = difference(
        Interval.spanning(hits / n, ends), Interval.spanning(0.3, wilson(0.3, 0.1, level))
    )
    assert_allclose(
        found.ends,
        confint_proportions_2indep(hits, n, 3, 10, "newcomb", alpha=1 - level),
        atol=1e-9,
    )


def estimate_shares(outcomes, predicted, mean_predicted, weight, design, level):
    found = Estimand(outcomes, weight * predicted, weight * mean_predicted).corrected(design)
    ends = corrected_share_interval(*found, design, level)
    return SimpleNamespace(estimate=found.estimate, ends=ends)


def test_shares_match_ppi_python():
    with warnings.catch_warnings(action="ignore"):
        from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rng = np.random.default_rng(0)
    rows, n = 500_000, 1000
    chance = rng.beta(0.5, 1, rows)
    y, p = (
        (rng.random(n) < chance[:n]).astype(float),
        np.clip(chance + rng.normal(0, 0.2, rows), 0, 1),
    )
    outcomes, predicted = np.column_stack([y, 1 - y]), np.column_stack([p, 1 - p])
    design = Design.of(np.zeros(n, int), np.array([rows]), np.full(n, n / rows))
    weight = prediction_weight(outcomes, predicted[:n], design)
    found = estimate_shares(outcomes, predicted[:n], predicted.mean(0), weight, design, 0.95)

    # Their weight is on the unlabelled rows' mean, ours on that of all rows.
    same_weight = ppi_mean_pointestimate(y, p[:n], p[n:], lam=weight * (1 - n / rows))
    assert found.estimate[0] == pytest.approx(same_weight[0], abs=1e-9)
    assert found.estimate[0] == pytest.approx(ppi_mean_pointestimate(y, p[:n], p[n:])[0], abs=5e-4)
    assert_allclose(found.ends[:, 0], np.ravel(ppi_mean_ci(y, p[:n], p[n:], alpha=0.05)), atol=1e-3)


@pytest.mark.parametrize(
    ("sizes", "rates", "drawn", "found"),
    [
        ([4000], [0.5], [100], 0.97),
        ([4000], [0.5], [250], 0.986),
        ([3800, 200], [0.012, 0.5], [125, 125], 0),
    ],
    ids=["a near-perfect model", "and more labels", "a rare class in a heavy stratum"],
)
def test_shares_cover_where_a_sample_may_show_no_error(sizes, rates, drawn, found):
    rng = np.random.default_rng(0)
    strata = np.repeat(range(len(sizes)), sizes)
    truth = rng.random(len(strata)) < np.take(rates, strata)
    outcomes, predicted = (
        np.eye(2)[1 * y] for y in (truth, truth & (rng.random(len(truth)) < found))
    )
    hits = []
    for seed in range(300):
        rows = draw_order(strata, seed)[: sum(drawn)]
        design = Design.of(strata[rows], np.array(sizes), np.ones(len(rows)))
        weight = prediction_weight(outcomes[rows], predicted[rows], design)
        ends = estimate_shares(
            outcomes[rows], predicted[rows], predicted.mean(0), weight, design, 0.95
        ).ends
        hits.append(ends[0, 1] <= truth.mean() <= ends[1, 1])
    assert np.mean(hits) > 0.93


def test_the_stratified_variance_is_unbiased_over_all_samples():
    values, strata = (
        np.array([[1.0], [4], [2], [0], [9], [3], [5], [5], [7]]),
        np.repeat([0, 1], [4, 5]),
    )
    means, variances = [], []
    for parts in itertools.product(
        itertools.combinations(range(4), 2), itertools.combinations(range(4, 9), 3)
    ):
        drawn = np.concatenate(parts)
        design = Design.of(strata[drawn], np.array([4, 5]), np.ones(5))
        means.append(design.weights @ values[drawn])
        variances.append(design.variance(values[drawn]))
    assert np.mean(means) == pytest.approx(values.mean())
    assert np.mean(variances) == pytest.approx(np.var(means))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(0, 99))
def test_the_draw_is_a_permutation_in_which_strata_take_turns(strata, seed):
    strata = np.array(strata)
    order, sizes = draw_order(strata, seed), np.bincount(strata)
    assert sorted(order) == list(range(len(strata)))
    for n in range(1, len(strata)):
        counts = np.bincount(strata[order[:n]], minlength=len(sizes))
        assert (counts >= np.minimum(sizes, counts.max() - 1)).all()


def test_the_draw_never_changes():
    assert draw_order(np.arange(10) % 2, 0).tolist() == [2, 5, 8, 7, 6, 1, 4, 3, 0, 9]


def test_metrics_match_scikit_learn_with_weights():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 200)
    predicted = np.where(rng.random(200) < 0.6, labels, rng.integers(0, 4, 200))
    design = Design.of(np.arange(200) % 2, np.array([300, 9000]), np.ones(200))
    found, weighted = (
        metrics(labels, predicted, "abcde", design, 0.95),
        {"sample_weight": design.weights},
    )
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        labels, predicted, average=None, **weighted
    )
    assert found.accuracy.estimate == pytest.approx(
        reference.accuracy_score(labels, predicted, **weighted)
    )
    assert found.macro_f1.estimate == pytest.approx(f1.mean())
    assert found.kappa.estimate == pytest.approx(
        reference.cohen_kappa_score(labels, predicted, **weighted)
    )
    assert [each and each.estimate for each in found.precision.values()] == pytest.approx(
        [*precision, None]
    )
    assert [each and each.estimate for each in found.recall.values()] == pytest.approx(
        [*recall, None]
    )


def test_the_kappa_interval_matches_the_large_sample_formula():
    from statsmodels.stats.inter_rater import cohens_kappa

    counts = np.array([[400, 60], [90, 250]])
    labels, predicted = np.divmod(np.repeat(range(4), counts.ravel()), 2)
    expected = cohens_kappa(counts)
    found = metrics(labels, predicted, "ab", Design.unlimited(np.ones(800)), 0.95).kappa
    assert_allclose(found.ends, [expected.kappa_low, expected.kappa_upp], atol=0.006)


@given(st.integers(0, 60), st.integers(0, 60))
def test_mcnemar_matches_statsmodels(first, second):
    assert mcnemar_p(first, second) == pytest.approx(mcnemar([[5, first], [second, 5]]).pvalue)


def test_power_matches_enumeration():
    first, second = np.indices((41, 41))
    chances = stats.multinomial.pmf(
        np.stack([first, second, 40 - first - second], -1), 40, [0.25, 0.05, 0.7]
    )
    exact = np.nansum(chances * (first > second) * (mcnemar_p(first, second) <= 0.05))
    assert mcnemar_power(10, 2, 40, 0.05, seed=0) == pytest.approx(exact, abs=0.02)
    assert mcnemar_power(0, 0, 40, 0.05, seed=0) == 0


@pytest.mark.parametrize("scale", ["nominal", "interval"])
def test_alpha_matches_the_krippendorff_package(scale):
    rng = np.random.default_rng(0)
    labels = np.clip(rng.integers(0, 5, 60) + rng.integers(-1, 2, (4, 60)), 0, 4)
    outcomes = np.eye(5)[labels] if scale == "nominal" else labels[..., None] / 1
    is_missing = rng.random(labels.shape) < 0.4
    outcomes[is_missing] = np.nan
    expected = krippendorff.alpha(np.where(is_missing, np.nan, labels), level_of_measurement=scale)
    found = krippendorff_alpha(outcomes, 0.95)
    assert found.low < found.estimate == pytest.approx(expected)
    assert krippendorff_alpha(np.ones((2, 5, 1)), 0.95) is None


def test_perfect_agreement_on_few_rows_has_an_interval():
    found = krippendorff_alpha(np.tile(np.eye(2), (2, 10, 1)), 0.95)
    assert 0.6 < found.low < 0.9 < found.estimate == 1


def test_ties_between_coders_go_either_way():
    winners, is_tied = majority(np.array([[2, 1], [0, 0], [1, 1]]), 0)
    assert (winners[:2].tolist(), is_tied.tolist()) == ([0, -1], [False, False, True])
    assert majority(np.ones((1000, 2), int), 0)[0].mean() == pytest.approx(0.5, abs=0.05)


def test_the_rank_sum_test_matches_scipy():
    values = np.random.default_rng(0).poisson(3, 500)
    expected = stats.mannwhitneyu(values[:80], values[80:], use_continuity=False).pvalue
    assert different_p(values, np.arange(500) < 80) == pytest.approx(expected, rel=0.01)
