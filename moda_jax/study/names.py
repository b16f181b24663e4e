"""Class, domain and group names, as people type them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import name_key, text_of
from moda_jax.shapes import Int
from moda_jax.study.label_cells import LabelType

ClassNames = str | Mapping[str, object] | None

BLANK = -1
MOST_CLASSES, MOST_GROUPS, MOST_VARIABLES = 500, 1000, 200

_WHOLE_NUMBER = re.compile(r"\+?(-?)0*(\d{1,18})(?:[.,]0{1,2}|\.0*)?")
_ROUND_DECIMAL = re.compile(r"-?\d+[.,]0*")
# A list of quoted texts or of numbers, as JSON and pandas write it.
_ITEM = r"""(?:"[^"]*"|'[^']*'|-?\d++(?:\.\d++)?)"""
_LIST = re.compile(rf"\[\s*(?:{_ITEM}[\s,]*)*\]")
# What Python makes of bytes on the command line that its encoding does not have.
_NOT_TEXT = re.compile("[\ud800-\udfff]")


def label_key(label: str) -> str:
    """Labels with the same key are one class.

    >>> [label_key(label) for label in ("Positive ", "POSITIVE", "1.0", "01", "1.10")]
    ['positive', 'positive', '1', '1', '1.10']
    """
    key = " ".join(name_key(label).split()).replace("\N{MINUS SIGN}", "-")
    number = _WHOLE_NUMBER.fullmatch(key)
    return "".join(number.groups()) if number else key


def unlisted(label: str) -> str:
    """A label without the list that labelling tools put it in. An empty list is no label.

    >>> [unlisted(label) for label in ('["a, b"]', "['c']", "[1]", "[]", "[no answer]")]
    ['a, b', 'c', '1', '', '[no answer]']
    """
    if (items := items_in_list(label)) is None:
        return label
    if len({*items}) > 1:
        raise ModaError(f"A row has several labels, {listed([label])}. Give each row one.")
    return "".join({*items})


def items_in_list(label: str) -> list[str] | None:
    """The items of a list as JSON, pandas or Label Studio writes it, or `None` if it is no list."""
    label = re.sub(r'^\{"choices": ?(\[.*\])\}$', r"\1", label)
    if not _LIST.fullmatch(label.strip()):
        return None
    return [item[1:-1] if item[0] in "'\"" else item for item in re.findall(_ITEM, label)]


def label_categories(cells: pa.Array) -> tuple[list[str], Int[np.ndarray, " rows"]]:
    """`categories` for labels, which may stand in lists."""
    encoded = cells.dictionary_encode()
    spellings = pa.array([*map(unlisted, encoded.dictionary.to_pylist())], pa.string())
    return categories(spellings.take(encoded.indices))


def categories(
    cells: pa.Array, indices: Int[np.ndarray, " rows"] | None = None
) -> tuple[list[str], Int[np.ndarray, " rows"]]:
    """The sorted names in a column, each in its commonest spelling, and each row's number.

    With `indices`, the column is `cells[indices]`.
    """
    if indices is None:
        encoded = cells.dictionary_encode()
        return categories(encoded.dictionary, encoded.indices.to_numpy())
    spellings = cells.to_pylist()
    counts = np.bincount(indices, minlength=len(spellings))
    spelling_keys = [label_key(each) for each in spellings]
    name_of_key: dict[str, str] = {}
    for _, spelling, key in sorted(zip((-counts).tolist(), spellings, spelling_keys, strict=True)):
        if key:
            name = " ".join(spelling.split())
            name_of_key.setdefault(key, key if _ROUND_DECIMAL.fullmatch(name) else name)
    keys = sorted(name_of_key, key=lambda k: (0, int(k)) if _WHOLE_NUMBER.fullmatch(k) else (1, k))
    number_of_key = {key: number for number, key in enumerate(keys)}
    numbers = np.array([number_of_key.get(key, BLANK) for key in spelling_keys], int)
    return [name_of_key[key] for key in keys], numbers[indices]


def typed_classes(classes: Sequence[str], kind: LabelType) -> pa.Array:
    """Class names as the values that the producer's labels had."""
    if kind == "number" and all(_WHOLE_NUMBER.fullmatch(name) for name in classes):
        return pa.array(classes).cast(pa.int64())
    return pa.array(classes).cast({"text": "string", "number": "double", "boolean": "bool"}[kind])


def groups_of(cells: pa.Array) -> tuple[list[str], Int[np.ndarray, " rows"]]:
    """As `categories`, but blank cells form a group of their own."""
    names, numbers = categories(cells)
    if (numbers == BLANK).any():
        return [*names, "(blank)"], np.where(numbers == BLANK, len(names), numbers)
    return names, numbers


def grouped_by(
    table: pa.Table, columns: Sequence[str]
) -> tuple[list[str], Int[np.ndarray, " rows"]]:
    """The combinations of values in some columns, named as `"a / b"`, and each row's number."""
    names, numbers = [()], np.zeros(len(table), int)
    for column in columns:
        values, within = groups_of(text_of(table, column, "by"))
        pairs, numbers = np.unique(numbers * len(values) + within, return_inverse=True)
        names = [(*names[pair // len(values)], values[pair % len(values)]) for pair in pairs]
    # A value that holds the separator is quoted, so that two groups never share a name.
    plain = len(columns) == 1
    joined = [" / ".join(v if plain or "/" not in v else repr(v) for v in name) for name in names]
    refuse_identifiers(joined, len(table), MOST_GROUPS, "groups", "by")
    return joined, numbers


def refuse_identifiers(names: Sequence[str], rows: int, most: int, what: str, flag: str) -> None:
    """Stop early at a column of ids or texts that was given as classes or groups."""
    if len(names) > most or len(names) > max(rows / 2, 20):
        raise ModaError(
            f"There are {len(names):,} different {what} in {rows:,} rows ({listed(names, 3)}), "
            f"which looks like a column of ids. The limit is {most:,}, with two rows each on "
            f"average. Check --{flag}."
        )


def check_distinct(classes: Sequence[str]) -> None:
    if len({label_key(name) for name in classes} - {""}) < len(classes):
        raise ModaError(f"The classes are {listed(classes)}. Give each a name of its own.")


def class_mapping(
    pairs: str | Mapping[str, object], classes: Sequence[str], flag: str
) -> dict[int, str]:
    """Read `class:value,class:value` into values by class number.

    >>> class_mapping("B:0.3, a, or so:0.7", ["a, or so", "b"], "prior")
    {1: '0.3', 0: '0.7'}
    """
    number_of = {label_key(name): number for number, name in enumerate(classes)}
    if isinstance(pairs, str):
        items = _split_pairs(pairs, number_of, flag)
    elif hasattr(pairs, "items"):
        items = [(str(name), str(value)) for name, value in pairs.items()]
    else:
        raise ModaError(f"Give {flag} as a dict by class, or as the text class:value,class:value.")
    values: dict[int, str] = {}
    for name, value in items:
        if _NOT_TEXT.search(value):
            raise ModaError(f"--{flag} holds {listed([value])}, which is not text. Use UTF-8.")
        if label_key(name) not in number_of:
            raise ModaError(
                f"--{flag} names {name.strip()!r}, which is not among the model's classes: "
                f"{listed(classes, len(classes))}."
            )
        if number_of[label_key(name)] in values:
            raise ModaError(f"--{flag} names {name.strip()!r} twice. Give each class once.")
        values[number_of[label_key(name)]] = value.strip()
    return values


def _split_pairs(text: str, known: Mapping[str, int], flag: str) -> list[tuple[str, str]]:
    """Split at commas, and then at a colon. Class names may hold either."""
    # No class name has more colons than this, which keeps the search short on any input.
    most_colons = max((key.count(":") for key in known), default=0)
    pairs, pending = [], []
    for part in text.strip(" ,").split(","):
        pending.append(part)
        if ":" in part:
            pair, pending = ",".join(pending), []
            ends = [found.start() for found in islice(re.finditer(":", pair), most_colons + 1)]
            end = next((i for i in ends if label_key(pair[:i]) in known), pair.rindex(":"))
            pairs.append((pair[:end], pair[end + 1 :]))
    if pending:
        raise ModaError(f"Cannot read --{flag}={text[:200]}. Write it as class:value,class:value.")
    return pairs
