"""What a reader needs to judge a shift: a word's neighbours in each group, and examples."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.shapes import Bool, Int
from moda_jax.text.entities import unescaped
from moda_jax.training.vectors.corpus import EmbeddedCorpus
from moda_jax.wordshift.contexts import WINDOW

_NEIGHBOURS = 8
_EXAMPLES = 2
_CHARACTERS_EACH_SIDE = 110


class Example(NamedTuple):
    """A passage, cut at the word. That is empty if the text spells it in another way."""

    before: str
    word: str
    after: str


class Usage(NamedTuple):
    """`neighbours` stand near the word in this group more than in the other."""

    neighbours: list[str]
    examples: list[Example]


def usages(
    corpus: EmbeddedCorpus,
    texts: pa.Array,
    in_second: Bool[np.ndarray, " documents"],
    words: Int[np.ndarray, " shown"],
) -> Iterator[tuple[Usage, Usage]]:
    """Each word's usage in the first group and in the second. Both must use it."""
    values, offsets = corpus.documents.values, corpus.documents.offsets
    size = len(corpus.words)
    rarity = np.log((1 + len(values)) / (1 + np.bincount(values, minlength=size)))

    def usage(word: int, documents: np.ndarray, near: np.ndarray, lead: np.ndarray) -> Usage:
        lead = np.where(np.bincount(near, minlength=size) > 1, lead * rarity, 0)
        best = np.argsort(-lead, kind="stable")[:_NEIGHBOURS]
        best = best[lead[best] > 0]
        # Each example shows the strongest neighbours that the ones before it did not.
        chosen = []
        for _ in range(_EXAMPLES):
            typical = np.bincount(documents, np.where(np.isin(near, best), lead[near], 0) + 1e-9)
            typical[chosen] = 0
            if typical.any():
                chosen.append(typical.argmax())
                lead[near[documents == chosen[-1]]] = 0
        passages = unescaped(texts.take(corpus.rows[chosen])).to_pylist()
        examples = [_example(text, corpus.words[word].as_py()) for text in passages]
        return Usage(corpus.words.take(best).to_pylist(), examples)

    for word in words:
        places = np.flatnonzero(values == word)
        documents = np.searchsorted(offsets, places, "right")[:, None] - 1
        around = places[:, None] + np.arange(-WINDOW, WINDOW + 1)
        around = around.clip(offsets[documents], offsets[documents + 1] - 1)
        documents, near = np.divmod(np.unique(documents * size + values[around]), size)
        sides = ~in_second[documents], in_second[documents]
        first, second = (
            np.bincount(near[side], minlength=size) / np.sum(near[side] == word) for side in sides
        )
        yield (
            usage(word, documents[sides[0]], near[sides[0]], first - second),
            usage(word, documents[sides[1]], near[sides[1]], second - first),
        )


def _example(text: str, word: str) -> Example:
    """
    >>> _example("Taxes? A TAX, and more.", "tax")
    Example(before='Taxes? A ', word='TAX', after=', and more.')
    """
    text = " ".join(text.split())
    pattern = rf"(?<![^\W_]){re.escape(word)}(?![^\W_])" if word.isalnum() else re.escape(word)
    found = re.search(pattern, text, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)
    before, after = text[:start], text[end:]
    if len(before) > _CHARACTERS_EACH_SIDE:
        before = "\N{HORIZONTAL ELLIPSIS}" + before[-_CHARACTERS_EACH_SIDE:].split(" ", 1)[-1]
    if len(after) > _CHARACTERS_EACH_SIDE:
        after = after[:_CHARACTERS_EACH_SIDE].rsplit(" ", 1)[0] + "\N{HORIZONTAL ELLIPSIS}"
    return Example(before, text[start:end], after)
