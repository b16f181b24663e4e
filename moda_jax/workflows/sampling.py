"""What `sample` and `label` both start from: a table, its variables, and any earlier sheet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from moda_jax.adapting.aiming import Aim
from moda_jax.adapting.checks.seen import refuse_seen_texts
from moda_jax.adapting.members import Sources
from moda_jax.arrow import take_rows
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import Names, has_columns, split_names, texts_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.study.codebook import CodebookLike
from moda_jax.study.layout import Layout
from moda_jax.study.plans import Drawn, Plan, is_sample
from moda_jax.study.rows import checksum_of_texts
from moda_jax.study.sampler import Sampler
from moda_jax.study.scheme import Scheme, in_column
from moda_jax.study.sheets import read_sheet, sample_in
from moda_jax.study.variable import Variable


def aim_of(
    sources: Sources,
    columns: tuple[Names, Names | None, Names | None],
    codebook: CodebookLike | None,
    name: str | None,
    keywords: Names | None,
    seed: int,
) -> Aim:
    """`columns` are the flags that name those of the texts, the labels and the ratings."""
    text_column, label_column, ratings = columns
    scheme = Scheme.of(label_column, ratings, codebook, _first_variables(sources))
    words = [word for word in split_names(keywords) if word.strip()]
    return Aim(sources, scheme, split_names(text_column), name, words, seed)


def known_variables(aim: Aim) -> list[Variable]:
    """Those that the codebook or else the first model gives, before any label is read."""
    scheme, known = aim.scheme, _first_variables(aim.sources)
    if len(known) == len(scheme.columns) == 1 and not scheme.defined:
        known = (in_column(known[0], scheme.columns[0]),)
    return [*scheme.defined] or [each for each in known if each.column in scheme.columns]


def _first_variables(sources: Sources) -> Sequence[Variable]:
    return sources.bundles[0].bundle.variables if sources.bundles else ()


@dataclass(frozen=True)
class Sampling:
    """A table that is ready to draw from. `earlier` is the sample that its `sheet` holds."""

    table: pa.Table
    aim: Aim
    sampler: Sampler
    layout: Layout
    id_column: str | None
    sheet: pa.Table | None
    earlier: Drawn | None

    @staticmethod
    def of(
        data: Data,
        aim: Aim,
        extend: Data,
        by: Names | None,
        cluster: str | None,
        id_column: str | None,
        show: Names | None,
        also_filled_in: Sequence[str] = (),
    ) -> Sampling:
        text_columns, labels, groups = aim.text_columns, aim.scheme.columns, (*split_names(by),)
        table = read_table(data, [*text_columns, *groups, id_column, cluster])
        texts_of(table[:0], text_columns)  # Coders need something to read.
        if not len(table):
            raise ModaError("The table has no rows.")
        if is_sample(table):
            raise ModaError("This is a sample. Give --data the whole table that it was drawn from.")
        plan, sheet, earlier = Plan(aim.seed, len(table), groups, cluster=cluster), None, None
        if extend is not None:
            sheet = read_sheet(extend, labels)
            earlier = sample_of(sheet, table, aim, id_column)
            plan = earlier.plan
            if groups and groups != plan.by:
                drawn_by = listed(plan.by) or "no column"
                raise ModaError(f"The sample was drawn by {drawn_by}. Drop --by.")
            if cluster and cluster != plan.cluster:
                raise ModaError("The sample was not drawn in these clusters. Drop --cluster.")
        plan = replace(plan, checksum=checksum_of_texts(table, text_columns))
        to_fill_in, needed = [*labels, *also_filled_in], [id_column, plan.cluster]
        layout = Layout(table, text_columns, to_fill_in, needed, show, sheet)
        return Sampling(table, aim, Sampler(table, plan), layout, id_column, sheet, earlier)

    def check_size(self, n: int) -> None:
        if n < 1:
            raise ModaError(f"--n cannot be {n}. Draw at least one row.")
        if n < (fewest := self.sampler.fewest):
            groups = len(self.sampler.groups)
            raise ModaError(f"{groups:,} groups need two rows each. Give --n={fewest} or more.")

    def first_round(self, n: int) -> Drawn:
        """It is random, unless keywords aim it."""
        sampler, aim = self.sampler, self.aim
        if not aim.keywords:
            return sampler.at_random(n)
        start = sampler.at_random(sampler.fewest) if sampler.plan.by else None  # Two of each group.
        pool = sampler.pool(n, start)
        return sampler.targeted(n, start, pool, aim.doubts(take_rows(self.table, pool), ()))

    def refuse_seen(self, drawn: Drawn) -> None:
        """Before anybody spends hours on labels that `adapt` would refuse."""
        if sketches := [s for each in self.aim.sources.bundles for s in each.bundle.trained_on]:
            rows = take_rows(self.table, drawn.draws.rows)
            refuse_seen_texts(sketches, texts_of(rows, self.aim.text_columns))


def sample_of(sheet: pa.Table, table: pa.Table, aim: Aim, id_column: str | None) -> Drawn:
    """The sample in a sheet that is to be extended."""
    labels = aim.scheme.columns
    if is_sample(sheet) and not any(has_columns(sheet, [name]) for name in labels):
        raise ModaError(
            f"The sample to extend has no column {listed(labels, 5)}, but "
            f"{listed(sheet.column_names)}. Give its --codebook or --label_column again."
        )
    return sample_in([sheet], table, aim.text_columns, labels, id_column)
