"""A bundle: an instrument, the variables it measures, and perhaps an adapter for one domain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

import moda_jax
from moda_jax.errors import ModaError, listed
from moda_jax.instruments.base import Instrument, Reading
from moda_jax.instruments.storing import (
    adapter_arrays,
    classes_of,
    restored_adapter,
    restored_instrument,
    restored_variables,
    spans_of,
)
from moda_jax.io.bundle_folder import Stored
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float
from moda_jax.study.label_cells import LabelType
from moda_jax.study.names import check_distinct, class_mapping
from moda_jax.study.rating import Rating
from moda_jax.study.sketch import Sketch
from moda_jax.study.variable import Categorical, Variable
from moda_jax.training.facts import TrainingFacts

_SKETCHES = ("trained_on", "adapted_on")


@dataclass(frozen=True)
class AdaptationFacts:
    """What the consumer did. If it is `folded` into the weights, the producer's are gone."""

    method: str
    rows: int
    labelled: int
    accuracy: float | None
    folded: bool = False


@dataclass(frozen=True)
class _Metadata:
    """One plain variable of classes is given by `classes` and `label_type` alone."""

    moda_version: str
    classes: tuple[str, ...]
    label_type: LabelType
    kind: str
    instrument: dict[str, Any]
    training: TrainingFacts | None
    adaptation: AdaptationFacts | None
    variables: list[dict[str, Any]] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Bundle:
    """A model that can be saved, shared, adapted and applied.

    Attributes:
        variables: What it measures. Their logits stand side by side.
        trained_on: Sketches of the labelled texts that the instrument's weights have seen.
        adapted_on: A sketch of those that the adapter has seen.
    """

    variables: tuple[Variable, ...]
    instrument: Instrument
    training: TrainingFacts | None = None
    adapter: Adapter | None = None
    adaptation: AdaptationFacts | None = None
    trained_on: tuple[Sketch, ...] = ()
    adapted_on: tuple[Sketch, ...] = ()

    def __repr__(self) -> str:
        adapted = f", adapted by {self.adaptation.method}" if self.adaptation else ""
        return f"<Bundle: {self.instrument.kind}, {self.measures}{adapted}>"

    def _repr_html_(self) -> str:
        from moda_jax.report import notebook, summaries

        return notebook.as_html(f"Bundle: {self.instrument.kind}", *summaries.of_bundle(self))

    @property
    def classes(self) -> tuple[str, ...]:
        return classes_of(self.variables)

    @property
    def variable(self) -> Categorical:
        """Its one variable of classes, for uses that take no other kind."""
        [variable, *others] = self.variables
        if others or not isinstance(variable, Categorical):
            raise ModaError(f"This needs a model of one set of classes, and got {self.measures}.")
        return variable

    @property
    def rating(self) -> Rating | None:
        """Its one variable, if that is a rating."""
        [variable, *others] = self.variables
        return variable if isinstance(variable, Rating) and not others else None

    @property
    def measures(self) -> str:
        if len(self.variables) > 1:
            return f"variables {listed((each.name for each in self.variables), 8)}"
        if rating := self.rating:
            return f"ratings from {rating.low:g} to {rating.high:g}"
        return f"classes {listed(self.classes, 8)}"

    @property
    def seen(self) -> tuple[Sketch, ...]:
        """Sketches of all the labelled texts behind its predictions, with the latest last."""
        return self.trained_on + self.adapted_on

    def logits(self, reading: Reading) -> Float[np.ndarray, "rows classes"]:
        return self.adapter.logits(*reading[:2]) if self.adapter else reading.scores[:, 0]

    def logits_by_variable(self, reading: Reading) -> list[tuple[Variable, np.ndarray]]:
        logits, spans = self.logits(reading), spans_of(self.variables)
        return [(each, logits[:, span]) for each, span in zip(self.variables, spans, strict=True)]

    def renamed(self, classes: str | Mapping[str, object] | None) -> Bundle:
        """Give some or all of the classes other names."""
        if not classes:
            return self
        variable = self.variable
        new = class_mapping(classes, variable.classes, "classes")
        names = tuple(new.get(number, name) for number, name in enumerate(variable.classes))
        check_distinct(names)
        return replace(self, variables=(Categorical(names, name=variable.name),))

    def stored(self) -> Stored:
        settings, arrays, terms = self.instrument.stored()
        arrays |= adapter_arrays(self.adapter)
        for name in _SKETCHES:
            for number, sketch in enumerate(getattr(self, name)):
                arrays[f"{name}.{number}"] = np.frombuffer(sketch.signs, np.uint8)
        first = self.variables[0]
        label_type = first.label_type if isinstance(first, Categorical) else "number"
        is_plain = self.variables == (Categorical(self.classes, label_type),)
        metadata = _Metadata(
            moda_jax.__version__,
            self.classes,
            label_type,
            self.instrument.kind,
            settings,
            self.training,
            self.adaptation,
            None if is_plain else msgspec.to_builtins([*self.variables]),
        )
        return Stored(msgspec.to_builtins(metadata), arrays, terms)

    @staticmethod
    def restore(stored: Stored) -> Bundle:
        """Raise `ValueError` or `LookupError` if the parts do not fit together."""
        metadata, arrays = msgspec.convert(stored.metadata, _Metadata), stored.arrays
        plain = {"classes": metadata.classes, "label_type": metadata.label_type}
        variables, training = restored_variables(metadata.variables or [plain]), metadata.training
        if (classes := classes_of(variables)) != metadata.classes:
            raise ValueError("the classes do not fit the variables")
        if training and (
            len(training.top_words) > len(classes)
            or any(len(each.label_frequencies) != len(classes) for each in training.domains)
        ):
            raise ValueError("the classes do not fit the facts of training")
        own = stored._replace(metadata=metadata.instrument)
        instrument = restored_instrument(metadata.kind, own, variables)
        return Bundle(
            variables,
            instrument,
            training,
            restored_adapter(arrays, instrument),
            metadata.adaptation,
            *(_sketches(arrays, name) for name in _SKETCHES),
        )


def _sketches(arrays: dict[str, np.ndarray], name: str) -> tuple[Sketch, ...]:
    found = [arrays[f"{name}.{n}"] for n in range(sum(key.startswith(name) for key in arrays))]
    if not all(each.dtype == np.uint8 and each.size for each in found):
        raise ValueError(f"the arrays {name!r} are not sketches")
    return tuple(Sketch(each.tobytes()) for each in found)
