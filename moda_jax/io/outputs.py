"""Writing outputs so that a failure leaves earlier ones whole, and people's work untouched.

An output is written in a hidden folder and then renamed into place. No one call can replace
several files, so in an existing folder the earlier files step aside before the new ones move
in. The last file of an output marks it as finished: it leaves first and arrives last.
"""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from moda_jax.errors import ModaError
from moda_jax.io.files import PathLike
from moda_jax.io.stamps import StampKind, has_stamp, stamp
from moda_jax.io.tables.folders import parquet_files
from moda_jax.io.tables.parquet import is_parquet

_PARTIAL = ".moda-partial-"
_SWAP = f"{_PARTIAL}swap"
_ALL_ASIDE = ".complete"


def check_file(
    target: Path, inputs: Iterable[PathLike | None] = (), kind: StampKind | None = "result"
) -> None:
    """Refuse to replace anything but an untouched result, or an untouched output of this `kind`."""
    check_place(target, inputs)
    if not target.is_file() or not (status := target.stat()).st_size:
        return
    if not (has_stamp(status, "result") or (kind and has_stamp(status, kind))):
        raise ModaError(
            f"{target} may hold labels or other work of yours: it is not an earlier output of "
            "this kind, just as Moda wrote it. Choose another --out, or delete it first."
        )


def check_place(target: Path, inputs: Iterable[PathLike | None]) -> None:
    """Refuse a target that is a folder, an input, or a file of an input folder."""
    if target.is_dir():
        raise ModaError(f"{target} is a folder. Give --out a file name, such as {target}/out.csv.")
    resolved = target.resolve()
    for source in (Path(each) for each in inputs if each is not None and Path(each).exists()):
        if target.exists() and (target.samefile(source) or resolved.parent.samefile(source)):
            raise ModaError(f"Writing {target} would overwrite an input. Choose another --out.")
        if is_parquet(target) and source.resolve() in resolved.parents and parquet_files(source):
            raise ModaError(f"{target} would be part of the table {source}. Choose another --out.")


def check_folder(
    target: Path, names: Sequence[str], inputs: Sequence[PathLike | None] = ()
) -> None:
    """Refuse to replace any of the files `names` that Moda did not write, or that has changed."""
    if target.exists() and not target.is_dir():
        raise ModaError(f"{target} is a file. Give --out the name of a folder.")
    for name in names:
        check_place(target / name, inputs)
    for name in names:
        with suppress(FileNotFoundError):  # It is absent, or another run has just moved it.
            if not has_stamp((target / name).stat(), "part"):
                raise ModaError(
                    f"{target} holds a {name} of its own, or one that is no longer just as Moda "
                    "wrote it. Choose another --out, or move the earlier files away."
                )


def was_interrupted(target: Path, names: Sequence[str]) -> bool:
    """Whether a run was killed in the instant in which it swapped this folder's files."""
    return _aside(target, names).is_dir() and not (target / names[-1]).exists()


@contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `target` if all goes well."""
    target = target.resolve()
    if target.exists() and not target.is_file():
        raise ModaError(f"{target} is not a regular file. Choose another --out.")
    with _staging(target.parent, target) as folder:
        yield folder / target.name
        _flush(folder / target.name)
        (folder / target.name).replace(target)


@contextmanager
def output_file(target: Path, kind: StampKind | None = "result") -> Iterator[Path]:
    """`staged_file` for a file of the user's. With no `kind`, Moda will never replace it."""
    check_file(target, kind=kind)
    with staged_file(target) as staged:
        yield staged
        if kind:
            stamp(staged, kind)
        check_file(target, kind=kind)  # Somebody may have saved it in the meantime.


@contextmanager
def staged_folder(target: Path, names: Sequence[str]) -> Iterator[Path]:
    """Give a folder to write `names` into, which then move to `target` in that order.

    Any but the last may be left unwritten. Nothing else in `target` is touched, and it never
    holds files of two runs.
    """
    check_folder(target, names)
    target = target.resolve()
    if _aside(target, names).exists():
        with locked(target / _SWAP):
            _settle(target, names)
    with _staging(target if target.exists() else target.parent, target) as folder:
        yield folder
        for name in names:
            if (folder / name).exists():
                stamp(folder / name, "part")
                _flush(folder / name)
        if not _became(folder, target):
            _swap(folder, target, names)


def _became(folder: Path, target: Path) -> bool:
    """Rename a whole folder, unless the target exists or another run is first to make it."""
    try:
        return not target.exists() and bool(folder.rename(target))
    except OSError:
        if not target.is_dir():
            raise
        return False


def _swap(folder: Path, target: Path, names: Sequence[str]) -> None:
    aside = _aside(target, names)
    with locked(target / _SWAP):
        _settle(target, names)
        check_folder(target, names)  # Somebody may have saved a file in the meantime.
        aside.mkdir()
        try:
            _move(reversed(names), target, aside)
            (aside / _ALL_ASIDE).touch()
            _move(names, folder, target)
        finally:
            _settle(target, names)


def _settle(target: Path, names: Sequence[str]) -> None:
    """Drop the files that stepped aside or, if the swap stopped half way, put them back.

    It may itself be stopped anywhere, and called again.
    """
    aside = _aside(target, names)
    if was_interrupted(target, names):
        if (aside / _ALL_ASIDE).exists():  # So whatever is in the target is new.
            for name in reversed(names):
                (target / name).unlink(missing_ok=True)
            (aside / _ALL_ASIDE).unlink()
        _move(names, aside, target)
    if aside.exists():
        shutil.rmtree(aside)


def _aside(target: Path, names: Sequence[str]) -> Path:
    return target / f".moda-earlier-{Path(names[-1]).stem}"


def _move(names: Iterable[str], source: Path, destination: Path) -> None:
    for name in names:
        if os.path.lexists(source / name):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).replace(destination / name)


def _flush(path: Path) -> None:
    """Some file systems report a full disk only now, and a crash could empty an unflushed file."""
    with path.open("r+b") as file:
        os.fsync(file)


@contextmanager
def _staging(parent: Path, target: Path) -> Iterator[Path]:
    """A folder that is locked while its run lives, which tells it from those of killed runs."""
    parent.mkdir(parents=True, exist_ok=True)
    for name in {each.name.removesuffix(".lock") for each in parent.glob(f"{_PARTIAL}*")}:
        # A timeout, which is an OSError, means that the run is alive.
        with suppress(OSError), locked(parent / name, timeout=0):
            shutil.rmtree(parent / name)
    folder = parent / f"{_PARTIAL}{secrets.token_hex(8)}"
    try:
        with locked(folder):
            try:
                folder.mkdir()
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        if error.errno and (error.filename is None or _PARTIAL in str(error.filename)):
            error.filename = str(target)  # The user knows no hidden folder.
        raise


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a lock beside `path`. The system frees it when the process dies."""
    from filelock import FileLock

    lock = path.with_name(f"{path.name}.lock")
    with FileLock(lock, timeout):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses, and deletes it on release.
                lock.unlink()
