"""From the models that a consumer names to the one that is adapted: itself, or a stack."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from moda_jax.adapting.checks.seen import has_not_seen
from moda_jax.adapting.outside_scores import Remarks, bundle_of_predictions, bundle_of_probabilities
from moda_jax.adapting.stacking import STACK
from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, listed
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.instruments.numbers import Numbers
from moda_jax.instruments.stack import Lead, Member, Stack
from moda_jax.instruments.storing import classes_of
from moda_jax.io.files import PathLike
from moda_jax.io.tables.columns import (
    column_key,
    distinct,
    has_columns,
    is_number,
    text_of,
    texts_of,
)
from moda_jax.study.names import ClassNames
from moda_jax.study.rating import Rating, ratings_in
from moda_jax.study.scheme import Scheme, filled, in_column
from moda_jax.study.sketch import Sketch
from moda_jax.study.variable import Categorical, Variable
from moda_jax.text.features import WORDS_AND_PAIRS
from moda_jax.text.selection import MIN_DOCUMENTS

NO_BASE, WORDS = "none", "words"


class Named(NamedTuple):
    name: str
    bundle: Bundle


@dataclass(frozen=True)
class Sources:
    """All that a consumer gave to measure with. `base` is `None` unless they named one."""

    bundles: Sequence[Named]
    score_columns: Sequence[str]
    prediction_columns: Sequence[str]
    base: PathLike | None
    classes: ClassNames
    remarks: Remarks = field(default_factory=lambda: Remarks([], []))

    def __len__(self) -> int:
        return len(self.bundles) + bool(self.score_columns) + len(self.prediction_columns)

    def columns(self, text_columns: Sequence[str]) -> list[str]:
        """The columns of the table that they read."""
        read = [
            name for each in self.bundles for name in each.bundle.instrument.columns(text_columns)
        ]
        return [*read, *self.score_columns, *self.prediction_columns] or [*text_columns]

    @property
    def has_base(self) -> bool:
        return self.base is not None and str(self.base).casefold() != NO_BASE


def model_for(
    sources: Sources,
    scheme: Scheme,
    cells: Mapping[str, Sequence[pa.Array]],
    table: pa.Table,
    text_columns: Sequence[str],
    labelled_texts: pa.Array | None,
    method: str,
) -> Bundle:
    """The model to adapt, with the variables that are measured. `cells` holds all the labels.

    One model that comes alone sets the classes. Otherwise the codebook does, or the labels.
    """
    columns = {*map(column_key, [*sources.score_columns, *sources.prediction_columns])}
    if both := columns & {*map(column_key, scheme.columns)}:
        raise ModaError(f"The column {listed(both)} holds the labels, so it is no model's.")
    if lone := _lone(sources, scheme, cells[scheme.columns[0]], table):
        labels = len(filled(cells[scheme.columns[0]]))
        has_texts = has_columns(table, text_columns)
        gains_texts = has_texts and method == "auto" and labels >= STACK.fewest_labels
        is_rated = lone.bundle.rating and labels and method != "bias"
        if not (is_rated or (gains_texts and not sources.bundles)):
            return lone.bundle
        given, variables = [lone], lone.bundle.variables
    else:
        given = [*sources.bundles]
        variables = scheme.variables(cells, [v for each in given for v in each.bundle.variables])
        sources.remarks.notes.extend(scheme.remarks)
    if method in ("bias", "finetune"):
        raise ModaError(
            f"--method={method} adapts one producer's model that has the labels' classes or scale. "
            "Give one as --bundle with nothing else, or leave out --method."
        )

    members, seen = [], []
    for name, model in given:
        own, sketches = _members_of(name, model, len(table), labelled_texts, sources.remarks)
        members, seen = [*members, *own], [*seen, *sketches]
    if len(given) < len(sources):
        members += _in_columns(sources, variables, cells, table)
    if sources.has_base or has_columns(table, text_columns) or not members:
        members += _on_texts(sources, texts_of(table, text_columns))
    names = distinct([member.name for member in members])
    members = [replace(each, name=name) for each, name in zip(members, names, strict=True)]
    stack = Stack(tuple(members), len(classes_of(variables)), _lead(members, variables))
    return Bundle(variables, stack, trained_on=tuple(dict.fromkeys(seen)))


def _lone(
    sources: Sources, scheme: Scheme, labels: Sequence[pa.Array], table: pa.Table
) -> Named | None:
    """The one model that was given, unless it is a stack, or other variables are asked for."""
    column, *others = scheme.columns
    if len(sources) != 1 or sources.has_base or others:
        return None
    if sources.bundles:
        [(name, model)] = sources.bundles
        variable = in_column(model.variables[0], column)
        if isinstance(model.instrument, Stack):
            return None
        if rating := model.rating:
            values = ratings_in(filled(labels), column)
            is_other = any(not rating.has_scale_of(each) for each in scheme.defined)
            if is_other or rating.is_outside(values).any():
                return None
        elif [each.keys for each in scheme.defined] == [variable.keys]:
            [variable] = scheme.defined
        elif not scheme.is_plain:
            return None
        return Named(name, replace(model, variables=(variable,)))
    if not scheme.is_plain:
        return None
    if sources.score_columns:
        name = "scores"
        model = bundle_of_probabilities(sources.score_columns, sources.classes, labels)
    else:
        [name] = sources.prediction_columns
        model, remarks = bundle_of_predictions(table, name, sources.classes, labels)
        sources.remarks.extend(remarks)
    return Named(name, replace(model, variables=(in_column(model.variable, column),)))


def _members_of(
    name: str, model: Bundle, rows: int, labelled_texts: pa.Array | None, remarks: Remarks
) -> tuple[list[Member], tuple[Sketch, ...]]:
    """A bundle as members, and the sketches of what they have seen.

    Adapting starts from a producer's model. A stack's adapter is its whole model, so that stays,
    unless these labels may be the ones that it learned from.
    """
    instrument, facts = model.instrument, model.training
    if not isinstance(instrument, Stack):
        notices = tuple(filter(None, (facts.credit, facts.terms_of_use))) if facts else ()
        return [Member(name, instrument, model.variables, None, notices)], model.trained_on
    is_new = labelled_texts is None or has_not_seen(model.adapted_on, labelled_texts)
    if is_new and model.adaptation and model.adaptation.rows != rows:
        return [Member(name, instrument, model.variables, model.adapter)], model.seen
    remarks.notes.append(
        f"The bundle {name!r} may have learned from these very labels, to judge by the table's "
        "size and their texts. So its members were weighed afresh, without what it had learned."
    )
    return [each for each in instrument.members if each.name != WORDS], model.trained_on


def _in_columns(
    sources: Sources,
    variables: Sequence[Variable],
    cells: Mapping[str, Sequence[pa.Array]],
    table: pa.Table,
) -> Iterator[Member]:
    """Columns that hold the one variable's classes are read as such, and others as they come."""
    is_plain = len(variables) == 1 and type(variables[0]) is Categorical
    no_labels, classes = [pa.array([""])], sources.classes if len(sources) == 1 else None
    labels = cells[variables[0].column] if is_plain else no_labels

    def with_its_classes(model: Bundle) -> Bundle:
        if not is_plain or len({*model.variable.keys} & {*variables[0].keys}) < 2:
            raise ModaError("It has other classes.")
        model.instrument.inputs(table, ())  # This refuses scores that are no probabilities.
        return model

    if names := sources.score_columns:
        try:
            model = with_its_classes(bundle_of_probabilities(names, classes, labels))
            yield Member("scores", model.instrument, model.variables)
        except ModaError:
            yield Member("scores", Numbers.of(table, names))
    for name in sources.prediction_columns:
        try:
            model, remarks = bundle_of_predictions(table, name, classes, labels)
            with_its_classes(model)
        except ModaError:
            if is_number(text_of(table, name, "prediction_column")).all():
                yield Member(name, Numbers.of(table, [name]))
                continue
            model, remarks = bundle_of_predictions(table, name, classes, no_labels, MIN_DOCUMENTS)
        sources.remarks.extend(remarks)
        yield Member(name, model.instrument, (in_column(model.variable, name),))


def words_member(texts: pa.Array) -> Member:
    """The words and pairs of words that the labelled rows will turn out to hold."""
    return Member(WORDS, Linear.untrained(WORDS_AND_PAIRS.suited_to(texts)))


def _on_texts(sources: Sources, texts: pa.Array) -> list[Member]:
    """The encoder, which comes by default if no bundle does, and the words."""
    words = words_member(texts)
    if not sources.has_base and (sources.bundles or sources.base is not None):
        if not len(sources):
            sources.remarks.notes.append("With --base=none, the model learned from words alone.")
        return [words]
    from moda_jax.adapting.base_encoder import base_member

    base, warnings = base_member(Path(sources.base) if sources.base else None, texts)
    sources.remarks.warnings[:0] = warnings
    return [base, words] if base else [words]


def _lead(members: Sequence[Member], variables: Sequence[Variable]) -> Lead | None:
    """The first member with just the classes, or just the scale, of the one variable."""
    for number, member in enumerate(members):
        if len(member.variables) == len(variables) == 1:
            own, wanted = member.variables[0], variables[0]
            if isinstance(own, Rating):
                if own.has_scale_of(wanted) and member.instrument.anchor:
                    return Lead(number, (0, 1))
            elif sorted(own.keys) == sorted(wanted.keys):
                return Lead(number, tuple(map(own.keys.index, wanted.keys)))
    return None
