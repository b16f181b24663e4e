"""`adapt` from the labels alone, and with several members."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moda_jax
from moda_jax import ModaError
from tests import corpora
from tests.corpora import partly_labelled, with_labels
from tests.pretrained import publish


def accuracy(result, truth):
    return np.mean(result.predictions["prediction"] == truth["label"])


def holds(interval, truth):
    return interval["low"] <= truth <= interval["high"]


@pytest.fixture(scope="module")
def table(target):
    rng = np.random.default_rng(0)
    is_positive = (target["label"] == "positive") ^ (rng.random(len(target)) < 0.1)
    return target.assign(
        llm=np.where(is_positive, "Positive.", "negative"),
        mood=np.where(is_positive, "glad", "sad"),
        score=7 * is_positive + rng.normal(size=len(target)),
        noise=rng.choice(["negative", "positive"], len(target)),
    )


def test_the_labels_alone_give_estimates_a_report_and_a_bundle(
    target, tiny_bert, moda, monkeypatch
):
    default = publish(tiny_bert, "someone/default")
    monkeypatch.setattr("moda_jax.adapting.base_encoder.DEFAULT_BASE", default)
    partly_labelled(target).to_csv("mine.csv", index=False)
    run = moda("adapt --data=mine.csv --out=result")
    assert (run.status, "Warning" in run.out) == (0, False)
    with open("result/estimates.json") as file:  # noqa: PTH123
        found = json.load(file)
    assert [*found["members"]] == ["default", "words"]
    assert holds(found["shares"]["positive"], np.mean(target["label"] == "positive"))
    rows = pd.read_csv("result/predictions.csv")
    assert holds(found["accuracy"], np.mean(rows["prediction"] == target["label"]))
    assert found["accuracy"]["low"] > 0.85
    again = moda_jax.predict("result/bundle", target)
    assert_allclose(
        *(each["p_positive"][rows["labelled"] == 0] for each in (again, rows)), atol=1e-4
    )


def test_offline_it_reads_words_alone_and_says_so(target):
    offline, asked = (moda_jax.adapt(data=partly_labelled(target), base=b) for b in (None, "none"))
    assert "reads words alone" in offline.estimates["warnings"][0]
    assert (asked.estimates["warnings"], "words alone" in asked.estimates["notes"][0]) == ([], True)
    assert offline.estimates["shares"] == asked.estimates["shares"]
    with pytest.raises(ModaError, match="Cannot fetch"):
        moda_jax.adapt(data=partly_labelled(target), base="someone/absent")


def test_text_that_the_base_does_not_know_names_a_multilingual_one(target, tiny_bert):
    rows = partly_labelled(target[:300], 60)
    foreign = moda_jax.adapt(
        data=rows.assign(text=rows["text"].str.replace(" ", "ič ")), base=tiny_bert
    )
    assert any(
        "--base=sentence-transformers/paraphrase" in w for w in foreign.estimates["warnings"]
    )


@pytest.mark.parametrize("row", [0, 7])
def test_no_row_is_scored_by_its_own_label(table, bundle, row):
    rows = partly_labelled(table, 60)
    row = rows["label"].dropna().index[row]
    flipped = rows.copy()
    flipped.at[row, "label"] = {"negative": "positive", "positive": "negative"}[rows["label"][row]]
    first, second = (
        moda_jax.adapt(bundle, each, prediction_column="llm").predictions["p_positive"]
        for each in (rows, flipped)
    )
    assert first[row] == pytest.approx(second[row], abs=1e-6)
    assert abs(first - second).max() > 0.01


@pytest.mark.parametrize("labels", [40, 250])
def test_a_stack_is_as_good_as_its_best_member(table, bundle, three_class_bundle, labels):
    gains = []
    for seed in range(3):
        rows = partly_labelled(table, labels, seed)
        stack = moda_jax.adapt([three_class_bundle, bundle], rows, prediction_column="noise,llm")
        alone = [
            moda_jax.adapt(bundle, rows),
            moda_jax.adapt(None, rows, prediction_column="llm", method="refit"),
        ]
        gains.append(accuracy(stack, table) - max(accuracy(each, table) for each in alone))
    assert np.mean(gains) > -0.005
    members = stack.estimates["members"]
    assert [*members] == ["bundle", "bundle_2", "noise", "llm", "words"]
    assert members["llm"]["alone"] > 0.8


@pytest.mark.parametrize("member", [{"prediction_column": "mood"}, {"score_columns": "score"}])
def test_a_member_may_have_other_classes_or_any_scale(table, member):
    rows = partly_labelled(table.assign(text="the same"))
    result = moda_jax.adapt(
        data=rows, codebook={"label": ["negative", "positive"]}, base="none", **member
    )
    assert accuracy(result, table) > 0.88
    assert result.estimates["metrics"]["before"] is None


def test_a_stack_of_bundles_is_a_bundle(target, bundle_path, frozen, tmp_path, moda):
    moda_jax.save(moda_jax.export(bundle_path), "words.csv")
    moda_jax.save(frozen, "frozen")
    partly_labelled(target).to_csv("mine.csv", index=False)
    run = moda(f"adapt --bundle={bundle_path},words.csv --bundle=frozen --data=mine.csv --out=r")
    assert "stack without it" in run.out
    assert "before adapting" in run.out
    stack = shutil.move("r/bundle", tmp_path / "moved")
    assert str(bundle_path.parent) not in (stack / "bundle.json").read_text()
    fresh = corpora.domain_rows("tweets", 500, seed=1)
    assert moda_jax.evaluate(stack, fresh)["accuracy"]["low"] > 0.88
    for seen in (corpora.source_rows(), partly_labelled(target)):
        with pytest.raises(ModaError, match="learned from"):
            moda_jax.evaluate(stack, seen)


def test_a_learned_bundle_helps_on_a_new_table_and_never_flatters_its_own(target):
    rows = partly_labelled(target)
    first = moda_jax.adapt(data=rows, base="none")
    fresh = corpora.domain_rows("tweets", 600, seed=1)
    few = partly_labelled(fresh, 20)
    alone = accuracy(moda_jax.adapt(data=few, base="none"), fresh)
    assert accuracy(moda_jax.adapt(first.bundle, few), fresh) > alone + 0.04
    for same in (rows, rows[:-1], rows[:120], rows[300:500]):
        again, expected = moda_jax.adapt(first.bundle, same), moda_jax.adapt(data=same, base="none")
        assert again.estimates["accuracy"] == expected.estimates["accuracy"]
        assert "weighed afresh" in again.estimates["notes"][0]


def test_a_members_rare_answers_stay_out_of_the_bundle(table, bundle):
    rows = partly_labelled(table.assign(mood=["ask mary@x.org", *table["mood"][1:]]))
    stack = moda_jax.adapt(bundle, rows, prediction_column="mood").bundle
    assert "glad" in str(stack.stored().metadata)
    assert "mary" not in str(stack.stored().metadata)


def test_a_members_terms_of_use_stay_on_the_card(target, tmp_path):
    result = moda_jax.adapt(["sentiment", "policy-topics"], partly_labelled(target, 40))
    moda_jax.save(result.bundle, tmp_path)
    assert (tmp_path / "README.md").read_text().count("non-commercial") == 2


def test_labels_that_were_chosen_by_class_give_no_interval(target):
    balanced = target.groupby("label").sample(125, random_state=0)
    found = moda_jax.adapt(data=target[["text"]].join(balanced["label"]), base="none").estimates
    assert not found["corrected"]
    assert "what the model predicts" in found["warnings"][0]


def test_a_column_that_repeats_the_labels_is_refused(study):
    sheet = moda_jax.sample(study[["text"]], label_column="stars").rows
    sheet["stars"] = study["stars"].to_numpy()[sheet["row_id"] - 1]
    table = study[["text"]].join(sheet.set_index(sheet["row_id"] - 1)["stars"].rename("mine"))
    with pytest.raises(ModaError, match="learned from the labelled rows"):
        moda_jax.adapt(None, table, sheet, ratings="stars", score_columns="mine", base="none")


def test_chosen_labels_help_and_enter_no_estimate(study):
    rows, chosen = with_labels(study, "tone", 30), corpora.study_rows(500, seed=1)
    plain, helped = (
        moda_jax.adapt(data=rows, label_column="tone", base="none", train_labels=each)
        for each in (None, chosen[(chosen["tone"] != "calm") | (chosen.index < 150)])
    )
    assert (helped.estimates["labelled"], helped.estimates["train_labels"] > 300) == (30, True)
    right = [np.mean(each.predictions["prediction"] == study["tone"]) for each in (plain, helped)]
    assert right[1] > right[0] + 0.015


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([], {}, "No row has a label in 'label'"),
        (["a", "b"] * 4, {}, "needs 10 labels or more, and got 8"),
        (["a"] * 20, {}, "Every label in 'label' is 'a'"),
        (["attack", "praise"] * 10 + ["atack"], {}, "slip for 'attack'"),
        (["a", "b"] * 10 + ["?"], {}, "may mean no label"),
        ([1.5, 2.5] * 10, {}, "add --ratings=label"),
        (
            ["a", "b", "c"] * 10,
            {"codebook": {"x": ["a", "b"]}, "label_column": "label"},
            "'c' in 'label' are not in the codebook",
        ),
        (["a", "b"] * 10, {"score_columns": "Label"}, "holds the labels"),
        (["a", "b"] * 10, {"method": "bias"}, "adapts one producer"),
    ],
)
def test_a_mistake_is_explained(target, labels, options, message):
    labels = pd.Series(labels, dtype=object).reindex(range(100))
    with pytest.raises(ModaError, match=message):
        moda_jax.adapt(data=target[["text"]][:100].assign(label=labels), base="none", **options)


def test_class_names_that_differ_by_rounding_alone_add_nothing(study, tiny_bert, monkeypatch):
    def alike(block, texts):
        return np.tile(np.linspace(0.1, 0.7, block.width, dtype=np.float32), (len(texts), 1))

    monkeypatch.setattr("moda_jax.adapting.stacking.embedded", alike)
    labels = study["tone"].where(np.random.default_rng(0).permutation(len(study)) < 250)
    result = moda_jax.adapt(None, study[["text"]], labels, base=tiny_bert)
    assert (result.predictions["prediction"] == study["tone"]).mean() > 0.8
