"""Sparse matrices whose products are gathers and segment sums.

Each row is cut into chunks of equal width. XLA fuses a chunk's gathers into one pass,
so the product never holds an array of non-zeros by columns, and the segment sum that
follows is a sixteenth of the usual size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from moda_jax.shapes import Array, Float, Int

CHUNK_WIDTH = 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Chunks:
    """A matrix's non-zeros in row order. Padding has the value zero."""

    columns: Int[Array | np.ndarray, "chunks width"]
    values: Float[Array | np.ndarray, "chunks width"]
    rows: Int[Array | np.ndarray, " chunks"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseMatrix:
    """A constant sparse matrix, as a pytree. `matrix @ dense` is its product.

    Gradients flow to the dense side only, in reverse mode. `by_column` is the transpose, which
    makes the gradient as fast as the product.

    >>> from scipy.sparse import csr_array
    >>> matrix = SparseMatrix.from_scipy(csr_array([[1.0, 0.0], [2.0, 3.0]]))
    >>> (matrix @ jax.numpy.array([1.0, 10.0])).tolist()
    [1.0, 32.0]
    """

    by_row: Chunks
    by_column: Chunks
    shape: tuple[int, int] = field(metadata={"static": True})

    @classmethod
    def from_scipy(cls, matrix: Any, shape: tuple[int, int] | None = None) -> SparseMatrix:
        """Pack a SciPy sparse matrix, padded with zeros if `shape` is larger.

        This runs on the host, outside `jit`, since the packed size depends on the data.
        """
        if shape is not None and np.less(shape, matrix.shape).any():
            raise ValueError(f"Cannot pad a matrix of shape {matrix.shape} to {shape}.")
        by_row, by_column = (
            _pack(each.indptr, each.indices, each.data) for each in (matrix.tocsr(), matrix.tocsc())
        )
        return cls(by_row, by_column, shape or matrix.shape)

    @property
    def T(self) -> SparseMatrix:  # noqa: N802
        return SparseMatrix(self.by_column, self.by_row, (self.shape[1], self.shape[0]))

    def column_sums(self, power: int = 1) -> Float[Array, " columns"]:
        """The sum of each column's values, each raised to `power`."""
        chunks = self.T.by_row
        return jax.ops.segment_sum((chunks.values**power).sum(1), chunks.rows, self.shape[1])

    def __matmul__(self, dense: Float[Array, "columns *rest"]) -> Float[Array, "rows *rest"]:
        if dense.shape[0] != self.shape[1]:
            raise ValueError(f"Cannot multiply shapes {self.shape} and {dense.shape}.")
        flat = jax.numpy.reshape(dense, (self.shape[1], math.prod(dense.shape[1:])))
        return _product(self, flat).reshape(self.shape[0], *dense.shape[1:])


def padded_size(size: int, *, steps_per_doubling: int = 8) -> int:
    """Round a size up to one of a few values, so that similar inputs share a compilation.

    >>> padded_size(1000), padded_size(1025), padded_size(1025, steps_per_doubling=1)
    (1024, 1152, 2048)
    """
    step = max(16, 2 ** int(size).bit_length() // (2 * steps_per_doubling))
    return max(step, -(-size // step) * step)


def _pack(offsets: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Chunks:
    lengths = np.diff(offsets)
    chunks_per_row = -(-lengths // CHUNK_WIDTH)
    ends = np.cumsum(chunks_per_row)
    used = int(chunks_per_row.sum())
    total = padded_size(used)

    places = np.repeat((ends - chunks_per_row) * CHUNK_WIDTH - offsets[:-1], lengths)
    places += np.arange(len(places))
    packed_columns = np.zeros(total * CHUNK_WIDTH, np.int32)
    packed_values = np.zeros(total * CHUNK_WIDTH, np.float32)
    packed_columns[places] = columns
    packed_values[places] = values
    rows = np.full(total, max(len(lengths) - 1, 0), np.int32)
    rows[:used] = np.repeat(np.arange(len(lengths), dtype=np.int32), chunks_per_row)
    return Chunks(packed_columns.reshape(total, -1), packed_values.reshape(total, -1), rows)


@jax.custom_vjp
@jax.jit
def _product(matrix: SparseMatrix, dense: Float[Array, "columns k"]) -> Float[Array, "rows k"]:
    chunks = matrix.by_row

    def slot(j: int) -> Float[Array, "chunks k"]:
        gathered = dense.at[chunks.columns[:, j]].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        return gathered * chunks.values[:, j, None]

    sums = sum((slot(j) for j in range(1, CHUNK_WIDTH)), start=slot(0))
    return jax.ops.segment_sum(
        sums, chunks.rows, matrix.shape[0], indices_are_sorted=True, mode="promise_in_bounds"
    )


_product.defvjp(
    lambda matrix, dense: (_product(matrix, dense), matrix),
    lambda matrix, cotangent: (None, matrix.T @ cotangent),
)
