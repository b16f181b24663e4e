"""Drawing the rows to label: at random, in whole clusters, or in targeted rounds."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.shapes import Float, Int
from moda_jax.stats.design import draw_order, random_numbers
from moda_jax.stats.rounds import Candidates, Rounds, next_round
from moda_jax.study.clusters import drawn_clusters
from moda_jax.study.draws import Draws
from moda_jax.study.plans import Drawn, Plan

# A round looks at this many rows, and at a few more for each one that the sample will hold.
_POOL_ROWS, _POOL_PER_DRAW = 4000, 4


class Sampler:
    """Draws from one table by one plan. `n` is always the number of rows in all."""

    def __init__(self, table: pa.Table, plan: Plan) -> None:
        self.plan, self._clusters = plan, plan.clusters(table)
        self.groups, self.strata = plan.strata(table)
        self.sizes = np.bincount(self.strata)

    @property
    def fewest(self) -> int:
        """The smallest sample in which every group has two rows."""
        return int(np.minimum(self.sizes, 2).sum()) if self.plan.by else 1

    def at_random(self, n: int, earlier: Drawn | None = None) -> Drawn:
        """The rows that are added have equal chances within their strata."""
        if earlier and earlier.rounds:
            pool = self.pool(n, earlier)
            return self.targeted(n, earlier, pool, np.ones(len(pool)))
        plan, held = replace(self.plan, is_targeted=False), earlier and earlier.draws.rows
        if self._clusters is not None:
            rows = drawn_clusters(self.strata, self._clusters, plan.seed, n, held)
        elif earlier and not earlier.follows_seed:
            plan = replace(plan, seed=(earlier.plan.seed + 1) % 2**32, is_resorted=True)
            rows = draw_order(self.strata, plan.seed, held)[:n]
        else:
            rows = self._order[:n]
        draws = replace(Draws.stratified(self.strata, rows), clusters=self._clusters)
        return Drawn(plan, draws, follows_seed=not earlier or earlier.follows_seed)

    def kept(self, drawn: Drawn) -> Drawn:
        """The same rows, with a plan that fits the table as it is now."""
        if replace(drawn.plan, seed=0, is_resorted=False) != replace(
            self.plan, seed=0, is_resorted=False
        ) or (drawn.follows_seed and drawn.plan.seed != self.plan.seed):
            raise ModaError("The sheet now holds another sample. Start again with that one.")
        return self.at_random(len(drawn.draws), drawn)

    def pool(self, n: int, earlier: Drawn | None) -> Int[np.ndarray, " pool"]:
        """The rows that a targeted round can draw, in the table's order.

        They are a random sample themselves: those with the smallest random numbers. So a model
        need not read a large table, whose other rows would hardly ever be drawn.
        """
        if self._clusters is not None:
            raise ModaError("--targeted draws single rows, and not whole clusters. Drop one.")
        if earlier and not earlier.follows_seed:
            raise ModaError(
                "The table is in another order than when the sample was drawn, and targeted rounds "
                "go on from that order. Give the table as it was."
            )
        count = _POOL_ROWS + _POOL_PER_DRAW * n
        if earlier:
            count = max(count, int(self._places[earlier.draws.rows].max()) + 1)
        return np.sort(self._order[:count])

    def targeted(
        self,
        n: int,
        earlier: Drawn | None,
        pool: Int[np.ndarray, " pool"],
        doubts: Float[np.ndarray, " pool"],
    ) -> Drawn:
        """Add a round whose chances, within each stratum, are proportional to the `doubts`."""
        held, rounds = np.zeros(0, int), None
        if earlier:
            held, rounds = earlier.draws.rows, earlier.rounds
            rounds = rounds or Rounds.at_random(self._numbers[held], earlier.draws.probabilities)
        if earlier and min(n, len(pool)) <= len(held):
            return replace(earlier, plan=replace(self.plan, is_targeted=bool(earlier.rounds)))
        own = self.strata[pool]
        caps = (np.bincount(own) / self.sizes)[own]
        # These give every stratum the same number of rows, as a random sample does.
        rates = doubts / np.bincount(own, doubts)[own] * caps
        candidates, count = Candidates(self._numbers[pool], rates, caps), min(n, len(pool))
        new, rounds = next_round(candidates, np.searchsorted(pool, held), rounds, count - len(held))
        draws = Draws.in_rounds(self.strata, np.append(held, pool[new]), rounds)
        return Drawn(replace(self.plan, is_targeted=True), draws, rounds)

    @cached_property
    def _order(self) -> Int[np.ndarray, " table"]:
        return draw_order(self.strata, self.plan.seed)

    @cached_property
    def _places(self) -> Int[np.ndarray, " table"]:
        return np.argsort(self._order)

    @cached_property
    def _numbers(self) -> Float[np.ndarray, " table"]:
        return random_numbers(self.strata, self._order)
