"""A pretrained model's tokenizer."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from moda_jax.arrow import in_batches
from moda_jax.text.entities import unescaped
from moda_jax.text.ragged import Ragged, offsets_of

# An encoding takes about a hundred times the memory of its text.
_BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Subwords:
    """`definition` is the text of a `tokenizer.json`.

    The last of `ends` closes each window. The others open it: the start token, and any prefix.
    With `unescapes`, HTML entities are replaced before the tokenizer sees a text.
    """

    definition: str
    ends: tuple[int, ...]
    padding: int
    unknown: int
    unescapes: bool = False

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.definition)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def check(self, vocabulary: int) -> None:
        """Raise `ValueError` unless this is a tokenizer for a model of so many words."""
        try:
            size = self.tokenizer.get_vocab_size()
        except Exception as error:  # `tokenizers` raises a bare `Exception`.
            raise ValueError(f"the tokenizer cannot be read: {error}") from error
        special = (*self.ends, self.padding)
        if size > vocabulary or len(self.ends) < 2 or not all(0 <= n < size for n in special):
            raise ValueError("the tokenizer does not fit the model")

    def prefixed(self, prefix: str) -> "Subwords":
        """The same, with a text such as `query: ` at the start of each window."""
        opening = self.tokenizer.encode(prefix.rstrip(), add_special_tokens=False).ids
        return replace(self, ends=(*self.ends[:-1], *opening, self.ends[-1]))

    def numbers(self, texts: pa.Array) -> tuple[Ragged, Ragged]:
        """Each text's tokens, and for each token whether the model knows it."""
        parts, lengths = [np.zeros(0, np.int32)], []
        for batch in in_batches(unescaped(texts) if self.unescapes else texts, _BATCH_BYTES):
            encodings = self.tokenizer.encode_batch_fast(
                batch.to_pylist(), add_special_tokens=False
            )
            parts.append(np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int32))
            lengths += map(len, encodings)
        values, offsets = np.concatenate(parts), offsets_of(np.array(lengths, int))
        return Ragged(values, offsets), Ragged(values != self.unknown, offsets)
