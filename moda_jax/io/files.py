"""Opening a file to read, and saying why it cannot be read."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from moda_jax.errors import ModaError, warn

PathLike = str | os.PathLike[str]

# What editors and spreadsheets save as. Rarer candidates only win on too little evidence.
_ENCODINGS = (
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "cp949", "gb18030", "big5", "euc-jp", "koi8-r", "mac-roman"),
)
# A few accents fit many encodings. The commonest then wins, by this much of chardet's confidence.
_HEAD_START = {"Windows-1252": 0.02}


@dataclass(frozen=True)
class File:
    """A path, with what only the user can know of it: the sheet to read, and the encoding."""

    path: Path
    sheet: str | None = None
    encoding: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def as_file(data: Any, sheet: object = None, encoding: str | None = None) -> Any:
    """A path as a `File`. Anything else, such as a table in memory, passes through."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ModaError(f"--encoding cannot be {encoding!r}. Give a name such as cp1252.") from None
    if isinstance(data, File) or not isinstance(data, str | os.PathLike):
        return data
    return File(Path(data), None if sheet is None else str(sheet), encoding)


def format_of(path: PathLike) -> str:
    """The extension that names a file's format, past any `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def is_gzip(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


@contextmanager
def reading(path: PathLike, *also: type[Exception]) -> Iterator[None]:
    """Blame the file for the errors that libraries raise on a broken one."""
    try:
        yield
    except (OSError, EOFError, RecursionError, zlib.error, pa.ArrowInvalid, *also) as error:
        raise ModaError(
            f"Cannot read {path}: {error}. Check that it is whole, and that its extension is right."
        ) from error


def warn_of_guess(what: object, encoding: str) -> None:
    warn(
        f"Read {what} as {encoding}, since it is not Unicode. If letters look wrong, save it as "
        "UTF-8, or name a table's encoding with --encoding."
    )


@contextmanager
def open_text(
    path: PathLike, on_guess: Callable[[File, str], object] = warn_of_guess
) -> Iterator[TextIO]:
    """Open a file, gzipped or not, with its line ends left as they are."""
    file: File = as_file(path)
    with reading(file), (gzip.open if is_gzip(file) else open)(file, "rb") as stream:
        encoding = _encoding_of(stream, file, on_guess)
        stream.seek(0)
        try:
            yield io.TextIOWrapper(stream, encoding, newline="")
        except UnicodeError as error:
            stream.seek(0)
            line = 1
            with suppress(UnicodeError):
                for text in codecs.iterdecode(stream, encoding):
                    line += text.count("\n")
            raise ModaError(
                f"Line {line:,} of {file} is not {encoding.removesuffix('-sig')}. Retype that "
                "line, or name the encoding with --encoding if the whole file has another."
            ) from error


def _encoding_of(stream: Any, file: File, on_guess: Callable[[File, str], object]) -> str:
    # Only what is not ASCII tells encodings apart, and it may come late.
    head = stream.read(64) + stream.readline()
    sample = b"".join([head, *islice(filterfalse(bytes.isascii, stream), 200)])[: 1 << 18]
    runs = re.findall(rb"[\x80-\xff]+", sample)
    # Other encodings seldom make valid UTF-8 by chance, and a stray byte must not garble the rest.
    valid = sum(len(run) for run in runs if run.decode(errors="ignore").encode() == run)
    total = sum(map(len, runs))
    is_wide = 100 * sample.count(0) > len(sample) and not 0 < valid == total  # UTF-16 has zeros.
    least_share = 0.5 if file.encoding else 0.05  # To overrule the user takes more evidence.
    if not is_wide and valid >= least_share * total:
        return file.encoding if file.encoding and sample.isascii() else "utf-8-sig"
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS)
    guess = max(guesses, key=lambda g: g["confidence"] + _HEAD_START.get(g["encoding"] or "", 0))
    if (name := guess["encoding"] or "").lower().startswith("utf-"):
        return name
    if not (name or file.encoding):
        raise ModaError(f"{file} is not a text file. Give it the extension of its format.")
    if not file.encoding:
        on_guess(file, codecs.lookup(name).name)
    return file.encoding or name
