import contextlib
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning
from tests.corpora import WORDS, partly_labelled

TEXTS = ["Good, good and NULL", "not good", "sadly bad :(", "sand", ""]
WEIGHTS = "good,1.5\nbad,-2\nnull,0.25\nnot good,-3\nsad*,-1\n:(,-0.5\n"
DICTIONARY = "%\n1\tposemo (Positive)\n02\tnegemo\n3\tsocial\n%\n"
DICTIONARY += "good\t1\t3\nbad 2\nsad*\t02\nkind\t<of>1/2\t3\n"


def log_odds(lexicon, **options):
    with warnings.catch_warnings(action="ignore", category=ModaWarning):  # Of ties and titles.
        found = moda_jax.predict(lexicon, TEXTS, **options)
    return np.log(found["p_positive"] / found["p_negative"])


@pytest.mark.parametrize(
    "content",
    [
        "word,weight\n" + WEIGHTS,
        "My lexicon\n\nTerm;Score\n" + WEIGHTS.replace(",", ";").replace(".", ",").upper(),
        WEIGHTS.replace(",", "\t"),
        "word,weight,sd,remarks\n" + WEIGHTS.replace("\n", "E+00,0.1,checked\n"),
        "word,positive,negative\ngood,1.5,\nbad,0,2\nnull,.25,0\nnot good,0,3\nsad*,,1\n:(,0,.5\n",
        "word,class,weight\n"
        + WEIGHTS.replace(",-", ";negative;").replace(",", ",positive,").replace(";", ","),
    ],
)
def test_a_text_scores_the_sum_of_its_entries(tmp_path, content):
    (tmp_path / "lexicon.csv").write_text(content)
    assert_allclose(log_odds(tmp_path / "lexicon.csv"), [1.75, -3, -3.5, 0, 0], atol=1e-5)


def test_a_liwc_dictionary_with_wildcards(tmp_path):
    (tmp_path / "liwc.dic").write_bytes(DICTIONARY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert moda_jax.load(tmp_path / "liwc.dic").classes == ("posemo", "negemo", "social")
    found = log_odds(tmp_path / "liwc.dic", classes="posemo:positive,negemo:negative")
    assert_allclose(found, [1, 1, -2, 0, 0], atol=1e-5)
    merged = log_odds(
        tmp_path / "liwc.dic", classes="posemo:positive,social:positive,negemo:negative"
    )
    assert_allclose(merged, [2, 2, -2, 0, 0], atol=1e-5)


def test_numbered_classes_are_not_weights(tmp_path):
    (tmp_path / "lexicon.csv").write_text("word,class\ngood,1\nbad,0\n")
    assert_allclose(
        log_odds(tmp_path / "lexicon.csv", classes="0:negative,1:positive"),
        [1, 1, -1, 0, 0],
        atol=1e-5,
    )


@given(st.integers(0, len(DICTIONARY)), st.integers(0, 9), st.text("%\t\n *(<19a", max_size=4))
def test_any_dictionary_gives_probabilities_or_an_error(tmp_path_factory, start, length, patch):
    path = tmp_path_factory.getbasetemp() / "changed.dic"
    path.write_text(DICTIONARY[:start] + patch + DICTIONARY[start + length :])
    with contextlib.suppress(ModaError), warnings.catch_warnings(action="ignore"):
        assert_allclose(moda_jax.predict(path, TEXTS).filter(regex="^p_").sum(axis=1), 1, atol=1e-5)


def test_a_table_that_is_no_lexicon_is_refused(tmp_path, source):
    moda_jax.save(source, tmp_path / "data.csv")
    with pytest.raises(ModaError, match="not a lexicon"):
        moda_jax.load(tmp_path / "data.csv")


@pytest.mark.parametrize("unit", [0.001, 1000])
def test_bias_tunes_the_threshold_on_any_scale(tmp_path, target, unit):
    rows = [f"{word},{unit * (3 if i >= 20 else -1)}" for i, word in enumerate(WORDS[200:240])]
    (tmp_path / "lexicon.csv").write_text("\n".join(["word,weight", *rows]))
    weights = dict(row.split(",") for row in rows)
    sums = target["text"].map(lambda text: sum(float(weights.get(w, 0)) for w in set(text.split())))
    positive = target["label"] == "positive"
    best = max(((sums > threshold) == positive).mean() for threshold in sums.unique())

    def accuracy(method):
        result = moda_jax.adapt(tmp_path / "lexicon.csv", partly_labelled(target), method=method)
        return (result.predictions["prediction"] == target["label"]).mean()

    assert (
        ((sums > 0) == positive).mean() + 0.05 < best - 0.02 < accuracy("bias") < accuracy("auto")
    )


def test_an_exported_bundle_ranks_texts_as_the_bundle_does(tmp_path, adapted, target):
    moda_jax.save(moda_jax.export(adapted.bundle), tmp_path / "lexicon.csv")
    original, exported = (
        moda_jax.predict(each, target) for each in (adapted.bundle, tmp_path / "lexicon.csv")
    )
    assert original["p_positive"].corr(exported["p_positive"], method="spearman") > 0.95
