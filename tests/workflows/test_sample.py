import numpy as np
import pandas as pd
import pytest

import moda_jax
from moda_jax import ModaError
from tests.corpora import filled_in


@pytest.fixture(scope="module")
def table(target):
    return target[["text"]].assign(outlet=np.repeat(["a", "b", "c"], [1000, 480, 20]))


@pytest.fixture(scope="module")
def labels(table, target):
    return filled_in(moda_jax.sample(table), target)


@pytest.fixture(scope="module")
def estimates(bundle, table):
    return lambda labels, **options: moda_jax.adapt(bundle, table, labels, **options).estimates


def test_a_sample_is_seeded_and_shows_no_earlier_label(target):
    first, again, other = (moda_jax.sample(target, 50, seed=seed).rows for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert {*first["row_id"]} != {*other["row_id"]}
    assert first["text"].tolist() == target["text"][first["row_id"] - 1].tolist()
    assert first["draw_order"].tolist() == list(range(1, 51))
    assert ({*first["label"]}, {*first["inclusion_probability"]}) == ({""}, {50 / 1500})


def test_groups_get_equal_numbers_as_far_as_they_have_rows(table):
    sample = moda_jax.sample(table, 220, by="outlet", show="outlet")
    probabilities = sample.rows.groupby("outlet")["inclusion_probability"].agg(["size", "mean"])
    assert probabilities.to_numpy() == pytest.approx(
        np.array([[100, 0.1], [100, 100 / 480], [20, 1]])
    )
    widths = [group.width for group in sample.expected_by_group.values()]
    assert widths == pytest.approx([0.183, 0.172, 0], abs=0.001)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_sorted_and_resaved_sample_gives_the_same_result(
    table, target, labels, estimates, tmp_path, kind
):
    path = tmp_path / f"sample.{kind}"
    moda_jax.save(moda_jax.sample(table), path)
    sheet = pd.read_csv(path) if kind == "csv" else pd.read_excel(path, engine="openpyxl")
    sheet["label"] = labels["label"].str.title()
    sheet = sheet.sort_values("text").astype({"row_id": float}).iloc[:, ::-1]
    if kind == "csv":
        sheet.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252")
    else:
        sheet.to_excel(path, index=False, engine="openpyxl")
    assert estimates(path) == estimates(labels)


def test_stopping_early_is_a_smaller_sample(table, target, labels, estimates):
    stopped = labels.assign(label=labels["label"].where(labels["draw_order"] <= 100))
    assert estimates(stopped) == estimates(filled_in(moda_jax.sample(table, 100), target))


def test_extending_keeps_the_rows_and_labels(table, labels):
    longer = moda_jax.sample(table, 400, extend=labels[::-1], seed=9).rows
    assert longer["row_id"].tolist() == moda_jax.sample(table, 400).rows["row_id"].tolist()
    assert longer["label"].tolist() == [*labels["label"], *[""] * 150]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_extending_keeps_the_columns_that_coders_added(table, labels, tmp_path, kind):
    sheet = labels.assign(sure=labels["draw_order"] % 3, **{"": ""})
    sheet.insert(3, "=note", "- row " + labels["row_id"].astype(str))
    moda_jax.save(moda_jax.sample(table, 260, extend=sheet.drop(7)[::-1]), tmp_path / f"s.{kind}")
    longer = moda_jax.sample(table, 300, extend=tmp_path / f"s.{kind}").rows.fillna("")
    assert longer.columns.tolist() == sheet.columns[:-1].tolist()
    for name in ("=note", "sure"):
        expected = sheet[name].astype(str).mask(sheet.index == 7, "")
        assert longer[name].tolist() == [*expected, *[""] * 50]


def test_skipped_rows_widen_the_intervals_to_cover_them(labels, estimates):
    hard = (labels["label"] == "positive") & (labels["draw_order"] < 200)
    found = estimates(labels.assign(label=labels["label"].mask(hard)), by="outlet")
    assert found == estimates(labels[~hard], by="outlet")
    assert found["skipped"] == hard.sum()
    assert "skipped" in found["warnings"][0]
    complete = estimates(labels)
    for skipping, truth in (
        (found["shares"]["positive"], complete["shares"]["positive"]),
        (found["accuracy"], complete["accuracy"]),
    ):
        assert skipping["low"] < truth["estimate"] < skipping["high"]
        assert skipping["high"] - skipping["low"] > hard.mean()


def test_groups_that_labelling_never_reached_could_be_anything(table, target, estimates):
    found = estimates(filled_in(moda_jax.sample(table, by="outlet"), target)[:1])
    assert all(share["high"] > 1 / 3 for share in found["shares"].values())
    assert any("no drawn row" in text for text in found["warnings"])


def test_coders_count_once_and_their_agreement_is_reported(labels, estimates):
    dissenter = labels[:100].assign(label="positive")
    found, alone = estimates([labels, labels, dissenter]), estimates(labels)
    assert (found["labelled"], found["shares"]) == (250, alone["shares"])
    assert (found["agreement"]["coders"], found["agreement"]["rows_coded_twice"]) == (3, 250)
    assert 0.3 < found["agreement"]["krippendorff_alpha"] < 0.7


def test_train_labels_adapt_the_model_and_enter_no_estimate(bundle, table, target, labels):
    few = labels[:20]
    helped, alone = (
        moda_jax.adapt(bundle, table, few, train_labels=t) for t in (target[:800], None)
    )
    assert helped.estimates["labelled"] == np.sum(helped.estimates["confusion"]) == 20
    assert helped.estimates["train_labels"] == 800 - (few["row_id"] <= 800).sum()
    right = [(each.predictions["prediction"] == target["label"])[800:] for each in (helped, alone)]
    assert right[0].mean() > right[1].mean() + 0.02
    only = moda_jax.adapt(bundle, table, train_labels=target[:300]).estimates
    assert (only["method"], only["accuracy"], only["corrected"]) == ("auto", None, False)


def test_chosen_examples_of_one_class_skew_nothing(bundle, table, target, labels):
    positive = target["label"] == "positive"
    alone, helped = (
        moda_jax.adapt(bundle, table, labels, train_labels=t) for t in (None, target[positive])
    )
    p_helped = helped.predictions["p_positive"]
    assert helped.estimates["accuracy"]["estimate"] > alone.estimates["accuracy"]["estimate"] - 0.02
    assert p_helped.mean() == pytest.approx(positive.mean(), abs=0.03)
    in_sample = moda_jax.predict(helped.bundle, table)["p_positive"]
    assert p_helped[positive].mean() < in_sample[positive].mean() - 0.01


def test_texts_without_letters_are_not_copies_of_each_other(bundle):
    chosen = {"text": [":)", ":(", ":("], "label": ["positive", "negative", "negative"]}
    result = moda_jax.adapt(bundle, [":)", ":(", "?"], train_labels=chosen)
    assert result.estimates["train_labels"] == 2
    alone = moda_jax.predict(result.bundle, ["?"])["p_positive"][0]
    assert result.predictions["p_positive"][2] == pytest.approx(alone, abs=1e-6)


def test_texts_that_differ_in_an_emoji_keep_their_own_predictions(tmp_path, target):
    (tmp_path / "faces.csv").write_text("word,weight\n😀,1\n😡,-1\n", "utf-8")
    texts = [f"{text} {face}" for text in target["text"][:20] for face in "😀😡"]
    chosen = {"text": texts[:30], "label": ["positive", "negative"] * 15}
    result = moda_jax.adapt(tmp_path / "faces.csv", texts, train_labels=chosen, method="bias")
    assert result.estimates["train_labels"] == 30
    assert result.predictions["prediction"].tolist() == ["positive", "negative"] * 20


def test_a_mangled_copy_of_a_sampled_row_is_not_trained_on(bundle):
    texts = ["it’s fine 😀", "it’s bad 😡", "so so 😀", "so so 😡", "it’s bad 😡"]
    chosen = {"text": ["It's fine ?", "It's bad ?", "so so ?", "new"], "label": ["positive"] * 4}
    for sampled, kept in ((0, 2), (4, 2), (3, 3)):
        labels = ["negative" if row == sampled else None for row in range(5)]
        result = moda_jax.adapt(bundle, texts, labels, train_labels=chosen, method="bias")
        assert result.estimates["train_labels"] == kept


def test_na_is_a_skip_only_beside_empty_cells(bundle, target):
    cells = [*target["label"][:100], *["NA"] * 20]
    for rest, skipped in (("", 20), ("NA", 0)):
        found = moda_jax.adapt(
            bundle, target, cells + [rest] * 1380, method="bias", assume_random=True
        ).estimates
        assert (found["labelled"], found["skipped"]) == (100, skipped)


def test_evaluate_weights_a_stratified_sample(bundle, table, target):
    rows = filled_in(moda_jax.sample(table, by="outlet"), target)
    right = moda_jax.predict(bundle, rows)["prediction"] == rows["label"]
    expected = np.average(right, weights=1 / rows["inclusion_probability"])
    assert moda_jax.evaluate(bundle, rows)["accuracy"]["estimate"] == pytest.approx(expected)


def test_evaluate_allows_for_a_sheets_skipped_rows(bundle, labels):
    is_wrong = moda_jax.predict(bundle, labels)["prediction"] != labels["label"]
    skipping = labels.assign(label=labels["label"].mask(is_wrong & (labels["draw_order"] < 240)))
    found = moda_jax.evaluate(bundle, skipping[::-1])
    assert found["skipped"] == skipping["label"].isna().sum()
    assert found["accuracy"]["low"] < 1 - is_wrong.mean() < 0.9 < found["accuracy"]["estimate"]


def test_labels_for_other_rows_are_refused(bundle, table, target, labels):
    cases = {
        "all its columns": (table, labels.assign(text=labels["text"].to_numpy()[::-1])),
        "drawn from 1,500 rows": (table[:-1], labels),
        "twice": (table, pd.concat([labels, labels[:1]])),
        "different samples": (table, [labels, moda_jax.sample(table, seed=1).rows]),
        "not a file from `moda sample`": (table, target),
    }
    for message, arguments in cases.items():
        with pytest.raises(ModaError, match=message):
            moda_jax.adapt(bundle, *arguments)
