"""What a network remembers of the texts that it has read."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from threading import Lock

import numpy as np
import pyarrow as pa

from moda_jax.runtime.feature_store import store_features, stored_features
from moda_jax.shapes import Float

# For each layer whose features are kept.
REMEMBERED_BYTES = 64 << 20


@dataclass(frozen=True)
class Memory:
    """A cache from a text to a row of `width` numbers. Recent rows are in memory, and all on disk.

    Attributes:
        most_bytes: Of the recent ones.
        fingerprint: Of all that the rows depend on but their texts. Without it, none go to disk.
    """

    width: int
    most_bytes: int
    fingerprint: bytes = b""
    _recent: OrderedDict[bytes, bytes] = field(default_factory=OrderedDict, init=False)
    _lock: Lock = field(default_factory=Lock, init=False)

    def rows(
        self, texts: pa.Array, compute: Callable[[pa.Array], np.ndarray]
    ) -> Float[np.ndarray, "texts width"]:
        """`compute` gets each text that is new, once."""
        distinct = texts.dictionary_encode()
        keys = self._keys(distinct.dictionary)
        with self._lock:
            found = self._found(keys)
            if new := [number for number, key in enumerate(keys) if key not in found]:
                rows = compute(distinct.dictionary.take(new)).astype(np.float32)
                computed = dict(zip((keys[n] for n in new), map(bytes, rows), strict=True))
                if self.fingerprint:
                    store_features(computed)
                found |= computed
            for key in keys:
                self._recent[key] = found[key]
                self._recent.move_to_end(key)
            while len(self._recent) * 4 * self.width > self.most_bytes:
                self._recent.popitem(last=False)
        rows = np.frombuffer(b"".join(map(found.__getitem__, keys)), np.float32)
        return rows.reshape(-1, self.width)[distinct.indices.to_numpy()]

    def new(self, texts: pa.Array) -> pa.Array:
        """Those of the texts that it does not know."""
        keys = self._keys(texts)
        with self._lock:
            found = self._found(keys)
        return texts.filter(pa.array([key not in found for key in keys], pa.bool_()))

    def _keys(self, texts: pa.Array) -> list[bytes]:
        contents = texts.cast(pa.large_binary()).to_pylist()
        return [blake2b(each, digest_size=16, key=self.fingerprint).digest() for each in contents]

    def _found(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found = {key: self._recent[key] for key in keys if key in self._recent}
        if self.fingerprint and len(found) < len(keys):
            found |= stored_features([key for key in keys if key not in found])
        return found
