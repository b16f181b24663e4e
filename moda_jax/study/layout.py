"""Laying a sample out as a sheet for coders."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.arrow import is_text, pc, take_rows
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.cells import as_text
from moda_jax.io.tables.columns import (
    Names,
    column_key,
    has_columns,
    split_names,
    text_of,
    with_columns,
    without_columns,
)
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.shapes import Int
from moda_jax.study.coders import typed_labels
from moda_jax.study.plans import DRAW, NOTES, PLAN, PROBABILITY, ROW, Drawn, places_in
from moda_jax.study.round_records import RECORD, round_records
from moda_jax.study.row_keys import ROW_KEY, row_keys
from moda_jax.study.rows import columns_by_size

_OWN = (ROW, ROW_KEY, DRAW, PLAN, PROBABILITY, RECORD)


class Layout:
    """The columns of a table that coders see, and those that they fill in.

    Args:
        needed, asked: Columns to show beside the texts. `asked` may be `"all"`.
        earlier: A sheet whose columns of the table stay.
    """

    def __init__(
        self,
        table: pa.Table,
        text_columns: Sequence[str],
        to_fill_in: Sequence[str],
        needed: Sequence[str | None],
        asked: Names | None,
        earlier: pa.Table | None,
    ) -> None:
        reserved = {*_OWN, *map(column_key, text_columns)}
        if taken := [name for name in to_fill_in if column_key(name) in reserved]:
            raise ModaError(
                f"The sample has a column {listed(taken)} already. Rename the variable."
            )
        self._text_columns, self._to_fill_in = text_columns, [*dict.fromkeys([*to_fill_in, NOTES])]
        # Labels that the table already holds are left out, so as to sway nobody.
        self._content = without_columns(table, to_fill_in)
        self._shown = _shown(self._content, [*text_columns, *needed], asked, earlier)
        self._keys: dict[int, str] = {}

    def beside_texts(self, asked: Names) -> list[str]:
        """The names of the other columns that were `asked` for."""
        texts = {*map(column_key, self._text_columns)}
        names = _shown(self._content, (), asked, None).column_names
        return [name for name in names if column_key(name) not in texts]

    def _keys_of(self, rows: Int[np.ndarray, " n"]) -> list[str]:
        """Their `row_keys`. Those take a pass over the table, and so are remembered."""
        hidden = [n for n in columns_by_size(self._content) if n not in self._shown.column_names]
        if new := [row for row in rows.tolist() if row not in self._keys]:
            keys = hidden and row_keys(self._content, np.array(new), self._text_columns, hidden)
            self._keys |= dict(zip(new, keys or [""] * len(new), strict=True))
        return [self._keys[row] for row in rows.tolist()]

    def sheet(self, drawn: Drawn, earlier: pa.Table | None = None) -> pa.Table:
        """A line for each drawn row. Those of an `earlier` sheet stay, with all that was typed."""
        draws, rows = np.arange(len(drawn.draws)), drawn.draws.rows
        if earlier is not None:
            held = places_in(earlier, DRAW, drawn.plan)
            draws = np.append(held, np.setdiff1d(draws, held))
            lines = np.argsort(draws, kind="stable")
            draws, earlier = draws[lines], earlier.take(pa.array(lines, mask=lines >= len(held)))
        before = {ROW: rows[draws] + 1, DRAW: draws + 1}
        after: dict[str, object] = {
            name: typed_labels(earlier, name)
            if earlier is not None and has_columns(earlier, [name])
            else [""] * len(draws)
            for name in self._to_fill_in
        }
        after |= {PROBABILITY: drawn.draws.probabilities[draws]}
        after |= {PLAN: [str(drawn.plan)] * len(draws)}
        if drawn.rounds:
            after[RECORD] = pa.array(round_records(drawn.rounds, rows)).take(draws)
        if any(keys := self._keys_of(rows[draws])):
            after[ROW_KEY] = keys
        joined = with_columns(take_rows(self._shown, rows[draws]), before | after)
        own, first = self._shown.num_columns, len(before)
        joined = joined.select(
            [*range(own, own + first), *range(own), *range(own + first, joined.num_columns)]
        )
        return joined if earlier is None else _with_added_columns(joined, earlier)


def _with_added_columns(sample: pa.Table, sheet: pa.Table) -> pa.Table:
    """Copy the columns that coders added to these same lines, each after its neighbour."""
    names = without_formula_guards(pa.array(sheet.column_names)).to_pylist()
    own = Counter(map(column_key, sample.column_names))
    position = 0
    for name, cells in zip(names, sheet.columns, strict=True):
        key = column_key(name)
        if own[key]:
            own[key] -= 1
            position = [*map(column_key, sample.column_names)].index(key) + 1
        elif key or pc.any(pc.not_equal(as_text(cells), "")).as_py():
            if is_text(cells):
                cells = without_formula_guards(cells)
            sample = sample.add_column(position, name, cells)
            position += 1
    return sample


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
        held = {*map(column_key, earlier.column_names)} - {NOTES, *_OWN}
        kept |= {name.removeprefix("input_") for name in held} | held
    return table.select(
        [n for n, name in enumerate(table.column_names) if column_key(name) in kept]
    )
