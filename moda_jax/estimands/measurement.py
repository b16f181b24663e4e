"""What `adapt` found out about a table: all that a later question needs, without the texts."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from moda_jax.adapting.results import Refined
from moda_jax.errors import ModaError
from moda_jax.instruments.storing import restored_variables
from moda_jax.io.files import reading
from moda_jax.io.tables.cells import as_text
from moda_jax.io.tables.columns import column_key, distinct, text_of
from moda_jax.shapes import Float
from moda_jax.study.draws import REPEATED_TEXTS, Draws, StatedProbabilities
from moda_jax.study.labels import Labels
from moda_jax.study.rating import Rating
from moda_jax.study.variable import Variable

MEASUREMENT_FILE = "measurement.parquet"
_FORMAT, _OWN = 1, "moda:"


@dataclass(frozen=True)
class Provenance:
    """The `data` and the `model` in words, and the `command` that gives the result again."""

    data: str
    model: str
    command: str


@dataclass(frozen=True)
class Measurement:
    """A table's other columns, with each variable's labels and predictions.

    Attributes:
        labels: In the order of the table's rows, and with no survey weights.
        probabilities: Every row's, out of fold for the labelled ones.
        estimates: As in `estimates.json`.
        doubts: On the labels' randomness.
        refined: By the variable's position, if an encoder read only a part of the table.
    """

    table: pa.Table
    labels: Sequence[Labels]
    probabilities: Sequence[Float[np.ndarray, "rows classes"]]
    estimates: dict[str, Any]
    doubts: Sequence[str]
    provenance: Provenance
    refined: Mapping[int, Refined] = field(default_factory=dict)

    @property
    def variables(self) -> list[Variable]:
        return [each.variable for each in self.labels]

    def best(self, number: int) -> Float[np.ndarray, "rows classes"]:
        """One variable's probabilities, each row's by the best model that read it."""
        refined = self.refined.get(number)
        return refined.probabilities if refined else self.probabilities[number]


@dataclass(frozen=True)
class _Metadata:
    format: int
    variables: list[dict[str, Any]]
    estimates: dict[str, Any]
    doubts: list[str]
    provenance: Provenance
    is_targeted: list[bool] = field(default_factory=list)


def in_row_order(labels: Labels) -> Labels:
    order, draws = np.argsort(labels.draws.rows), labels.draws
    draws = replace(draws, rows=draws.rows[order], probabilities=draws.probabilities[order])
    return Labels(labels.variable, draws, labels.values[order])


def with_stated_chances(measurement: Measurement, column: str) -> Measurement:
    """As if `adapt` had been given this `--probability_column`, which leaves only one doubt."""
    estimates = measurement.estimates
    if column_key(column) == column_key(estimates["settings"]["probability_column"] or ""):
        return measurement
    if estimates["settings"]["sample_plan"]:
        raise ModaError("Moda drew this sample, and knows its chances. Drop --probability_column.")
    stated = StatedProbabilities(
        column, text_of(measurement.table, column, "probability_column"), True
    )
    labels = [
        replace(each, draws=stated.draws(each.draws.rows, each.draws.clusters))
        for each in measurement.labels
    ]
    # Its accuracy and its warnings rest on the wrong chances.
    stale = {"metrics": None, "worth": None, "warnings": []}
    records = {name: each | stale for name, each in estimates.get("variables", {}).items()}
    estimates = estimates | stale | ({"variables": records} if records else {})
    doubts = [each for each in measurement.doubts if each.endswith(REPEATED_TEXTS)]
    return replace(measurement, labels=labels, estimates=estimates, doubts=doubts)


def write_measurement(path: Path, measurement: Measurement) -> None:
    table, first = measurement.table, measurement.labels[0].draws
    own: dict[str, Any] = {f"{_OWN}stratum": first.strata}
    own |= {} if first.clusters is None else {f"{_OWN}cluster": first.clusters}
    for number, labels in enumerate(measurement.labels):
        columns = {f"p{k}": each for k, each in enumerate(measurement.probabilities[number].T)}
        if refined := measurement.refined.get(number):
            columns |= {f"q{k}": each for k, each in enumerate(refined.probabilities.T)}
            columns["random"] = np.bincount(refined.random.rows, minlength=len(first.strata)) > 0
        for name, values in (("chance", labels.draws.probabilities), ("label", labels.values)):
            columns[name] = np.full(len(first.strata), np.nan)
            columns[name][labels.draws.rows] = values
        own |= {f"{_OWN}{number}:{name}": cells for name, cells in columns.items()}
    metadata = _Metadata(
        _FORMAT,
        msgspec.to_builtins(measurement.variables),
        measurement.estimates,
        [*measurement.doubts],
        measurement.provenance,
        [each.draws.is_targeted for each in measurement.labels],
    )
    names = distinct([*own, *table.column_names])
    whole = pa.table([*own.values(), *map(_storable, table.columns)], names)
    whole = whole.replace_schema_metadata({_OWN: json.dumps(msgspec.to_builtins(metadata))})
    texts: Any = [
        name
        for name, kind in zip(names, whole.schema.types, strict=True)
        if not pa.types.is_floating(kind)
    ]
    parquet.write_table(whole, path, use_dictionary=texts)


def _storable(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parquet cannot hold every nested type, and a question takes such cells as text anyway."""
    return as_text(cells) if pa.types.is_nested(cells.type) else cells


def read_measurement(folder: Path, question: Sequence[str]) -> Measurement:
    """Only the columns whose names occur in the `question` are read. The others are left empty."""
    path = folder / MEASUREMENT_FILE
    if not path.is_file():
        raise ModaError(
            f"{folder} holds no {MEASUREMENT_FILE}. Give --result the folder that `moda adapt` "
            "wrote. If that was before version 0.6, run `moda adapt` again."
        )
    with reading(path, LookupError, TypeError, ValueError), parquet.ParquetFile(path) as file:
        metadata = msgspec.json.decode(file.schema_arrow.metadata[_OWN.encode()], type=_Metadata)
        if metadata.format != _FORMAT:
            raise ValueError("a later Moda wrote it")
        settings, names = metadata.estimates["settings"], file.schema_arrow.names
        defaults = filter(None, (settings["weight_column"], settings["cluster"]))
        asked = column_key(" ".join([*question, *defaults]))
        others = [name for name in names if not name.startswith(_OWN)]
        of_design = [name for name in names if name in (f"{_OWN}stratum", f"{_OWN}cluster")]
        read = file.read([*of_design, *(name for name in others if column_key(name) in asked)])
        strata, *clusters = (read[name].to_numpy() for name in of_design)
        labels, probabilities, refined = [], [], {}
        for number, variable in enumerate(restored_variables(metadata.variables)):
            classes = range(len(variable.classes))
            chances, values = _own_columns(file, number, ("chance", "label"))
            rows, kind = np.flatnonzero(chances > 0), float if isinstance(variable, Rating) else int
            draws = Draws(strata, rows, chances[rows], *clusters)
            draws = replace(draws, is_targeted=any(metadata.is_targeted[number : number + 1]))
            labels.append(Labels(variable, draws, values[rows].astype(kind)))
            probabilities.append(
                np.stack(_own_columns(file, number, [f"p{k}" for k in classes]), 1)
            )
            if f"{_OWN}{number}:random" in names:
                is_random, *better = _own_columns(
                    file, number, ["random", *(f"q{k}" for k in classes)]
                )
                random = Draws.stratified(strata, np.flatnonzero(is_random))
                refined[number] = Refined(random, np.stack(better, 1))
    table = read.select([])
    for name in others:
        table = table.append_column(
            name, read[name] if name in read.column_names else pa.nulls(len(read))
        )
    return Measurement(
        table,
        labels,
        probabilities,
        metadata.estimates,
        metadata.doubts,
        metadata.provenance,
        refined,
    )


def _own_columns(file: parquet.ParquetFile, number: int, names: Sequence[str]) -> list[np.ndarray]:
    """Some of the columns that belong to the variable at this position."""
    return [each.to_numpy() for each in file.read([f"{_OWN}{number}:{n}" for n in names]).columns]
