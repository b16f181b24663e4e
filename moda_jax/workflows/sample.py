"""`sample`: the random rows to label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from moda_jax.adapting.checks.seen import refuse_seen_texts
from moda_jax.arrow import take_rows
from moda_jax.errors import ModaError, check_level, check_seed, listed
from moda_jax.io.files import as_file
from moda_jax.io.tables.columns import (
    Names,
    column_key,
    has_columns,
    split_names,
    text_of,
    texts_of,
    without_columns,
)
from moda_jax.io.tables.frames import Data, as_frame
from moda_jax.io.tables.reading import read_table
from moda_jax.report.notebook import as_html
from moda_jax.report.summaries import first_rows, of_sample
from moda_jax.stats.design import draw_order, planned_design
from moda_jax.stats.intervals import wilson
from moda_jax.study.clusters import drawn_clusters
from moda_jax.study.codebook import CodebookLike
from moda_jax.study.draws import Draws
from moda_jax.study.names import ClassNames
from moda_jax.study.row_keys import ROW_KEY, row_keys
from moda_jax.study.rows import checksum_of_texts, columns_by_size
from moda_jax.study.scheme import Scheme, in_column
from moda_jax.study.sheets import (
    DRAW,
    NOTES,
    PLAN,
    PROBABILITY,
    ROW,
    Plan,
    read_samples,
    read_sheet,
    sample_table,
)
from moda_jax.study.variable import Variable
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
    """The rows to label, and what to expect of the whole table and of each group.

    `choices` holds the columns for labels, each with the values of its drop-down.
    `clusters` counts those that were drawn, if they were drawn whole.
    """

    table: pa.Table
    choices: dict[str, tuple[str, ...]]
    codebook: tuple[Variable, ...]
    expected: Expectation
    expected_by_group: dict[str, Expectation]
    is_extended: bool = False
    clusters: int | None = None

    @cached_property
    def rows(self) -> pd.DataFrame:
        """`table` as a data frame. Fill in its labels, and give it to `adapt`."""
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
            f"Fill in {listed(self.choices, 5)} in .rows from the top down. It starts:",
            first_rows(self.table),
        )


def sample(
    data: Data,
    n: int = 250,
    *,
    by: Names | None = None,
    cluster: str | None = None,
    extend: Data = None,
    codebook: CodebookLike | None = None,
    show: Names | None = None,
    bundle: BundleLike | None = None,
    classes: ClassNames = None,
    level: float = 0.95,
    id_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    label_column: Names | None = None,
    seed: int = 0,
) -> Sample:
    """Draw `n` rows at random, or all of them if there are fewer.

    Args:
        data: A table or its path, or just the texts.
        n: The number of rows.
        by: Columns whose groups each get the same number of rows, as far as they have them.
        cluster: A column of documents, speakers or the like, which are then drawn whole until
            they hold `n` rows, and are ten at least.
        extend: An earlier sample of this table. The result has `n` rows in all, and starts with
            that sample's rows, with their labels and any columns that coders added. Its seed and
            groups are used.
        codebook: A YAML file or a dict of variables. Each gets a column, and in a workbook a
            drop-down and a definition.
        show: Columns for coders to see beside the text, or `"all"`.
        bundle: A model whose classes become a drop-down when the sample is saved as xlsx.
        id_column: A column of ids to copy, by which rows can be found in place of their texts.
        classes: New names for the model's classes, as for `load`.
        level: The confidence level of the intervals to expect.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        label_column: The columns for coders to fill in: by default the codebook's, or `label`.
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
    known = model.variables if model else ()
    scheme = Scheme.of(label_column, None, codebook, known)
    if len(known) == 1 and scheme.is_plain:
        known = (in_column(known[0], scheme.columns[0]),)
    offered = {each.column: each.choices for each in (*known, *scheme.defined)}
    choices = {name: offered.get(name, ()) for name in scheme.columns}
    if taken := [name for name in choices if column_key(name) in _reserved(text_columns)]:
        raise ModaError(f"The sample has a column {listed(taken)} already. Rename the variable.")
    table = read_table(as_file(data, sheet, encoding), [*text_columns, *by, id_column, cluster])
    texts_of(table[:0], text_columns)  # Coders need something to read.
    if not len(table):
        raise ModaError("The table has no rows.")

    plan, earlier = Plan(seed, len(table), by, cluster=cluster), None
    if extend is not None:
        sheets = [read_sheet(as_file(extend, encoding=encoding), [*choices])]
        if not any(has_columns(sheets[0], [name]) for name in choices):
            raise ModaError(
                f"The sample to extend has no column {listed(choices, 5)}, but "
                f"{listed(sheets[0].column_names)}. Give its --codebook or --label_column again."
            )
        earlier = read_samples(sheets, table, text_columns, [*choices], id_column)
        plan, held = earlier.plan, len(earlier.draws)
        if by and by != plan.by:
            raise ModaError(f"The sample was drawn by {listed(plan.by) or 'no column'}. Drop --by.")
        if cluster and cluster != plan.cluster:
            raise ModaError("The sample was not drawn in these clusters. Drop --cluster.")
        if n < held:
            raise ModaError(f"The sample has {held:,} rows already. --n is the new total.")
        if not earlier.follows_seed and not plan.cluster:
            plan = replace(plan, seed=(plan.seed + 1) % 2**32, is_resorted=True)
    plan = replace(plan, checksum=checksum_of_texts(table, text_columns))
    groups, strata = plan.strata(table)
    sizes = np.bincount(strata)
    if plan.by and n < (fewest := np.minimum(sizes, 2).sum()):
        raise ModaError(f"{len(groups):,} groups need two rows each. Give --n={fewest} or more.")

    if (clusters := plan.clusters(table)) is None:
        drawn = draw_order(strata, plan.seed, earlier and earlier.draws.rows)[:n]
    else:
        drawn = drawn_clusters(strata, clusters, plan.seed, n, earlier and earlier.draws.rows)
    # Before anybody spends hours on labels that `adapt` would refuse.
    if model and model.trained_on:
        refuse_seen_texts(model.trained_on, texts_of(take_rows(table, drawn), text_columns))
    coded = earlier and earlier.sheets[0]
    # Labels that the table already holds are left out, so as to sway nobody.
    content = without_columns(table, [*choices])
    shown = _shown(content, [*text_columns, id_column, plan.cluster], show, coded)
    hidden = [name for name in columns_by_size(content) if name not in shown.column_names]
    keys = row_keys(content, drawn, text_columns, hidden) if hidden else None
    to_fill_in = [*dict.fromkeys([*choices, NOTES])]
    rows = sample_table(shown, plan, Draws.stratified(strata, drawn), to_fill_in, coded, keys)

    def expectation(sizes: np.ndarray, labels: int) -> Expectation:
        width = np.ptp(wilson(0.5, planned_design(sizes, labels).unit_variance, level))
        return Expectation(int(sizes.sum()), int(labels), float(width))

    by_group = map(expectation, sizes[:, None], np.bincount(strata[drawn]))
    return Sample(
        rows,
        choices,
        scheme.defined,
        expectation(sizes, len(drawn)),
        dict(zip(groups, by_group, strict=True)) if plan.by else {},
        is_extended=earlier is not None,
        clusters=None if clusters is None else len(np.unique(clusters[drawn])),
    )


def _reserved(text_columns: Sequence[str]) -> set[str]:
    return {ROW, ROW_KEY, DRAW, PLAN, PROBABILITY, *map(column_key, text_columns)}


def _shown(
    table: pa.Table, needed: Sequence[str | None], asked: Names | None, earlier: pa.Table | None
) -> pa.Table:
    """The columns that coders see. An earlier sheet's stay."""
    if asked == "all":
        return table
    names = [name for name in (*needed, *split_names(asked)) if name]
    for name in names:
        text_of(table[:0], name, "show" if name not in needed else None)
    kept = {*map(column_key, names)}
    if earlier is not None:
        held = {*map(column_key, earlier.column_names)} - {NOTES, *_reserved(())}
        kept |= {name.removeprefix("input_") for name in held} | held
    return table.select(
        [n for n, name in enumerate(table.column_names) if column_key(name) in kept]
    )
