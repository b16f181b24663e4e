import json
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import moda_jax
from moda_jax.estimands.metrics import _share_right
from moda_jax.estimands.shares import ShareEstimator
from moda_jax.stats.intervals import wilson
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Labels
from moda_jax.study.variable import Categorical
from tests.corpora import domain_rows, filled_in, partly_labelled


def holds(interval, truth):
    return interval["low"] <= truth <= interval["high"]


def width(interval):
    return interval["high"] - interval["low"]


def intervals_in(value):
    if isinstance(value, dict) and "low" in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from intervals_in(each)


@pytest.fixture(scope="module")
def grouped(target):
    """Groups that differ in size and in their classes."""
    chance = np.where(target["label"] == "positive", 0.3, 0.1)
    return target.assign(
        outlet=np.where(np.random.default_rng(0).random(len(target)) < chance, "small", "large")
    )


@pytest.mark.parametrize(("classes", "strata"), [(2, None), (3, "outlet")])
def test_intervals_cover_after_adapting(request, classes, strata):
    bundle = request.getfixturevalue("bundle" if classes == 2 else "three_class_bundle")
    table = domain_rows("tweets", 900, seed=1, classes=bundle.classes)
    is_last = table["label"] == bundle.classes[-1]
    is_small = np.random.default_rng(0).random(len(table)) < np.where(is_last, 0.45, 0.2)
    table["outlet"] = np.where(is_small, "small", "large")
    shares = pd.crosstab(table["outlet"], table["label"], margins=True, normalize="index")
    hits = defaultdict(list)
    for seed in range(300):
        labels = filled_in(moda_jax.sample(table, 160, by=strata, seed=seed), table)
        result = moda_jax.adapt(bundle, table, labels, by="outlet", level=0.8, seed=seed)
        found, right = result.estimates, result.predictions["prediction"] == table["label"]
        hits["accuracy"].append(holds(found["accuracy"], right.mean()))
        for name, truth in shares.items():
            hits["share"].append(holds(found["shares"][name], truth["All"]))
            hits["group"].append(holds(found["groups"]["small"]["shares"][name], truth["small"]))
            gap = truth["large"] - truth["small"]
            hits["difference"].append(holds(found["differences"][0]["shares"][name], gap))
    coverage = {name: np.mean(each) for name, each in hits.items()}
    # Two standard errors below the level. The intervals lean to the safe side of it.
    assert all(0.755 < each < 0.88 for each in coverage.values()), coverage
    assert np.mean([*coverage.values()]) > 0.785


@pytest.mark.parametrize("shares", [[0.7, 0.3], [0.45, 0.3, 0.15, 0.06, 0.04]])
@pytest.mark.parametrize(("level", "least", "most"), [(0.8, 0.78, 0.84), (0.95, 0.937, 0.97)])
def test_each_share_and_accuracy_cover_at_their_level(shares, level, least, most):
    rng, variable = np.random.default_rng(0), Categorical(tuple("abcde"[: len(shares)]))
    truth = rng.choice(len(shares), 4000, p=shares)
    logits = np.log(shares) + 1.5 * (
        1.5 * variable.outcomes(truth) + rng.normal(size=(4000, len(shares)))
    )
    probabilities, right = variable.expected(logits), logits.argmax(1) == truth
    targets, hits = [*variable.outcomes(truth).mean(0), right.mean()], []
    for _ in range(2000):
        draws = Draws.stratified(np.zeros_like(truth), rng.choice(len(truth), 250, replace=False))
        labels = Labels(variable, draws, truth[draws.rows])
        found = [
            *ShareEstimator(probabilities, labels, level).group(np.arange(4000)).shares.values()
        ]
        found.append(_share_right(right[draws.rows], draws.design, level))
        hits.append([each.low <= t <= each.high for each, t in zip(found, targets, strict=True)])
    coverage = np.mean(hits, 0)
    assert least < coverage.min(), coverage
    assert coverage.mean() < most, coverage


def test_the_model_narrows_shares_and_more_labels_would_too(adapted):
    found = adapted.estimates
    share = found["shares"]["positive"]
    assert sum(each["estimate"] for each in found["shares"].values()) == pytest.approx(1)
    assert width(share) < 0.93 * np.ptp(wilson(share["estimate"], 1 / 250 - 1 / 1500, 0.95))
    assert [plan["labels"] for plan in found["budget"]] == [500, 1000, 1500]
    expected = [
        width(share) * np.sqrt((1 / n - 1 / 1500) / (1 / 250 - 1 / 1500)) for n in (500, 1000, 1500)
    ]
    assert [plan["shares"]["positive"] for plan in found["budget"]] == pytest.approx(
        expected, abs=0.002
    )
    assert found["warnings"] == []
    assert found["metrics"]["before"]["accuracy"]["high"] < found["accuracy"]["estimate"]


def test_the_level_governs_every_interval(bundle, grouped):
    table = partly_labelled(grouped)
    narrow, wide = (
        [*intervals_in(moda_jax.adapt(bundle, table, by="outlet", level=level).estimates)]
        for level in (0.8, 0.99)
    )
    assert len(narrow) > 30
    assert all(
        width(a) < width(b) and a["estimate"] == b["estimate"]
        for a, b in zip(narrow, wide, strict=True)
    )


def test_a_table_labelled_in_full_has_no_uncertainty(bundle, target):
    share = moda_jax.adapt(bundle, target[:200]).estimates["shares"]["positive"]
    assert [*share.values()] == pytest.approx([(target["label"][:200] == "positive").mean()] * 3)


def test_a_group_without_labels_is_uncorrected(bundle, grouped):
    table = partly_labelled(grouped)
    table.loc[table["outlet"] == "small", "label"] = None
    assert "mix of groups" in moda_jax.adapt(bundle, table, by="outlet").estimates["warnings"][0]
    result = moda_jax.adapt(bundle, table, by="outlet", assume_random=True)
    small = result.estimates["groups"]["small"]
    counted = (result.predictions.query("outlet == 'small'")["prediction"] == "positive").mean()
    assert (small["labelled"], small["corrected"], result.estimates["differences"]) == (
        0,
        False,
        [],
    )
    assert small["shares"]["positive"] == {"estimate": counted, "low": None, "high": None}


@pytest.mark.parametrize("method", ["auto", "bias"])
@pytest.mark.parametrize(("rows", "labelled"), [(1, 1), (2, 1), (50, 1), (50, 2), (400, 60)])
def test_one_class_and_few_labels_stay_sound(bundle, target, rows, labelled, method):
    table = partly_labelled(target[:rows].assign(label="positive"), labelled)
    result = moda_jax.adapt(bundle, table, method=method, by="domain")
    json.dumps(result.estimates, allow_nan=False)
    assert all(
        each["low"] <= each["estimate"] <= each["high"] <= 1
        for each in intervals_in(result.estimates)
    )
    assert np.isfinite(result.predictions.filter(regex="^(p|corrected)_")).all(axis=None)
    assert any("Every label is 'positive'" in text for text in result.estimates["warnings"])


def test_another_language_and_a_useless_model_are_warned_of(bundle):
    table = partly_labelled(domain_rows("tweets", 1500))
    table["text"] = [f"другой язык {i % 7}" for i in range(len(table))]
    warnings = " ".join(moda_jax.adapt(bundle, table).estimates["warnings"])
    assert "knows few" in warnings
    assert "commonest class, 'negative'" in warnings


def test_the_budget_of_a_perfect_model_allows_for_unseen_errors():
    labels = np.arange(20_000) % 2
    order = np.random.default_rng(0).permutation(len(labels))

    def estimator(count):
        draws = Draws.stratified(np.zeros_like(labels), order[:count])
        sample = Labels(Categorical(("a", "b")), draws, labels[draws.rows])
        return ShareEstimator(np.eye(2)[labels], sample, 0.95)

    design, widths = next(estimator(450).planned_widths())
    reached = estimator(len(design.weights)).group(order).shares["a"]
    assert widths["a"] == pytest.approx(reached.high - reached.low, rel=0.01)
