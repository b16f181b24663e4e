"""What goes into a method of adapting, and what comes out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.instruments.base import Features, Instrument
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Bool, Float, Int, Shaped
from moda_jax.study.variable import Variable


class Examples(NamedTuple):
    """Labelled rows as an instrument reads them.

    `weights` undo unequal chances of being drawn, and average 1. `representative` marks the rows
    that speak for the table: the random sample, or all rows if there is none. Rows that were drawn
    together share one of the `units`, which are numbered from 0.
    """

    inputs: pa.Array
    scores: Float[np.ndarray, "rows heads classes"]
    features: Features
    labels: Shaped[np.ndarray, " rows"]
    weights: Float[np.ndarray, " rows"]
    representative: Bool[np.ndarray, " rows"]
    units: Int[np.ndarray, " rows"]

    @property
    def table_weights(self) -> Float[np.ndarray, " rows"]:
        """The weights under which the examples resemble the table."""
        return self.weights * self.representative


class Task(NamedTuple):
    """All that a method may use.

    Attributes:
        usable: The features that an adapter can weigh without giving the labelled texts away.
        mean_scores: Gives the table's mean scores, for DSNorm. It waits until the table is read.
        prior: Class shares that the consumer knows from elsewhere.
        smoothings: For a stack: a map for each block of embeddings, learned without labels.
        is_alone: Whether the variable is the only one that is measured.
        shared: For work that no label enters. Variables with the same labelled rows share it.
    """

    instrument: Instrument
    variable: Variable
    examples: Examples
    usable: Int[np.ndarray, " usable"]
    mean_scores: Callable[[], Float[np.ndarray, "heads classes"]]
    prior: Float[np.ndarray, " classes"] | None
    excluded_terms: Sequence[str]
    seed: int
    smoothings: dict[int, np.ndarray]
    is_alone: bool
    shared: dict[Any, Any]


class Contribution(NamedTuple):
    """Out-of-fold logits from a stack's member `alone`, and from the stack `without` it."""

    alone: Float[np.ndarray, "rows classes"] | None
    without: Float[np.ndarray, "rows classes"] | None


class Fitted(NamedTuple):
    """An adapted model, and each example's logits from a fit that did not see its label.

    `instability` is the share of those out-of-fold predictions that turn from right to wrong, or
    back, when the fit loses one more fold. It widens the intervals of accuracy.
    """

    instrument: Instrument
    adapter: Adapter
    out_of_fold: Float[np.ndarray, "rows classes"]
    instability: float
    converged: bool = True
    contributions: dict[str, Contribution] | None = None


class Method(NamedTuple):
    """A way from labelled rows to an adapter and out-of-fold predictions.

    Attributes:
        weighs_features: Whether the instrument should first gain the labelled rows' features.
        trains_layers: Whether it changes the instrument, which must then read the table afterwards.
    """

    fit: Callable[[Task], Fitted]
    weighs_features: bool = False
    trains_layers: bool = False
    fewest_labels: int = 0
