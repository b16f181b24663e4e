import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from moda_jax import ModaError, estimate
from moda_jax.study.periods import periods_of
from tests.measurements import measured, world

TRUTH = world().assign(sex=lambda rows: np.where(rows["speaker"] % 2, "f", "m"))


def of(result, term, keys):
    return result.estimates.query("term == @term").set_index(keys)


def test_there_are_totals_for_each_column():
    found = of(estimate(measured(TRUTH), by="party,sex"), "stars", ["party", "sex"])["estimate"]
    assert len(found) == 4 * 3
    assert found["(all)", "(all)"] == pytest.approx(TRUTH["stars"].mean())
    for keys, rest in ((["party"], "(all)"), (["party", "sex"], None)):
        means = TRUTH.groupby(keys)["stars"].mean()
        assert_allclose(
            [found[(key, rest) if rest else key] for key in means.index], means, rtol=1e-6
        )


def test_units_and_weights_give_the_means_of_units():
    early = TRUTH.assign(early=TRUTH["day"] < 5)
    result = estimate(measured(early), by="early", unit="speaker")
    expected = early.groupby(["early", "speaker"])["attack"].mean().groupby("early").mean()
    assert_allclose(
        of(result, "attack", "early")["estimate"][["false", "true"]], expected, rtol=1e-6
    )
    weighted = of(estimate(measured(TRUTH), weight_column="weight"), "attack", "term")["estimate"]
    assert weighted.item() == pytest.approx(np.average(TRUTH["attack"], weights=TRUTH["weight"]))


@pytest.mark.parametrize("options", [{"weight_column": "weight"}, {"unit": "speaker"}])
def test_weighted_shares_cover(options):
    rows = TRUTH.assign(
        speaker=np.where(TRUTH["attack"] & (TRUTH["day"] < 15), 0, TRUTH["speaker"])
    )
    truth = estimate(measured(rows), **options).estimates["estimate"]
    fits = [estimate(measured(rows, 250, seed), **options).estimates for seed in range(60)]
    assert np.mean([truth.between(each["low"], each["high"]) for each in fits]) > 0.91
    assert abs(truth[0] - rows["attack"].mean()) > 0.1


def test_clustered_shares_cover_the_populations():
    truth = world(200_000, speakers=10_000)["attack"].mean()

    def coverage(**options):
        studies = (measured(world(seed=seed, speakers=20), 600, seed) for seed in range(60))
        rows = [estimate(each, **options).estimates.iloc[0] for each in studies]
        return np.mean([row["low"] < truth < row["high"] for row in rows])

    assert coverage() < 0.7 < 0.88 < coverage(cluster="speaker")


def test_differences_are_against_one_reference():
    study = measured(TRUTH.assign(region=TRUTH["speaker"] % 15), 600)
    result = estimate(study, by="region", reference="3")
    gaps, shares = result.differences, of(result, "tone_harsh", "region")["estimate"]
    assert (len(gaps), {*gaps["reference"]}) == (14 * 5, {"3"})
    own = gaps.query("term == 'tone_harsh'").set_index("region")
    assert_allclose(own["estimate"], shares[own.index] - shares["3"])
    assert ((gaps["p"] < 0.05) == ((gaps["low"] > 0) | (gaps["high"] < 0))).all()
    with pytest.raises(ModaError, match="no value of 'region'"):
        estimate(study, by="region", reference="north")


def test_a_group_with_no_label_gets_no_estimate():
    is_drawn = TRUTH.index.isin(measured(TRUTH, 250).labels[0].draws.rows)
    rows = TRUTH.assign(term=np.where(~is_drawn & (TRUTH["day"] == 0), "new", "old"))
    result = estimate(measured(rows, 250), by="term")
    new = of(result, "attack", "input_term").loc["new"]
    assert (np.isnan(new["estimate"]), new["labelled"], new["uncorrected"] > 0) == (True, 0, True)
    assert "No estimate for 'new'" in result.warnings[0]


@pytest.mark.parametrize("curve", [np.sin(np.arange(24) / 3), 1.5 * (np.arange(24) > 13) - 1])
def test_a_band_covers_and_is_narrower_than_each_months_interval(curve):
    covered, ratios = [], []
    for seed in range(12):
        rows, rng = world(6000, seed), np.random.default_rng(seed + 100)
        month = rng.integers(0, 24, len(rows))
        rows["attack"] = (rng.random(len(rows)) < expit(curve[month])).astype(int)
        rows["date"] = (np.datetime64("2020-01") + month).astype(str)
        found = of(estimate(measured(rows, 360, seed), time="date:month"), "attack", "date")[1:]
        covered.append((found["smooth_low"] < expit(curve)) & (expit(curve) < found["smooth_high"]))
        ratios.append((found["smooth_high"] - found["smooth_low"]) / (found["high"] - found["low"]))
    assert np.mean(covered) > 0.9
    assert np.mean(ratios) < 0.65


def test_a_band_follows_a_jump_that_only_the_labels_show():
    rows = world(6000)
    rows["attack"] = (np.random.default_rng(0).random(6000) < 0.2 + 0.5 * (rows["day"] == 10)) * 1
    study = measured(rows.assign(year=1990 + rows["day"]), 1500, skill=0)
    jump = of(estimate(study, time="year"), "attack", "year").loc["2000"]
    assert 0.3 < jump["smooth_low"] < 0.7 < jump["smooth_high"]


def test_a_band_allows_for_clusters():
    covered = []
    for seed in range(15):
        rows = world(6000, seed, speakers=24).assign(year=lambda rows: 2000 + rows["speaker"] // 4)
        found = estimate(measured(rows, 1000, seed), time="year", cluster="speaker").estimates[1:7]
        covered.append((found["smooth_low"] < 0.468) & (found["smooth_high"] > 0.468))
    assert np.mean(covered) > 0.9


def test_a_band_allows_for_the_skips_of_one_period():
    rows = TRUTH.assign(year=2000 + TRUTH["day"] // 5)
    skipped = rows.index[(rows["year"] == 2005) & (rows["attack"] == 1)]
    last = estimate(measured(rows, 1000, skill=0.5, skipped=skipped), time="year").estimates.iloc[6]
    assert last["smooth"] < 0.3 < rows["attack"][rows["year"] == 2005].mean() < last["smooth_high"]


def test_a_difference_allows_for_clusters_in_which_the_groups_move_apart():
    rng, z = np.random.default_rng(0), TRUTH["day"] % 2
    chances = 0.5 + (z - 0.5) * rng.uniform(-0.8, 0.8, 100)[TRUTH["speaker"]]
    study = measured(TRUTH.assign(z=z, attack=(rng.random(len(z)) < chances) * 1))
    gap = estimate(study, by="z", cluster="speaker").differences.iloc[0]
    slope = estimate(study, formula="attack ~ z", cluster="speaker").estimates.iloc[1]
    assert gap["std_error"] == pytest.approx(slope["std_error"], rel=0.05)


DAYS = pd.to_datetime(["2019-12-30", "2020-03-04", "2020-03-25", None, "2021-01-03"])


def periods(cells, time="date:day", day_first=None):
    found = periods_of(pa.table({"date": cells}), time, day_first).levels
    return [found.names[code] if code >= 0 else None for code in found.codes]


@pytest.mark.parametrize(
    "cells",
    [
        *(
            DAYS.strftime(spelling).fillna("").tolist()
            for spelling in (
                *(
                    "%Y-%m-%d",
                    "%Y/%m/%d",
                    "%Y%m%d",
                    "%Y.%m.%d",
                    "%Y%m%d1230",
                    "%d/%m/%Y",
                    "%m/%d/%Y",
                    "%d.%m.%y",
                ),
                *(
                    "%d %B %Y",
                    "%b %d, %Y",
                    "%d-%b-%y",
                    "%A, %d %B %Y at 3:05 pm",
                    "%m/%d/%y 11:30 PM",
                ),
                *(
                    "%Y-%m-%dT23:30:00.000Z",
                    "%Y-%m-%d 23:30:00-05:00",
                    "%a %b %d 20:19:24 +0000 %Y",
                ),
            )
        ),
        pa.array(DAYS),
        pa.array(DAYS.date, from_pandas=True),
        pa.array(DAYS.as_unit("s")).cast(pa.int64()),
        pa.array(DAYS.as_unit("ms")).cast(pa.int64()),
    ],
)
def test_dates_as_people_write_them(cells):
    assert periods(cells) == ["2019-12-30", "2020-03-04", "2020-03-25", None, "2021-01-03"]


@pytest.mark.parametrize(
    ("cells", "time", "expected"),
    [
        (pa.array(DAYS), "date:week", ["2020-W01", "2020-W10", "2020-W13", None, "2020-W53"]),
        (pa.array(DAYS), "Date:Quarters", ["2019-Q4", "2020-Q1", "2020-Q1", None, "2021-Q1"]),
        (
            ["March 2020", "Apr-20", "2020-5", "202006", "7/2020"],
            "date",
            [f"2020-0{n}" for n in range(3, 8)],
        ),
        ([1987.0, 2010.0], "date", ["1987", "2010"]),
        (["2020Q1", "Q3 2021"], "date:year", ["2020", "2021"]),
        (["1/13/68", "NA"], "date:year", ["1968", None]),
    ],
)
def test_periods(cells, time, expected):
    assert periods(cells, time) == expected


@pytest.mark.parametrize(
    ("cells", "time", "message"),
    [
        (["03/04/2020", "05/04/2020"], "date:month", "--day_first"),
        (["13/04/2020", "04/13/2020"], "date:month", "two orders"),
        (["2020-03-04", "2021"], "date:month", "'2021', which has no month"),
        (["2020-03-04", "soon"], "date:month", "'soon', which Moda cannot read"),
        (["2020-13-01"], "date:month", "cannot read"),
        ([43894], "date:month", "cannot read"),
        *(([cell], "date:month", "cannot read") for cell in ("Mar 25", "20-03-25", 2020.1, -99)),
        (["March 4"], "date:month", "cannot read"),
        (["2020"], "date:decade", "COLUMN:PERIOD"),
        ([""], "date:month", "no date"),
    ],
)
def test_doubtful_dates_are_refused(cells, time, message):
    with pytest.raises(ModaError, match=message):
        periods(cells, time)


def test_the_order_of_day_and_month_can_be_given():
    assert [periods(["03/04/2020"], day_first=each) for each in (True, False)] == [
        ["2020-04-03"],
        ["2020-03-04"],
    ]
    with pytest.raises(ModaError, match="cannot read"):
        periods(["13/04/2020"], day_first=False)
