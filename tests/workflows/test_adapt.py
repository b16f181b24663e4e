from collections import Counter

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import moda_jax
from moda_jax import ModaError
from moda_jax.text.tokens import tokenize
from tests.corpora import WORDS, domain_rows, partly_labelled

COLUMNS = ["p_negative", "p_positive"]


def accuracy(predictions, target):
    return (predictions["prediction"] == target["label"]).mean()


def papers_formula(bundle, table, frequencies):
    """Equations 5 and 6, on dense features."""
    features = bundle.instrument.read(pa.array(table["text"].tolist())).features.toarray()
    return softmax(
        (features - features.mean(0)) @ bundle.instrument.weights[:, -1] + np.log(frequencies), 1
    )


def test_bias_is_the_papers_method(bundle, target):
    table = partly_labelled(target)
    result = moda_jax.adapt(bundle, table, method="bias")
    expected = papers_formula(
        bundle, table, table["label"].value_counts().sort_index().to_numpy() + 0.5
    )
    assert_allclose(moda_jax.predict(result.bundle, table)[COLUMNS], expected, atol=1e-4)
    assert result.bundle.adapter.weights is None


def test_bias_is_measured_on_two_folds(bundle, target):
    labels = np.full(len(target), None)
    labels[:2] = "negative", "positive"
    found = moda_jax.adapt(bundle, target, labels, method="bias").predictions[COLUMNS]
    assert_allclose(found.iloc[0], papers_formula(bundle, target, [0.5, 2.5])[0], atol=1e-4)
    assert_allclose(found.iloc[1], papers_formula(bundle, target, [2.5, 0.5])[1], atol=1e-4)


def test_a_prior_stands_in_for_labels(bundle, target):
    result = moda_jax.adapt(bundle, target[["text"]], prior="negative:0.8,positive:0.2")
    assert_allclose(
        result.predictions[COLUMNS], papers_formula(bundle, target, [0.8, 0.2]), atol=1e-4
    )
    assert result.estimates["method"] == "bias"


@pytest.mark.parametrize("method", ["auto", "bias", "refit"])
def test_with_neither_it_scores_as_base_and_estimates_nothing(bundle, target, method):
    result = moda_jax.adapt(bundle, target[["text"]], method=method)
    pd.testing.assert_frame_equal(result.predictions, moda_jax.predict(bundle, target[["text"]]))
    estimates = result.estimates
    assert (estimates["accuracy"], estimates["corrected"], estimates["method"]) == (
        None,
        False,
        "none",
    )
    share = (result.predictions["prediction"] == "positive").mean()
    assert estimates["shares"]["positive"] == {"estimate": share, "low": None, "high": None}
    assert "no accuracy and no interval" in estimates["warnings"][0]


@pytest.mark.parametrize(("count", "draws"), [(10, 30), (250, 3), (1200, 1)])
def test_auto_is_within_a_point_of_each_alternative(bundle, count, draws):
    target = domain_rows("tweets", 3000, seed=1)
    found = []
    for seed in range(draws):
        table = partly_labelled(target, count, seed)
        known = table.dropna()
        predictions = [
            moda_jax.adapt(bundle, table, method=m).predictions for m in ("auto", "bias")
        ]
        predictions.append(moda_jax.predict(bundle, table))
        alone = known["label"].iloc[0]
        if count > 10:
            peer = make_pipeline(TfidfVectorizer(), LogisticRegression(C=3))
            alone = peer.fit(known["text"], known["label"]).predict(table["text"])
        predictions.append(table.assign(prediction=alone))
        rest = table["label"].isna()
        found.append(
            [accuracy(each[rest], target[rest]) for each in predictions[: 3 + (count > 10)]]
        )
    auto, *others = np.mean(found, 0)
    assert auto > max(others) - 0.01


def test_labels_overrule_a_model_that_is_backwards(bundle, target):
    backwards = moda_jax.load(bundle, classes="negative:positive,positive:negative")
    result = moda_jax.adapt(backwards, partly_labelled(target))
    assert accuracy(result.predictions, target) > 0.82


@pytest.mark.parametrize("method", ["auto", "bias", "refit"])
def test_a_rows_own_label_never_reaches_its_prediction(bundle, target, method):
    table = partly_labelled(target)
    row = table["label"].first_valid_index()
    flipped = table.copy()
    flipped.loc[row, "label"] = ({"negative", "positive"} - {table.loc[row, "label"]}).pop()
    first, second = (
        moda_jax.adapt(bundle, each, method=method).predictions["p_positive"]
        for each in (table, flipped)
    )
    assert first[row] == pytest.approx(second[row], abs=1e-6)
    assert abs(first - second).max() > 1e-3


@pytest.mark.parametrize("method", ["auto", "bias", "refit"])
def test_a_class_that_the_sample_lacks_can_be_predicted(three_class_bundle, method):
    table = partly_labelled(domain_rows("films", 600, seed=1, classes=("a", "b", "c")), 40)
    result = moda_jax.adapt(
        three_class_bundle, table.replace({"label": {"a": None}}), method=method
    )
    assert moda_jax.predict(result.bundle, [" ".join(WORDS[200:220])])["prediction"][0] == "a"


def test_the_adapted_bundle_gives_the_same_answer_alone_and_after_saving(adapted, target, tmp_path):
    moda_jax.save(adapted, tmp_path)
    rest = adapted.predictions["labelled"] == 0
    together = moda_jax.predict(tmp_path / "bundle", target)[COLUMNS]
    assert_allclose(together[rest], adapted.predictions.loc[rest, COLUMNS], atol=1e-5)
    assert_allclose(
        moda_jax.predict(tmp_path / "bundle", [target["text"][7]])[COLUMNS],
        together[7:8],
        atol=1e-6,
    )


def test_adapting_again_starts_from_the_producers_model(adapted, bundle, target):
    table = partly_labelled(target, seed=5)
    again, fresh = (
        moda_jax.adapt(each, table).predictions[COLUMNS] for each in (adapted.bundle, bundle)
    )
    assert_allclose(again, fresh, atol=1e-5)
    by_bias = moda_jax.adapt(adapted.bundle, table, method="bias").bundle
    assert by_bias.instrument.shape == bundle.instrument.shape != adapted.bundle.instrument.shape


def test_a_series_of_labels_is_matched_by_its_index(bundle, target, adapted):
    labels = partly_labelled(target)["label"].dropna().sort_values()
    assert moda_jax.adapt(bundle, target, labels).estimates == adapted.estimates
    with pytest.raises(ModaError, match="index does not match"):
        moda_jax.adapt(bundle, target[:100], labels)


def test_an_adapted_bundle_does_not_give_its_labelled_texts_back(bundle, target):
    """Terms of one row would share that row's weight, so that equal weights spell it out."""
    table = partly_labelled(target)
    rows = table["label"].dropna().index
    table.loc[rows, "text"] += [f" zz{word} secret{word}" for word in WORDS[: len(rows)]]
    table.loc[rows[:5], "text"] = "zzcopied and pasted"
    adapted = moda_jax.adapt(bundle, table, exclude_terms=[WORDS[700]]).bundle
    weights = adapted.adapter.weights[:, 1] / adapted.instrument.lexicon().values
    terms = np.array(adapted.instrument.lexicon().terms.to_pylist())
    assert not [term for term in terms if "secret" in term or "zzcop" in term or term == WORDS[700]]

    texts = pa.array(table.loc[rows, "text"].unique().tolist())
    holds = adapted.instrument.featuriser.vocabulary.count(tokenize(texts, "unicode")).toarray() > 0
    assert holds[:, weights != 0].sum(0).min() >= 3
    for weight, count in Counter(weights[weights != 0].round(7)).items():
        assert count == 1 or holds[:, weights.round(7) == weight].any(1).sum() >= 3


def test_predictions_keep_rows_columns_and_index(bundle):
    table = pd.DataFrame(
        {
            "id": ["007", "b", "c"],
            "Title": ["x", None, ""],
            "body": [WORDS[225], "", None],
            "prediction": [1, 2, 3],
        },
        index=[9, 3, 3],
    )
    found = moda_jax.predict(bundle, table, text_column="title,body")
    pd.testing.assert_frame_equal(
        found.iloc[:, :4], table.rename(columns={"prediction": "input_prediction"})
    )
    assert found.columns[4:].tolist() == ["prediction", *COLUMNS]
    assert found["p_positive"].iloc[0] > found["p_positive"].iloc[1] == found["p_positive"].iloc[2]
    assert len(moda_jax.predict(bundle, [])) == 0


def test_corrected_columns_follow_their_formula_and_fix_a_regression(bundle, target):
    target = target.assign(
        x=np.random.default_rng(0).random(len(target))
        < np.where(target["label"] == "positive", 0.7, 0.3)
    )
    truth = (
        smf.ols("y ~ x", target.assign(y=1.0 * (target["label"] == "positive")))
        .fit()
        .params.iloc[1]
    )
    slopes = []
    for seed in range(20):
        found = moda_jax.adapt(
            bundle, partly_labelled(target, seed=seed), method="bias"
        ).predictions
        error = (found["label"] == "positive") - found["p_positive"]
        assert_allclose(
            found["corrected_positive"],
            found["p_positive"] + found["labelled"] * error * 6,
            atol=1e-5,
        )
        slopes.append(
            [
                smf.ols(f"{y} ~ x", found).fit().params.iloc[1]
                for y in ("corrected_positive", "p_positive")
            ]
        )
    corrected, naive = np.mean(slopes, 0)
    assert abs(corrected - truth) < 0.03 < 0.1 < abs(naive - truth)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["neutral"] * 1500}, "'neutral' are not among.*'negative', 'positive'"),
        ({"method": "finetune"}, "no layers"),
        ({"level": 95}, "such as 0.95"),
        ({"by": "text"}, "column of ids"),
        ({"label_column": "code"}, "no column 'code'"),
        ({"prediction_column": "label"}, "holds the labels"),
        ({"classes": "negative:positive"}, "name of its own"),
    ],
)
def test_bad_input_names_the_cause(bundle, target, options, message):
    with pytest.raises(ModaError, match=message):
        moda_jax.adapt(bundle, target, **options)


def test_double_precision_gives_the_same_result(bundle, target, adapted):
    with jax.enable_x64():
        found = moda_jax.adapt(bundle, partly_labelled(target)).predictions
    assert_allclose(found[COLUMNS], adapted.predictions[COLUMNS], atol=5e-3)
