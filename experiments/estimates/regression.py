"""Coverage and width of `estimate`'s regressions.

    python -m experiments.estimates.regression --data=politeness.parquet \\
        --model_of="logit:polite ~ hedge"

The corpus is the population, and its fit with all labels is the truth. Each study draws a table
from it, labels some rows, and runs `adapt` and `estimate`. `width` is the median ratio of an
interval's width to that from the labels alone, for the term where it is largest. With `--peer`,
`ppi-python` fits each logit too, on the same labels, and `variance` is that of Moda's estimates
over the peer's.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from absl import flags

import moda_jax
from experiments import common, results
from experiments.estimates import studies
from experiments.estimates.studies import Study

MODELS = flags.DEFINE_multi_string("model_of", None, "FAMILY:FORMULA. Give it once for each.")
UNIT = flags.DEFINE_string("unit", None, "estimate's unit.")
PEER = flags.DEFINE_bool("peer", False, "Fit each logit of a class with ppi-python too.")

Row = dict[str, Any]


def fitted(measurement: Any, model: str) -> pd.DataFrame:
    family, formula = model.split(":", 1)
    found = moda_jax.estimate(
        measurement, formula=formula, family=family, cluster=studies.CLUSTER.value, unit=UNIT.value
    )
    tables = {"coefficient": found.estimates, "marginal effect": found.marginal_effects}
    return pd.concat(tables, names=["kind", None]).reset_index(0).set_index(["kind", "term"])


def by_peer(study: Study, formula: str, answers: np.ndarray) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):
        from ppi_py import ppi_logistic_ci

        outcome, terms = (part.strip() for part in formula.split("~"))
        x, y = (
            formulaic.model_matrix(terms, study.table),
            (study.table["label"] == outcome).to_numpy(float),
        )
        names, x, known = x.columns, x.to_numpy(float), np.isin(np.arange(len(y)), study.drawn)
        low, high = ppi_logistic_ci(
            x[known], y[known], answers[known], x[~known], answers[~known], 0.05
        )
    index = pd.MultiIndex.from_product([["coefficient"], names], names=["kind", "term"])
    return pd.DataFrame({"estimate": (low + high) / 2, "low": low, "high": high}, index)


def systems(study: Study, model: str) -> dict[str, pd.DataFrame]:
    found = {"Moda": fitted(study.measurement, model)}
    family, formula = model.split(":", 1)
    if PEER.value and family == "logit":
        outcome, [variable] = formula.split("~")[0].strip(), study.measurement.variables
        for column in studies.PREDICTION_COLUMN.value:
            answers = (study.table[column] == outcome).to_numpy(float)
            found[f"ppi-python on {column}"] = by_peer(study, formula, answers)
        answers = study.measurement.probabilities[0][:, variable.classes.index(outcome)]
        found["ppi-python on Moda's stack"] = by_peer(study, formula, answers.astype(float))
    return found


def checks(study: Study, model: str, truth: pd.Series) -> Iterator[Row]:
    try:
        found = systems(study, model)
    except moda_jax.ModaError:
        found = {
            "Moda": pd.DataFrame(
                index=truth.index, columns=["estimate", "low", "high"], dtype=float
            )
        }
    for system, fit in found.items():
        if {*fit.index} - {*truth.index} or (system == "Moda" and len(fit) < len(truth)):
            continue  # This table lacks a level, so its terms mean something else.
        for (kind, term), row in fit.iterrows():
            true, alone = (
                truth[kind, term],
                row.get("labels_only_high", np.nan) - row.get("labels_only_low", np.nan),
            )
            has_interval = not pd.isna(row["low"])
            yield {
                "model": model,
                "system": system,
                "kind": kind,
                "term": term,
                **study.about,
                "declined": not has_interval,
                "covered": float(row["low"] <= true <= row["high"]) if has_interval else np.nan,
                "error": row["estimate"] - true,
                "width": row["high"] - row["low"],
                "relative_width": (row["high"] - row["low"]) / alone,
            }


def main() -> None:
    corpus = studies.population()
    whole = studies.measurement_of(corpus, studies.variable_of(corpus), np.arange(len(corpus)))
    truths = {model: fitted(whole, model)["estimate"] for model in MODELS.value}
    rows = pd.DataFrame(
        row
        for study in studies.studies(corpus)
        for model, truth in truths.items()
        for row in checks(study, model, truth)
    ).assign(corpus=Path(common.DATA.value[0]).stem)
    by_term = rows.groupby(["model", "labels", "system", "kind", "term"]).agg(
        covered=("covered", "mean"),
        declined=("declined", "mean"),
        width=("relative_width", "median"),
        variance=("error", "var"),
    )
    summary = by_term.groupby(["model", "labels", "system"]).agg(
        coverage=("covered", "mean"),
        lowest=("covered", "min"),
        highest=("covered", "max"),
        declined=("declined", "mean"),
        width=("width", "max"),
    )
    if PEER.value:
        variances = by_term["variance"].unstack("system")
        ratios = variances.rdiv(variances["Moda"], axis=0).stack()
        summary["variance"] = ratios.groupby(["model", "labels", "system"]).max()
    results.report(rows, summary)


if __name__ == "__main__":
    common.launch(main, needs=("data", "model_of"), labels="100", draws=8, base="none")
