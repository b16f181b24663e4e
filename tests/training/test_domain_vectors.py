import numpy as np
import pytest

from moda_jax.text.ragged import Ragged, offsets_of
from moda_jax.training.vectors.domain import domain_vectors

GENERIC = np.random.default_rng(0).normal(size=(60, 12)).astype(np.float32)
KNOWN = np.arange(60) % 20 != 0
both_alignments = pytest.mark.parametrize("alignment", ["rotation", "kcca"])


def ragged(documents):
    values = np.array([word for document in documents for word in document], np.int32)
    return Ragged(values, offsets_of([len(document) for document in documents]))


def two_topics(count=200):
    rng = np.random.default_rng(0)
    return [20 * (row % 2) + rng.integers(0, 20, 8) for row in range(count)]


@both_alignments
def test_words_of_one_topic_end_up_together(alignment):
    # Word 41 is in two documents, and word 42 in three.
    documents = [*two_topics(), [41, 3], [2, 1, 41, 41], [42, 1], [42, 2], [42, 3]]
    generic, domain = domain_vectors(ragged(documents), GENERIC, KNOWN, alignment=alignment, seed=0)
    assert generic.dtype == domain.dtype == np.float32
    assert np.flatnonzero(domain.any(1)).tolist() == [*range(40), 42]
    np.testing.assert_array_equal(generic.any(1), KNOWN)
    if alignment == "rotation":
        np.testing.assert_array_equal(generic[KNOWN], GENERIC[KNOWN])

    lengths = [np.linalg.norm(side[1:20], axis=1).mean() for side in (generic, domain)]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.2)
    similarity = domain[:40] @ domain[:40].T
    assert similarity[0, 1:20].mean() > similarity[0, 20:].mean() + 1
    assert (generic[1:20] * domain[1:20]).sum(1).mean() > 1


def test_the_rank_stays_below_the_number_of_documents():
    found = domain_vectors(ragged(two_topics(20)), GENERIC, KNOWN, alignment="rotation", seed=0)
    assert np.linalg.matrix_rank(found.domain, tol=1e-3) == 5


@both_alignments
@pytest.mark.parametrize(
    ("documents", "known", "learned"),
    [
        ([], KNOWN, 0),
        ([[], [1, 2]], KNOWN, 0),
        ([[1, 2, word] for word in range(3, 30)], KNOWN, 2),
        (two_topics(), np.zeros(60, bool), 40),
    ],
)
def test_tiny_and_rank_deficient_corpora(alignment, documents, known, learned):
    found = domain_vectors(ragged(documents), GENERIC, known, alignment=alignment, seed=0)
    assert np.isfinite(found).all()
    assert found.domain.any(1).sum() == learned
    np.testing.assert_array_equal(found.generic.any(1), known)
