"""What to show of `estimate`'s result. The terminal, the report and the LaTeX table draw on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from moda_jax.errors import listed
from moda_jax.estimands.groups import ALL
from moda_jax.estimands.measurement import Provenance
from moda_jax.report.blocks import Block, Table
from moda_jax.report.estimates import worth_of
from moda_jax.report.sentences import Json, level_text, on_scale, records_of, with_interval

_FAMILIES = {"linear": "Linear", "logit": "Logistic", "poisson": "Poisson"}
_TITLES = {"estimates": "term", "marginal_effects": "average marginal effect"}


class Findings(NamedTuple):
    """Tidy tables, the `facts` of how they were made, and the `adapted` estimates behind them."""

    tables: dict[str, pa.Table]
    facts: dict[str, Any]
    warnings: list[str]
    adapted: Json
    provenance: Provenance

    @property
    def is_regression(self) -> bool:
        return "formula" in self.facts

    @property
    def keys(self) -> list[str]:
        """The columns that name a group and a period."""
        return (
            [] if self.is_regression else [*self.facts["by"], *filter(None, [self.facts["time"]])]
        )

    @property
    def records(self) -> dict[str, Json]:
        """`adapt`'s, for the variables that are used."""
        return {name: records_of(self.adapted)[name] for name in self.facts["variables"]}

    def rows(self, name: str = "estimates") -> list[dict[str, Any]]:
        return self.tables[name].to_pylist()

    def is_total(self, row: Json) -> bool:
        """Whether a row is for all periods together."""
        return not self.facts.get("time") or row[self.facts["time"]] == ALL


def of_findings(findings: Findings) -> list[Block]:
    shown = figures_of(findings)
    shown.pop("By period", None)
    warnings = (f"Warning: {text}" for text in findings.warnings)
    return [f"{headline(findings)} {on_intervals(findings)}", *shown.values(), *warnings]


def headline(findings: Findings) -> str:
    facts = findings.facts
    if findings.is_regression:
        subject = f"{_FAMILIES[facts['family']]} regression {facts['formula'].strip()},"
    else:
        kinds = {"means" if "mean" in each else "shares" for each in findings.records.values()}
        groups = [*facts["by"], *filter(None, [facts["period"]])]
        subject = " and ".join(sorted(kinds)).capitalize() + f" by {' and '.join(groups)}" * bool(
            groups
        )
    units = f", averaged in {facts['units']:,} units of {facts['unit']}" if facts["unit"] else ""
    weights = f", weighted by {facts['weight_column']}" if facts["weight_column"] else ""
    labels = f"corrected with {facts['labelled']:,} labels"
    labels = "all of them labelled" if facts["labelled"] == facts["rows"] else labels
    return f"{subject} on {facts['rows']:,} texts{units}{weights}, {labels}."


def on_intervals(findings: Findings) -> str:
    """What the intervals allow for."""
    facts = findings.facts
    clusters = facts["cluster"] and f"{facts['cluster']} ({facts['clusters']:,} clusters)"
    if not findings.is_regression:
        sample = f"for the table being a sample of {clusters}"
        scope = sample if clusters else "describe the rows of this table"
        lone = facts["lone_clusters"]
        return f"Intervals allow for the labelling, and {scope}." + bool(lone) * (
            f" But {lone:,} groups or periods lie in one cluster, and their intervals describe "
            "it alone."
        )
    sentences = [
        f"Standard errors are {f'clustered by {clusters}' if clusters else 'robust'}, and allow "
        "both for the labelling and for the table being a sample."
    ]
    if effects := [f"{name} ({n:,} levels)" for name, n in facts["fixed_effects"].items()]:
        sentences.append(f"Fixed effects: {', '.join(effects)}.")
    if alone := listed(facts["from_labels"], 8):
        sentences.append(f"For {alone} the labels alone are more precise, and give the estimate.")
    return " ".join(sentences)


def figures_of(findings: Findings) -> dict[str, Table]:
    """The tables to show, by their headings."""
    if findings.is_regression:
        headings = {"estimates": "Coefficients", "marginal_effects": "Average marginal effects"}
        shown = {headings[name]: _coefficients(findings, name) for name in findings.tables}
        return shown | {"What more labels would buy": _needed_labels(findings)}
    rows, by = findings.rows(), findings.facts["by"]
    shown = {"Estimates": _shares(findings, [*filter(findings.is_total, rows)], by)}
    if "differences" in findings.tables:
        shown["Differences"] = _differences(findings)
    if by_period := [row for row in rows if not findings.is_total(row)]:
        shown["By period"] = _shares(findings, by_period, findings.keys)
    return shown


def validation_table(findings: Findings) -> Table:
    """How well the model, and the coders, measure each variable that is used."""

    def cells(record: Json) -> Iterator[str]:
        metrics = record["metrics"] and record["metrics"]["after"]
        if not metrics:
            yield "-"
        elif "mean" in record:
            yield f"correlation {with_interval(metrics['correlation'], as_percent=False)}"
        else:
            kappa = with_interval(metrics["kappa"], as_percent=False)
            yield f"accuracy {with_interval(metrics['accuracy'])}, kappa {kappa}"
        alpha = (record["agreement"] or {}).get("krippendorff_alpha")
        yield "one coder" if alpha is None else f"alpha {alpha:z.2f}"
        yield worth_of(record)

    rows = [(name, *cells(record)) for name, record in findings.records.items()]
    return Table(("variable", "model, out of fold", "coders", "a label's worth"), rows)


def digits_of(row: Json) -> int:
    """The decimals that give a standard error two or three digits."""
    size = row["std_error"] or abs(row["estimate"] or 0) / 10 or 0.1
    return min(max(0, 2 - math.floor(math.log10(size * 3))), 12)


def number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:z,.{digits}f}"


def p_value(p: float | None) -> str:
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def ends_of(row: Json, start: str = "") -> str:
    low, high = (number(row[start + end], digits_of(row)) for end in ("low", "high"))
    return "-" if low == "-" else f"{low} to {high}"


def _coefficients(findings: Findings, name: str) -> Table:
    def cells(row: Json) -> Iterator[str]:
        yield row["term"]
        yield from (number(row[key], digits_of(row)) for key in ("estimate", "std_error"))
        yield from (ends_of(row), p_value(row["p"]))
        for other in ("labels_only", "uncorrected"):
            estimate, ends = number(row[other], digits_of(row)), ends_of(row, f"{other}_")
            yield "-" if ends == "-" else f"{estimate} ({ends})"

    interval = f"{level_text(findings.facts)} interval"
    header = (_TITLES[name], "estimate", "std. error", interval, "p", "labels only", "uncorrected")
    return Table(header, [[*cells(row)] for row in findings.rows(name)])


def _needed_labels(findings: Findings) -> Table:
    facts = findings.facts
    width = "half the width" if facts["width"] is None else f"a width of {facts['width']:g}"
    effect = "the estimate" if facts["effect"] is None else f"{facts['effect']:g}"
    rows = [
        (row["term"], *(_count(row[key]) for key in ("labels_for_width", "labels_for_power")))
        for row in findings.rows()
        if row["low"] is not None and row["term"] != "Intercept"
    ]
    header = (
        f"labels needed, now {facts['labelled']:,}",
        f"for {width}",
        f"for {facts['power']:.0%} power at {effect}",
    )
    return Table(header, rows)


def _count(labels: float | None) -> str:
    return "out of reach" if labels is None else f"{labels:,.0f}"


def _figure(findings: Findings, row: Json, start: str = "", has_ends: bool = True) -> str:
    """A share in per cent, or a mean on its scale."""
    keys = (start, f"{start}_low", f"{start}_high") if start else ("estimate", "low", "high")
    if row[keys[0]] is None:
        return "-"
    low, high = (row[key] if has_ends else None for key in keys[1:])
    interval, record = (
        {"estimate": row[keys[0]], "low": low, "high": high},
        findings.records[row["variable"]],
    )
    return on_scale(record, interval) if "mean" in record else with_interval(interval)


def _shares(findings: Findings, rows: Sequence[Json], keys: Sequence[str]) -> Table:
    is_by_period, width = findings.facts["time"] in keys, findings.facts["width"]
    header = [
        "term",
        *keys,
        f"estimate ({level_text(findings.facts)} interval)",
        "rows",
        "labelled",
    ]
    header += ["smooth (band)"] if is_by_period else ["labels only", "uncorrected"]
    header += [f"labels for a width of {width:g}"] if width else []

    def cells(row: Json) -> Iterator[str]:
        yield from (row["term"], *(row[key] for key in keys), _figure(findings, row))
        yield from (f"{row['rows']:,}", f"{row['labelled']:,}")
        for name in ("smooth",) if is_by_period else ("labels_only", "uncorrected"):
            yield _figure(findings, row, name, has_ends=is_by_period)
        if width:
            yield _count(row["labels_for_width"]) if row["labelled"] else "-"

    return Table(header, [[*cells(row)] for row in rows], names=1 + len(keys))


def _differences(findings: Findings) -> Table:
    def cells(row: Json) -> Sequence[str]:
        group = " / ".join(row[key] for key in findings.facts["by"] if row[key] != ALL)
        figure = _figure(findings, row).replace("%", " points")
        return row["term"], f"{group} - {row['reference']}", figure, p_value(row["p"])

    header = ("term", "groups", f"difference ({level_text(findings.facts)} interval)", "p")
    return Table(header, [*map(cells, findings.rows("differences"))], names=2)
