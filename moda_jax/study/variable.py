"""What coders record about a text, and how a model's scores stand for it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import MISSING_MARKS
from moda_jax.shapes import Float, Int
from moda_jax.stats.agreement import krippendorff_alpha, majority
from moda_jax.stats.probabilities import log_losses, softmax
from moda_jax.study.label_cells import LabelType
from moda_jax.study.names import BLANK, label_key, typed_classes, unlisted


@dataclass(frozen=True)
class Agreement:
    coders: int
    rows_coded_twice: int
    krippendorff_alpha: float | None


@dataclass(frozen=True)
class Variable:
    """One of several classes. A value is a position in `classes`, or `BLANK` for no label.

    A model gives a logit for each class. `label_type` is the type of the producer's labels, which
    predictions keep.
    """

    classes: tuple[str, ...]
    label_type: LabelType = "text"

    def parse(self, cells: pa.Array) -> Int[np.ndarray, " rows"]:
        """Typed labels as values. Case and spacing are ignored, and an unknown label is refused."""
        encoded, classes = cells.dictionary_encode(), self.classes
        known = {label_key(name): number for number, name in enumerate(classes)} | {"": BLANK}
        typed = encoded.dictionary.to_pylist()
        spellings = [each if label_key(each) in known else unlisted(each) for each in typed]
        if unknown := [
            s for s in spellings if label_key(s) not in known and s not in MISSING_MARKS
        ]:
            raise ModaError(
                f"The labels {listed(unknown, 5)} are not among the model's classes, which are "
                f"{listed(classes, len(classes))}. Correct the labels, or rename the classes with "
                f"--classes={classes[0]}:YOUR_NAME,..."
            )
        numbers = np.array([known.get(label_key(each), BLANK) for each in spellings], int)
        return numbers[encoded.indices.to_numpy()]

    def outcomes(self, values: Int[np.ndarray, "*rows"]) -> Float[np.ndarray, "*rows classes"]:
        """What a share is the mean of: 1 for a row's class, and 0 for the others or a blank."""
        return (values[..., None] == np.arange(len(self.classes))).astype(float)

    def expected(
        self, logits: Float[np.ndarray, "rows classes"]
    ) -> Float[np.ndarray, "rows classes"]:
        """The link from logits to expected outcomes, which are the classes' probabilities."""
        return softmax(logits)

    def predicted(self, logits: Float[np.ndarray, "rows classes"]) -> Int[np.ndarray, " rows"]:
        """The likeliest class, by logits or by probabilities. A tie goes to the first."""
        return logits.argmax(1)

    def losses(
        self, logits: Float[np.ndarray, "rows classes *rest"], values: Int[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "rows *rest"]:
        return log_losses(logits, values)

    def consensus(
        self, by_coder: Int[np.ndarray, "coders rows"], seed: int
    ) -> tuple[Int[np.ndarray, " rows"], Agreement | None]:
        """Each row's majority label and, if there are several coders, how far they agree."""
        votes = self.outcomes(by_coder).sum(0).astype(int)
        shared = int((votes.sum(1) > 1).sum())
        agreement = Agreement(len(by_coder), shared, krippendorff_alpha(votes))
        return majority(votes, seed), agreement if len(by_coder) > 1 else None

    def prediction_columns(
        self, probabilities: Float[np.ndarray, "rows classes"]
    ) -> dict[str, object]:
        """`prediction`, and `p_<class>` for each class."""
        typed = typed_classes(self.classes, self.label_type)
        columns = {f"p_{name}": probabilities[:, k] for k, name in enumerate(self.classes)}
        return {"prediction": typed.take(self.predicted(probabilities)), **columns}
