import numpy as np
import pandas as pd
import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning
from tests import corpora

WORDS = {"base": "none"}


def filled(sample, truth, columns=("label",)):
    rows = sample.rows.copy()
    return rows.assign(**{c: truth[c].to_numpy()[rows["row_id"] - 1] for c in columns})


def in_rounds(table, truth, totals, columns=("label",), **options):
    sheet, options = None, {"label_column": columns, "targeted": True} | WORDS | options
    for total in totals:
        sheet = filled(moda_jax.sample(table, total, extend=sheet, **options), truth, columns)
    return sheet


@pytest.fixture(scope="module")
def table(target):
    return target[["text"]].assign(outlet=np.repeat(["a", "b", "c"], [1000, 480, 20]))


@pytest.fixture(scope="module")
def sheet(table, target):
    return in_rounds(table, target, [80, 160, 250])


@pytest.fixture(scope="module")
def estimates(table):
    return lambda labels, data=table: moda_jax.adapt(None, data, labels, **WORDS).estimates


def test_a_round_keeps_the_earlier_rows_and_favours_those_that_the_model_gets_wrong(
    table, target, sheet
):
    assert sheet["row_id"][:80].tolist() == moda_jax.sample(table, 80).rows["row_id"].tolist()
    assert sheet["row_id"].is_unique
    assert (1 / sheet["inclusion_probability"]).sum() == pytest.approx(1500, rel=0.15)
    result = moda_jax.adapt(None, table, sheet, **WORDS)
    is_wrong = (result.predictions["prediction"] != target["label"]).to_numpy()[sheet["row_id"] - 1]
    chances = sheet["inclusion_probability"]
    assert chances[is_wrong].mean() > 1.2 * chances[~is_wrong].mean()
    assert result.estimates["targeted"]


def test_every_estimate_weighs_rows_by_their_recorded_chance(table, bundle, sheet, tmp_path):
    weights, is_positive = 1 / sheet["inclusion_probability"], sheet["label"] == "positive"
    weighted = np.average(is_positive, weights=weights)
    assert is_positive.mean() > weighted + 0.03
    result = moda_jax.adapt(None, table, sheet, **WORDS)
    moda_jax.save(result, tmp_path)
    for source in (result, tmp_path):
        shares = moda_jax.estimate(source).estimates.set_index("term").loc["positive"]
        assert shares["labels_only"] == pytest.approx(weighted, abs=1e-4)
        assert shares["low"] == pytest.approx(result.estimates["shares"]["positive"]["low"])
    is_right = moda_jax.predict(bundle, sheet["text"])["prediction"] == sheet["label"]
    accuracy = moda_jax.evaluate(bundle, sheet)["accuracy"]["estimate"]
    assert accuracy == pytest.approx(np.average(is_right, weights=weights), abs=1e-4)
    report = (tmp_path / "report.html").read_text()
    assert "Each label was worth" in report
    assert "drawn in rounds with known probabilities" in report


@pytest.mark.parametrize("stop", [60, 160])
def test_a_coder_who_stops_gets_the_sample_that_ended_there(
    table, target, bundle, sheet, estimates, stop
):
    shorter = in_rounds(table, target, [stop] if stop < 80 else [80, stop])
    stopped = sheet.assign(label=sheet["label"].where(sheet["draw_order"] <= stop))
    expected = estimates(shorter)["shares"]["positive"]
    accuracy = moda_jax.evaluate(bundle, shorter)["accuracy"]
    for labels in (stopped, sheet[:stop]):
        assert estimates(labels)["shares"]["positive"] == pytest.approx(expected, abs=1e-4)
        found = moda_jax.evaluate(bundle, labels)["accuracy"]
        assert found == pytest.approx(accuracy, abs=1e-3)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_sorting_and_rounding_in_a_spreadsheet_change_nothing(
    table, sheet, estimates, tmp_path, kind
):
    saved, path = sheet.sort_values("text").round(2), tmp_path / f"sheet.{kind}"
    saved.to_csv(path, sep=";", decimal=",") if kind == "csv" else saved.to_excel(path)
    assert estimates(path)["shares"] == estimates(sheet)["shares"]
    resorted = estimates(path, table.sort_values("text"))["shares"]["positive"]
    assert resorted == pytest.approx(estimates(sheet)["shares"]["positive"])


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda s: s.drop(columns="draw_record"), "lost its column 'draw_record'"),
        (lambda s: s.assign(draw_record=s["draw_record"].sort_values().to_numpy()), "or changed"),
        (lambda s: s.assign(row_id=np.roll(s["row_id"], 1)), "another row"),
        (lambda s: s.drop(index=100), r"deleted from a targeted sample \(draw_order 101\)"),
    ],
)
def test_a_sheet_whose_chances_are_lost_is_refused(sheet, estimates, slip, message):
    with pytest.raises(ModaError, match=message):
        estimates(slip(sheet))


def test_a_targeted_sheet_never_passes_for_random_labels(table, bundle, sheet):
    bare, with_ids = (
        sheet.drop(columns=["sample_plan", "inclusion_probability"]),
        table.reset_index(),
    )
    with pytest.raises(ModaError, match="from a targeted sample"):
        moda_jax.evaluate(bundle, bare)
    with pytest.raises(ModaError, match="from a targeted sample"):
        moda_jax.adapt(bundle, with_ids, bare.assign(index=bare["row_id"] - 1), id_column="index")


def test_labels_copied_into_the_table_give_an_interval_only_if_they_were_random(
    table, target, sheet
):
    def copied(rows):
        labels = target["label"].where(target.index.isin(rows["row_id"] - 1))
        return moda_jax.adapt(None, table[["text"]], labels, **WORDS).estimates

    assert "a sheet of Moda's with unequal chances" in copied(sheet)["warnings"][0]
    assert copied(moda_jax.sample(table).rows.drop(index=[90, 120]))["corrected"]


def test_copies_from_earlier_rounds_join_and_copies_that_parted_do_not(
    table, target, sheet, estimates
):
    copies = [in_rounds(table, target, [80]), in_rounds(table, target, [80, 160]), sheet]
    together = estimates(copies)
    assert together["shares"] == estimates(sheet)["shares"]
    assert together["agreement"]["rows_coded_twice"] == 160
    assert estimates([sheet[:150], sheet[100:]])["shares"] == together["shares"]
    with pytest.raises(ModaError, match="each extended on their own"):
        estimates([sheet, in_rounds(table, target, [80, 250])])


def test_a_random_round_may_follow_a_targeted_one(table, sheet):
    longer = moda_jax.sample(table, 700, extend=sheet).rows
    assert longer["label"][:250].tolist() == sheet["label"].tolist()
    assert longer["inclusion_probability"].min() == pytest.approx(700 / 1500, rel=0.1)


def test_groups_keep_like_numbers_of_rows(table, target):
    sheet = in_rounds(table, target, [60, 220], by="outlet", show="outlet")
    assert sheet["outlet"].value_counts().sort_index().tolist() == pytest.approx(
        [100, 100, 20], abs=20
    )
    groups = moda_jax.adapt(None, table, sheet, by="outlet", **WORDS).estimates["groups"]
    for name, share in (target["label"] == "positive").groupby(table["outlet"]).mean().items():
        found = groups[name]["shares"]["positive"]
        assert found["low"] - 1e-9 <= share <= found["high"] + 1e-9
    with pytest.raises(ModaError, match="keep the table's groups"):
        moda_jax.adapt(None, table.assign(outlet=table["outlet"].to_numpy()[::-1]), sheet, **WORDS)


def test_several_variables_and_a_rating(study):
    columns, options = ("tone", "codes", "stars"), {"ratings": "stars"}
    sheet = in_rounds(study[["text"]], study, [80, 200], columns, aim="Immigration", **options)
    assert study["immigration"][sheet["row_id"][80:] - 1].mean() > 1.2 * study["immigration"].mean()
    sheet.loc[150:, "stars"] = None
    found = moda_jax.adapt(None, study[["text"]], sheet, label_column=columns, **options, **WORDS)
    stars, code = (found.estimates["variables"][name] for name in ("stars", "immigration"))
    assert (stars["labelled"], code["labelled"]) == (150, 200)
    assert stars["mean"]["low"] < study["stars"].mean() < stars["mean"]["high"]
    assert (
        code["shares"]["yes"]["low"] < study["immigration"].mean() < code["shares"]["yes"]["high"]
    )
    with pytest.raises(ModaError, match="--aim names 'war'.*'attack'"):
        in_rounds(study[["text"]], study, [80, 200], columns, aim="war", **options)


def test_keywords_aim_a_first_round_of_a_large_table():
    texts = [f"{'Thanks (a lot)' if n % 50 == 0 else 'no_unthankful'} {n}" for n in range(20_000)]
    rows = moda_jax.sample(texts, 200, targeted=True, keywords="thanks (a,grateful").rows
    has = rows["text"].str.startswith("Thanks")
    chances = rows["inclusion_probability"].groupby(has).mean()
    assert chances[True] / chances[False] == pytest.approx((0.25 / 0.02) ** 0.5, rel=0.15)
    with pytest.warns(ModaWarning, match="holds 'thankful'"):
        moda_jax.sample(texts, 20, targeted=True, keywords="thankful")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda s, t: {"keywords": "a", "targeted": False}, "Add --targeted"),
        (lambda s, t: {"cluster": "text"}, "not whole clusters"),
        (lambda s, t: {"extend": s.assign(label="")}, "needs 10 or more"),
        (lambda s, t: {"extend": s, "n": 250}, "delete them from its end"),
        (lambda s, t: {"extend": s, "data": t[::-1]}, "Give the table as it was"),
    ],
)
def test_a_round_that_cannot_be_drawn_says_why(table, sheet, options, message):
    with pytest.raises(ModaError, match=message):
        moda_jax.sample(
            **{"data": table, "n": 300, "targeted": True} | WORDS | options(sheet, table)
        )


def test_rounds_narrow_intervals_that_still_cover(bundle):
    truth = corpora.domain_rows("tweets", 1000)
    share, table, found = (truth["label"] == "positive").mean(), truth[["text"]], []
    for seed in range(12):
        sheets = [in_rounds(table, truth, totals, seed=seed) for totals in ([200], [70, 200])]
        results = (moda_jax.adapt(None, table, each, seed=seed, **WORDS) for each in sheets)
        found.append([[*each.estimates["shares"]["positive"].values()] for each in results])
    _, low, high = np.array(found).T
    assert np.mean((low[1] < share) & (share < high[1])) > 0.8
    assert (high - low)[1].mean() < (high - low)[0].mean()


def test_worth_is_one_for_a_useless_model_and_absent_for_a_census(target):
    shuffled = target.assign(text=target["text"].to_numpy()[::-1])
    worth = moda_jax.adapt(None, corpora.partly_labelled(shuffled), **WORDS).estimates["worth"]
    assert (worth["per_label"], worth["labels"]) == pytest.approx((1, 250), rel=0.04)
    assert moda_jax.adapt(None, target[:100], **WORDS).estimates["worth"] is None


def test_coders_and_rulings_in_one_sheet(table, bundle, sheet, estimates):
    flipped = sheet["label"].map({"positive": "negative", "negative": "positive"})
    first = sheet.assign(coder="A", label=flipped.where(sheet.index < 30, sheet["label"]))
    lines = pd.concat([first, sheet[:60].assign(coder="b"), sheet[:30].assign(coder="Ruling")])
    found = estimates(lines)
    assert found["shares"] == estimates(sheet)["shares"]
    counts = [found["agreement"][k] for k in ("coders", "rows_coded_twice", "rulings", "ties")]
    assert counts == [2, 60, 30, 0]
    assert moda_jax.evaluate(bundle, lines) == moda_jax.evaluate(bundle, sheet)
    longer = moda_jax.sample(table, 300, extend=lines, targeted=True, **WORDS).rows
    assert longer["coder"].fillna("").value_counts().to_dict() == {
        "A": 250,
        "b": 60,
        "": 50,
        "Ruling": 30,
    }
    with pytest.raises(ModaError, match="in the sample twice"):
        estimates(pd.concat([first, first[:1].assign(coder=" a")]))
