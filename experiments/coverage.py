"""How often `adapt`'s 95% intervals hold the truth, and how wide they are.

    python -m experiments.coverage --data=senti.parquet --labels=100,250 --draws=1000

Each domain is held out in turn, and the draws are shared evenly among the domains. A table's
rows fall into five groups by length, of 3% to 50% of the rows. The truth is that of the whole
table. `width_ratio` compares with the same interval from the labels alone.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from absl import flags
from sklearn.metrics import cohen_kappa_score, precision_recall_fscore_support

import moda_jax
from experiments import common, results
from moda_jax.stats.intervals import share_interval

LABELS = flags.DEFINE_list("labels", ["100", "250"], "Numbers of labelled rows.")
DRAWS = flags.DEFINE_integer("draws", 1000, "Draws for each corpus and number of labels.")
METHOD = flags.DEFINE_string("method", "auto", "adapt's method.")

_GROUP_EDGES = (0, 0.03, 0.1, 0.25, 0.5, 1)
_RARE_SHARE, _SMALL_GROUP_LABELS = 0.05, 20


def checks(
    result: moda_jax.Adaptation, labels: pd.Series, shares: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """One row per interval. `shares` holds the true ones by group, and in the row "all"."""
    estimates, classes = result.estimates, list(result.bundle.classes)

    def check(
        quantity: str, interval: dict[str, float] | None, truth: float
    ) -> Iterator[dict[str, Any]]:
        if interval and interval["low"] is not None:
            low, high = interval["low"], interval["high"]
            covered = low - 1e-9 <= truth <= high + 1e-9
            yield {
                "quantity": quantity,
                "covered": covered,
                "width": high - low,
                "error": interval["estimate"] - truth,
            }

    truth, predicted = (
        pd.Categorical(result.predictions[name], classes).codes for name in ("label", "prediction")
    )
    after = estimates["metrics"]["after"]
    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, predicted, average=None, labels=range(len(classes)), zero_division=0
    )
    yield from check("accuracy", estimates["accuracy"], np.mean(truth == predicted))
    yield from check("macro-F1", after["macro_f1"], f1.mean())
    yield from check("kappa", after["kappa"], cohen_kappa_score(truth, predicted))

    unit_variance = 1 / labels.count() - 1 / len(labels)
    for number, name in enumerate(classes):
        yield from check("precision", after["precision"][name], precision[number])
        yield from check("recall", after["recall"][name], recall[number])
        share, interval = shares.loc["all", name], estimates["shares"][name]
        alone = np.ptp(share_interval((labels == name).sum() / labels.count(), unit_variance, 0.95))
        yield from (row | {"width_alone": alone} for row in check("share", interval, share))
        if share < _RARE_SHARE:
            yield from check("share, rare class", interval, share)
        for value, group in estimates["groups"].items():
            size = "small" if group["labelled"] < _SMALL_GROUP_LABELS else "large"
            yield from check(f"share, {size} group", group["shares"][name], shares.loc[value, name])
        for pair in estimates["differences"]:
            gap = shares.loc[pair["first"], name] - shares.loc[pair["second"], name]
            yield from check("difference", pair["shares"][name], gap)


def measure(bundle: moda_jax.Bundle, target: pd.DataFrame, draws: int) -> Iterator[dict[str, Any]]:
    lengths = target["text"].str.len().rank(method="first")
    target = target.assign(group=pd.qcut(lengths, _GROUP_EDGES, labels=list("abcde")).astype(str))
    shares = pd.crosstab(
        target["group"], target["label"], margins=True, margins_name="all", normalize="index"
    )
    shares = shares.reindex(columns=bundle.classes, fill_value=0)
    for count in map(int, LABELS.value):
        rng = np.random.default_rng([common.SEED.value, count])
        for draw in range(draws):
            labels = common.draw_labels(target, count, rng)
            result = common.adapted_unless_doubted(
                bundle, target, labels, by="group", method=METHOD.value, seed=draw
            )
            if result is None:
                continue
            yield from (
                {"labels": count, "draw": draw, **row} for row in checks(result, labels, shares)
            )


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": name, "domain": cell.domain, **row}
        for name, corpus in common.corpora()
        for cell in common.held_out(corpus, **common.training())
        for draws in [-(-DRAWS.value // corpus["domain"].nunique())]
        for row in measure(cell.bundle, common.rows_of(corpus, cell.domain), draws)
    )
    summary = rows.groupby(["corpus", "labels", "quantity"])[
        ["covered", "width", "width_alone", "error"]
    ].mean()
    summary["width_ratio"] = summary["width"] / summary.pop("width_alone")
    results.report(rows, summary)


if __name__ == "__main__":
    common.launch(main, labels="50", draws=3, method="bias")
