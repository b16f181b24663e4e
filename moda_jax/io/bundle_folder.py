"""A bundle's files: metadata, terms and arrays.

Reading them runs nothing, and opens nothing but regular files inside the folder.
"""

import codecs
import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import safetensors
import safetensors.numpy

from moda_jax.arrow import pc
from moda_jax.errors import ModaError
from moda_jax.io.outputs import staged_folder, was_interrupted

FORMAT_VERSION = 3

Restored = TypeVar("Restored")

_ARRAYS, _VOCABULARY = "arrays.safetensors", "vocabulary.txt"
_CARD, _METADATA = "README.md", "bundle.json"
BUNDLE_FILES = (_ARRAYS, _VOCABULARY, _CARD, _METADATA)

_MOST_TEXT_BYTES = 1 << 28
_SIGNS_OF_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_LFS_POINTER = b"version https://git-lfs"


class Stored(NamedTuple):
    """A bundle or an instrument as plain data: what goes into the three files."""

    metadata: dict[str, Any]
    arrays: dict[str, np.ndarray]
    terms: pa.Array

    def as_arrays(self) -> dict[str, np.ndarray]:
        """All three parts as arrays, for a checkpoint."""
        rest = msgspec.json.encode([self.metadata, self.terms.to_pylist()])
        return self.arrays | {_METADATA: np.frombuffer(rest, np.uint8)}

    @staticmethod
    def from_arrays(arrays: dict[str, np.ndarray]) -> "Stored":
        metadata, terms = msgspec.json.decode(arrays.pop(_METADATA).tobytes())
        return Stored(metadata, arrays, pa.array(terms, pa.string()))


def in_folder(name: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of one part of a model, named so as to stand beside those of others."""
    return {f"{name}/{key}": value for key, value in arrays.items()}


def from_folder(name: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undo `in_folder`."""
    start = f"{name}/"
    return {key.removeprefix(start): each for key, each in arrays.items() if key.startswith(start)}


def write_bundle_folder(path: Path, stored: Stored, card: str) -> None:
    vocabulary = "\n".join([*stored.terms.to_pylist(), ""]).encode()
    with staged_folder(path, BUNDLE_FILES) as folder:
        (folder / _VOCABULARY).write_bytes(vocabulary)
        (folder / _CARD).write_bytes(card.encode())
        write_arrays(folder / _ARRAYS, stored.arrays, path)
        shutil.copymode(folder / _CARD, folder / _ARRAYS)  # safetensors makes its file private.
        checksums = {
            _ARRAYS: _file_checksum(folder / _ARRAYS),
            _VOCABULARY: hashlib.sha256(vocabulary).hexdigest(),
            _METADATA: metadata_checksum(stored.metadata),
        }
        metadata = {"format_version": FORMAT_VERSION, **stored.metadata, "sha256": checksums}
        text = json.dumps(metadata, indent=2, ensure_ascii=False, allow_nan=False)
        (folder / _METADATA).write_bytes(f"{text}\n".encode())


def read_bundle_folder(
    path: Path, restore: Callable[[Stored], Restored], *, allow_links: bool = False
) -> Restored:
    """Read the files, and have `restore` check that their parts fit together.

    `allow_links` lets files be links that leave the folder. It is for folders whose links no
    stranger made, such as a snapshot in the Hugging Face cache.
    """
    if not (path / _METADATA).exists():
        raise _not_a_bundle(path)
    try:
        _check_file(path, _METADATA, allow_links)
        metadata, checksums = _read_metadata(path)  # First, as a newer format may have other files.
        for name in (_VOCABULARY, _ARRAYS):
            _check_file(path, name, allow_links)
        terms, arrays = _read_terms(path, checksums), _read_arrays(path, checksums)
        return restore(Stored(metadata, arrays, terms))
    except ModaError:
        raise
    except KeyError as error:
        raise _damaged(path, f"it lacks {error}") from error
    except (*_SIGNS_OF_DAMAGE, safetensors.SafetensorError, msgspec.MsgspecError) as error:
        raise _damaged(path, str(error)) from error


def metadata_checksum(metadata: dict[str, Any]) -> str:
    """A checksum of the values, whatever the spacing, the line ends and the order of keys."""
    as_read = json.loads(json.dumps(metadata))
    return hashlib.sha256(json.dumps(as_read, sort_keys=True).encode()).hexdigest()


def write_arrays(file: Path, arrays: Mapping[str, Any], folder: Path) -> None:
    """Write a safetensors file. An error names `folder`, where the file is to end up."""
    # safetensors writes an array's buffer as it lies, so a transposed view would be scrambled.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    try:
        safetensors.numpy.save_file(contiguous, file)
    except safetensors.SafetensorError as error:
        raise OSError(f"Cannot write the arrays of {folder.name}: {error}") from error


def _file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_file(folder: Path, name: str, allow_links: bool) -> None:
    path = folder / name
    if not path.exists():
        raise ValueError(f"{name} is missing")
    if not allow_links and not path.resolve().is_relative_to(folder.resolve()):
        raise ModaError(
            f"In the bundle {folder}, {name} is a link that leaves the folder. If you trust it, "
            "put the file itself there."
        )
    if not path.is_file():  # Reading a pipe or a device may never end.
        raise ValueError(f"{name} is not a regular file")
    if name != _ARRAYS and path.stat().st_size > _MOST_TEXT_BYTES:
        raise ValueError(f"{name} is larger than {_MOST_TEXT_BYTES >> 20} MB")
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ModaError(f"{path} is only a Git LFS pointer. Run `git lfs pull` there.")


def _read_metadata(folder: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The metadata, and the checksums that it holds."""
    try:
        content = (folder / _METADATA).read_bytes().removeprefix(codecs.BOM_UTF8)
        metadata = msgspec.json.decode(content, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise ValueError(f"{_METADATA} is cut short or not a JSON object: {error}") from error
    version = metadata.pop("format_version", None)
    if type(version) is not int or version < 1:
        raise ModaError(
            f"{folder} is not a Moda bundle, or is damaged: its {_METADATA} gives no "
            "format_version. Give a folder that Moda wrote."
        )
    if version > FORMAT_VERSION:
        raise ModaError(
            f"The bundle {folder} has format {version}, and this Moda reads up to "
            f"{FORMAT_VERSION}. Upgrade Moda."
        )
    checksums = msgspec.convert(metadata.pop("sha256"), dict[str, str])
    # The first bundles of format 1 have no checksum of their metadata.
    if checksums.keys() - {_ARRAYS, _VOCABULARY}:
        _compare(_METADATA, metadata_checksum(metadata), checksums)
    return metadata, checksums


def _read_arrays(folder: Path, checksums: dict[str, str]) -> dict[str, np.ndarray]:
    _compare(_ARRAYS, _file_checksum(folder / _ARRAYS), checksums)
    # Mapping the file would hold it in memory beside the arrays.
    arrays = safetensors.numpy.load_file(folder / _ARRAYS, backend="pread")
    for name, array in arrays.items():
        if np.iscomplexobj(array) or not np.isfinite(array).all():
            raise ValueError(f"the array {name!r} holds values that are not finite real numbers")
    return arrays


def _read_terms(folder: Path, checksums: dict[str, str]) -> pa.Array:
    # Git on Windows rewrites line ends.
    content = (folder / _VOCABULARY).read_bytes().replace(b"\r\n", b"\n")
    _compare(_VOCABULARY, hashlib.sha256(content).hexdigest(), checksums)
    return pc.split_pattern(pa.array([content], pa.string()), "\n").values[:-1]


def _compare(name: str, found: str, checksums: dict[str, str]) -> None:
    if found != checksums.get(name):
        raise ValueError(f"{name} does not match its checksum, so it was cut short or changed")


def _not_a_bundle(path: Path) -> ModaError:
    fix = "Give a folder that Moda wrote."
    if was_interrupted(path, BUNDLE_FILES):
        fix = "The command that wrote it was stopped. Run that again."
    elif (path / "bundle").is_dir():
        fix = f"Did you mean {path / 'bundle'}?"
    return ModaError(f"{path} is not a bundle: it has no {_METADATA}. {fix}")


def _damaged(path: Path, cause: str) -> ModaError:
    return ModaError(f"The bundle {path} is damaged ({cause}). Get a fresh copy.")
