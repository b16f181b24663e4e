"""Predictions to correct, where an encoder read only a random part of the table.

This is two-phase sampling. The random rows that the encoder read show how far its mean prediction
lies from the word model's, and the labels show how far the truth lies from the encoder's:

    estimate = mean over all rows of p
      + trust * weighted mean over the random rows of (q - p)
      + weighted mean over labelled rows of (y - p - trust * (q - p))

Here `p` is the word model and `q` the encoder. Any `trust`, the docs' alpha, leaves this unbiased.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from moda_jax.adapting.results import Refined
from moda_jax.shapes import Float, Int
from moda_jax.study.draws import Draws


class Predicted(NamedTuple):
    """Predictions among some rows of a table.

    Attributes:
        rows: Values whose weighted mean is the mean prediction, or an unbiased estimate of it.
        labelled: The predictions of the labelled ones.
        variance: Of that estimate.
    """

    rows: Float[np.ndarray, "members k"]
    labelled: Float[np.ndarray, "n k"]
    variance: Float[np.ndarray, " k"]


def predicted_among(
    members: Int[np.ndarray, " members"],
    probabilities: Float[np.ndarray, "rows k"],
    refined: Refined | None,
    sample: Draws,
) -> Predicted:
    """`members` are in order, and `sample` holds the labelled rows of the whole table."""
    labelled = sample.rows[np.isin(sample.rows, members)]
    values = probabilities if len(members) == len(probabilities) else probabilities[members]
    plain = Predicted(values, probabilities[labelled].astype(float), np.zeros(values.shape[1]))
    if refined is None or not len(labelled):
        return plain
    random = replace(refined.random, weights=sample.weights)
    if not (trust := trust_in(random.within(members)[1], sample.within(members)[1])):
        return plain

    def gains(rows: np.ndarray) -> Float[np.ndarray, "some k"]:
        return trust * (refined.probabilities[rows].astype(float) - probabilities[rows])

    inside, design = random.design_within(members)
    read, values = random.rows[inside], values.astype(float)
    expansions = design.weights * random.weights_of(members).sum() / random.weights_of(read)
    of_read = gains(read)
    values[np.searchsorted(members, read)] += expansions[:, None] * of_read
    return Predicted(values, plain.labelled + gains(labelled), design.variance(of_read))


def trust_in(random: Draws, sample: Draws) -> float:
    """The weight of the encoder beside the word model that gives the least variance.

    It is near 1 where the encoder's `random` rows far outnumber the labelled ones.
    """
    if len(random) < 2 or not random.reached[sample.reached].all():
        return 0.0
    of_labels = sample.design.unit_variance
    return of_labels and of_labels / (of_labels + random.design.unit_variance)
