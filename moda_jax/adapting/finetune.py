"""The paper's domain fine-tuning (DFT), cross-fitted so that the same labels can measure it.

Its schedule is fixed, since epochs that were chosen on the labels would flatter the estimate. As
in the refit, the result is the mean of the folds' models, whose errors the estimates describe.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np

from moda_jax.adapting.bias import adapter_for_frequencies
from moda_jax.adapting.cross_fitting import Folds
from moda_jax.adapting.method import Fitted, Method, Task
from moda_jax.models.adapter import Adapter
from moda_jax.text.selection import without_terms

if TYPE_CHECKING:
    from moda_jax.instruments.networks.instrument import Neural

_FOLDS = 5


def fit_finetune(task: Task) -> Fitted:
    from moda_jax.training.networks.finetuning import blended, finetuned

    examples, mean = task.examples, cast("Neural", task.instrument)
    folds = Folds(task, _FOLDS)
    training = np.stack([folds.without(fold) for fold in range(_FOLDS)])
    starts = [adapter_for_frequencies(task, rows) for rows in training]
    biases = np.stack([start.bias for start in starts])
    texts = without_terms(examples.inputs, task.excluded_terms)
    models = finetuned(mean, texts, examples.labels, examples.weights, training, biases, task.seed)

    def trained_scores(fold: int, rows: np.ndarray) -> np.ndarray:
        nonlocal mean  # A running mean, so that only two models are held at a time.
        model = next(models)
        mean = blended(mean, model, 1 / (fold + 1)) if fold else model
        return model.read(examples.inputs.filter(rows)).scores[:, 0]

    before = folds.out_of_fold(lambda fold, rows: starts[fold].logits(examples.scores[rows]))
    after = folds.out_of_fold(trained_scores)
    unchanged = Adapter(np.ones(1, np.float32), np.zeros_like(biases[0]))
    # Training without a second fold is too slow. All that training changed is an upper bound.
    return Fitted(mean, unchanged, after, folds.share_flipped(before, after))


FINETUNE = Method(fit_finetune, trains_layers=True, fewest_labels=10)
