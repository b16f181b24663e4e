"""A column of dates, as people and programs write them."""

from __future__ import annotations

import re
import warnings
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from dateutil import parser

from moda_jax.arrow import pc
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import MISSING_MARKS, text_of
from moda_jax.shapes import Shaped

# From the finest to the coarsest.
PERIODS = ("day", "week", "month", "quarter", "year")

_TIME_OF_DAY = (
    r"(?i)(?:\sat\s|[T\s,]+)\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\b\.?)?"
    r"\s*(?:Z|UTC|GMT|[A-Z]{1,3}[SD]T)?(?:[-+]\d\d:?\d{0,2})?"
)
_COMPACT_WITH_TIME = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)T?(?:\d\d){1,3}$"
_NUMERIC = re.compile(r"(\d{1,2})([-/. ]+)(\d{1,2})[-/. ]+(?:\d\d|\d{4})")
_QUARTER = re.compile(r"(?i)(?:(\d{4})[-/ ]*)?Q([1-4])(?:[-/ ]*(\d{4}))?")
_WEEK = re.compile(r"(?i)(\d{4})[- ]?W(\d\d?)")
_DIGITS_ALONE = r"\d{4}|\d{8}|\d{4}(?:[-/. ]+\d\d?){2}|\d\d?[-/. ]+\d{4}"
_YEARS = range(1000, 2200)


class Dates(NamedTuple):
    """Each row's first day, or NaT, and the `finest` period that every row can be placed in."""

    days: Shaped[np.ndarray, " rows"]
    finest: str
    coarsest_cell: str


def dates_of(table: pa.Table, name: str, day_first: bool | None = None) -> Dates:
    """A time of day is dropped, with its zone. Seconds since 1970 are in UTC."""
    cells = pc.utf8_trim_whitespace(text_of(table, name, "time"))
    cells = pc.if_else(pc.is_in(cells, pa.array([*MISSING_MARKS, "NaT"], cells.type)), "", cells)
    cells = pc.replace_substring_regex(cells, _COMPACT_WITH_TIME, r"\1")
    filled = cells.filter(pc.not_equal(cells, ""))
    if not len(filled):
        raise ModaError(f"The column {name!r} holds no date. Check --time.")
    for digits, per_day in (("9,10", 86_400), ("12,13", 86_400_000)):
        if pc.all(pc.match_substring_regex(filled, rf"^\d{{{digits}}}(?:\.\d+)?$")).as_py():
            numbers = pc.if_else(pc.equal(cells, ""), "nan", cells).cast(pa.float64()).to_numpy()
            days = np.datetime64("1970-01-01") + np.timedelta64(1, "D") * (numbers // per_day)
            return Dates(days, "day", "")
    encoded = pc.replace_substring_regex(cells, _TIME_OF_DAY, " ").dictionary_encode()
    texts = [each.strip() for each in encoded.dictionary.to_pylist()]
    day_first = _is_day_first(texts, name) if day_first is None else day_first
    parsed = [_parsed(text, day_first, name) if text else (None, "day") for text in texts]
    coarsest = max(range(len(texts)), key=lambda n: PERIODS.index(parsed[n][1]))
    days = np.array([day for day, _ in parsed], "datetime64[D]")
    return Dates(days[encoded.indices.to_numpy()], parsed[coarsest][1], texts[coarsest])


def _is_day_first(texts: list[str], name: str) -> bool:
    """One order holds for the whole column, and some date in it must show which."""
    numeric = [found for found in map(_NUMERIC.fullmatch, texts) if found]
    day_first, month_first = ([f[0] for f in numeric if int(f[n]) > 12] for n in (1, 3))
    if day_first and month_first:
        raise ModaError(
            f"The dates in {name!r} mix two orders, as in "
            f"{listed([day_first[0], month_first[0]])}. Write them all like 2020-12-31."
        )
    doubtful = [f[0] for f in numeric if int(f[1]) != int(f[3]) and "." not in f[2]]
    if doubtful and not (day_first or month_first):
        raise ModaError(
            f"In {name!r}, {listed(doubtful[:1])} may start with its day or its month, and no date "
            "shows which. Add --day_first or --noday_first."
        )
    return not month_first


def _parsed(text: str, day_first: bool, name: str) -> tuple[date, str]:
    """A cell's first day, and the period that the cell names."""
    try:
        day, period = _date_in(re.sub(r"^(\d+)\.0*$", r"\1", text), day_first)
        if day.year not in _YEARS:
            raise ValueError
    except (ValueError, OverflowError):
        raise ModaError(
            f"The column {name!r} holds {listed([text])}, which Moda cannot read as a date. Write "
            "it like 2020-12-31, 2020-12 or 2020, or empty the cell."
        ) from None
    return day, period


def _date_in(text: str, day_first: bool) -> tuple[date, str]:
    if found := _QUARTER.fullmatch(text):
        return date(int(found[1] or found[3] or 0), 3 * int(found[2]) - 2, 1), "quarter"
    if found := _WEEK.fullmatch(text):
        return date.fromisocalendar(int(found[1]), int(found[2]), 1), "week"
    if found := re.fullmatch(r"(\d{4})(?:\.?(\d\d)|[-/mM](\d\d?))", text):
        return date(int(found[1]), int(found[2] or found[3]), 1), "month"
    if found := re.fullmatch(r"([^\W\d]+)(?:-| ?')(\d\d)", text):  # Excel's Mar-20.
        text = f"{found[1]} {datetime.strptime(found[2], '%y').year}"
    if numeric := _NUMERIC.fullmatch(text):
        # The parser would swap a month over 12 with the day. And 20-03-25 may start with its year.
        if int(numeric[3 if day_first else 1]) > 12 or re.fullmatch(r"\d\d-\d\d-\d\d", text):
            raise ValueError
    elif not re.search(r"[^\W\d]", text) and not re.fullmatch(_DIGITS_ALONE, text):
        raise ValueError  # Programs count days from different starts, and 2020.1 may be October.
    # What two different defaults fill in differently, the text does not say.
    with warnings.catch_warnings(action="ignore"):
        first, second = (
            parser.parse(
                text, default=default, dayfirst=bool(numeric and day_first), ignoretz=True
            ).date()
            for default in (datetime(1, 1, 1), datetime(2, 3, 3))
        )
    has_short_year = numeric or first == second
    if first.year != second.year or not (has_short_year or str(first.year) in text):
        raise ValueError
    if first.year > date.today().year and str(first.year) not in text:
        first = first.replace(first.year - 100)  # A year of two digits lies in the past.
        second = second.replace(first.year)
    return first, "day" if first == second else "month" if first.month == second.month else "year"
