"""Which variables a study has: as the flags and the codebook say, or else as the labels show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import (
    MISSING_MARKS,
    Names,
    column_key,
    has_columns,
    is_number,
    split_names,
)
from moda_jax.study.code_lists import NO_CODE, Code, codes_in, separators_in
from moda_jax.study.codebook import CodebookLike, read_codebook
from moda_jax.study.label_slips import check_classes
from moda_jax.study.names import (
    MOST_CLASSES,
    MOST_VARIABLES,
    categories,
    label_categories,
    label_key,
    refuse_identifiers,
)
from moda_jax.study.rating import Rating, rating_of
from moda_jax.study.variable import NO, YES, Categorical, UnknownLabelsError, Variable

_FIX = "To skip a row, leave its cell empty. If all labels are classes, list them in a --codebook."
_FEWEST_SCALE_POINTS = 4


@dataclass(frozen=True)
class Scheme:
    """What the user has said of the variables, before any label is read.

    Attributes:
        columns: The columns of labels.
        ratings: Those of them that hold ratings.
        defined: The codebook's variables.
        remarks: What `variables` has found worth saying about the labels.
    """

    columns: tuple[str, ...]
    ratings: tuple[str, ...] = ()
    defined: tuple[Variable, ...] = ()
    remarks: list[str] = field(default_factory=list)

    @staticmethod
    def of(
        label_column: Names | None,
        ratings: Names | None,
        codebook: CodebookLike | None,
        of_model: Sequence[Variable] = (),
    ) -> Scheme:
        """The columns default to the codebook's, or else to the ratings, or else to `label`.

        Before `label` come the columns of a model's variables, if it has several.
        """
        defined = () if codebook is None else read_codebook(codebook)
        known = {column_key(each.column): each.column for each in defined}
        ratings, columns = _names(ratings, "ratings"), _names(label_column, "label_column")
        if len(columns) == len(known) == 1 and column_key(columns[0]) not in known:
            defined = tuple(in_column(each, columns[0]) for each in defined)
        elif defined and (unknown := [each for each in columns if column_key(each) not in known]):
            raise ModaError(
                f"--label_column names {listed(unknown)}, and the codebook has "
                f"{listed(known.values())}. Add them to it, or leave out --label_column."
            )
        columns = columns or [*known.values()] or ratings or _columns_of(of_model)
        keys = {column_key(each): each for each in columns}
        if unknown := [each for each in ratings if column_key(each) not in keys]:
            raise ModaError(
                f"--ratings names {listed(unknown)}, and the columns of labels are "
                f"{listed(columns)}. It says which of those hold ratings."
            )
        ratings = [keys[column_key(each)] for each in ratings]
        defined = tuple(
            in_column(each, keys[key])
            for each in defined
            if (key := column_key(each.column)) in keys
        )
        if wrong := [
            v.column for v in defined if v.column in ratings and not isinstance(v, Rating)
        ]:
            raise ModaError(f"--ratings names {listed(wrong)}, which has no scale in the codebook.")
        return Scheme(tuple(columns), tuple(ratings), defined)

    def for_table(self, table: pa.Table, of_model: Sequence[Variable]) -> Scheme:
        """A table with no column `label` may have one that is named after the model's variable."""
        own = [each.column for each in of_model]
        if self.columns != ("label",) or has_columns(table, self.columns) or len(own) != 1:
            return self
        return (
            replace(self, columns=tuple(own)) if self.is_plain and has_columns(table, own) else self
        )

    @property
    def is_plain(self) -> bool:
        """Whether it is one column, of which nothing more was said."""
        return len(self.columns) == 1 and not (self.ratings or self.defined)

    def variables(
        self, cells: Mapping[str, Sequence[pa.Array]], known: Sequence[Variable] = ()
    ) -> tuple[Variable, ...]:
        """`cells` holds each column's labels. A `known` variable serves if it fits all of one's."""
        found = []
        for column in self.columns:
            labels = filled(cells[column])
            if not len(labels):
                raise ModaError(
                    f"No row has a label in {column!r}. Label rows from `moda sample` and give "
                    "them as --labels, or name the columns of labels with --label_column. With no "
                    "labels, Moda can only apply one --bundle."
                )
            if defined := [each for each in self.defined if each.column == column]:
                check_labels(defined, labels, "the codebook")
                found += defined
            elif column in self.ratings or _is_rated(column, labels, known, self.is_plain):
                found.append(rating := rating_of(column, labels))
                self.remarks.append(
                    f"The scale of {column!r} is taken from its labels: {rating.low:g} to "
                    f"{rating.high:g}. Check that neither end stands for no rating."
                )
            else:
                found += self._in_labels(column, labels, known)
        names = Counter(column_key(each.name) for each in found)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ModaError(f"Two variables are named {listed(twice, 3)}. Rename one of each.")
        if len(found) > MOST_VARIABLES:
            raise ModaError(f"There are {len(found):,} variables. The limit is {MOST_VARIABLES}.")
        return tuple(found)

    def _in_labels(
        self, column: str, labels: pa.Array, known: Sequence[Variable]
    ) -> Iterator[Variable]:
        distinct = labels.unique().to_pylist()
        keys = {*map(label_key, distinct)}
        for each in known:
            if type(each) is Categorical and keys <= {*map(label_key, each.classes)}:
                yield in_column(each, column)
                return
        if is_number(labels).all():
            if len(keys) > 20 or any("." in key or "," in key for key in keys):
                raise ModaError(
                    f"The labels in {column!r} are numbers such as {listed(distinct[:3])}. If they "
                    f"are ratings, add --ratings={column}. If they are classes or lists of codes, "
                    "name those in a --codebook."
                )
            if len(keys) >= _FEWEST_SCALE_POINTS:
                self.remarks.append(
                    f"The numbers in {column!r} are taken for classes. If they are ratings, add "
                    f"--ratings={column}."
                )
        as_listed = (each for each in known if isinstance(each, Code) and each.column == column)
        if separators := next((each.separators for each in as_listed), separators_in(distinct)):
            lists = [codes_in(each, separators) or () for each in labels.to_pylist()]
            several = [n for n, each in enumerate(lists) if len(each) > 1]
            if len(several) == 1 and all(lists):
                raise ModaError(
                    f"Of the labels in {column!r}, only {listed(labels.take(several).to_pylist())} "
                    "lists several. If each row has one class, correct it. If codes can occur "
                    "together, list them below `codes:` in a --codebook."
                )
            codes = self._classes(column, pa.array([code for each in lists for code in each]))
            yield from (Code(name=name, listed_in=column, separators=separators) for name in codes)
        elif keys <= {*YES, *NO}:
            first = Counter(labels.to_pylist()).most_common(1)[0][0]
            pair = [*YES, *NO].index(label_key(first)) % len(YES)
            spelled = {label_key(each): each for each in categories(labels)[0]}
            classes = tuple(spelled.get(each[pair], each[pair]) for each in (NO, YES))
            yield Categorical(classes, name=column)
        elif len(classes := self._classes(column, labels)) < 2:
            raise ModaError(
                f"Every label in {column!r} is {listed(classes)}. An empty cell means no label, so "
                "type another class where that one does not apply, or list both in a --codebook."
            )
        else:
            yield Categorical(tuple(classes), name=column)

    def _classes(self, column: str, labels: pa.Array) -> list[str]:
        classes, numbers = label_categories(labels)
        refuse_identifiers(
            classes, len(labels), MOST_CLASSES, f"labels in {column!r}", "label_column"
        )
        counts = np.bincount(numbers[numbers >= 0], minlength=len(classes)).tolist()
        self.remarks.extend(check_classes(classes, counts, _FIX))
        return classes


def in_column(variable: Variable, column: str) -> Variable:
    """The same variable, with its labels in this column."""
    return replace(variable, **{"listed_in" if isinstance(variable, Code) else "name": column})


def filled(columns: Sequence[pa.Array]) -> pa.Array:
    """All the cells that hold a label."""
    cells = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    empty = pa.array(["", *MISSING_MARKS], cells.type)
    return cells.filter(pc.invert(pc.is_in(pc.utf8_trim_whitespace(cells), empty)))


def check_labels(variables: Sequence[Variable], labels: pa.Array, source: str) -> None:
    """Refuse labels that one column's `variables` lack. `source` says where those come from."""
    first, unknown, allowed = variables[0], [], variables[0].choices
    if isinstance(first, Code):
        allowed = [*(each.name for each in variables), NO_CODE]
        lists = (codes_in(each, first.separators) or () for each in labels.unique().to_pylist())
        keys = {*map(label_key, allowed)}
        unknown = [*{code: 0 for each in lists for code in each if label_key(code) not in keys}]
    try:
        first.parse(labels)
    except UnknownLabelsError as error:
        unknown = error.labels
    if unknown:
        raise ModaError(
            f"The labels {listed(unknown, 5)} in {first.column!r} are not in {source}, which "
            f"has {listed(allowed)}. Correct them."
        )


def _is_rated(column: str, labels: pa.Array, known: Sequence[Variable], is_alone: bool) -> bool:
    """Whether a model has a rating of this name, or only ratings for a lone column of numbers."""
    ratings = [each for each in known if isinstance(each, Rating)]
    if is_alone and ratings and len(ratings) == len(known) and is_number(labels).all():
        return True
    return column_key(column) in {column_key(each.name) for each in ratings}


def _columns_of(variables: Sequence[Variable]) -> list[str]:
    return [*{each.column: 0 for each in variables}] if len(variables) > 1 else ["label"]


def _names(names: Names | None, flag: str) -> list[str]:
    found = [name for name in split_names(names) if name]
    if len({*map(column_key, found)}) < len(found):
        raise ModaError(f"--{flag} names a column twice: {listed(found)}.")
    return found
