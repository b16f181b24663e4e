"""What the page asks of a coder: a question for each column of labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import MISSING_MARKS
from moda_jax.shapes import Float
from moda_jax.study.code_lists import NO_CODE, Code
from moda_jax.study.names import label_key
from moda_jax.study.rating import Rating
from moda_jax.study.scheme import check_labels
from moda_jax.study.variable import Variable


@dataclass(frozen=True)
class Prompt:
    """A column, with its one variable or its several codes."""

    column: str
    variables: Sequence[Variable]

    @property
    def skip_mark(self) -> str:
        """What the cell of a skipped row holds. An empty one would be asked again."""
        taken = {label_key(name) for each in self.variables for name in each.classes}
        return next(mark for mark in MISSING_MARKS if label_key(mark) not in taken)

    @property
    def offered(self) -> list[str]:
        """The classes or codes, or the whole scale as one choice."""
        if isinstance(first := self.variables[0], Rating):
            return [f"{first.low:g} to {first.high:g}"]
        return (
            [each.name for each in self.variables] if isinstance(first, Code) else [*first.classes]
        )

    def values(self, cells: Sequence[str]) -> Float[np.ndarray, "cells variables"]:
        """With NaN for no label. A label that the codebook lacks is refused."""
        typed = pa.array(cells, pa.large_string())
        check_labels(self.variables, typed, "the codebook")
        parsed = ((each, each.parse(typed)) for each in self.variables)
        return np.column_stack([np.where(v.is_blank(own), np.nan, own) for v, own in parsed])

    def picked(self, cell: str) -> list[str] | None:
        """The choices that a cell holds, however it spells them, or `None` if it has no label."""
        [values], first = self.values([cell]), self.variables[0]
        if np.isnan(values).any():
            return None
        if isinstance(first, Code):
            return [each.name for each, has in zip(self.variables, values, strict=True) if has]
        return [
            f"{values[0]:z.15g}" if isinstance(first, Rating) else first.classes[int(values[0])]
        ]

    def cell(self, picked: Sequence[str] | None) -> str:
        """The converse of `picked`."""
        if picked is None:
            return ""
        cell = ";".join(picked) or NO_CODE
        if self.picked(cell) is None:
            raise ModaError(f"{cell!r} is no answer to {self.column!r}.")
        return cell

    def description(self) -> dict[str, Any]:
        """For the page's script."""
        first = self.variables[0]
        if isinstance(first, Code):
            choices = [(each.name, each.definition) for each in self.variables]
            return {"column": self.column, "kind": "codes", "definition": "", "choices": choices}
        about = {"column": self.column, "kind": "classes", "definition": first.definition}
        choices = [(name, first.definitions.get(name, "")) for name in first.choices]
        if isinstance(first, Rating):
            about |= {"kind": "points" if choices else "number", "scale": (first.low, first.high)}
            choices = choices or [*first.definitions.items()]
        return about | {"choices": choices}


def questions_for(variables: Sequence[Variable]) -> list[Prompt]:
    columns = dict.fromkeys(each.column for each in variables)
    return [Prompt(name, [v for v in variables if v.column == name]) for name in columns]
