"""Sparse matrices whose products are gathers and segment sums.

Each row is cut into chunks of equal width. XLA fuses a chunk's gathers into one pass,
so the product never holds an array of non-zeros by columns, and the segment sum that
follows is a sixteenth of the usual size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from moda_jax.arrays import varying_like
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
    """A sparse matrix, as a pytree. `matrix @ dense` is its product.

    Build one with `from_scipy`. For minibatches, `matrix[rows]` picks rows, and
    `stack` joins equal parts for `scan`, `vmap` or `pmap`.

    Attributes:
        by_row: The non-zeros.
        by_column: Those of the transpose, which make the gradient as fast as the product.
        shape: The numbers of rows and of columns.

    >>> from scipy.sparse import csr_array
    >>> matrix = SparseMatrix.from_scipy(csr_array([[1.0, 0.0], [2.0, 3.0]]))
    >>> (matrix @ jnp.array([1.0, 10.0])).tolist()
    [1.0, 32.0]
    """

    by_row: Chunks
    by_column: Chunks
    shape: tuple[int, int] = field(metadata={"static": True})

    @classmethod
    def from_scipy(cls, matrix: Any, shape: tuple[int, int] | None = None) -> SparseMatrix:
        """Pack a SciPy sparse matrix. This runs on the host, since its size depends on the data.

        Args:
            matrix: Any of SciPy's sparse formats.
            shape: A larger shape to pad it to, with zeros.
        """
        if shape is not None and np.less(shape, matrix.shape).any():
            raise ValueError(f"Cannot pad a matrix of shape {matrix.shape} to {shape}.")
        by_row, by_column = (
            _pack(each.indptr, each.indices, each.data) for each in (matrix.tocsr(), matrix.tocsc())
        )
        return cls(by_row, by_column, shape or matrix.shape)

    @classmethod
    def stack(cls, parts: Sequence[SparseMatrix]) -> SparseMatrix:
        """Matrices of one shape as one pytree, with a first axis to map or scan over.

        Args:
            parts: The matrices, such as minibatches.

        >>> from scipy.sparse import eye_array
        >>> matrix = SparseMatrix.from_scipy(eye_array(4))
        >>> batches = SparseMatrix.stack([matrix[:2], matrix[2:]])
        >>> jax.vmap(lambda batch: batch @ jnp.arange(4.0))(batches).tolist()
        [[0.0, 1.0], [2.0, 3.0]]
        """
        if len(shapes := {part.shape for part in parts}) != 1:
            raise ValueError(f"Cannot stack the shapes {shapes}. Pad them with `from_scipy`.")
        by_row = _stacked([part.by_row for part in parts])
        return cls(by_row, _stacked([part.by_column for part in parts]), *shapes)

    def __getitem__(self, rows: Any) -> SparseMatrix:
        """The rows at a slice, at indices or under a mask. This runs on the host, outside `jit`."""
        if isinstance(rows, tuple) or np.ndim(rows := np.arange(self.shape[0])[rows]) != 1:
            raise IndexError("A SparseMatrix takes a slice, a list or a mask of rows.")
        columns, values, owners = map(np.asarray, jax.tree.leaves(self.by_row))
        starts, ends = (np.searchsorted(owners, rows, side) for side in ("left", "right"))
        offsets = np.append(0, np.cumsum(ends - starts))
        chunks = np.repeat(starts - offsets[:-1], ends - starts) + np.arange(offsets[-1])
        from scipy.sparse import csr_array

        content = values[chunks].ravel(), columns[chunks].ravel(), offsets * CHUNK_WIDTH
        picked = csr_array(content, (len(rows), self.shape[1]))
        picked.eliminate_zeros()
        return self.from_scipy(picked)

    @property
    def T(self) -> SparseMatrix:  # noqa: N802
        return SparseMatrix(self.by_column, self.by_row, (self.shape[1], self.shape[0]))

    def column_sums(self, power: int = 1) -> Float[Array, " columns"]:
        """The sum of each column's values.

        Args:
            power: What each value is raised to first.
        """
        chunks = self.T.by_row
        return jax.ops.segment_sum((chunks.values**power).sum(1), chunks.rows, self.shape[1])

    def __matmul__(self, dense: Float[Array, "columns *rest"]) -> Float[Array, "rows *rest"]:
        if dense.shape[0] != self.shape[1]:
            raise ValueError(f"Cannot multiply shapes {self.shape} and {dense.shape}.")
        if self.by_row.rows.ndim > 1:
            raise ValueError("This is a stack of matrices. Map or scan over its first axis.")
        flat = jnp.reshape(dense, (self.shape[1], math.prod(dense.shape[1:])))
        flat = varying_like(flat.astype(jnp.result_type(flat, self.by_row.values)), self)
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
    kind = jax.dtypes.canonicalize_dtype(np.promote_types(values.dtype, np.float32))
    packed_values = np.zeros(total * CHUNK_WIDTH, kind)
    packed_columns[places] = columns
    packed_values[places] = values
    rows = np.full(total, max(len(lengths) - 1, 0), np.int32)
    rows[:used] = np.repeat(np.arange(len(lengths), dtype=np.int32), chunks_per_row)
    return Chunks(packed_columns.reshape(total, -1), packed_values.reshape(total, -1), rows)


def _stacked(parts: Sequence[Chunks]) -> Chunks:
    most = padded_size(max(len(part.rows) for part in parts))

    def padded(array: Any) -> np.ndarray:
        widths = [(0, most - len(array))] + [(0, 0)] * (array.ndim - 1)
        return np.pad(array, widths, "edge" if array.ndim == 1 else "constant")  # Rows stay sorted.

    return jax.tree.map(lambda *arrays: np.stack([*map(padded, arrays)]), *parts)


@jax.jit
def gathered_sums(matrix: SparseMatrix, dense: Float[Array, "columns k"]) -> Float[Array, "rows k"]:
    """The product, whose gradient JAX would take by a slow scatter."""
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


# Without the checkpoint, reverse mode would store every slot's columns and values apart.
@partial(jax.checkpoint, prevent_cse=False)
def _scattered_sums(matrix: SparseMatrix, dense: Array, like: Array) -> tuple[Array]:
    """The product again, written as the transpose of the transposed matrix's product.

    Reverse mode transposes this back, and so gathers. A custom VJP would rule out forward mode.
    """
    return jax.linear_transpose(partial(gathered_sums, matrix.T), like)(dense)


_product: Any = jax.custom_jvp(gathered_sums)


@partial(_product.defjvp, symbolic_zeros=True)
def _derivative(
    primals: tuple[SparseMatrix, Array], tangents: tuple[SparseMatrix, Array]
) -> tuple[Array, Array]:
    (matrix, dense), (matrix_change, change) = primals, tangents
    product = _product(matrix, dense)
    parts = []
    if not isinstance(change, SymbolicZero):
        parts += _scattered_sums(matrix, change, product)
    if not isinstance(values := matrix_change.by_row.values, SymbolicZero):
        changed = replace(matrix, by_row=replace(matrix.by_row, values=values))
        parts.append(gathered_sums(changed, dense))
    return product, sum(parts[1:], parts[0]) if parts else jnp.zeros_like(product)
