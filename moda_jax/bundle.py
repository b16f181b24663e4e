"""A bundle: an instrument, its class names, and perhaps an adapter for one domain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import msgspec
import numpy as np

import moda_jax
from moda_jax.errors import ModaError, listed
from moda_jax.instruments.base import Instrument, Reading
from moda_jax.io.bundle_folder import Stored
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float
from moda_jax.study.label_cells import LabelType
from moda_jax.study.names import (
    MOST_CLASSES,
    check_distinct,
    class_mapping,
    label_key,
    typed_classes,
)
from moda_jax.study.sketch import Sketch
from moda_jax.study.variable import Variable
from moda_jax.training.facts import TrainingFacts

# By name, so that a bundle imports only what its own kind needs.
_INSTRUMENTS = {
    "linear": "linear.instrument:Linear",
    "columns": "columns:Columns",
    "encoder": "encoder.instrument:EncoderInstrument",
    "words": "words:Words",
}
_SKETCHES = ("trained_on", "adapted_on")
_REAL_ARRAYS = (
    *("term_weights", "weights", "intercepts"),
    *("adapter.scale", "adapter.bias", "adapter.weights"),
)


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
    moda_version: str
    classes: tuple[str, ...]
    label_type: LabelType
    kind: str
    instrument: dict[str, Any]
    training: TrainingFacts | None
    adaptation: AdaptationFacts | None


@dataclass(frozen=True, eq=False, repr=False)
class Bundle:
    """A model that can be saved, shared, adapted and applied.

    Attributes:
        trained_on: Sketches of the labelled texts that the instrument's weights have seen.
        adapted_on: A sketch of those that the adapter has seen.
    """

    classes: tuple[str, ...]
    instrument: Instrument
    training: TrainingFacts | None = None
    adapter: Adapter | None = None
    adaptation: AdaptationFacts | None = None
    label_type: LabelType = "text"
    trained_on: tuple[Sketch, ...] = ()
    adapted_on: tuple[Sketch, ...] = ()

    def __repr__(self) -> str:
        adapted = f", adapted by {self.adaptation.method}" if self.adaptation else ""
        return f"<Bundle: {self.instrument.kind}, classes {listed(self.classes, 8)}{adapted}>"

    def _repr_html_(self) -> str:
        from moda_jax.report import notebook, summaries

        return notebook.as_html(f"Bundle: {self.instrument.kind}", *summaries.of_bundle(self))

    @property
    def variable(self) -> Variable:
        return Variable(self.classes, self.label_type)

    @property
    def seen(self) -> tuple[Sketch, ...]:
        """Sketches of all the labelled texts behind its predictions, with the latest last."""
        return self.trained_on + self.adapted_on

    def logits(self, reading: Reading) -> Float[np.ndarray, "rows classes"]:
        if self.adapter is None:
            return reading.scores[:, 0]
        return self.adapter.logits(reading.scores, reading.features)

    def renamed(self, classes: str | Mapping[str, object] | None) -> Bundle:
        """Give some or all of the classes other names."""
        new = class_mapping(classes or {}, self.classes, "classes")
        names = tuple(new.get(number, name) for number, name in enumerate(self.classes))
        check_distinct(names)
        return replace(self, classes=names, label_type="text") if new else self

    def stored(self) -> Stored:
        settings, arrays, terms = self.instrument.stored()
        if self.adapter is not None:
            scale, bias, weights = self.adapter
            arrays |= {"adapter.scale": np.asarray(scale), "adapter.bias": np.asarray(bias)}
            if weights is not None:
                used = np.flatnonzero(weights.any(1))
                arrays |= {"adapter.features": used, "adapter.weights": np.asarray(weights[used])}
        for name in _SKETCHES:
            for number, sketch in enumerate(getattr(self, name)):
                arrays[f"{name}.{number}"] = np.frombuffer(sketch.signs, np.uint8)
        metadata = _Metadata(
            moda_jax.__version__,
            self.classes,
            self.label_type,
            self.instrument.kind,
            settings,
            self.training,
            self.adaptation,
        )
        return Stored(msgspec.to_builtins(metadata), arrays, terms)

    @staticmethod
    def restore(stored: Stored) -> Bundle:
        """Raise `ValueError` or `LookupError` if the parts do not fit together."""
        metadata, arrays = msgspec.convert(stored.metadata, _Metadata), stored.arrays
        if metadata.kind not in _INSTRUMENTS:
            raise ModaError(f"This Moda has no model of the kind {metadata.kind!r}. Upgrade Moda.")
        _check_classes(metadata)
        _check_arrays(arrays)
        kind: type[Instrument] = resolve_name(f"moda_jax.instruments.{_INSTRUMENTS[metadata.kind]}")
        instrument = kind.restore(stored._replace(metadata=metadata.instrument))
        features, heads, classes = instrument.shape

        anchor = instrument.anchor
        per_class = [metadata.classes, *((anchor.frequencies, anchor.centre) if anchor else ())]
        if any(values is not None and len(values) != classes for values in per_class):
            raise ValueError("the classes do not fit the arrays")
        if not heads or (anchor and min(anchor.frequencies) <= 0):
            raise ValueError("the model has no head, or a label frequency that is not positive")
        adapter = None
        if "adapter.scale" in arrays:
            weights = None
            if "adapter.weights" in arrays:
                weights = np.zeros((features, classes), np.float32)
                weights[arrays["adapter.features"]] = arrays["adapter.weights"]
            scale, bias = arrays["adapter.scale"], arrays["adapter.bias"]
            adapter = Adapter(scale.reshape(heads), bias.reshape(classes), weights)
        return Bundle(
            metadata.classes,
            instrument,
            metadata.training,
            adapter,
            metadata.adaptation,
            metadata.label_type,
            *(_sketches(arrays, name) for name in _SKETCHES),
        )


def _check_classes(metadata: _Metadata) -> None:
    """Anybody can make checksums that hold, so what they cover is checked too."""
    classes, training = metadata.classes, metadata.training
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise ValueError(f"the classes do not fit a model: there are {len(classes):,}")
    if len({*map(label_key, classes)} - {""}) < len(classes):
        raise ValueError("a class has no name, or two have the same")
    typed_classes(classes, metadata.label_type)
    if training and (
        len(training.top_words) > len(classes)
        or any(len(each.label_frequencies) != len(classes) for each in training.domains)
    ):
        raise ValueError("the classes do not fit the facts of training")


def _check_arrays(arrays: dict[str, np.ndarray]) -> None:
    for name in _REAL_ARRAYS:
        if name in arrays and arrays[name].dtype not in (np.float32, np.float64):
            raise ValueError(f"the array {name!r} has the type {arrays[name].dtype}")
    if any(name.startswith("adapter.") for name in arrays):
        _, bias = arrays["adapter.scale"], arrays["adapter.bias"]
        if "adapter.weights" in arrays or "adapter.features" in arrays:
            rows, weights = arrays["adapter.features"], arrays["adapter.weights"]
            if rows.dtype.kind != "i" or rows.ndim != 1 or rows.min(initial=0) < 0:
                raise ValueError("the array 'adapter.features' does not hold positions")
            if weights.shape != (len(rows), bias.size):
                raise ValueError("the adapter's arrays do not fit each other")


def _sketches(arrays: dict[str, np.ndarray], name: str) -> tuple[Sketch, ...]:
    found = [arrays[f"{name}.{n}"] for n in range(sum(key.startswith(name) for key in arrays))]
    if not all(each.dtype == np.uint8 and each.size for each in found):
        raise ValueError(f"the arrays {name!r} are not sketches")
    return tuple(Sketch(each.tobytes()) for each in found)
