"""A matrix that stays on the host in blocks of rows, for corpora too large for a device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.sparse import issparse, vstack

from moda_jax.runtime import devices
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Array, Float

# Packed for a device, with its transpose and its padding, a sparse matrix grows this many times.
_GROWTH = 3


def one_matrix(blocks: list[Any]) -> Any:
    """Blocks of rows joined for an accelerator, if they fit it, and otherwise left on the host."""
    is_sparse = issparse(blocks[0])
    size = sum(_GROWTH * 8 * block.nnz if is_sparse else block.nbytes for block in blocks)
    if devices.on_cpu() or size > devices.spare_bytes():
        return BlockMatrix(blocks)
    return vstack(blocks, "csr") if is_sparse else np.concatenate(blocks)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """What `fit_logistic` needs of a `SparseMatrix`, in a third of the memory.

    Blocks are NumPy or SciPy arrays. Products call back to them, on several threads.
    """

    blocks: list[Any]
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = sum(block.shape[0] for block in self.blocks), self.blocks[0].shape[1]
        return (columns, rows) if self.transposed else (rows, columns)

    @property
    def T(self) -> BlockMatrix:  # noqa: N802
        return replace(self, transposed=not self.transposed)

    def column_sums(self, power: int = 1) -> Float[Array, " columns"]:
        sums = partial(self.T.times, changed=lambda block: block**power)
        like = jax.ShapeDtypeStruct((self.shape[1], 1), np.float32)
        return jax.pure_callback(sums, like, jax.numpy.ones((self.shape[0], 1)))[:, 0]

    def __matmul__(self, dense: Float[Array, "columns *rest"]) -> Float[Array, "rows *rest"]:
        flat: Any = _product(self, dense.reshape(len(dense), -1))
        return flat.reshape(-1, *dense.shape[1:])

    def times(
        self, dense: Any, changed: Callable[[Any], Any] = lambda block: block
    ) -> Float[np.ndarray, "rows k"]:
        """The product on the host, with each block `changed` first."""
        dense = np.asarray(dense)
        if not self.transposed:
            return np.concatenate(list(ordered_map(lambda b: changed(b) @ dense, self.blocks)))
        parts = np.split(dense, np.cumsum([block.shape[0] for block in self.blocks])[:-1])
        pairs = zip(self.blocks, parts, strict=True)
        total = np.zeros((self.shape[0], dense.shape[1]), np.float32)
        for each in ordered_map(lambda pair: changed(pair[0]).T @ pair[1], pairs):
            total += each
        return total


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _product(matrix: BlockMatrix, dense: Float[Array, "columns k"]) -> Float[Array, "rows k"]:
    like = jax.ShapeDtypeStruct((matrix.shape[0], dense.shape[1]), dense.dtype)
    return jax.pure_callback(matrix.times, like, dense)


_product.defvjp(
    lambda matrix, dense: (_product(matrix, dense), None),
    lambda matrix, _, cotangent: (_product(matrix.T, cotangent),),
)
