"""Running one function over a grid, on every device of every host."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby, islice, product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from moda_jax.errors import ModaError, listed
from moda_jax.io.files import PathLike
from moda_jax.runtime import devices
from moda_jax.runtime.checkpoints import Checkpoints, fingerprint
from moda_jax.shapes import Array, Bool, PyTree

_CELLS_ON_CPU, _MOST_CELLS = 8, 1024


def map_grid(
    function: Callable[[PyTree, dict[str, Any]], PyTree],
    grid: Mapping[str, Sequence[float]],
    shared: PyTree = None,
    *,
    batch: int | None = None,
    checkpoints: PathLike | None = None,
) -> PyTree:
    """`function(shared, cell)` once for every cell of a grid. Results gain an axis for each key.

    Cells are spread over all devices with `pmap`, and every host gets all the results.

    Args:
        function: A pure JAX function. `cell` holds one value for each key of the grid.
        grid: The numbers along each axis.
        shared: A pytree that all cells read. Each device gets it once.
        batch: The most cells that a device takes at a time, under `vmap`. The default is 8 on a
            CPU, and on an accelerator as many as fit a third of its memory.
        checkpoints: A folder that keeps finished batches, under a hash of the traced program and
            its inputs.

    >>> map_grid(lambda x, cell: cell["a"] * x + cell["b"], {"a": [1, 2], "b": [0, 5]}, 10).tolist()
    [[10, 15], [20, 25]]
    """
    cells = list(product(*grid.values()))
    if not (grid and cells and (batch is None or batch > 0)):
        raise ModaError("A grid needs an axis, a value on each axis, and a batch of 1 or more.")
    columns = dict(zip(grid, map(np.array, zip(*cells, strict=True)), strict=True))
    if words := [name for name, values in columns.items() if values.dtype.kind not in "biuf"]:
        raise ModaError(f"The axes {listed(words)} are not numbers. Give positions in a list.")

    for values in jax.tree.leaves((columns, shared)):
        is_whole = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
        if (
            is_whole
            and (values.astype(jax.dtypes.canonicalize_dtype(values.dtype)) != values).any()
        ):
            raise ModaError("A whole number is too large for 32 bits. Set JAX_ENABLE_X64=1.")

    def at(places: int | range) -> dict[str, Any]:
        return {name: values[places] for name, values in columns.items()}

    batches = _exact_batches(len(cells), batch or _cells_that_fit(function, shared, at(0)))
    mapped, results = jax.vmap(function, (None, 0)), []
    for _, alike in groupby(batches, len):
        results += map_batches(mapped, shared, map(at, alike), checkpoints)
    shape = [len(values) for values in grid.values()]
    return jax.tree.map(
        lambda *parts: np.concatenate(parts).reshape(*shape, *parts[0].shape[1:]), *results
    )


def _exact_batches(cells: int, most: int) -> Iterator[range]:
    """Batches that hold each cell once. The last ones shrink, so that all devices get some."""
    start = 0
    while start < cells:
        size = min(max((cells - start) // jax.device_count(), 1), most)
        end = min(start + size * jax.device_count(), cells)
        yield from (range(first, first + size) for first in range(start, end, size))
        start = end


def _cells_that_fit(function: Callable[..., PyTree], shared: PyTree, cell: PyTree) -> int:
    if devices.on_cpu():
        return _CELLS_ON_CPU
    used = jax.jit(function).lower(shared, cell).compile().memory_analysis()
    if used is None:
        return _CELLS_ON_CPU
    one = used.temp_size_in_bytes + used.output_size_in_bytes
    return min(max(devices.spare_bytes() // max(one, 1), 1), _MOST_CELLS)


class _Turn(NamedTuple):
    """One batch for each device. `results` has this host's saved ones, and `None` for the rest."""

    batches: int
    names: list[str]
    results: list[PyTree | None]
    running: PyTree | None


def map_batches(
    function: Callable[[PyTree, PyTree], PyTree],
    shared: PyTree,
    batches: Iterable[PyTree],
    checkpoints: PathLike | None = None,
) -> Iterator[PyTree]:
    """Yield `function(shared, batch)` for batches of one shape, each run once, on one device."""
    count, program = jax.local_device_count(), None
    store = None if checkpoints is None else Checkpoints(checkpoints)
    first, waiting = jax.process_index() * count, iter(batches)
    shared = devices.spread(shared, jax.local_devices(), None)

    def start(turn: list[PyTree]) -> _Turn:
        nonlocal program
        own, names = turn[first : first + count], []
        results = [None] * len(own)
        if store:
            # A change to the code, a constant or the data gives the batches other names.
            if program is None:
                lowered = jax.jit(function).lower(*jax.eval_shape(lambda *a: a, shared, turn[0]))
                program = fingerprint(lowered.as_text(), shared), lowered.out_info
            names = [fingerprint(program[0], batch) for batch in own]
            results = [store.load_tree(name, program[1]) for name in names]
        # A device with no batch, or a saved one, is given any and told to skip it.
        wanted = np.array([n < len(own) and results[n] is None for n in range(count)])
        if len(own) == count and not wanted.any():
            return _Turn(len(turn), names, results, None)
        given = _stacked((own + turn[-1:] * count)[:count])
        return _Turn(len(turn), names, results, _parallel(function, shared, given, wanted))

    def finish(turn: _Turn) -> list[PyTree]:
        results = list(turn.results) if turn.running is None else _unstacked(turn.running)
        for number, saved in enumerate(turn.results):
            if saved is not None:
                results[number] = saved
            elif store:
                store.save_tree(turn.names[number], results[number])
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import process_allgather

            results = _unstacked(process_allgather(_stacked(results), tiled=True))
        return results[: turn.batches]

    turns = iter(lambda: list(islice(waiting, jax.device_count())), [])
    for turn in devices.one_ahead(map(start, turns)):
        yield from finish(turn)


def _parallel(function: Callable[..., PyTree], shared: PyTree, *by_device: PyTree) -> PyTree:
    # If a shared argument holds no array, `pmap` takes the next array to be shared in its place.
    arguments = (shared, np.int8(0)), *by_device
    leaves, structure = jax.tree.flatten(arguments)
    programs, shapes = _programs(function), (structure, *map(jax.typeof, leaves))
    if shapes not in programs:  # `pmap` takes options for the compiler in no other way.
        guarded = partial(_if_wanted, function)
        mapped = jax.pmap(guarded, in_axes=(None, 0, 0), devices=jax.local_devices())
        programs[shapes] = mapped.lower(*arguments).compile(devices.SOLVER_OPTIONS)
    return programs[shapes](*arguments)


def _if_wanted(
    function: Callable[..., PyTree], padded: PyTree, batch: PyTree, is_wanted: Bool[Array, ""]
) -> PyTree:
    shared, _ = padded
    if jax.device_count() == 1:
        return function(shared, batch)
    run = partial(jax.jit(function), shared, batch)
    return jax.lax.cond(is_wanted, run, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(run)))


@lru_cache(maxsize=16)
def _programs(function: Callable[..., PyTree]) -> dict[Any, Callable[..., PyTree]]:
    return {}


def _stacked(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _unstacked(tree: PyTree) -> list[PyTree]:
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    return [structure.unflatten(each) for each in zip(*leaves, strict=True)]
