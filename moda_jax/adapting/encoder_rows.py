"""`--encoder_rows`: an encoder reads a random part of a large table, and a word model all of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from moda_jax.adapting.adaptation import LabelledTable, adapt_instrument
from moda_jax.adapting.members import WORDS, words_member
from moda_jax.adapting.results import Adapted, Measured, OutOfFold, Refined
from moda_jax.adapting.stacking import STACK
from moda_jax.adapting.table_reader import ReadRows
from moda_jax.arrow import take_rows
from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, warn
from moda_jax.instruments.base import Instrument
from moda_jax.instruments.stack import Member, Stack
from moda_jax.io.tables.columns import texts_of
from moda_jax.runtime.progress import duration
from moda_jax.shapes import Int
from moda_jax.stats.design import draw_order
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Labels

_SUGGESTED_ROWS, _LONG_SECONDS = 20_000, 600
# Less text than this is soon read by any encoder, and timing it would cost more than it tells.
_FEWEST_BYTES_TO_TIME = 1 << 19
# The random rows must be independent of the labelled ones, which this very seed may have drawn.
_STREAM = 1 << 40


def has_encoder(instrument: Instrument) -> bool:
    return instrument.without_encoder() is not instrument


def warn_if_long(instrument: Instrument, table: pa.Table, text_columns: Sequence[str]) -> None:
    """Say so if its encoders would take over ten minutes to read what they do not remember."""
    if not has_encoder(instrument):
        return
    inputs = instrument.inputs(table, text_columns)
    if (texts := instrument.texts(inputs)) is None or texts.nbytes < _FEWEST_BYTES_TO_TIME:
        return
    if (seconds := instrument.encoder_seconds(inputs)) > _LONG_SECONDS:
        power_of_ten = 10 ** int(np.log10(max(len(table) / 2, 1)))
        fewer = min(_SUGGESTED_ROWS, power_of_ten)
        warn(
            f"The encoder will take about {duration(seconds)} to read {len(table):,} rows. "
            f"With --encoder_rows={fewer} it reads only the labelled rows and that many others, "
            "and the estimates still hold. A run that is stopped keeps what it has read."
        )


def adapt_on_part(model: Bundle, given: LabelledTable, method: str, count: int) -> Adapted:
    """Adapt the model on the labelled rows and `count` others, and a word model on all the rows."""
    if not has_encoder(model.instrument):
        warn("This model has no encoder, so --encoder_rows changes nothing.")
        return adapt_instrument(model.instrument, given, method)
    table, labels, chosen = given.table, given.labels, given.chosen(model.instrument)
    own = [*(each.draws.rows for each in labels), *(each.table_rows for each in chosen)]
    labelled = np.unique(np.concatenate(own))
    if len(labelled) + count >= len(table):
        warn_if_long(model.instrument, table, given.text_columns)
        whole = adapt_instrument(model.instrument, given, method)
        return replace(whole, read=np.arange(len(table)))
    fewest = min(len(a.answered) + len(b.values) for a, b in zip(labels, chosen, strict=True))
    if fewest < STACK.fewest_labels:
        raise ModaError(
            "With --encoder_rows, a word model stands in for the encoder. That needs "
            f"{STACK.fewest_labels} labels or more, and got {fewest}. Label rows from "
            "`moda sample`."
        )
    part = _part(max(labels, key=len).draws.strata, labelled, count, given.seed)
    warn_if_long(model.instrument, take_rows(table, part.rows), given.text_columns)
    by_encoder = adapt_instrument(model.instrument, given, method, part)
    by_words = adapt_instrument(
        _word_model(model, texts_of(table, given.text_columns)), given, "auto"
    )
    familiarity = np.full(len(table), np.nan, np.float32)
    familiarity[part.rows] = by_encoder.reviewed.familiarity[part.rows]
    return replace(
        by_encoder,
        reviewed=replace(
            by_encoder.reviewed, familiarity=familiarity, lengths=by_words.reviewed.lengths
        ),
        measured=[
            _refined(*each, part)
            for each in zip(by_words.measured, by_encoder.measured, labels, strict=True)
        ],
        read=part.rows,
    )


def _part(
    strata: Int[np.ndarray, " rows"], labelled: Int[np.ndarray, " n"], count: int, seed: int
) -> ReadRows:
    """Draw `count` unlabelled rows, equally from each stratum. A larger count extends the draw."""
    order = draw_order(strata, _STREAM + seed)
    others = np.flatnonzero(~np.isin(order, labelled, kind="table"))
    random = Draws.stratified(strata, order[: others[count - 1] + 1])
    return ReadRows(np.union1d(random.rows, labelled), random)


def _word_model(model: Bundle, texts: pa.Array) -> Stack:
    """A stack of the texts' words, and of all that the model has beside its encoders."""
    whole, classes = model.instrument, model.instrument.shape[2]
    if not isinstance(whole, Stack):
        whole = Stack((Member("bundle", whole, model.variables),), classes)
    rest = whole.without_encoder()
    members = (each for each in (rest.members if rest else ()) if each.name != WORDS)
    return Stack((*members, words_member(texts)), classes)


def _refined(by_words: Measured, by_encoder: Measured, labels: Labels, part: ReadRows) -> Measured:
    probabilities = by_words.probabilities.copy()
    probabilities[part.rows] = by_encoder.probabilities[part.rows]
    # The labelled rows that are among the random ones give the same mix of models as the table.
    is_random = np.isin(labels.draws.rows, part.random.rows)
    own, other = by_encoder.out_of_fold["after"], by_words.out_of_fold["after"]
    share = len(part.random) / len(probabilities)
    mixed = OutOfFold(
        np.where(is_random, own.predicted, other.predicted),
        share * own.instability + (1 - share) * other.instability,
    )
    return replace(
        by_encoder,
        probabilities=by_words.probabilities,
        out_of_fold=by_encoder.out_of_fold | {"after": mixed, "encoder": own},
        refined=Refined(part.random, probabilities),
    )
