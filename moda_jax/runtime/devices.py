"""What the hardware at hand is good at, and how arrays are spread over it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from moda_jax.errors import ModaError, listed

if TYPE_CHECKING:
    from moda_jax.models.layers import Precision

Result = TypeVar("Result")

_PRECISIONS = ("float32", "bfloat16")
_SMALL_ACCELERATOR = 8 << 30

# Only the CPU's compiler reads this. Its default leaves half of an AVX-512 unit idle.
COMPILER_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
# By default XLA hands reductions to the YNNPACK library. Where the last axis is short, as with
# classes, that is ten times slower than XLA's own loops. This leaves it the matrix products only.
SOLVER_OPTIONS = COMPILER_OPTIONS | {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
}


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def spare_bytes() -> int:
    """The memory of one accelerator that a single piece of work may take: a third of it."""
    known = jax.local_devices()[0].memory_stats() or {}
    return known.get("bytes_limit", _SMALL_ACCELERATOR) // 3


def one_ahead(results: Iterable[Result]) -> Iterator[Result]:
    """Yield each result only once the next is under way, so that devices never wait for the host.

    JAX returns a result before it is computed, and waits only when the host reads it.
    """
    waiting: list[Result] = []
    for result in results:
        yield from waiting
        waiting = [result]
    yield from waiting


def step_tokens(for_cpu: int) -> int:
    """Tokens for one device to read at once. A CPU's cache holds few, and a GPU wants many."""
    return for_cpu if on_cpu() else 32 * for_cpu


def precision() -> Precision:
    """bfloat16 where the hardware multiplies in it, unless `MODA_PRECISION` says otherwise."""
    if chosen := os.environ.get("MODA_PRECISION"):
        if chosen not in _PRECISIONS:
            choices = listed(_PRECISIONS)
            raise ModaError(f"MODA_PRECISION cannot be {chosen!r}. Choose from {choices}.")
        return cast("Precision", chosen)
    if on_cpu():
        from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import]

        native = __cpu_features__.get("AVX512BF16", False)
    else:
        capability = getattr(jax.local_devices()[0], "compute_capability", "8.0")
        native = not capability[0].isdigit() or float(capability) >= 8
    return "bfloat16" if native else "float32"


def spread(arrays: Any, devices: Sequence[Any], axis: int | None) -> Any:
    """Split arrays over devices along `axis`, or copy them to each. Every host gives the whole.

    On one host, an array that is in place already is not copied again.
    """
    parts = () if axis is None else (*[None] * axis, "rows")
    sharding = NamedSharding(Mesh(np.array(devices), ("rows",)), PartitionSpec(*parts))
    if sharding.is_fully_addressable:
        return jax.device_put(arrays, sharding)
    # Across hosts, `device_put` would gather every host's copy to compare them.
    return jax.tree.map(
        lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__),
        jax.tree.map(np.asarray, arrays),
    )
