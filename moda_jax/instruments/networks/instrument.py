"""An instrument that is a network with linear heads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from moda_jax.instruments.base import Anchor, Description, Pace, Reading
from moda_jax.instruments.heads import Heads
from moda_jax.instruments.networks.network import Network, Params
from moda_jax.io.bundle_folder import Stored
from moda_jax.io.tables.columns import texts_of

if TYPE_CHECKING:
    from jaxtyping import Int


@dataclass(frozen=True, eq=False)
class Neural(ABC):
    """An instrument whose layers a consumer can train further."""

    kind: ClassVar[str]

    heads: Heads

    @property
    @abstractmethod
    def network(self) -> Network: ...

    @abstractmethod
    def changed(self, params: Params, heads: Heads) -> Self:
        """The same network with other weights."""

    @abstractmethod
    def description(self) -> Description: ...

    @abstractmethod
    def stored(self) -> Stored: ...

    @classmethod
    @abstractmethod
    def restore(cls, stored: Stored) -> Self: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.stored(),)

    @property
    def shape(self) -> tuple[int, int, int]:
        return (len(self.heads.weights), *self.heads.intercepts.shape)

    @property
    def anchor(self) -> Anchor | None:
        return self.heads.anchor

    @property
    def pace(self) -> Pace:
        return self.network.pace

    def columns(self, text_columns: Sequence[str]) -> Sequence[str]:
        return text_columns

    def inputs(self, table: pa.Table, text_columns: Sequence[str]) -> pa.Array:
        return texts_of(table, text_columns)

    def read(self, inputs: pa.Array) -> Reading:
        features = self.network.features(inputs)
        scores = np.tensordot(features.values, self.heads.weights, 1) + self.heads.intercepts
        return Reading(scores, *features)

    def specialised(
        self, inputs: pa.Array, excluded_terms: Sequence[str]
    ) -> tuple[Self, Int[np.ndarray, " usable"]]:
        return self, np.arange(self.shape[0])

    def lexicon(self) -> None:
        return None


def stored_arrays(heads: Heads, params: Params) -> dict[str, np.ndarray]:
    arrays = {f"network/{name}": value for name, value in params.items()}
    return arrays | {"weights": heads.weights, "intercepts": heads.intercepts}


def restored_arrays(stored: Stored, anchor: Anchor | None, width: int) -> tuple[Heads, Params]:
    weights, intercepts = stored.arrays["weights"], stored.arrays["intercepts"]
    if intercepts.ndim != 2 or weights.shape != (width, *intercepts.shape):
        raise ValueError("the heads do not fit the network")
    params = {
        name.removeprefix("network/"): value
        for name, value in stored.arrays.items()
        if name.startswith("network/")
    }
    return Heads(weights, intercepts, anchor), params
