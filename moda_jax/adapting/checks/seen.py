"""Whether a model has already learned from the labels that are about to measure it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.adapting.adaptation import Adapted
from moda_jax.arrow import take_rows
from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError
from moda_jax.instruments.columns import Columns
from moda_jax.io.tables.columns import has_columns, is_number, numbers_of, text_of
from moda_jax.shapes import Float, UInt64
from moda_jax.stats.randomness import higher_p
from moda_jax.study.draws import Draws
from moda_jax.study.sketch import Sketch, marks_in

# The chance that each check refuses labels that the model never saw. A sketch's evidence is the
# stronger, so it can afford the smaller one. `experiments.slips` shows what they find.
_FALSE_ALARM_OF_SKETCH, _FALSE_ALARM_OF_SCORES = 2e-5, 1e-4
_LEAST_SHARE_ALIKE = 0.99
_SHARE_IN_DOUBT = 0.25


def refuse_seen_texts(sketches: Sequence[Sketch], keys: UInt64[np.ndarray, " n"], fix: str) -> None:
    """For a model that carries sketches. `keys` are those of the labelled texts."""
    p = min((len(sketches) * sketch.p_value(keys) for sketch in sketches), default=1)
    if p < _FALSE_ALARM_OF_SKETCH:
        raise ModaError(
            f"The model has learned from many of these {len(keys):,} labelled texts (they match "
            f"its sketch of its data, p = {max(p, 1e-300):.0e}), so they would flatter it. {fix}"
        )


def refuse_seen_scores(model: Bundle, adapted: Adapted, table: pa.Table, draws: Draws) -> None:
    """For a model with no sketch, which shows what it saw by scoring those rows unlike the rest.

    The drawn rows must be known to be random, since then nothing else can set them apart.
    """
    is_drawn, strata = np.isin(adapted.compared, draws.rows), draws.strata[adapted.compared]
    signs, logits = {}, adapted.unadapted
    if (scores := _scores_in_table(model, adapted, table)) is not None:
        signs["carry the marks that `moda predict` gives such rows"] = marks_in(scores[:, -1])
        if scores.shape[1] > 1:
            logits = np.log(np.maximum(np.nan_to_num(scores), 1e-30))
    if draws.has_equal_chances:
        contrasts = logits - logits.mean(1, keepdims=True)
        signs["are further from the average"] = np.square(contrasts - contrasts.mean(0)).sum(1)
        # A model that fits its rows closely leaves none of them near a boundary between classes.
        margins = np.ptp(np.sort(logits, 1)[:, -2:], axis=1)
        signs["are seldom in doubt"] = np.minimum(margins, np.quantile(margins, _SHARE_IN_DOUBT))
    for sign, values in signs.items():
        if (p := len(signs) * higher_p(values, is_drawn, strata)) < _FALSE_ALARM_OF_SCORES:
            raise ModaError(
                f"The model seems to have learned from the labelled rows: their scores {sign} "
                f"(p = {max(p, 1e-300):.0e}), so they would flatter it. Use a model that has not "
                "seen these labels: `adapt` learns from them itself, out of fold. Or label a new "
                "sample, drawn with another --seed."
            )


def _scores_in_table(
    model: Bundle, adapted: Adapted, table: pa.Table
) -> Float[np.ndarray, "compared columns"] | None:
    """The table's columns that the model's scores are, or that its hard answers were taken from."""
    instrument = model.instrument
    if not isinstance(instrument, Columns):
        return None
    names = [f"p_{each}" for each in instrument.answers] if instrument.answers else instrument.names
    if not has_columns(table, names):
        return None
    rows = take_rows(table, adapted.compared)
    if not all(is_number(text_of(rows, name)).all() for name in names):
        return None
    scores = np.column_stack([numbers_of(rows, name) for name in names])
    alike = np.mean(scores.argmax(1) == adapted.unadapted.argmax(1))
    return scores if not instrument.answers or alike >= _LEAST_SHARE_ALIKE else None
