"""Accuracy of averaged word vectors: generic, and adapted by each alignment.

    python -m experiments.paper2.alignment --data=mr.parquet,sst5.parquet --vectors=glove.bin

Vectors are adapted on all the texts, without labels. A ridge classifier, with its penalty chosen
on the training rows, is scored by 5-fold cross-validation. `error` is the standard error, over
the draws, of the gain on the generic vectors.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from absl import flags
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import cross_val_score

import moda_jax
from experiments import common, results
from moda_jax.text.tokens import tokenize
from moda_jax.text.vocabulary import Vocabulary

ROWS = flags.DEFINE_integer("rows", 2000, "Rows in each draw.")
DRAWS = flags.DEFINE_integer("draws", 5, "Draws from each corpus.")

SETTINGS = {
    "generic": {"beta": 0.0},
    "rotation": {"alignment": "rotation"},
    "kcca": {"alignment": "kcca"},
    "paper": {"recipe": "paper"},
}


def measure(corpus: pd.DataFrame) -> Iterator[dict[str, object]]:
    for seed in range(common.SEED.value, common.SEED.value + DRAWS.value):
        rows = corpus.sample(ROWS.value, random_state=seed)
        tokens = tokenize(pa.array(rows["text"].tolist()), "web")
        accuracies = {}
        for name, options in SETTINGS.items():
            words, values = moda_jax.embed(rows, common.VECTORS.value, seed=seed, **options).vectors
            sums = Vocabulary(words).count(tokens) @ values
            means = sums / tokens.documents.lengths.clip(1)[:, None]
            model = RidgeClassifierCV(np.logspace(-2, 2, 9))
            accuracies[name] = cross_val_score(model, means, rows["label"].to_numpy()).mean()
            gain = accuracies[name] - accuracies["generic"]
            yield {"seed": seed, "vectors": name, "accuracy": accuracies[name], "gain": gain}


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": name, **row} for name, corpus in common.corpora() for row in measure(corpus)
    )
    figures = {"accuracy": ("accuracy", "mean"), "gain": ("gain", "mean"), "error": ("gain", "sem")}
    results.report(rows, rows.groupby(["corpus", "vectors"], sort=False).agg(**figures))


if __name__ == "__main__":
    common.launch(main, needs=("data", "vectors"), rows=100, draws=1)
