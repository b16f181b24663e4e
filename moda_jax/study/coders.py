"""Several coders in one sheet: a drawn row has a line for each coder who labels it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import has_columns, text_of
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.shapes import Bool, Int
from moda_jax.study.names import label_key

CODER = "coder"
# The name on a line that overrules the coders.
RULING = "ruling"


def typed_labels(sheet: pa.Table, column: str) -> pa.Array:
    return without_formula_guards(text_of(sheet, column, "label_column"))


def lines_by_coder(sheet: pa.Table, draws: Int[np.ndarray, " lines"]) -> dict[str, np.ndarray]:
    """Each coder's lines. A sheet that has each drawn row once is read as one coder's."""
    if len(np.unique(draws)) == len(draws):
        return {"": np.arange(len(draws))}
    names = _coders(sheet)
    if len({*zip(names.tolist(), draws.tolist(), strict=True)}) < len(draws):
        raise ModaError(
            "A row is in the sample twice. Give each coder's labels a file of its own, or name "
            f"each line's coder in a column {CODER!r}."
        )
    return {name: np.flatnonzero(names == name) for name in sorted({*names.tolist()})}


def one_line_each(
    sheet: pa.Table, draws: Int[np.ndarray, " lines"], is_labelled: Bool[np.ndarray, " lines"]
) -> Int[np.ndarray, " n"]:
    """For each drawn row in order: its ruling, or else its first line that has a label."""
    lines_by_coder(sheet, draws)
    order = np.lexsort((_coders(sheet) != RULING, ~is_labelled, draws))
    return order[np.unique(draws[order], return_index=True)[1]]


def has_labels(sheet: pa.Table, columns: Sequence[str]) -> bool:
    present = (name for name in columns if has_columns(sheet, [name]))
    return any(cell.strip() for name in present for cell in text_of(sheet, name).to_pylist())


def _coders(sheet: pa.Table) -> np.ndarray:
    if not has_columns(sheet, [CODER]):
        return np.full(len(sheet), "")
    return np.array([*map(label_key, typed_labels(sheet, CODER).to_pylist())])
