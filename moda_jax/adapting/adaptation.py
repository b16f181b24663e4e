"""Adapting an instrument to a table: fit on the labelled rows, then stream the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa

from moda_jax.adapting.bias import bias_adapter, fit_bias, matching_adapter, sample_adapter
from moda_jax.adapting.finetune import fit_finetune
from moda_jax.adapting.method import Examples
from moda_jax.adapting.refit import REFITS, SCALE_AND_BIAS, fit_refit
from moda_jax.arrow import take_rows
from moda_jax.errors import ModaError
from moda_jax.instruments.base import Reading
from moda_jax.runtime.progress import track
from moda_jax.stats.probabilities import softmax

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    from moda_jax.instruments.base import Instrument
    from moda_jax.instruments.networks.instrument import Neural
    from moda_jax.models.adapter import Adapter
    from moda_jax.study.labels import Extra, Labelling

METHODS = ("auto", "bias", "refit", "finetune")
_FEWEST_TO_FINETUNE, _MOST_ROWS_FOR_VECTORS = 10, 100_000


@dataclass(frozen=True)
class HeldOut:
    """One model's predictions for every drawn row, made without that row's label."""

    predicted: Int[np.ndarray, " n"]
    instability: float = 0.0


@dataclass(frozen=True)
class Adapted:
    """`probabilities` are out-of-fold for labelled rows. `unadapted` ones used no label.

    There are none of those after fine-tuning, since the table is read once, by the new layers.
    """

    method: str
    instrument: Instrument
    adapter: Adapter | None
    probabilities: Float[np.ndarray, "rows classes"]
    unadapted: Float[np.ndarray, "rows classes"] | None
    familiarity: Float[np.ndarray, " rows"]
    lengths: Int[np.ndarray, " rows"]
    held_out: dict[str, HeldOut]
    converged: bool


def adapt_instrument(
    instrument: Instrument,
    table: pa.Table,
    text_columns: Sequence[str],
    labelling: Labelling,
    extra: Extra,
    *,
    method: str,
    prior: Float[np.ndarray, " classes"] | None,
    excluded_terms: Sequence[str],
    rebuild_vectors: bool,
    seed: int,
) -> Adapted:
    inputs = partial(instrument.inputs, text_columns=text_columns)
    sample = labelling.answered
    labelled = pa.concat_arrays([inputs(take_rows(table, sample.drawn)), extra.inputs])
    if method == "finetune" and len(labelled) < _FEWEST_TO_FINETUNE:
        raise ModaError(
            f"Fine-tuning needs {_FEWEST_TO_FINETUNE} labels or more, and got {len(labelled)}. "
            "Label rows from `moda sample`, or use --method=auto."
        )
    # Even with nothing to learn from, this sheds what an earlier consumer added.
    learned_from = labelled[:0] if method == "bias" else labelled
    instrument, usable = instrument.specialised(learned_from, excluded_terms)
    if rebuild_vectors:
        some = np.sort(np.random.default_rng(seed).permutation(len(table))[:_MOST_ROWS_FOR_VECTORS])
        from moda_jax.training.vectors.rebuilding import with_own_vectors

        texts = inputs(take_rows(table, some))
        instrument = with_own_vectors(instrument, texts, excluded_terms, seed)
    if not len(labelled):
        return _without_labels(instrument, _Stream(instrument, table, inputs), prior)

    anchor, fits = instrument.anchor, {}
    examples, length = _examples(instrument, labelled, usable, sample, extra.labels)
    drawn_scores = np.zeros((len(labelling.drawn), *instrument.shape[1:]))
    drawn_scores[~labelling.skipped] = examples.scores[: len(sample.drawn)]
    skipped = inputs(take_rows(table, labelling.drawn[labelling.skipped]))
    drawn_scores[labelling.skipped] = instrument.read(skipped).scores
    # When fine-tuning, the old layers read the labelled rows alone, so those give DSNorm its mean.
    mean_scores = np.average(examples.scores, 0, examples.weights * examples.trusted)
    if method == "finetune":
        start_from = partial(sample_adapter, examples, anchor, mean_scores, prior)
        tunable = cast("Neural", instrument)
        instrument, fits[method] = fit_finetune(
            tunable, labelled, excluded_terms, examples, start_from, seed
        )

    stream = _Stream(instrument, table, inputs)
    if method in ("auto", "refit"):
        fitted = fit_refit(examples, anchor, REFITS, method == "auto", prior, seed)
        fits[method] = fitted._replace(adapter=_widened(fitted.adapter, usable, length, instrument))
    rows = stream.gathered(fits[method].adapter.weights if method in fits else None)
    if anchor is None:
        weights = examples.weights * examples.trusted
        bare = examples._replace(features=examples.features[:, :0], weights=weights)
        fits["bias"] = fit_refit(bare, None, [SCALE_AND_BIAS], False, prior, seed)
    else:
        mean_scores = mean_scores if method == "finetune" else rows.scores.mean(0, dtype=float)
        fits["bias"] = fit_bias(examples, anchor, mean_scores, prior, seed)

    fitted, by_bias = fits[method], fits["bias"].adapter.logits(drawn_scores)
    logits = fitted.adapter._replace(weights=None).logits(rows.scores) + rows.features
    # The sample can stand for the table only if no row is scored by a model that saw it.
    logits[extra.copies] = fitted.held_out_logits[len(sample.drawn) + extra.copied]
    logits[sample.drawn] = fitted.held_out_logits[: len(sample.drawn)]
    by_bias[~labelling.skipped] = fits["bias"].held_out_logits[: len(sample.drawn)]
    held_out = {
        "before": HeldOut(drawn_scores[:, 0].argmax(1)),
        "bias": HeldOut(by_bias.argmax(1), fits["bias"].instability),
        "after": HeldOut(logits[labelling.drawn].argmax(1), fitted.instability),
    }
    unadapted = None if method == "finetune" else softmax(rows.scores[:, 0])
    converged = all(each.converged for each in fits.values())
    figures = (softmax(logits), unadapted, rows.familiarity, rows.lengths, held_out, converged)
    return Adapted(method, instrument, fitted.adapter, *figures)


class _Stream:
    """The whole table's readings. They start at once, while the adapter is fitted."""

    def __init__(
        self, instrument: Instrument, table: pa.Table, inputs: Callable[[pa.Table], pa.Array]
    ) -> None:
        readings = instrument.pace.map(lambda batch: instrument.read(inputs(batch)), [table])
        self._readings = track(readings, "Scoring", len(table), lambda each: len(each.scores))

    def gathered(self, weights: object = None) -> Reading:
        """Every row's reading, with `features @ weights` in place of the features."""
        parts = [
            (scores, np.zeros_like(scores[:, 0]) if weights is None else features @ weights, *rest)
            for scores, features, *rest in self._readings
        ]
        return Reading(*(np.concatenate(each) for each in zip(*parts, strict=True)))


def _without_labels(instrument: Instrument, stream: _Stream, prior: np.ndarray | None) -> Adapted:
    scores, _, familiarity, lengths = stream.gathered()
    adapter, unadapted = None, softmax(scores[:, 0])
    if prior is not None and instrument.anchor:
        adapter = bias_adapter(instrument.anchor, scores.mean(0, dtype=float), prior)
    elif prior is not None:
        adapter = matching_adapter(scores, prior)
    probabilities = softmax(adapter.logits(scores)) if adapter else unadapted
    figures = (probabilities, unadapted, familiarity, lengths, {}, True)
    return Adapted("bias" if adapter else "none", instrument, adapter, *figures)


def _examples(
    instrument: Instrument,
    labelled: pa.Array,
    usable: np.ndarray,
    sample: Labelling,
    extra_labels: np.ndarray,
) -> tuple[Examples, float]:
    """The examples, and what their features were divided by to make one ridge suit them all."""
    scores, features, *_ = instrument.read(labelled)
    # Measured on all features, or the few that few labels allow would be blown up.
    mean = features.sum(0, dtype=float) / len(labelled)
    length = max(float((features**2).sum(dtype=float) / len(labelled) - mean @ mean), 1e-6) ** 0.5
    weights = np.ones(len(labelled))
    if len(sample.drawn):
        weights[: len(sample.drawn)] = sample.design.weights * len(sample.drawn)
    labels = np.concatenate([sample.labels, extra_labels])
    trusted = np.arange(len(labels)) < (len(sample.drawn) or len(labels))
    return Examples(scores, features[:, usable] / length, labels, weights, trusted), length


def _widened(
    adapter: Adapter, usable: np.ndarray, length: float, instrument: Instrument
) -> Adapter:
    """Spread weights on the usable features over all of the instrument's."""
    if adapter.weights is None:
        return adapter
    weights = np.zeros(instrument.shape[::2], np.float32)
    weights[usable] = adapter.weights / length
    return adapter._replace(weights=weights)
