"""What every instrument provides. Nothing above this layer asks which kind it holds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import (
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
)

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from moda_jax.arrow import BATCH_BYTES, Rows, in_batches
from moda_jax.io.bundle_folder import Stored
from moda_jax.io.tables.columns import texts_of
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Float, Int
from moda_jax.text.tokens import Tokens

Result = TypeVar("Result")


class Reading(NamedTuple):
    """An instrument's view of some rows.

    The first head scores rows as they come. The last is the one made for adapting, and may
    be the same. `familiarity()` works out how much of each row the instrument knows, from 0
    to 1. `lengths` says how much there is of it: 0 for an empty row. An instrument that split the
    texts by the `web` or `unicode` rules hands on those `words`, which saves splitting them again.
    """

    scores: Float[np.ndarray, "rows heads classes"]
    features: Float[np.ndarray, "rows features"] | csr_array
    familiarity: Callable[[], Float[np.ndarray, " rows"]]
    lengths: Int[np.ndarray, " rows"]
    words: Tokens | None = None


class Lexicon(NamedTuple):
    """Features that are terms: the value of one occurrence, and what it adds to the scores."""

    terms: pa.Array
    values: Float[np.ndarray, " terms"]
    scores: Float[np.ndarray, "terms heads classes"]
    additive: bool = True  # Or else a word counts only in the longest term that matches it.


@dataclass(frozen=True)
class Anchor:
    """What the last head's scores already contain.

    `frequencies` are the label frequencies. With DSNorm, `centre` is the mean score that
    the head expects of every domain.
    """

    frequencies: tuple[float, ...]
    centre: tuple[float, ...] | None


class Batching(NamedTuple):
    """How much an instrument reads at once, and on how many threads."""

    batch_bytes: int = BATCH_BYTES
    threads: int | None = None

    def map(self, function: Callable[[Rows], Result], tables: Iterable[Rows]) -> Iterator[Result]:
        batches = (batch for table in tables for batch in in_batches(table, self.batch_bytes))
        return ordered_map(function, batches, self.threads)


class Description(NamedTuple):
    """For the model card: some facts by name, and what of the data a bundle could give away."""

    facts: dict[str, str]
    holds: Literal["terms", "heads", "copy", "network", "fused network", "vectors", "nothing"]


class Instrument(ABC):
    """A model that turns rows into scores. By default it reads texts, and keeps its features."""

    kind: ClassVar[str]
    has_layers: ClassVar[bool] = False
    # `None` when nobody knows which label frequencies the scores contain.
    anchor: Anchor | None

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """The numbers of features, heads and classes."""

    @abstractmethod
    def read(self, inputs: pa.Array) -> Reading: ...

    @abstractmethod
    def description(self) -> Description: ...

    @abstractmethod
    def stored(self) -> Stored: ...

    @classmethod
    @abstractmethod
    def restore(cls, stored: Stored) -> Self:
        """Raise `ValueError` or `KeyError` if the parts do not fit together."""

    @property
    def batching(self) -> Batching:
        return Batching()

    def columns(self, text_columns: Sequence[str]) -> Sequence[str]:
        """The columns of a table that the instrument reads."""
        return text_columns

    def inputs(self, table: pa.Table, text_columns: Sequence[str]) -> pa.Array:
        """One value per row, from those columns."""
        return texts_of(table, text_columns)

    def specialised(
        self, inputs: pa.Array, excluded_terms: Sequence[str]
    ) -> tuple[Self, Int[np.ndarray, " usable"]]:
        """Prepare to learn from these labelled rows, without changing any score.

        Gives an instrument that may have more features, and those of its features that an
        adapter can weigh without giving the rows away.
        """
        return self, np.arange(self.shape[0])

    def lexicon(self) -> Lexicon | None:
        """`None` when the features are not terms."""
        return None
