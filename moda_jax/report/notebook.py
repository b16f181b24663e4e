"""Results as a notebook shows them."""

from collections.abc import Iterable

import pyarrow as pa

from moda_jax.io.tables.columns import as_text
from moda_jax.report.summary import Json, headline, level_text, percent, with_interval
from moda_jax.runtime import html

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 5, 6


def estimates_html(estimates: Json) -> str:
    note = f"{level_text(estimates)} interval" if estimates["corrected"] else "uncorrected"
    shares = ((name, with_interval(share)) for name, share in estimates["shares"].items())
    parts = [html.paragraph(headline(estimates)), html.table(("class", f"share ({note})"), shares)]
    if estimates["groups"]:
        rows = (
            (value, name, with_interval(share) + " uncorrected" * (not group["corrected"]))
            for value, group in estimates["groups"].items()
            for name, share in group["shares"].items()
        )
        parts.append(html.table(("group", "class", "share"), rows, left=2))
    if metrics := estimates["metrics"]:
        rows = ((name, with_interval(metrics[name]["accuracy"])) for name in ("before", "after"))
        parts.append(html.table(("adapting", f"accuracy ({note})"), rows))
    warnings = (html.paragraph(f"Warning: {text}") for text in estimates["warnings"])
    return html.panel("Adaptation", *parts, *warnings)


def sample_html(
    sample: pa.Table, label_column: str, groups: Iterable[tuple[str, int, int, float]]
) -> str:
    """`groups` holds each group's name, rows, drawn rows and expected width."""
    widths = ((name, f"{rows:,}", f"{n:,}", percent(width)) for name, rows, n, width in groups)
    preview = sample[:_PREVIEW_ROWS].select(range(min(sample.num_columns, _PREVIEW_COLUMNS)))
    columns = [as_text(cells).fill_null("").to_pylist() for cells in preview.columns]
    return html.panel(
        f"Sample: {len(sample):,} rows to label",
        html.table(("group", "rows", "drawn", "interval width for a share of 50%"), widths),
        html.paragraph(f"Fill in {label_column!r} in .rows from the top down. It starts:"),
        html.table(preview.column_names, zip(*columns, strict=True), left=len(columns)),
    )
