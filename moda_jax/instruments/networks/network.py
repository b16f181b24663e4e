"""A Flax module with its parameters and its tokenizer: texts in, features out."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import blake2b
from threading import Lock
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import pyarrow as pa
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict

from moda_jax.arrow import in_batches
from moda_jax.instruments.base import Batching
from moda_jax.runtime import devices
from moda_jax.runtime.progress import track
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Array, Float, Int
from moda_jax.text.packing import Row, Windows, pack, tight_steps, windows_of
from moda_jax.text.ragged import Ragged

Params = dict[str, Any]

REMEMBERED_BYTES = 64 << 20
# The bytes of text in a batch, for each token of a step.
_BATCH_SIZE = 1024


class Splitter(Protocol):
    @property
    def ends(self) -> Sequence[int]:
        """The tokens that open and close each window, if any do."""
        ...

    def numbers(self, texts: pa.Array) -> tuple[Ragged, Ragged]:
        """The tokens that the model reads, and for all tokens whether it knows them."""
        ...


class Layout(NamedTuple):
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

    `params` is flat, with paths such as `pooler/kernel`.
    """

    body: nn.Module
    params: Params
    splitter: Splitter
    layout: Layout
    width: int
    remembered_bytes: int = REMEMBERED_BYTES
    _recent: OrderedDict[bytes, bytes] = field(default_factory=OrderedDict, init=False)
    _lock: Lock = field(default_factory=Lock, init=False)

    @property
    def batching(self) -> Batching:
        """One batch at a time, so that no race decides which texts are packed together."""
        return Batching(_BATCH_SIZE * devices.step_tokens(self.layout.step_tokens), threads=1)

    def batches(self, texts: pa.Array) -> Iterator[pa.Array]:
        return track(in_batches(texts, self.batching.batch_bytes), "Reading texts", len(texts), len)

    def features(self, texts: pa.Array) -> Features:
        """A long text's are the mean of its windows'. Recent texts are not read again."""
        distinct = texts.dictionary_encode()
        contents = distinct.dictionary.cast(pa.large_binary()).to_pylist()
        keys = [blake2b(content, digest_size=16).digest() for content in contents]
        with self._lock:
            new = [number for number, key in enumerate(keys) if key not in self._recent]
            if new:
                rows = np.column_stack(self._read(distinct.dictionary.take(new))).astype(np.float32)
                self._recent.update(zip((keys[n] for n in new), map(bytes, rows), strict=True))
            found = np.frombuffer(b"".join(map(self._recent.__getitem__, keys)), np.float32)
            for key in keys:
                self._recent.move_to_end(key)
            while len(self._recent) * 4 * self.width > self.remembered_bytes:
                self._recent.popitem(last=False)
        rows = found.reshape(-1, self.width + 2)[distinct.indices.to_numpy()]
        return Features(rows[:, :-2], rows[:, -2], rows[:, -1].astype(int))

    def forget(self) -> None:
        with self._lock:
            self._recent.clear()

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
    def _on_devices(self) -> tuple[nn.Module, Params]:
        precision = devices.precision()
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
