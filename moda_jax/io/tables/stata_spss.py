"""Stata's and SPSS's files.

A coded value is read as its value label. The column's metadata keeps the codes and the variable's
own label, so that both come back when the column is written to such a file again.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed, warn
from moda_jax.io.files import File, format_of, reading
from moda_jax.io.tables.cells import as_text, cell_text, fits_a_double
from moda_jax.io.tables.columns import NOTES, distinct
from moda_jax.io.tables.frames import from_memory

EXTENSIONS = (".dta", ".sav", ".zsav")

# From Stata's manual, [U] 11.3, and SPSS's Command Syntax Reference. Both lists are of words that
# start with a letter, since Moda's names always do.
_RESERVED = {
    ".dta": r"alias|byte|double|float|if|in|int|long|str\d+|strL|using|with",
    ".sav": r"(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
}
_STATA_14 = 14  # It writes format 118, which every edition opens. Only Stata/MP opens 119.
_ROOM_TO_TYPE = 255
# Stata's formats from 118 on are UTF-8, and SPSS says so in a record of subtype 20.
_UNICODE = re.compile(rb"\A.{28}1(?:1[89]|2\d)</release>|\x14\0{3}\x01\0{3}\x05\0{3}UTF-8")


def read_stata_spss(file: File, wanted: Sequence[str]) -> Iterator[pa.Table]:
    import pyreadstat

    read = pyreadstat.read_dta if format_of(file) == ".dta" else pyreadstat.read_sav
    try:
        with reading(file, pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
            with file.path.open("rb") as start:
                encoding = None if _UNICODE.search(start.read(1 << 20)) else file.encoding
            columns, facts = read(str(file), output_format="dict", encoding=encoding)
    except OverflowError as error:
        raise ModaError(
            f"{file} holds a date outside the years 1 to 9999. Set it to missing, or give its "
            "variable a number's format."
        ) from error
    notes: Any = {name: {"label": label} for name, label in facts.column_names_to_labels.items()}
    for name, shown_as in facts.original_variable_types.items():
        notes[name]["period"] = shown_as if re.match("%t[wmqhy]", shown_as or "") else None
    for name, labels in facts.variable_value_labels.items():
        codes = {}
        for code, label in labels.items():  # Two codes with one label must stay apart.
            label = label.strip() or cell_text(code)
            codes[f"{label} ({cell_text(code)})" if label in codes else label] = code
        label_of, notes[name]["codes"] = {code: label for label, code in codes.items()}, codes
        columns[name] = [label_of.get(value, value) for value in columns[name]]
    yield from_memory(columns, wanted[0], {name: json.dumps(each) for name, each in notes.items()})


def write_stata_spss(path: Path, table: pa.Table, choices: Mapping[str, Sequence[str]]) -> None:
    """`choices` holds the values that people will type into some columns."""
    import pandas as pd
    import pyreadstat

    kind, names = format_of(path), _legal_names(table.column_names, path)
    columns, labels, value_labels, formats = {}, {}, {}, {}
    for name, field, cells in zip(names, table.schema, table.columns, strict=True):
        notes = json.loads((field.metadata or {}).get(NOTES, "{}"))
        labels[name] = (notes.get("label") or field.name)[: 80 if kind == ".dta" else None]
        if coded := _coded(cells, notes.get("codes", {})):
            cells, value_labels[name] = coded
        if fits_a_double(cells):
            values = cells.cast(pa.float64())
            if pc.all(pc.equal(values, pc.floor(values))).as_py():  # Or an id shows as 1.2e+10.
                digits = max(8, len(f"{pc.max(pc.abs(values)).as_py():.0f}") + 1)
                in_stata = notes.get("period") or f"%{digits}.0f"
                formats[name] = in_stata if kind == ".dta" else f"F{digits}.0"
            columns[name] = values.to_pandas()
        elif _is_local_time(cells.type):
            columns[name] = cells.to_pandas()
        else:
            columns[name] = as_text(cells).fill_null("").to_pandas()
        if field.name in choices and kind == ".sav":  # SPSS cuts what is typed to a column's width.
            room = max([_ROOM_TO_TYPE, *(len(each.encode()) for each in choices[field.name])])
            columns[name] = as_text(cells).fill_null("").to_pandas().str.ljust(room)
    options: Any = {"version": _STATA_14} if kind == ".dta" else {"row_compress": True}
    options |= {"variable_value_labels": value_labels, "variable_format": formats}
    write: Any = pyreadstat.write_dta if kind == ".dta" else pyreadstat.write_sav
    try:
        write(pd.DataFrame(columns), str(path), column_labels=labels, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ModaError(
            f"Cannot write {path.name}: {error}. Is the disk full? Try .csv."
        ) from error
    # pyreadstat does not notice when the disk fills in its last write. One more byte does.
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        file.write(b"\0")
        file.truncate(size)


def _is_local_time(kind: pa.DataType) -> bool:
    """Neither program has time zones, so a time that has one is kept as text."""
    is_moment = pa.types.is_timestamp(kind) and kind.tz is None
    return is_moment or pa.types.is_date(kind) or pa.types.is_time(kind)


def _coded(cells: pa.ChunkedArray, codes: dict[str, Any]) -> tuple[Any, dict[int, str]] | None:
    """Value labels as their whole-number codes again, unless other text has joined them."""
    labels = {int(c): label for label, c in codes.items() if not isinstance(c, str) and c % 1 == 0}
    code_of: Any = {label: code for code, label in labels.items()}
    with suppress(ValueError):
        if labels:
            values = [float(code_of.get(s, s)) if s else None for s in as_text(cells).to_pylist()]
            return pa.chunked_array([values], pa.float64()), labels
    return None


def _legal_names(names: Sequence[str], path: Path) -> list[str]:
    """Both programs want short, distinct names of letters, digits and underscores."""
    kind = format_of(path)
    illegal, most_bytes = (r"\W", 32) if kind == ".dta" else (r"[^\w.]|\.$", 64)
    legal = []
    for name in names:
        name = re.sub(illegal, "_", name)
        name = name if name[:1].isalpha() else f"v{name}"
        name = f"{name}_" if re.fullmatch(_RESERVED[kind], name) else name
        legal.append(name.encode()[:most_bytes].decode(errors="ignore"))
    legal = distinct(legal, str if kind == ".dta" else str.casefold, room=most_bytes // 4)
    pairs = zip(names, legal, strict=True)
    if changes := [f"{listed([old])} is now {new!r}" for old, new in pairs if old != new]:
        warn(f"Columns are renamed to suit {path.name}: {', '.join(changes)}.")
    return legal
