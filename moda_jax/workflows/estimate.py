"""`estimate`: shares, trends or a regression from `adapt`'s result, with no text read again."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from moda_jax.errors import ModaError, check_choice, check_level, check_seed
from moda_jax.estimands.groups import tabulate
from moda_jax.estimands.measurement import Measurement, read_measurement, with_stated_chances
from moda_jax.estimands.question import Question
from moda_jax.io.files import PathLike
from moda_jax.io.tables.columns import Names, split_names
from moda_jax.io.tables.frames import as_frame
from moda_jax.report.estimates import all_warnings
from moda_jax.report.findings import Findings, headline, of_findings
from moda_jax.report.methods import methods_of_findings
from moda_jax.report.notebook import as_html
from moda_jax.report.provenance import command_of
from moda_jax.stats.glm import FAMILIES
from moda_jax.study.covariates import weights_of
from moda_jax.study.periods import periods_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from moda_jax.workflows.adapt import Adaptation


@dataclass(frozen=True, eq=False, repr=False)
class Estimation:
    """The tables, the figure and the methods paragraph that `estimate` gives."""

    findings: Findings

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The rows of `estimates.csv`."""
        return as_frame(self.findings.tables["estimates"])

    @cached_property
    def differences(self) -> pd.DataFrame | None:
        """With `by`: each group less the reference group."""
        return self._frame("differences")

    @cached_property
    def marginal_effects(self) -> pd.DataFrame | None:
        """For a logit: each variable's average effect on the outcome's probability."""
        return self._frame("marginal_effects")

    @property
    def warnings(self) -> list[str]:
        return self.findings.warnings

    @property
    def methods(self) -> str:
        """A paragraph for a paper, followed by its references."""
        paragraph, references = methods_of_findings(self.findings)
        return "\n\n".join([paragraph, *references])

    def figure(self) -> Figure:
        """The figure, to restyle or save."""
        from moda_jax.report.figure import figure_of

        return figure_of(self.findings)

    def _frame(self, name: str) -> pd.DataFrame | None:
        return as_frame(self.findings.tables[name]) if name in self.findings.tables else None

    def __repr__(self) -> str:
        return f"<Estimation: {headline(self.findings)}>"

    def _repr_html_(self) -> str:
        return as_html("Estimation", *of_findings(self.findings))


def estimate(
    result: Adaptation | PathLike,
    *,
    formula: str | None = None,
    family: str = "linear",
    by: Names | None = None,
    time: str | None = None,
    reference: Names | None = None,
    day_first: bool | None = None,
    cluster: str | None = None,
    unit: str | None = None,
    weight_column: str | None = None,
    probability_column: str | None = None,
    width: float | None = None,
    power: float = 0.8,
    effect: float | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Estimation:
    """Fit a regression, or give shares and means by group and over time, corrected with the labels.

    Args:
        result: What `adapt` returned, or the folder that it was saved to.
        formula: Such as `"negative ~ party + log(length) | speaker"`. A class's name is its 0/1
            indicator, a variable's name is its value, and fixed effects follow the bar.
        family: `"linear"`, `"logit"` or `"poisson"`.
        by: With no formula: columns whose groups get shares or means of their own.
        time: With no formula: a column of dates and a period, as in `"date:month"`.
        reference: The value of each column of `by` that the others are compared with. By default
            it is the commonest.
        day_first: Whether 03/04/2020 is in April, where no date of the column shows it.
        cluster: A column of documents, speakers or the like, of which the table is a sample.
        unit: A column within whose groups rows are averaged first, so that each weighs the same.
        weight_column: Each row's survey weight. The default is `adapt`'s, and `""` is none.
        probability_column: Each labelled row's chance of being drawn, if `adapt` was not told.
        width: The full width of interval to count the needed labels for. A regression's default
            is half of each term's own.
        power, effect: The chance of finding a coefficient of this size, to count the needed labels
            for. The default size is each term's estimate.
        level: The confidence level of every interval.
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> estimate("adapted", formula="negative ~ length", family="logit").estimates["term"].tolist()
    ['Intercept', 'length[T.short]']
    """
    command = command_of(estimate, locals())
    check_choice("family", family := family.lower(), FAMILIES)
    check_level(level)
    check_seed(seed)
    _check_planning(width, power, effect)
    if formula is not None and (by or time or reference):
        raise ModaError("Give --formula, or --by and --time. A formula takes groups as its terms.")
    if formula is None and family != "linear":
        raise ModaError("--family is that of a regression. Give --formula too.")
    if reference and not by:
        raise ModaError("--reference is a value of --by. Give that too.")

    named = [formula, *split_names(by), time, cluster, unit, weight_column, probability_column]
    measurement = _measurement_of(result, [each for each in named if each])
    if probability_column:
        measurement = with_stated_chances(measurement, probability_column)
    _check_labels(measurement)
    settings, table = measurement.estimates["settings"], measurement.table
    weight_column = settings["weight_column"] if weight_column is None else weight_column
    weights = weights_of(table, weight_column) if weight_column else None
    question = Question(cluster, unit, weights, day_first, level, width, seed)
    if formula is None:
        periods = periods_of(table, time, day_first) if time else None
        answer = tabulate(measurement, split_names(by), periods, split_names(reference), question)
    else:
        from moda_jax.estimands.regression.answer import regress  # Its parser is slow to import.

        if not (cluster or unit):
            question = question._replace(cluster=settings["cluster"])
        answer = regress(measurement, formula, FAMILIES[family], question, power, effect)

    asked = {"cluster": question.cluster, "unit": unit, "weight_column": weight_column or None}
    asked |= {"probability_column": probability_column or settings["probability_column"]}
    inherited = all_warnings(measurement.estimates, answer.facts["variables"])
    return Estimation(
        Findings(
            answer.tables,
            answer.facts | asked | {"level": level, "width": width},
            [*answer.warnings, *inherited],
            measurement.estimates,
            replace(measurement.provenance, command=f"{measurement.provenance.command}\n{command}"),
        )
    )


def _measurement_of(result: Any, named: list[str]) -> Measurement:
    if isinstance(result, str | os.PathLike):
        return read_measurement(Path(result), named)
    measurement = getattr(result, "measurement", result)
    if not isinstance(measurement, Measurement):
        raise ModaError(
            f"Give what `adapt` returned, or its folder, not a {type(result).__name__}."
        )
    return measurement


def _check_planning(width: float | None, power: float, effect: float | None) -> None:
    if width is not None and not width > 0:
        raise ModaError(f"--width cannot be {width:g}. Give an interval's full width, such as 0.1.")
    if not 0.5 <= power < 1:
        raise ModaError(f"--power cannot be {power:g}. Give a share from 0.5 up to 1, such as 0.8.")
    if effect is not None and not abs(effect) > 0:
        raise ModaError(f"--effect cannot be {effect:g}. Give the size of a coefficient to find.")


def _check_labels(measurement: Measurement) -> None:
    if measurement.doubts:
        raise ModaError(
            f"The labelled rows are not a random sample: {measurement.doubts[0]}. They can correct "
            "nothing. The first warning in `adapt`'s report says what to do."
        )
    if not all(len(each.answered) for each in measurement.labels):
        raise ModaError(
            "This result has no random labels, and estimates from predictions alone would be "
            "biased. Label rows from `moda sample`, and give them to `moda adapt`."
        )
