"""Coverage and width of `estimate`'s curves over time.

    python -m experiments.estimates.trends --data=politeness.parquet --labels=360

Real texts, with their labels and a model's predictions, are dealt to 24 months so that the share of
the first class, or the mean rating, follows a known curve. A band covers if it holds that curve.
`width` is the band's over that of the month's own interval. With `--time`, the corpus's own dates
are used, and the truth is its share in each group and period.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from absl import flags
from scipy.special import expit

import moda_jax
from experiments import common, results
from experiments.estimates import studies
from experiments.estimates.studies import Study

TIME = flags.DEFINE_string("time", None, "estimate's time.")
BY = flags.DEFINE_list("by", [], "estimate's by, with --time.")

_MONTHS = np.arange(24)
# How much likelier a month is to get a text with a high outcome, in log-odds.
_SHAPES = {
    "flat": 0.0 * _MONTHS,
    "line": np.linspace(-0.8, 0.8, 24),
    "wave": 0.8 * np.sin(_MONTHS * np.pi / 6),
    "step": np.where(_MONTHS < 14, -0.5, 0.7),
    "spike": np.where(_MONTHS == 9, 1.6, 0.0),
}


def dealt(study: Study, tilts: np.ndarray) -> tuple[pd.DataFrame, pd.Series]:
    """The study's estimates, and each month's expected outcome."""
    measurement, rng = study.measurement, np.random.default_rng(study.about["draw"])
    [variable], labels = measurement.variables, study.table[studies.label_column()]
    outcomes = (labels if studies.RATINGS.value else labels == variable.classes[0]).to_numpy(float)
    chances = expit(np.outer((outcomes - outcomes.mean()) / outcomes.std(), tilts))
    chances /= chances.sum(1, keepdims=True)
    months = (chances.cumsum(1)[:, :-1] < rng.random((len(outcomes), 1))).sum(1)
    names = (np.datetime64("2020-01") + _MONTHS).astype(str)
    measurement = replace(measurement, table=pa.table({"date": names[months]}))
    found = moda_jax.estimate(measurement, time="date:month").estimates
    found = found[found["term"] == found["term"][0]].set_index("date").loc[names]
    return found, pd.Series(outcomes @ chances / chances.sum(0), names)


def checks(found: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    own, band = found["high"] - found["low"], found["smooth_high"] - found["smooth_low"]
    return {
        "band covers": truth.between(found["smooth_low"], found["smooth_high"])[
            band.notna()
        ].mean(),
        "period's interval covers": truth.between(found["low"], found["high"])[own.notna()].mean(),
        "width": (band / own).median(),
    }


def rows_of(study: Study, corpus: pd.DataFrame) -> Iterator[dict[str, Any]]:
    if not TIME.value:
        for shape, tilts in _SHAPES.items():
            yield {"shape": shape, **study.about, **checks(*dealt(study, tilts))}
        return
    whole = studies.measurement_of(corpus, study.measurement.variables[0], np.arange(len(corpus)))
    keys = ["term", *BY.value, TIME.value.split(":")[0]]
    truth, found = (
        moda_jax.estimate(each, by=BY.value, time=TIME.value).estimates.set_index(keys)
        for each in (whole, study.measurement)
    )
    yield {"shape": "own", **study.about, **checks(found, truth["estimate"])}


def main() -> None:
    corpus = studies.population()
    rows = pd.DataFrame(row for study in studies.studies(corpus) for row in rows_of(study, corpus))
    results.report(rows, rows.drop(columns="draw").groupby(["labels", "shape"], sort=False).mean())


if __name__ == "__main__":
    common.launch(main, labels="150", draws=3, base="none")
