"""What to show of `adapt`'s estimates. The terminal, a notebook and the report all draw on it."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from moda_jax.report.blocks import Block, Table
from moda_jax.report.sentences import (
    Json,
    digits_for,
    headline,
    level_text,
    on_scale,
    percent,
    ratio,
    with_interval,
    worth_sentence,
)
from moda_jax.study.variable import Categorical


def of_estimates(estimates: Json) -> list[Block]:
    figures = [overview_table(estimates)] if "variables" in estimates else _of_variable(estimates)
    warnings = (f"Warning: {text}" for text in all_warnings(estimates))
    notes = (f"Note: {text}" for text in estimates["notes"])
    return [headline(estimates), *figures, *warnings, *notes]


def _of_variable(record: Json) -> list[Block]:
    note = f"{level_text(record)} interval" if record["corrected"] else "uncorrected"
    blocks: list[Block] = []
    if shares := record.get("shares") or record["distribution"]:
        rows = [(name, with_interval(share)) for name, share in shares.items()]
        blocks.append(Table(("class" if "shares" in record else "rating", f"share ({note})"), rows))
    blocks.append(worth_sentence(record))
    if groups := record["groups"]:
        rows = [
            (value, name, figure + " uncorrected" * (not group["corrected"]))
            for value, group in groups.items()
            for name, figure in _figures(record, group).items()
        ]
        header = (
            ("group", "class", "share") if "shares" in record else ("group", "", record["name"])
        )
        blocks.append(Table(header, rows, names=2))
    if record["metrics"]:
        blocks.append(metrics_table(compared_models(record), record))
    return [*blocks, members_table(record) or "", agreement_sentence(record["agreement"])]


def _figures(record: Json, group: Json) -> dict[str, str]:
    if "mean" in record:
        return {"mean": on_scale(record, group["mean"])}
    return {name: with_interval(share) for name, share in group["shares"].items()}


def yes_of(record: Json) -> str | None:
    """The class of a yes/no variable that means yes."""
    classes = tuple(record.get("shares", ()))
    return None if (yes := Categorical(classes).yes) is None else classes[yes]


def overview_table(estimates: Json) -> Table:
    """A line for each code and rating, and for each class of any other variable."""
    rows, records = [], estimates["variables"]
    for name, record in records.items():
        figures, yes = _figures(record, record), yes_of(record)
        skill = _skill(record)
        alpha = (record["agreement"] or {}).get("krippendorff_alpha")
        about = (f"{record['labelled']:,}", worth_of(record), skill, ratio(alpha))
        for number, value in enumerate([yes] if yes else figures):
            rows.append(
                (
                    name * (not number),
                    value,
                    figures[value],
                    *(each * (not number) for each in about),
                )
            )
    header = (
        "variable",
        "",
        f"estimate ({level_text(estimates)} interval)",
        "labels",
        "worth",
        "model",
        "alpha",
    )
    columns = len(header) - (not any(each["agreement"] for each in records.values()))
    return Table(header[:columns], [row[:columns] for row in rows], names=2)


def worth_of(record: Json) -> str:
    return f"{worth['per_label']:.1f}" if (worth := record.get("worth")) else "-"


def _skill(record: Json) -> str:
    if not record["metrics"]:
        return "-"
    name = "correlation" if "mean" in record else "kappa"
    found = record["metrics"]["after"][name]
    return f"{name} {found['estimate']:z.2f}" if found else "-"


def all_warnings(estimates: Json, only: Collection[str] | None = None) -> list[str]:
    """The study's, and then each of the variables' once, after the names of those that have it."""
    names = defaultdict(list)
    for name, record in estimates.get("variables", {}).items():
        for text in record["warnings"] if only is None or name in only else ():
            names[text].append(name)
    return [*estimates["warnings"], *(f"{', '.join(own)}: {text}" for text, own in names.items())]


def compared_models(record: Json) -> dict[str, Json]:
    """The metrics of any model as it came and by the paper's method, and of the result."""
    metrics = record["metrics"]
    models, result = {}, "learned from the labels"
    if metrics["before"]:
        models = {"before adapting": metrics["before"], "adapted by bias": metrics["bias"]}
        result = f"adapted by {record['method']}"
    if "encoder" in metrics:
        return models | {result: metrics["encoder"], "mixed with the word model": metrics["after"]}
    return models | {result: metrics["after"]}


def metrics_table(models: Mapping[str, Json], record: Json) -> Table:
    if "scale" in record:
        rows = [
            (name, on_scale(record, m["error"]), _ratio(m["correlation"]))
            for name, m in models.items()
        ]
        return Table(("model", "mean absolute error", "correlation"), rows)
    rows = [
        (name, with_interval(model["accuracy"]), *map(_ratio, (model["macro_f1"], model["kappa"])))
        for name, model in models.items()
    ]
    return Table(("model", "accuracy", "macro-F1", "kappa"), rows)


def members_table(record: Json) -> Table | None:
    """What each member of a stack reaches alone, and what the stack would lose without it."""
    if len(members := record["members"] or {}) < 2:
        return None
    is_rating = "mean" in record
    shown = ratio if is_rating else percent

    def added(gain: float | None) -> str:
        return (
            "-" if gain is None else f"{gain:+z.2f}" if is_rating else f"{100 * gain:+z.1f} points"
        )

    rows = [
        (n, shown(m["alone"]), shown(m["without"]), added(m["adds"])) for n, m in members.items()
    ]
    alone = "correlation alone" if is_rating else "accuracy alone"
    return Table(("member", alone, "stack without it", "adds"), rows)


def by_class_table(models: Mapping[str, Json]) -> Table:
    """Each class's precision and recall, under each of some models."""
    columns = {
        f"{metric} {name}".strip(): model[metric]
        for metric in ("precision", "recall")
        for name, model in models.items()
    }
    classes = next(iter(columns.values()))
    rows = [(name, *(with_interval(each[name]) for each in columns.values())) for name in classes]
    return Table(("class", *columns), rows)


def budget_table(record: Json) -> Table:
    """The full width of each interval, now and with more labels. Shares' are in points."""
    plans, is_rating = record["budget"], "mean" in record
    unit, digits = (1, digits_for(record)) if is_rating else (100, 1)

    def row(name: str, now: Json, planned: list[float]) -> tuple[str, ...]:
        return name, *(
            f"{unit * width:.{digits}f}" for width in (now["high"] - now["low"], *planned)
        )

    first = "mean" if is_rating else "accuracy"
    rows = [row(first, record[first], [plan[first] for plan in plans])]
    for name, share in record.get("shares", {}).items():
        rows.append(row(f"share of {name}", share, [plan["shares"][name] for plan in plans]))
    counts = (f"{plan['labels']:,}" for plan in plans)
    return Table(("labels", f"{record['labelled']:,} (now)", *counts), rows)


def agreement_sentence(agreement: Json | None) -> str:
    if not agreement:
        return ""
    alpha = agreement["krippendorff_alpha"]
    shown = "undefined" if alpha is None else _ratio({**agreement, "estimate": alpha})
    return (
        f"Krippendorff's alpha ({agreement['scale']}) of {agreement['coders']} coders on "
        f"{agreement['rows_coded_twice']:,} shared rows: {shown}. Disagreements: "
        f"{agreement['disagreements']:,}. Rulings: {agreement['rulings']:,}. Ties broken at "
        f"random: {agreement['ties']:,}."
    )


def _ratio(interval: Json | None) -> str:
    return with_interval(interval, as_percent=False)
