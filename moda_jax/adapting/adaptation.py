"""Adapting an instrument to a table: fit on the labelled rows, and score all the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.adapting.embeddings import smoothings_for
from moda_jax.adapting.labelled_sets import LabelledSets
from moda_jax.adapting.method import Contribution, Fitted, Method, Task
from moda_jax.adapting.stacking import STACK
from moda_jax.adapting.table_reader import TableReader
from moda_jax.adapting.train_labels import TrainLabels
from moda_jax.arrow import take_rows
from moda_jax.errors import ModaError
from moda_jax.instruments.base import Instrument
from moda_jax.instruments.stack import Stack
from moda_jax.instruments.storing import spans_of
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float, Int, Shaped
from moda_jax.study.labels import Labels
from moda_jax.study.variable import Variable
from moda_jax.text.selection import with_variants

METHODS = ("auto", "bias", "refit", "finetune")
_MOST_ROWS_FOR_VECTORS = 100_000
# Layers that are about to be trained read this many unlabelled rows for the checks, if there are
# labels enough for a check to find anything.
_COMPARED_BEFORE_TRAINING, _FEWEST_TO_COMPARE = 250, 50


class OutOfFold(NamedTuple):
    """One model's value for every drawn row, predicted without that row's label."""

    predicted: Shaped[np.ndarray, " n"]
    instability: float = 0.0


@dataclass(frozen=True)
class Reviewed:
    """What an instrument made of the table, before any label of the consumer's touched it.

    Attributes:
        compared: The drawn rows and some random others, in order, for checks to compare.
        unadapted: Their logits. They are all 0 if the instrument has no scores.
        by_members: Their logits by each member of a stack, side by side.
        familiarity, lengths: As in `Reading`.
    """

    compared: Int[np.ndarray, " compared"]
    unadapted: Float[np.ndarray, "compared classes"]
    by_members: Float[np.ndarray, "compared scores"]
    familiarity: Float[np.ndarray, " rows"]
    lengths: Int[np.ndarray, " rows"]


@dataclass(frozen=True)
class Measured:
    """What an adapted model says of one variable.

    Attributes:
        probabilities: Every row's. Those of labelled rows are out of fold.
        out_of_fold: The predictions `after` adapting and, of a model that came with scores,
            `before` it and by the paper's `bias`.
        contributions: Those of a stack's members, for the answered rows of the sample.
    """

    probabilities: Float[np.ndarray, "rows classes"]
    out_of_fold: dict[str, OutOfFold] = field(default_factory=dict)
    contributions: dict[str, Contribution] | None = None
    converged: bool = True


@dataclass(frozen=True)
class Adapted:
    """An adapted model, what it says of each variable, and the `texts` that it learned from."""

    method: str
    instrument: Instrument
    adapter: Adapter | None
    reviewed: Reviewed
    measured: list[Measured]
    texts: pa.Array | None = None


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
    instrument: Instrument,
    table: pa.Table,
    text_columns: Sequence[str],
    labels: Sequence[Labels],
    chosen: Sequence[TrainLabels],
    *,
    method: str,
    prior: Float[np.ndarray, " classes"] | None,
    excluded_terms: Sequence[str],
    rebuild_vectors: bool,
    seed: int,
) -> Adapted:
    """`labels` and `chosen` hold each variable's. Only a stack takes several."""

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
    if rebuild_vectors:
        from moda_jax.training.vectors.rebuilding import with_own_vectors

        some = np.sort(np.random.default_rng(seed).permutation(len(table))[:_MOST_ROWS_FOR_VECTORS])
        instrument = with_own_vectors(instrument, inputs_of(some), excluded_terms, seed)
    longest = max(labels, key=len)
    compared = longest.draws.with_others(seed)
    if how.trains_layers:
        others = _COMPARED_BEFORE_TRAINING if len(longest.answered) >= _FEWEST_TO_COMPARE else 0
        compared = longest.draws.with_others(seed, others)
    if not len(labelled):
        reader = TableReader(instrument, table, text_columns)
        return _without_labels(reader, longest.variable, prior, compared)

    examples = sets.examples(instrument)
    smoothings = smoothings_for(instrument, table, text_columns, seed) if how is STACK else {}
    # Layers that are about to change read only the labelled rows, so those give DSNorm its mean.
    reader = None if how.trains_layers else TableReader(instrument, table, text_columns)
    sample_mean = partial(np.average, examples[0][0].scores, 0, examples[0][0].table_weights)
    mean_scores = reader.mean_scores if reader else sample_mean
    common = (usable, mean_scores, prior, hidden, seed, smoothings, len(labels) == 1)
    tasks = [
        Task(instrument, each.variable, own, *common, shared)
        for each, (own, shared) in zip(labels, examples, strict=True)
    ]
    fits = [how.fit(task) for task in tasks]
    adapter = _side_by_side([fitted.adapter for fitted in fits])
    reader = reader or TableReader(fits[0].instrument, table, text_columns)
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
    return Measured(
        variable.expected(logits), {"after": after}, fitted.contributions, fitted.converged
    )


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
