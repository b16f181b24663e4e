"""`sample`: the rows to label, drawn at random or in targeted rounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from moda_jax.adapting.members import Sources
from moda_jax.arrow import take_rows
from moda_jax.errors import ModaError, check_level, check_seed, listed
from moda_jax.io.files import PathLike, as_file
from moda_jax.io.tables.columns import Names, split_names
from moda_jax.io.tables.frames import Data, as_frame
from moda_jax.io.tables.reading import read_table
from moda_jax.report.notebook import as_html
from moda_jax.report.summaries import first_rows, of_sample
from moda_jax.stats.design import planned_design
from moda_jax.stats.intervals import wilson
from moda_jax.study.codebook import CodebookLike
from moda_jax.study.names import ClassNames
from moda_jax.study.plans import Drawn
from moda_jax.study.sheets import answers_in
from moda_jax.study.variable import Variable
from moda_jax.workflows.load import BundleLike
from moda_jax.workflows.load_members import load_members
from moda_jax.workflows.sampling import Sampling, aim_of, known_variables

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
    `clusters` counts those that were drawn, if they were drawn whole. `rounds` counts those of
    a targeted sample.
    """

    table: pa.Table
    choices: dict[str, tuple[str, ...]]
    codebook: tuple[Variable, ...]
    expected: Expectation
    expected_by_group: dict[str, Expectation]
    is_extended: bool = False
    clusters: int | None = None
    rounds: int | None = None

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
    targeted: bool = False,
    aim: str | None = None,
    keywords: Names | None = None,
    codebook: CodebookLike | None = None,
    ratings: Names | None = None,
    show: Names | None = None,
    bundle: BundleLike | Sequence[BundleLike] | None = None,
    base: PathLike | None = None,
    score_columns: Names | None = None,
    prediction_column: Names | None = None,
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
        targeted: Whether to adapt on that sample's labels, and give the new rows larger chances
            where the model is less sure. The sheet records them for every estimate.
        aim: The one class or variable to target. By default all count alike.
        keywords: Starts of words that the aimed class often has. Their rows get larger chances,
            in a first round too.
        codebook: A YAML file or a dict of variables. Each gets a column, and in a workbook a
            drop-down and a definition.
        show: Columns for coders to see beside the text, or `"all"`.
        bundle: A model to adapt for a targeted round, or a list of them. The first one's classes
            become a drop-down when the sample is saved as xlsx.
        ratings, base, score_columns, prediction_column: For a targeted round, as for `adapt`.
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
    if (aim or keywords) and not targeted:
        raise ModaError("--aim and --keywords steer a targeted round. Add --targeted.")
    members = split_names(score_columns), split_names(prediction_column)
    sources = Sources(load_members(bundle, classes), *members, base, classes)
    target = aim_of(sources, (text_column, label_column, ratings), codebook, aim, keywords, seed)
    data, extend = as_file(data, sheet, encoding), as_file(extend, encoding=encoding)
    sampling = Sampling.of(data, target, extend, by, cluster, id_column, show)
    sampler, earlier = sampling.sampler, sampling.earlier
    if earlier and n < len(earlier.draws) + targeted:
        raise ModaError(
            f"The sample has {len(earlier.draws):,} rows already. --n is the new total."
            + " To target rows that have no label yet, delete them from its end." * targeted
        )
    sampling.check_size(n)
    drawn = _targeted(sampling, n) if targeted else sampler.at_random(n, earlier)
    sampling.refuse_seen(drawn)

    def expectation(sizes: np.ndarray, labels: int) -> Expectation:
        width = np.ptp(wilson(0.5, planned_design(sizes, labels).unit_variance, level))
        return Expectation(int(sizes.sum()), int(labels), float(width))

    draws, offered = drawn.draws, {v.column: v.choices for v in known_variables(target)}
    counts = np.bincount(sampler.strata[draws.rows], minlength=len(sampler.sizes))
    by_group = map(expectation, sampler.sizes[:, None], counts)
    return Sample(
        sampling.layout.sheet(drawn, sampling.sheet),
        {name: offered.get(name, ()) for name in target.scheme.columns},
        target.scheme.defined,
        expectation(sampler.sizes, len(draws)),
        dict(zip(sampler.groups, by_group, strict=True)) if drawn.plan.by else {},
        is_extended=earlier is not None,
        clusters=None if draws.clusters is None else len(np.unique(draws.clusters[draws.rows])),
        rounds=drawn.rounds and drawn.rounds.chances.shape[1],
    )


def _targeted(sampling: Sampling, n: int) -> Drawn:
    aim, sampler, earlier, table = sampling.aim, sampling.sampler, sampling.earlier, sampling.table
    pool = sampler.pool(n, earlier)
    if earlier is None:
        return sampling.first_round(n)
    sheet = sampling.layout.sheet(earlier, sampling.sheet)
    rows, answers = take_rows(table, pool), answers_in([sheet], earlier, aim.scheme.columns)
    guesses = aim.guesses(rows, answers.within(pool))
    return sampler.targeted(n, earlier, pool, aim.doubts(rows, guesses))
