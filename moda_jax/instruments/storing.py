"""The stored forms of a model's parts. Anybody can make checksums that hold, so each is checked.

Restoring raises `ValueError` or `LookupError` if the parts do not fit together.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import msgspec
import numpy as np

from moda_jax.errors import ModaError
from moda_jax.instruments.base import Instrument
from moda_jax.io.bundle_folder import Stored
from moda_jax.models.adapter import Adapter
from moda_jax.study.code_lists import Code
from moda_jax.study.names import MOST_CLASSES, MOST_VARIABLES, label_key, typed_classes
from moda_jax.study.rating import Rating
from moda_jax.study.variable import Categorical, Variable

# By name, so that a bundle imports only what its own kind needs.
_INSTRUMENTS = {
    "linear": "linear.instrument:Linear",
    "columns": "columns:Columns",
    "numbers": "numbers:Numbers",
    "encoder": "encoder.instrument:EncoderInstrument",
    "words": "words:Words",
    "stack": "stack:Stack",
}
_REAL_ARRAYS = (
    *("term_weights", "weights", "intercepts"),
    *("adapter.scale", "adapter.bias", "adapter.weights"),
)


def restored_instrument(kind: str, stored: Stored, variables: Sequence[Variable]) -> Instrument:
    if kind not in _INSTRUMENTS:
        raise ModaError(f"This Moda has no model of the kind {kind!r}. Upgrade Moda.")
    for name, array in stored.arrays.items():
        if name.removeprefix("words/") in _REAL_ARRAYS and array.dtype not in (
            np.float32,
            np.float64,
        ):
            raise ValueError(f"the array {name!r} has the type {array.dtype}")
    instrument: Instrument = resolve_name(f"moda_jax.instruments.{_INSTRUMENTS[kind]}").restore(
        stored
    )
    (_, heads, classes), anchor = instrument.shape, instrument.anchor
    per_class = [classes_of(variables), *((anchor.frequencies, anchor.centre) if anchor else ())]
    if any(values is not None and len(values) != classes for values in per_class):
        raise ValueError("the classes do not fit the arrays")
    if not heads or (anchor and min(anchor.frequencies) <= 0):
        raise ValueError("the model has no head, or a label frequency that is not positive")
    return instrument


def classes_of(variables: Sequence[Variable]) -> tuple[str, ...]:
    """A name for each of a model's logits. The variables' classes stand side by side."""
    return tuple(name for variable in variables for name in variable.classes)


def spans_of(variables: Sequence[Variable]) -> list[slice]:
    """Where each variable's logits are among a model's."""
    ends = np.cumsum([0, *(len(each.classes) for each in variables)]).tolist()
    return [*map(slice, ends[:-1], ends[1:])]


def restored_variables(entries: Sequence[dict[str, Any]]) -> tuple[Variable, ...]:
    if len(entries) > MOST_VARIABLES:
        raise ValueError(f"there are {len(entries):,} variables")
    kinds = (Rating if "low" in e else Code if "listed_in" in e else Categorical for e in entries)
    variables = tuple(map(msgspec.convert, entries, kinds))
    for variable in variables:
        classes = variable.classes
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise ValueError(f"the classes do not fit a model: there are {len(classes):,}")
        if len({*map(label_key, classes)} - {""}) < len(classes):
            raise ValueError("a class has no name, or two have the same")
        if isinstance(variable, Categorical):
            typed_classes(classes, variable.label_type)
        if isinstance(variable, Code) and not (variable.yes == 1 and variable.separators):
            raise ValueError("a code is not a yes/no variable")
    if len({each.name for each in variables}) < len(variables):
        raise ValueError("two variables have the same name")
    return variables


def adapter_arrays(adapter: Adapter | None) -> dict[str, np.ndarray]:
    if adapter is None:
        return {}
    scale, bias, weights = adapter
    arrays = {"adapter.scale": np.asarray(scale), "adapter.bias": np.asarray(bias)}
    if weights is not None:
        used = np.flatnonzero(weights.any(1))
        arrays |= {"adapter.features": used, "adapter.weights": np.asarray(weights[used])}
    return arrays


def restored_adapter(arrays: Mapping[str, np.ndarray], instrument: Instrument) -> Adapter | None:
    if not any(name.startswith("adapter.") for name in arrays):
        return None
    features, heads, classes = instrument.shape
    scale, bias, weights = arrays["adapter.scale"], arrays["adapter.bias"], None
    if "adapter.weights" in arrays or "adapter.features" in arrays:
        rows, used = arrays["adapter.features"], arrays["adapter.weights"]
        if rows.dtype.kind != "i" or rows.ndim != 1 or rows.min(initial=0) < 0:
            raise ValueError("the array 'adapter.features' does not hold positions")
        if used.shape != (len(rows), bias.size):
            raise ValueError("the adapter's arrays do not fit each other")
        weights = np.zeros((features, classes), np.float32)
        weights[rows] = used
    return Adapter(scale.reshape(heads), bias.reshape(classes), weights)
