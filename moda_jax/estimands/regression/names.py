"""What the names in a formula stand for: a column of the table, or a measured variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import column_key, has_columns
from moda_jax.shapes import Shaped
from moda_jax.study.variable import Categorical, Variable


class MeasuredName(NamedTuple):
    """The variable in this position: its value, or the indicator of `one_class`."""

    number: int
    variable: Variable
    one_class: int | None = None

    @property
    def is_factor(self) -> bool:
        return isinstance(self.variable, Categorical) and self.one_class is None

    def column(self, values: Shaped[np.ndarray, " rows"]) -> Any:
        if self.is_factor:
            return pd.Categorical.from_codes(values, pd.Index(self.variable.classes))  # pyright: ignore[reportArgumentType]
        return (values if self.one_class is None else values == self.one_class).astype(float)


def measured_names(
    names: Collection[str], variables: Sequence[Variable], table: pa.Table
) -> dict[str, MeasuredName]:
    """Those of the names that are measured. All the others are checked to be columns."""
    meanings: dict[str, set[MeasuredName]] = defaultdict(set)
    spelled = []
    for number, variable in enumerate(variables):
        yes = variable.yes if isinstance(variable, Categorical) else None
        meanings[column_key(variable.name)].add(MeasuredName(number, variable, yes))
        spelled.append(variable.name)
        for k, name in enumerate(variable.classes if isinstance(variable, Categorical) else ()):
            for spelling in (name, f"{variable.name}_{name}"):
                meanings[column_key(spelling)].add(MeasuredName(number, variable, k))
            if yes is None:
                spelled.append(f"{variable.name}_{name}" if name[0].isdigit() else name)
    found = {}
    for name in names:
        matches, is_column = meanings.get(column_key(name), set()), has_columns(table, [name])
        if len(matches) + is_column > 1:
            longer = sorted(f"{each.variable.name}_{name}" for each in matches)
            raise ModaError(
                f"In the formula, {name!r} could be several things. For the class, write "
                f"{' or '.join(longer)}.{' Rename the column to use that.' * is_column}"
            )
        if not matches and not is_column:
            raise ModaError(
                f"The formula names {name!r}, which is unknown. The measured names are "
                f"{listed(spelled, 60)}. The table that `adapt` read has the columns "
                f"{listed(table.column_names, 60) or 'of texts alone'}. Put a name with spaces "
                "between `backticks`."
            )
        if matches:
            [found[name]] = matches
    return found
