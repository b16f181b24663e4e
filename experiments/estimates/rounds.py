"""What a label is worth in targeted rounds, and how often the intervals then hold the truth.

    python -m experiments.estimates.rounds --data=senti.parquet --model=frozen --held_out \
        --domain_rows=1500 --rounds=250 --rounds=80,250 --rounds=50,100,150,200,250 --peer

Each domain, or each column of `--label_column`, is a table of its own, and the draws are shared
evenly among them. A study runs `sample` for each round, and then `adapt`. `worth` is the variance
of a share or a mean from as many random labels alone, over the mean squared error of the estimate,
and `reported` is what the report says. Both are means over the tables. `bias` is in standard
errors. The groups are by length, of 5% to 50% of the rows. The coefficients are those of a fit on
the logarithm of the length. Their intervals allow for the table being a sample, so their truth is
drawn around the table's own, by the table's standard error.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

import moda_jax
from experiments import common, results
from moda_jax.io.tables.frames import as_frame
from moda_jax.io.tables.reading import read_table

ROUNDS = flags.DEFINE_multi_string("rounds", ["250", "80,250"], "The total after each round.")
DRAWS = flags.DEFINE_integer("draws", 500, "Studies for each plan of rounds.")
LABEL_COLUMN = flags.DEFINE_list("label_column", ["label"], "Columns to measure, each alone.")
RATINGS = flags.DEFINE_bool("ratings", False, "Whether those hold ratings.")
KEYWORDS = flags.DEFINE_multi_string("keywords", None, "sample's keywords, for each column.")
HELD_OUT = flags.DEFINE_bool("held_out", False, "Start from a model of the other domains.")
STRATIFY = flags.DEFINE_bool("stratify", False, "Draw as many rows from each group.")
STOP = flags.DEFINE_integer("stop", None, "The coder stops after this many rows.")
WIDTH = flags.DEFINE_float("width", None, "Stop after the first round that reaches this width.")
SCRAMBLE = flags.DEFINE_float("scramble", 0, "Give this share of the rows another row's text.")
SLIPS = flags.DEFINE_float("slips", 0, "Give this share of the rows the rarest class.")
COEFFICIENTS = flags.DEFINE_bool("coefficients", False, "Also fit a linear and a logit model.")
PEER = flags.DEFINE_bool("peer", False, "Also run ppi-python, on the unadapted model.")

_GROUP_EDGES, _SMALL_GROUP_LABELS = (0, 0.05, 0.2, 0.5, 1), 20

Row = dict[str, Any]


def tables() -> Iterator[tuple[str, pd.DataFrame, Row]]:
    """Each one's name, its rows, and the keywords that `sample` and `adapt` share."""
    if HELD_OUT.value:
        [(_, corpus)] = common.corpora()
        training = common.training() | ({"base": None} if common.MODEL.value == "linear" else {})
        for cell in common.held_out(corpus, **training):
            options = {"bundle": cell.bundle, "label_column": "label"}
            yield cell.domain, common.rows_of(corpus, cell.domain), options
        return
    corpus = as_frame(read_table(common.DATA.value[0])).dropna(subset=LABEL_COLUMN.value)
    corpus = corpus.sample(frac=1, random_state=common.SEED.value)[: common.DOMAIN_ROWS.value]
    for column in LABEL_COLUMN.value:
        options = {"base": common.BASE.value and common.BASE.value[0], "label_column": column}
        yield column, corpus.reset_index(drop=True), options | {"ratings": [column] * RATINGS.value}


def spoiled(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """No model can know the labels of such rows, however sure of them it is."""
    rng, texts = np.random.default_rng(common.SEED.value), table["text"].to_numpy(copy=True)
    rows = rng.permutation(len(table))[: round(SCRAMBLE.value * len(table))]
    texts[rows] = texts[rng.permutation(rows)]
    labels, rarest = table[column], table[column].value_counts().idxmin()
    labels = labels.mask(rng.random(len(table)) < SLIPS.value, rarest)
    return table.assign(text=texts, **{column: labels})


def study(
    shown: pd.DataFrame, truth: pd.Series, totals: list[int], drawing: Row, options: Row
) -> moda_jax.Adaptation | None:
    sheet, drawing = None, drawing | options
    for total in totals:
        is_targeted = len(totals) > 1
        sheet = moda_jax.sample(shown, total, extend=sheet, targeted=is_targeted, **drawing).rows
        labels = truth.astype(str).to_numpy()[sheet["row_id"] - 1]
        sheet[truth.name] = np.where(sheet["draw_order"] <= (STOP.value or total), labels, "")
        if total == totals[-1] or (WIDTH.value and total > totals[0]):
            result = common.adapted_unless_doubted(data=shown, labels=sheet, by="group", **options)
            if not (result and WIDTH.value) or _widest(result.estimates) <= WIDTH.value:
                break
    return result


def _intervals(estimates: Row) -> dict[str, Row]:
    return estimates.get("shares") or {"mean": estimates["mean"]}


def _widest(estimates: Row) -> float:
    return max(each["high"] - each["low"] for each in _intervals(estimates).values())


def outcomes_of(truth: pd.Series) -> pd.DataFrame:
    """A rating, or a column for each class but the first of two."""
    if RATINGS.value:
        return truth.astype(float).to_frame("mean")
    indicators = pd.get_dummies(truth.astype(str), dtype=float)
    return indicators.iloc[:, int(indicators.shape[1] == 2) :]


def check(quantity: str, term: str, found: Row, true: float, **more: Any) -> Row:
    covered = found["low"] - 1e-9 <= true <= found["high"] + 1e-9
    error, width = found["estimate"] - true, found["high"] - found["low"]
    figures = {"covered": float(covered), "error": error, "width": width}
    return {"quantity": quantity, "term": term, **figures, **more}


def checks(result: moda_jax.Adaptation, truth: pd.Series, groups: pd.Series) -> Iterator[Row]:
    estimates, count = result.estimates, result.estimates["labelled"]
    for term, values in outcomes_of(truth).items():
        if found := _intervals(estimates).get(term):
            is_rare = not RATINGS.value and min(values.mean(), 1 - values.mean()) < 0.05
            yield check(
                "mean" if RATINGS.value else "share, rare" if is_rare else "share",
                term,
                found,
                values.mean(),
                alone=values.var() * (1 / count - 1 / len(values)),
                reported=estimates["worth"]["per_label"],
                labels=count,
            )
            for name, true in values.groupby(groups).mean().items():
                if (group := estimates["groups"][name])["corrected"]:
                    size = "small" if group["labelled"] < _SMALL_GROUP_LABELS else "large"
                    yield check(f"{size} group", term, _intervals(group)[term], true)
    if not RATINGS.value:
        predicted = np.array(result.table["prediction"]).astype(str)
        yield check("accuracy", "", estimates["accuracy"], np.mean(predicted == truth.astype(str)))


def coefficients(
    result: moda_jax.Adaptation, table: pd.DataFrame, truth: pd.Series, rng: np.random.Generator
) -> Iterator[Row]:
    """With the measured variable on either side."""
    import statsmodels.formula.api as smf

    term, values = next(outcomes_of(truth).items())
    name = str(truth.name) if RATINGS.value or term == "1" else term
    models = [("linear", f"{name} ~ length"), ("linear", f"length ~ {name}")]
    for family, formula in models + [("logit", f"{name} ~ length")] * (not RATINGS.value):
        fit = (smf.ols if family == "linear" else smf.logit)(
            formula, table.assign(**{name: values})
        )
        fit = fit.fit(cov_type="HC0", **({"disp": 0} if family == "logit" else {}))
        try:
            found = moda_jax.estimate(result, formula=formula, family=family).estimates.iloc[1]
        except moda_jax.ModaError:
            continue
        side = "outcome" if formula.startswith(name) else "predictor"
        yield check(f"{family}, {side}", "", found, rng.normal(fit.params.iloc[1], fit.bse.iloc[1]))


def of_peer(table: pd.DataFrame, bundle: moda_jax.Bundle, draws: int) -> Iterator[Row]:
    """PPI++ takes the unlabelled rows for a second sample, so its intervals are a little wide."""
    from ppi_py import ppi_mean_ci

    term, values = next(outcomes_of(table["label"]).items())
    y, p = values.to_numpy(), moda_jax.predict(bundle, table["text"])[f"p_{term}"].to_numpy(float)
    count, rng = int(ROUNDS.value[0].split(",")[-1]), np.random.default_rng(common.SEED.value)
    for _ in range(draws):
        drawn = rng.permutation(len(y)) < count
        low, high = (end.item() for end in ppi_mean_ci(y[drawn], p[drawn], p[~drawn], alpha=0.05))
        found = {"estimate": (low + high) / 2, "low": low, "high": high}
        alone = y.var(ddof=1) * (1 / count - 1 / len(y))
        yield check("share", term, found, y.mean(), alone=alone, labels=count, rounds="ppi-python")


def measure(table: pd.DataFrame, options: Row, keywords: str | None, draws: int) -> Iterator[Row]:
    truth = table[options["label_column"]]
    lengths = table["text"].str.len()
    groups = pd.qcut(lengths.rank(method="first"), _GROUP_EDGES, labels=[*"abcd"]).astype(str)
    shown = table[["text"]].assign(length=np.log(lengths), group=groups)
    size = int(lengths.sum())  # So that each table has random numbers of its own.
    for plan in ROUNDS.value:
        totals, rng = [*map(int, plan.split(","))], np.random.default_rng([common.SEED.value, size])
        for draw in range(draws):
            drawing = {
                "by": "group" if STRATIFY.value else None,
                "keywords": keywords if len(totals) > 1 else None,
            }
            seed = common.SEED.value * DRAWS.value + draw
            if result := study(shown, truth, totals, drawing, options | {"seed": seed}):
                found = [*checks(result, truth, shown["group"])]
                found += coefficients(result, shown, truth, rng) if COEFFICIENTS.value else []
                yield from ({"rounds": plan, "draw": draw, **row} for row in found)
    if PEER.value:
        yield from of_peer(table, options["bundle"], 10 * draws)


def main() -> None:
    found, rows = [*tables()], []
    for (name, table, options), keywords in zip(
        found, KEYWORDS.value or [None] * len(found), strict=True
    ):
        table = spoiled(table, options["label_column"])
        measured = measure(table, options, keywords, -(-DRAWS.value // len(found)))
        rows += ({"corpus": Path(common.DATA.value[0]).stem, "table": name} | r for r in measured)
    rows, keys = pd.DataFrame(rows), ["corpus", "rounds", "quantity"]
    terms = rows.assign(square=rows["error"] ** 2).groupby([*keys, "table", "term"], sort=False)
    means = terms.mean(numeric_only=True)
    means = means.assign(
        worth=means["alone"] / means["square"], bias=means["error"] / means["square"] ** 0.5
    )
    shown = ["labels", "covered", "width", "bias", "worth", "reported"]
    results.report(rows, means[shown].groupby(keys, sort=False).mean())


if __name__ == "__main__":
    common.launch(main, domain_rows=300, rounds=["30,60"], draws=2, base="none")
