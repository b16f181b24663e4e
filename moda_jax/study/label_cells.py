"""Labels and domains, from a table's column or as values that a Python caller passed."""

from typing import Any, Literal

import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import find_column, text_of
from moda_jax.io.tables.frames import Data, as_column

LabelType = Literal["text", "number", "boolean"]


def aligned(values: Any, data: Data) -> Any:
    """Put a pandas series in the row order of a frame or series. Missing rows become blank."""
    is_series = hasattr(values, "iloc") and values.ndim == 1
    if not (is_series and hasattr(data, "iloc")) or values.index.equals(data.index):
        return values
    if values.index.is_unique and data.index.is_unique and values.index.isin(data.index).all():
        return values.reindex(data.index)
    raise ModaError("A series' index does not match the table's. Pass a list to match by position.")


def cells_of(
    table: pa.Table, values: Any, name: str, flag: str, *, optional: bool = False
) -> pa.Array:
    """One text per row: the `values` that a caller passed, or else the column `name`."""
    if values is None:
        if optional and find_column(table, name) is None:
            return pa.repeat("", len(table))
        return text_of(table, name, flag)
    cells = text_of(pa.table({name: as_column(values)}), name)
    if len(cells) != len(table):
        raise ModaError(f"There are {len(table):,} rows but {len(cells):,} values for {name!r}.")
    return cells


def label_type(table: pa.Table, values: Any, name: str) -> LabelType:
    """What the labels of `cells_of` were before they became text."""
    position = find_column(table, name) if values is None else None
    kind = (as_column(values) if position is None else table.column(position)).type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_boolean(kind):
        return "boolean"
    return "number" if pa.types.is_integer(kind) or pa.types.is_floating(kind) else "text"
