"""Which rows of the consumer's table were drawn, and what they were labelled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from moda_jax.errors import ModaError
from moda_jax.stats.agreement import krippendorff_alpha, majority
from moda_jax.stats.design import Design, inclusion_probabilities
from moda_jax.study.names import BLANK, class_numbers, was_coded

if TYPE_CHECKING:
    import pyarrow as pa
    from jaxtyping import Bool, Float, Int

    from moda_jax.study.sheets import Returned


@dataclass(frozen=True)
class Agreement:
    coders: int
    rows_coded_twice: int
    krippendorff_alpha: float | None


@dataclass(frozen=True)
class Labelling:
    """A random sample of a table's rows. A label is `BLANK` where a drawn row was skipped.

    `verified` says that Moda drew the sample itself, so it is known to be random.
    """

    strata: Int[np.ndarray, " rows"]
    drawn: Int[np.ndarray, " n"]
    labels: Int[np.ndarray, " n"]
    verified: bool = False
    agreement: Agreement | None = None

    @staticmethod
    def from_column(cells: pa.Array, classes: Sequence[str]) -> Labelling:
        labels = class_numbers(cells, classes)
        drawn = np.flatnonzero(was_coded(cells, labels))
        return Labelling(np.zeros(len(labels), int), drawn, labels[drawn])

    @staticmethod
    def from_samples(returned: Returned, classes: Sequence[str], seed: int) -> Labelling:
        """The sample ends at the last row that anybody labelled."""
        coded = np.stack([class_numbers(cells, classes) for cells in returned.labels])
        if (coded == BLANK).all():
            raise ModaError("The file given as --labels has no label yet. Fill it in, and save it.")
        end = np.flatnonzero(np.any([*map(was_coded, returned.labels, coded)], 0)).max() + 1
        votes = (coded[:, :end, None] == np.arange(len(classes))).sum(0)
        agreement = None
        if len(coded) > 1:
            agreement = Agreement(
                len(coded), int((votes.sum(1) > 1).sum()), krippendorff_alpha(votes)
            )
        return Labelling(
            returned.strata, returned.drawn[:end], majority(votes, seed), True, agreement
        )

    @property
    def skipped(self) -> Bool[np.ndarray, " n"]:
        return self.labels == BLANK

    @cached_property
    def answered(self) -> Labelling:
        """The sample without its skipped rows."""
        kept = ~self.skipped
        return self if kept.all() else Labelling(self.strata, self.drawn[kept], self.labels[kept])

    @cached_property
    def probabilities(self) -> Float[np.ndarray, " n"]:
        return inclusion_probabilities(self.strata, self.drawn)

    @cached_property
    def design(self) -> Design:
        return Design.of(self.strata[self.drawn], np.bincount(self.strata), self.probabilities)

    @cached_property
    def unreached(self) -> Bool[np.ndarray, " strata"]:
        """The strata that labelling stopped short of."""
        return np.bincount(self.strata[self.drawn], minlength=self.strata.max() + 1) == 0


@dataclass(frozen=True)
class Extra:
    """Labelled rows that were not drawn at random. The table's rows `copies` repeat `copied`."""

    inputs: pa.Array
    labels: Int[np.ndarray, " extra"]
    copies: Int[np.ndarray, " copies"]
    copied: Int[np.ndarray, " copies"]
