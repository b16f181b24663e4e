"""A measured outcome's imputations, where an encoder read only a random part of the table.

The estimating equation is linear in the outcome, so the correction of `two_phases` carries over.
The sandwich then holds the variance that the random part adds. Measured predictors keep the word
model's imputations, which are less precise and as valid.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from moda_jax.estimands.regression.imputations import Imputer
from moda_jax.estimands.regression.matrices import EVERY_ROW
from moda_jax.estimands.two_phases import trust_in
from moda_jax.shapes import Float
from moda_jax.stats.glm import Cases
from moda_jax.study.draws import Draws


class Refiner(NamedTuple):
    """An imputer by the encoder's predictions, and the `random` rows among those that it read."""

    imputer: Imputer
    random: Draws

    def refined(
        self, by_words: Imputer, table: Cases, imputed: Cases, sample: Draws
    ) -> tuple[Cases, Cases]:
        """The `table`'s cases and the labelled rows' `imputed` ones, moved to the encoder's."""
        trust = trust_in(self.random, sample)

        def gains(rows: np.ndarray) -> Float[np.ndarray, "1 some"]:
            better, plain = (each.cases(rows, EVERY_ROW, {}).y for each in (self.imputer, by_words))
            return trust * (better - plain)

        is_unlabelled = ~np.isin(self.random.rows, sample.rows)
        if not (trust and is_unlabelled.any()):
            return table, imputed
        rows, y = self.random.rows[is_unlabelled], table.y.copy()
        y[:, rows] += self.random.expansions[is_unlabelled] * gains(rows)
        return table._replace(y=y), imputed._replace(y=imputed.y + gains(sample.rows))
