"""Finding a corpus's downloads, and joining their rows into one table."""

import csv
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import msgspec
import pandas as pd

from moda_jax.errors import ModaError, listed

Rows = Iterable[tuple[str | None, ...]]

_UNREADABLE = (OSError, EOFError, ValueError, csv.Error, msgspec.DecodeError, zlib.error)


@dataclass(frozen=True)
class Source:
    """One download. `read` gives its rows as `columns`, with no label on those to drop."""

    domain: str
    names: tuple[str, ...]  # How its path may end. Messages give the first.
    read: Callable[[Path, Random], Rows]
    columns: tuple[str, ...] = ("text", "label")
    required: bool = True
    folder: str | None = None  # If --data holds a folder of this name, it alone is searched.


def locate(sources: Sequence[Source], places: Sequence[Path]) -> dict[Source, Path]:
    """Find every source at or below `places`, so that none turns out missing after a long read."""
    if absent := [place for place in places if not place.exists()]:
        raise ModaError(f"There is no {absent[0]}. Check the paths in --data.")
    found = {source: path for source in sources if (path := _find(source, places))}
    missing = [s.names[0] for s in sources if s not in found and (s.required or not found)]
    if missing:
        raise ModaError(
            f"--data holds no {listed(missing)}. Give the downloads under their original names, "
            "with .zip and .tar.gz archives unpacked. See docs/corpora.md."
        )
    return found


def left_out(sources: Sequence[Source], found: Mapping[Source, Path]) -> list[str]:
    """Remarks on optional downloads that are missing, and on files like them that are not read."""
    optional = [source for source in sources if not source.required]
    paths = {found[source] for source in optional if source in found}
    beside = {each for path in paths for each in path.parent.glob(f"*{path.suffix}")} - paths
    missing = [source.names[0] for source in optional if source not in found]
    remarks = {"Not found": missing, "Not read, since no download has the name": sorted(beside)}
    return [f"{what}: {', '.join(map(str, files))}" for what, files in remarks.items() if files]


def _find(source: Source, places: Sequence[Path]) -> Path | None:
    if source.folder:
        places = [inner for place in places for inner in [*place.rglob(source.folder)] or [place]]
    copies = {
        path.resolve(): path
        for place in places
        for name in source.names
        for path in (place, *place.rglob(Path(name).name))
        if path.absolute().match(name)
    }
    if len(copies) > 1:
        first, second, *_ = sorted(copies.values())
        raise ModaError(f"--data holds both {first} and {second}. Give only one of them.")
    return next(iter(copies.values()), None)


def convert(found: Mapping[Source, Path], seed: int) -> pd.DataFrame:
    """The sources' rows, each text once. A text whose copies disagree on the label is dropped."""
    table = pd.concat(_read(source, path, seed) for source, path in found.items())
    table = table.drop_duplicates(["text", "label"]).drop_duplicates("text", keep=False)
    return table.reset_index(drop=True)


def _read(source: Source, path: Path, seed: int) -> pd.DataFrame:
    fix = f"Check that it is the original {source.names[0]}, and whole."
    try:
        rows = list(source.read(path, Random(f"{seed} {source.names[0]}")))
    except _UNREADABLE as error:
        raise ModaError(f"Cannot convert {path}: {str(error).rstrip('.')}. {fix}") from error
    rows, total = [row for row in rows if row[0].strip() and row[1]], len(rows)
    print(f"{path}: {len(rows):,} of {total:,} rows have a text and a label.")
    if not rows:
        raise ModaError(f"{path} gives no labelled text. {fix}")
    table = pd.DataFrame(rows, columns=source.columns)
    if "domain" not in table:
        table.insert(2, "domain", source.domain)
    return table
