"""Scores that a table already holds, from an outside service or a language model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.instruments.base import Description, Instrument, Reading
from moda_jax.io.bundle_folder import Stored
from moda_jax.io.tables.columns import numbers_of, text_of
from moda_jax.shapes import Float
from moda_jax.study.names import label_key

# A stated probability of 0 or 1 is never quite true, and would make a logit infinite.
_SMALLEST_PROBABILITY = 1e-4
_WRAPPING = " \t\r\n\"'`*_[]\u2018\u2019\u201c\u201d"
_HEADING = r"(?i)^[\s*#]*(?:answer|category|class|classification|label|sentiment|topic)\**:"


@dataclass(frozen=True)
class Columns(Instrument):
    """Probabilities in the columns `names`, or hard labels in the one column `names[0]`.

    `answers` holds each class's spelling in a column of hard labels, and is `None` for
    probabilities. One column of probabilities is that of the second of two classes. A row
    with an empty cell or another answer favours no class.
    """

    kind: ClassVar[str] = "columns"
    feature_kind = "scores"
    anchor = None

    names: tuple[str, ...]
    answers: tuple[str, ...] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        classes = max(2, len(self.answers or self.names))
        return classes + 1, 1, classes

    def description(self) -> Description:
        return Description({"columns": ", ".join(self.names)}, ("nothing",))

    def columns(self, text_columns: Sequence[str]) -> Sequence[str]:
        return self.names

    def inputs(self, table: pa.Table, text_columns: Sequence[str]) -> pa.Array:
        """Each row's probabilities, all zero where it has none."""
        values = self._one_hot(table) if self.answers else self._probabilities(table)
        return pa.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), self.shape[2])

    def read(self, inputs: pa.Array) -> Reading:
        values = inputs.flatten().to_numpy().reshape(len(inputs), self.shape[2])
        answered = values.any(1)
        scores = np.log(np.maximum(values, _SMALLEST_PROBABILITY))
        scores -= scores.mean(1, keepdims=True)
        features = np.column_stack([values, ~answered])
        return Reading(
            scores[:, None],
            features,
            lambda: answered.astype(np.float32),
            np.ones(len(inputs), int),
        )

    def stored(self) -> Stored:
        return Stored(msgspec.to_builtins(self), {}, pa.array([], pa.string()))

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        found = msgspec.convert(stored.metadata, cls)
        names, answers = found.names, found.answers
        if not names or (answers is not None and (len(names) > 1 or len(answers) < 2)):
            raise ValueError("its columns do not fit their answers")
        return found

    def _one_hot(self, table: pa.Table) -> Float[np.ndarray, "rows classes"]:
        cells = text_of(table, self.names[0], "prediction_column").dictionary_encode()
        keys = [label_key(answer) for answer in self.answers or ()]
        typed = cells.dictionary.to_pylist()
        spellings = (label_key(each if label_key(each) in keys else tidied(each)) for each in typed)
        matches = np.array([[key == each for key in keys] for each in spellings], bool)
        return matches.reshape(-1, len(keys))[cells.indices.to_numpy()]

    def _probabilities(self, table: pa.Table) -> Float[np.ndarray, "rows classes"]:
        values = np.column_stack([numbers_of(table, name, "score_columns") for name in self.names])
        outside = (values < 0) | (values > 1 + 1e-6)
        if outside.any():
            raise ModaError(
                f"--score_columns takes probabilities, but {listed(self.names)} hold "
                f"{values[outside][0]:g}. Bring the scores into the range 0 to 1."
            )
        if len(self.names) == 1:
            values = np.column_stack([1 - values, values])
        return np.where(np.isnan(values).any(1, keepdims=True), 0, values)


def tidied(answer: str) -> str:
    """A language model's answer without the heading, quotes and punctuation around it.

    >>> [tidied(each) for each in ("Negative.", '**Label:** "very good"', "-1", ".5", ":(")]
    ['Negative', 'very good', '-1', '.5', ':(']
    """
    bare = re.sub(_HEADING, "", answer, count=1).lstrip(_WRAPPING).rstrip(_WRAPPING + ".!,;\u3002")
    return bare if re.search(r"\w", bare) else answer


def classes_in_names(names: Sequence[str]) -> list[str]:
    """The class that each column is named after.

    >>> classes_in_names(["p_negative", "p_neutral"]), classes_in_names(["toxic score"])
    (['negative', 'neutral'], ['toxic'])
    """
    if len(names) == 1:
        marker = r"(?:p|prob|probability|score)"
        return [re.sub(rf"(?i)^{marker}[\W_]+(?=.)|(?<=.)[\W_]+{marker}$", "", names[0])]
    parts = [re.split(r"([\W_]+)", name) for name in names]
    for end in (0, -1):  # Drop the words that all the names start with, and then end with.
        while min(map(len, parts)) > 1 and len({each[end].lower() for each in parts}) == 1:
            parts = [each[2:] if end == 0 else each[:-2] for each in parts]
    return ["".join(each) for each in parts]
