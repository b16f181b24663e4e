import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moda_jax.text.copies import copy_groups, text_keys
from moda_jax.text.tokens import concatenate, tokenize


def words(text, tokenizer="unicode"):
    return " ".join(tokenize(pa.array([text]), tokenizer).to_lists()[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Not good, and it isn’t cheap!", "not good and it is not cheap !"),
        ("it is n't (really)", "it is not really"),
        ("यह फ़िल्म अच्छी नहीं है।", "यह फ़िल्म अच्छी नहीं है"),
        ("فِيلْمٌ رَائِعٌ، می‌خواهم", "فِيلْمٌ رَائِعٌ می‌خواهم"),
        ("ОЧЕНЬ «хорошо»", "очень хорошо"),
        ("cafe\u0301 caf\u00e9 \ufb01lm", "café café film"),
        ("l'homme\u00a0est—là", "l homme est là"),
        ("love❤️it :) soft\u00adware", "love ❤ it :) software"),
        ("can´t don`t ΟΔΟΣ οδος", "ca not do not οδοσ οδοσ"),
        ("5 stars in 2019", "5 stars in 2019"),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize("tokenizer", ["unicode", "paper"])
@pytest.mark.parametrize(
    "identifier",
    [
        *("https://example.org/jane?x=1", "WWW.Example.xyz", "(example.com)", "bit.ly/abc"),
        *("jane.doe+x@example.org", "<josé@correo.es>", "@jane_doe:", ".@Jane", "＠jane", "u/jane"),
        *("janedoe.me", "555-123-4567", "10.20.30.40", "ftp://host/file"),
    ],
)
def test_identifiers_leave_nothing(identifier, tokenizer):
    assert words(f"write {identifier} today", tokenizer) == "write today"


def test_the_papers_cleaning():
    text = "The End-to-end model isn't in 3D 😀 but 2019, NOT really; it's $ok"
    assert words(text, "paper") == "endtoend model isnt really ok"


@given(
    st.lists(st.text(max_size=30), min_size=1, max_size=6), st.sampled_from(["unicode", "paper"])
)
def test_a_text_has_the_same_words_alone_as_in_a_batch(texts, tokenizer):
    together = tokenize(pa.array(["pad", *texts])[1:], tokenizer).to_lists()
    assert together == concatenate([tokenize(pa.array([t]), tokenizer) for t in texts]).to_lists()
    assert all(word and not {*word} & {*" \n*@"} for each in together for word in each)


def test_copies_share_a_group():
    texts = ["Good film. http://a.b/1", "RT @x: good  FILM! 😀", "good book", "", " ", "😀"]
    assert copy_groups(text_keys(tokenize(pa.array(texts), "unicode"))).tolist() == [
        0,
        0,
        1,
        2,
        2,
        3,
    ]
