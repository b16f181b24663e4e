"""What unlabelled rows say about which directions of an embedding matter."""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Float

# The ridge is in mean variances. These were set with `experiments.concepts`.
_NEIGHBOURS, _FEWEST_ROWS, _RIDGE = 10, 200, 0.3


def smoothing(embeddings: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "width width"]:
    """A linear map that moves a row halfway to where its nearest neighbours are expected to be.

    What a text shares with its neighbours, such as its topic, is kept, and its quirks shrink. Few
    labels then go further. The map is a ridge regression of the neighbours' mean on the row.
    """
    rows, width = embeddings.shape
    centred = (embeddings - embeddings.mean(0)).astype(np.float32)
    scatter = (centred.T @ centred).astype(float)
    if rows < _FEWEST_ROWS or np.trace(scatter) < 1e-9:
        return np.eye(width)
    directions = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12)
    distances = -directions @ directions.T
    np.fill_diagonal(distances, np.inf)
    around = centred[np.argpartition(distances, _NEIGHBOURS)[:, :_NEIGHBOURS]].mean(1)
    ridge = _RIDGE * np.trace(scatter) / width * np.eye(width)
    expected = np.linalg.solve(scatter + ridge, centred.T @ around)
    kept = np.sum(expected * (scatter @ expected)) / np.trace(scatter)
    return (np.eye(width) + expected / max(kept, 1e-12) ** 0.5) / 2
