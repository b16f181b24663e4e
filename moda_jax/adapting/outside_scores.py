"""A bundle for scores that are already in the consumer's table."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, listed
from moda_jax.instruments.columns import Columns, classes_in_names, tidied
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

_MOST_WORDS_IN_CLASS = 6
# With more of the rows unanswered, a class may well be spelled in two ways.
_MOST_UNUSED = 0.05


class Remarks(NamedTuple):
    """For the estimates' fields of these names."""

    warnings: list[str]
    notes: list[str]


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
) -> tuple[Bundle, Remarks]:
    """A bundle for a column of answers, and remarks on how they were read.

    The classes are those that coders used, and those that `classes` names. Any other answer is no
    answer. With no labels to go by, every answer is a class unless it is a sentence.
    """
    cells = text_of(table, name, "prediction_column")
    labelled, counts = _names_in(labels), pc.value_counts(cells)
    rows = sum(pc.sum(pc.not_equal(each, ""), min_count=0).as_py() for each in labels)
    refuse_identifiers(labelled, rows, MOST_CLASSES, "labels", "label_column")

    # Commonest first. An answer is tidied, unless a coder typed it just so.
    label_of, answers, sizes = {label_key(each): each for each in labelled}, {}, Counter()
    for number in np.argsort(-counts.field("counts").to_numpy(), kind="stable"):
        typed, count = counts[number].as_py().values()
        spelling = typed if label_key(typed) in label_of else tidied(typed)
        if spelling.strip() and spelling not in MISSING_MARKS:
            sizes[answers.setdefault(label_key(spelling), " ".join(spelling.split()))] += count
    renamed = class_mapping(classes or {}, spellings := [*answers.values()], "classes")
    class_of = {spellings[number]: new for number, new in renamed.items()}
    if len(renamed) < 2:
        class_of = {answers[key]: label_of[key] for key in answers if key in label_of} | class_of
    if not labelled or not class_of:
        refuse_identifiers(spellings, len(table), MOST_CLASSES, "predictions", "prediction_column")
    if len(renamed) < 2 and (not labelled or not class_of):
        class_of = {each: each for each in spellings if not _is_sentence(each)} | class_of

    # A label that is left out here is refused later, as unknown.
    keys = [label_key(each) for each in class_of.values()]
    unpredicted = _other_labels(labels, [*class_of.values()])
    if len(unpredicted) == len(labelled):
        unpredicted = []
    unpredicted = [e for e in unpredicted if not get_close_matches(label_key(e), keys, cutoff=0.85)]
    if len(class_of) + len(unpredicted) == 1:  # The coders have met only one of two classes so far.
        others = [each for each in spellings if each not in class_of and not _is_sentence(each)]
        class_of |= {each: each for each in others[:1]}
    if len(class_of) + len(unpredicted) < 2:
        raise ModaError(
            f"The column {name!r} holds fewer than two classes. Check --prediction_column."
        )

    remarks = Remarks([], [])
    if unpredicted:
        remarks.warnings.append(
            f"The labels {listed(unpredicted, 5)} are never predicted, and count as classes."
        )
    if unused := [each for each in spellings if each not in class_of]:
        count = sum(sizes[each] for each in unused)
        (remarks.warnings if count > _MOST_UNUSED * len(table) else remarks.notes).append(
            f"The answers {listed(unused, 3)} ({count:,} rows) are no class, and count as no "
            "answer. To keep one, name it in --classes."
        )
    _, order = categories(pa.array([*class_of]))
    kept = [answer for _, answer in sorted(zip(order, class_of, strict=True))]
    instrument = Columns((name,), (*kept, *unpredicted))
    return _bundle([*(class_of[each] for each in kept), *unpredicted], instrument), remarks


def _is_sentence(answer: str) -> bool:
    return len(answer.split()) > _MOST_WORDS_IN_CLASS or bool(re.search(r"\bI\b[' ]", answer))


def _bundle(classes: Sequence[str], instrument: Columns) -> Bundle:
    check_distinct(classes)
    return Bundle(tuple(classes), instrument)


def _other_labels(labels: Sequence[pa.Array], classes: Sequence[str]) -> list[str]:
    known = {label_key(name) for name in classes}
    return [name for name in _names_in(labels) if label_key(name) not in known]


def _names_in(columns: Sequence[pa.Array]) -> list[str]:
    cells = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    return [name for name in categories(cells)[0] if name not in MISSING_MARKS]
