"""The words that a model has vectors for."""

from dataclasses import dataclass

import pyarrow as pa

from moda_jax.text.cleaning import Tokenizer
from moda_jax.text.ragged import Ragged
from moda_jax.text.tokens import Tokens, tokenize
from moda_jax.text.vocabulary import positions_in


@dataclass(frozen=True)
class WordList:
    words: pa.Array
    tokenizer: Tokenizer = "web"

    @property
    def ends(self) -> tuple[()]:
        return ()

    def numbers(self, texts: pa.Array) -> tuple[Ragged, Ragged]:
        """Each text's listed words, and for all of its words whether they are listed."""
        return self.numbers_of(tokenize(texts, self.tokenizer))

    def numbers_of(self, tokens: Tokens) -> tuple[Ragged, Ragged]:
        offsets = tokens.documents.offsets
        numbers = positions_in(tokens.words, self.words)[tokens.documents.values]
        return Ragged(numbers, offsets).keep(numbers >= 0), Ragged(numbers >= 0, offsets)
