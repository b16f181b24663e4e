"""What coders record about a text, and how a model's scores stand for it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import MISSING_MARKS
from moda_jax.shapes import Bool, Float, Int, Shaped
from moda_jax.stats.probabilities import softmax
from moda_jax.study.label_cells import LabelType
from moda_jax.study.names import BLANK, label_key, typed_classes, unlisted

Mark = Callable[[np.ndarray], np.ndarray]

# The spellings of a yes/no variable's two classes, in pairs.
YES, NO = ("1", "yes", "true", "y"), ("0", "no", "false", "n")


@dataclass(frozen=True, kw_only=True)
class Variable(ABC):
    """One thing that is measured of each text. A model gives a logit for each of its `classes`.

    Attributes:
        definition, definitions: What a codebook says of it, and of each class or scale point.
    """

    name: str = "label"
    definition: str = ""
    definitions: dict[str, str] = field(default_factory=dict, compare=False)

    if TYPE_CHECKING:

        @property
        def classes(self) -> tuple[str, ...]: ...

    @property
    def column(self) -> str:
        """The column that holds its labels."""
        return self.name

    @property
    def keys(self) -> list[str]:
        """For each class, what is the same however it is spelled."""
        return [label_key(name) for name in self.classes]

    @property
    def choices(self) -> tuple[str, ...]:
        """What a drop-down offers a coder, if the labels can be listed."""
        return ()

    @abstractmethod
    def parse(self, cells: pa.Array) -> Shaped[np.ndarray, " rows"]:
        """Typed labels as values. A label that the variable cannot have is refused."""

    @abstractmethod
    def is_blank(self, values: Shaped[np.ndarray, "*rows"]) -> Bool[np.ndarray, "*rows"]: ...

    @abstractmethod
    def outcomes(self, values: Shaped[np.ndarray, "*rows"]) -> Float[np.ndarray, "*rows classes"]:
        """What a model's probabilities should be. They sum to 1, and are 0 for a blank."""

    @abstractmethod
    def predicted(self, logits: Float[np.ndarray, "rows classes"]) -> Shaped[np.ndarray, " rows"]:
        """The value that a model gives each row."""

    @abstractmethod
    def consensus(
        self, by_coder: Shaped[np.ndarray, "coders rows"], seed: int
    ) -> tuple[Shaped[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
        """The one value that the coders give each row, and whether a tie had to be broken."""

    @abstractmethod
    def prediction_columns(
        self, probabilities: Float[np.ndarray, "rows classes"], mark: Mark = np.asarray
    ) -> dict[str, object]:
        """What `predict` adds to a table. Its columns of numbers go through `mark`."""

    @abstractmethod
    def corrected_columns(self, outcomes: Float[np.ndarray, "rows classes"]) -> dict[str, object]:
        """Corrected outcomes, as the columns that a regression takes."""

    def expected(
        self, logits: Float[np.ndarray, "rows classes"]
    ) -> Float[np.ndarray, "rows classes"]:
        """The link from logits to expected outcomes, which are the classes' probabilities."""
        return softmax(logits)

    def meanings(self) -> list[str] | None:
        """A text for each class that says what it means, or `None` if nothing does."""
        return None


@dataclass(frozen=True)
class Categorical(Variable):
    """One of several classes. A value is a position in `classes`, or `BLANK` for no label.

    `label_type` is the type of the producer's labels, which predictions keep.
    """

    classes: tuple[str, ...]  # pyright: ignore[reportIncompatibleMethodOverride]
    label_type: LabelType = "text"

    @property
    def choices(self) -> tuple[str, ...]:
        return self.classes

    def parse(self, cells: pa.Array) -> Int[np.ndarray, " rows"]:
        """Case and spacing are ignored, and yes, 1 and true are one class."""
        encoded, classes = cells.dictionary_encode(), self.classes
        known = {label_key(name): number for number, name in enumerate(classes)} | {"": BLANK}
        if (yes := self.yes) is not None:
            known |= dict.fromkeys(YES, yes) | dict.fromkeys(NO, 1 - yes)
        typed = encoded.dictionary.to_pylist()
        spellings = [each if label_key(each) in known else unlisted(each) for each in typed]
        if unknown := [
            s for s in spellings if label_key(s) not in known and s not in MISSING_MARKS
        ]:
            raise UnknownLabelsError(
                f"The labels {listed(unknown, 5)} are not among the model's classes, which are "
                f"{listed(classes, len(classes))}. Correct the labels, or rename the classes with "
                f"--classes={classes[0]}:YOUR_NAME,...",
                unknown,
            )
        numbers = np.array([known.get(label_key(each), BLANK) for each in spellings], int)
        return numbers[encoded.indices.to_numpy()]

    @property
    def yes(self) -> int | None:
        """The class that means yes, if the two classes mean yes and no."""
        keys = super().keys
        for position in (1, 0) if len(keys) == 2 else ():
            if keys[position] in YES and keys[1 - position] in NO:
                return position
        return None

    @property
    def keys(self) -> list[str]:
        return (
            super().keys if self.yes is None else ["yes" if k == self.yes else "no" for k in (0, 1)]
        )

    def is_blank(self, values: Int[np.ndarray, "*rows"]) -> Bool[np.ndarray, "*rows"]:
        return values == BLANK

    def outcomes(self, values: Int[np.ndarray, "*rows"]) -> Float[np.ndarray, "*rows classes"]:
        return (values[..., None] == np.arange(len(self.classes))).astype(float)

    def predicted(self, logits: Float[np.ndarray, "rows classes"]) -> Int[np.ndarray, " rows"]:
        """The likeliest class, by logits or by probabilities. A tie goes to the first."""
        return logits.argmax(1)

    def consensus(
        self, by_coder: Int[np.ndarray, "coders rows"], seed: int
    ) -> tuple[Int[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
        from moda_jax.stats.agreement import majority  # `predict` has no use for SciPy's import.

        return majority(self.outcomes(by_coder).sum(0).astype(int), seed)

    def prediction_columns(
        self, probabilities: Float[np.ndarray, "rows classes"], mark: Mark = np.asarray
    ) -> dict[str, object]:
        """`prediction`, and `p_<class>` for each class."""
        typed, probabilities = typed_classes(self.classes, self.label_type), mark(probabilities)
        columns = {f"p_{name}": probabilities[:, k] for k, name in enumerate(self.classes)}
        return {"prediction": typed.take(self.predicted(probabilities)), **columns}

    def corrected_columns(self, outcomes: Float[np.ndarray, "rows classes"]) -> dict[str, object]:
        return {f"corrected_{name}": outcomes[:, k] for k, name in enumerate(self.classes)}

    def meanings(self) -> list[str] | None:
        """A yes/no variable's name stands for its yes, and an empty text for its no."""

        def said(name: str, definition: str) -> str:
            return ": ".join(filter(None, [label_key(name).replace("_", " "), definition]))

        if self.yes is not None:
            of_yes = said(self.name * (self.name != "label"), self.definition)
            return [of_yes * (k == self.yes) for k in range(2)] if of_yes else None
        return [said(name, self.definitions.get(name, "")) for name in self.classes]


class UnknownLabelsError(ModaError):
    """`labels` are none of a variable's classes."""

    def __init__(self, message: str, labels: list[str] | None = None) -> None:
        super().__init__(message)
        self.labels = labels or []


def named_columns(
    variables: Sequence[Variable], columns: Sequence[dict[str, object]]
) -> dict[str, object]:
    """Each variable's columns together. If there are several, each starts with `<name>_`."""
    if len(variables) == 1:
        return columns[0]
    pairs = zip(variables, columns, strict=True)
    named = {f"{each.name}_{name}": cells for each, own in pairs for name, cells in own.items()}
    if len(named) < sum(map(len, columns)):
        raise ModaError("The names of two variables give the same column. Rename one.")
    return named
