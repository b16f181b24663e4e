"""The report: one HTML page with its plots drawn as inline SVG, and no script."""

from typing import NamedTuple

import numpy as np

from moda_jax.bundle import Bundle
from moda_jax.report.estimates import (
    agreement_sentence,
    budget_table,
    by_class_table,
    compared_models,
    metrics_table,
)
from moda_jax.report.sentences import Json, headline, level_text
from moda_jax.report.templates import template

_MOVED_TERMS = 10
_MOST_DIFFERENCES = 60


class Move(NamedTuple):
    term: str
    change: float


def report_page(bundle: Bundle, estimates: Json) -> str:
    metrics = estimates["metrics"]
    models = metrics and compared_models(estimates)
    return template("report.html.jinja", autoescape=True).render(
        estimates,
        accuracies=models and [(name, model["accuracy"]) for name, model in models.items()],
        metrics_table=models and metrics_table(models),
        by_class=metrics and by_class_table({when: metrics[when] for when in ("before", "after")}),
        agreement=agreement_sentence(estimates["agreement"]),
        budget=estimates["budget"] and budget_table(estimates),
        headline=headline(estimates),
        level=level_text(estimates),
        classes=bundle.classes,
        moves=_moves(bundle),
        most_differences=_MOST_DIFFERENCES,
    )


def _moves(bundle: Bundle) -> dict[str, list[Move]]:
    """For each class, the terms that adapting moved furthest towards it."""
    lexicon = bundle.instrument.lexicon()
    if lexicon is None or bundle.adapter is None or bundle.adapter.weights is None:
        return {}
    used = np.flatnonzero(bundle.adapter.weights.any(1))
    changes = np.asarray(bundle.adapter.weights)[used] * lexicon.values[used, None]
    moves = {}
    for name, change in zip(bundle.classes, changes.T, strict=True):
        top = np.argsort(-change, kind="stable")[:_MOVED_TERMS]
        top = top[change[top] >= 0.0005]
        moves[name] = list(
            map(Move, lexicon.terms.take(used[top]).to_pylist(), change[top].tolist())
        )
    return moves if any(moves.values()) else {}
