"""The paper's domain fine-tuning (DFT), cross-fitted so that the same labels can measure it.

Its schedule is fixed, since epochs that were chosen on the labels would flatter the estimate. As
in the refit, the result is the mean of the folds' models, whose errors the estimates describe.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from moda_jax.adapting.method import Examples, Fitted
from moda_jax.models.adapter import Adapter
from moda_jax.text.selection import without_terms

if TYPE_CHECKING:
    import pyarrow as pa
    from jaxtyping import Bool

    from moda_jax.instruments.networks.instrument import Neural

_FOLDS = 5


def fit_finetune(
    instrument: Neural,
    inputs: pa.Array,
    excluded_terms: Sequence[str],
    examples: Examples,
    start_from: Callable[[Bool[np.ndarray, " rows"]], Adapter],
    seed: int,
) -> tuple[Neural, Fitted]:
    """`start_from` gives the last head's bias, as fitted on some rows."""
    from moda_jax.training.networks.finetuning import blended, finetuned

    folds = examples.folds(min(_FOLDS, len(inputs)), seed)
    held_out = folds == np.unique(folds)[:, None]
    starts = [start_from(~rows) for rows in held_out]
    biases = np.stack([start.bias for start in starts])
    models = finetuned(
        instrument,
        without_terms(inputs, excluded_terms),
        examples.labels,
        examples.weights,
        ~held_out,
        biases,
        seed,
    )

    before, after = (np.zeros(examples.scores[:, 0].shape, np.float32) for _ in range(2))
    mean = instrument
    for number, (model, rows) in enumerate(zip(models, held_out, strict=True)):
        before[rows] = starts[number].logits(examples.scores[rows])
        after[rows] = model.read(inputs.filter(rows)).scores[:, 0]
        mean = blended(mean, model, 1 / (number + 1)) if number else model
    # What all the training changed stands in for what one fold of it does, and is more.
    flips = (before.argmax(1) == examples.labels) != (after.argmax(1) == examples.labels)
    unchanged = Adapter(np.ones(1, np.float32), np.zeros_like(biases[0]))
    return mean, Fitted(unchanged, after, float(np.mean(flips, where=examples.trusted)))
