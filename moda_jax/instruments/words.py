"""A network on word vectors as an instrument."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.instruments.base import Anchor, Description
from moda_jax.instruments.heads import Heads
from moda_jax.instruments.networks.instrument import Neural, restored_arrays, stored_arrays
from moda_jax.instruments.networks.network import Network, Params, RowLayout, check_params
from moda_jax.io.bundle_folder import Stored
from moda_jax.models.words import SENTENCE_WIDTH, SentenceEncoder, WordModel
from moda_jax.shapes import Float, Int
from moda_jax.text.cleaning import Tokenizer
from moda_jax.text.word_list import WordList

GENERIC, DOMAIN = "words/generic", "words/domain"
ALPHA, BETA = "words/fusion/alpha", "words/fusion/beta"

_LAYOUT = RowLayout(row_lengths=(32, 48, 64, 128, 256), step_tokens=4096)


def fusion_params(alpha: float, beta: float, prefix: str = "") -> Params:
    return {prefix + ALPHA: np.array(alpha, np.float32), prefix + BETA: np.array(beta, np.float32)}


def word_network(
    encoder: SentenceEncoder,
    words: pa.Array,
    params: Params,
    input_dropout: float = 0.0,
    tokenizer: Tokenizer = "web",
    sentence_width: int = SENTENCE_WIDTH,
) -> Network:
    table = len(words), params[GENERIC].shape[-1], DOMAIN in params
    body = WordModel(encoder, *table, input_dropout, sentence_width=sentence_width)
    return Network(body, params, WordList(words, tokenizer), _LAYOUT, body.features)


@dataclass(frozen=True)
class _Settings:
    encoder: SentenceEncoder
    anchor: Anchor | None
    tokenizer: Tokenizer = "unicode"  # Format 1 does not name it.


@dataclass(frozen=True, eq=False)
class Words(Neural):
    """`rebuilt` is a consumer's table of domain vectors, which stands in for the producer's."""

    kind: ClassVar[str] = "words"

    encoder: SentenceEncoder
    words: pa.Array
    params: Params
    rebuilt: Float[np.ndarray, "words width"] | None = None
    tokenizer: Tokenizer = "web"

    @cached_property
    def network(self) -> Network:  # pyright: ignore[reportIncompatibleMethodOverride]
        params = self.params if self.rebuilt is None else self.params | {DOMAIN: self.rebuilt}
        return word_network(self.encoder, self.words, params, 0.0, self.tokenizer, self.shape[0])

    def changed(self, params: Params, heads: Heads) -> Self:
        return replace(self, params=params, heads=heads, rebuilt=None)

    def specialised(
        self, inputs: pa.Array, excluded_terms: Sequence[str]
    ) -> tuple[Self, Int[np.ndarray, " usable"]]:
        source = self if self.rebuilt is None else replace(self, rebuilt=None)
        return source, np.arange(self.shape[0])

    def description(self) -> Description:
        facts = {"encoder": self.encoder, "words": f"{len(self.words):,}"}
        if DOMAIN in self.params:
            facts["alpha"], facts["beta"] = (f"{self.params[name]:.4f}" for name in (ALPHA, BETA))
            facts["domain vectors"] = "the producer's" if self.rebuilt is None else "the consumer's"
        return Description(facts, ("vectors",))

    def stored(self) -> Stored:
        arrays = stored_arrays(self.heads, self.params)
        if self.rebuilt is not None:
            arrays["rebuilt"] = self.rebuilt
        settings = _Settings(self.encoder, self.anchor, self.tokenizer)
        return Stored(msgspec.to_builtins(settings), arrays, self.words)

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        settings = msgspec.convert(stored.metadata, _Settings)
        heads, params = restored_arrays(stored, settings.anchor, len(stored.arrays["weights"]))
        rebuilt = stored.arrays.get("rebuilt")
        found = cls(heads, settings.encoder, stored.terms, params, rebuilt, settings.tokenizer)
        check_params(found.network.body, found.network.params)
        if found.network.width != found.shape[0]:
            raise ValueError("the heads do not fit the network")
        return found
