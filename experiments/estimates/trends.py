"""Coverage and width of `estimate`'s curves over time, and of its groups.

    python -m experiments.estimates.trends --data=politeness.parquet --labels=360

Real texts, with their labels and a model's predictions, are dealt to 24 months so that the share of
the first class, or the mean rating, follows a known curve. A band covers if it holds that curve.
`width` is the band's over that of the month's own interval. With `--time` or `--by`, the corpus's
own columns are used, and the truth is its share in each group and period.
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
from moda_jax.estimands.measurement import Measurement

TIME = flags.DEFINE_string("time", None, "estimate's time.")
BY = flags.DEFINE_list("by", [], "estimate's by.")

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


def coverage(found: pd.DataFrame, truth: pd.Series, start: str = "") -> float:
    low, high = found[f"{start}low"], found[f"{start}high"]
    return truth.reindex(found.index).between(low, high)[low.notna()].mean()


def checks(found: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    figures = {"interval covers": coverage(found, truth)}
    if "smooth" in found:
        ratios = (found["smooth_high"] - found["smooth_low"]) / (found["high"] - found["low"])
        figures |= {"band covers": coverage(found, truth, "smooth_"), "width": ratios.median()}
    return figures


def asked(measurement: Measurement, **options: Any) -> dict[str, pd.DataFrame]:
    """The estimates and any differences, by their terms, groups and periods."""
    found = moda_jax.estimate(measurement, by=BY.value, time=TIME.value, **options)
    periods = [TIME.value.split(":")[0]] if TIME.value else []
    tables = {"own": found.estimates.set_index(["term", *BY.value, *periods])}
    if found.differences is not None:
        tables["differences"] = found.differences.set_index(["term", *BY.value, "reference"])
    return tables


def rows_of(corpus: pd.DataFrame) -> Iterator[dict[str, Any]]:
    whole = studies.measurement_of(corpus, studies.variable_of(corpus), np.arange(len(corpus)))
    references = [str(corpus[name].mode()[0]) for name in BY.value]
    truths = asked(whole, reference=references)
    cluster = studies.CLUSTER.value if studies.RESAMPLE.value else None
    for study in studies.studies(corpus):
        if not (TIME.value or BY.value):
            for shape, tilts in _SHAPES.items():
                yield {"shape": shape, **study.about, **checks(*dealt(study, tilts))}
        elif all(
            value in study.table[name].astype(str).array
            for name, value in zip(BY.value, references, strict=True)
        ):
            for name, found in asked(
                study.measurement, reference=references, cluster=cluster
            ).items():
                yield {"shape": name, **study.about, **checks(found, truths[name]["estimate"])}


def main() -> None:
    rows = pd.DataFrame(rows_of(studies.population()))
    results.report(rows, rows.drop(columns="draw").groupby(["labels", "shape"], sort=False).mean())


if __name__ == "__main__":
    common.launch(main, labels="150", draws=3, base="none")
