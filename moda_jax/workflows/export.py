"""`export`: a model in a form that other tools read."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy.sparse import diags_array

from moda_jax.errors import ModaError, check_choice
from moda_jax.workflows.load import BundleLike, ClassNames, load

if TYPE_CHECKING:
    import pandas as pd


def export(
    bundle: BundleLike, format: str = "lexicon", *, classes: ClassNames = None
) -> pd.DataFrame:
    """A linear bundle as a table of `word` and a weight per class, strongest first.

    A weight is what one occurrence adds to that class's score, adaptation included. The
    intercept and the discounts for repeats and for long texts have no place in a lexicon.
    """
    check_choice("format", format, ["lexicon"])
    model = load(bundle, classes=classes)
    lexicon = model.instrument.lexicon()
    if lexicon is None:
        raise ModaError(f"A bundle of the kind {model.instrument.kind!r} has no {format} form.")
    weights = lexicon.scores[:, 0]
    if model.adapter is not None:
        unbiased = model.adapter._replace(bias=np.zeros_like(model.adapter.bias))
        weights = unbiased.logits(lexicon.scores, diags_array(lexicon.values))
    strength = np.ptp(weights, axis=1)
    order = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
    return pa.table(
        [lexicon.terms.take(order), *weights[order].T], names=["word", *model.classes]
    ).to_pandas()
