"""What to show of `adapt`'s estimates. The terminal, a notebook and the report all draw on it."""

from collections.abc import Mapping

from moda_jax.report.blocks import Block, Table
from moda_jax.report.sentences import Json, headline, level_text, with_interval


def of_estimates(estimates: Json) -> list[Block]:
    note = f"{level_text(estimates)} interval" if estimates["corrected"] else "uncorrected"
    shares = [(name, with_interval(share)) for name, share in estimates["shares"].items()]
    blocks = [headline(estimates), Table(("class", f"share ({note})"), shares)]
    if estimates["groups"]:
        rows = [
            (value, name, with_interval(share) + " uncorrected" * (not group["corrected"]))
            for value, group in estimates["groups"].items()
            for name, share in group["shares"].items()
        ]
        blocks.append(Table(("group", "class", "share"), rows, names=2))
    if estimates["metrics"]:
        blocks.append(metrics_table(compared_models(estimates)))
    warnings = (f"Warning: {text}" for text in estimates["warnings"])
    notes = (f"Note: {text}" for text in estimates["notes"])
    return [*blocks, agreement_sentence(estimates["agreement"]), *warnings, *notes]


def compared_models(estimates: Json) -> dict[str, Json]:
    """The metrics of the model as it came, by the paper's method, and by the chosen one."""
    metrics = estimates["metrics"]
    models = {"before adapting": metrics["before"], "adapted by bias": metrics["bias"]}
    return models | {f"adapted by {estimates['method']}": metrics["after"]}


def metrics_table(models: Mapping[str, Json]) -> Table:
    rows = [
        (name, with_interval(model["accuracy"]), *map(_ratio, (model["macro_f1"], model["kappa"])))
        for name, model in models.items()
    ]
    return Table(("model", "accuracy", "macro-F1", "kappa"), rows)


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


def budget_table(estimates: Json) -> Table:
    """The full width of each interval in percentage points, now and with more labels."""
    plans = estimates["budget"]

    def row(name: str, now: Json, planned: list[float]) -> tuple[str, ...]:
        return name, *(f"{100 * width:.1f}" for width in (now["high"] - now["low"], *planned))

    rows = [row("accuracy", estimates["accuracy"], [plan["accuracy"] for plan in plans])]
    for name, share in estimates["shares"].items():
        rows.append(row(f"share of {name}", share, [plan["shares"][name] for plan in plans]))
    counts = (f"{plan['labels']:,}" for plan in plans)
    return Table(("labels", f"{estimates['labelled']:,} (now)", *counts), rows)


def agreement_sentence(agreement: Json | None) -> str:
    if not agreement:
        return ""
    alpha = agreement["krippendorff_alpha"]
    return (
        f"Krippendorff's alpha of {agreement['coders']} coders on {agreement['rows_coded_twice']} "
        f"shared rows: {'undefined' if alpha is None else f'{alpha:.2f}'}"
    )


def _ratio(interval: Json | None) -> str:
    return with_interval(interval, as_percent=False)
