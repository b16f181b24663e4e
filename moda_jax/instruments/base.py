"""What every instrument provides. Nothing above this layer asks which kind it holds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, matmul
from typing import (
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    TypeAlias,
    TypeVar,
    cast,
)

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from moda_jax.arrow import BATCH_BYTES, Rows, in_batches, is_text
from moda_jax.io.bundle_folder import Stored
from moda_jax.io.tables.columns import texts_of
from moda_jax.runtime.threads import ordered_map
from moda_jax.shapes import Float, Int
from moda_jax.study.variable import Variable
from moda_jax.text.tokens import Tokens

Result = TypeVar("Result")
Holding = Literal["terms", "heads", "copy", "network", "fused network", "vectors", "nothing"]


Matrix: TypeAlias = "np.ndarray | csr_array"


@dataclass(frozen=True)
class SideBySide:
    """One matrix of features, held as dense and sparse parts."""

    parts: Sequence[Matrix]

    def __matmul__(self, weights: Float[np.ndarray, "features k"]) -> Float[np.ndarray, "rows k"]:
        ends = np.cumsum([cast(np.ndarray, part).shape[1] for part in self.parts])
        products = map(matmul, self.parts, np.split(weights, ends[:-1]))
        return reduce(add, products)


Features: TypeAlias = "Matrix | SideBySide"


class Block(NamedTuple):
    """Some neighbouring features that belong together, and the instrument that makes them.

    Attributes:
        kind: An `embedding` is dense, and places texts of like meaning near each other. `scores`
            are a model's own, for the classes of its `variables` if it has any.
        member: The name of its member, in a stack.
    """

    kind: Literal["terms", "dense", "embedding", "scores"]
    width: int
    source: Instrument
    variables: tuple[Variable, ...] = ()
    member: str = ""


def parts_of(features: Features, blocks: Sequence[Block]) -> Sequence[Matrix]:
    """The features of each block."""
    if isinstance(features, SideBySide):
        return features.parts
    if len(blocks) == 1:
        return [features]
    return np.split(cast(np.ndarray, features), np.cumsum([b.width for b in blocks[:-1]]), 1)


class Reading(NamedTuple):
    """An instrument's view of some rows.

    The first head scores rows as they come. The last is the one made for adapting, and may
    be the same. `familiarity()` works out how much of each row the instrument knows, from 0
    to 1. `lengths` says how much there is of it: 0 for an empty row. An instrument that split the
    texts by the `web` or `unicode` rules hands on those `words`, which saves splitting them again.
    A stack hands on its `members`' first scores, side by side.
    """

    scores: Float[np.ndarray, "rows heads classes"]
    features: Features
    familiarity: Callable[[], Float[np.ndarray, " rows"]]
    lengths: Int[np.ndarray, " rows"]
    words: Tokens | None = None
    members: Float[np.ndarray, "rows scores"] | None = None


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
    holds: tuple[Holding, ...]


class Instrument(ABC):
    """A model that turns rows into scores. By default it reads texts, and keeps its features."""

    kind: ClassVar[str]
    feature_kind: ClassVar[Literal["terms", "dense", "scores"]] = "dense"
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
    def has_scores(self) -> bool:
        """Whether its scores mean anything before it is adapted."""
        return True

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (Block(self.feature_kind, self.shape[0], self),)

    @property
    def batching(self) -> Batching:
        return Batching()

    def columns(self, text_columns: Sequence[str]) -> Sequence[str]:
        """The columns of a table that the instrument reads."""
        return text_columns

    def inputs(self, table: pa.Table, text_columns: Sequence[str]) -> pa.Array:
        """One value per row, from those columns."""
        return texts_of(table, text_columns)

    def texts(self, inputs: pa.Array) -> pa.Array | None:
        """The texts among those values, if it reads any."""
        return inputs if is_text(inputs) else None

    def specialised(
        self, inputs: pa.Array, excluded_terms: Sequence[str]
    ) -> tuple[Self, Int[np.ndarray, " usable"]]:
        """Prepare to learn from these labelled rows, without changing any score.

        Gives an instrument that may have more features, and those of its features that an
        adapter can weigh without giving the rows away.
        """
        return self, np.arange(self.shape[0])

    def without_encoder(self) -> Instrument | None:
        """The part that needs no transformer: all of it, some, or nothing."""
        return self

    def encoder_seconds(self, inputs: pa.Array) -> float:
        """About how long its transformers would take to read these."""
        return 0.0

    def lexicon(self) -> Lexicon | None:
        """`None` when the features are not terms."""
        return None
