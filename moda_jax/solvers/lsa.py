"""Latent semantic analysis (Deerwester et al. 1990), by randomised subspace iteration."""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp

from moda_jax.arrays import varying_like
from moda_jax.shapes import Array, Float
from moda_jax.sparse import SparseMatrix

# Columns multiplied at once. Memory is this times the documents, whatever the rank.
_BLOCK = 64
_FEWEST_SPARE_COLUMNS = 10


@partial(jax.jit, static_argnames=("rank", "iterations"))
def lsa(
    key: Array, matrix: SparseMatrix, rank: int, iterations: int = 3
) -> tuple[Float[Array, "words rank"], Float[Array, " rank"]]:
    """The leading right singular vectors of a matrix of documents by words, and their values.

    Values beyond the matrix's own rank are zero.

    Args:
        key: Draws the first subspace.
        matrix: Documents by words.
        rank: The number of vectors, at most that of the words.
        iterations: More give the weaker vectors more exactly.

    >>> from scipy.sparse import csr_array
    >>> from moda_jax.sparse import SparseMatrix
    >>> matrix = SparseMatrix.from_scipy(csr_array([[3.0, 4.0], [0.0, 0.0]]))
    >>> lsa(jax.random.key(0), matrix, 2)[1].round(3).tolist()
    [5.0, 0.0]
    """
    words = matrix.shape[1]
    if not 0 < rank <= words:
        raise ValueError(f"`rank` must be from 1 to the {words} columns, not {rank}.")
    block = min(_BLOCK, words)
    blocks = -(-(rank + _FEWEST_SPARE_COLUMNS) // block)
    columns = min(blocks * block, words)

    def gram_times(basis: Float[Array, "words columns"]) -> Float[Array, "words columns"]:
        padded = jnp.pad(basis, ((0, 0), (0, blocks * block - columns)))
        parts = padded.reshape(words, blocks, block).swapaxes(0, 1)
        products = jax.lax.map(lambda part: matrix.T @ (matrix @ part), parts)
        return products.swapaxes(0, 1).reshape(words, -1)[:, :columns]

    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        basis = jnp.linalg.qr(state[1])[0]
        return basis, gram_times(basis)

    start = jax.random.uniform(key, (words, columns), matrix.by_row.values.dtype, minval=-1)
    start = varying_like(start, matrix)
    basis, image = jax.lax.fori_loop(0, iterations + 1, step, (start, start))
    squares, directions = jnp.linalg.eigh(jnp.matmul(basis.T, image, precision="highest"))
    squares, directions = squares[::-1][:rank], directions[:, ::-1][:, :rank]
    is_rounding = squares <= 10 * jnp.finfo(squares.dtype).eps * squares[0]
    vectors = jnp.matmul(basis, directions, precision="highest")
    return vectors, jnp.sqrt(jnp.where(is_rounding, 0, squares))
