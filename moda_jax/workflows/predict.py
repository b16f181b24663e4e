"""`predict`: a class and its probabilities for every row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from moda_jax.bundle import Bundle
from moda_jax.errors import warn
from moda_jax.io.files import as_file
from moda_jax.io.tables.columns import Names, split_names, with_columns
from moda_jax.io.tables.frames import Data, as_frame
from moda_jax.io.tables.reading import read_batches
from moda_jax.runtime.progress import track
from moda_jax.study.names import ClassNames
from moda_jax.study.sketch import marked
from moda_jax.study.variable import Categorical, named_columns
from moda_jax.text.copies import text_keys
from moda_jax.text.tokens import tokenize
from moda_jax.workflows.load import BundleLike, load

if TYPE_CHECKING:
    import pandas as pd


def predict(
    bundle: BundleLike,
    data: Data,
    *,
    classes: ClassNames = None,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
) -> pd.DataFrame:
    """Give the rows back with `prediction` and `p_<class>` columns.

    A rating has only the first. With several variables, each column starts with `<name>_`.
    A row's result does not depend on the other rows. A bundle that was never adapted scores
    with its Base head.

    Args:
        bundle: A `Bundle`, or what `load` takes.
        data: A table or its path, or just the texts.
        classes: New names for the model's classes, as for `load`.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.

    >>> predict("sentiment", ["What a wonderful day!"])["prediction"].tolist()
    ['positive']
    """
    batches = predict_batches(
        bundle, as_file(data, sheet, encoding), classes=classes, text_column=text_column
    )
    return as_frame(pa.concat_tables(batches), data)


def predict_batches(
    bundle: BundleLike,
    data: Data,
    *,
    classes: ClassNames = None,
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
) -> Iterator[pa.Table]:
    """As `predict`, but yielding Arrow tables, in memory that does not grow with a file.

    Args:
        bundle, data, classes, sheet, encoding, text_column: As for `predict`.

    >>> sum(len(batch) for batch in predict_batches("sentiment", ["Good", "Bad"]))
    2
    """
    model, text_columns = load(bundle, classes=classes), split_names(text_column)
    batches = read_batches(as_file(data, sheet, encoding), model.instrument.columns(text_columns))
    return scored(model, batches, text_columns)


def scored(
    model: Bundle, batches: Iterable[pa.Table], text_columns: Sequence[str]
) -> Iterator[pa.Table]:
    instrument, variables = model.instrument, model.variables
    ties: list[int] = []

    def score(batch: pa.Table) -> pa.Table:
        inputs, columns, mark = instrument.inputs(batch, text_columns), [], np.asarray
        reading = instrument.read(inputs)
        if model.seen and (texts := instrument.texts(inputs)) is not None:
            keys = text_keys(reading.words or tokenize(texts, "web"))
            mark = partial(marked, agreements=model.seen[-1].agreements(keys))
        for variable, logits in model.logits_by_variable(reading):
            if isinstance(variable, Categorical):
                ties.append(int(((logits == logits.max(1, keepdims=True)).sum(1) > 1).sum()))
            columns.append(variable.prediction_columns(variable.expected(logits), mark))
        return with_columns(batch, named_columns(variables, columns))

    def with_remark(results: Iterable[pa.Table]) -> Iterator[pa.Table]:
        yield from results
        if sum(ties):
            warn(
                f"Rows that tie between classes, as when a lexicon finds no word: {sum(ties):,}. "
                "Each is given the first of those classes, so do not count these as shares."
            )

    return with_remark(track(instrument.batching.map(score, batches), "Scoring", size=len))
