"""`adapt --encoder_rows`, and the estimates from its two-phase sample."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import moda_jax
from moda_jax.adapting.results import Refined
from moda_jax.errors import ModaError, ModaWarning
from moda_jax.estimands.measurement import Measurement, Provenance
from moda_jax.estimands.shares import ShareEstimator, corrected_outcomes
from moda_jax.instruments.networks.network import Network
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Labels
from moda_jax.study.variable import Categorical
from tests.corpora import partly_labelled


@pytest.fixture(scope="module")
def table(target):
    rows = partly_labelled(target, 120)
    return rows.assign(group=np.arange(len(rows)) % 3, year=2000 + np.arange(len(rows)) % 7)


@pytest.fixture(scope="module")
def result(table, tiny_bert):
    return moda_jax.adapt(data=table, base=tiny_bert, encoder_rows=300, by="group")


def test_unread_rows_are_marked_and_take_the_word_models_prediction(table, tiny_bert, monkeypatch):
    read, features = set(), Network.features
    monkeypatch.setattr(
        Network,
        "features",
        lambda own, texts: read.update(texts.to_pylist()) or features(own, texts),
    )
    found = moda_jax.adapt(data=table, base=tiny_bert, encoder_rows=300)
    rows, is_read = found.predictions, found.predictions["read_by_encoder"] == 1
    assert is_read.sum() == found.estimates["read_by_encoder"] == 420
    assert is_read[table["label"].notna()].all()
    assert read - {"negative", "positive"} == {*table["text"][is_read]}
    by_words = moda_jax.adapt(data=table, base="none").predictions
    assert_allclose(rows["p_positive"][~is_read], by_words["p_positive"][~is_read], atol=1e-6)
    others = is_read & table["label"].isna()
    again = moda_jax.predict(found.bundle, table[others])
    assert_allclose(rows["p_positive"][others], again["p_positive"], atol=1e-4)


def test_accuracy_is_that_of_the_column_and_the_corrected_one_gives_the_share(result, target):
    accuracy, rows = result.estimates["accuracy"], result.predictions
    assert accuracy["low"] <= np.mean(rows["prediction"] == target["label"]) <= accuracy["high"]
    of_bundle = result.estimates["metrics"]["encoder"]["accuracy"]["estimate"]
    assert result.bundle.adaptation.accuracy == round(of_bundle, 4)
    share = result.estimates["shares"]["positive"]["estimate"]
    assert rows["corrected_positive"].mean() == pytest.approx(share, abs=0.01)


def test_the_saved_result_answers_as_the_one_in_memory(result, moda):
    moda_jax.save(result, "result")
    for question in ({"formula": "positive ~ year"}, {"by": "group", "time": "year"}):
        saved, kept = (moda_jax.estimate(each, **question).estimates for each in ("result", result))
        pd.testing.assert_frame_equal(saved, kept)
    assert moda("estimate --result=result --formula='year ~ positive' --out=paper").status == 0
    for page in ("result/report.html", "paper/report.html"):
        with open(page) as file:  # noqa: PTH123
            text = file.read()
        assert "encoder read 420 texts" in text
        assert ("This regression uses the word model" in text) == page.startswith("paper")


def test_more_rows_than_the_table_has_change_nothing(table, tiny_bert):
    whole, plain = (
        moda_jax.adapt(data=table[:400], base=tiny_bert, encoder_rows=n) for n in (400, None)
    )
    assert whole.estimates["shares"] == plain.estimates["shares"]
    assert whole.predictions.pop("read_by_encoder").all()
    pd.testing.assert_frame_equal(whole.predictions, plain.predictions)


@pytest.mark.parametrize("method", ["auto", "bias", "finetune"])
def test_a_bundle_takes_it_under_every_method(frozen, table, target, method):
    chosen = target[-30:][table["label"][-30:].isna()]
    found = moda_jax.adapt(frozen, table, method=method, encoder_rows=100, train_labels=chosen)
    share = found.estimates["shares"]["positive"]
    assert share["low"] <= np.mean(target["label"] == "positive") <= share["high"]
    assert found.estimates["read_by_encoder"] < 270


def test_ratings_and_several_variables_take_it(study, tiny_bert):
    table = study.copy()
    columns = ["tone", "stars"]
    table.loc[np.random.default_rng(0).random(len(table)) > 0.1, columns] = None
    found = moda_jax.adapt(
        data=table, base=tiny_bert, label_column=columns, ratings="stars", encoder_rows=200
    )
    mean = found.estimates["variables"]["stars"]["mean"]
    assert mean["low"] <= study["stars"].astype(float).mean() <= mean["high"]


def test_slips_are_named(table, tiny_bert, result):
    with pytest.raises(ModaError, match="--encoder_rows cannot be 0"):
        moda_jax.adapt(data=table, base=tiny_bert, encoder_rows=0)
    with pytest.raises(ModaError, match="needs 10 labels or more, and got 0"):
        moda_jax.adapt(tiny_bert, table.assign(label=None), encoder_rows=100)
    with pytest.warns(ModaWarning, match="has no encoder"):
        moda_jax.adapt(data=table, base="none", encoder_rows=100)
    with pytest.raises(ModaError, match="cannot correct such a mix"):
        moda_jax.adapt(data=result.predictions, score_columns="p_negative,p_positive")
    again = moda_jax.adapt(data=result.predictions, base="none").predictions
    assert "read_by_encoder" not in again
    moda_jax.adapt(data=again, score_columns="p_positive", base="none")
    with pytest.raises(ModaError, match="cannot correct such a mix"):
        moda_jax.adapt(data=again, score_columns="input_p_positive")


def test_a_long_run_says_so_before_it_reads_and_counts_only_new_texts(
    table, tiny_bert, monkeypatch, tmp_path
):
    monkeypatch.setenv("MODA_CACHE", str(tmp_path))
    monkeypatch.delenv("MODA_FEATURES_GB", raising=False)
    monkeypatch.setattr("moda_jax.adapting.encoder_rows._FEWEST_BYTES_TO_TIME", 0)
    monkeypatch.setattr("moda_jax.adapting.encoder_rows._LONG_SECONDS", 0)
    with pytest.warns(ModaWarning, match=re.escape("1,500 rows. With --encoder_rows=100 it")):
        moda_jax.adapt(data=table, base=tiny_bert)
    moda_jax.adapt(data=table, base=tiny_bert)


def simulated(rng, size=4000, read=300, labels=150):
    """The encoder is good, and the word model is poor and off by a fifth in one group."""
    group, signal = np.arange(size) % 2, np.random.default_rng(0).normal(size=(2, size))
    truth = (signal[0] + 0.5 * group + 0.3 * signal[1] > 0).astype(int)
    by_encoder, by_words = expit(5 * signal[0] + 2.5 * group), expit(signal[1] - group)
    rows, random = np.sort(rng.permutation(size)[:labels]), rng.permutation(size)[:read]
    is_read, strata = np.isin(np.arange(size), [*rows, *random]), np.zeros(size, int)
    both = [
        np.column_stack([1 - p, p]) for p in (by_words, np.where(is_read, by_encoder, by_words))
    ]
    sample = Labels(Categorical(("a", "b")), Draws.stratified(strata, rows), truth[rows])
    return group, truth, sample, both[0], Refined(Draws.stratified(strata, random), both[1])


@pytest.mark.parametrize(("read", "most_width"), [(2, 1.02), (60, 0.98), (1500, 0.7)])
def test_shares_cover_and_narrow_as_the_encoder_reads_more(read, most_width):
    rng, covered, widths, means = np.random.default_rng(read), [], [], []
    for _ in range(400):
        group, truth, sample, by_words, refined = simulated(rng, read=read)
        rows = np.flatnonzero(group)
        share, plain = (
            ShareEstimator(by_words, sample, 0.95, refined=each).group(rows).shares["b"]
            for each in (refined, None)
        )
        covered.append(share.low <= truth[rows].mean() <= share.high)
        widths.append((share.high - share.low) / (plain.high - plain.low))
        means.append(corrected_outcomes(by_words, refined, sample)[:, 1].mean())
    assert 0.925 < np.mean(covered) < 0.985
    assert np.mean(widths) < most_width
    assert abs(np.mean(means) - truth.mean()) < 3 * np.std(means) / 20


@pytest.mark.parametrize(("family", "link"), [("linear", np.asarray), ("logit", logit)])
def test_a_coefficient_covers_and_gains_from_the_encoder(family, link):
    rng, found = np.random.default_rng(0), []
    settings = dict.fromkeys(("weight_column", "cluster", "probability_column"))
    about = ({"name": "label", "settings": settings, "warnings": []}, [], Provenance("", "", ""))
    for _ in range(50):
        group, truth, sample, by_words, refined = simulated(rng, read=600)
        given = (pa.table({"group": group}), [sample], [by_words], *about)
        ours, plain = (
            moda_jax.estimate(
                Measurement(*given, each), formula="b ~ group", family=family
            ).estimates.iloc[1]
            for each in ({0: refined}, {})
        )
        gap = link(truth[group == 1].mean()) - link(truth[group == 0].mean())
        found.append((ours["low"] <= gap <= ours["high"], ours["std_error"] / plain["std_error"]))
    covered, width = np.mean(found, 0)
    assert (covered >= 0.9, width < 0.8) == (True, True)
