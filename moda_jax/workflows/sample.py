"""`sample`: the random rows to label."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from moda_jax.adapting.checks.seen import refuse_seen_texts
from moda_jax.arrow import take_rows
from moda_jax.errors import ModaError, check_level, check_seed, listed
from moda_jax.io.files import as_file
from moda_jax.io.tables.columns import Names, split_names, texts_of
from moda_jax.io.tables.frames import Data, as_frame
from moda_jax.io.tables.reading import read_table
from moda_jax.report.notebook import as_html
from moda_jax.report.summaries import first_rows, of_sample
from moda_jax.stats.design import draw_order, planned_design
from moda_jax.stats.intervals import wilson
from moda_jax.study.draws import Draws
from moda_jax.study.names import ClassNames
from moda_jax.study.rows import checksum_of_texts
from moda_jax.study.sheets import Plan, read_samples, read_sheet, sample_table, with_added_columns
from moda_jax.workflows.load import BundleLike, load

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Expectation:
    """`width` is that of the interval for a share of one half, from the labels alone.

    Other shares, and a model that helps, make it narrower.
    """

    rows: int
    drawn: int
    width: float


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """The rows to label, and what to expect of the whole table and of each group."""

    table: pa.Table
    label_column: str
    classes: tuple[str, ...]
    expected: Expectation
    expected_by_group: dict[str, Expectation]
    is_extended: bool = False

    @cached_property
    def rows(self) -> pd.DataFrame:
        """`table` as a data frame. Fill in its label column, and give it to `adapt`."""
        return as_frame(self.table)

    @property
    def edited_rows(self) -> pa.Table | None:
        """`rows`, if the caller has changed them."""
        is_edited = "rows" in vars(self) and not self.rows.equals(as_frame(self.table))
        return read_table(self.rows) if is_edited else None

    def __repr__(self) -> str:
        return f"<Sample: {self.expected.drawn:,} of {self.expected.rows:,} rows>"

    def _repr_html_(self) -> str:
        return as_html(
            f"Sample: {len(self.table):,} rows to label",
            *of_sample(self),
            f"Fill in {self.label_column!r} in .rows from the top down. It starts:",
            first_rows(self.table),
        )


def sample(
    data: Data,
    n: int = 250,
    *,
    by: Names | None = None,
    extend: Data = None,
    bundle: BundleLike | None = None,
    classes: ClassNames = None,
    level: float = 0.95,
    id_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    label_column: str = "label",
    seed: int = 0,
) -> Sample:
    """Draw `n` rows at random, or all of them if there are fewer.

    Args:
        data: A table or its path, or just the texts.
        n: The number of rows.
        by: Columns whose groups each get the same number of rows, as far as they have them.
        extend: An earlier sample of this table. The result has `n` rows in all, and starts with
            that sample's rows, with their labels and any columns that coders added. Its seed and
            groups are used.
        bundle: A model whose classes become a drop-down when the sample is saved as xlsx.
        id_column: A column of ids, by which the rows of `extend` are found in place of their texts.
        classes: New names for the model's classes, as for `load`.
        level: The confidence level of the intervals to expect.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        label_column: The name of the column for coders to fill in.
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> len(sample("target.csv", 100).rows)
    100
    """
    check_level(level)
    check_seed(seed)
    if n < 1:
        raise ModaError(f"--n cannot be {n}. Draw at least one row.")
    model = None if bundle is None else load(bundle, classes=classes)
    text_columns, by = split_names(text_column), tuple(split_names(by))
    table = read_table(as_file(data, sheet, encoding), [*text_columns, *by, id_column])
    texts_of(table[:0], text_columns)  # Coders need something to read.
    if not len(table):
        raise ModaError("The table has no rows.")

    plan, labels, earlier = Plan(seed, len(table), by), [], None
    if extend is not None:
        sheets = [read_sheet(as_file(extend, encoding=encoding), label_column)]
        earlier = read_samples(sheets, table, text_columns, label_column, id_column)
        plan, labels = earlier.plan, earlier.answers(label_column).cells[0].to_pylist()
        if by and by != plan.by:
            raise ModaError(f"The sample was drawn by {listed(plan.by) or 'no column'}. Drop --by.")
        if n < len(labels):
            raise ModaError(f"The sample has {len(labels):,} rows already. --n is the new total.")
        if not earlier.follows_seed:
            plan = replace(plan, seed=(plan.seed + 1) % 2**32, is_resorted=True)
    plan = replace(plan, checksum=checksum_of_texts(table, text_columns))
    groups, strata = plan.strata(table)
    sizes = np.bincount(strata)
    if plan.by and n < (fewest := np.minimum(sizes, 2).sum()):
        raise ModaError(f"{len(groups):,} groups need two rows each. Give --n={fewest} or more.")

    drawn = draw_order(strata, plan.seed, earlier and earlier.draws.rows)[:n]
    if (
        model and model.trained_on
    ):  # Before anybody spends hours on labels that `adapt` would refuse.
        refuse_seen_texts(model.trained_on, texts_of(take_rows(table, drawn), text_columns))
    labels += [""] * (len(drawn) - len(labels))
    rows = sample_table(table, plan, Draws.stratified(strata, drawn), label_column, labels)
    if earlier is not None:
        rows = with_added_columns(rows, earlier.sheets[0])

    def expectation(sizes: np.ndarray, labels: int) -> Expectation:
        width = np.ptp(wilson(0.5, planned_design(sizes, labels).unit_variance, level))
        return Expectation(int(sizes.sum()), int(labels), float(width))

    by_group = map(expectation, sizes[:, None], np.bincount(strata[drawn]))
    return Sample(
        rows,
        label_column,
        model.classes if model else (),
        expectation(sizes, len(drawn)),
        dict(zip(groups, by_group, strict=True)) if plan.by else {},
        is_extended=earlier is not None,
    )
