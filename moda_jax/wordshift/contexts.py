"""Word shift as the distance between a word's mean contexts in two groups."""

from __future__ import annotations

import numpy as np

from moda_jax.runtime.progress import track
from moda_jax.shapes import Bool, Float, Int
from moda_jax.text.ragged import offsets_of
from moda_jax.training.vectors.corpus import EmbeddedCorpus
from moda_jax.wordshift.comparison import Comparison

# Words on each side that make up a context.
WINDOW = 8
_DIMENSIONS = 64
_UNITS_AT_ONCE = 8192
# Evidence grows with frequency, so "the" would lead every list. Past this, it stops counting.
_AMPLE_USERS = 300


def context_scores(comparison: Comparison) -> Float[np.ndarray, "compared splits"]:
    """Welch's ratio for each word's contexts, in each split. A unit's uses count as one."""
    corpus = comparison.corpus
    documents = corpus.documents
    counts = np.bincount(documents.values, minlength=len(corpus.words))
    vectors = _whitened(corpus, counts)

    # Texts are laid end to end, with a window of no word between them.
    document_of = np.repeat(np.arange(len(documents)), documents.lengths)
    places = np.arange(len(document_of)) + WINDOW * (document_of + 1)
    running = np.full(places[-1] + WINDOW + 1, -1, np.int32)
    running[places] = documents.values

    unit_of = comparison.units[document_of]
    order, starts = np.lexsort((unit_of, documents.values)), offsets_of(counts)
    scores = np.empty(comparison.tested.shape, np.float32)
    for row, word in enumerate(track(comparison.words, "Comparing contexts", len(scores))):
        uses = order[starts[word] : starts[word + 1]]
        units, firsts, repeats = np.unique(unit_of[uses], return_index=True, return_counts=True)
        contexts = _contexts(running, places[uses], vectors)
        means = np.add.reduceat(contexts, firsts) / np.float32(repeats[:, None])
        scores[row] = welch_ratios(means, units, comparison.splits)
    return scores


def context_shift(
    deviations: Float[np.ndarray, " compared"], users: Int[np.ndarray, " compared"]
) -> Float[np.ndarray, " compared"]:
    """A rare word is ranked by its evidence, and a common one by the size of its shift."""
    return deviations / (1 + users / _AMPLE_USERS)


def welch_ratios(
    points: Float[np.ndarray, "n width"],
    units: Int[np.ndarray, " n"],
    splits: Bool[np.ndarray, "units splits"],
) -> Float[np.ndarray, " splits"]:
    """The squared distance between two groups' means, over the sum of those means' variances.

    With each group's own variance, a small group that is merely more varied does not stand out.
    """
    points = points - points.mean(0)
    squares = np.square(points).sum(1)
    columns = np.column_stack([points, squares, np.ones_like(squares)])
    sums = np.zeros((splits.shape[1], columns.shape[1]), np.float32)
    for start in range(0, len(units), _UNITS_AT_ONCE):
        block = slice(start, start + _UNITS_AT_ONCE)
        sums += splits[units[block]].astype(np.float32).T @ columns[block]

    # The points are centred, so the two groups' sums are opposite, and of one length.
    length = np.einsum("ij,ij->i", sums[:, :-2], sums[:, :-2])
    sizes = np.stack([sums[:, -1], len(units) - sums[:, -1]]).clip(2)
    scatter = np.stack([sums[:, -2], squares.sum() - sums[:, -2]]) - length / sizes
    variance = (scatter / (sizes * (sizes - 1))).sum(0)
    return length * (1 / sizes).sum(0) ** 2 / variance.clip(1e-3 / len(units))


def _contexts(
    running: Int[np.ndarray, " places"],
    places: Int[np.ndarray, " uses"],
    vectors: Float[np.ndarray, "words+1 width"],
) -> Float[np.ndarray, "uses 3*width"]:
    """The two adjacent words, which show grammar, and with equal weight the window's topic."""
    around = running[places + np.r_[-WINDOW:0, 1 : WINDOW + 1][:, None]]
    window = sum(vectors[words] for words in around)
    window = window * np.sqrt(2 / (around >= 0).sum(0).clip(1), dtype=np.float32)[:, None]
    return np.hstack([vectors[around[WINDOW - 1]], vectors[around[WINDOW]], window])


def _whitened(
    corpus: EmbeddedCorpus, counts: Int[np.ndarray, " words"]
) -> Float[np.ndarray, "words+1 width"]:
    """The generic vectors' main components in running text, with a last row of zeros."""
    shares = counts * corpus.known / (counts @ corpus.known)
    centred = (corpus.generic - shares @ corpus.generic) * corpus.known[:, None]
    variances, directions = np.linalg.eigh((centred.T * shares) @ centred)
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])[-_DIMENSIONS:]
    components = centred @ (directions[:, kept] / np.sqrt(variances[kept]))
    return np.pad(components, ((0, 1), (0, 0))).astype(np.float32)
