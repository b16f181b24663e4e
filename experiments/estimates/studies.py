"""Simulated studies: a table that is drawn from a corpus, labels for some rows, and `adapt`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from absl import flags

import moda_jax
from experiments import common
from moda_jax.estimands.measurement import Measurement, Provenance
from moda_jax.io.tables.columns import text_of
from moda_jax.io.tables.frames import as_frame
from moda_jax.io.tables.reading import read_table
from moda_jax.runtime.checkpoints import Checkpoints, fingerprint
from moda_jax.stats.design import members_of
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Labels
from moda_jax.study.names import categories
from moda_jax.study.rating import rating_of
from moda_jax.study.variable import Categorical, Variable

LABELS = flags.DEFINE_list("labels", ["100", "250", "1000"], "Numbers of labelled rows.")
DRAWS = flags.DEFINE_integer("draws", 500, "Studies for each number of labels.")
RATINGS = flags.DEFINE_string("ratings", None, "The column of ratings to measure, if not label.")
PREDICTION_COLUMN = flags.DEFINE_list("prediction_column", [], "adapt's prediction_column.")
CLUSTER = flags.DEFINE_string("cluster", None, "Column whose groups a table is drawn in.")
RESAMPLE = flags.DEFINE_bool("resample", True, "Draw each table anew, or take the whole corpus.")
SHUFFLE = flags.DEFINE_bool("shuffle", False, "Shuffle the predictions, as from a useless model.")


class Study(NamedTuple):
    """A table with all its labels, and what `adapt` made of it from the `drawn` rows' labels."""

    table: pd.DataFrame
    drawn: np.ndarray
    measurement: Measurement
    about: dict[str, Any]


def label_column() -> str:
    return RATINGS.value or "label"


def population() -> pd.DataFrame:
    """The corpus, or `--domain_rows` of it. The column `words` counts each text's words."""
    corpus = as_frame(read_table(common.DATA.value[0])).dropna(subset=label_column())
    corpus = corpus.sample(frac=1, random_state=common.SEED.value)[: common.DOMAIN_ROWS.value]
    return corpus.assign(words=corpus["text"].str.split().str.len()).reset_index(drop=True)


def resampled(corpus: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Rows, or whole clusters, drawn with replacement. A cluster's copies are numbered apart."""
    if not CLUSTER.value:
        return corpus.sample(frac=1, replace=True, random_state=rng).reset_index(drop=True)
    members = members_of(pd.factorize(corpus[CLUSTER.value])[0])
    chosen = [members[n] for n in rng.integers(len(members), size=len(members))]
    numbers = np.repeat(np.arange(len(chosen)), [*map(len, chosen)])
    table = corpus.iloc[np.concatenate(chosen)].reset_index(drop=True)
    return table.assign(**{CLUSTER.value: numbers})


def variable_of(corpus: pd.DataFrame) -> Variable:
    """From all the labels. A sample may not show every class, or the whole scale."""
    cells = _cells(corpus)
    if RATINGS.value:
        return rating_of(RATINGS.value, cells)
    return Categorical(tuple(categories(cells)[0]))


def _cells(table: pd.DataFrame) -> pa.Array:
    return text_of(read_table(table[[label_column()]]), label_column())


def measurement_of(
    table: pd.DataFrame,
    variable: Variable,
    drawn: np.ndarray,
    predictions: np.ndarray | None = None,
) -> Measurement:
    """As `adapt` would leave it. With no `predictions`, the model knows nothing."""
    size = len(table), len(variable.classes)
    if predictions is None:
        probabilities = np.full(size, 1 / size[1])
    else:
        probabilities = variable.outcomes(predictions[:, 0]) if RATINGS.value else predictions
    draws = Draws.stratified(np.zeros(len(table), int), drawn)
    labels = Labels(variable, draws, variable.parse(_cells(table.iloc[drawn])))
    settings = dict.fromkeys(("weight_column", "cluster", "probability_column"))
    estimates = {"name": variable.name, "settings": settings, "warnings": []}
    others = read_table(table.drop(columns=["text", label_column()]))
    return Measurement(others, [labels], [probabilities], estimates, [], Provenance("", "", ""))


def studies(corpus: pd.DataFrame) -> Iterator[Study]:
    """With `--out`, predictions are kept, so that other questions can be asked of them quickly."""
    kept = common.OUT.value and Checkpoints(Path(common.OUT.value) / "checkpoints")
    base, variable = common.BASE.value and common.BASE.value[0], variable_of(corpus)
    options = {"base": base, "ratings": RATINGS.value, "prediction_column": PREDICTION_COLUMN.value}
    columns = ["prediction"] if RATINGS.value else [f"p_{name}" for name in variable.classes]
    for draw in range(DRAWS.value):
        for count in map(int, LABELS.value):
            rng = np.random.default_rng([common.SEED.value, count, draw])
            table = resampled(corpus, rng) if RESAMPLE.value else corpus
            drawn = np.sort(rng.permutation(len(table))[:count])
            name = fingerprint(options, drawn, pd.util.hash_pandas_object(table["text"]).to_numpy())
            if kept and name in kept:
                predictions = kept.load(name)["predictions"]
            else:
                shown = table[["text", *PREDICTION_COLUMN.value]]
                data = shown.join(table[label_column()].iloc[drawn])
                result = moda_jax.adapt(data=data, assume_random=True, seed=draw, **options)
                predictions = np.column_stack([result.table[column] for column in columns])
                if kept:
                    kept.save(name, {"predictions": predictions})
            if SHUFFLE.value:
                predictions = rng.permutation(predictions)
            measurement = measurement_of(table, variable, drawn, predictions)
            yield Study(table, drawn, measurement, {"labels": count, "draw": draw})
