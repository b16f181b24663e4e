"""The codebook: a study's variables and their definitions, in YAML."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from moda_jax.errors import ModaError, listed
from moda_jax.io.files import PathLike, open_text
from moda_jax.io.tables.columns import column_key
from moda_jax.study.code_lists import NO_CODE, Code, separators_beside
from moda_jax.study.names import MOST_CLASSES, MOST_VARIABLES, label_key
from moda_jax.study.rating import MOST_POINTS, Rating
from moda_jax.study.variable import Categorical, Variable

CodebookLike = PathLike | Mapping[str, Any]

_KINDS = ("classes", "scale", "codes")
_FIELDS = ("definition", *_KINDS, "continuous")
_NUMBER = r"[-+]?\d{1,15}(?:\.\d+)?"
_MOST_CHARACTERS = 1 << 20


class _MistakeError(Exception):
    """What is wrong with a codebook, as the end of a sentence."""


def read_codebook(source: CodebookLike) -> tuple[Variable, ...]:
    """The variables of a YAML file, or of a dict of the same form.

    >>> read_codebook({"attack": "Attacks the opponent.", "stars": {"scale": "1 to 5"}})[1].high
    5.0
    """
    is_file = isinstance(source, str | os.PathLike)
    try:
        entries = _parsed(Path(source)) if is_file else source
        if isinstance(entries, Mapping) and [*entries] == ["variables"]:
            entries = entries["variables"]
        if not (isinstance(entries, Mapping) and entries):
            raise _MistakeError("it must give each variable's name, a colon, and its definition")
        found = [each for name, entry in entries.items() for each in _variables(name, entry)]
        if len(found) > MOST_VARIABLES:
            raise _MistakeError(
                f"it has {len(found):,} variables, and the most is {MOST_VARIABLES}"
            )
        _check_distinct([column_key(each.name) for each in found], "it")
    except _MistakeError as error:
        raise ModaError(f"Cannot use the codebook{f' {source}' * is_file}: {error}.") from None
    return tuple(found)


def _parsed(path: Path) -> Any:
    import yaml

    class Loader(yaml.BaseLoader):
        """Every value stays a text, so that `no` and `010` are what was typed."""

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            found = super().construct_mapping(node, deep)
            _check_distinct(
                [key.value for key, _ in node.value], f"line {node.start_mark.line + 1}"
            )
            return found

    if not path.is_file():
        raise _MistakeError("there is no such file")
    with open_text(path) as file:
        text = file.read(_MOST_CHARACTERS + 1)
    if len(text) > _MOST_CHARACTERS:
        raise _MistakeError(f"it is longer than {_MOST_CHARACTERS:,} characters")
    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        raise _MistakeError(
            f"{f'line {mark.line + 1}' if mark else 'it'} is not YAML ({problem or 'unreadable'}). "
            "Indent with spaces, and put a text that holds a colon in quotes"
        ) from None


def _variables(name: Any, entry: Any) -> Iterator[Variable]:
    """A definition alone is a yes/no variable, and a list alone holds classes."""
    name = _name(name, "a variable")
    if name.casefold() in _FIELDS and not (isinstance(entry, Mapping) and {*entry} & {*_FIELDS}):
        raise _MistakeError(f"{name!r} must be indented below the name of a variable")
    if not isinstance(entry, Mapping):
        entry = {"classes" if _is_list(entry) else "definition": entry}
    fields = {label_key(str(key)): value for key, value in entry.items()}
    if unknown := [key for key in fields if key not in _FIELDS]:
        raise _MistakeError(
            f"{name!r} has {listed(unknown, 3)}, where it takes {listed(_FIELDS)}. Classes with "
            "definitions go below `classes:`"
        )
    if len(kinds := [kind for kind in _KINDS if kind in fields]) > 1:
        raise _MistakeError(f"{name!r} has {listed(kinds)}, and takes only one of them")
    about = {"name": name, "definition": _text(fields.get("definition"), name)}
    if "scale" in fields:
        is_continuous = label_key(_text(fields.get("continuous"), name)) in ("true", "yes")
        yield _rating(fields["scale"], is_continuous, **about)
    elif "codes" in fields:
        codes = _defined(fields["codes"], name, fewest=1)
        separators = separators_beside([*codes])
        for code, definition in codes.items():
            if label_key(code) != NO_CODE:
                yield Code(name=code, definition=definition, listed_in=name, separators=separators)
    else:
        classes = _defined(fields.get("classes", ["no", "yes"]), name, fewest=2)
        yield Categorical(tuple(classes), definitions=_filled(classes), **about)


def _rating(scale: Any, is_continuous: bool, name: str, definition: str) -> Rating:
    if ends := isinstance(scale, str) and re.fullmatch(
        rf"({_NUMBER})\s*(?:to|-|\u2013|\.\.|,)\s*({_NUMBER})", scale.strip()
    ):
        scale = ends.groups()
    points = _defined(scale, name, fewest=0) if not isinstance(scale, str) else {}
    numbers = sorted({float(each) for each in points if re.fullmatch(_NUMBER, each)})
    if len(numbers) < max(len(points), 2):
        raise _MistakeError(f"the scale of {name!r} must have two numbers, as in `scale: 1 to 5`")
    low, high = numbers[0], numbers[-1]
    is_whole = not (is_continuous or any(each % 1 for each in numbers)) and high - low < MOST_POINTS
    definitions = {f"{float(point):zg}": text for point, text in _filled(points).items()}
    return Rating(low, high, is_whole, name=name, definition=definition, definitions=definitions)


def _defined(items: Any, variable: str, fewest: int) -> dict[str, str]:
    """Names with their definitions, from a mapping, a list, or a text with commas."""
    if isinstance(items, str):
        items = items.split(",") if items.strip() else []
    pairs = []
    for item in items if _is_list(items) else [items]:
        pairs += item.items() if isinstance(item, Mapping) else [(item, None)]
    names = [_name(name, f"an entry of {variable!r}") for name, _ in pairs]
    if not fewest <= len(names) <= MOST_CLASSES:
        raise _MistakeError(
            f"{variable!r} needs {fewest} to {MOST_CLASSES} entries, and has {len(names):,}"
        )
    _check_distinct([*map(label_key, names)], repr(variable))
    return {name: _text(text, name) for name, (_, text) in zip(names, pairs, strict=True)}


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range)


def _filled(definitions: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in definitions.items() if text}


def _name(value: Any, what: str) -> str:
    if not (name := _text(value, what)):
        raise _MistakeError(f"{what} has no name")
    return name


def _text(value: Any, owner: str) -> str:
    if isinstance(value, Mapping) or _is_list(value):
        raise _MistakeError(f"{owner!r} has a list or indented lines where a text should be")
    text = "" if value is None else " ".join(str(value).split())
    return text.encode(errors="replace").decode()


def _check_distinct(keys: Sequence[str], where: str) -> None:
    if len({*keys}) < len(keys):
        twice = next(key for position, key in enumerate(keys) if key in keys[:position])
        raise _MistakeError(f"{where} names {twice!r} twice")


def definition_rows(variables: Sequence[Variable]) -> list[tuple[str, str, str]]:
    """The codebook as a table for people: a column, what to type in it, and what that means."""
    rows, lists = [("column", "type", "definition")] * bool(variables), {}
    for variable in variables:
        if isinstance(variable, Code):
            if lists.setdefault(variable.column, variable) is variable:
                how = "Type every code that applies, with ; between them."
                rows += [(variable.column, "", how), ("", NO_CODE, "No code applies.")]
            rows.append(("", variable.name, variable.definition))
            continue
        values = variable.choices
        if isinstance(variable, Rating):
            values = [*variable.definitions]
            rows.append(
                (variable.name, f"{variable.low:g} to {variable.high:g}", variable.definition)
            )
        else:
            rows.append((variable.name, "", variable.definition))
        rows += [("", value, variable.definitions.get(value, "")) for value in values]
    return rows
