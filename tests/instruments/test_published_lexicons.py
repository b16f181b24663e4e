"""Lexicons in the layouts that their makers publish. The rows are invented, but for VADER's."""

from importlib.resources import files

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning

pytestmark = pytest.mark.filterwarnings("ignore:Rows that tie")

MASTER = """\
Word,Seq_num,Word Count,Word Proportion,Std Dev,Doc Count,Negative,Positive,Syllables,Source
GRIM,1,4211,1.8e-07,3.1e-06,2009,2009,0,1,12of12inf
GLAD,2,96,4.1e-09,2.0e-07,0,0,2012,1,12of12inf
CLOSED,3,78123,3.3e-06,4.5e-05,0,-2020,0,2,12of12inf
"""


@pytest.fixture
def load(tmp_path):
    def load(name, content, **options):
        (tmp_path / name).write_text(content)
        return moda_jax.load(tmp_path / name, **options)

    return load


def scores(bundle, *texts):
    return bundle.logits(bundle.instrument.read(pa.array(texts)))


def leads(bundle, *texts):
    positive, negative = map([*map(str.lower, bundle.classes)].index, ("positive", "negative"))
    return (
        (
            scores(bundle, *texts)
            @ (np.eye(len(bundle.classes))[positive] - np.eye(len(bundle.classes))[negative])
        )
        .round(4)
        .tolist()
    )


def test_vader_s_own_file():
    with pytest.warns(ModaWarning, match="not one or two words"):
        bundle = moda_jax.load(str(files("vaderSentiment") / "vader_lexicon.txt"))
    words, theirs = ["great", "horrible", "meh", ":("], SentimentIntensityAnalyzer().lexicon
    assert_allclose(leads(bundle, *words), [theirs[word] for word in words], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("master.csv", MASTER),
        ("nrc.txt", "\ngrim\tfear\t1\ngrim\tnegative\t1\ngrim\tpositive\t0\nglad\tpositive\t1\n"),
        ("vad.txt", "term\tvalence\tarousal\tdominance\ngrim\t-1\t0.2\t0\nglad\t1\t0.4\t0\n"),
        ("a.dicx", "DicTerm,positive,negative,value\ngrim,,X,\ngla*,X,,\nclosed,,,X\n"),
        ("b.dicx", "Entry,Positive,Negative\ngrim,,1\nglad,1,\n"),
        ("r.csv", "X,word,value\n1,grim,-1\n2,glad,1\n"),
        ("terms.csv", "grim,-1\nterm,0\nglad,1\n"),
        ("signs.csv", "word,positive,negative\ngrim,0,-1\nglad,1,0\n"),
        ("pmi.csv", "word,class,weight\ngrim,negative,1\nglad,positive,1\nx,positive,-1\n"),
        ("plain.csv", "grim,negative\nglad,positive\nsad,negative\n"),
    ],
)
def test_published_layouts(load, name, content):
    assert leads(load(name, content), "grim", "glad", "closed") == [-1, 1, 0]


@pytest.mark.parametrize("header", ["", "Word\tValence\tArousal\tDominance\n"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (1, 9)])
def test_a_scale_with_no_negative_rating_is_centred(load, header, low, high):
    with pytest.warns(ModaWarning, match=f"{(low + high) / 2:g} is taken as neutral"):
        bundle = load("vad.txt", f"{header}grim\t{low}\t0.5\t0.5\nglad\t{high}\t0.5\t0.5\n")
    assert leads(bundle, "grim", "glad", "x") == [(low - high) / 2, (high - low) / 2, 0]


def test_other_weights_of_one_sign_may_be_a_scale_or_one_class(load):
    with pytest.raises(ModaError, match="header word,valence.*column `class`"):
        load("t.csv", "word,score\ngrim,0.1\nglad,0.9\n")
    assert np.sign(leads(load("t.csv", "word,weight\ngrim,-1\n"), "grim", "x")).tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("X", [1, 2, 3]),
        ("i", [4, 5, 6]),
        ("added", [2009, 2020, 2009]),
        ("freq", [3, 0, 9]),
        ("hits", [512, 7, 90]),
    ],
)
def test_row_numbers_counts_and_years_are_never_classes(load, name, cells):
    rows = map("{},{}".format, cells, ["grim,0,1", "glad,1,0", "sad,0,2"])
    with pytest.warns(ModaWarning, match=f"no classes: '{name}'"):
        bundle = load("t.csv", "\n".join([f"{name},word,positive,negative", *rows]))
    assert bundle.classes == ("positive", "negative")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("migration.txt", "; From a codebook, 2020\n\nterm\nvisa*\nborder wall\n"),
        ("migration.txt", "term, visa*, border wall"),
        ("migration.csv", "Keywords\nterm\nvisa*\nborder wall\n"),
        ("t.csv", "word,class\nterm,migration\nvisa*,migration\nborder wall,migration\n"),
        ("migration.csv", ",word\n0,term\n1,visa*\n2,border wall\n"),
        ("t.csv", "word,migration\nterm,1\nvisa*,1\nborder wall,1\n"),
        ("t.dic", "%\n1 migration\n%\nterm 1\nvisa* 1\nborder wall 1\n"),
    ],
)
def test_keywords_of_one_class(load, name, content):
    found = moda_jax.predict(load(name, content), ["a term", "Visas!", "a border wall", "a wall"])
    assert found["prediction"].tolist() == ["migration"] * 3 + ["other"]


def test_a_list_of_texts_is_no_list_of_keywords(load):
    with pytest.raises(ModaError, match="no lexicon"):
        load("t.csv", "text\n" + "what a fine day\n" * 9)


WEIGHTS = {"a": 1, "a*": 2, "ab*": -4, "abc": 8, "b": -16, "a b": 32, "b a": -64, "b b": 128}


def by_hand(words):
    found, words = set(), [*words]
    while words:
        word = words.pop(0)
        stems = [word[:end] + "*" for end in range(len(word), 0, -1)]
        if words and f"{word} {words[0]}" in WEIGHTS:
            word += f" {words.pop(0)}"
        found.add(next((each for each in (word, *stems) if each in WEIGHTS), None))
    return sum(WEIGHTS.get(each, 0) for each in found)


@pytest.fixture(scope="module")
def overlapping(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlapping")
    (folder / "t.csv").write_text("\n".join(f"{word},{w}" for word, w in WEIGHTS.items()))
    moda_jax.save(moda_jax.export(folder / "t.csv"), folder / "exported.csv")
    return [moda_jax.load(folder / name) for name in ("t.csv", "exported.csv")]


@given(st.lists(st.lists(st.sampled_from(["a", "b", "ax", "abx", "abc", "c"])), min_size=1))
def test_a_word_counts_in_its_longest_entry_also_after_an_export(overlapping, texts):
    for bundle in overlapping:
        assert leads(bundle, *map(" ".join, texts)) == [*map(by_hand, texts)]


def test_words_that_a_consumer_adds_hide_no_stem(overlapping):
    texts = [f"abx new {word}" for word in ("one", "two", "three", "four")]
    before = overlapping[0].instrument
    after, usable = before.specialised(pa.array(texts), ())
    assert {*after.lexicon().terms.take(usable).to_pylist()} == {"ab*", "new"}
    assert_allclose(*(each.read(pa.array(texts)).scores for each in (before, after)))


def test_ties_are_counted(overlapping):
    with pytest.warns(ModaWarning, match="finds no word: 2"):
        moda_jax.predict(overlapping[0], ["a", "c", ""])


@pytest.mark.parametrize(
    ("content", "cause"),
    [("awful -3\ngood 3\n", "spaces between"), ("a,0.1,0.2,0.7\nb,0.8,0.1,0.1\n", "not a lexicon")],
)
def test_what_could_be_misread_is_refused(load, content, cause):
    with pytest.raises(ModaError, match=cause):
        load("t.txt", content)


def test_a_class_may_have_a_bookkeeper_s_name(load):
    assert load("t.csv", "word,no,number\na,1,0\nb,0,1\n").classes == ("no", "number")
