"""Tables and columns that a Python caller holds in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import (
    NOTES,
    RAW_JSON,
    find_column,
    fits_a_double,
    records_in,
    strings,
    text_of,
)

if TYPE_CHECKING:
    import pandas as pd

# A path, a data frame, an Arrow table, a dict of columns, a list of records, or just texts.
Data = Any
LabelType = Literal["text", "number", "boolean"]


def from_memory(data: Data, default_name: str, notes: Mapping[str, str] | None = None) -> pa.Table:
    """`notes` become the columns' metadata. A frame from `as_frame` brings its own."""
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
    notes = notes or cast(Any, getattr(data, "attrs", {})).get(NOTES.decode(), {})
    fields = [
        pa.field(name, values.type, metadata={NOTES: notes[name]} if name in notes else None)
        for name, values in columns
    ]
    return pa.table([values for _, values in columns], schema=pa.schema(fields))


def as_frame(table: pa.Table, source: Data = None) -> pd.DataFrame:
    """A table with added columns as a frame. One that was a frame keeps its index and types."""
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        added = as_frame(table.select(range(source.shape[1], table.num_columns)))
        names = zip(source, table.column_names, strict=False)
        own = source.set_axis([old if str(old) == new else new for old, new in names], axis=1)
        frame = pd.concat([own, added.set_axis(source.index)], axis=1)
    else:
        frame = table.replace_schema_metadata().to_pandas()
        for position, cells in enumerate(table.columns):
            # Beside a gap, pandas would round a long id to a float, in nested values too.
            is_long = pa.types.is_integer(cells.type) and not fits_a_double(cells)
            if is_long and cells.null_count:
                frame.isetitem(position, pd.array(cells.to_pylist()))
            elif cells.type == RAW_JSON:
                frame.isetitem(position, pd.Series([*records_in(cells)], dtype=object))
            elif pa.types.is_nested(cells.type):
                frame.isetitem(position, cells.to_pandas(integer_object_nulls=True))
        frame = frame.set_axis(source.index) if isinstance(source, pd.Series) else frame
    if notes := {
        f.name: f.metadata[NOTES].decode() for f in table.schema if NOTES in (f.metadata or {})
    }:
        frame.attrs[NOTES.decode()] = notes
    return frame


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
