"""Ratings, several codes at once, and several coders."""

import json

import krippendorff
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import moda_jax
from moda_jax import ModaError
from tests import corpora
from tests.corpora import with_labels


def adapt(*arguments, **options):
    return moda_jax.adapt(None, *arguments, **{"base": "none"} | options)


def holds(interval, truth):
    return interval["low"] <= truth <= interval["high"]


def filled_in(study, columns, n=250):
    rows = moda_jax.sample(study[["text", "party"]], n, label_column=columns).rows
    return rows.assign(**{c: study[c].to_numpy()[rows["row_id"] - 1] for c in columns.split(",")})


def test_a_rating_gets_its_mean_its_distribution_and_its_errors(study, tmp_path):
    result = adapt(with_labels(study, "stars"), ratings="stars", by="party")
    found, rows, truth = result.estimates, result.predictions, study["stars"]
    assert holds(found["mean"], truth.mean())
    assert found["mean"]["high"] - found["mean"]["low"] < 0.7 * 2 * 1.96 * truth.std() / 250**0.5
    assert not {"shares", "accuracy"} & {*found}
    assert holds(found["error"], (rows["prediction"] - truth).abs().mean())
    assert holds(found["correlation"], rows["prediction"].corr(truth))
    assert holds(found["distribution"]["5"], np.mean(truth == 5))
    means = truth.groupby(study["party"]).mean()
    assert holds(found["groups"]["left"]["mean"], means["left"])
    assert holds(found["differences"][0]["mean"], means["left"] - means["right"])
    assert rows["corrected"].mean() == pytest.approx(found["mean"]["estimate"], abs=0.01)

    moda_jax.save(result, tmp_path)
    again = moda_jax.predict(tmp_path / "bundle", study["text"])["prediction"]
    assert_allclose(
        *(each[rows["labelled"] == 0] for each in (again, rows["prediction"])), atol=1e-4
    )
    assert "Ratings from 1 to 5" in (tmp_path / "bundle" / "README.md").read_text()


def test_a_rating_on_another_scale_gives_the_same_result(study):
    rows = with_labels(study, "stars")
    first = adapt(rows, ratings="stars").estimates
    second = adapt(rows.assign(stars=12.5 * rows["stars"] - 100), ratings="stars").estimates
    assert second["distribution"] is None
    assert second["mean"] == pytest.approx({k: 12.5 * v - 100 for k, v in first["mean"].items()})


def test_a_census_has_its_exact_mean(study):
    found = adapt(study[["text", "stars"]][:200], ratings="stars").estimates["mean"]
    assert [*found.values()] == pytest.approx([study["stars"][:200].mean()] * 3)


def test_with_a_useless_model_the_interval_is_about_students(study):
    rows = with_labels(study.assign(text="the same"), "stars", 100)
    found, labels = adapt(rows, ratings="stars").estimates, rows["stars"].dropna()
    half = np.ptp(stats.ttest_1samp(labels, 0).confidence_interval()) / 2 * (1 - 100 / 1200) ** 0.5
    assert (found["mean"]["high"] - found["mean"]["low"]) / 2 == pytest.approx(half, rel=0.05)
    assert "no clear correlation" in found["warnings"][0]


def test_intervals_of_means_cover(study):
    truth, covered = study[:400].assign(stars=np.exp(study["stars"])), []
    for seed in range(60):
        found = adapt(with_labels(truth, "stars", 60, seed), ratings="stars", assume_random=True)
        covered.append(holds(found.estimates["mean"], truth["stars"].mean()))
    assert np.mean(covered) >= 0.9


def test_a_producer_trains_on_ratings_and_a_consumer_brings_the_mean(study, tmp_path):
    source = corpora.study_rows(900, seed=1)
    source = source.assign(domain=np.where(source["stars"] + source.index % 3 > 4, "kind", "stern"))
    moda_jax.save(moda_jax.train(source, ratings="stars"), tmp_path)
    assert "held-out correlation" in (tmp_path / "README.md").read_text()
    measured = moda_jax.evaluate(tmp_path, study)
    predicted = moda_jax.predict(tmp_path, study)["prediction"]
    assert measured["correlation"]["estimate"] == pytest.approx(predicted.corr(study["stars"]))
    assert measured["correlation"]["low"] > 0.8
    stern = study.assign(stars=np.maximum(study["stars"] - 1, 1))
    for method in ("bias", "auto"):
        result = moda_jax.adapt(tmp_path, with_labels(stern, "stars"), method=method)
        errors = {
            name: each["error"]["estimate"] for name, each in result.estimates["metrics"].items()
        }
        assert errors["after"] < errors["before"] - 0.15
        assert holds(result.estimates["mean"], stern["stars"].mean())
    with pytest.raises(ModaError, match="Ratings are learned by"):
        moda_jax.train(source, ratings="stars", head="gr")


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("good", {}, "must be numbers, but hold 'good'"),
        ("44", {}, "from 1 to 5, but for 44"),
        ("9", {}, "but for 9"),
        ("-1", {}, "but for -1"),
        ("6", {"codebook": {"stars": {"scale": [1, 5]}}}, "from 1 to 5, but one is 6"),
    ],
)
def test_a_slip_in_a_rating_is_refused(study, cell, options, message):
    sheet = filled_in(study, "stars").astype({"stars": str})
    sheet.at[3, "stars"] = cell
    with pytest.raises(ModaError, match=message):
        adapt(study[["text"]], sheet, ratings="stars", **options)


@pytest.mark.parametrize("codes", [(8, 9), (98, 99), (-8, -9), (-1, -1)])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_codes_for_no_rating_are_refused_on_any_scale(study, codes, noise):
    sheet = filled_in(study, "stars")
    sheet["stars"] = sheet["stars"] + noise * np.random.default_rng(0).random(250)
    sheet.loc[:9, "stars"] = codes * 5
    with pytest.raises(ModaError, match="mean no rating"):
        adapt(study[["text"]], sheet, ratings="stars")


@pytest.mark.parametrize(
    ("columns", "member"),
    [
        ("attack,immigration", {"score_columns": "attack_p_1,immigration_p_1"}),
        ("attack,immigration", {"prediction_column": "attack_prediction"}),
        ("stars", {"prediction_column": "prediction", "ratings": "stars"}),
    ],
)
def test_predictions_from_these_very_labels_are_refused(study, columns, member, tmp_path):
    table, sheet = study[["text"]], filled_in(study, columns)
    first = adapt(table, sheet, label_column=columns, ratings=member.get("ratings"))
    moda_jax.save(moda_jax.predict(first.bundle, table), tmp_path / "scored.csv")
    with pytest.raises(ModaError, match="carry the marks"):
        adapt(tmp_path / "scored.csv", sheet, label_column=columns, **member)
    assert adapt(first.predictions, sheet, label_column=columns, **member).estimates["rows"] == 1200


@pytest.mark.parametrize(
    ("stray", "message"),
    [("calm/harsh", "only 'calm/harsh' lists several"), ("calm;", "slip for 'calm'")],
)
def test_one_stray_cell_does_not_change_the_kind_of_variable(study, stray, message):
    sheet = filled_in(study, "tone")
    sheet.at[5, "tone"] = stray
    with pytest.raises(ModaError, match=message):
        adapt(study[["text"]], sheet, label_column="tone")


def test_codes_in_a_file_of_ids(study):
    table = study.rename_axis("id").reset_index()
    coded = table[["id", "codes"]].sample(300, random_state=0).query("codes != 'none'")
    options = {"id_column": "id", "label_column": "codes", "assume_random": True}
    found = adapt(table[["id", "text"]], coded, **options).estimates
    assert "every share is too high" in found["warnings"][0]
    lines = coded.assign(codes=coded["codes"].str.split(";")).explode("codes")
    with pytest.raises(ModaError, match="give each id one line"):
        adapt(table[["id", "text"]], lines, **options)


def test_several_variables_share_one_pass_one_result_and_one_bundle(
    study, tiny_bert, moda, texts_read
):
    with_labels(study, "tone,codes,stars").to_csv("mine.csv", index=False)
    run = moda(
        f"adapt --data=mine.csv --label_column=tone,codes,stars --ratings=stars --base={tiny_bert} "
        "--by=party --out=r"
    )
    assert run.status == 0, run.err
    assert len(texts_read) == len({*texts_read}) >= study["text"].nunique()
    with open("r/estimates.json") as file:  # noqa: PTH123
        found = json.load(file)["variables"]
    assert [*found] == ["tone", "attack", "immigration", "stars"]
    assert holds(found["immigration"]["shares"]["yes"], study["immigration"].mean())
    rows, again = pd.read_csv("r/predictions.csv"), moda_jax.predict("r/bundle", study)
    assert {"tone_corrected_calm", "attack_labelled", "stars_corrected"} <= {*rows}
    for name in ("tone_p_warm", "attack_p_yes", "stars_prediction"):
        assert_allclose(
            *(each[name][rows["tone_labelled"] == 0] for each in (rows, again)), atol=1e-3
        )
    fresh = moda_jax.evaluate("r/bundle", corpora.study_rows(300, seed=1))["variables"]
    assert fresh["attack"]["kappa"]["low"] > 0.5
    assert fresh["stars"]["correlation"]["low"] > 0.75


def test_a_learned_bundle_is_adapted_again_with_its_own_variables(study):
    columns = {"label_column": "tone,codes,stars", "ratings": "stars"}
    first = adapt(with_labels(study.query("stars > 1"), "tone,codes,stars"), **columns).bundle
    fresh = corpora.study_rows(400, seed=2)
    found = moda_jax.adapt(first, with_labels(fresh, "tone,codes,stars", 80)).estimates["variables"]
    assert ([*found], found["stars"]["scale"]) == ([each.name for each in first.variables], (1, 5))
    assert found["attack"]["members"]["bundle"]["alone"] > 0.8
    assert moda_jax.evaluate(first, fresh)["variables"]["stars"]["rows"] == 400
    with pytest.raises(ModaError, match="'atack' in 'codes' are not in the model"):
        moda_jax.evaluate(first, fresh.replace("attack", "atack"))


@pytest.mark.parametrize(
    "spelled",
    [
        "; ".join,
        "|".join,
        ",".join,
        " + ".join,
        json.dumps,
        lambda codes: ";".join(codes[::-1]).upper(),
    ],
)
def test_lists_give_what_columns_do(study, spelled):
    columns = adapt(
        study[["text"]], filled_in(study, "attack,immigration"), label_column="attack,immigration"
    )
    lists = [[] if each == "none" else each.split(";") for each in study["codes"]]
    sheet = filled_in(study.assign(label=[spelled(each) or "None" for each in lists]), "label")
    found = adapt(study[["text"]], sheet).estimates["variables"]
    assert [name.lower() for name in found] == ["attack", "immigration"]
    for listed, own in zip(found.values(), columns.estimates["variables"].values(), strict=True):
        assert listed["shares"]["yes"] == pytest.approx(own["shares"]["1"])


def test_a_list_never_becomes_a_class_in_training(study):
    with pytest.raises(ModaError, match="'attack;immigration' lists several codes"):
        moda_jax.train(study, label_column="codes")


def test_a_class_may_have_a_comma_in_its_name(study):
    rows = with_labels(study.replace({"calm": "Law, crime", "harsh": "Health & care"}), "tone")
    assert len(adapt(rows, label_column="tone").estimates["shares"]) == 3
    named = study["codes"].str.replace("attack", "A & b").str.replace("immigration", "C & b")
    found = adapt(study[["text"]], filled_in(study.assign(label=named), "label")).estimates
    assert [*found["variables"]] == ["A & b", "C & b"]


def test_an_empty_cell_is_never_quietly_a_no(study):
    table = with_labels(study, "tone,attack,codes")
    ticks = table.assign(attack=table["attack"].replace(0, np.nan))
    for columns in ("attack", "tone,attack"):
        with pytest.raises(ModaError, match="only '1' and empty cells"):
            adapt(ticks, label_column=columns)
    sheet = filled_in(study.replace("none", ""), "codes")
    found = adapt(study[["text"]], sheet, label_column="codes").estimates["variables"]["attack"]
    assert holds(found["shares"]["yes"], study["attack"].mean())
    assert "type 'none'" in found["warnings"][0]


def test_a_variable_may_stop_early_or_have_no_case_but_needs_labels(study):
    sheet, table = filled_in(study.assign(rare=0), "tone,attack,rare"), study[["text"]]
    sheet["attack"] = sheet["attack"].where(sheet.index < 100)
    found = adapt(table, sheet, label_column="tone,attack,rare").estimates["variables"]
    assert [(each["labelled"], each["skipped"]) for each in found.values()] == [
        (250, 0),
        (100, 0),
        (250, 0),
    ]
    assert 0.008 < found["rare"]["shares"]["1"]["high"] < 0.02
    with pytest.raises(ModaError, match="No row has a label in 'attack'"):
        adapt(table, sheet.assign(attack=""), label_column="tone,attack")


def test_agreement_suits_the_variable(study):
    first, rng = filled_in(study, "stars"), np.random.default_rng(0)
    second = first.assign(stars=np.clip(first["stars"] + rng.integers(-1, 2, 250), 1, 5))
    both = [first["stars"], second["stars"]]
    for scale, ratings in (("interval", "stars"), ("nominal", None)):
        found = adapt(
            study[["text"]], [first, second], label_column="stars", ratings=ratings
        ).estimates
        agreement, expected = (
            found["agreement"],
            krippendorff.alpha(both, level_of_measurement=scale),
        )
        assert agreement["low"] < agreement["krippendorff_alpha"] == pytest.approx(expected)
        assert agreement["ties"] == (0 if ratings else (both[0] != both[1]).sum())
        assert any("agree poorly" in each for each in found["warnings"]) == (scale == "nominal")


def test_rulings_settle_the_disagreements(study, moda):
    right = filled_in(study, "tone,codes")
    first, second = right.copy(), right.copy()
    first.loc[:29, "tone"], second.loc[20:59, "codes"] = "calm", "attack"
    study[["text"]].to_csv("mine.csv", index=False)
    for name, sheet in {"a": first, "b": second, "right": right}.items():
        sheet.to_csv(f"{name}.csv", index=False)
    command = "adapt --data=mine.csv --label_column=tone,codes --base=none"
    assert "disagreements.csv" in moda(f"{command} --labels=a.csv,b.csv --out=r").out
    disputed = pd.read_csv("r/disagreements.csv")
    assert len(disputed) == (first != second).sum().sum()
    for unfilled in (disputed, disputed[:0]):
        unfilled.to_csv("unfilled.csv", index=False)
        run = moda(f"{command} --labels=a.csv,b.csv --rulings=unfilled.csv --out=x")
        assert "no 'ruling' yet" in run.err
    disputed["ruling"] = [
        study[name][row - 1]
        for row, name in zip(disputed["row_id"], disputed["variable"], strict=True)
    ]
    disputed[::-1].to_excel("ruled.xlsx", index=False)
    assert moda(f"{command} --labels=a.csv,b.csv --rulings=ruled.xlsx --out=ruled").status == 0
    assert moda(f"{command} --labels=right.csv --out=r").status == 0
    with open("ruled/estimates.json") as ruled, open("r/estimates.json") as expected:  # noqa: PTH123
        pairs = [
            *zip(
                *(json.load(each)["variables"].values() for each in (ruled, expected)), strict=True
            )
        ]
    assert all(found["shares"] == wanted["shares"] for found, wanted in pairs)
    assert all(
        found["agreement"]["ties"] == 0 < found["agreement"]["rulings"] for found, _ in pairs
    )

    disputed.assign(ruling="atack").query("variable == 'codes'").to_csv("slip.csv", index=False)
    assert "'atack'" in moda(f"{command} --labels=a.csv,b.csv --rulings=slip.csv --out=x").err
    study[["text"]][::-1].to_csv("mine.csv", index=False)
    assert (
        "order that it had"
        in moda(f"{command} --labels=a.csv,b.csv --rulings=ruled.xlsx --out=x").err
    )
    assert "goes in --rulings" in moda(f"{command} --labels=a.csv,ruled.xlsx --out=x").err
