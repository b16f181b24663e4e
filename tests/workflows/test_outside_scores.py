import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import moda_jax
from moda_jax import ModaError
from tests.corpora import partly_labelled


@pytest.fixture(scope="module")
def scored():
    """A service that ranks well but is far too ready to say yes."""
    rng = np.random.default_rng(0)
    logits = rng.normal(-1.5, 3, 2000)
    yes = expit(logits + 3)
    labels = np.where(rng.random(2000) < expit(logits), "yes", "no")
    return pd.DataFrame(
        {"label": labels, "p_yes": yes, "p_no": 1 - yes, "llm": np.where(yes > 0.5, "Y", "N")}
    )


@pytest.mark.parametrize(
    "options",
    [
        {"score_columns": "p_yes,p_no"},
        {"score_columns": "p_no,p_yes", "method": "bias"},
        {"score_columns": "p_yes"},
        {"score_columns": "p_no", "classes": "p_no:no"},
    ],
)
def test_probabilities_are_adapted_and_follow_their_class_names(scored, options, tmp_path):
    result = moda_jax.adapt(None, partly_labelled(scored), **options)
    found, share = result.predictions, result.estimates["shares"]["yes"]
    assert share["low"] < (scored["label"] == "yes").mean() < share["high"] < scored["p_yes"].mean()
    assert (found["prediction"] == scored["label"]).mean() > 0.82
    assert found["p_yes"].corr(found["input_p_yes"], method="spearman") > 0.95
    moda_jax.save(result.bundle, tmp_path)
    rest = found["labelled"] == 0
    assert moda_jax.predict(tmp_path, scored)["p_yes"][rest].tolist() == pytest.approx(
        found["p_yes"][rest].tolist(), abs=1e-5
    )


def test_hard_labels_become_their_error_rates(scored):
    result = moda_jax.adapt(
        None, partly_labelled(scored, 1000), prediction_column="llm", classes="Y:yes,N:no"
    )
    found = result.predictions.groupby("llm")["p_yes"].mean()
    expected = (scored["label"] == "yes").groupby(scored["llm"]).mean()
    assert found.tolist() == pytest.approx(expected.tolist(), abs=0.04)


def test_a_class_that_is_never_predicted_and_missing_answers(scored):
    table = scored.assign(llm=np.where(scored["p_yes"] > 0.5, "yes", ""))
    result = moda_jax.adapt(None, partly_labelled(table), prediction_column="llm")
    assert "'no' are never predicted" in result.estimates["warnings"][-1]
    assert {*result.predictions.query("llm == ''")["prediction"]} == {"no"}


def test_refusals_and_typos_do_not_pass_for_classes(scored):
    table = partly_labelled(
        scored.assign(llm=np.where(scored.index % 9, scored["label"], "I cannot say"))
    )
    found = moda_jax.adapt(None, table, prediction_column="llm").estimates
    assert [*found["shares"]] == ["no", "yes"]
    assert "'I cannot say' (223 rows) are no class" in found["warnings"][-1]
    unlabelled = moda_jax.adapt(None, table.drop(columns="label"), prediction_column="llm")
    assert unlabelled.bundle.classes == ("no", "yes")
    result = moda_jax.adapt(None, table, prediction_column="llm", classes="yes:yes,no:no")
    assert result.bundle.classes == ("no", "yes")
    for slip in ("yess", "ye s", "?", "skip"):
        table.loc[0, "label"] = slip
        with pytest.raises(ModaError, match=f"'{re.escape(slip)}' are not among"):
            moda_jax.adapt(None, table, prediction_column="llm")


def test_a_language_models_spellings_are_the_coders_classes(scored, tmp_path):
    forms = np.array(["{}.", "**{}**", '"{}"', "Label: {}!", " {}\n"])[scored.index % 5]
    plain = scored["llm"].map({"Y": "yes", "N": "no"})
    refusals = [f"I'm sorry, I can't help with request {row}." for row in scored.index]
    chatty = pd.Series(map(str.format, forms, plain.str.title())).mask(scored.index < 60, refusals)
    tidy, found = (
        moda_jax.adapt(None, partly_labelled(scored.assign(llm=each)), prediction_column="llm")
        for each in (plain.mask(scored.index < 60, ""), chatty)
    )
    assert found.estimates | {"notes": tidy.estimates["notes"]} == tidy.estimates
    assert "(60 rows) are no class" in found.estimates["notes"][-1]
    moda_jax.save(found.bundle, tmp_path)
    assert moda_jax.predict(tmp_path, {"llm": ["YES.", "no!"]})["prediction"].tolist() == [
        "yes",
        "no",
    ]


def test_a_prior_sets_the_mean_probability(scored):
    result = moda_jax.adapt(
        None, scored.drop(columns="label"), score_columns="p_yes,p_no", prior="yes:0.3"
    )
    assert result.predictions["p_yes"].mean() == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction_column": "code"}, "--classes"),
        ({"score_columns": "llm", "classes": "llm:yes"}, "must hold numbers"),
        ({"score_columns": "big", "classes": "big:yes"}, "range 0 to 1"),
        ({"score_columns": "big"}, "Which of the labels"),
    ],
)
def test_bad_columns_name_the_cause(scored, options, message):
    with pytest.raises(ModaError, match=message):
        moda_jax.adapt(None, scored.assign(big=7, code=["A", "B"] * 1000), **options)
