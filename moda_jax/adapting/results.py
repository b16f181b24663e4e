"""What an adapted model says of a table."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.adapting.method import Contribution
from moda_jax.instruments.base import Instrument
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float, Int, Shaped
from moda_jax.study.draws import Draws

# The column of the predictions that marks `Adapted.read`.
READ_COLUMN = "read_by_encoder"


class OutOfFold(NamedTuple):
    """One model's value for every drawn row, predicted without that row's label."""

    predicted: Shaped[np.ndarray, " n"]
    instability: float = 0.0


@dataclass(frozen=True)
class Reviewed:
    """What an instrument made of the table, before any label of the consumer's touched it.

    Attributes:
        compared: The drawn rows and some random others, in order, for checks to compare.
        unadapted: Their logits. They are all 0 if the instrument has no scores.
        by_members: Their logits by each member of a stack, side by side.
        familiarity, lengths: As in `Reading`. A row that was not read has a familiarity of NaN.
    """

    compared: Int[np.ndarray, " compared"]
    unadapted: Float[np.ndarray, "compared classes"]
    by_members: Float[np.ndarray, "compared scores"]
    familiarity: Float[np.ndarray, " rows"]
    lengths: Int[np.ndarray, " rows"]


class Refined(NamedTuple):
    """An encoder's predictions, where it read only the labelled rows and the `random` ones.

    On the other rows, `probabilities` are those of the word model that stood in for it.
    """

    random: Draws
    probabilities: Float[np.ndarray, "rows classes"]


@dataclass(frozen=True)
class Measured:
    """What an adapted model says of one variable.

    Attributes:
        probabilities: By a model that read every row. Those of labelled rows are out of fold.
        out_of_fold: The predictions `after` adapting and, of a model that came with scores,
            `before` it and by the paper's `bias`. With `refined`, `after` is the table's mix of
            two models, and `encoder` is the adapted model alone.
        contributions: Those of a stack's members, for the answered rows of the sample.
    """

    probabilities: Float[np.ndarray, "rows classes"]
    out_of_fold: dict[str, OutOfFold] = field(default_factory=dict)
    contributions: dict[str, Contribution] | None = None
    converged: bool = True
    train_labels: int = 0
    refined: Refined | None = None

    @property
    def best(self) -> Float[np.ndarray, "rows classes"]:
        """Each row's probabilities by the best model that read it."""
        return self.refined.probabilities if self.refined else self.probabilities

    def typical(self, rows: Int[np.ndarray, " n"]) -> Float[np.ndarray, "n classes"]:
        """Labelled rows' probabilities by the model that would have read them without a label."""
        is_random = np.isin(rows, self.refined.random.rows if self.refined else [])
        return np.where(is_random[:, None], self.best[rows], self.probabilities[rows])


@dataclass(frozen=True)
class Adapted:
    """An adapted model, what it says of each variable, and the `texts` that it learned from.

    `read` are the rows that its encoders read, if `--encoder_rows` was given.
    """

    method: str
    instrument: Instrument
    adapter: Adapter | None
    reviewed: Reviewed
    measured: list[Measured]
    texts: pa.Array | None = None
    read: Int[np.ndarray, " read"] | None = None
