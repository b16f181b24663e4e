"""A bundle for scores that are already in the consumer's table."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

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
    label_categories,
    label_key,
    refuse_identifiers,
    unlisted,
)
from moda_jax.study.variable import Categorical

_MOST_WORDS_IN_CLASS = 6
# With more of the rows unanswered, a class may well be spelled in two ways.
_MOST_UNUSED = 0.05


class Remarks(NamedTuple):
    """For the estimates' fields of these names."""

    warnings: list[str]
    notes: list[str]

    def extend(self, other: "Remarks") -> None:
        self.warnings.extend(other.warnings)
        self.notes.extend(other.notes)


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
    table: pa.Table,
    name: str,
    classes: ClassNames,
    labels: Sequence[pa.Array],
    fewest_rows: int = 0,
) -> tuple[Bundle, Remarks]:
    """A bundle for a column of answers, and remarks on how they were read.

    The classes are those that coders used, and those that `classes` names. Any other answer is no
    answer. With no labels to go by, every answer is a class unless it is a sentence. A bundle
    names its classes, so it can be kept from naming an answer of under `fewest_rows`.
    """
    labelled = _names_in(labels)
    rows = sum(pc.sum(pc.not_equal(each, ""), min_count=0).as_py() for each in labels)
    refuse_identifiers(labelled, rows, MOST_CLASSES, "labels", "label_column")
    answers = _counted_answers(text_of(table, name, "prediction_column"), labelled)
    common = [each for each in answers if answers[each] >= fewest_rows]
    class_of = _classes_of_answers(common, labelled, classes, len(table))
    unpredicted = _unpredicted_classes(labelled, [*class_of.values()])
    if len(class_of) + len(unpredicted) == 1:  # The coders have met only one of two classes so far.
        others = [each for each in common if each not in class_of and not _is_sentence(each)]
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
    if unused := [each for each in answers if each not in class_of]:
        count = sum(answers[each] for each in unused)
        (remarks.warnings if count > _MOST_UNUSED * len(table) else remarks.notes).append(
            f"The answers {listed(unused, 3)} ({count:,} rows) are no class, and count as no "
            "answer. To keep one, name it in --classes."
        )
    _, order = categories(pa.array([*class_of]))
    kept = [answer for _, answer in sorted(zip(order, class_of, strict=True))]
    instrument = Columns((name,), (*kept, *unpredicted))
    return _bundle([*(class_of[each] for each in kept), *unpredicted], instrument), remarks


def _counted_answers(cells: pa.Array, labelled: Sequence[str]) -> Counter[str]:
    """Each answer in its commonest spelling. It is tidied, unless a coder typed it just so."""
    counts, keys = pc.value_counts(cells), {label_key(each) for each in labelled}
    spelling_of, answers = {}, Counter()
    for typed, count in Counter(dict(each.values() for each in counts.to_pylist())).most_common():
        answer = " ".join((typed if label_key(typed) in keys else tidied(_sole(typed))).split())
        if answer and answer not in MISSING_MARKS:
            answers[spelling_of.setdefault(label_key(answer), answer)] += count
    return answers


def _sole(answer: str) -> str:
    """The answer in a list of one. A list of several is left as it is, and is no class."""
    try:
        return unlisted(answer)
    except ModaError:
        return answer


def _classes_of_answers(
    answers: Sequence[str], labelled: Sequence[str], classes: ClassNames, rows: int
) -> dict[str, str]:
    """The class of each answer that has one."""
    named = {answers[n]: new for n, new in class_mapping(classes or {}, answers, "classes").items()}
    if len(named) > 1:
        return named
    label_of = {label_key(each): each for each in labelled}
    used = {each: label_of[label_key(each)] for each in answers if label_key(each) in label_of}
    if labelled and (used or named):
        return used | named
    refuse_identifiers(answers, rows, MOST_CLASSES, "predictions", "prediction_column")
    return {each: each for each in answers if not _is_sentence(each)} | named


def _unpredicted_classes(labelled: Sequence[str], predicted: Sequence[str]) -> list[str]:
    """Labels that no answer gives, less those that look like slips. Those are refused later."""
    keys = [label_key(each) for each in predicted]

    def is_slip(key: str) -> bool:
        is_short_for = key.isalpha() and len(key) != 2 and any(k.startswith(key) for k in keys)
        is_mark = key in ("skip", "skipped") or not re.search(r"\w", key)
        return is_short_for or is_mark or bool(get_close_matches(key, keys, cutoff=0.85))

    others = [each for each in labelled if label_key(each) not in keys]
    # If no label at all is predicted, the answers go by other names.
    return [each for each in others if not is_slip(label_key(each))] * (others != [*labelled])


def _is_sentence(answer: str) -> bool:
    refusal = r"\bI\b[' ]|(?i:\b(?:sorry|cannot|can't|unable)\b)"
    return len(answer.split()) > _MOST_WORDS_IN_CLASS or bool(re.search(refusal, answer))


def _bundle(classes: Sequence[str], instrument: Columns) -> Bundle:
    check_distinct(classes)
    return Bundle((Categorical(tuple(classes)),), instrument)


def _other_labels(labels: Sequence[pa.Array], classes: Sequence[str]) -> list[str]:
    known = {label_key(name) for name in classes}
    return [name for name in _names_in(labels) if label_key(name) not in known]


def _names_in(columns: Sequence[pa.Array]) -> list[str]:
    cells = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    return [name for name in label_categories(cells)[0] if name not in MISSING_MARKS]
