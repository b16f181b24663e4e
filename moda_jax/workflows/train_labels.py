"""The consumer's labels that were not drawn at random."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.bundle import Bundle
from moda_jax.errors import warn
from moda_jax.io.columns import text_of
from moda_jax.io.frames import Data
from moda_jax.io.labels import BLANK, class_numbers
from moda_jax.io.sample_files import text_gists
from moda_jax.io.tables import read_table
from moda_jax.measurement.labelling import Extra, Labelling
from moda_jax.text.vocabulary import positions_in


def read_train_labels(
    source: Data,
    model: Bundle,
    table: pa.Table,
    labelling: Labelling,
    text_columns: Sequence[str],
    label_column: str,
) -> Extra:
    """Keep each text once. Those of the random sample go, or they would judge themselves."""
    instrument, nothing = model.instrument, np.zeros(0, int)
    if source is None:
        return Extra(instrument.inputs(table[:0], text_columns), nothing, nothing, nothing)
    sheet = read_table(source, [*instrument.columns(text_columns), label_column])
    labels = class_numbers(text_of(sheet, label_column, "label_column"), model.classes)
    kept, copies, copied = np.flatnonzero(labels != BLANK), nothing, nothing

    own, in_table = (text_gists(each, text_columns) for each in (sheet, table))
    if own is None or in_table is None:
        warn("With no text column, check yourself that --train_labels holds no sampled row.")
    else:
        is_first = positions_in(own.take(kept), own.take(kept)) == np.arange(len(kept))
        kept = kept[is_first & (positions_in(own.take(kept), in_table.take(labelling.drawn)) < 0)]
        positions = positions_in(in_table, own.take(kept))
        copies = np.flatnonzero(positions >= 0)
        copied = positions[copies]
    return Extra(instrument.inputs(sheet, text_columns).take(kept), labels[kept], copies, copied)
