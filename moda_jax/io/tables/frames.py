"""Tables and columns that a Python caller holds in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.tables.cells import RAW_JSON, fits_a_double, records_in, strings
from moda_jax.io.tables.columns import NOTES

if TYPE_CHECKING:
    import pandas as pd

# A path, a data frame, an Arrow table, a dict of columns, a list of records, or just texts.
Data = Any


def from_memory(data: Data, default_name: str, notes: Mapping[str, str] | None = None) -> pa.Table:
    """`notes` become the columns' metadata. A frame from `as_frame` brings its own."""
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, Sequence) and len(data) and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for record in data for name in record)
        data = {name: [record.get(name) for record in data] for name in names}
    if not isinstance(data, Mapping) and not hasattr(data, "columns"):
        return pa.table({default_name: as_column(data)})
    if not hasattr(data, "items"):
        return pa.table(data)  # Polars, and others that speak Arrow.
    columns = [(str(name), as_column(values)) for name, values in cast(Any, data).items()]
    if len({len(values) for _, values in columns}) > 1:
        sizes = ", ".join(f"{name} has {len(values)}" for name, values in columns)
        raise ModaError(f"The columns differ in length: {sizes}.")
    noted: Any = notes or getattr(data, "attrs", {}).get(NOTES.decode(), {})
    fields = [
        pa.field(name, values.type, metadata={NOTES: noted[name]} if name in noted else None)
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


def as_column(values: Any) -> pa.Array | pa.ChunkedArray:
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
