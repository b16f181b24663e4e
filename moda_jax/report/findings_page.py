"""`estimate`'s report: one HTML page that holds its figure, and no script."""

from base64 import b64encode

from moda_jax.report.findings import Findings, figures_of, headline, on_intervals, validation_table
from moda_jax.report.methods import methods_of_findings
from moda_jax.report.templates import template

_MOST_ROWS, _MOST_OPEN_ROWS = 1000, 40


def findings_page(findings: Findings, png: bytes) -> str:
    return template("findings.html.jinja", autoescape=True).render(
        headline=headline(findings),
        on_intervals=on_intervals(findings),
        warnings=findings.warnings,
        figure=b64encode(png).decode(),
        validation=validation_table(findings),
        tables={name: each.shortened(_MOST_ROWS) for name, each in figures_of(findings).items()},
        most_open_rows=_MOST_OPEN_ROWS,
        methods=methods_of_findings(findings),
        provenance=findings.provenance,
        versions=findings.adapted["versions"],
    )
