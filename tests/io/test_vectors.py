import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from gensim.models import KeyedVectors
from hypothesis import given, settings
from hypothesis import strategies as st

from moda_jax import ModaError
from moda_jax.io.vectors import WordVectors, read_vectors, write_vectors

WORDS = [",", "The", "at home", ". . .", "the", "at", "PARIS", "Paris", "Café", "7", "THE", "end"]
VALUES = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)
WANTED = pa.array(["end", "the", "at", ".", "paris", "café", "7", "absent"])
HEADER = b"%d %d\n" % VALUES.shape
GLOVE = "".join(
    f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, VALUES, strict=True)
).encode()


def binary(line_end):
    rows = zip(WORDS, VALUES, strict=True)
    return HEADER + b"".join(
        word.replace(" ", "_").encode() + b" " + row.tobytes() + line_end for word, row in rows
    )


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


FILES = {
    "glove.txt": GLOVE,
    "windows.txt": b"\xef\xbb\xbf" + (HEADER + GLOVE).replace(b"\n", b"\r\n") + b"\r\n",
    "tabs.tsv": GLOVE.replace(b" ", b"\t"),
    "fasttext.vec": HEADER + GLOVE.replace(b"\n", b" \n"),
    "word2vec.bin": binary(b"\n"),
    "packed.w2v": binary(b""),
    "word2vec.bin.gz": gzip.compress(binary(b"\n"), mtime=0),
    "glove.zip": zipped({"glove.txt": GLOVE, "__MACOSX/._glove.txt": b"\0"}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_wanted_words(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    words, values = read_vectors(tmp_path / name, WANTED)
    assert words.to_pylist() == ["the", "at", "paris", "café", "7", "end"]
    np.testing.assert_array_equal(values, VALUES[[4, 5, 6, 8, 9, 11]])


def test_the_first_plain_words_and_words_with_spaces(tmp_path):
    (tmp_path / "glove.txt").write_bytes(GLOVE)
    words, values = read_vectors(tmp_path / "glove.txt", pa.array([". . .", "end"]), first=2)
    assert words.to_pylist() == ["the", ". . .", "at", "end"]
    np.testing.assert_array_equal(values, VALUES[[4, 3, 5, 11]])
    assert read_vectors(tmp_path / "glove.txt", pa.array(["absent"])).values.shape == (0, 5)


def test_one_file_of_an_archive_can_be_named(tmp_path):
    (tmp_path / "all.zip").write_bytes(zipped({"small.txt": b"end 1 2\n", "large.txt": GLOVE}))
    with pytest.raises(ModaError, match="Name one, as in --vectors=.*all.zip.large.txt"):
        read_vectors(tmp_path / "all.zip", WANTED)
    assert read_vectors(tmp_path / "all.zip" / "small.txt", WANTED).values.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "does not start with a vector"),
        (b"text,label\nthe,good\n", "does not start with a vector"),
        (GLOVE.decode().encode("utf-16"), "UTF-8"),
        (GLOVE + b"cut 0.1 0.2", "line 13 is not a word and 5 numbers"),
        (b"a 1 2\nthe 1 x\nb 1 2\n", "line 2 is not a word and 2 numbers"),
        (b"a 1 2\nthe 1 nan\n", "'the' has a missing or huge value"),
        (b"a 1 2\rthe 1 2\r", "line 1 does not end"),
        (b"20 5\n" + GLOVE, "promises 20 words, but it holds 12"),
        (binary(b"\n")[:-9], "promises 12 words, but it holds 11"),
        (binary(b"\n") * 2, "more than the 12 words"),
        (b"x" * (1 << 21), "line 1 does not end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_explained(content, message, tmp_path):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(ModaError, match=message):
        read_vectors(tmp_path / "vectors", WANTED)


@settings(max_examples=300)
@given(st.sampled_from(list(FILES)), st.floats(0, 1), st.integers(0, 30), st.binary(max_size=8))
def test_damage_gives_vectors_or_a_message(tmp_path_factory, name, where, removed, added):
    content, path = FILES[name], tmp_path_factory.getbasetemp() / name
    start = int(where * len(content))
    path.write_bytes(content[:start] + added + content[start + removed :])
    try:
        words, values = read_vectors(path, WANTED, first=3)
    except ModaError:
        return
    assert len(words.unique()) == len(values)
    assert np.isfinite(values).all()


@pytest.mark.parametrize("name", ["out.vec", "out.bin", "out.txt.gz", "out.bin.gz"])
def test_gensim_reads_what_is_written_and_the_reverse(name, tmp_path):
    write_vectors(tmp_path / name, WordVectors(pa.array(WORDS), VALUES))
    theirs = KeyedVectors.load_word2vec_format(str(tmp_path / name), binary=".bin" in name)
    assert theirs.index_to_key == [word.replace(" ", "_") for word in WORDS]
    np.testing.assert_array_equal(theirs.vectors, VALUES)

    theirs.save_word2vec_format(str(tmp_path / name), binary=".bin" in name)
    np.testing.assert_array_equal(read_vectors(tmp_path / name, WANTED).values[-1], VALUES[-1])


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_space_as_a_word_is_passed_over_anywhere(tmp_path, place):
    lines = ["the 1 2 0\n", "end 3 4 0\n"]
    lines.insert(place, "  7 8 9\n")
    (tmp_path / "v.txt").write_text("".join(lines))
    assert read_vectors(tmp_path / "v.txt", WANTED).values.tolist() == [[1, 2, 0], [3, 4, 0]]
