"""A bundle for scores that are already in the consumer's table."""

from collections.abc import Sequence

import pyarrow as pa

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, listed, warn
from moda_jax.instruments.columns import Columns, classes_in_names
from moda_jax.io.columns import MISSING_MARKS, text_of
from moda_jax.io.labels import (
    MOST_CLASSES,
    categories,
    class_mapping,
    label_key,
    refuse_identifiers,
)
from moda_jax.workflows.load import ClassNames


def bundle_of_probabilities(
    names: Sequence[str], classes: ClassNames, labels: Sequence[pa.Array]
) -> Bundle:
    """A column's class is in its name or in `classes`. A lone column's other is in the labels."""
    inferred = classes_in_names(names)
    # `classes` may call a column by its own name, or by the class in it.
    given = class_mapping(classes or {}, list(dict.fromkeys([*names, *inferred])), "classes")
    by_name = {
        list(dict.fromkeys([*names, *inferred]))[number]: new for number, new in given.items()
    }
    found = [
        by_name.get(name, by_name.get(own, own)) for name, own in zip(names, inferred, strict=True)
    ]
    if len(found) == 1:
        others = _other_labels(labels, found)
        if len(others) > 1:
            raise ModaError(
                f"Which of the labels {listed(others)} is {names[0]!r} the probability of? Say so "
                f"with --classes={names[0]}:{others[-1]}, or give one column for each class."
            )
        found.insert(0, others[0] if others else f"not {found[0]}")
    return Bundle(tuple(found), Columns(tuple(names))).renamed(None)


def bundle_of_predictions(
    table: pa.Table, name: str, classes: ClassNames, labels: Sequence[pa.Array]
) -> Bundle:
    """The classes are the column's values, and any that only the labels hold."""
    answers = _names_in([text_of(table, name, "prediction_column")])
    refuse_identifiers(answers, len(table), MOST_CLASSES, "predictions", "prediction_column")
    renamed = class_mapping(classes or {}, answers, "classes")
    names = [renamed.get(number, answer) for number, answer in enumerate(answers)]
    unpredicted = _other_labels(labels, names)
    if len(unpredicted) == len(_names_in(labels)):
        unpredicted = []  # No label is a prediction: the classes need renaming, not adding to.
    if unpredicted:
        message = f"The labels {listed(unpredicted, 5)} are never predicted, and count as classes."
        warn(message)
    if len(names) + len(unpredicted) < 2:
        raise ModaError(
            f"The column {name!r} holds fewer than two classes. Check --prediction_column."
        )
    instrument = Columns((name,), (*answers, *unpredicted))
    return Bundle((*names, *unpredicted), instrument).renamed(None)


def _other_labels(labels: Sequence[pa.Array], classes: Sequence[str]) -> list[str]:
    known = {label_key(name) for name in classes}
    return [name for name in _names_in(labels) if label_key(name) not in known]


def _names_in(columns: Sequence[pa.Array]) -> list[str]:
    cells = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    return [name for name in categories(cells)[0] if name not in MISSING_MARKS]
