"""Whether a model has already learned from the labels that are about to measure it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from moda_jax.adapting.results import READ_COLUMN, Reviewed
from moda_jax.arrow import take_rows
from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, listed
from moda_jax.instruments.base import Instrument
from moda_jax.instruments.columns import Columns
from moda_jax.instruments.numbers import Numbers
from moda_jax.instruments.stack import Stack
from moda_jax.instruments.storing import spans_of
from moda_jax.io.tables.columns import column_key, has_columns, is_number, numbers_of, text_of
from moda_jax.shapes import Float, Int
from moda_jax.stats.randomness import higher_p
from moda_jax.study.draws import Draws
from moda_jax.study.matching import keys_of_texts
from moda_jax.study.sketch import Sketch, marks_in

# The chance that each check refuses labels that the model never saw. A model with a sketch has
# both, and so can afford smaller ones. `experiments.slips` shows what they find.
_FALSE_ALARM_WITH_SKETCH, _FALSE_ALARM_WITHOUT = 2e-5, 1e-4
_FIX = (
    "Use a model that was trained without them: `adapt` learns from the labels itself, out of "
    "fold. Or take the model's training rows out of the table, and label a new sample of the rest."
)
# Seen texts raise a sketch's z-score by this much, times the root of their number.
_Z_PER_TEXT, _Z_OF_SAFETY, _Z_OF_DOUBT = 0.84, 2.8, 1.645
_LEAST_SHARE_ALIKE = 0.99
_SHARE_IN_DOUBT = 0.25


def refuse_seen_texts(sketches: Sequence[Sketch], texts: pa.Array, fix: str = _FIX) -> None:
    """For a model that carries sketches, and the labelled `texts`."""
    if not sketches or not len(texts):
        return
    # Sketches from format 1, and exports of them, know a text with its HTML entities as written.
    keys, as_written = keys_of_texts(texts), keys_of_texts(texts, "unicode")
    spellings = [keys] if np.array_equal(keys, as_written) else [keys, as_written]
    p_values = [sketch.p_value(each) for sketch in sketches for each in spellings]
    if (p := min(p_values) * len(p_values)) < _FALSE_ALARM_WITH_SKETCH:
        raise ModaError(
            f"The model has learned from many of these {len(keys):,} texts (they match "
            f"its sketch of its data, p = {max(p, 1e-300):.0e}), so they would flatter it. {fix}"
        )


def has_not_seen(sketches: Sequence[Sketch], texts: pa.Array) -> bool:
    """The converse of `refuse_seen_texts`: whether the sketches show that these texts are new.

    It says no to 1 new set in 20, and to more if there are few texts, so that it hardly ever says
    yes to a set that was seen.
    """
    keys = np.unique(keys_of_texts(texts))
    z = min(_Z_OF_DOUBT, _Z_PER_TEXT * len(keys) ** 0.5 - _Z_OF_SAFETY)
    return all(sketch.p_value(keys) > NormalDist().cdf(-z) for sketch in sketches)


def refuse_seen_scores(model: Bundle, reviewed: Reviewed, table: pa.Table, draws: Draws) -> None:
    """A model also shows what it saw by scoring those rows unlike the rest.

    That finds models with no sketch, and texts that were cleaned up before training. The drawn rows
    must be known to be random, since then nothing else can set them apart.
    """
    level = _FALSE_ALARM_WITH_SKETCH if model.trained_on else _FALSE_ALARM_WITHOUT
    rows = cache(partial(take_rows, table, reviewed.compared))  # Only columns of scores need them.
    scored = [(model.instrument, reviewed.unadapted)]
    if isinstance(model.instrument, Stack):
        owners = [(m.instrument, v) for m in model.instrument.members for v in m.variables]
        spans = spans_of([variable for _, variable in owners])
        scored = [
            (own, reviewed.by_members[:, s]) for (own, _), s in zip(owners, spans, strict=True)
        ]
        for own in (each.instrument for each in model.instrument.members):
            if isinstance(own, Numbers):  # Each column is checked like the log-odds of two classes.
                values = np.asarray(own.read(own.inputs(rows(), ())).features)
                pairs = zip(own.names, values.T, strict=True)
                scored += [(Columns((name,)), np.outer(each, [-1, 1])) for name, each in pairs]
    for instrument, logits in scored:
        p_values = _signs_of_having_seen(instrument, logits, reviewed.compared, rows, draws)
        for sign, p in p_values.items():
            if p * len(p_values) * len(scored) < level:
                raise ModaError(
                    f"The model seems to have learned from the labelled rows: their scores {sign} "
                    f"(p = {max(p, 1e-300):.0e}), so they would flatter it. {_FIX}"
                )


def refuse_mixed_scores(table: pa.Table, names: Sequence[str]) -> None:
    """After `--encoder_rows`, labelled rows have a better model's scores than most others."""

    def is_mixed(name: str) -> bool:
        mark = re.findall("^(?:input_)*", column_key(name))[0] + READ_COLUMN
        return has_columns(table, [mark]) and len(text_of(table, mark).unique()) > 1

    if own := [name for name in names if is_mixed(name) and _is_out_of_fold(table, name)]:
        raise ModaError(
            f"The scores in {listed(own)} come from `adapt --encoder_rows`: an encoder's on the "
            "labelled rows, and a word model's on most others. The labels cannot correct such a "
            "mix. Adapt the first table again, or use `moda estimate` on that result."
        )


def _signs_of_having_seen(
    instrument: Instrument,
    logits: Float[np.ndarray, "compared classes"],
    compared: Int[np.ndarray, " compared"],
    rows: Callable[[], pa.Table],
    draws: Draws,
) -> dict[str, float]:
    is_drawn, strata = np.isin(compared, draws.rows), draws.strata[compared]
    p_values = {}
    if isinstance(instrument, Columns):
        if all(_is_out_of_fold(rows(), name) for name in instrument.names):
            return {}
        if (scores := _scores_behind(instrument, logits, rows())) is not None:
            # Equal scores have equal marks, whether `predict` wrote them or not.
            first = np.unique(scores, return_index=True)[1]
            marks = higher_p(marks_in(scores[first]), is_drawn[first], strata[first])
            p_values["carry the marks that `moda predict` gives such rows"] = marks
    if draws.is_plain:
        contrasts = logits - logits.mean(1, keepdims=True)
        distances = np.square(contrasts - contrasts.mean(0)).sum(1)
        p_values["are further from the average"] = higher_p(distances, is_drawn, strata)
        # A model that fits its rows closely leaves none of them near a boundary between classes.
        margins = np.ptp(np.sort(logits, 1)[:, -2:], axis=1)
        margins = np.minimum(margins, np.quantile(margins, _SHARE_IN_DOUBT))
        p_values["are seldom in doubt"] = higher_p(margins, is_drawn, strata)
    return p_values


def _is_out_of_fold(table: pa.Table, name: str) -> bool:
    """Whether a column is `adapt`'s own, where labelled rows are scored by other fits by design.

    Those are followed by `labelled`. What `predict` adds to such a table comes after it.
    """
    names, key = [*map(column_key, table.column_names)], column_key(name)
    following = names[names.index(key) :]
    if not (added := re.fullmatch("(.+_)??(?:prediction|p_.+)", key)):
        return False
    start = added[1] or ""
    is_corrected = any(name.startswith(f"{start}corrected") for name in following)
    return f"{start}labelled" in following and is_corrected


def _scores_behind(
    instrument: Columns, logits: Float[np.ndarray, "compared classes"], rows: pa.Table
) -> Float[np.ndarray, " compared"] | None:
    """A column of the instrument's probabilities, or of those that its answers were taken from."""
    names, start = instrument.names, column_key(instrument.names[0]).removesuffix("prediction")
    beside = [name for name in rows.column_names if column_key(name).startswith(f"{start}p_")]
    if instrument.answers:
        names = [f"{start * bool(beside)}p_{each}" for each in instrument.answers]
    elif len(names) == 1 and beside:  # Classes that are numbers, and were read as such.
        names = beside
    if not has_columns(rows, names):
        return None
    if not all(is_number(text_of(rows, name)).all() for name in names):
        return None
    scores = np.column_stack([numbers_of(rows, name) for name in names])
    alike = np.mean(scores.argmax(1) == logits.argmax(1))
    return scores[:, -1] if not instrument.answers or alike >= _LEAST_SHARE_ALIKE else None
