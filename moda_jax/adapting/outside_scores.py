"""A bundle for scores that are already in the consumer's table."""

from collections.abc import Sequence
from difflib import get_close_matches

import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, listed
from moda_jax.instruments.columns import Columns, classes_in_names
from moda_jax.io.tables.columns import MISSING_MARKS, text_of
from moda_jax.study.names import (
    MOST_CLASSES,
    ClassNames,
    categories,
    check_distinct,
    class_mapping,
    label_key,
    refuse_identifiers,
)


def bundle_of_probabilities(
    names: Sequence[str], classes: ClassNames, labels: Sequence[pa.Array]
) -> Bundle:
    """A column's class is in its name or in `classes`. A lone column's other is in the labels."""
    inferred = classes_in_names(names)
    # `classes` may call a column by its own name, or by the class in it.
    aliases = list(dict.fromkeys([*names, *inferred]))
    given = {aliases[i]: new for i, new in class_mapping(classes or {}, aliases, "classes").items()}
    found = [
        given.get(name, given.get(own, own)) for name, own in zip(names, inferred, strict=True)
    ]
    if len(found) == 1:
        others = _other_labels(labels, found)
        if len(others) > 1:
            raise ModaError(
                f"Which of the labels {listed(others)} is {names[0]!r} the probability of? Say so "
                f"with --classes={names[0]}:{others[-1]}, or give one column for each class."
            )
        found.insert(0, others[0] if others else f"not {found[0]}")
    return _bundle(found, Columns(tuple(names)))


def bundle_of_predictions(
    table: pa.Table, name: str, classes: ClassNames, labels: Sequence[pa.Array]
) -> tuple[Bundle, list[str]]:
    """The classes are the column's values and any that only the labels hold, with doubts on them.

    If `classes` names two or more values, the others are no answer.
    """
    answers = _names_in([text_of(table, name, "prediction_column")])
    refuse_identifiers(answers, len(table), MOST_CLASSES, "predictions", "prediction_column")
    renamed = class_mapping(classes or {}, answers, "classes")
    kept = sorted(renamed) if len(renamed) > 1 else range(len(answers))
    answers, names = [answers[i] for i in kept], [renamed.get(i, answers[i]) for i in kept]

    labelled, keys = _names_in(labels), [label_key(each) for each in names]
    # A label is refused later, as unknown, if it looks like a typo or if no label is predicted.
    unpredicted = _other_labels(labels, names)
    rows = sum(pc.sum(pc.not_equal(cells, ""), min_count=0).as_py() for cells in labels)
    refuse_identifiers(unpredicted, rows, MOST_CLASSES, "unpredicted labels", "label_column")
    if len(unpredicted) == len(labelled):
        unpredicted = []
    unpredicted = [
        each for each in unpredicted if not get_close_matches(label_key(each), keys, cutoff=0.85)
    ]
    if len(names) + len(unpredicted) < 2:
        raise ModaError(
            f"The column {name!r} holds fewer than two classes. Check --prediction_column."
        )

    doubts = []
    if unpredicted:
        doubts.append(
            f"The labels {listed(unpredicted, 5)} are never predicted, and count as classes."
        )
    if labelled and (unused := _other_labels([pa.array(names)], labelled)):
        doubts.append(
            f"The predictions {listed(unused, 5)} are no label in the sample, and count as "
            "classes. If they are not, name the real ones with --classes=a:a,b:b."
        )
    instrument = Columns((name,), (*answers, *unpredicted))
    return _bundle([*names, *unpredicted], instrument), doubts


def _bundle(classes: Sequence[str], instrument: Columns) -> Bundle:
    check_distinct(classes)
    return Bundle(tuple(classes), instrument)


def _other_labels(labels: Sequence[pa.Array], classes: Sequence[str]) -> list[str]:
    known = {label_key(name) for name in classes}
    return [name for name in _names_in(labels) if label_key(name) not in known]


def _names_in(columns: Sequence[pa.Array]) -> list[str]:
    cells = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    return [name for name in categories(cells)[0] if name not in MISSING_MARKS]
