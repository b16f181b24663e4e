"""Files of word vectors: GloVe's text, word2vec's text and binary, and fastText's `.vec`."""

from __future__ import annotations

import codecs
import gzip
import io
import lzma
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed
from moda_jax.io.files import PathLike, format_of, is_gzip
from moda_jax.io.outputs import output_file
from moda_jax.io.tables.writing import open_bytes
from moda_jax.shapes import Float

# No word with its vector is longer, so a file of another kind cannot fill the memory.
_LONGEST_ENTRY = 1 << 20
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,5})\s*")
_NUMBER = re.compile(rb"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_PRINTABLE = re.compile(rb"[ -~\t\r\n]*")
# Squares of larger values overflow. No vector has one, but bytes misread as floats do.
_LARGEST_VALUE = 1e6
_READ_ERRORS = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


class WordVectors(NamedTuple):
    """Distinct words, and a row of `values` for each."""

    words: pa.Array
    values: Float[np.ndarray, "words width"]


Entry = tuple[str, np.ndarray]
Filter = Callable[[str], bool]


def read_vectors(path: PathLike, wanted: pa.Array, first: int = 0) -> WordVectors:
    """Stream a file, and keep the wanted words and its first `first` words of letters alone.

    Words come back in lower case and in the file's order. Of several casings, the lower-case one
    gives the vector, or else the first. The contents tell the format. The file may be gzipped or
    zipped, and `all.zip/one.txt` names one file of several.
    """
    needed = set(wanted.drop_null().to_pylist())
    # A line is only split in full if its start is of use.
    starts = {word.partition(" ")[0] for word in needed}
    kept: dict[str, np.ndarray] = {}
    in_lower_case: set[str] = set()
    room = first

    def may_be_kept(start: str) -> bool:
        key = _key(start)
        return key in starts or key in kept or (room > 0 and key.isalpha())

    try:
        with io.BufferedReader(_opened(Path(path)), _LONGEST_ENTRY) as file:
            width, entries = _entries(file, may_be_kept)
            for word, vector in entries:
                key = _key(word)
                if key not in kept and room > 0 and key.isalpha():
                    room -= 1
                elif key in in_lower_case or (word != key if key in kept else key not in needed):
                    continue
                if not (np.abs(vector) <= _LARGEST_VALUE).all():
                    raise ValueError(f"the vector of {listed([word])} has a missing or huge value")
                kept[key] = vector.astype(np.float32)
                if word == key:
                    in_lower_case.add(key)
    except ModaError:
        raise
    except _READ_ERRORS as error:
        raise ModaError(
            f"Cannot read vectors from {path}: {error}. Give --vectors a whole GloVe, word2vec or "
            "fastText .vec file in UTF-8: each word, then its numbers, with spaces between."
        ) from error
    values = np.array(list(kept.values()), np.float32).reshape(len(kept), width)
    return WordVectors(pa.array(kept, pa.string()), values)


def write_vectors(path: PathLike, vectors: WordVectors) -> None:
    """Write word2vec's format: binary if the name ends in `.bin`, else text. It may add `.gz`."""
    check_vectors_name(path)
    encode = bytes if format_of(path) == ".bin" else _as_text
    # Other readers end a word at its first space.
    words = pc.replace_substring_regex(vectors.words, r"\s", "_").to_pylist()
    with output_file(Path(path)) as staged, open_bytes(staged) as file:
        file.write(b"%d %d\n" % vectors.values.shape)
        for word, row in zip(words, vectors.values, strict=True):
            file.write(b"%s %s\n" % (word.encode(), encode(row.astype("<f4"))))


def check_vectors_name(path: PathLike) -> None:
    if format_of(path) not in (".vec", ".txt", ".bin"):
        raise ModaError(
            f"Cannot tell the format of {path} from its extension. Use .vec or .txt for "
            "word2vec's text, or .bin for its binary; each may add .gz."
        )


def _as_text(vector: Float[np.ndarray, " width"]) -> bytes:
    return " ".join(pa.array(vector).cast(pa.string()).to_pylist()).encode()


def _key(word: str) -> str:
    """A word as the tokenizer would spell it."""
    if word.isascii():
        return word.lower()
    lower = unicodedata.normalize("NFKC", word).lower()
    return lower.replace("\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}")


def _opened(path: Path) -> Any:
    archives = (each for each in (path, *path.parents) if each.suffix.lower() == ".zip")
    if (archive := next(filter(os.path.isfile, archives), None)) is None:
        if not os.path.isfile(path):  # noqa: PTH113 - It never raises.
            raise ModaError(f"There is no file {str(path)[:200]!r}. Check the path in --vectors.")
        return (gzip.open if is_gzip(path) else open)(path, "rb")
    with zipfile.ZipFile(archive) as zipped:  # A member that is open outlives it.
        names = [n for n in zipped.namelist() if not re.search(r"/$|(?:^|/)(?:\.|__MACOSX/)", n)]
        if len(chosen := [name for name in names if path in (archive, archive / name)]) == 1:
            return zipped.open(chosen[0])
    example = archive / (names or ["NAME"])[-1]
    raise ModaError(f"{archive} holds {listed(names)}. Name one, as in --vectors={example}.")


def _entries(file: io.BufferedReader, may_be_kept: Filter) -> tuple[int, Iterator[Entry]]:
    """The width of the vectors, and the entries that pass the filter."""
    lines = _lines(file)
    number, top = next(lines, (0, b""))
    top = top.removeprefix(codecs.BOM_UTF8)
    if header := _HEADER.fullmatch(top):
        count, width = map(int, header.groups())
    else:
        fields = re.split(rb"\s+", top.rstrip())  # The first may be empty, if the word is a space.
        count, width = None, len(list(takewhile(_NUMBER.fullmatch, fields[:0:-1])))
        lines = chain([(number, top)], lines)
    if not width:
        raise ValueError("it does not start with a vector, or with its counts of rows and columns")
    # The bytes of floats are next to never all printable, and numbers in text always are.
    after_word = b"".join(file.peek(_LONGEST_ENTRY).split(None, 1)[1:])
    first_line = after_word.partition(b"\n")[0]
    is_text = _PRINTABLE.fullmatch(first_line) and len(first_line) >= 2 * width - 1
    if count is None or is_text or _PRINTABLE.fullmatch(after_word[: 4 * width]):
        return width, _text_entries(lines, count, width, may_be_kept)
    return width, _binary_entries(file, count, width, may_be_kept)


def _lines(file: io.BufferedReader) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(partial(file.readline, _LONGEST_ENTRY), b""), 1):
        if len(line) == _LONGEST_ENTRY or line.find(b"\r", 0, -3) > 0:
            raise ValueError(f"line {number:,} does not end with a line feed")
        if not line.isspace():
            yield number, line


def _text_entries(
    lines: Iterator[tuple[int, bytes]], count: int | None, width: int, may_be_kept: Filter
) -> Iterator[Entry]:
    found, last = 0, None
    for last in lines:
        found += 1
        if last[1][:1].isspace() and len(last[1].split()) == width:
            last = None  # Its word is a space, which no text has as a word.
        elif may_be_kept(_decoded(last[1].split(None, 1)[0])):
            yield _parsed(*last, width)
    if last:
        _parsed(*last, width)  # A download that stopped early ends in the middle of a line.
    if count not in (None, found):
        raise ValueError(f"its first line promises {count:,} words, but it holds {found:,}")


def _parsed(number: int, line: bytes, width: int) -> Entry:
    word, *numbers = line.rsplit(None, width)  # From the right, since a word may hold spaces.
    try:
        return _decoded(word.strip()), np.array(numbers, float).reshape(width)
    except ValueError:
        raise ValueError(f"line {number:,} is not a word and {width:,} numbers") from None


def _binary_entries(
    file: io.BufferedReader, count: int, width: int, may_be_kept: Filter
) -> Iterator[Entry]:
    block, start = b"", 0
    for found in range(count):
        if len(block) - start < _LONGEST_ENTRY:
            block, start = block[start:] + file.read(8 * _LONGEST_ENTRY), 0
        space = block.find(b" ", start)
        end = space + 1 + 4 * width
        if space < 0 or end > len(block):
            raise ValueError(f"its first line promises {count:,} words, but it holds {found:,}")
        word = _decoded(block[start:space].lstrip(b"\n"))
        if may_be_kept(word):
            yield word, np.frombuffer(block, "<f4", width, space + 1)
        start = end
    if block[start:].strip():
        raise ValueError(f"it holds more than the {count:,} words that its first line promises")


def _decoded(word: bytes) -> str:
    # word2vec's own tool cuts long words in the middle of a character.
    return word.decode(errors="replace")
