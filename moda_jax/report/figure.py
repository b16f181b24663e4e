"""`estimate`'s figure, in black and greys: coefficients and groups as dots, trends as curves."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates, ticker
from matplotlib.figure import Figure

from moda_jax.errors import warn
from moda_jax.estimands.groups import ALL
from moda_jax.report.findings import Findings
from moda_jax.report.sentences import Json, level_text
from moda_jax.study.variable import NO, YES

# In inches: the text width of a journal's page.
_WIDTH = 6.5
_MOST_ROWS, _MOST_PANELS, _MOST_COLUMNS, _MOST_PERIODS_WITH_DOTS = 40, 24, 4, 60
_STYLE: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "text.parse_math": False,
    "text.usetex": False,
}
# Each fit's columns, and its place in a term's row. Shapes tell them apart without colour.
_FITS = {
    "corrected": (("estimate", "low", "high"), -0.22, {"marker": "o", "color": "0"}),
    "labels only": (
        ("labels_only", "labels_only_low", "labels_only_high"),
        0.0,
        {"marker": "s", "color": "0.45", "markerfacecolor": "white"},
    ),
    "uncorrected": (
        ("uncorrected", "uncorrected_low", "uncorrected_high"),
        0.22,
        {"marker": "x", "color": "0.6"},
    ),
}


def figure_of(findings: Findings) -> Figure:
    with mpl.rc_context(_STYLE):
        figure = Figure(layout="constrained")
        if findings.is_regression:
            _coefficients(figure, findings)
        elif findings.facts["time"]:
            _trends(figure, findings)
        else:
            _groups(figure, findings)
    return figure


def figure_files(findings: Findings) -> dict[str, bytes]:
    """By their formats. They hold no date, so the same findings give the same bytes."""
    figure, files = figure_of(findings), {}
    with mpl.rc_context(_STYLE), warnings.catch_warnings(record=True, action="always") as caught:
        for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
            figure.savefig(buffer := io.BytesIO(), format=kind, dpi=300, metadata=metadata)
            files[kind] = buffer.getvalue()
            figure.set_layout_engine("none")  # The first format has laid it out.
    if any("Glyph" in str(each.message) for each in caught):
        warn("The figure's font lacks some letters of your names. Set font.family in matplotlibrc.")
    return files


def _coefficients(figure: Figure, findings: Findings) -> None:
    facts, rows = findings.facts, findings.rows()
    scale = {"logit": ", in log-odds", "poisson": ", in logs"}.get(facts["family"], "")
    terms = [row for row in rows if row["term"] != "Intercept"] or rows
    panels = {f"Coefficient for {_wrapped(facts['outcome'], 40)}{scale}": terms}
    if "marginal_effects" in findings.tables:
        panels["Average marginal effect on the probability"] = findings.rows("marginal_effects")
    heights = [min(len(each), _MOST_ROWS // len(panels)) for each in panels.values()]
    figure.set_size_inches(_WIDTH, min(0.4 + 0.6 * len(panels) + 0.36 * sum(heights), 9))
    all_axes = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (label, own), height in zip(all_axes, panels.items(), heights, strict=True):
        axes.axvline(0, color="0.5", linewidth=0.6)
        for name, (keys, offset, style) in _FITS.items():
            _dots(axes, own[:height], keys, offset, label=name, **style)
        _name_rows(axes, [row["term"] for row in own[:height]])
        axes.set_xlabel(label + f" (the first {height} of {len(own)})" * (height < len(own)))
    title = f"Lines are {level_text(facts)} intervals."
    _legend(figure, all_axes[0], title)


def _groups(figure: Figure, findings: Findings) -> None:
    """A panel for each term, or with no groups, one for each kind of term."""
    by, rows, panels = findings.facts["by"], _shown(findings), defaultdict(list)
    for row in rows:
        if not by:
            panels[_unit(findings, row)].append(row | {"name": row["term"]})
        elif sum(row[key] != ALL for key in by) in (0, len(by)):
            panels[row["term"]].append(row | {"name": _group(row, by)})
    height = min(max(map(len, panels.values())), _MOST_ROWS)
    shown = [*panels.items()][: max(min(_MOST_PANELS, _MOST_COLUMNS * (_MOST_ROWS // height)), 1)]
    columns = min(len(shown), _MOST_COLUMNS) if by else 1
    all_axes = _panels(figure, len(shown), columns, 0.55 + 0.2 * height, sharey=bool(by))
    for axes, (title, own) in zip(all_axes, shown, strict=True):
        own = sorted(own, key=lambda row: -row["rows"])[:height] if len(own) > height else own
        _dots(axes, own, _FITS["corrected"][0], 0, label="corrected", **_FITS["corrected"][2])
        _dots(axes, own, ("uncorrected",) * 3, 0, label="uncorrected", **_FITS["uncorrected"][2])
        _name_rows(axes, [row["name"] for row in own])
        axes.set_title(_wrapped(title, 64 // columns) if by else "")
        _label(findings, axes.xaxis, own[0], columns)
    _share(
        findings, [(axes, own[0]) for axes, (_, own) in zip(all_axes, shown, strict=True)], "sharex"
    )
    is_cut = len(shown) < len(panels) or any(len(own) > height for _, own in shown)
    _legend(
        figure, all_axes[0], _note(f"Lines are {level_text(findings.facts)} intervals.", is_cut)
    )


def _trends(figure: Figure, findings: Findings) -> None:
    """A panel for each term and group, since bands that overlap cannot be read in grey."""
    facts, by, series = findings.facts, findings.facts["by"], {}
    rows = [row for row in _shown(findings) if not findings.is_total(row)]
    for depth in (len(by), min(len(by), 1)):  # Fewer groups leave room for every term.
        series = defaultdict(list)
        for row in rows:
            if [row[key] != ALL for key in by] == [n < depth for n in range(len(by))]:
                series[row["term"], _group(row, by)].append(row)
        if len(series) <= _MOST_PANELS:
            break
    terms, sizes = (
        [*dict.fromkeys(term for term, _ in series)],
        {g: sum(r["rows"] for r in own) for (_, g), own in series.items()},
    )
    largest = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_PANELS]
    groups = [name for name in sizes if name in largest]
    shown = [
        (term, group) for term in terms[: max(_MOST_PANELS // len(groups), 1)] for group in groups
    ]
    columns = (
        len(groups) if 1 < len(groups) <= _MOST_COLUMNS else min(len(shown), 3 + (len(shown) > 9))
    )
    all_axes = _panels(figure, len(shown), columns, 2.6 if columns == 1 else 1.75, sharex=True)
    for axes, (term, group) in zip(all_axes, shown, strict=True):
        _curve(axes, series[term, group], facts)
        parts = [term] * (len(terms) > 1 or not by) + [group] * bool(by)
        axes.set_title(_wrapped(": ".join(parts), 80 // columns))
        _label(findings, axes.yaxis, series[term, group][0], 1, len(terms) == 1)
        axes.tick_params(labelbottom=True)
    _share(
        findings,
        [(axes, series[key][0]) for axes, key in zip(all_axes, shown, strict=True)],
        "sharey",
    )
    is_mixed = len({_unit(findings, series[key][0]) for key in shown}) > 1
    for number, axes in enumerate(all_axes):
        if number % columns and not is_mixed:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
    note = f"Bands and lines are {level_text(facts)} intervals."
    _legend(
        figure,
        max(all_axes, key=lambda axes: len(axes.lines)),
        _note(note, len(shown) < len(series) or depth < len(by)),
    )


def _curve(axes: Any, rows: Sequence[Json], facts: Json) -> None:
    days = np.array([facts["starts"][row[facts["time"]]] for row in rows], "datetime64[D]")
    middle, low, high = _columns(rows, ("smooth", "smooth_low", "smooth_high"))
    if np.isfinite(middle).any():
        axes.fill_between(days, low, high, color="0.86", linewidth=0)
        axes.plot(days, middle, color="0", linewidth=1.4, label="smooth estimate", zorder=3)
    if len(rows) <= _MOST_PERIODS_WITH_DOTS or np.isnan(middle).all():
        own, *ends = _columns(rows, ("estimate", "low", "high"))
        if np.isnan(middle).all() or len(rows) <= 12:
            axes.vlines(days, *ends, color="0.55", linewidth=0.7)
        style = {"markersize": 2.5, "color": "0.4", "clip_on": False}
        axes.plot(days, own, "o", label=f"each {facts['period']} alone", **style)
    if len(days) == 1:
        axes.set_xticks(days, [rows[0][facts["time"]]])
        return
    locator = dates.AutoDateLocator(minticks=2, maxticks=5)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    axes.grid(axis="y")
    axes.set_axisbelow(True)


def _shown(findings: Findings) -> list[dict[str, Any]]:
    """Of two classes, the second only mirrors the first."""
    rows, terms = findings.rows(), defaultdict(dict)
    for row in rows:
        terms[row["variable"]][row["term"]] = None
    mirrors = {[*own][1] for own in terms.values() if len(own) == 2 and findings.keys}
    return [row for row in rows if row["term"] not in mirrors]


def _panels(figure: Figure, count: int, columns: int, height: float, **sharing: Any) -> list[Any]:
    rows = -(-count // columns)
    figure.set_size_inches(_WIDTH, min(0.55 + height * rows, 9.5))
    all_axes = [*figure.subplots(rows, columns, squeeze=False, **sharing).flat]
    for unused in all_axes[count:]:
        unused.remove()
    return all_axes[:count]


def _share(findings: Findings, panels: Sequence[tuple[Any, Json]], method: str) -> None:
    """All shares have one axis, and each rating has its own."""
    first: dict[str, Any] = {}
    for axes, row in panels:
        if (leader := first.setdefault(_unit(findings, row), axes)) is not axes:
            getattr(axes, method)(leader)
    for unit, axes in first.items():
        axes.autoscale(axis=method[-1])
        if unit == "share":
            limits = axes.set_xlim if method == "sharex" else axes.set_ylim
            low, high = limits(auto=None)
            limits(max(low, 0), min(high, 1))


def _unit(findings: Findings, row: Json) -> str:
    return f"mean {row['term']}" if "mean" in findings.records[row["variable"]] else "share"


def _label(
    findings: Findings, axis: Any, row: Json, columns: int, names_term: bool = False
) -> None:
    """`columns` is the number of panels that stand side by side along this axis."""
    unit = _unit(findings, row)
    text = f"share {row['term']}" if unit == "share" and names_term else unit
    axis.set_label_text(_wrapped(text, 24))
    axis.set_major_locator(ticker.MaxNLocator(5 if columns < 3 else 2, steps=[1, 2, 2.5, 5, 10]))
    if unit == "share":
        axis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{100 * share:z.4g}%"))


def _columns(rows: Sequence[Json], keys: Sequence[str]) -> np.ndarray:
    return np.array([[row[key] for row in rows] for key in keys], float)


def _dots(
    axes: Any, rows: Sequence[Json], keys: Sequence[str], offset: float, **style: Any
) -> None:
    (middle, low, high), places = _columns(rows, keys), np.arange(len(rows)) + offset
    is_main = keys[0] == "estimate"
    axes.hlines(places, low, high, color=style["color"], linewidth=1.5 if is_main else 0.8)
    axes.plot(
        middle,
        places,
        linestyle="none",
        markersize=4.5 if is_main else 4,
        zorder=3 + is_main,
        **style,
    )


def _name_rows(axes: Any, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [_wrapped(name, 36) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    axes.set_axisbelow(True)


def _legend(figure: Figure, axes: Any, note: str) -> None:
    handles, labels = axes.get_legend_handles_labels()
    (blank,) = axes.plot([], [], " ")
    figure.legend(
        [*handles, blank],
        [*labels, note],
        loc="outside lower center",
        ncols=4,
        handletextpad=0.4,
        columnspacing=1.2,
        fontsize=8,
    )


def _note(text: str, is_cut: bool) -> str:
    return text + "\nMore are in the table." * is_cut


def _group(row: Json, by: Sequence[str]) -> str:
    """A value such as 0 or true says nothing without its column's name."""
    values = ((key, row[key]) for key in by if row[key] != ALL)
    return (
        " / ".join(
            f"{key} {v}" if v.lower() in (*YES, *NO) or (v.isdigit() and len(v) < 4) else v
            for key, v in values
        )
        or "all"
    )


def _wrapped(text: str, width: int) -> str:
    """On two lines at most. A longer name loses its middle, as interactions differ at the end."""
    if len(text) > 2 * width - 4:
        text = f"{text[: width - 4]}...{text[3 - width :]}"
    lines = textwrap.wrap(text, width)
    return "\n".join(lines) if len(lines) < 3 else f"{text[:width]}\n{text[width:]}"
