"""Adapting an instrument to a table: fit on the labelled rows, and score all the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name

import numpy as np
import pyarrow as pa

from moda_jax.adapting.embeddings import smoothings_for
from moda_jax.adapting.labelled_sets import LabelledSets
from moda_jax.adapting.method import Fitted, Method, Task
from moda_jax.adapting.results import Adapted, Measured, OutOfFold, Reviewed
from moda_jax.adapting.stacking import STACK
from moda_jax.adapting.table_reader import ReadRows, TableReader
from moda_jax.adapting.train_labels import TrainLabels, read_train_labels
from moda_jax.arrow import take_rows
from moda_jax.errors import ModaError
from moda_jax.instruments.base import Instrument
from moda_jax.instruments.stack import Stack
from moda_jax.instruments.storing import spans_of
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float
from moda_jax.study.draws import COMPARED_ROWS
from moda_jax.study.labels import Labels
from moda_jax.study.variable import Variable
from moda_jax.text.selection import with_variants

METHODS = ("auto", "bias", "refit", "finetune")
_MOST_ROWS_FOR_VECTORS = 100_000
# Layers that are about to be trained read this many unlabelled rows for the checks, if there are
# labels enough for a check to find anything.
_COMPARED_BEFORE_TRAINING, _FEWEST_TO_COMPARE = 250, 50


@dataclass(frozen=True)
class LabelledTable:
    """A table with its labels, and the consumer's choices that any model is adapted under.

    Attributes:
        labels: Each variable's. Only a stack takes several.
        train_labels: A table of labelled rows that were not drawn at random.
        prior: Class shares that are known from elsewhere.
    """

    table: pa.Table
    text_columns: Sequence[str]
    labels: Sequence[Labels]
    train_labels: pa.Table | None = None
    prior: Float[np.ndarray, " classes"] | None = None
    excluded_terms: Sequence[str] = ()
    rebuild_vectors: bool = False
    seed: int = 0

    def chosen(self, instrument: Instrument) -> list[TrainLabels]:
        """Each variable's train labels, with their rows as this instrument takes them."""
        return [
            read_train_labels(self.train_labels, instrument, self.table, each, self.text_columns)
            for each in self.labels
        ]


def method_for(name: str, instrument: Instrument, labels: int) -> Method:
    """Stacks and sentence embeddings are stacked. JAX is imported only for the others."""
    if name == "finetune":
        return resolve_name("moda_jax.adapting.finetune:FINETUNE")
    if name == "bias":
        return resolve_name("moda_jax.adapting.bias:BIAS")
    can_be_stacked = instrument.blocks[-1].kind == "embedding" and labels >= STACK.fewest_labels
    if isinstance(instrument, Stack) or (name == "auto" and can_be_stacked):
        return STACK
    return resolve_name(f"moda_jax.adapting.refit:{name.upper()}")


def adapt_instrument(
    instrument: Instrument, given: LabelledTable, method: str, part: ReadRows | None = None
) -> Adapted:
    """Fit the labels, and score the table. Rows outside any `part` get placeholders."""
    table, text_columns, labels, seed = given.table, given.text_columns, given.labels, given.seed
    chosen, prior, excluded_terms = given.chosen(instrument), given.prior, given.excluded_terms

    def inputs_of(rows: np.ndarray) -> pa.Array:
        return instrument.inputs(take_rows(table, rows), text_columns)

    sets = LabelledSets(labels, chosen, inputs_of)
    how = method_for(method, instrument, sets.fewest)
    if sets.fewest < how.fewest_labels:
        subject = f"--method={method}" if how.trains_layers else "Learning from the labels"
        scarcest = labels[sets.sizes.index(sets.fewest)].variable.name
        raise ModaError(
            f"{subject} needs {how.fewest_labels} labels or more, and got {sets.fewest}"
            f"{f' of {scarcest!r}' * (len(labels) > 1)}. Label rows from `moda sample`"
            f"{', or use --method=auto' * how.trains_layers}."
        )
    labelled = pa.concat_arrays(sets.inputs)
    texts = instrument.texts(labelled)
    hidden = excluded_terms if texts is None else with_variants(excluded_terms, texts)
    # Even with nothing to learn from, this sheds what an earlier consumer added.
    learned_from = labelled if how.weighs_features else labelled[:0]
    instrument, usable = instrument.specialised(learned_from, hidden)
    if given.rebuild_vectors:
        from moda_jax.training.vectors.rebuilding import with_own_vectors

        some = np.sort(np.random.default_rng(seed).permutation(len(table))[:_MOST_ROWS_FOR_VECTORS])
        instrument = with_own_vectors(instrument, inputs_of(some), excluded_terms, seed)
    longest, others = max(labels, key=len), COMPARED_ROWS
    if how.trains_layers:
        others = _COMPARED_BEFORE_TRAINING if len(longest.answered) >= _FEWEST_TO_COMPARE else 0
    if part:
        compared = np.union1d(longest.draws.rows, part.random.rows[:others])
    else:
        compared = longest.draws.with_others(seed, others)
    if not len(labelled):
        reader = TableReader(instrument, table, text_columns)
        return _without_labels(reader, longest.variable, prior, compared)

    examples = sets.examples(instrument)
    readable = take_rows(table, part.rows) if part else table
    smoothings = smoothings_for(instrument, readable, text_columns, seed) if how is STACK else {}
    # Layers that are about to change read only the labelled rows, so those give DSNorm its mean.
    reader = None if how.trains_layers else TableReader(instrument, table, text_columns, part)
    sample_mean = partial(np.average, examples[0][0].scores, 0, examples[0][0].table_weights)
    mean_scores = reader.mean_scores if reader else sample_mean
    common = (usable, mean_scores, prior, hidden, seed, smoothings, len(labels) == 1)
    tasks = [
        Task(instrument, each.variable, own, *common, shared)
        for each, (own, shared) in zip(labels, examples, strict=True)
    ]
    fits = [how.fit(task) for task in tasks]
    adapter = _side_by_side([fitted.adapter for fitted in fits])
    reader = reader or TableReader(fits[0].instrument, table, text_columns, part)
    rows = reader.result(adapter.weights)
    before = (
        instrument.read(inputs_of(compared)).scores if how.trains_layers else rows.scores[compared]
    )
    logits = adapter._replace(weights=None).logits(rows.scores) + rows.effect
    spans = spans_of([each.variable for each in labels])
    measured = [*map(_measured, (logits[:, span] for span in spans), labels, chosen, fits)]
    if instrument.has_scores:
        drawn_scores = before[np.searchsorted(compared, longest.draws.rows)]
        by_bias = fits[0] if method == "bias" else method_for("bias", instrument, 0).fit(tasks[0])
        measured = [_with_baselines(measured[0], longest, drawn_scores, by_bias)]
    reviewed = Reviewed(compared, before[:, 0], rows.members[compared], *rows[2:4])
    return Adapted(method, fits[0].instrument, adapter, reviewed, measured, texts)


def _side_by_side(adapters: Sequence[Adapter]) -> Adapter:
    """One adapter for all the variables' classes."""
    if len(adapters) == 1:
        return adapters[0]
    _, biases, weights = zip(*adapters, strict=True)
    return Adapter(adapters[0].scale, np.concatenate(biases), np.hstack(weights))


def _measured(
    logits: Float[np.ndarray, "rows classes"], labels: Labels, chosen: TrainLabels, fitted: Fitted
) -> Measured:
    variable, sample = labels.variable, labels.answered
    # The sample can stand for the table only if no row is scored by a model that saw its label.
    logits[chosen.table_rows] = fitted.out_of_fold[len(sample) + chosen.label_of_row]
    logits[sample.draws.rows] = fitted.out_of_fold[: len(sample)]
    after = OutOfFold(variable.predicted(logits[labels.draws.rows]), fitted.instability)
    about = (fitted.contributions, fitted.converged, len(chosen.values))
    return Measured(variable.expected(logits), {"after": after}, *about)


def _with_baselines(
    measured: Measured,
    labels: Labels,
    scores: Float[np.ndarray, "n heads classes"],
    by_bias: Fitted,
) -> Measured:
    """Add the drawn rows' predictions from their unadapted `scores`, and by the paper's method."""
    logits, predicted = by_bias.adapter.logits(scores), labels.variable.predicted
    logits[~labels.skipped] = by_bias.out_of_fold[: len(labels.answered)]
    baselines = {
        "before": OutOfFold(predicted(scores[:, 0])),
        "bias": OutOfFold(predicted(logits), by_bias.instability),
    }
    converged = measured.converged and by_bias.converged
    return replace(measured, out_of_fold=baselines | measured.out_of_fold, converged=converged)


def _without_labels(
    reader: TableReader,
    variable: Variable,
    prior: np.ndarray | None,
    compared: np.ndarray,
) -> Adapted:
    from moda_jax.adapting.bias import bias_adapter, matching_adapter

    rows, anchor, adapter = reader.result(), reader.instrument.anchor, None
    if prior is not None and anchor:
        adapter = bias_adapter(anchor, reader.mean_scores(), prior)
    elif prior is not None:
        adapter = matching_adapter(rows.scores, prior)
    return Adapted(
        "bias" if adapter else "none",
        reader.instrument,
        adapter,
        Reviewed(compared, rows.scores[compared, 0], rows.members[compared], *rows[2:4]),
        [
            Measured(
                variable.expected(adapter.logits(rows.scores) if adapter else rows.scores[:, 0])
            )
        ],
    )
