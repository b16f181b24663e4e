"""A bundle's files: metadata, terms and arrays. Reading them runs nothing."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import safetensors
import safetensors.numpy

from moda_jax.arrow import pc
from moda_jax.errors import ModaError
from moda_jax.io.outputs import staged_folder

FORMAT_VERSION = 1

Restored = TypeVar("Restored")

_ARRAYS, _VOCABULARY = "arrays.safetensors", "vocabulary.txt"
_CARD, _METADATA = "README.md", "bundle.json"
BUNDLE_FILES = (_ARRAYS, _VOCABULARY, _CARD, _METADATA)


class Stored(NamedTuple):
    metadata: dict[str, Any]
    arrays: dict[str, np.ndarray]
    terms: pa.Array


def write_bundle_folder(path: Path, stored: Stored, card: str) -> None:
    # safetensors writes an array's buffer as it lies, so a transposed view would be scrambled.
    arrays = {name: np.ascontiguousarray(array) for name, array in stored.arrays.items()}
    contents = {
        _ARRAYS: safetensors.numpy.save(arrays),
        _VOCABULARY: "\n".join([*stored.terms.to_pylist(), ""]).encode(),
    }
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    metadata = {"format_version": FORMAT_VERSION, **stored.metadata, "sha256": checksums}
    contents[_METADATA] = (json.dumps(metadata, indent=2, ensure_ascii=False) + "\n").encode()
    contents[_CARD] = card.encode()
    with staged_folder(path, BUNDLE_FILES) as folder:
        for name, content in contents.items():
            (folder / name).write_bytes(content)


def read_bundle_folder(path: Path, restore: Callable[[Stored], Restored]) -> Restored:
    """Read the files, and have `restore` check that their parts fit together."""
    if not (path / _METADATA).is_file():
        inner = path / "bundle"
        fix = f"Did you mean {inner}?" if inner.is_dir() else "Give a folder that Moda wrote."
        raise ModaError(f"{path} is not a bundle: it has no {_METADATA}. {fix}")
    try:
        metadata = json.loads((path / _METADATA).read_bytes())
        version = metadata.pop("format_version")
        if version > FORMAT_VERSION:
            raise ModaError(
                f"The bundle {path} has format {version}, and this Moda reads up to "
                f"{FORMAT_VERSION}. Upgrade Moda."
            )
        checksums = metadata.pop("sha256")
        contents = {
            _ARRAYS: (path / _ARRAYS).read_bytes(),
            # Git on Windows rewrites line ends.
            _VOCABULARY: (path / _VOCABULARY).read_bytes().replace(b"\r\n", b"\n"),
        }
        for name, content in contents.items():
            if hashlib.sha256(content).hexdigest() != checksums[name]:
                raise _damaged(path, f"{name} does not match its checksum")
        lines = pc.split_pattern(pa.array([contents[_VOCABULARY]], pa.string()), "\n").values
        return restore(Stored(metadata, safetensors.numpy.load(contents[_ARRAYS]), lines[:-1]))
    except ModaError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise _damaged(path, f"{type(error).__name__}: {error}") from error
    except (safetensors.SafetensorError, msgspec.ValidationError) as error:
        raise _damaged(path, str(error)) from error


def _damaged(path: Path, cause: str) -> ModaError:
    return ModaError(f"The bundle {path} is damaged ({cause}). Get a fresh copy.")
