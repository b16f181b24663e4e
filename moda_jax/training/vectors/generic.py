"""Generic word vectors, from whatever `--vectors` names."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa

from moda_jax.io.files import PathLike
from moda_jax.io.vectors import WordVectors, read_vectors
from moda_jax.pretrained.hub import could_be_on_hub, locate
from moda_jax.shapes import Bool, Float
from moda_jax.text.vocabulary import positions_in


def generic_vectors(source: PathLike, wanted: pa.Array, first: int = 0) -> WordVectors:
    """The source's vectors for the wanted words, and for its first `first` plain words."""
    path = Path(source)
    if path.is_dir() or (not path.exists() and could_be_on_hub(path)):
        return _input_embeddings(path, wanted, first)
    return read_vectors(source, wanted, first)


def _input_embeddings(name: Path, wanted: pa.Array, first: int) -> WordVectors:
    """A word's vector is the mean of its pieces', less the mean that all of the table shares."""
    from moda_jax.instruments.encoder.model import load_base
    from moda_jax.pretrained.families import WORDS
    from moda_jax.training.vectors.corpus import word_counts

    model = load_base(locate(name)[0]).model
    tokenizer, table = model.subwords.tokenizer, model.params[WORDS]
    pieces = tokenizer.decode_batch([[number] for number in range(tokenizer.get_vocab_size())])
    plain = dict.fromkeys(piece.strip().lower() for piece in pieces if piece.strip().isalpha())
    words = list(dict.fromkeys([*list(plain)[:first], *wanted.to_pylist()]))

    # Byte-level tokenizers spell a word inside a sentence with its space.
    documents, known = model.subwords.numbers(pa.array([f" {word}" for word in words], pa.string()))
    counts = word_counts(documents.keep(known.values), len(table))
    totals = counts.sum(1)
    kept = np.flatnonzero(totals)
    values = counts[kept] @ table / totals[kept, None] - table.mean(0)
    return WordVectors(pa.array(words, pa.string()).take(kept), values.astype(np.float32))


def table_for(
    words: pa.Array, vectors: WordVectors
) -> tuple[Float[np.ndarray, "words width"], Bool[np.ndarray, " words"]]:
    """A row for each word, which is zero if it has no vector, and which words have one."""
    positions = positions_in(words, vectors.words)
    return np.pad(vectors.values, ((0, 1), (0, 0)))[positions], positions >= 0
