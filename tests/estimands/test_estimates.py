import json

import numpy as np
import pytest

import moda_jax
from moda_jax.estimands.shares import ShareEstimator
from moda_jax.stats.intervals import wilson
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Labels
from moda_jax.study.variable import Variable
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


@pytest.mark.parametrize("strata", [None, "outlet"])
def test_intervals_cover(bundle, grouped, strata):
    positive = grouped["label"] == "positive"
    by_outlet = positive.groupby(grouped["outlet"]).mean()
    hits = []
    for seed in range(100):
        labels = filled_in(moda_jax.sample(grouped, 120, by=strata, seed=seed), grouped)
        result = moda_jax.adapt(bundle, grouped, labels, by="outlet", level=0.8, seed=seed)
        found = result.estimates
        hits.append(
            [
                holds(
                    found["accuracy"], (result.predictions["prediction"] == grouped["label"]).mean()
                ),
                holds(found["shares"]["positive"], positive.mean()),
                holds(found["groups"]["small"]["shares"]["positive"], by_outlet["small"]),
                holds(
                    found["differences"][0]["shares"]["positive"],
                    by_outlet["large"] - by_outlet["small"],
                ),
            ]
        )
    assert np.mean(hits, 0) == pytest.approx(0.8, abs=0.12)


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
        sample = Labels(Variable(("a", "b")), draws, labels[draws.rows])
        return ShareEstimator(np.eye(2)[labels], sample, 0.95)

    plan = estimator(450).budget(1.0, 1.0)[0]
    reached = estimator(plan.labels).group(order).shares["a"]
    assert plan.shares["a"] == pytest.approx(reached.high - reached.low, rel=0.01)
