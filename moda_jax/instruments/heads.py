"""The linear heads on top of an instrument's features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from moda_jax.instruments.base import Anchor
from moda_jax.shapes import Float


class Heads(NamedTuple):
    weights: Float[np.ndarray, "features heads classes"]
    intercepts: Float[np.ndarray, "heads classes"]
    anchor: Anchor | None
