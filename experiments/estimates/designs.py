"""Coverage under survey weights, unequal chances, samples of whole clusters, and units.

    python -m experiments.estimates.designs --data=cebab.parquet --ratings=stars \
        --cluster=restaurant

The corpus is the table, and the truth is its own weighted share or mean. The weights and the
chances are made up, and depend on a text's length and on its label, so that ignoring them gives a
bias. Each regression is on the logarithm of the length. Its interval also allows for the table
being a sample, and so covers the table's own coefficient a little more often than it says.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import moda_jax
from experiments import common, results
from experiments.estimates import studies


def adapted(corpus: pd.DataFrame, design: str, count: int, draw: int) -> moda_jax.Adaptation:
    column, cluster, rng = (
        studies.label_column(),
        studies.CLUSTER.value,
        np.random.default_rng(draw),
    )
    table = corpus[["text", "words", "weight", "chance", cluster]].copy()
    options = {"base": common.BASE.value and common.BASE.value[0], "ratings": studies.RATINGS.value}
    if design == "unequal chances":
        table["chance"] = np.minimum(table["chance"] * count / table["chance"].sum(), 1)
        table[column] = corpus[column].where(rng.random(len(table)) < table["chance"])
        return moda_jax.adapt(
            data=table, probability_column="chance", assume_random=True, **options
        )
    whole = cluster if design == "whole clusters" else None
    sheet = moda_jax.sample(table, count, cluster=whole, label_column=column, seed=draw).rows
    sheet[column] = corpus[column].to_numpy()[sheet["row_id"] - 1]
    return moda_jax.adapt(data=table, labels=sheet, **options)


def answers(measurement: Any, design: str) -> dict[str, pd.DataFrame]:
    asked = {
        "survey weights": {"weight_column": "weight"},
        "units": {"unit": studies.CLUSTER.value},
    }
    options = asked.get(design, {})
    shares = moda_jax.estimate(measurement, **options).estimates
    slope = moda_jax.estimate(
        measurement, formula=f"`{shares['term'][0]}` ~ log1p(words)", **options
    )
    return {"share or mean": shares, "coefficient": slope.estimates[1:]}


def rows_of(corpus: pd.DataFrame, whole: Any) -> Iterator[dict[str, Any]]:
    designs = ("survey weights", "units", "unequal chances", "whole clusters")
    truths = {design: answers(whole, design) for design in designs}
    for count in map(int, studies.LABELS.value):
        for draw in range(studies.DRAWS.value):
            by_row = adapted(corpus, designs[0], count, draw)
            for design in designs:
                result = by_row if design in designs[:2] else adapted(corpus, design, count, draw)
                about = {
                    "design": design,
                    "labels": count,
                    "labelled": result.estimates["labelled"],
                }
                for quantity, found in answers(result, design).items():
                    truth = (
                        truths[design][quantity]
                        .set_index("term")["estimate"][found["term"]]
                        .to_numpy()
                    )
                    covered = ((found["low"] <= truth) & (truth <= found["high"]))[
                        found["low"].notna()
                    ]
                    yield about | {"quantity": quantity, "covered": covered.mean()}
                if design == "whole clusters" and (accuracy := result.estimates.get("accuracy")):
                    right = np.mean(result.predictions["prediction"] == corpus["label"])
                    yield about | {
                        "quantity": "accuracy",
                        "covered": accuracy["low"] <= right <= accuracy["high"],
                    }


def main() -> None:
    corpus = studies.population()
    ranks = corpus[["words", studies.label_column()]].rank(pct=True).sum(axis=1) - 1
    noise = np.random.default_rng(common.SEED.value).normal(0, 0.4, len(corpus))
    corpus = corpus.assign(weight=np.exp(1.2 * ranks + noise), chance=np.exp(-1.2 * ranks))
    whole = studies.measurement_of(corpus, studies.variable_of(corpus), np.arange(len(corpus)))
    rows = pd.DataFrame(rows_of(corpus, whole)).astype({"covered": float})
    results.report(rows, rows.groupby(["design", "labels", "quantity"], sort=False).mean())


if __name__ == "__main__":
    common.launch(main, needs=("data", "cluster"), labels="150", draws=3, base="none")
