"""Lexicon files: LIWC dictionaries, lists of keywords, and tables."""

import re
from pathlib import Path

import numpy as np

from moda_jax.errors import ModaError, listed
from moda_jax.instruments.linear.lexicon_entries import Entries, check_size, merged
from moda_jax.instruments.linear.lexicon_tables import WORD_COLUMNS, entries_of_table
from moda_jax.io.files import format_of, open_text
from moda_jax.io.tables.cells import as_text
from moda_jax.io.tables.columns import name_key
from moda_jax.io.tables.reading import READERS, read_table

# Only these head a list. "Term" and "token" may well be keywords themselves.
_LIST_HEADINGS = ("word", "words", "keyword", "keywords", "terms")
# Hu and Liu's lists open with comments after semicolons. A hashtag is no comment.
_COMMENT = re.compile(r";|#(?:\W|$)")
# What stands beside a word in a table, and would be no keyword.
_VALUE = re.compile(r"[-+]?[.\d]+|weight|positive|negative|neutral")


def read_lexicon(path: Path) -> Entries:
    if format_of(path) == ".dic":
        entries = _read_dictionary(path)
    elif keywords := _keywords(path):
        check_size(path, keywords, 1)
        entries = Entries(keywords, [path.name.split(".")[0]], np.ones((len(keywords), 1)))
    else:
        entries = entries_of_table(read_table(path, WORD_COLUMNS), path)
    if not entries.weights.any():
        raise ModaError(f"The lexicon {path} gives no word a weight.")
    return entries


def _keywords(path: Path) -> list[str]:
    """The entries of a file that has one column or one line, and none if it is a table."""
    if format_of(path) in READERS:
        table = read_table(path, [""])  # Ask for no name, since any may be a keyword.
        cells = [table.column_names[0], *as_text(table[0]).drop_null().to_pylist()]
        rows = [[cell] for cell in cells] if table.num_columns == 1 else []
    else:
        with open_text(path) as file:
            lines = [line.strip() for line in file if line.strip() and not _COMMENT.match(line)]
        rows = [re.split(r"[\t,;|]", line.rstrip(",;")) for line in lines]
    words = [word.strip(' "') for row in rows for word in row]
    has_columns = len(words) > len(rows) and (len(rows) > 1 or _VALUE.fullmatch(words[1]))
    if has_columns or all(map(_VALUE.fullmatch, words)):
        return []
    if all(" " in word and _VALUE.fullmatch(word.split()[-1]) for word in words[1:] or [""]):
        raise ModaError(f"{path} has spaces between its columns. Use tabs or commas.")
    is_headed = name_key(words[0]) in _LIST_HEADINGS
    return [word for word in words[is_headed:] if word]


def _read_dictionary(path: Path) -> Entries:
    """Read categories between two `%` lines, and then words with their categories' numbers."""
    with open_text(path) as file:
        parts = re.split(r"(?m)^[ \t]*%[ \t]*$", "\n".join(file.read().splitlines()))
    if len(parts) != 3:
        raise ModaError(f"{path} is not a LIWC dictionary: its categories lie between two % lines.")
    listing, entries = ([*filter(None, map(str.strip, part.splitlines()))] for part in parts[1:])
    check_size(path, [*listing, *entries], len(listing))

    names: dict[str, str] = {}
    for line in listing:
        found = re.fullmatch(r"0*(\d+)\s+([^(\s][^(]*)(?:\(.*)?", line)
        if not found:
            raise ModaError(f"In {path}, the category {listed([line])} is not a number and a name.")
        if found[1] in names:
            raise ModaError(f"In {path}, two categories have the number {found[1]}. Renumber one.")
        names[found[1]] = found[2].strip()

    words, rows = [], []
    for line in entries:
        # Conditional categories, such as `<of>131/125` or `(02 134)125/464`, are passed over.
        line = re.sub(r"(?<=\s)(?:<[^>]*>|\([^)]*\))[\d/]+", "", line).strip()
        word, *numbers = re.split(r"\s+(?=\d+(?:\s|$))", line)
        numbers = {number.lstrip("0") or "0" for number in numbers}
        if unknown := numbers - names.keys():
            raise ModaError(
                f"In {path}, {word!r} has the unlisted category {listed(sorted(unknown))}."
            )
        words.append(word)
        rows.append([number in numbers for number in names])
    return merged(
        words, list(names.values()), np.array(rows, float).reshape(len(words), len(names))
    )
