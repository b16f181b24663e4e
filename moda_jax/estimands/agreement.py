"""How far the coders agree on a variable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from moda_jax.stats.agreement import krippendorff_alpha
from moda_jax.study.labels import Labels
from moda_jax.study.rating import Rating


@dataclass(frozen=True)
class Agreement:
    """`low` and `high` are the ends of alpha's interval. `ties` were broken at random."""

    coders: int
    rows_coded_twice: int
    scale: Literal["nominal", "interval"]
    krippendorff_alpha: float | None
    low: float | None
    high: float | None
    disagreements: int
    ties: int
    rulings: int


def agreement_of(labels: Labels, level: float) -> Agreement | None:
    """Of the coders' own labels, before any ruling. It is `None` for one coder."""
    variable, coding = labels.variable, labels.coding
    if coding is None or len(coding.by_coder) < 2:
        return None
    is_blank, is_ruled = variable.is_blank(coding.by_coder), coding.rulings != ""
    outcomes = np.where(is_blank[..., None], np.nan, variable.outcomes(coding.by_coder))
    alpha = krippendorff_alpha(outcomes, level)
    return Agreement(
        len(outcomes),
        int(((~is_blank).sum(0) > 1).sum()),
        "interval" if isinstance(variable, Rating) else "nominal",
        *((alpha.estimate, *alpha.ends) if alpha else (None, None, None)),
        disagreements=int(labels.is_disputed.sum()),
        ties=int((coding.is_tied & ~is_ruled).sum()),
        rulings=int(is_ruled.sum()),
    )
