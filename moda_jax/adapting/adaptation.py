"""Adapting an instrument to a table: fit on the labelled rows, and score all the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.adapting.bias import BIAS, bias_adapter, matching_adapter
from moda_jax.adapting.finetune import FINETUNE
from moda_jax.adapting.method import Examples, Task
from moda_jax.adapting.refit import AUTO, REFIT
from moda_jax.adapting.table_reader import TableReader
from moda_jax.adapting.train_labels import TrainLabels
from moda_jax.arrow import is_text, take_rows
from moda_jax.errors import ModaError
from moda_jax.instruments.base import Instrument
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float, Int
from moda_jax.study.labels import Labels
from moda_jax.study.variable import Variable
from moda_jax.text.selection import with_variants

METHODS = {"auto": AUTO, "bias": BIAS, "refit": REFIT, "finetune": FINETUNE}
_MOST_ROWS_FOR_VECTORS = 100_000
# Layers that are about to be trained read this many unlabelled rows for the checks, if there are
# labels enough for a check to find anything.
_COMPARED_BEFORE_TRAINING, _FEWEST_TO_COMPARE = 250, 50


class OutOfFold(NamedTuple):
    """One model's class for every drawn row, predicted without that row's label."""

    predicted: Int[np.ndarray, " n"]
    instability: float = 0.0


@dataclass(frozen=True)
class Adapted:
    """An adapted model, and what it says of the table.

    Attributes:
        probabilities: Every row's. Those of labelled rows are out of fold.
        compared: The drawn rows and some random others, in order, for checks to compare.
        unadapted: Their logits before adapting, which none of the consumer's labels has touched.
        familiarity, lengths: As in `Reading`.
        out_of_fold: The predictions `before` adapting, by the paper's `bias`, and `after`.
    """

    method: str
    instrument: Instrument
    adapter: Adapter | None
    probabilities: Float[np.ndarray, "rows classes"]
    compared: Int[np.ndarray, " compared"]
    unadapted: Float[np.ndarray, "compared classes"]
    familiarity: Float[np.ndarray, " rows"]
    lengths: Int[np.ndarray, " rows"]
    out_of_fold: dict[str, OutOfFold] = field(default_factory=dict)
    converged: bool = True


def adapt_instrument(
    instrument: Instrument,
    table: pa.Table,
    text_columns: Sequence[str],
    labels: Labels,
    chosen: TrainLabels,
    *,
    method: str,
    prior: Float[np.ndarray, " classes"] | None,
    excluded_terms: Sequence[str],
    rebuild_vectors: bool,
    seed: int,
) -> Adapted:
    how, variable, sample = METHODS[method], labels.variable, labels.answered

    def inputs_of(rows: np.ndarray) -> pa.Array:
        return instrument.inputs(take_rows(table, rows), text_columns)

    labelled = pa.concat_arrays([inputs_of(sample.draws.rows), chosen.inputs])
    if len(labelled) < how.fewest_labels:
        raise ModaError(
            f"--method={method} needs {how.fewest_labels} labels or more, and got {len(labelled)}. "
            "Label rows from `moda sample`, or use --method=auto."
        )
    hidden = with_variants(excluded_terms, labelled) if is_text(labelled) else excluded_terms
    # Even with nothing to learn from, this sheds what an earlier consumer added.
    learned_from = labelled if how.weighs_features else labelled[:0]
    instrument, usable = instrument.specialised(learned_from, hidden)
    if rebuild_vectors:
        from moda_jax.training.vectors.rebuilding import with_own_vectors

        some = np.sort(np.random.default_rng(seed).permutation(len(table))[:_MOST_ROWS_FOR_VECTORS])
        instrument = with_own_vectors(instrument, inputs_of(some), excluded_terms, seed)
    compared = labels.draws.with_others(seed)
    if how.trains_layers:
        others = _COMPARED_BEFORE_TRAINING if len(sample) >= _FEWEST_TO_COMPARE else 0
        compared = labels.draws.with_others(seed, others)
    if not len(labelled):
        reader = TableReader(instrument, table, text_columns)
        return _without_labels(reader, variable, prior, compared)

    examples = _examples(instrument, labelled, sample, chosen.values)
    drawn_scores = np.zeros((len(labels), *instrument.shape[1:]))
    drawn_scores[~labels.skipped] = examples.scores[: len(sample)]
    drawn_scores[labels.skipped] = instrument.read(
        inputs_of(labels.draws.rows[labels.skipped])
    ).scores

    # Layers that are about to change read only the labelled rows, so those give DSNorm its mean.
    reader = None if how.trains_layers else TableReader(instrument, table, text_columns)
    sample_mean = partial(np.average, examples.scores, 0, examples.table_weights)
    mean_scores = reader.mean_scores if reader else sample_mean
    task = Task(instrument, variable, examples, usable, mean_scores, prior, hidden, seed)
    fitted = how.fit(task)
    reader = reader or TableReader(fitted.instrument, table, text_columns)
    rows = reader.result(fitted.adapter.weights)
    before = (
        instrument.read(inputs_of(compared)).scores if how.trains_layers else rows.scores[compared]
    )
    baseline = fitted if how is BIAS else BIAS.fit(task)

    logits = fitted.adapter._replace(weights=None).logits(rows.scores) + rows.effect
    # The sample can stand for the table only if no row is scored by a model that saw its label.
    logits[chosen.table_rows] = fitted.out_of_fold[len(sample) + chosen.label_of_row]
    logits[sample.draws.rows] = fitted.out_of_fold[: len(sample)]
    by_bias = baseline.adapter.logits(drawn_scores)
    by_bias[~labels.skipped] = baseline.out_of_fold[: len(sample)]
    return Adapted(
        method,
        fitted.instrument,
        fitted.adapter,
        variable.expected(logits),
        compared,
        before[:, 0],
        rows.familiarity,
        rows.lengths,
        {
            "before": OutOfFold(variable.predicted(drawn_scores[:, 0])),
            "bias": OutOfFold(variable.predicted(by_bias), baseline.instability),
            "after": OutOfFold(variable.predicted(logits[labels.draws.rows]), fitted.instability),
        },
        fitted.converged and baseline.converged,
    )


def _without_labels(
    reader: TableReader,
    variable: Variable,
    prior: np.ndarray | None,
    compared: np.ndarray,
) -> Adapted:
    rows, anchor, adapter = reader.result(), reader.instrument.anchor, None
    if prior is not None and anchor:
        adapter = bias_adapter(anchor, reader.mean_scores(), prior)
    elif prior is not None:
        adapter = matching_adapter(rows.scores, prior)
    return Adapted(
        "bias" if adapter else "none",
        reader.instrument,
        adapter,
        variable.expected(adapter.logits(rows.scores) if adapter else rows.scores[:, 0]),
        compared,
        rows.scores[compared, 0],
        rows.familiarity,
        rows.lengths,
    )


def _examples(
    instrument: Instrument, labelled: pa.Array, sample: Labels, chosen: Int[np.ndarray, " chosen"]
) -> Examples:
    """The random sample's rows, followed by those that somebody chose."""
    reading, weights = instrument.read(labelled), np.ones(len(labelled))
    if len(sample):
        weights[: len(sample)] = sample.draws.design.weights * len(sample)
    labels = np.concatenate([sample.values, chosen])
    representative = np.arange(len(labels)) < (len(sample) or len(labels))
    return Examples(labelled, reading.scores, reading.features, labels, weights, representative)
