from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from moda_jax.text.features import TextRules, learn_featuriser
from moda_jax.text.tokens import tokenize
from moda_jax.text.vocabulary import Vocabulary

RULES = TextRules("unicode", "tfidf", pairs=True, stem_lengths=(4, 5), max_terms=10**6)
TEXTS = st.lists(
    st.lists(st.sampled_from(["a", "b", "good", "goods", "goodness", "x"]), max_size=8).map(
        " ".join
    ),
    max_size=25,
)


def terms_of(text):
    words = text.split()
    stems = [word[:n] + "*" for word in words for n in (4, 5) if len(word) >= n]
    return [*words, *stems, *map(" ".join, pairwise(words))]


def tokens_of(texts):
    return tokenize(pa.array(texts, pa.string()), "unicode")


def learned_terms(texts, excluded=()):
    return set(learn_featuriser(tokens_of(texts), RULES, excluded)[0].vocabulary.terms.to_pylist())


@given(TEXTS)
def test_counts_match_a_plain_count(texts):
    terms = ["a", "a b", "b b", "x a", "good*", "goodn*", "goods"]
    counts = Vocabulary(pa.array(terms)).count(tokens_of(texts))
    assert counts.toarray().tolist() == [[terms_of(text).count(t) for t in terms] for text in texts]


@given(TEXTS)
def test_terms_are_those_of_three_distinct_documents_unless_they_are_quoted(texts):
    def common(texts):
        distinct = {tuple(sorted(text.split())): text for text in reversed(texts)}.values()
        frequencies = Counter(term for text in distinct for term in set(terms_of(text)))
        return {term for term, count in frequencies.items() if count >= 3}

    assert learned_terms(texts) <= common(texts)
    # With a word of its own in every run, no text quotes another.
    own = [" ".join(f"{w} {w} z{n}" for w in text.split()) for n, text in enumerate(texts)]
    assert learned_terms(own) == common(own)


def test_counts_hold_across_blocks(source):
    texts = source["text"].tolist() * 30
    terms = [*learned_terms(texts), *(f"unused{i}" for i in range(300_000))]
    expected = CountVectorizer(analyzer=terms_of, vocabulary=terms).transform(texts)
    assert not (Vocabulary(pa.array(terms)).count(tokens_of(texts)) != expected).nnz


def test_weights_are_sublinear_tfidf_over_the_root_of_the_length(source):
    rules = TextRules("unicode", "tfidf", pairs=False, stem_lengths=(), max_terms=50)
    featuriser, features = learn_featuriser(tokens_of(source["text"].tolist()), rules)
    peer = TfidfVectorizer(
        vocabulary=featuriser.vocabulary.terms.to_pylist(), sublinear_tf=True, norm=None
    )
    lengths = source["text"].str.split().str.len().to_numpy()[:, None]
    expected = peer.fit_transform(source["text"]).toarray() / np.sqrt(lengths + 1) / 7
    assert expected.shape[1] == 50
    assert_allclose(features.toarray(), expected, rtol=1e-5)


def test_excluded_words_take_their_stems_and_pairs():
    texts = [f"dear smithson in new york {letter}" for letter in "abc"]
    assert learned_terms(texts, ["SMITHSON", "New York"]) == {*("dear", "dear*", "in")}


def test_long_numbers_are_no_terms():
    assert learned_terms([f"at 221b 555 4567 {letter} 1999" for letter in "abc"]) == {
        "at",
        "1999",
        "1999*",
    }
