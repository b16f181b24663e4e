"""Saying how a result came about, so that a reader can get it again."""

import inspect
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from moda_jax.adapting.members import WORDS, Named
from moda_jax.bundle import Bundle
from moda_jax.instruments.stack import Stack
from moda_jax.io.tables.columns import has_columns
from moda_jax.study.rows import checksum_of_texts


def command_of(verb: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """The command line for a call. A value that is not a file or a word stands as its NAME.

    >>> def count(data, by=None, exact=True): ...
    >>> command_of(count, {"data": {}, "by": ["a", "b c"], "exact": False})
    "moda count --data=DATA '--by=a,b c' --noexact --out=OUT"
    """
    flags = []
    for name, parameter in inspect.signature(verb).parameters.items():
        value, default = arguments[name], parameter.default
        if type(value) is type(default) and value == default:
            continue
        if isinstance(value, bool):
            flags.append(f"--{'no' * (not value)}{name}")
        else:
            flags.append(f"--{name}={_as_typed(name, value)}")
    return shlex.join(["moda", verb.__name__, *flags, "--out=OUT"])


def _as_typed(name: str, value: Any) -> str:
    if isinstance(value, str | int | float | os.PathLike):
        return str(value)
    # These take the texts or the labels themselves as a list, which no report may show.
    if isinstance(value, list | tuple) and name not in ("data", "exclude_terms"):
        is_files = all(isinstance(each, os.PathLike) or os.path.isfile(str(each)) for each in value)  # noqa: PTH113
        if name != "labels" or is_files:
            return ",".join(_as_typed(name, each) for each in value)
    if isinstance(value, Mapping) and name in ("classes", "prior"):
        return ",".join(f"{key}:{each}" for key, each in value.items())
    return name.upper()


def data_in_words(data: Any, table: pa.Table, text_columns: list[str]) -> str:
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else "a table in memory"
    checksum = has_columns(table, text_columns) and checksum_of_texts(table, text_columns)
    return f"{name}, {len(table):,} rows" + f", checksum of the texts {checksum}" * bool(checksum)


def model_in_words(adapted: Bundle, given: Sequence[Named]) -> str:
    """To follow the word "using"."""
    if isinstance(stack := adapted.instrument, Stack):
        parts = ("the texts' words" if each.name == WORDS else each.name for each in stack.members)
        return f"a stack of ridge regressions on {' and '.join(parts)}"
    if not given:
        return "the table's own scores"
    [(name, model)] = given
    chosen = f", {model.training.chosen}" if model.training else ""
    return f"the bundle {name!r} ({model.instrument.kind}{chosen})"
