"""Vectors from a domain's own text, in one space with the generic ones (Sarma et al. 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

import jax
import numpy as np

from moda_jax.shapes import Bool, Float, Int
from moda_jax.solvers.kcca import LANDMARKS, RIDGE, Kcca, Kernel, Projection, fit_kcca
from moda_jax.solvers.lsa import lsa
from moda_jax.solvers.rotation import fit_rotation
from moda_jax.sparse import SparseMatrix, padded_size
from moda_jax.text.copies import quoted_words
from moda_jax.text.ragged import Ragged
from moda_jax.text.selection import MIN_DOCUMENTS
from moda_jax.training.vectors.corpus import word_counts

if TYPE_CHECKING:
    Vectors = Float[np.ndarray, "words width"]

Alignment = Literal["rotation", "kcca"]

# At full rank, the vectors' inner products would say exactly which words share a document.
_DOCUMENTS_PER_DIMENSION = 4


class Blend(NamedTuple):
    alignment: Alignment
    alpha: float
    beta: float


BLENDS = {"best": Blend("rotation", 1.0, 0.5), "paper": Blend("kcca", 0.5, 0.5)}


class Aligned(NamedTuple):
    """The adapted vectors are `alpha * generic + beta * domain`. A side a word lacks is zero."""

    generic: Vectors
    domain: Vectors


def domain_vectors(
    documents: Ragged,
    generic: Vectors,
    known: Bool[np.ndarray, " words"],
    *,
    alignment: Alignment,
    seed: int,
    kernel: Kernel = "gaussian",
    ridge: float = RIDGE,
    landmarks: int = LANDMARKS,
) -> Aligned:
    """Learn vectors from the documents by LSA, and align them with the generic ones.

    `"rotation"` turns them into the generic space, which stays as it is. `"kcca"` projects both
    sides into a new space, unless there are no more shared words than dimensions: that would
    flatten the generic side, so they are rotated. Both sides get the generic vectors' usual length.

    Args:
        documents: One copy of each text, as word numbers, which are rows of `generic`. Only words
            that `MIN_DOCUMENTS` of them hold outside quotations get a domain vector.
        known: The rows of `generic` that hold a vector.
        kernel, ridge, landmarks: As in `fit_kcca`.
    """
    width = generic.shape[1]
    generic = np.where(known[:, None], generic, 0).astype(np.float32, copy=False)
    learned, specific = _lsa_vectors(documents, len(generic), width, seed)
    domain = np.zeros_like(generic)
    if not len(learned):
        return Aligned(generic, domain)

    shared = known[learned]
    anchors = generic[learned[shared]]
    length = _typical_length(anchors) or _typical_length(generic[known]) or 1.0
    if alignment == "kcca" and len(anchors) > width:
        options = {"kernel": kernel, "ridge": ridge, "landmarks": landmarks}
        fit = padded_kcca(anchors, specific[shared], seed, **options)
        generic[known] = project(fit.first, generic[known])
        generic *= length / (_typical_length(generic[learned[shared]]) or length)
        specific = project(fit.second, specific)
    else:
        targets = generic[learned] - shared[:, None] * anchors.sum(0) / max(len(anchors), 1)
        specific = specific @ np.asarray(fit_rotation(_padded(specific), _padded(targets)))
    domain[learned] = specific * (length / (_typical_length(specific) or length))
    return Aligned(generic, domain)


def padded_kcca(
    first: Vectors,
    second: Vectors,
    seed: int,
    *,
    kernel: Kernel = "gaussian",
    ridge: float = RIDGE,
    landmarks: int = LANDMARKS,
) -> Kcca:
    """KCCA at the first view's width. Vocabularies of like size share a compilation."""
    slots = np.arange(padded_size(len(first)))
    rows = slots % len(first)
    return fit_kcca(
        jax.random.key(seed),
        first[rows],
        second[rows],
        first.shape[1],
        kernel=kernel,
        ridge=ridge,
        landmarks=landmarks,
        mask=slots == rows,
    )


def project(projection: Projection, vectors: Vectors) -> Vectors:
    return np.asarray(projection(_padded(vectors)))[: len(vectors)]


def _lsa_vectors(
    documents: Ragged, words: int, width: int, seed: int
) -> tuple[Int[np.ndarray, " learned"], Float[np.ndarray, "learned width"]]:
    """The words that are common enough, and their vectors. Columns beyond the rank are zero."""
    counts = word_counts(documents, words)
    frequencies = np.bincount(counts.indices, minlength=words)
    original = word_counts(documents.keep(~quoted_words(documents)), words)
    learned = np.flatnonzero(np.bincount(original.indices, minlength=words) >= MIN_DOCUMENTS)
    weights = counts[:, learned]
    rows = int(np.count_nonzero(np.diff(weights.indptr)))
    rank = min(width, len(learned), rows // _DOCUMENTS_PER_DIMENSION)
    if not rank:
        return learned[:0], np.zeros((0, width), np.float32)

    rarity = 1 + np.log(rows / frequencies[learned])
    weights.data = (1 + np.log(weights.data)) * rarity[weights.indices]
    weights.data /= np.repeat(np.sqrt(weights.power(2).sum(1)), np.diff(weights.indptr))
    shape = padded_size(len(weights.indptr) - 1), padded_size(len(learned))
    found = lsa(jax.random.key(seed), SparseMatrix.from_scipy(weights, shape), min(width, shape[1]))
    directions, values = map(np.asarray, found)
    vectors = directions[: len(learned), :rank] * values[:rank]
    # Left as they are, the lengths follow frequency, and a few common words drown the rest.
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-4)
    return learned, np.pad(vectors, ((0, 0), (0, width - rank)))


def _padded(vectors: Vectors) -> Vectors:
    return np.pad(vectors, ((0, padded_size(len(vectors)) - len(vectors)), (0, 0)))


def _typical_length(vectors: Vectors) -> float:
    return float(np.sqrt(np.square(vectors).sum() / max(len(vectors), 1)))
