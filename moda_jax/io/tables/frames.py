"""Tables and columns that a Python caller holds in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import find_column, strings, text_of

if TYPE_CHECKING:
    import pandas as pd

# A path, a data frame, an Arrow table, a dict of columns, a list of records, or just texts.
Data = Any
LabelType = Literal["text", "number", "boolean"]


def from_memory(data: Data, default_name: str) -> pa.Table:
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, Sequence) and len(data) and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for record in data for name in record)
        data = {name: [record.get(name) for record in data] for name in names}
    if not isinstance(data, Mapping) and not hasattr(data, "columns"):
        return pa.table({default_name: _as_column(data)})
    if not hasattr(data, "items"):
        return pa.table(data)  # Polars, and others that speak Arrow.
    columns = [(str(name), _as_column(values)) for name, values in cast(Any, data).items()]
    if len({len(values) for _, values in columns}) > 1:
        sizes = ", ".join(f"{name} has {len(values)}" for name, values in columns)
        raise ModaError(f"The columns differ in length: {sizes}.")
    return pa.table([values for _, values in columns], names=[name for name, _ in columns])


def as_frame(table: pa.Table, source: Data) -> pd.DataFrame:
    """A table with added columns as a frame. One that was a frame keeps its index and types."""
    import pandas as pd

    if not isinstance(source, pd.DataFrame):
        frame = table.to_pandas()
        return frame.set_axis(source.index) if isinstance(source, pd.Series) else frame
    own = source.shape[1]
    added = table.select(range(own, table.num_columns)).to_pandas().set_axis(source.index)
    names = [
        old if str(old) == new else new
        for old, new in zip(source, table.column_names, strict=False)
    ]
    return pd.concat([source.set_axis(names, axis=1), added], axis=1)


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
    cells = text_of(pa.table({name: _as_column(values)}), name)
    if len(cells) != len(table):
        raise ModaError(f"There are {len(table):,} rows but {len(cells):,} values for {name!r}.")
    return cells


def label_type(table: pa.Table, values: Any, name: str) -> LabelType:
    """What the labels of `cells_of` were before they became text."""
    position = find_column(table, name) if values is None else None
    kind = (_as_column(values) if position is None else table.column(position)).type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_boolean(kind):
        return "boolean"
    return "number" if pa.types.is_integer(kind) or pa.types.is_floating(kind) else "text"


def _as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """A list, array or series in Arrow's form. Mixed types become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str) or not np.iterable(values) or getattr(values, "ndim", 1) != 1:
        raise ModaError(f"Expected one value per row, but got a {type(values).__name__}.")
    values = values if hasattr(values, "__len__") else list(values)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, UnicodeError, OverflowError):
        return strings(values)
