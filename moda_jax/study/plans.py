"""How Moda drew a sample, and the columns in which a sheet says so."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import find_column, has_columns, numbers_of, text_of
from moda_jax.shapes import Int
from moda_jax.stats.rounds import Rounds
from moda_jax.study.covariates import ids_of
from moda_jax.study.draws import Draws
from moda_jax.study.names import grouped_by
from moda_jax.study.round_records import RECORD

ROW, DRAW, PROBABILITY, PLAN = "row_id", "draw_order", "inclusion_probability", "sample_plan"
NOTES = "notes"


@dataclass(frozen=True)
class Plan:
    """How a sample was drawn. It stands in every row of the sheet, so sorting is safe.

    Attributes:
        rows: The size of the table.
        by: The columns whose groups are the strata.
        checksum: The table's `checksum_of_texts`. It is no part of what makes two samples one.
        is_resorted: Whether the sample was extended after the table was sorted anew, so that its
            rows no longer follow from the seed.
        cluster: The column whose groups were drawn whole, if any.
        is_targeted: Whether some round had unequal chances. A copy from before that round is
            still of the same sample.
    """

    seed: int
    rows: int
    by: tuple[str, ...] = ()
    checksum: str | None = field(default=None, compare=False)
    is_resorted: bool = False
    cluster: str | None = None
    is_targeted: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        texts = f" (texts {self.checksum})" if self.checksum else ""
        by = f" by {' & '.join(self.by)}" if self.by else ""
        whole = f" (clusters {self.cluster})" if self.cluster else ""
        rows = f"{self.rows} {'re-sorted ' * self.is_resorted}rows"
        return f"{'targeted, ' * self.is_targeted}seed {self.seed} of {rows}{texts}{whole}{by}"

    @staticmethod
    def parse(text: str) -> Plan | None:
        pattern = (
            r"(targeted, )?seed (\d{1,10}) of (\d{1,12}) (re-sorted )?rows(?: \(texts (\w+)\))?"
            r"(?: \(clusters (.+?)\))?(?: by (.+))?"
        )
        if not (found := re.fullmatch(pattern, text.strip(), re.IGNORECASE | re.DOTALL)):
            return None
        targeted, seed, rows, resorted, checksum, cluster, by = found.groups()
        columns = tuple(by.split(" & ")) if by else ()
        checksum = checksum and checksum.lower()
        return Plan(
            int(seed), int(rows), columns, checksum, bool(resorted), cluster, bool(targeted)
        )

    def strata(self, table: pa.Table) -> tuple[list[str], Int[np.ndarray, " rows"]]:
        return grouped_by(table, self.by) if self.by else (["all"], np.zeros(len(table), int))

    def clusters(self, table: pa.Table) -> Int[np.ndarray, " rows"] | None:
        return ids_of(table, self.cluster, "cluster") if self.cluster else None


@dataclass(frozen=True)
class Drawn:
    """A sample that Moda drew. It has `rounds` if it is targeted.

    `follows_seed` says that the table is in the order in which the plan's seed gives these rows.
    """

    plan: Plan
    draws: Draws
    rounds: Rounds | None = None
    follows_seed: bool = True


def plan_of(sheet: pa.Table) -> Plan:
    if missing := [name for name in (ROW, DRAW, PLAN) if find_column(sheet, name) is None]:
        if has_columns(sheet, [RECORD]):
            raise ModaError(
                f"These rows are from a targeted sample, which has lost {listed(missing)}. Its "
                "rows had unequal chances, so give it with all of Moda's columns."
            )
        raise ModaError(
            f"This is not a file from `moda sample`: it lacks the columns {listed(missing)}, and "
            f"has {listed(sheet.column_names)}. Join a random sample's labels to the table with "
            "--id_column, and pass any others as --train_labels."
        )
    if not (plans := [*filter(None, map(Plan.parse, text_of(sheet, PLAN).unique().to_pylist()))]):
        raise ModaError(f"The sample's {PLAN!r} column is empty or changed. Restore it.")
    return the_only(plans)


def the_only(plans: Sequence[Plan]) -> Plan:
    if len({*plans}) > 1:
        raise ModaError(
            f"The labels come from different samples: {listed(sorted({*map(str, plans)}))}. Give "
            "copies of one sample; `moda sample --extend` adds rows to it."
        )
    return replace(plans[0], is_targeted=any(each.is_targeted for each in plans))


def places_in(sheet: pa.Table, column: str, plan: Plan) -> Int[np.ndarray, " lines"]:
    """Each line's place in the draw or in the table, from 0."""
    numbers = numbers_of(sheet, column) - 1
    if not ((numbers >= 0) & (numbers < plan.rows) & (numbers % 1 == 0)).all():
        raise ModaError(
            f"A row of the sample has no valid {column!r}. Restore it, or delete the row."
        )
    return numbers.astype(int)


def is_sample(table: pa.Table) -> bool:
    return has_columns(table, (DRAW, PLAN)) or has_columns(table, [RECORD])
