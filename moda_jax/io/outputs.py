"""Writing outputs so that a failure leaves earlier ones whole, and inputs untouched."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from moda_jax.errors import ModaError

PathLike = str | os.PathLike[str]


def check_file(target: Path, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse a target that is a folder, an input, or a file of an input folder."""
    if target.is_dir():
        raise ModaError(f"{target} is a folder. Give --out a file name, such as {target}/out.csv.")
    if not target.exists():
        return
    for source in (Path(each) for each in inputs if each is not None and Path(each).exists()):
        if target.samefile(source) or target.resolve().parent.samefile(source):
            raise ModaError(f"Writing {target} would overwrite an input. Choose another --out.")


def check_folder(
    target: Path, names: Sequence[str], inputs: Sequence[PathLike | None] = ()
) -> None:
    """Refuse to replace files that Moda did not write. The last of `names` marks its output."""
    if target.exists() and not target.is_dir():
        raise ModaError(f"{target} is a file. Give --out the name of a folder.")
    for name in names:
        check_file(target / name, inputs)
        if (target / name).exists() and not (target / names[-1]).exists():
            raise ModaError(f"{target} already holds a {name} of its own. Choose another --out.")


@contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `target` if all goes well."""
    target = target.resolve()
    if target.exists() and not target.is_file():
        raise ModaError(f"{target} is not a regular file. Choose another --out.")
    with _staging(target.parent) as folder:
        yield folder / target.name
        (folder / target.name).replace(target)


@contextmanager
def staged_folder(target: Path, names: Sequence[str]) -> Iterator[Path]:
    """Give a folder to write `names` into, which then move to `target` in that order.

    Nothing else in `target` is touched.
    """
    check_folder(target, names)
    target = target.resolve()
    with _staging(target if target.exists() else target.parent) as staging:
        folder = staging / "output"
        folder.mkdir()
        yield folder
        if not target.exists():
            folder.rename(target)
            return
        for name in names:
            (target / name).parent.mkdir(exist_ok=True)
            (folder / name).replace(target / name)


@contextmanager
def _staging(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".moda-partial-", dir=parent) as folder:
        yield Path(folder)
