"""Whatever a parser is given, it gives a result or a `ModaError`, and what is valid it reads."""

import gzip
import re
import warnings
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import moda_jax
from moda_jax import ModaError
from moda_jax.errors import ModaWarning
from moda_jax.study.names import class_mapping
from moda_jax.study.prior import read_prior

NUMBERS = [
    "0",
    "1",
    "02",
    "-1",
    ".5",
    "1e9",
    "1e-999",
    "9" * 50,
    "9" * 400,
    "50%",
    "NA",
    "inf",
    "٣",
]
WORDS = ["good", "Good", "not good", "sad*", "*", ":)", "é", "'=a", "", " ", "\0", '"', "\x85"]
NAMES = ["word", "weight", "class", "score", "label", "a", "A", "b", "", "1"]
LEXICONS = {
    "a.dic": "%\n1\tposemo (Positive)\n02\tnegemo\n%\ngood\t1\nsad*\t02\nkind\t<of>1/2\t2\n",
    "a.csv": "word,weight\ngood,1.5\nsad*,-1\n",
    "a.tsv": "good\t1\nbad\t-2\n",
    "a.json": '[{"word": "good", "a": 1, "b": 0}, {"word": "bad", "a": 0, "b": 2}]',
    "a.jsonl": '{"word": "good", "class": "a"}\n{"word": "bad", "class": "b"}\n',
}
WEIGHTS_OF_GOOD = {
    "a.dic": [1, 0],
    "a.csv": [-0.75, 0.75],
    "a.tsv": [-0.5, 0.5],
    "a.json": [1, 0],
    "a.jsonl": [1, 0],
}


def strung(pieces, most):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def check_lexicon(path, content):
    """The bundle, or `None` if the file is refused."""
    path.write_bytes(content)
    with suppress(ModaError), warnings.catch_warnings(action="ignore", category=ModaWarning):
        check_bundle(bundle := moda_jax.load(path))
        return bundle


def weights_of(bundle, word):
    lexicon = bundle.instrument.lexicon()
    return lexicon.scores[lexicon.terms.to_pylist().index(word), 0].tolist()


def check_bundle(bundle):
    with warnings.catch_warnings(action="ignore", category=ModaWarning):
        (scored,) = moda_jax.predict_batches(bundle, ["not good sadly", ""])
    assert_allclose(np.sum([scored[f"p_{name}"] for name in bundle.classes], 0), 1, atol=1e-5)


@settings(max_examples=120)
@given(
    st.sampled_from(list(LEXICONS)),
    st.integers(0, 70),
    st.integers(0, 9),
    strung([*NUMBERS, *WORDS, *"%\t\n\r,;(<>/{}[]:"], 3).map(str.encode) | st.binary(max_size=4),
)
@example("a.json", 23, 1, b"9" * 5000)
@example("a.jsonl", 26, 3, b"9" * 5000)
@example("a.csv", 17, 3, b"9" * 50)
def test_a_lexicon_with_any_change(tmp_path_factory, name, start, length, patch):
    content = LEXICONS[name].encode()
    changed = content[:start] + patch + content[start + length :]
    check_lexicon(tmp_path_factory.getbasetemp() / name, changed)
    # The same change within the word "good" only renames that entry.
    word = "go" + re.sub("[^a-z]", "", patch.decode("latin-1")) + "od"
    renamed = check_lexicon(
        tmp_path_factory.getbasetemp() / name, content.replace(b"good", word.encode())
    )
    assert weights_of(renamed, word) == WEIGHTS_OF_GOOD[name]


@settings(max_examples=80)
@given(
    st.lists(st.sampled_from(NAMES), max_size=3),
    st.lists(st.lists(st.sampled_from(NUMBERS + WORDS), min_size=4, max_size=4), max_size=3),
)
@example(["a", "b"], [["1", "-1", "", ""]])
@example(["weight"], [["50%", "", "", ""]])
def test_any_table_as_a_lexicon(tmp_path_factory, names, rows):
    lines = [["word", *names], *(["good", *row[: len(names)]] for row in rows)]
    content = "\n".join(map(",".join, lines)).encode()
    bundle = check_lexicon(tmp_path_factory.getbasetemp() / "table.csv", content)
    plain = {"1": 1, "02": 2, "-1": -1, ".5": 0.5, "50%": 0.5}
    values = [plain.get(cell) for row in rows for cell in row[: len(names)]]
    if len(rows) == 1 and None not in values and names in (["a", "b"], ["weight"]):
        expected = values if len(names) == 2 else [-values[0] / 2, values[0] / 2]
        assert weights_of(bundle, "good") == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.dic", b"%\n1 a\n2 b\n%\nx" + b" <" * 100_000, "over 1,000 characters"),
        ("a.dic", b"%\n" + b"0" * 200_000 + b"\n%\n", "over 1,000 characters"),
        ("a.dic", b"%\n" + b"1 a\n" * 501 + b"%\n", "501 classes"),
        ("a.dic", b"%\n1 a\n01 b\n%\nx 1", "two categories have the number 1"),
        ("a.dic.gz", gzip.compress(LEXICONS["a.dic"].encode(), mtime=0)[:-12], "Cannot read"),
        ("a.csv", b"word,weight\n" + b"x" * 2000 + b",1\n", "over 1,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lexicon_out_of_all_bounds_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModaError, match=message):
        moda_jax.load(tmp_path / name)


CLASSES = ["a", "b:c", "d, e"]
VALUES = strung([*NUMBERS, *WORDS, "a", "\udcff", ":", ","], 2)
PAIRS = st.dictionaries(st.sampled_from([*CLASSES, "A", "x", ""]), VALUES, max_size=3)
FLAGS = PAIRS | PAIRS.map(lambda pairs: ",".join(map(":".join, pairs.items()))) | st.text()


@settings(max_examples=120)
@given(FLAGS)
@example("a:\udcff,b:c:1")
@example(f"a:{'9' * 400},b:c:-{'9' * 400},d, e:1")
def test_any_prior(prior):
    with suppress(ModaError):
        shares = read_prior(prior, CLASSES)
        assert shares.min() > 0
        assert shares.sum() == pytest.approx(1)


@given(
    st.lists(st.integers(1, 99), min_size=3, max_size=3), st.permutations(range(3)), st.booleans()
)
def test_any_valid_prior_is_read(counts, order, in_percent):
    shares = np.divide(counts, sum(counts))
    cells = [f"{100 * share:.4f}%" if in_percent else f"{share:.6f}" for share in shares]
    typed = " , ".join(f"{CLASSES[number].upper()}: {cells[number]}" for number in order)
    assert_allclose(read_prior(typed, CLASSES), shares, atol=1e-5)


@given(st.lists(st.from_regex(r"\Ax[a-zé]{1,5}\Z"), min_size=3, max_size=3, unique=True))
def test_any_distinct_new_names_are_taken(three_classes, names):
    typed = ",".join(map(":".join, zip(CLASSES, names, strict=True)))
    assert moda_jax.load(three_classes, classes=typed).classes == tuple(names)


@pytest.fixture(scope="module")
def three_classes(tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "three.tsv"
    path.write_text("\t".join(["word", *CLASSES]) + "\ngood\t1\t2\t3\n")
    return path


@given(FLAGS)
@example("a:\udcff")
def test_any_new_names_for_classes(three_classes, classes):
    with suppress(ModaError):
        check_bundle(moda_jax.load(three_classes, classes=classes))


@pytest.mark.parametrize("piece", ["x,", "x:"])
def test_a_very_long_flag_is_refused(piece):
    with pytest.raises(ModaError):
        class_mapping(piece * 200_000, CLASSES, "prior")
