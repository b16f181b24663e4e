"""Word vectors, fused or not, under a sentence encoder (Sarma et al. 2019, figure 1)."""

from __future__ import annotations

from typing import Literal

from flax import linen as nn

from moda_jax.models.bilstm import BiLSTM
from moda_jax.models.cnn import CNN
from moda_jax.models.fusion import Lookup
from moda_jax.models.layers import Precision, dropout, dropout_seeds, fold_in
from moda_jax.models.packed import Packed, mean_pool
from moda_jax.shapes import Array, Float, UInt32

SentenceEncoder = Literal["average", "cnn", "bilstm"]

SENTENCE_WIDTH, _DROPOUT = 300, 0.5


class WordModel(nn.Module):
    """Each document's features. Dropout is on when `seeds` are given."""

    encoder: SentenceEncoder
    words: int
    width: int
    fused: bool = False
    input_dropout: float = 0.0
    precision: Precision = "float32"
    sentence_width: int = SENTENCE_WIDTH

    @property
    def features(self) -> int:
        return self.width if self.encoder == "average" else self.sentence_width

    @nn.compact
    def __call__(
        self, packed: Packed, seeds: UInt32[Array, " rows"] | None = None
    ) -> Float[Array, "rows slots features"]:
        vectors = Lookup(self.words, self.width, self.fused, name="words")(packed.tokens)
        if self.encoder == "average":
            return mean_pool(vectors, packed.segments, packed.slots)
        seeds = dropout_seeds(self, seeds, len(vectors))
        vectors = dropout(vectors, self.input_dropout, fold_in(seeds, 0))
        if self.encoder == "cnn":
            encoder = CNN(self.features // len(CNN.sizes), precision=self.precision, name="encoder")
        else:
            encoder = BiLSTM(self.features // 2, self.precision, reverse_only=True, name="encoder")
        return dropout(encoder(vectors, packed.segments, packed.slots), _DROPOUT, fold_in(seeds, 1))
