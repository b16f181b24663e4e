"""An instrument that is a network with linear heads."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from moda_jax.instruments.base import Anchor, Batching, Instrument, Reading
from moda_jax.instruments.heads import Heads
from moda_jax.instruments.networks.network import Network, Params
from moda_jax.io.bundle_folder import Stored, from_folder, in_folder


@dataclass(frozen=True, eq=False)
class Neural(Instrument):
    """An instrument whose layers a consumer can train further."""

    has_layers: ClassVar[bool] = True

    heads: Heads

    @property
    @abstractmethod
    def network(self) -> Network: ...

    @abstractmethod
    def changed(self, params: Params, heads: Heads) -> Self:
        """The same network with other weights."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.stored(),)

    @property
    def shape(self) -> tuple[int, int, int]:
        return (len(self.heads.weights), *self.heads.intercepts.shape)

    @property
    def anchor(self) -> Anchor | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.heads.anchor

    @property
    def batching(self) -> Batching:
        return self.network.batching

    def read(self, inputs: pa.Array) -> Reading:
        features = self.network.features(inputs)
        scores = np.tensordot(features.values, self.heads.weights, 1) + self.heads.intercepts
        return Reading(scores, features.values, lambda: features.familiarity, features.lengths)


def stored_arrays(heads: Heads, params: Params) -> dict[str, np.ndarray]:
    return in_folder("network", params) | {"weights": heads.weights, "intercepts": heads.intercepts}


def restored_arrays(stored: Stored, anchor: Anchor | None, width: int) -> tuple[Heads, Params]:
    weights, intercepts = stored.arrays["weights"], stored.arrays["intercepts"]
    if intercepts.ndim != 2 or weights.shape != (width, *intercepts.shape):
        raise ValueError("the heads do not fit the network")
    return Heads(weights, intercepts, anchor), from_folder("network", stored.arrays)
