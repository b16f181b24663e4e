"""The files of a folder that is one table."""

import os
from collections.abc import Callable
from pathlib import Path


def files_below(folder: Path, is_wanted: Callable[[Path], bool], skipped: str = ".") -> list[Path]:
    """The files at any depth in sorted order, less names that start with one of `skipped`.

    A partition such as `_year=2020` is kept, as Spark keeps it.
    """

    def is_kept(name: str) -> bool:
        return name[0] not in skipped or (name[0] == "_" and "=" in name)

    def refuse(error: OSError) -> None:
        raise error  # Passing over an unreadable folder would lose rows without a word.

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = filter(is_kept, folders)
        files += filter(is_wanted, (Path(parent, name) for name in names if is_kept(name)))
    return sorted(files)
