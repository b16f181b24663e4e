"""Texts as lists of word numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.text.cleaning import Tokenizer, words_of_pieces
from moda_jax.text.entities import unescaped
from moda_jax.text.grams import grams_of
from moda_jax.text.ragged import Ragged, offsets_of


@dataclass(frozen=True)
class Tokens:
    """`documents` holds positions in `words`, which are distinct."""

    words: pa.Array
    documents: Ragged

    def to_lists(self) -> list[list[str]]:
        words = self.words.take(self.documents.values)
        return pa.LargeListArray.from_arrays(self.documents.offsets, words).to_pylist()


def tokenize(texts: pa.Array, tokenizer: Tokenizer) -> Tokens:
    """Split texts, none of them null, into words.

    >>> tokenize(pa.array(["I don't like it, @bob!", ""]), "unicode").to_lists()
    [['i', 'do', 'not', 'like', 'it', '!'], []]
    """
    if tokenizer == "grams":
        whole = tokenize(texts, "web")
        pieces, by_word = grams_of(whole.words)
        running = by_word.take(whole.documents.values)
        return Tokens(pieces, Ragged(running.values, running.offsets[whole.documents.offsets]))
    split = pc.ascii_split_whitespace(unescaped(texts) if tokenizer == "web" else texts)
    pieces = split.values.dictionary_encode()
    words_by_piece = words_of_pieces(pieces.dictionary, tokenizer)
    words = words_by_piece.values.dictionary_encode()

    numbers = words.indices.fill_null(-1).to_numpy()
    by_piece = Ragged(numbers, words_by_piece.offsets.to_numpy()).keep(numbers >= 0)
    running = by_piece.take(pieces.indices.to_numpy())
    documents = Ragged(running.values, running.offsets[split.offsets.to_numpy()])
    return Tokens(words.dictionary.cast(pa.string()), documents)


def concatenate(parts: Sequence[Tokens]) -> Tokens:
    """Join batches, renumbering their words."""
    words = pa.concat_arrays([part.words for part in parts]).dictionary_encode()
    numbers = np.split(words.indices.to_numpy(), np.cumsum([len(part.words) for part in parts]))
    values = [new[part.documents.values] for new, part in zip(numbers, parts, strict=False)]
    lengths = np.concatenate([part.documents.lengths for part in parts])
    return Tokens(words.dictionary, Ragged(np.concatenate(values), offsets_of(lengths)))
