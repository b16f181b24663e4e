"""Texts as batches of fixed word vectors, packed into rows so that all have one shape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.models.packed import slots_in
from moda_jax.text.packing import Row, pack, shuffled_steps, tight_steps, windows_of
from moda_jax.text.word_list import WordList
from moda_jax.training.corpus import tokens_of
from moda_jax.training.vectors.generic import generic_vectors

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int, UInt32

# A text is cut at the last of these.
_ROW_LENGTHS = (32, 64, 128)
_SCORED_TOKENS = 2048

Tagger = Callable[[pa.Array], np.ndarray]


class Batch(NamedTuple):
    """`texts` says which text is in each slot, or -1. There is no dropout without `seeds`."""

    vectors: Float[Array, "rows length width"]
    tags: Int[Array, "rows length"]
    segments: Int[Array, "rows length"]
    texts: Int[Array, "rows slots"]
    seeds: UInt32[Array, " rows"] | None

    @property
    def slots(self) -> int:
        return slots_in(self.segments.shape[1])

    @property
    def filled(self) -> Bool[Array, "rows slots"]:
        return self.texts >= 0


def untagged(words: pa.Array) -> Int[np.ndarray, " words"]:
    return np.zeros(len(words), np.int32)


class Texts:
    """Words without a vector are dropped, and a text with no other words is in no batch."""

    def __init__(self, texts: Iterable[str], vectors: str, tagger: Tagger = untagged) -> None:
        self.tokens = tokens_of(pa.array(list(texts), pa.string()), "web")
        # With one word more than the texts have, padding always has a vector to look up.
        words, self._vectors = generic_vectors(vectors, self.tokens.words, first=1)
        self._tags = tagger(words)
        documents, self.known = WordList(words).numbers_of(self.tokens)
        self._windows = windows_of(documents, _ROW_LENGTHS[-1], ends=(), cut=True)
        self._sizes = self._windows.tokens.lengths
        self._length = min(n for n in _ROW_LENGTHS if n >= self._sizes.max(initial=0))
        self.readable = documents.lengths > 0

    def __len__(self) -> int:
        return len(self.readable)

    def shuffled(
        self, texts: Int[np.ndarray, " chosen"], size: int, rng: np.random.Generator
    ) -> Iterator[Batch]:
        """Endless passes over these texts, about `size` at a time."""
        windows = self._windows_of(texts)
        sizes = self._sizes[windows]
        rows = max(1, round(size * sizes.mean() / self._length))
        while True:
            steps = list(shuffled_steps(sizes, self._length, rows, rng))
            # The last step may hold a single text, whose gradient would count as a full batch's.
            for step in steps[:-1] or steps:
                yield self._batch(windows, step, rng.integers(2**32, size=rows, dtype=np.uint32))

    def once(self, texts: Int[np.ndarray, " chosen"]) -> Iterator[Batch]:
        windows, shapes = self._windows_of(texts), {self._length: _SCORED_TOKENS // self._length}
        for _, step in tight_steps(self._sizes[windows], shapes):
            yield self._batch(windows, step, None)

    def _windows_of(self, texts: Int[np.ndarray, " chosen"]) -> Int[np.ndarray, " windows"]:
        return np.searchsorted(self._windows.documents, texts[self.readable[texts]])

    def _batch(
        self, windows: Int[np.ndarray, " windows"], step: Sequence[Row], seeds: np.ndarray | None
    ) -> Batch:
        rows = [windows[row].tolist() for row in step]
        (tokens, segments, _), held = pack(self._windows.tokens, rows, self._length)
        texts = np.where(held >= 0, self._windows.documents[held], -1)
        return Batch(self._vectors[tokens], self._tags[tokens], segments, texts, seeds)
