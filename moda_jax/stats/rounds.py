"""Drawing a sample in rounds, each with chances of its own, by thresholds on random numbers.

Every row has one random number from 0 to 1, for good. A round gives each row a chance, and draws
the rows whose number is no larger. A row's inclusion probability is then simply the largest chance
that any round gave it, so later rounds make up for what earlier ones lacked. Within a round, rows
stand in the order of their number over their chance, and so every start of a sample is a sample.
This is priority sampling (Duffield, Lund and Thorup 2007), repeated with the same random numbers.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from moda_jax.shapes import Float, Int


class Rounds(NamedTuple):
    """How each row came into a sample, in the order of the draw.

    Attributes:
        of_row: Its round, from 0.
        reaches: Its random number over its chance in that round. A round that is cut off after
            this row gives every row this share of its full chance.
        chances: Its chance in each round from its own on. It was missed by the earlier ones, so
            their chances were smaller, and are not needed: they are 0 here.
    """

    of_row: Int[np.ndarray, " n"]
    reaches: Float[np.ndarray, " n"]
    chances: Float[np.ndarray, "n rounds"]

    @staticmethod
    def at_random(numbers: Float[np.ndarray, " n"], chances: Float[np.ndarray, " n"]) -> Rounds:
        """One round, of rows with these random `numbers`."""
        return Rounds(np.zeros(len(numbers), int), numbers / chances, chances[:, None])

    def first(self, count: int) -> Rounds:
        """The sample of a coder who stops after `count` rows."""
        of_row = self.of_row[:count]
        return Rounds(of_row, self.reaches[:count], self.chances[:count, : of_row[-1] + 1])

    @property
    def probabilities(self) -> Float[np.ndarray, " n"]:
        reached = np.zeros(self.chances.shape[1])
        np.maximum.at(reached, self.of_row, self.reaches)
        return (self.chances * reached).max(1)


class Candidates(NamedTuple):
    """The rows that a round can draw.

    Attributes:
        numbers: Their random numbers.
        rates: What their chances are proportional to.
        caps: The largest random number among the candidates of each one's stratum. No row with a
            larger one was looked at, so no chance is larger.
    """

    numbers: Float[np.ndarray, " candidates"]
    rates: Float[np.ndarray, " candidates"]
    caps: Float[np.ndarray, " candidates"]


def next_round(
    candidates: Candidates, drawn: Int[np.ndarray, " n"], earlier: Rounds | None, count: int
) -> tuple[Int[np.ndarray, " count"], Rounds]:
    """Draw `count` more of the candidates. `drawn` are those that the `earlier` rounds drew.

    >>> numbers, rates = np.array([0.2, 0.4, 0.6, 0.8]), np.array([1.0, 1.0, 4.0, 1.0])
    >>> new, rounds = next_round(Candidates(numbers, rates, np.ones(4)), np.zeros(0, int), None, 2)
    >>> new.tolist(), rounds.probabilities.tolist()
    ([2, 0], [0.8, 0.2])
    """
    numbers, rates, caps = candidates
    priorities = numbers / rates
    priorities[drawn] = np.inf
    new = np.argsort(priorities, kind="stable")[:count]
    chances = np.minimum(priorities[new[-1]] * rates, caps)
    reaches = np.minimum(numbers / chances, 1)
    new = new[np.argsort(reaches[new], kind="stable")]
    of_row, reached, before = earlier or (np.zeros(0, int), np.zeros(0), np.zeros((0, 0)))
    own = chances[np.append(drawn, new)]
    return new, Rounds(
        np.append(of_row, np.full(count, before.shape[1])),
        np.append(reached, reaches[new]),
        np.column_stack([np.pad(before, ((0, count), (0, 0))), own]),
    )
