"""Coverage and width where the encoder reads only a random part of the table.

    python -m experiments.estimates.encoder_rows --data=senti.parquet --domain_rows=5000 \
        --by=domain --labels=250

The table repeats the corpus up to `--rows`, so that the encoder can read all of it to compare. The
truth is the table's own. Widths are relative to those from the same labels with every row read. The
coefficient is that of the logarithm of a text's length, and the curve is over eighths of length.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

import moda_jax
from experiments import common, results
from experiments.estimates import studies

ROWS = flags.DEFINE_integer("rows", 20_000, "Rows of the table.")
ENCODER_ROWS = flags.DEFINE_list("encoder_rows", ["200", "2000"], "Values of adapt's flag.")
BY = flags.DEFINE_string("by", None, "A column of groups.")
STRATIFY = flags.DEFINE_bool("stratify", False, "Draw as many labels from each group.")


def answers(measurement: Any) -> dict[str, pd.DataFrame]:
    shares = moda_jax.estimate(measurement, by=BY.value).estimates
    is_whole = shares[BY.value] == "(all)"
    formula = f"`{shares['term'][0]}` ~ log1p(words)"
    family = "linear" if studies.RATINGS.value else "logit"
    slope = moda_jax.estimate(measurement, formula=formula, family=family).estimates[1:2]
    curve = moda_jax.estimate(measurement, time="year").estimates.query("year != '(all)'")
    return {
        "share or mean": shares[is_whole],
        "in groups": shares[~is_whole],
        "coefficient": slope,
        "curve": curve.assign(low=curve["smooth_low"], high=curve["smooth_high"]),
    }


def rows_of(table: pd.DataFrame, count: int, draw: int, truths: Any) -> Iterator[dict[str, Any]]:
    column = studies.label_column()
    data, strata = table[["text", "words", "year", BY.value]], BY.value if STRATIFY.value else None
    sheet = moda_jax.sample(data, count, by=strata, label_column=column, seed=draw).rows
    sheet[column] = table[column].to_numpy()[sheet["row_id"] - 1]
    options = {"base": common.BASE.value and common.BASE.value[0], "ratings": studies.RATINGS.value}
    widths = {}
    for read in (None, *map(int, ENCODER_ROWS.value)):
        result = moda_jax.adapt(data=data, labels=sheet, encoder_rows=read, seed=draw, **options)
        about = {"labels": count, "encoder_rows": read or len(table)}
        for quantity, found in answers(result).items():
            low, high = (found[end].to_numpy(float) for end in ("low", "high"))
            truth = truths[quantity]["estimate"].to_numpy(float)
            width = np.nanmean((high - low) / widths.setdefault(quantity, high - low))
            covered = np.mean((low <= truth) & (truth <= high), where=~np.isnan(low))
            yield about | {"quantity": quantity, "covered": covered, "width": width}
        if accuracy := result.estimates.get("accuracy"):
            right = np.mean(result.predictions["prediction"] == table[column])
            covered = float(accuracy["low"] <= right <= accuracy["high"])
            yield about | {"quantity": "accuracy", "covered": covered}


def main() -> None:
    corpus = studies.population()
    corpus["year"] = 2000 + pd.qcut(corpus["words"].rank(method="first"), 8, labels=False)
    table = corpus.iloc[np.arange(ROWS.value) % len(corpus)].reset_index(drop=True)
    truths = answers(studies.measurement_of(table, studies.variable_of(table), table.index.values))
    rows = pd.DataFrame(
        row
        for count in map(int, studies.LABELS.value)
        for draw in range(studies.DRAWS.value)
        for row in rows_of(table, count, draw, truths)
    )
    results.report(rows, rows.groupby(["labels", "quantity", "encoder_rows"]).mean())


if __name__ == "__main__":
    common.launch(main, needs=("data", "by"), labels="100", draws=2, rows=1000, encoder_rows="200")
