"""`evaluate`: a model's metrics on labelled text, and a test against another model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, check_level, check_seed, listed, warn
from moda_jax.estimands.metrics import confusion_matrix, metrics
from moda_jax.io.tables.columns import Names, numbers_of, split_names
from moda_jax.io.tables.frames import Data, aligned, cells_of
from moda_jax.io.tables.reading import read_table
from moda_jax.runtime.progress import track
from moda_jax.shapes import Int
from moda_jax.stats.design import Design
from moda_jax.stats.significance import mcnemar_p, mcnemar_power
from moda_jax.study.names import BLANK, ClassNames, label_key
from moda_jax.study.sheets import PROBABILITY, is_sample
from moda_jax.workflows.load import BundleLike, load


def evaluate(
    bundle: BundleLike,
    data: Data,
    labels: Any = None,
    *,
    against: BundleLike | None = None,
    classes: ClassNames = None,
    against_classes: ClassNames = None,
    level: float = 0.95,
    text_column: Names = "text",
    label_column: str = "label",
    seed: int = 0,
) -> dict[str, Any]:
    """Measure a model on the labelled rows, taken as a random sample of more such text.

    The rows must be new to the model. For those that adapted it, see `adapt`'s estimates.
    With `against`, the result gains that model's metrics, McNemar's exact test, and the
    test's power at a significance level of `1 - level`.
    """
    check_level(level)
    check_seed(seed)
    first, text_columns = load(bundle, classes=classes), split_names(text_column)
    second = None if against is None else load(against, classes=against_classes)
    if second and {*map(label_key, first.classes)} != {*map(label_key, second.classes)}:
        raise ModaError(
            f"The models' classes differ: {listed(first.classes)} against "
            f"{listed(second.classes)}. Rename them with --classes or --against_classes."
        )
    table = read_table(data, [*first.instrument.columns(text_columns), label_column])
    truth = first.variable.parse(
        cells_of(table, aligned(labels, data), label_column, "label_column")
    )
    table, truth = table.filter(truth != BLANK), truth[truth != BLANK]
    if not len(truth):
        raise ModaError(f"No row has a label in {label_column!r}. Check --label_column.")

    design = Design.unlimited(np.ones(len(truth)))
    if is_sample(table):
        design = Design.unlimited(_inclusion_probabilities(table))
        if first.adapter or (second and second.adapter):
            warn("If this sample adapted the model, these figures flatter it. Use adapt's instead.")

    def measured(predicted: np.ndarray) -> dict[str, Any]:
        found = metrics(truth, predicted, first.classes, design, level)
        confusion = confusion_matrix(truth, predicted, len(first.classes)).tolist()
        return msgspec.to_builtins(found) | {"confusion": confusion}

    predicted = _predicted(first, table, text_columns)
    result = {"rows": len(truth), "level": level, **measured(predicted)}
    if second:
        renumber = first.variable.parse(pa.array(second.classes))
        other = renumber[_predicted(second, table, text_columns)]
        only_first = int(((predicted == truth) & (other != truth)).sum())
        only_second = int(((predicted != truth) & (other == truth)).sum())
        result["against"] = measured(other)
        result["mcnemar"] = {
            "only_bundle_right": only_first,
            "only_against_right": only_second,
            "p": float(mcnemar_p(only_first, only_second)),
            "power": mcnemar_power(only_first, only_second, len(truth), 1 - level, seed),
        }
    return result


def _inclusion_probabilities(sample: pa.Table) -> np.ndarray:
    probabilities = numbers_of(sample, PROBABILITY)
    if not (probabilities > 0).all():
        raise ModaError(f"The sample's {PROBABILITY!r} column has gaps or zeros. Restore it.")
    return probabilities


def _predicted(
    model: Bundle, table: pa.Table, text_columns: Sequence[str]
) -> Int[np.ndarray, " rows"]:
    instrument = model.instrument
    parts = instrument.batching.map(
        lambda inputs: model.variable.predicted(model.logits(instrument.read(inputs))),
        [instrument.inputs(table, text_columns)],
    )
    return np.concatenate(list(track(parts, "Scoring", len(table), len)))
