"""The sheet's record of the choices that coders were offered.

A class or code that is added halfway was never considered for the earlier rows. They would count as
lacking it, and its share would be far too low.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import msgspec
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import has_columns, text_of, without_columns
from moda_jax.page.form import Prompt
from moda_jax.study.coders import has_labels
from moda_jax.study.names import label_key

OFFERED = "choices_offered"


def with_offers(sheet: pa.Table, questions: Sequence[Prompt]) -> pa.Table:
    """The sheet with today's choices in its first line, unless some are new to its labels."""
    offers, earlier = {each.column: each.offered for each in questions}, {}
    for cell in text_of(sheet, OFFERED).to_pylist() if has_columns(sheet, [OFFERED]) else ():
        with suppress(msgspec.DecodeError):
            earlier |= msgspec.json.decode(cell, type=dict[str, list[str]])
    for column, choices in offers.items():
        known = {*map(label_key, earlier.get(column, choices))}
        new = [each for each in choices if label_key(each) not in known]
        if new and has_labels(sheet, [column]):
            raise ModaError(
                f"The labels in {column!r} were given without the choice {listed(new, 5)}, so its "
                "share would be wrong. Make it a variable of its own, which the page then asks of "
                "the earlier texts too. Or check those texts in a spreadsheet, and delete the "
                f"column {OFFERED!r} there."
            )
    cells = [msgspec.json.encode(earlier | offers).decode()] + [""] * (len(sheet) - 1)
    return without_columns(sheet, [OFFERED]).append_column(OFFERED, pa.array(cells))
