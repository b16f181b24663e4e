import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import proportion_confint

from moda_jax import ModaError, estimate
from moda_jax.estimands.regression import imputations
from moda_jax.study.draws import Draws
from tests.measurements import measured, world

TRUTH = world()
CENSUS, STUDY = measured(TRUTH), measured(TRUTH, 250)
WIDE = TRUTH.assign(harsh=(TRUTH["tone"] == "harsh") * 1)
FAMILIES = {"logit": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def fit(measurement, formula, **options):
    return estimate(measurement, formula=formula, **options).estimates.set_index("term")


def reference(formula, family="linear", cluster=None, rows=WIDE, weights=None):
    errors = {"cov_type": "HC1"}
    if cluster:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": rows[cluster]}}
    if family == "linear":
        return smf.wls(formula, rows, weights=1 if weights is None else weights).fit(**errors)
    return smf.glm(formula, rows, family=FAMILIES[family]).fit(tol=1e-12, **errors)


def with_reference_order(rows):
    return rows.assign(party=pd.Categorical(rows["party"], ["Con", "Lab", "LD"]))


@pytest.mark.parametrize("cluster", [None, "speaker"])
@pytest.mark.parametrize(
    ("family", "formula"),
    [
        ("linear", "stars ~ party * x + I(x ** 2)"),
        ("linear", "y ~ tone + attack:x + np.log(stars)"),
        ("logit", "attack ~ party + x + C(day)"),
        ("logit", "won ~ harsh * stars + party"),
        ("poisson", "likes ~ attack + stars + x"),
        ("poisson", "stars ~ attack + party"),
    ],
)
def test_with_every_row_labelled_it_is_statsmodels(family, formula, cluster):
    found = fit(CENSUS, formula, family=family, cluster=cluster)
    expected = reference(formula, family, cluster, with_reference_order(WIDE))
    assert_allclose(found["estimate"][expected.params.index], expected.params, atol=1e-8)
    assert_allclose(found["std_error"][expected.params.index], expected.bse, rtol=1e-4)
    widths = (found["high"] - found["low"]) / found["std_error"] / 2
    assert widths.between(1.96, 2.25).all()


@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("cluster", [None, "speaker", "day"])
@pytest.mark.parametrize(
    "formula", ["y ~ attack * x + stars | speaker", "attack ~ x + x:party | speaker + day"]
)
def test_fixed_effects_are_those_of_pyfixest(formula, cluster, weights):
    rows = world(3000, speakers=1200)  # Many are alone in their level.
    with warnings.catch_warnings(action="ignore"):
        import pyfixest

        ordered = with_reference_order(rows)
        errors = {"CRV1": cluster} if cluster else "hetero"
        exact = pyfixest.MapDemeaner(fixef_tol=1e-11)
        expected = pyfixest.feols(formula, ordered, errors, weights=weights, demeaner=exact).tidy()
    result = estimate(measured(rows), formula=formula, cluster=cluster, weight_column=weights)
    found = result.estimates.set_index("term")
    assert_allclose(found["estimate"], expected["Estimate"], atol=1e-7)
    assert_allclose(found["std_error"], expected["Std. Error"], rtol=1e-6)
    assert "alone in a level" in result.warnings[0]


def test_a_factor_with_many_levels_is_absorbed():
    study = measured(world(3000, speakers=400), 250)
    pd.testing.assert_frame_equal(
        fit(study, "attack ~ x + C(speaker)"), fit(study, "attack ~ x | speaker")
    )
    with pytest.raises(ModaError, match="about 401 coefficients"):
        fit(study, "attack ~ x + C(speaker)", family="logit")


@pytest.mark.parametrize(
    ("family", "formula"),
    [("linear", "y ~ attack + x + party"), ("logit", "attack ~ party + np.exp(x)")],
)
def test_units_are_a_regression_on_their_means(family, formula):
    means = TRUTH.groupby(["speaker", "party"], as_index=False)[["y", "attack", "x"]].mean()
    expected = reference(formula, family, rows=with_reference_order(means))
    found = fit(CENSUS, formula, family=family, unit="speaker").loc[expected.params.index]
    assert_allclose(found[["estimate", "std_error"]].T, [expected.params, expected.bse], rtol=1e-4)


def test_the_fits_beside_it_are_the_usual_ones():
    found, [labels, *_] = fit(STUDY, "attack ~ x", family="logit"), STUDY.labels
    guessed = WIDE.assign(attack=STUDY.probabilities[0].argmax(1))
    for name, rows in (("labels_only", WIDE.iloc[labels.draws.rows]), ("uncorrected", guessed)):
        expected = reference("attack ~ x", "logit", rows=rows)
        assert_allclose(
            found[[name, f"{name}_std_error"]].T, [expected.params, expected.bse], rtol=1e-4
        )


@pytest.mark.parametrize("terms", ["party + x + attack", "party * x + attack + I(x ** 2)"])
def test_marginal_effects_are_changes_in_the_mean_prediction(terms):
    rows = with_reference_order(WIDE)
    model = reference(f"won ~ {terms}", "logit", rows=rows)

    def effects(params):
        def mean(**changed):
            return model.model.predict(params, patsy(rows.assign(**changed))).mean()

        parties = [
            mean(party=pd.Categorical([p] * len(rows), ["Con", "Lab", "LD"]))
            for p in rows["party"].cat.categories
        ]
        slope = (mean(x=rows["x"] + 1e-5) - mean(x=rows["x"] - 1e-5)) / 2e-5
        return np.array(
            [*np.subtract(parties[1:], parties[0]), slope, mean(attack=1) - mean(attack=0)]
        )

    def patsy(changed):
        return smf.ols(f"won ~ {terms}", changed).exog

    params = model.params.to_numpy()
    slopes = np.stack(
        [
            (effects(params + 1e-4 * e) - effects(params - 1e-4 * e)) / 2e-4
            for e in np.eye(len(params))
        ],
        1,
    )
    found = estimate(CENSUS, formula=f"won ~ {terms}", family="logit").marginal_effects
    assert found["term"].tolist() == ["party: Lab - Con", "party: LD - Con", "x", "attack"]
    assert_allclose(found["estimate"], effects(params), atol=1e-5)
    assert_allclose(
        found["std_error"] ** 2, np.diag(slopes @ model.cov_params() @ slopes.T), rtol=2e-3
    )


def test_a_spline_has_about_the_slope_of_the_line_that_it_fits():
    line, spline = (
        estimate(CENSUS, formula=f"attack ~ {term}", family="logit").marginal_effects["estimate"][0]
        for term in ("x", "bs(x, df=4)")
    )
    assert spline == pytest.approx(line, rel=0.1)


def test_the_effect_of_a_class_is_against_the_classes_left_out():
    by_class = estimate(CENSUS, formula="won ~ harsh + warm", family="logit").marginal_effects
    by_factor = estimate(CENSUS, formula="won ~ tone", family="logit").marginal_effects
    assert_allclose(by_class[["estimate", "std_error"]], by_factor[["estimate", "std_error"]])


POPULATION = measured(world(200_000, speakers=10_000))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("attack ~ party + x", {"family": "logit", "cluster": "speaker"}),
        ("likes ~ attack + stars", {"family": "poisson", "cluster": "speaker"}),
        ("stars ~ attack * x", {"weight_column": "weight"}),
        ("y ~ attack + x | speaker", {"cluster": "speaker"}),
        ("y ~ attack + party", {"unit": "speaker"}),
    ],
)
def test_intervals_cover_better_than_the_uncorrected(formula, options):
    truth = fit(POPULATION, formula, **options)["estimate"]
    fits = [fit(measured(world(seed=seed), 300, seed), formula, **options) for seed in range(1, 61)]
    ends = ("low", "high", "uncorrected_low", "uncorrected_high")
    low, high, *others = (np.stack([each[end] for each in fits]) for end in ends)
    assert 0.9 < ((low <= truth.to_numpy()) & (truth.to_numpy() <= high)).mean() < 0.995
    assert ((others[0] <= truth.to_numpy()) & (truth.to_numpy() <= others[1])).mean() < 0.9


def test_a_stratum_may_be_labelled_whole():
    strata, is_rare = (TRUTH.index < 49) * 1, TRUTH.index < 49
    study = measured(TRUTH.assign(rare=is_rare), draws=Draws.stratified(strata, np.arange(300)))
    found, truth = (
        fit(each, "attack ~ rare") for each in (study, measured(TRUTH.assign(rare=is_rare)))
    )
    assert found["estimate"].sum() == pytest.approx(TRUTH["attack"][:49].mean())
    assert truth["estimate"].between(found["low"], found["high"]).all()


def test_unequal_chances_are_undone():
    truth, found = fit(CENSUS, "attack ~ x")["estimate"], []
    for seed in range(40):
        chances = np.where(TRUTH["attack"], 0.25, 0.05)
        rows = np.flatnonzero(np.random.default_rng(seed).random(len(TRUTH)) < chances)
        draws = Draws(np.zeros(len(TRUTH), int), rows, chances[rows])
        found.append(fit(measured(TRUTH, seed=seed, draws=draws), "attack ~ x")["estimate"])
    assert_allclose(np.mean(found, 0), truth, atol=0.015)


@pytest.mark.parametrize("formula", ["attack ~ x", "y ~ attack"])
def test_a_useless_model_costs_nothing_and_a_good_one_helps(formula):
    def ratio(skill):
        fits = pd.concat(fit(measured(TRUTH, 250, s, skill), formula)[1:] for s in range(20))
        return (fits["high"] - fits["low"]).mean() / (
            fits["labels_only_high"] - fits["labels_only_low"]
        ).mean()

    assert ratio(3.0) < 0.75 < ratio(0.0) < 1.03


def test_where_the_labels_alone_are_more_precise_they_are_used():
    rows = TRUTH.assign(y=np.exp(TRUTH["y"] / 2))
    results = [
        estimate(measured(rows, 150, seed, skill=0), formula="y ~ attack") for seed in range(12)
    ]
    found = pd.concat(each.estimates[1:] for each in results)
    ratios = (found["high"] - found["low"]) / (found["labels_only_high"] - found["labels_only_low"])
    is_taken = found["estimate"] == found["labels_only"]
    assert 0 < is_taken.sum() < 12
    assert ratios[is_taken].to_numpy() == pytest.approx(1)
    assert ratios.median() < 1.03
    assert ["was more precise" in each.methods for each in results] == is_taken.tolist()


def test_random_imputations_give_what_all_of_them_do(monkeypatch):
    listed = fit(STUDY, "y ~ attack + tone + stars")
    monkeypatch.setattr(imputations, "_MOST_IMPUTATIONS", 12)
    drawn = fit(STUDY, "y ~ attack + tone + stars")
    assert (abs(drawn["estimate"] - listed["estimate"]) < listed["std_error"] / 2).all()
    assert not drawn.equals(listed)


@pytest.mark.parametrize("formula", ["attack ~ x", "y ~ attack + x", "attack ~ x | speaker"])
def test_intervals_allow_for_skipped_rows(formula):
    drawn = TRUTH.iloc[STUDY.labels[0].draws.rows]
    skipped = drawn.index[(drawn["attack"] == 1) & (drawn["x"] > 0.3) & (drawn["y"] > 0)]
    found, whole = fit(measured(TRUTH, 250, skipped=skipped), formula), fit(STUDY, formula)
    margin = 0.7 * whole["std_error"]
    assert ((found["low"] < whole["low"] + margin) & (found["high"] > whole["high"] - margin)).all()


@settings(max_examples=10)
@given(st.floats(-2000, 2000), st.floats(1e-3, 1e3))
def test_a_predictors_units_change_only_its_coefficient(shift, scale):
    study = measured(TRUTH.assign(z=(TRUTH["x"] + shift) * scale), 250)
    found, plain = (
        fit(study, "attack ~ z", family="logit"),
        fit(STUDY, "attack ~ x", family="logit"),
    )
    columns = ["estimate", "low", "high"]
    assert_allclose(found.loc["z", columns] * scale, plain.loc["x", columns], rtol=1e-5)


def test_the_needed_labels_give_the_wanted_width():
    rows = world(20_000)
    planned = pd.concat(fit(measured(rows, 250, s), "attack ~ x", width=0.05)[1:] for s in range(8))
    count = int(planned["labels_for_width"].mean())
    then = pd.concat(fit(measured(rows, count, seed), "attack ~ x")[1:] for seed in range(8))
    assert (then["high"] - then["low"]).mean() == pytest.approx(0.05, rel=0.1)
    needed = int(fit(measured(rows, 600), "attack ~ x", effect=0.04)["labels_for_power"]["x"])
    assert 0.04 / fit(measured(rows, needed), "attack ~ x")["std_error"]["x"] == pytest.approx(
        2.8, rel=0.15
    )
    assert np.isnan(fit(STUDY, "attack ~ x", width=0.001)["labels_for_width"]).all()


def test_collinear_terms_are_left_out_and_named():
    study = measured(TRUTH.assign(twice=2 * TRUTH["x"] + 1), 250)
    result = estimate(study, formula="y ~ x + twice + calm + harsh + warm")
    found = result.estimates.set_index("term")
    assert found.index[found["estimate"].isna()].tolist() == ["twice", "warm"]
    assert "'twice', 'warm': left out, as collinear" in result.warnings[0]
    assert "'party[T.Lab]'" in estimate(STUDY, formula="attack ~ x + party | speaker").warnings[0]


@pytest.mark.parametrize("family", ["linear", "logit"])
def test_a_level_with_no_label_gets_no_estimate_and_one_with_few_a_wide_one(family):
    rows, drawn = TRUTH.assign(place="city"), STUDY.labels[0].draws.rows
    unlabelled = np.setdiff1d(rows.index, drawn)
    rows.loc[unlabelled[:100], "place"] = "island"
    rows.loc[[*unlabelled[100:200], *drawn[TRUTH["attack"][drawn] == 0][:3]], "place"] = "village"
    result = estimate(measured(rows, 250), formula="attack ~ place + x", family=family)
    found = result.estimates.set_index("term")
    assert found.loc["place[T.island]", ["estimate", "low", "p"]].isna().all()
    assert "no labelled row" in result.warnings[0]
    village, truth = (
        found.loc["place[T.village]"],
        fit(measured(rows), "attack ~ place + x", family=family),
    )
    assert village["low"] < truth["estimate"]["place[T.village]"] < village["high"]
    assert found["low"].notna()["x"]


@pytest.mark.parametrize("labels", [2, 5, 12])
def test_a_level_whose_few_labels_show_no_case_is_not_called_empty(labels):
    rng, is_level = np.random.default_rng(0), TRUTH.index < 60
    rows = TRUTH.assign(z=is_level * 1, attack=(rng.random(len(TRUTH)) < 0.04) * ~is_level)
    drawn = np.r_[:labels, 60 : 310 - labels]
    study = measured(rows, skill=5, draws=Draws.stratified(np.zeros(len(rows), int), drawn))
    found = fit(study, "attack ~ z").loc["z"]
    margins = found["high"] - found["estimate"], found["labels_only_high"] - found["labels_only"]
    assert min(margins) > 0.85 * proportion_confint(0, labels, method="wilson")[1]
    assert found["p"] > 0.5


def test_the_effect_of_a_step_is_its_difference_and_dates_can_be_used():
    rows = TRUTH.assign(late=(TRUTH["day"] >= 20) * 1, years=(7305 + TRUTH["day"]) / 365.2425)
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(rows["day"], "D")).dt.strftime("%d/%m/%Y")
    study = measured(rows.assign(date=dates).rename(columns={"years": "since"}), 250)

    def effects(terms):
        return estimate(study, formula=f"attack ~ {terms}", family="logit").marginal_effects.iloc[
            :, 1:5
        ]

    for step in ("I(day >= 20)", "C(day > 19)", 'I(date >= "2020-01-21")'):
        assert_allclose(effects(f"x + {step}"), effects("x + late"), rtol=1e-5)
    assert_allclose(effects("years(date)"), effects("since"), rtol=1e-3)
    result = estimate(study, formula="attack ~ x + day + I(day > 9)", family="logit")
    assert "'day': no marginal effect" in result.warnings[0]


def test_a_code_for_no_answer_and_an_unasked_fixed_effect_are_named():
    rows = TRUTH.assign(
        age=TRUTH["day"].where(TRUTH.index > 9, -99), post=[f"p{n % 150}" for n in TRUTH.index]
    )
    first, second = estimate(measured(rows, 250), formula="attack ~ age + post").warnings
    assert "'post' is a factor with many levels" in first
    assert "'age' holds -99" in second


def test_few_clusters_give_wide_intervals_or_none():
    rows = TRUTH.assign(region=TRUTH["speaker"] % 4, treated=TRUTH["speaker"] == 7)
    result = estimate(measured(rows), formula="attack ~ x", cluster="region")
    found = result.estimates
    assert ((found["high"] - found["estimate"]) / found["std_error"] > 3).all()
    assert "only 4 clusters" in result.warnings[0]
    result = estimate(measured(rows, 600), formula="attack ~ treated + x", cluster="speaker")
    assert result.estimates["low"].isna().tolist() == [False, True, False]
    assert "single row or cluster" in result.warnings[0]


def test_missing_covariates_are_counted():
    rows = TRUTH.assign(
        age=TRUTH["x"].where(TRUTH.index >= 100), party=TRUTH["party"].where(TRUTH.index < 1950)
    )
    result = estimate(measured(rows), formula="attack ~ age + party")
    assert "100 lack 'age'; 50 lack 'party'" in result.warnings[0]
    kept = fit(measured(rows[100:1950].reset_index(drop=True)), "attack ~ age + party")
    assert_allclose(result.estimates["std_error"], kept["std_error"])


@pytest.mark.parametrize(
    "typed",
    [
        {"X": lambda r: r["x"].map("{:.15f}".format).str.replace(".", ",")},
        {
            "x ": lambda r: " " + r["x"].astype(str),
            "party": lambda r: r["party"].where(r.index % 5 > 0, r["party"].str.upper() + " "),
        },
        {"x": lambda r: r["x"], "won": lambda r: r["won"].map({0: "No", 1: "yes"})},
        {"x": lambda r: r["x"], "won": lambda r: r["won"].map({0: "FALSE", 1: "True"})},
    ],
)
def test_columns_as_people_type_them(typed):
    rows = TRUTH.assign(**{name: column(TRUTH) for name, column in typed.items()})
    rows = rows.drop(columns=["attack", "tone", "stars", *["x"] * ("x" not in typed)])
    found = fit(
        replace(STUDY, table=pa.Table.from_pandas(rows)), "won ~ Attack + x + party", family="logit"
    )
    assert_allclose(
        found["low"], fit(STUDY, "won ~ attack + x + party", family="logit")["low"], rtol=1e-6
    )


ODD = TRUTH.assign(
    sure=(TRUTH["x"] > 1.5) * TRUTH["won"],
    age=TRUTH["day"].astype(str).where(TRUTH.index != 5, "12 years"),
    income=np.where(TRUTH["day"] > 5, "950", "1,200"),
    points=np.where(TRUTH["day"] > 5, "950", "1.200"),
    dollars=(1000 + 99.5 * TRUTH["day"]).map("${:,.2f}".format),
    everyone=1,
    calm=0,
    post=TRUTH.index // 2,
)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (
            "atack ~ x",
            {},
            "'atack', which is unknown.*'attack', 'tone', 'calm'.*'speaker', 'party'",
        ),
        ("corrected_harsh ~ x", {}, "unknown"),
        ("y ~ calm", {}, "several things.*tone_calm"),
        ("y ~ x", {}, "nothing that was measured"),
        ("stars ~ stars + x", {}, "both sides"),
        (None, {"by": "tone"}, "'tone' is measured"),
        ("attack ~ exp(x)^2", {}, "For a power"),
        ("attack ~ 0", {}, "no term"),
        ("attack ~ I(party == 'Labour')", {}, "levels are 'Con', 'Lab', 'LD'"),
        ("attack ~ I(x == '1')", {}, "no levels"),
        ("attack ~ C(party, levels=['Lab'])", {}, "name the reference"),
        ("attack ~ I((x > 1) + (day > 1))", {}, "To count conditions"),
        ("attack", {}, "one outcome"),
        ("attack + harsh ~ x", {}, "one outcome"),
        ("attack ~ x +* day", {}, "Cannot read --formula"),
        ("attack ~ x + x^2", {}, r"I\(x\*\*2\)"),
        ("attack ~ I(x^2)", {}, r"write \*\*"),
        ("attack ~ I(x - x.mean())", {}, "no x.mean"),
        ("attack ~ open('file')", {}, "no open"),
        ("y ~ scale(stars)", {}, "mean and spread are not known"),
        ("attack ~ log(day)", {}, "not a finite number"),
        ("tone ~ x", {}, "one number for each row"),
        ("stars ~ x", {"family": "logit"}, "from 0 to 1"),
        ("y ~ attack", {"family": "poisson"}, "0 or more"),
        ("won ~ attack + sure", {"family": "logit"}, r"separation\), so 'sure' would"),
        ("attack ~ x | speaker", {"family": "logit"}, "Only --family=linear"),
        ("y ~ x | tone", {}, "cannot be absorbed"),
        ("won ~ attack", {"family": "logit", "unit": "speaker"}, "needs --family=linear"),
        ("y ~ attack | post", {}, "sample --cluster"),
        ("attack ~ x", {"cluster": "everyone"}, "one cluster"),
        ("attack ~ x", {"cluster": "day", "unit": "speaker"}, "must lie in one --cluster"),
        ("attack ~ age", {}, "also '12 years'"),
        ("attack ~ points", {}, "thousands or decimals"),
        ("attack ~ x + dollars", {}, "no thousands marks or units"),
        ("attack ~ income", {}, "thousands or decimals"),
        ("attack ~ x", {"weight_column": "y"}, "cannot be negative"),
        ("attack ~ x", {"by": "party"}, "Give --formula, or --by"),
        ("attack ~ x", {"family": "probit"}, "Choose from"),
    ],
)
def test_mistakes_get_their_cause(formula, options, message):
    with pytest.raises(ModaError, match=message):
        estimate(measured(ODD, 250), formula=formula, **options)


def test_too_few_cases_are_refused():
    rare = TRUTH.assign(attack=(TRUTH.index % 200 == 0) * 1)
    with pytest.raises(ModaError, match="agree in 'attack'"):
        fit(measured(rare, 250), "attack ~ x")
