"""Reading and sampling, shared by the converters. A `ValueError` says what is wrong with a file."""

import gzip
import heapq
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from random import Random
from typing import TypeVar

from moda_jax.errors import listed
from moda_jax.io.tables.columns import text_of
from moda_jax.io.tables.reading import read_table

T = TypeVar("T")


def lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Stream the lines of a file, gzipped or not. Only a line feed ends one."""
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding=encoding, newline="\n") as file:
        for line in file:
            yield line.rstrip("\r\n")


def columns(path: Path, *names: str) -> Iterator[tuple[str, ...]]:
    """The rows of some columns of a small table. R writes a space in a name as a dot."""
    table = read_table(path, names)
    table = table.rename_columns([name.replace(".", " ") for name in table.column_names])
    return zip(*(text_of(table, name).to_pylist() for name in names), strict=True)


def look_up(what: str, key: object, values: Mapping[object, T]) -> T:
    if key not in values:
        raise ValueError(f"the {what} {listed([key])} is unknown")
    return values[key]


def sample(items: Iterable[T], count: int, rng: Random) -> list[T]:
    """Draw `count` items, or all if there are fewer, in one pass that holds no more than that."""
    return heapq.nsmallest(count, items, key=lambda _: rng.random())
