"""Accuracy and coverage when `adapt` learns from the labels, alone or in a stack.

    python -m experiments.concepts --data=emobank.parquet --ratings=valence --by=genre --draws=500

Each domain is a table of its own, and the draws are shared evenly among them. `accuracy` and
`correlation` are on the unlabelled rows. An interval covers if it holds the whole table's figure.
`worth` is the squared error of a share or a mean from the labels alone, over Moda's.
With `--members`, each bundle and column, the encoder and the words are also adapted alone.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

from experiments import common, results
from moda_jax import Adaptation, load
from moda_jax.io.tables.columns import text_of
from moda_jax.io.tables.frames import as_frame
from moda_jax.io.tables.reading import read_table
from moda_jax.study.rating import Rating, ratings_in
from moda_jax.study.variable import Categorical, Variable

LABELS = flags.DEFINE_list("labels", ["250"], "Numbers of labelled rows.")
DRAWS = flags.DEFINE_integer("draws", 500, "Draws for each corpus and number of labels.")
LABEL_COLUMN = flags.DEFINE_list("label_column", None, "adapt's label_column.")
RATINGS = flags.DEFINE_list("ratings", None, "adapt's ratings.")
CODEBOOK = flags.DEFINE_string("codebook", None, "adapt's codebook.")
BUNDLE = flags.DEFINE_list("bundle", [], "adapt's bundles.")
PREDICTION_COLUMN = flags.DEFINE_list("prediction_column", [], "adapt's prediction_column.")
BY = flags.DEFINE_list("by", [], "adapt's by.")
MEMBERS = flags.DEFINE_bool("members", False, "Also adapt each member alone.")

_RARE_SHARE, _SMALL_GROUP_LABELS = 0.05, 20

Row = dict[str, Any]


def interval_row(quantity: str, interval: Row | None, truth: float, **more: Any) -> Iterator[Row]:
    if interval and interval["low"] is not None:
        covered = interval["low"] - 1e-9 <= truth <= interval["high"] + 1e-9
        width, error = interval["high"] - interval["low"], interval["estimate"] - truth
        yield {"quantity": quantity, "value": covered, "width": width, "error": error, **more}


def of_classes(
    record: Row, classes: tuple[str, ...], truth: np.ndarray, right: np.ndarray, drawn: np.ndarray
) -> Iterator[Row]:
    yield {"quantity": "accuracy", "value": right[~drawn].mean()}
    yield from interval_row("covers accuracy", record["accuracy"], right.mean())
    for number, name in list(enumerate(classes))[len(classes) == 2 :]:
        is_class = truth == number
        share, alone = is_class.mean(), is_class[drawn].mean() - is_class.mean()
        quantity = "covers share" + ", rare" * int(min(share, 1 - share) < _RARE_SHARE)
        yield from interval_row(quantity, record["shares"][name], share, error_alone=alone)


def of_rating(
    record: Row, truth: pd.Series, predicted: pd.Series, drawn: np.ndarray, groups: pd.Series
) -> Iterator[Row]:
    yield {"quantity": "correlation", "value": truth[~drawn].corr(predicted[~drawn])}
    alone = truth[drawn].mean() - truth.mean()
    yield from interval_row("covers mean", record["mean"], truth.mean(), error_alone=alone)
    yield from interval_row("covers error", record["error"], (truth - predicted).abs().mean())
    yield from interval_row("covers correlation", record["correlation"], truth.corr(predicted))
    for point, share in (record["distribution"] or {}).items():
        yield from interval_row("covers distribution", share, (truth == float(point)).mean())
    means = truth.groupby(groups).mean()
    for name, group in (record["groups"] or {}).items():
        size = "small" if group["labelled"] < _SMALL_GROUP_LABELS else "large"
        yield from interval_row(f"covers mean, {size} group", group["mean"], means[name])
    for pair in record["differences"] or ():
        gap = means[pair["first"]] - means[pair["second"]]
        yield from interval_row("covers difference of means", pair["mean"], gap)


def true_values(variable: Variable, table: pd.DataFrame) -> np.ndarray:
    """Every row's. The labels may not have met all the classes, or the whole scale."""
    cells = text_of(read_table(table[[variable.column]]), variable.column)
    if isinstance(variable, Rating):
        return ratings_in(cells, variable.name)
    if type(variable) is Categorical and variable.yes is None:
        variable = Categorical((*variable.classes, *{*cells.to_pylist()} - {*variable.classes}))
    return variable.parse(cells)


def checks(
    result: Adaptation, table: pd.DataFrame, truths: dict[Variable, Any], drawn: np.ndarray
) -> Iterator[Row]:
    records = result.estimates.get("variables")
    for variable in result.bundle.variables:
        if variable not in truths:
            truths[variable] = true_values(variable, table)
        record = records[variable.name] if records else result.estimates
        predicted = result.table[
            f"{variable.name}_" * bool(records) + "prediction"
        ].combine_chunks()
        if isinstance(variable, Rating):
            groups = table[BY.value[0]].astype(str) if BY.value else table.index
            yield from of_rating(
                record, pd.Series(truths[variable]), predicted.to_pandas(), drawn, groups
            )
        else:
            right = Categorical(variable.classes).parse(predicted) == truths[variable]
            yield from of_classes(record, variable.classes, truths[variable], right, drawn)


def systems() -> dict[str, Row]:
    """`adapt`'s keywords for the whole stack and, if asked, for each member alone."""
    base, bundles = common.BASE.value and common.BASE.value[0], [*map(load, BUNDLE.value)]
    found = {
        "Moda": {"bundle": bundles, "prediction_column": PREDICTION_COLUMN.value, "base": base}
    }
    if MEMBERS.value:
        found |= {
            Path(name).name: {"bundle": each}
            for name, each in zip(BUNDLE.value, bundles, strict=True)
        }
        found |= {
            name: {"prediction_column": name, "method": "refit"} for name in PREDICTION_COLUMN.value
        }
        found |= {"words": {"base": "none"}} | ({"encoder": {"base": base}} if base else {})
    return found


def measure(table: pd.DataFrame, columns: list[str], draws: int) -> Iterator[Row]:
    shown, truths = table[["text", *BY.value, *PREDICTION_COLUMN.value]], {}
    scheme = {"label_column": columns, "ratings": RATINGS.value, "codebook": CODEBOOK.value}
    for system, options in systems().items():
        for count in map(int, LABELS.value):
            rng = np.random.default_rng([common.SEED.value, count])
            for draw in range(draws):
                drawn = rng.permutation(len(table)) < count
                data = shown.join(table[columns][drawn])
                result = common.adapted_unless_doubted(
                    data=data, by=BY.value, seed=draw, **scheme, **options
                )
                about = {"system": system, "labels": count, "draw": draw}
                yield about | {"quantity": "refused or doubted", "value": result is None}
                if result is not None:
                    yield from (about | row for row in checks(result, table, truths, drawn))


def main() -> None:
    columns, rows = LABEL_COLUMN.value or RATINGS.value or ["label"], []
    for path in common.DATA.value:
        corpus = as_frame(read_table(path)).dropna(subset=columns)
        corpus = corpus.sample(frac=1, random_state=common.SEED.value)
        domains = corpus.groupby(corpus.get(common.DOMAIN_COLUMN.value, np.zeros(len(corpus))))
        for domain, table in domains:
            table = table[: common.DOMAIN_ROWS.value].reset_index(drop=True)
            found = measure(table, columns, -(-DRAWS.value // len(domains)))
            rows += ({"corpus": Path(path).stem, "domain": domain, **row} for row in found)
    rows = pd.DataFrame(rows).astype({"value": float})
    squared = rows.assign(moda=rows["error"] ** 2, alone=rows["error_alone"] ** 2)
    means = squared.groupby(["corpus", "system", "labels", "quantity"], sort=False).mean(
        numeric_only=True
    )
    summary = means[["value", "width", "error"]].assign(worth=means["alone"] / means["moda"])
    results.report(rows, summary)


if __name__ == "__main__":
    common.launch(main, domain_rows=300, labels="40", draws=3, base="none")
