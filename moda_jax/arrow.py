"""What every layer that holds Arrow tables shares."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute

# The kernels are made at import time, so a type checker cannot see them.
pc: Any = pyarrow.compute

Rows = TypeVar("Rows", pa.Table, pa.Array)

# Large enough that per-batch set-up is small, small enough that memory is flat from 10 MB on.
BATCH_BYTES = 2 << 20
_MOST_BATCH_ROWS = 1 << 16


def in_batches(table: Rows, size: int = BATCH_BYTES) -> Iterator[Rows]:
    """Cut a table or an array into slices of like size. An empty one gives one empty slice."""
    count = max(1, round(table.nbytes / size), -(-len(table) // _MOST_BATCH_ROWS))
    rows = max(1, -(-len(table) // count))
    return (table.slice(start, rows) for start in range(0, max(len(table), 1), rows))


def take_rows(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """`table.take`, which would first copy all of a table that is in several pieces.

    >>> take_rows(pa.table({"a": pa.chunked_array([[5, 6], [7]])}), np.array([2, 0])).to_pydict()
    {'a': [7, 5]}
    """
    order, pieces = np.argsort(rows, kind="stable"), table.to_batches()
    starts = np.cumsum([0, *map(len, pieces)])
    ordered = rows[order]
    ends = np.searchsorted(ordered, starts)
    taken = [
        pieces[n].take(ordered[ends[n] : ends[n + 1]] - starts[n])
        for n in np.flatnonzero(np.diff(ends))
    ]
    return pa.Table.from_batches(taken, table.schema).take(np.argsort(order))


def is_text(values: pa.Array | pa.ChunkedArray) -> bool:
    return values.type in (pa.string(), pa.large_string())


def numbered(values: pa.Array) -> np.ndarray:
    """Number the distinct values from 0, in the order in which they first appear."""
    return values.dictionary_encode().indices.to_numpy()
