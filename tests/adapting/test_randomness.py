"""Labels that are not a random sample give no interval, unless their design is known."""

import numpy as np
import pandas as pd
import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.stats.randomness import clumping_p, different_p, higher_p, mix_p
from tests.corpora import partly_labelled


def measured(bundle, table, **options):
    return moda_jax.adapt(bundle, table, method="bias", **options)


def assert_withheld(result, evidence):
    found = result.estimates
    assert (found["corrected"], found["accuracy"], found["metrics"]) == (False, None, None)
    assert {share["low"] for share in found["shares"].values()} == {None}
    assert "corrected_positive" not in result.predictions
    assert result.bundle.adapter is not None
    ways_on = ("--train_labels", "--probability_column", "--assume_random")
    assert all(part in found["warnings"][0] for part in (evidence, *ways_on))


def labelled_where(table, rows):
    return table.assign(label=table["label"].where(rows))


def test_chosen_rows(bundle, target):
    likes = np.random.default_rng(0).random(len(target))
    chosen = {
        "position": target.index,
        "confidence": abs(moda_jax.predict(bundle, target)["p_positive"] - 0.5),
        "length": target["text"].str.len(),
        "'likes'": likes,
    }
    for sign, values in chosen.items():
        table = labelled_where(target.assign(likes=likes), np.argsort(np.argsort(values)) < 200)
        assert_withheld(measured(bundle, table), sign)
        assert measured(bundle, table, assume_random=True).estimates["labelled"] == 200


@pytest.mark.parametrize(("copies", "repeated"), [(3, 100), (2, 40)])
def test_one_row_for_each_annotator(bundle, target, copies, repeated):
    table = partly_labelled(target, 100)
    table = pd.concat([table, *[table.dropna()[:repeated]] * (copies - 1)])
    result = measured(bundle, table.sample(frac=1, random_state=0))
    assert_withheld(result, f"{100 + repeated * (copies - 1)} of them hold only 100 different")


@pytest.mark.parametrize("share_of_each", [1, 0.4])
@pytest.mark.parametrize("shown_by", ["document", "neighbouring rows"])
def test_whole_documents(bundle, target, shown_by, share_of_each):
    rng = np.random.default_rng(0)
    table = target.assign(document=[f"speech {row // 12}" for row in target.index])
    is_chosen = table["document"].isin(rng.choice(table["document"].unique(), 20, replace=False))
    table = labelled_where(table, is_chosen & (rng.random(len(table)) < share_of_each))
    if shown_by == "document":
        table = table.sample(frac=1, random_state=0)
    else:
        table = table.drop(columns="document")
    assert_withheld(measured(bundle, table), shown_by)


def test_all_the_rows_with_some_flag(bundle, target):
    is_flagged = np.random.default_rng(0).random(len(target)) < 0.08
    table = labelled_where(target.assign(mentions_tax=1 * is_flagged), is_flagged)
    assert_withheld(measured(bundle, table), "'mentions_tax'")


def test_random_rows_pass_beside_columns_that_record_the_labelling(bundle, target):
    repeats = target.assign(document=target.index // 12, text=target["text"][:500].tolist() * 3)
    for seed in range(15):
        table = partly_labelled(repeats, seed=seed)
        done = table["label"].notna()
        table = table.assign(coder=np.where(done, "ann", ""), done=1 * done, second=table["label"])
        assert measured(bundle, table.assign(inclusion_probability=1 / 6)).estimates["corrected"]


def unequally_drawn(target, seed):
    """Positive rows are four times as likely to be labelled."""
    chances = np.where(target["label"] == "positive", 0.4, 0.1)
    is_drawn = np.random.default_rng(seed).random(len(target)) < chances
    return labelled_where(target, is_drawn).assign(inclusion_probability=chances)


def test_a_tables_own_probabilities_are_not_ignored(bundle, target):
    table = unequally_drawn(target, 0)
    assert_withheld(measured(bundle, table), "unequal chances")
    result = measured(bundle, table, probability_column="inclusion_probability")
    share, truth = result.estimates["shares"]["positive"], np.mean(target["label"] == "positive")
    assert share["low"] < truth < share["high"] < 0.3
    assert result.predictions["corrected_positive"].mean() == pytest.approx(truth, abs=0.04)

    ids = table.assign(id=table.index)
    lines = ids.dropna()[["id", "label", "inclusion_probability"]]
    joined = {"labels": lines, "id_column": "id"}
    assert_withheld(measured(bundle, ids[["id", "text"]], **joined), "unequal chances")
    found = measured(bundle, ids[["id", "text"]], probability_column=lines.columns[2], **joined)
    assert found.estimates["shares"] == result.estimates["shares"]


def test_intervals_cover_under_unequal_chances(bundle, target):
    hits, truth = [], np.mean(target["label"] == "positive")
    for seed in range(200):
        table = unequally_drawn(target, seed)
        result = measured(bundle, table, probability_column="inclusion_probability", level=0.9)
        accuracy = np.mean(result.predictions["prediction"] == target["label"])
        share, found = result.estimates["shares"]["positive"], result.estimates["accuracy"]
        hits.append(
            [each["low"] <= t <= each["high"] for each, t in ((share, truth), (found, accuracy))]
        )
    assert (np.mean(hits, 0) > 0.86).all()


@pytest.mark.parametrize("none", [0, None])
def test_rows_that_had_no_chance_could_be_anything(bundle, target, none):
    table = partly_labelled(target[:1000])
    table = pd.concat([table.assign(chance=0.25), target[1000:].assign(label=None, chance=none)])
    share = measured(bundle, table, probability_column="chance").estimates["shares"]["positive"]
    assert 1 / 3 < share["high"] - share["low"] < 0.45


@pytest.mark.parametrize(
    ("chance", "message"),
    [(6, "has 6. If those are weights"), (None, "has none"), (0.3, "stand for 833 rows")],
)
def test_impossible_probabilities_are_refused(bundle, target, chance, message):
    with pytest.raises(ModaError, match=message):
        measured(bundle, partly_labelled(target).assign(p=chance), probability_column="p")


def test_evaluate_counts_a_text_once_and_follows_probabilities(bundle, target):
    once, thrice = (
        moda_jax.evaluate(bundle, pd.concat([target[:100]] * copies))["accuracy"]
        for copies in (1, 3)
    )
    assert thrice == pytest.approx(once)
    rows = unequally_drawn(target, 0).dropna()
    right = moda_jax.predict(bundle, rows)["prediction"] == rows["label"]
    expected = np.average(right, weights=1 / rows["inclusion_probability"])
    assert moda_jax.evaluate(bundle, rows)["accuracy"]["estimate"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("test", "values"),
    [
        (higher_p, np.arange(3000) < 20),
        (different_p, np.arange(3000) ** 2),
        (mix_p, np.arange(3000) ** 2 // 100_000),
        (clumping_p, np.arange(3000) // 3),
        (clumping_p, np.arange(3000) ** 2 // 100_000),
    ],
)
def test_small_p_values_are_as_rare_as_they_say(test, values):
    rng = np.random.default_rng(0)
    p = np.array([test(1 * values, rng.permutation(3000) < 100) for _ in range(3000)])
    assert np.mean(p < 0.01) < 0.035
    assert np.mean(p < 0.001) < 0.006


def test_only_modas_own_columns_are_passed_over(bundle, target):
    table = partly_labelled(target)
    differs = np.where(table["label"].notna(), 0.9, 0.4) + np.linspace(0, 0.05, len(table))
    assert not measured(bundle, table.assign(step_p_value=differs)).estimates["corrected"]
    own = table.assign(tone_prediction="calm", tone_p_calm=differs)
    assert measured(bundle, own).estimates["corrected"]
