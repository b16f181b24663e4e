"""A model that has learned from the labels never measures itself on them, by any route."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import moda_jax
from moda_jax import ModaError
from tests.corpora import filled_in, partly_labelled

SEEN = "learned from"


@pytest.fixture(scope="module")
def table(target):
    return target[["text"]]


@pytest.fixture(scope="module")
def sheet(table, target):
    return filled_in(moda_jax.sample(table), target)


@pytest.fixture(scope="module")
def fresh(table, target, sheet):
    """Labels for other rows of the same table."""
    rest = target.drop(sheet["row_id"] - 1)
    return rest[["text"]], filled_in(moda_jax.sample(rest[["text"]], seed=1), rest)


@pytest.fixture(scope="module", params=["trained", "half trained", "adapted", "half adapted"])
def model(request, bundle, table, sheet, tmp_path_factory):
    seen = sheet[:125] if "half" in request.param else sheet
    if "trained" in request.param:
        made = moda_jax.train(seen[["text", "label"]])
    else:
        made = moda_jax.adapt(bundle, table, seen).bundle
    moda_jax.save(made, path := tmp_path_factory.mktemp("seen") / "bundle")
    return moda_jax.load(path)


def test_adapt(model, bundle, table, sheet, fresh):
    if model.adaptation:  # Adapting starts again from the producer's model, which never saw them.
        again, first = (moda_jax.adapt(each, table, sheet).estimates for each in (model, bundle))
        assert again["accuracy"] == pytest.approx(first["accuracy"])
        return
    with pytest.raises(ModaError, match=f"{SEEN}.*new sample"):
        moda_jax.adapt(model, table, sheet)
    assert moda_jax.adapt(model, *fresh).estimates["corrected"]


def test_evaluate(model, bundle, sheet, fresh):
    rows = sheet[["text", "label"]].assign(text=sheet["text"].str.upper() + "! http://t.co/x")
    for first, second in ((model, None), (bundle, model)):
        with pytest.raises(ModaError, match=SEEN):
            moda_jax.evaluate(first, rows, against=second)
    assert moda_jax.evaluate(model, fresh[1])["rows"] == 250


def test_an_exported_lexicon(model, table, sheet, fresh, tmp_path):
    moda_jax.save(moda_jax.export(model).sort_values("word"), path := tmp_path / "words.csv")
    with pytest.raises(ModaError, match=SEEN):
        moda_jax.adapt(path, table, sheet)
    with pytest.raises(ModaError, match=SEEN):
        moda_jax.evaluate(path, sheet)
    assert moda_jax.adapt(path, *fresh).estimates["corrected"]


@pytest.mark.parametrize(
    "columns",
    [
        {"score_columns": "p_negative,p_positive"},
        {"score_columns": "p_positive", "assume_random": True},
        {"prediction_column": "prediction"},
    ],
)
def test_predictions_in_a_file(model, table, sheet, fresh, columns, tmp_path):
    moda_jax.save(moda_jax.predict(model, table), tmp_path / "scored.csv")
    with pytest.raises(ModaError, match=SEEN):
        moda_jax.adapt(None, tmp_path / "scored.csv", sheet, **columns)
    scored = moda_jax.predict(model, fresh[0])
    assert moda_jax.adapt(None, scored, fresh[1], **columns).estimates["corrected"]


def test_answers_beside_another_models_scores_are_not_blamed(model, table, target, sheet):
    answers = target["label"].where(target.index % 4 > 0, "positive")
    scored = moda_jax.predict(model, table).assign(llm=answers)
    assert moda_jax.adapt(None, scored, sheet, prediction_column="llm").estimates["corrected"]


def test_texts_that_were_cleaned_up_before_training(table, sheet):
    cleaned = sheet[["text", "label"]].assign(text=sheet["text"].str.split(n=1).str[1])
    with pytest.raises(ModaError, match=f"{SEEN} the labelled rows: their scores"):
        moda_jax.adapt(moda_jax.train(cleaned), table, sheet)


def test_sample_refuses_before_anybody_labels(bundle, source):
    with pytest.raises(ModaError, match="take the model's training rows out"):
        moda_jax.sample(source, bundle=bundle)


@pytest.mark.parametrize("columns", [{"prediction_column": "llm"}, {"score_columns": "p_positive"}])
def test_adapts_own_predictions_can_be_adapted_again(table, target, sheet, columns):
    answered = table.assign(llm=target["label"].where(target.index % 4 > 0, "positive"))
    for seed in range(4):
        first = moda_jax.adapt(None, answered, sheet, prediction_column="llm", seed=seed)
        assert moda_jax.adapt(None, first.predictions, sheet, **columns).estimates["corrected"]


def test_but_not_what_an_adapted_bundle_adds_to_them(bundle, table, sheet):
    first = moda_jax.adapt(bundle, table, sheet)
    scored = moda_jax.predict(first.bundle, first.predictions)
    with pytest.raises(ModaError, match=SEEN):
        moda_jax.adapt(None, scored, sheet, score_columns="p_positive")


def test_bare_answers_that_are_nearly_all_right_are_doubted(table, target, sheet):
    found = moda_jax.adapt(None, table.assign(llm=target["label"]), sheet, prediction_column="llm")
    assert "trained or prompted on these labels" in found.estimates["warnings"][0]


def test_another_programs_scores(table, sheet):
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression(C=100))
    peer.fit(sheet["text"], sheet["label"])
    scored = table.assign(p_positive=peer.predict_proba(table["text"])[:, 1].round(3))
    with pytest.raises(ModaError, match="are seldom in doubt"):
        moda_jax.adapt(None, scored, sheet, score_columns="p_positive")


@pytest.mark.parametrize("recipe", ["best", "paper"])
def test_a_bundle_on_its_own_training_texts(source, recipe):
    [swept] = moda_jax.sweep(source, held_out=["tools"], recipe=recipe)
    with pytest.raises(ModaError, match=SEEN):
        moda_jax.adapt(swept.bundle, partly_labelled(source.query("domain == 'books'"), 100))
    assert moda_jax.evaluate(swept.bundle, source.query("domain == 'tools'"))["rows"] == 300


@pytest.mark.filterwarnings("ignore:Transformers cannot hold")
def test_a_transformers_export_and_a_model_trained_on_it(frozen, source, target, tmp_path):
    moda_jax.save(moda_jax.export(frozen, "transformers"), tmp_path / "exported")
    heir = moda_jax.train(target[:60], model="frozen", base=tmp_path / "exported")
    for model in (frozen, tmp_path / "exported", heir):
        with pytest.raises(ModaError, match=SEEN):
            moda_jax.evaluate(model, source[:200])


def test_an_adapted_bundle_without_a_sketch_is_not_measured_on_its_tables_sample(
    bundle, table, sheet, fresh
):
    unrecorded = replace(moda_jax.adapt(bundle, table, sheet).bundle, adapted_on=())
    with pytest.raises(ModaError, match="no sketch"):
        moda_jax.evaluate(unrecorded, sheet)
    assert moda_jax.evaluate(unrecorded, fresh[1])["rows"] == 250


def test_one_seen_text_is_never_given_away(bundle, source):
    assert all(moda_jax.evaluate(bundle, source[n : n + 1])["rows"] for n in range(40))


def test_marks_leave_ties_and_predictions_alone(bundle, table):
    with_marks = moda_jax.predict(bundle, table)
    plain = moda_jax.predict(replace(bundle, trained_on=()), table)
    pd.testing.assert_frame_equal(with_marks, plain, rtol=5e-7, atol=0)
    assert np.mean(with_marks["p_positive"] != plain["p_positive"]) > 0.5
