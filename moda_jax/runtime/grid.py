"""Running one function over a grid, on every device of every host."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice, product
from typing import Any

import jax
import numpy as np

from moda_jax.errors import ModaError, listed
from moda_jax.io.files import PathLike
from moda_jax.runtime.checkpoints import Checkpoints, fingerprint
from moda_jax.runtime.devices import SOLVER_OPTIONS
from moda_jax.shapes import PyTree


def map_grid(
    function: Callable[[PyTree, dict[str, Any]], PyTree],
    grid: Mapping[str, Sequence[float]],
    shared: PyTree = None,
    *,
    batch: int = 8,
    checkpoints: PathLike | None = None,
) -> PyTree:
    """`function(shared, cell)` for every cell of a grid. Results gain an axis for each key.

    Each device takes `batch` cells at a time under `vmap`, and every host gets all the results.
    With `checkpoints`, finished batches are kept in that folder, under a hash of the traced
    program and its inputs.

    >>> map_grid(lambda x, cell: cell["a"] * x + cell["b"], {"a": [1, 2], "b": [0, 5]}, 10).tolist()
    [[10, 15], [20, 25]]
    """
    cells = list(product(*grid.values()))
    if not (grid and cells and batch > 0):
        raise ModaError("A grid needs an axis, a value on each axis, and a batch of 1 or more.")
    columns = dict(zip(grid, map(np.array, zip(*cells, strict=True)), strict=True))
    if words := [name for name, values in columns.items() if values.dtype.kind not in "biuf"]:
        raise ModaError(f"The axes {listed(words)} are not numbers. Give positions in a list.")
    batches = (
        {
            name: values.take(range(start, start + batch), mode="clip")
            for name, values in columns.items()
        }
        for start in range(0, len(cells), batch)
    )
    results = map_batches(jax.vmap(function, (None, 0)), shared, batches, checkpoints)
    shape = [len(values) for values in grid.values()]
    return jax.tree.map(
        lambda *parts: np.concatenate(parts)[: len(cells)].reshape(*shape, *parts[0].shape[1:]),
        *results,
    )


def map_batches(
    function: Callable[[PyTree, PyTree], PyTree],
    shared: PyTree,
    batches: Iterable[PyTree],
    checkpoints: PathLike | None = None,
) -> Iterator[PyTree]:
    """Yield `function(shared, batch)` for batches of one shape, each run on one device."""
    count, program = jax.local_device_count(), None
    store = None if checkpoints is None else Checkpoints(checkpoints)
    first = jax.process_index() * count
    waiting = iter(batches)
    while turn := list(islice(waiting, count * jax.process_count())):
        # A grid need not divide by the devices: those left over repeat its last batch.
        own = (turn + turn[-1:] * (first + count))[first : first + count]
        names, results = [], [None]
        if store:
            # A change to the code, a constant or the data gives the batches other names.
            if program is None:
                lowered = jax.jit(function).lower(shared, turn[0])
                program = fingerprint(lowered.as_text(), shared), lowered.out_info
            names = [fingerprint(program[0], batch) for batch in own]
            results = [store.load_tree(name, program[1]) for name in names]
        if any(result is None for result in results):
            results = _unstacked(_parallel(function, shared, _stacked(own)))
            if store:
                for name, result in zip(names, results, strict=True):
                    store.save_tree(name, result)
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import process_allgather

            results = _unstacked(process_allgather(_stacked(results), tiled=True))
        yield from results[: len(turn)]


def _parallel(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    leaves, structure = jax.tree.flatten(arguments)
    programs, shapes = _programs(function), (structure, *map(jax.typeof, leaves))
    if shapes not in programs:  # `pmap` takes options for the compiler in no other way.
        mapped = jax.pmap(function, in_axes=(None, 0), devices=jax.local_devices())
        programs[shapes] = mapped.lower(*arguments).compile(SOLVER_OPTIONS)
    return programs[shapes](*arguments)


@lru_cache(maxsize=16)
def _programs(function: Callable[..., PyTree]) -> dict[Any, Callable[..., PyTree]]:
    return {}


def _stacked(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _unstacked(tree: PyTree) -> list[PyTree]:
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    return [structure.unflatten(each) for each in zip(*leaves, strict=True)]
