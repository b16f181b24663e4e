"""A folder as one table: its Parquet files, or a row for each of its texts."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.files import File, PathLike, format_of, open_text, warn_of_guess
from moda_jax.io.tables.cells import strings
from moda_jax.io.tables.parquet import is_parquet, read_parquet_parts

_NO_DATA = re.compile(r"(?i)_|readme|licen[cs]e|thumbs\.db|desktop\.ini")


def parquet_files(path: PathLike) -> list[Path]:
    """The Parquet files below a folder, in the order of their rows; none if it is no folder.

    Names such as `_temporary` are passed over. A partition such as `_year=2020` is not.
    """
    files = filter(is_parquet, _files_below(Path(path)) if Path(path).is_dir() else ())
    return [f for f in files if all(p[0] != "_" or "=" in p for p in f.relative_to(path).parts)]


def read_folder(folder: File, only: Sequence[Path] | None = None) -> Iterator[pa.Table]:
    """`only` picks some of the `parquet_files`, which keep the columns and types of them all."""
    path, parts = folder.path, parquet_files(folder)
    if (path / "_delta_log").is_dir():
        raise ModaError(f"{path} is a Delta table, whose files hold old rows too. Export it.")
    files = [each for each in _files_below(path) if not is_parquet(each)]
    texts = [each for each in files if format_of(each) == ".txt"]
    if not parts and not texts:
        raise ModaError(f"The folder {path} holds no .txt or .parquet files. Give a table's path.")
    others = [each for each in files if not _NO_DATA.match(each.name)]
    if parts and (mixed := [each for each in others if format_of(each) == ".txt"]):
        raise ModaError(
            f"The folder {path} holds both texts ({mixed[0].name}) and Parquet files "
            f"({parts[0].name}). Move one kind elsewhere."
        )
    if unread := [each.name for each in others if format_of(each) != ".txt"]:
        warn(f"Files of {path} that are not .txt or .parquet are left out: {listed(unread, 3)}.")
    return read_parquet_parts(path, parts, only) if parts else _read_texts(folder, texts)


def _files_below(folder: Path) -> list[Path]:
    """The files at any depth in sorted order, less hidden ones."""

    def refuse(error: OSError) -> None:
        raise error  # Passing over an unreadable folder would lose rows without a word.

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if name[0] != "."]
        files += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(files)


def _read_texts(folder: File, paths: Sequence[Path]) -> Iterator[pa.Table]:
    """Read each file as a row of `file`, `folder` and `text`."""
    guesses: dict[File, str] = {}
    for start in range(0, len(paths), 1024):
        names, texts = [each.relative_to(folder) for each in paths[start : start + 1024]], []
        for name in names:
            with open_text(replace(folder, path=folder.path / name), guesses.__setitem__) as text:
                texts.append(text.read())
        files = strings(name.as_posix() for name in names)
        folders = strings("/".join(name.parts[:-1]) for name in names)
        yield pa.table({"file": files, "folder": folders, "text": strings(texts)})
    for encoding in dict.fromkeys(guesses.values()):
        warn_of_guess(listed([f for f, each in guesses.items() if each == encoding], 3), encoding)
