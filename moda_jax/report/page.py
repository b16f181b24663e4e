"""The report: one HTML page with its plots drawn as inline SVG, and no script."""

from typing import Any, NamedTuple

import numpy as np

from moda_jax.bundle import Bundle
from moda_jax.estimands.measurement import Provenance
from moda_jax.instruments.storing import spans_of
from moda_jax.report.estimates import (
    agreement_sentence,
    all_warnings,
    budget_table,
    by_class_table,
    compared_models,
    members_table,
    metrics_table,
    overview_table,
    yes_of,
)
from moda_jax.report.methods import methods_of_adaptation
from moda_jax.report.sentences import (
    Json,
    digits_for,
    headline,
    level_text,
    records_of,
    worth_sentence,
)
from moda_jax.report.templates import template

_MOVED_TERMS = 10


class Move(NamedTuple):
    term: str
    change: float


def report_page(bundle: Bundle, estimates: Json, provenance: Provenance) -> str:
    records, is_several = records_of(estimates), "variables" in estimates
    return template("report.html.jinja", autoescape=True).render(
        estimates,
        headline=headline(estimates),
        level=level_text(estimates),
        warnings=all_warnings(estimates),
        overview=is_several and overview_table(estimates),
        codes=[
            (n, r["shares"][yes]) for n, r in records.items() if is_several and (yes := yes_of(r))
        ],
        sections=[
            _section(record, _moves(bundle, span))
            for record, span in zip(records.values(), spans_of(bundle.variables), strict=True)
        ],
        train_labels=max(each["train_labels"] for each in records.values()),
        methods=methods_of_adaptation(estimates, provenance),
        provenance=provenance,
    )


def _section(record: Json, moves: dict[str, list[Move]]) -> dict[str, Any]:
    """A variable's record, with its sentences and tables."""
    models, is_rating = record["metrics"] and compared_models(record), "mean" in record
    shown = {
        "is_rating": is_rating,
        "digits": is_rating and digits_for(record),
        "headline": headline(record),
        "worth": worth_sentence(record),
        "metrics_table": models and metrics_table(models, record),
        "members": members_table(record),
        "agreement": agreement_sentence(record["agreement"]),
        "budget": record["budget"] and budget_table(record),
        "moves": moves,
        "against_reference": _against_reference(record),
    }
    if models and not is_rating:
        compared = {when: record["metrics"][when] for when in ("before", "after")}
        shown["by_class"] = by_class_table(
            compared
            if compared["before"] and "encoder" not in record["metrics"]
            else {"": compared["after"]}
        )
        shown["accuracies"] = [(name, model["accuracy"]) for name, model in models.items()]
    return {**record, **shown}


def _against_reference(record: Json) -> dict[str, dict[str | None, Json]]:
    """Each group less the one with the most labels, by class. A rating has the one class `None`."""
    groups, found = record["groups"] or {}, {}
    reference = max(groups, key=lambda name: groups[name]["labelled"], default=None)
    for pair in record["differences"] or ():
        gaps = pair.get("shares") or {None: pair["mean"]}
        if pair["second"] == reference:
            found[pair["first"]] = gaps
        elif pair["first"] == reference:
            found[pair["second"]] = {
                name: {"estimate": -gap["estimate"], "low": -gap["high"], "high": -gap["low"]}
                for name, gap in gaps.items()
            }
    return {f"{name} \N{MINUS SIGN} {reference}": gaps for name, gaps in found.items()}


def _moves(bundle: Bundle, span: slice) -> dict[str, list[Move]]:
    """For each of one variable's classes, the terms that adapting moved furthest towards it."""
    blocks, weights = bundle.instrument.blocks, bundle.adapter and bundle.adapter.weights
    lexicon = blocks[-1].source.lexicon() if blocks[-1].kind == "terms" else None
    if lexicon is None or weights is None:
        return {}
    weights = np.asarray(weights)[len(weights) - blocks[-1].width :, span]
    used, moves = np.flatnonzero(weights.any(1)), {}
    changes = weights[used] * lexicon.values[used, None]
    for name, change in zip(bundle.classes[span], changes.T, strict=True):
        top = np.argsort(-change, kind="stable")[:_MOVED_TERMS]
        top = top[change[top] >= 0.0005]
        moves[name] = list(
            map(Move, lexicon.terms.take(used[top]).to_pylist(), change[top].tolist())
        )
    return moves if any(moves.values()) else {}
