"""Learning a word network's domain vectors again, from a consumer's texts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.instruments.base import Instrument
from moda_jax.instruments.words import DOMAIN, GENERIC, Words
from moda_jax.text.copies import first_copies, text_keys
from moda_jax.text.selection import with_variants, without_terms
from moda_jax.text.word_list import WordList
from moda_jax.training.corpus import tokens_of
from moda_jax.training.vectors.domain import domain_vectors


def with_own_vectors(
    instrument: Instrument, texts: pa.Array, excluded_terms: Sequence[str], seed: int
) -> Words:
    """A word that is too rare in these texts keeps the producer's vector."""
    if not isinstance(instrument, Words) or DOMAIN not in instrument.params:
        raise ModaError("This model has no domain vectors of words. Leave out --rebuild_vectors.")
    params = instrument.params
    tokens = tokens_of(without_terms(texts, with_variants(excluded_terms, texts)), "web")
    documents = (
        WordList(instrument.words).numbers_of(tokens)[0].take(first_copies(text_keys(tokens)))
    )
    generic, theirs = (params[name].astype(np.float32) for name in (GENERIC, DOMAIN))
    own = domain_vectors(documents, generic, generic.any(1), alignment="rotation", seed=seed)
    rebuilt = np.where(own.domain.any(1, keepdims=True), own.domain, theirs)
    return replace(instrument, rebuilt=rebuilt.astype(params[DOMAIN].dtype))
