"""Survey weights, and samples of whole clusters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.api import OLS

import moda_jax
from moda_jax import ModaError
from moda_jax.adapting import stacking
from moda_jax.errors import ModaWarning
from moda_jax.stats.design import Design
from tests import corpora


@pytest.fixture(scope="module")
def truth(target):
    """Documents of about ten rows, most of them of one class."""
    noisy = (target["label"] == "positive") + np.random.default_rng(0).normal(0, 0.25, len(target))
    documents = np.random.default_rng(1).permutation(150)[noisy.rank().astype(int).sub(1) // 10]
    weight = np.where(target["label"] == "positive", 3.0, 1.0)
    return target[["text", "label"]].assign(doc=[f"d{n}" for n in documents], weight=weight)


def sheet_of(truth, n=250, **options):
    return corpora.filled_in(moda_jax.sample(truth.drop(columns="label"), n, **options), truth)


def adapted(truth, labels, **options):
    return moda_jax.adapt(data=truth.drop(columns="label"), labels=labels, base="none", **options)


def test_survey_weights_reach_every_estimate(truth):
    result = adapted(truth, sheet_of(truth), weight_column="weight")
    share, expected = (
        result.estimates["shares"]["positive"],
        np.average(truth["label"] == "positive", weights=truth["weight"]),
    )
    assert (truth["label"] == "positive").mean() < share["low"] < expected < share["high"]
    assert "weighted by weight" in repr(result)
    assert moda_jax.estimate(result).estimates["estimate"][1] == pytest.approx(share["estimate"])
    plain = adapted(truth, sheet_of(truth))
    pd.testing.assert_frame_equal(plain.predictions, result.predictions)
    for first, second in ((plain, "weight"), (result, "")):
        other = result if first is plain else plain
        pd.testing.assert_frame_equal(
            moda_jax.estimate(first, weight_column=second).estimates,
            moda_jax.estimate(other).estimates,
        )


def test_the_variance_of_equal_clusters_is_that_of_statsmodels():
    clusters = np.arange(120) // 6
    values = np.random.default_rng(0).normal(size=20)[clusters] + np.cos(np.arange(120))
    design = Design.of(np.zeros(120, int), np.array([10**9]), np.full(120, 1e-7), clusters)
    expected = OLS(values, np.ones(120)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    assert_allclose(design.variance(values[:, None]), expected.bse**2, rtol=1e-6)


def test_a_sample_holds_whole_clusters_and_can_be_extended(truth):
    first = sheet_of(truth, cluster="doc")
    assert (first["doc"].value_counts() == 10).all()
    resorted = truth.sample(frac=1, random_state=0).reset_index(drop=True)
    for table in (truth, resorted):
        more = moda_jax.sample(table.drop(columns="label"), 300, extend=first).rows
        assert more["text"][:250].tolist() == first["text"].tolist()
        assert more["doc"].value_counts().tolist() == [10] * 30
        more["label"] = table["label"].to_numpy()[more["row_id"] - 1]
        assert adapted(table, more).estimates["labelled"] == 300
    assert adapted(resorted, first).estimates["settings"]["cluster"] == "doc"


def test_intervals_allow_for_clusters(truth):
    share, hits, widths = (truth["label"] == "positive").mean(), [], []
    for seed in range(40):
        found = adapted(truth, sheet_of(truth, cluster="doc", seed=seed)).estimates["shares"][
            "positive"
        ]
        hits.append(found["low"] < share < found["high"])
        widths.append(found["high"] - found["low"])
    by_row = adapted(truth, sheet_of(truth)).estimates["shares"]["positive"]
    assert np.mean(hits) >= 0.9
    assert np.mean(widths) > 1.3 * (by_row["high"] - by_row["low"])


def test_a_cluster_stays_in_one_fold(truth, monkeypatch):
    made, folds_of = [], stacking.Folds
    monkeypatch.setattr(stacking, "Folds", lambda *given: made.append(folds_of(*given)) or made[-1])
    adapted(truth, sheet := sheet_of(truth, cluster="doc"))
    assert (pd.Series(made[0].of_row).groupby(sheet["doc"]).nunique() == 1).all()


def test_an_unfinished_cluster_is_not_used(truth):
    sheet = sheet_of(truth, cluster="doc")
    sheet.loc[204:, "label"] = ""
    with pytest.warns(ModaWarning, match="4 rows"):
        assert adapted(truth, sheet).estimates["labelled"] == 200
    sheet.loc[90:, "label"] = ""
    with pytest.raises(ModaError, match="9 whole clusters"):
        adapted(truth, sheet, codebook={"label": {"classes": ["negative", "positive"]}})


def test_whole_clusters_from_elsewhere(truth, bundle):
    sheet = sheet_of(truth, cluster="doc")
    table = truth.assign(label=truth["label"].where(truth["doc"].isin(sheet["doc"])))
    assert not moda_jax.adapt(bundle, table).estimates["corrected"]
    result = moda_jax.adapt(bundle, table, cluster="doc")
    assert result.estimates["corrected"]
    assert "clustered by doc" in moda_jax.estimate(result, formula="positive ~ 1").methods
    first = table.sort_values("label", key=pd.isna)
    assert not moda_jax.adapt(bundle, first, cluster="doc").estimates["corrected"]

    apart = sheet.drop(columns=["sample_plan", "draw_order"])
    together, alone = (moda_jax.evaluate(bundle, each)["accuracy"] for each in (sheet, apart))
    assert together["high"] - together["low"] > alone["high"] - alone["low"]


def test_a_gap_in_a_whole_cluster_is_a_skipped_row(truth, bundle):
    is_drawn = truth["doc"].isin(sheet_of(truth, cluster="doc")["doc"])
    is_gap = is_drawn & (truth["label"] == "positive") & (truth.index % 3 > 0)
    table = truth.assign(label=truth["label"].where(is_drawn & ~is_gap), id=truth.index)
    in_file = {"labels": table.dropna()[["id", "label"]], "id_column": "id"}
    for options in ({}, in_file):
        found = moda_jax.adapt(bundle, table, cluster="doc", **options).estimates
        assert found["skipped"] == is_gap.sum()
        assert found["shares"]["positive"]["high"] > (truth["label"] == "positive").mean()


def test_mistakes_with_clusters(truth, bundle):
    table = truth.drop(columns="label")
    with pytest.raises(ModaError, match="If single rows were drawn"):
        moda_jax.adapt(bundle, corpora.partly_labelled(truth), cluster="doc")
    with pytest.raises(ModaError, match="not in these clusters"):
        adapted(truth, sheet_of(truth), cluster="doc")
    with pytest.raises(ModaError, match="There are 2 clusters"):
        moda_jax.sample(table, cluster="weight")
    with pytest.raises(ModaError, match="several groups"):
        moda_jax.sample(table, cluster="doc", by="weight")
    with pytest.raises(ModaError, match="a value in every row"):
        moda_jax.sample(table.assign(doc=table["doc"][1:]), cluster="doc")
    with pytest.warns(ModaWarning, match="need 10 clusters"):
        assert len(moda_jax.sample(table, 20, cluster="doc").rows) == 100
