import pandas as pd
import pytest
from sklearn.metrics import f1_score
from statsmodels.stats.contingency_tables import mcnemar

import moda_jax
from moda_jax import ModaError
from tests.corpora import domain_rows


def test_metrics_and_mcnemar_match_the_references(bundle, adapted):
    table = domain_rows("tweets", 300, seed=3)
    found = moda_jax.evaluate(adapted.bundle, table, against=bundle)
    first, second = (
        moda_jax.predict(each, table)["prediction"] for each in (adapted.bundle, bundle)
    )
    assert found["macro_f1"]["estimate"] == pytest.approx(
        f1_score(table["label"], first, average="macro")
    )
    assert found["against"]["accuracy"]["estimate"] == pytest.approx(
        (second == table["label"]).mean()
    )
    expected = mcnemar(pd.crosstab(first == table["label"], second == table["label"])).pvalue
    assert found["mcnemar"]["p"] == pytest.approx(expected)
    assert found["mcnemar"]["power"] > 0.8


def test_models_that_never_disagree(bundle, target):
    found = moda_jax.evaluate(bundle, target, against=bundle)["mcnemar"]
    assert (found["p"], found["power"]) == (1, 0)


def test_classes_are_matched_by_name(bundle, three_class_bundle, target):
    found = moda_jax.evaluate(
        bundle, target, against=bundle, against_classes="negative:POSITIVE,positive:negative"
    )
    assert found["accuracy"]["estimate"] + found["against"]["accuracy"][
        "estimate"
    ] == pytest.approx(1)
    with pytest.raises(ModaError, match="classes differ"):
        moda_jax.evaluate(bundle, target, against=three_class_bundle)
