import html

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moda_jax
from moda_jax.text.entities import unescaped
from moda_jax.text.selection import with_variants, without_terms
from tests.corpora import WORDS


@given(st.text("a<>&'\" é#3"), st.integers(1, 2))
def test_escaping_is_undone(text, times):
    escaped = html.escape(text).encode("ascii", "xmlcharrefreplace").decode()
    escaped = html.escape(escaped) if times == 2 else escaped
    assert unescaped(pa.array([escaped])).to_pylist() == [text]


def test_what_is_no_entity_stays():
    texts = ["R&D; a&notes;", "x.org?a=1&copy=2", "&#;"]
    assert unescaped(pa.array(texts)).to_pylist() == texts


@pytest.mark.parametrize("name", ["bundle", "frozen", "sentiment"])
def test_every_spelling_has_the_same_score(name, request):
    model = name if name == "sentiment" else request.getfixturevalue(name)
    texts = [f"{WORDS[200]} don{mark}t {WORDS[230]}" for mark in ("'", "&#39;", "&amp;#x27;")]
    found = moda_jax.predict(model, texts)["p_positive"]
    assert found.tolist() == pytest.approx([found[0]] * 3, abs=1e-5 if name == "frozen" else 0)


def test_an_entity_hides_no_excluded_word():
    texts = pa.array(["#TeamM&uuml;ller and M&uuml;ller"])
    assert without_terms(texts, with_variants(["Müller"], texts)).to_pylist() == ["# and "]
