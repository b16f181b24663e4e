"""A Flax module with its parameters and its tokenizer: texts in, features out."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import pyarrow as pa
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict

import moda_jax
from moda_jax.arrow import in_batches, pc
from moda_jax.instruments.base import Batching
from moda_jax.instruments.networks.memory import REMEMBERED_BYTES, Memory
from moda_jax.models.layers import Precision
from moda_jax.runtime import devices
from moda_jax.runtime.progress import track
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Array, Float, Int
from moda_jax.text.packing import Row, Windows, pack, tight_steps, windows_of
from moda_jax.text.ragged import Ragged

Params = dict[str, Any]

# The bytes of text in a batch, for each token of a step.
_BATCH_SIZE = 1024
# To foresee the time for many texts, some are looked up, and a few steps are timed.
_TEXTS_LOOKED_UP, _STEPS_TIMED, _CHARACTERS_IN_A_TOKEN = 1000, 8, 4


class Splitter(Protocol):
    @property
    def ends(self) -> Sequence[int]:
        """The tokens that open and close each window, if any do."""
        ...

    def numbers(self, texts: pa.Array) -> tuple[Ragged, Ragged]:
        """The tokens that the model reads, and for all tokens whether it knows them."""
        ...


class RowLayout(NamedTuple):
    """Each of the `row_lengths` is one compilation, and the last is the longest window.

    With `cut`, only a document's first window is read. `step_tokens` suits a CPU's cache.
    """

    row_lengths: tuple[int, ...]
    step_tokens: int
    cut: bool = False


class Features(NamedTuple):
    values: Float[np.ndarray, "rows width"]
    familiarity: Float[np.ndarray, " rows"]
    lengths: Int[np.ndarray, " rows"]


@dataclass(frozen=True, eq=False)
class Network:
    """`body` maps `Packed` rows and dropout's seeds to `width` features per slot.

    `params` is flat, with paths such as `pooler/kernel`. The features of a network that
    `is_costly` are kept on disk.
    """

    body: nn.Module
    params: Params
    splitter: Splitter
    layout: RowLayout
    width: int
    remembered_bytes: int = REMEMBERED_BYTES
    is_costly: bool = False

    @property
    def batching(self) -> Batching:
        """One batch at a time, so that no race decides which texts are packed together."""
        return Batching(_BATCH_SIZE * devices.step_tokens(self.layout.step_tokens), threads=1)

    def batches(self, texts: pa.Array) -> Iterator[pa.Array]:
        return track(in_batches(texts, self.batching.batch_bytes), "Reading texts", len(texts), len)

    def features(self, texts: pa.Array) -> Features:
        """A long text's are the mean of its windows'. Remembered texts are not read again."""
        rows = self._memory.rows(texts, lambda new: np.column_stack(self._read(new)))
        return Features(rows[:, :-2], rows[:, -2], rows[:, -1].astype(int))

    def seconds_for(self, texts: pa.Array) -> float:
        """About how long `features` would take, by timing a few of the texts that are new."""
        distinct = texts.unique()
        picked = np.random.default_rng(0).permutation(len(distinct))[:_TEXTS_LOOKED_UP]
        new = self._memory.new(distinct.take(picked))
        sizes = pc.utf8_length(new).to_numpy()
        if not sizes.any():
            return 0.0
        step = _CHARACTERS_IN_A_TOKEN * devices.step_tokens(self.layout.step_tokens)
        count = np.searchsorted(np.minimum(sizes, 2 * step).cumsum(), _STEPS_TIMED * step) + 1
        timed = pc.utf8_slice_codeunits(new[:count], 0, 2 * step)
        self._read(timed)  # This one compiles.
        start = time.perf_counter()
        self._read(timed)
        for_each_character = (time.perf_counter() - start) / pc.sum(pc.utf8_length(timed)).as_py()
        return for_each_character * sizes.sum() * len(distinct) / len(picked)

    def windows(self, documents: Ragged, limit: int | None = None) -> Windows:
        longest = limit or self.layout.row_lengths[-1]
        return windows_of(documents, longest, self.splitter.ends, self.layout.cut)

    def _read(self, texts: pa.Array) -> Features:
        documents, known = self.splitter.numbers(texts)
        windows, local = self.windows(documents), jax.local_devices()
        body, params = self._on_devices
        tokens = devices.step_tokens(self.layout.step_tokens)
        shapes = {n: max(1, round(tokens / n)) * len(local) for n in self.layout.row_lengths}

        def start(step: tuple[int, list[Row]]) -> tuple[np.ndarray, Array]:
            packed, held = pack(windows.tokens, step[1], step[0])
            return held, _apply(body, params, devices.spread(packed, local, 0))

        def finish(started: tuple[np.ndarray, Array]) -> tuple[np.ndarray, np.ndarray]:
            held, pooled = started
            return held[held >= 0], np.asarray(pooled)[held >= 0]

        steps = tight_steps(windows.tokens.lengths, shapes)
        if devices.on_cpu() and len(local) == 1:
            # Steps on several threads fill the gaps between each other's kernels.
            results = ordered_map(lambda step: finish(start(step)), steps)
        else:
            results = map(finish, devices.one_ahead(map(start, steps)))
        values = np.zeros((len(texts), self.width), np.float32)
        for held, pooled in results:
            np.add.at(values, windows.documents[held], pooled * windows.shares[held, None])
        return Features(values, known.means(), known.lengths)

    @cached_property
    def _memory(self) -> Memory:
        width = self.width + 2
        if not self.is_costly:
            return Memory(width, self.remembered_bytes)
        settings = (self.body, self.splitter, self.layout, self._precision, moda_jax.__version__)
        fingerprint = sha256(repr(settings).encode())
        for name in sorted(self.params):
            fingerprint.update(np.ascontiguousarray(self.params[name]).data)
        return Memory(width, self.remembered_bytes, fingerprint.digest())

    @cached_property
    def _precision(self) -> Precision:
        return devices.precision()

    @cached_property
    def _on_devices(self) -> tuple[nn.Module, Params]:
        precision = self._precision
        params = {
            # Rounded once here, and not in every step. A pooler multiplies in float32.
            name: value.astype(precision)
            if name.endswith("kernel") and name.count("/") > 1
            else value
            for name, value in self.params.items()
        }
        return self.body.clone(precision=precision), devices.spread(
            params, jax.local_devices(), None
        )


def apply_flat(module: nn.Module, params: Mapping[str, Any], *inputs: Any, **options: Any) -> Any:
    return module.apply({"params": unflatten_dict(dict(params), "/")}, *inputs, **options)


_apply = jax.jit(apply_flat, static_argnums=0, compiler_options=devices.COMPILER_OPTIONS)


def initial_params(module: nn.Module, seed: int, given: Params, *inputs: Any) -> Params:
    """`given`, and random values for the parameters that it lacks."""

    @jax.jit
    def missing(key: Array) -> Params:
        return {n: v for n, v in _init(module, key, *inputs).items() if n not in given}

    return jax.device_get(missing(jax.random.key(seed))) | given


def check_params(body: nn.Module, params: Params) -> None:
    """Raise `ValueError` unless these are exactly the body's parameters."""
    expected = jax.eval_shape(partial(_init, body), jax.random.key(0), EXAMPLE)
    for name in sorted({*expected, *params}):
        if name not in expected or name not in params or expected[name].shape != params[name].shape:
            raise ValueError(f"the array {name} does not fit the model's settings")


def _init(module: nn.Module, key: Array, *inputs: Any) -> Params:
    return dict(flatten_dict(module.init(key, *inputs).get("params", {}), sep="/"))


EXAMPLE = pack(Ragged(np.zeros(0, int), np.zeros(1, int)), [[]], 8)[0]
