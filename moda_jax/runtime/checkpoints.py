"""Saving long work as it goes, so that a run that was killed goes on where it was."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

import moda_jax
from moda_jax.errors import ModaError
from moda_jax.io.bundle_folder import write_arrays
from moda_jax.io.files import PathLike
from moda_jax.io.outputs import staged_file
from moda_jax.shapes import PyTree

_FEWEST_SECONDS = 10
# Saving takes at most one part in this many of a run.
_WORK_PER_SAVE = 20


def fingerprint(*parts: Any) -> str:
    """A name for some work, from everything that decides its result."""
    leaves, structure = jax.tree.flatten(parts)
    digest = hashlib.sha256(f"{moda_jax.__version__} {structure}".encode())
    for leaf in leaves:
        if isinstance(leaf, np.ndarray | jax.Array):
            is_key = jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)
            leaf = jax.random.key_data(leaf) if is_key else leaf
            array = np.ascontiguousarray(leaf)
            digest.update(f"{array.dtype} {array.shape}".encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
        else:
            digest.update(repr(leaf).encode())
    return digest.hexdigest()[:32]


class Checkpoints:
    """A folder of unfinished or reusable work. Each piece is one file, which is whole or absent."""

    def __init__(self, folder: PathLike) -> None:
        self._folder = Path(folder)

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def save(self, name: str, arrays: Mapping[str, Any]) -> None:
        with staged_file(self._path(name)) as file:
            write_arrays(file, arrays, self._folder)

    def load(self, name: str) -> dict[str, np.ndarray]:
        try:
            return safetensors.numpy.load_file(self._path(name))
        except safetensors.SafetensorError as error:
            raise ModaError(
                f"A checkpoint in {self._folder} is damaged ({error}). Delete that folder to "
                "start afresh."
            ) from error

    def save_tree(self, name: str, tree: PyTree) -> None:
        arrays = map(np.asarray, jax.tree.leaves(tree))
        self.save(name, {str(number): _storable(array) for number, array in enumerate(arrays)})

    def load_tree(self, name: str, like: PyTree) -> PyTree | None:
        """A saved pytree with the structure of `like`, whose Python numbers stay Python numbers."""
        if name not in self:
            return None
        arrays, (leaves, structure) = self.load(name), jax.tree.flatten(like)
        return structure.unflatten(
            _restored(arrays[str(number)], leaf) for number, leaf in enumerate(leaves)
        )

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.safetensors"


def _is_plain(kind: np.dtype) -> bool:
    """Whether safetensors reads the type back into NumPy, as it does not bfloat16."""
    return kind.kind in "biuf" and kind.isbuiltin == 1


def _storable(array: np.ndarray) -> np.ndarray:
    return array if _is_plain(array.dtype) else np.frombuffer(array.tobytes(), np.uint8)


def _restored(array: np.ndarray, like: Any) -> Any:
    if isinstance(like, int | float):
        return array.item()
    return array if _is_plain(like.dtype) else array.view(like.dtype).reshape(like.shape)


class SaveTimer:
    """Says when the first host should save again: seldom enough that saving costs little."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _FEWEST_SECONDS

    def is_due(self) -> bool:
        return jax.process_index() == 0 and time.monotonic() >= self._due

    @contextmanager
    def saving(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        end = time.monotonic()
        self._due = end + max(_FEWEST_SECONDS, _WORK_PER_SAVE * (end - start))
