"""A regression's tidy tables, and what its reader should know."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from moda_jax.errors import listed
from moda_jax.estimands.measurement import Measurement
from moda_jax.estimands.question import Question, Reply, labels_needed, left_out_warning, tidy
from moda_jax.estimands.regression.fit import Regression
from moda_jax.estimands.regression.results import Fit
from moda_jax.shapes import Bool
from moda_jax.stats.glm import Family

_FEW_CLUSTERS = 10


def regress(
    measurement: Measurement,
    formula: str,
    family: Family,
    question: Question,
    power: float,
    effect: float | None,
) -> Reply:
    regression = Regression(measurement, formula, family, question)
    chosen, names = regression.selection, regression.matrices.names
    fit, labels_only, uncorrected, is_kept, is_unseen, is_from_labels = regression.fits()
    low, high = fit.ends(question.level)
    columns: dict[str, Any] = {
        "term": np.array([*names, *(regression.effects.names if regression.effects else ())]),
        "estimate": fit.estimates,
        "std_error": np.where(np.isnan(low), np.nan, fit.spread.std_error),
        "low": low,
        "high": high,
        "p": fit.p(),
        "df": fit.spread.freedom,
    }
    for name, other in (("labels_only", labels_only), ("uncorrected", uncorrected)):
        figures = np.full((4, len(low)), np.nan)
        if other:
            figures = other.estimates, other.spread.std_error, *other.ends(question.level)
        suffixes = ("", "_std_error", "_low", "_high")
        columns |= {name + suffix: each for suffix, each in zip(suffixes, figures, strict=True)}
    columns |= _planned(fit, question, power, effect, len(chosen.answered), len(chosen.rows))

    table, grouping = tidy(columns), chosen.grouping
    is_shown = np.array([not (grouping.factors and name == "Intercept") for name in names])
    tables = {"estimates": table[: len(names)].filter(is_shown)}
    if len(table) > len(names):
        tables["marginal_effects"] = table[len(names) :]
    facts = {
        "formula": formula,
        "family": family.name,
        "outcome": str(chosen.formula.outcome[0]),
        "variables": sorted({each.variable.name for each in chosen.measured.values()}),
        "rows": len(chosen.rows),
        "labelled": len(chosen.answered),
        "skipped": len(chosen.skipped),
        "left_out": chosen.left_out,
        "units": None if grouping.units is None else grouping.observations,
        "clusters": None if grouping.clusters is None else int(grouping.clusters.max()) + 1,
        "fixed_effects": {
            ":".join(own): int(levels.max()) + 1
            for own, levels in zip(chosen.formula.absorbed, grouping.factors, strict=True)
        },
        "from_labels": columns["term"][is_from_labels].tolist(),
        "without_effect": regression.effects.left_out if regression.effects else [],
        "by_words": regression.is_by_words,
        "power": power,
        "effect": effect,
    }
    terms, count = np.array(names), len(names)
    causes = (is_shown & ~is_kept, is_kept & is_unseen[:count], is_kept & np.isnan(low[:count]))
    return Reply(tables, facts, [*chosen.warnings, *_warnings(terms, *causes, facts)])


def _planned(
    fit: Fit, question: Question, power: float, effect: float | None, labels: int, rows: int
) -> dict[str, np.ndarray]:
    """The labels for a width, by default half of today's, and for the power to find an effect."""
    spread = fit.spread
    critical = spread.margin(question.level) / np.maximum(spread.scale, 1e-300)
    for_width = spread.scale / 2 if question.width is None else question.width / 2 / critical
    size = abs(fit.estimates if effect is None else effect)
    for_power = size / (critical + NormalDist().inv_cdf(power))
    parts = spread.of_labelling, spread.inflation * spread.of_table
    return {
        "labels_for_width": labels_needed(for_width**2, *parts, labels, rows),
        "labels_for_power": labels_needed(for_power**2, *parts, labels, rows),
    }


def _warnings(
    terms: np.ndarray,
    is_collinear: Bool[np.ndarray, " terms"],
    is_unseen: Bool[np.ndarray, " terms"],
    lacks_interval: Bool[np.ndarray, " terms"],
    facts: dict[str, Any],
) -> Iterator[str]:
    if facts["left_out"]:
        yield left_out_warning(facts["left_out"])
    if is_collinear.any():
        yield (
            f"{listed(terms[is_collinear], 8)}: left out, as collinear with earlier terms or with "
            "the fixed effects. The other coefficients absorb their effect."
        )
    if is_unseen.any():
        yield (
            f"{listed(terms[is_unseen], 8)}: no estimate, because a level or a combination that "
            "it compares has no labelled row. Merge rare levels, label more, or draw a sample with "
            "`moda sample --by`."
        )
    if (unsure := lacks_interval & ~is_unseen).any():
        yield (
            f"{listed(terms[unsure], 8)}: no interval, because a level or a combination that it "
            "compares lies in a single row or cluster, which shows no spread."
        )
    if facts["by_words"]:
        yield (
            "This formula cannot use the encoder's predictions of only some rows, and takes the "
            "word model's. The intervals hold. Adapting without --encoder_rows may narrow them."
        )
    if names := facts["without_effect"]:
        yield f"{listed(names)}: no marginal effect, as a condition or a date has several terms."
    if (facts["clusters"] or _FEW_CLUSTERS) < _FEW_CLUSTERS:
        yield (
            f"There are only {facts['clusters']} clusters. The intervals are widened for that, "
            "and rest on the clusters being alike."
        )
