import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moda_jax
from moda_jax.text.copies import quoted_words
from moda_jax.text.ragged import Ragged, offsets_of
from tests import corpora

SECRET = "my neighbour Ottokar Blimvist of Yarrowby Close has shingles and will not tell a soul"
CHINESE = "我的邻居住在长安街得了带状疱疹，他不想让任何人知道这件事情的经过"
LEAKS = "otto|blim|yarr|shin|邻居"
COPIES = {
    "cut-off retweets": [SECRET, f"RT @a: {SECRET[:-9]}…", f"RT @abcdefg: {SECRET[:-15]}…"],
    "cut inside the name": [f"so I hear that {SECRET}"[:end] for end in (None, 42, 41)],
    "quotations": [f"{word}: “{SECRET}” {word} indeed" for word in corpora.WORDS[:12]],
    "a short text": [f"{w}Ottokar has shingles{w[::-1]}" for w in ("", " wow ", " no way ")],
    "short retweets alone": [f"{w} RT @a: Ottokar Blimvist has shingles" for w in "xyz"],
    "a script without spaces": [CHINESE, f"RT @a: {CHINESE[:-3]}…", f"RT @ab: {CHINESE[:-6]}…"],
    "with other emoji": [SECRET.replace("of", face) + face * n for n, face in enumerate("😀😡!")],
}


@given(st.lists(st.lists(st.integers(0, 1), max_size=9), max_size=6))
def test_quoted_words_match_a_plain_search(documents):
    expected, earlier = [], set()
    short = {tuple(words) for words in documents if 3 <= len(words) < 6}
    for words in documents:
        spans = [(a, b) for b in range(len(words) + 1) for a in range(b)]
        runs = {(a, b): tuple(words[a:b]) for a, b in spans}
        runs = {span: run for span, run in runs.items() if len(run) == 6 or run in short}
        marks = [
            any(a <= n < b and runs[a, b] in earlier for a, b in runs) for n in range(len(words))
        ]
        expected += [*marks[:-1], any(marks[-2:])] if marks else []
        earlier |= {*runs.values()}
    values = np.array([word for words in documents for word in words], np.int32)
    assert quoted_words(Ragged(values, offsets_of([*map(len, documents)]))).tolist() == expected


def terms_of(bundle):
    return pd.Series(bundle.stored().terms.to_pylist())


def with_texts(table, texts):
    table = table.copy()
    table.loc[table["label"].dropna().index[: len(texts)], "text"] = texts
    return table


@pytest.mark.parametrize("texts", COPIES.values(), ids=list(COPIES))
def test_copies_of_a_text_put_none_of_it_into_a_bundle(source, bundle, target, texts):
    trained = moda_jax.train(with_texts(source[::5], texts))
    adapted = moda_jax.adapt(bundle, with_texts(corpora.partly_labelled(target), texts)).bundle
    for model in (trained, adapted):
        assert not terms_of(model).str.contains(LEAKS).any()


def test_nor_into_word_vectors(source, tmp_path):
    rows, vectors = with_texts(source, COPIES["quotations"]), corpora.random_vectors(tmp_path / "v")
    trained = moda_jax.train(rows, model="average", vectors=vectors)
    for words in (terms_of(trained), moda_jax.embed(rows, vectors).words["word"]):
        assert not words.str.contains(LEAKS).any()


def test_a_word_in_three_texts_of_its_own_stays_beside_a_footer_that_has_it(source):
    rows = with_texts(source[::5], [f"{word} ottokar {word}" for word in corpora.WORDS[:3]])
    rows["text"] += " sent from the telephone of ottokar blimvist the younger"
    assert {"ottokar", "blimvist"} & {*terms_of(moda_jax.train(rows))} == {"ottokar"}


@pytest.mark.parametrize("form", ["#AnnMüller", "#team_ann", "#GoAnn2024", "mullers", "ANNMULLER"])
def test_an_excluded_name_goes_in_every_form(source, bundle, target, form):
    texts = [f"{word} {form} annual {word}" for word in corpora.WORDS[:4]]
    options = {"exclude_terms": ["Ann Müller"]}
    trained = moda_jax.train(with_texts(source[::5], texts), **options)
    table = with_texts(corpora.partly_labelled(target), texts)
    for model in (trained, moda_jax.adapt(bundle, table, **options).bundle):
        terms = terms_of(model)
        assert not terms.str.contains(r"\bann\b|\bannm|goan|m[uü]ll").any()
        assert "annual" in {*terms}
