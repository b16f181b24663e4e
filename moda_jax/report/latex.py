"""`table.tex`: the estimates as a table for a paper."""

import re
from collections.abc import Sequence

from moda_jax.report.blocks import Table
from moda_jax.report.findings import (
    Findings,
    digits_of,
    ends_of,
    figures_of,
    headline,
    number,
    on_intervals,
    p_value,
)
from moda_jax.report.sentences import level_text

# A float cannot run over the page.
_MOST_ROWS = 45
_ESTIMATES = ("estimate", "labels_only", "uncorrected")
_ERRORS = ("std_error", "labels_only_std_error", "uncorrected_std_error")
_ESCAPES = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {each: f"{{{each}}}" for each in "[]*"}  # After a line's end, these would be its options.
    | {"\\": r"\textbackslash{}", "~": r"$\sim$", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': "''", "`": r"\textasciigrave{}"}
)


def latex_table(findings: Findings) -> str:
    notes = [on_intervals(findings)]
    if findings.is_regression:
        table, body = _regression(findings)
        notes.insert(0, "Standard errors are in brackets.")
        count = max(map(len, findings.tables.values()))
    else:
        shown = figures_of(findings)
        periods = shown.get("By period")
        table = periods if periods and len(periods.rows) <= _MOST_ROWS else shown["Estimates"]
        body, count = [_line(row, table.names) for row in table.rows[:_MOST_ROWS]], len(table.rows)
    if count > _MOST_ROWS:
        notes.append(f"These are the first {_MOST_ROWS} of {count:,} rows.")
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% Warning: {_escaped(text)}" for text in findings.warnings),
        r"\begin{table}[htbp]",
        r"\centering\footnotesize",
        rf"\caption{{{_escaped(headline(findings))}}}",
        r"\setlength{\tabcolsep}{3.5pt}",
        rf"\begin{{tabular}}{{{'l' * table.names}{'r' * (len(table.header) - table.names)}}}",
        *(r"\toprule", _line(table.header, table.names), r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        rf"\par\smallskip\parbox{{\linewidth}}{{{_escaped(' '.join(notes))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _regression(findings: Findings) -> tuple[Table, list[str]]:
    """The header, and the lines below it. Each standard error stands under its estimate."""
    interval, lines = f"{level_text(findings.facts)} interval", []
    for name in findings.tables:
        if lines:
            lines += [r"\midrule", r"\multicolumn{6}{l}{\emph{Average marginal effects}} \\"]
        for row in findings.rows(name)[:_MOST_ROWS]:
            own, *beside = (number(row[key], digits_of(row)) for key in _ESTIMATES)
            errors = [f"({number(row[key], digits_of(row))})".replace("(-)", "") for key in _ERRORS]
            lines.append(_line([row["term"], own, ends_of(row), p_value(row["p"]), *beside]))
            lines.append(_line(["", errors[0], "", "", *errors[1:]]))
    return Table(("", "corrected", interval, "p", "labels only", "uncorrected"), []), lines


def _line(cells: Sequence[str], names: int = 1) -> str:
    figures = (re.sub(r"-(?=\d)", "$-$", _escaped(each)) for each in cells[names:])
    return " & ".join([*map(_escaped, cells[:names]), *figures]) + r" \\"


def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)
