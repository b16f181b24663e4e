"""Class frequencies that the consumer knows from elsewhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import numbers_of
from moda_jax.shapes import Float
from moda_jax.study.names import class_mapping


def read_prior(
    prior: str | Mapping[str, float], classes: Sequence[str]
) -> Float[np.ndarray, " classes"]:
    """Read shares or percentages. One class may be left out, and takes the rest.

    >>> read_prior("b:25%", ["a", "b"]).tolist()
    [0.75, 0.25]
    """
    given = class_mapping(prior, classes, "prior")
    cells = [given.get(number, "") for number in range(len(classes))]
    shares = numbers_of(pa.table({"--prior": cells}), "--prior").clip(-1e9, 1e9)  # Not infinite.
    missing = np.isnan(shares)
    if missing.sum() > 1:
        left_out = [name for name, absent in zip(classes, missing, strict=True) if absent]
        raise ModaError(f"--prior gives no share for {listed(left_out)}. Give every class one.")
    if abs(shares.sum() - 100) <= 2:
        shares /= 100
    shares[missing] = max(0, 1 - np.nansum(shares))
    if shares.min() < 0 or abs(shares.sum() - 1) > 0.02 + 1e-9:
        raise ModaError(f"--prior sums to {shares.sum():g}. Give shares from 0 to 1 that sum to 1.")
    shares = np.maximum(shares, 1e-6)  # The logarithm must be finite.
    return shares / shares.sum()
