"""What `adapt` found out about a table: all that a later question needs, without the texts."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from moda_jax.errors import ModaError
from moda_jax.instruments.storing import restored_variables
from moda_jax.io.files import reading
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
    """

    table: pa.Table
    labels: Sequence[Labels]
    probabilities: Sequence[Float[np.ndarray, "rows classes"]]
    estimates: dict[str, Any]
    doubts: Sequence[str]
    provenance: Provenance

    @property
    def variables(self) -> list[Variable]:
        return [each.variable for each in self.labels]


@dataclass(frozen=True)
class _Metadata:
    format: int
    variables: list[dict[str, Any]]
    estimates: dict[str, Any]
    doubts: list[str]
    provenance: Provenance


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
    stale = {"metrics": None, "warnings": []}
    records = {name: each | stale for name, each in estimates.get("variables", {}).items()}
    estimates = estimates | stale | ({"variables": records} if records else {})
    doubts = [each for each in measurement.doubts if each.endswith(REPEATED_TEXTS)]
    return replace(measurement, labels=labels, estimates=estimates, doubts=doubts)


def write_measurement(path: Path, measurement: Measurement) -> None:
    table, own = measurement.table, {}
    for number, labels in enumerate(measurement.labels):
        draws, columns = labels.draws, {"stratum": labels.draws.strata}
        for name, values in (("chance", draws.probabilities), ("label", labels.values)):
            columns[name] = np.full(len(draws.strata), np.nan)
            columns[name][draws.rows] = values
        columns |= {} if draws.clusters is None else {"cluster": draws.clusters}
        columns |= {f"p{k}": each for k, each in enumerate(measurement.probabilities[number].T)}
        own |= {f"{_OWN}{number}:{name}": cells for name, cells in columns.items()}
    metadata = _Metadata(
        _FORMAT,
        msgspec.to_builtins(measurement.variables),
        measurement.estimates,
        [*measurement.doubts],
        measurement.provenance,
    )
    names = distinct([*own, *table.column_names])
    whole = pa.table([*own.values(), *table.columns], names)
    whole = whole.replace_schema_metadata({_OWN: json.dumps(msgspec.to_builtins(metadata))})
    texts: Any = [
        name
        for name, kind in zip(names, whole.schema.types, strict=True)
        if not pa.types.is_floating(kind)
    ]
    parquet.write_table(whole, path, use_dictionary=texts)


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
        read = file.read([n for n in names if n.startswith(_OWN) or column_key(n) in asked])
        labels, probabilities = [], []
        for number, variable in enumerate(restored_variables(metadata.variables)):
            start = f"{_OWN}{number}:"
            own = {n.removeprefix(start): read[n].to_numpy() for n in names if n.startswith(start)}
            rows = np.flatnonzero(own["chance"] > 0)
            draws = Draws(own["stratum"], rows, own["chance"][rows], own.get("cluster"))
            values = own["label"][rows].astype(float if isinstance(variable, Rating) else int)
            labels.append(Labels(variable, draws, values))
            probabilities.append(np.stack([own[f"p{k}"] for k in range(len(variable.classes))], 1))
    columns = {
        name: read[name] if name in read.column_names else pa.nulls(len(read))
        for name in names
        if not name.startswith(_OWN)
    }
    table = pa.table(columns) if columns else read.select([])
    return Measurement(
        table, labels, probabilities, metadata.estimates, metadata.doubts, metadata.provenance
    )
