"""The fusion layer in front of a transformer, which paper 2 leaves as future work."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from moda_jax.instruments.encoder.model import Model
from moda_jax.instruments.words import ALPHA, BETA, fusion_params
from moda_jax.pretrained.families import DOMAIN_WORDS, WORDS
from moda_jax.study.matching import keys_of_texts
from moda_jax.text.copies import first_copies
from moda_jax.training.vectors.domain import domain_vectors

_PREFIX = "transformer/"


def with_fusion(model: Model, texts: pa.Array, seed: int) -> Model:
    """Add domain vectors of the subwords, at a weight of 0: the model starts as it was."""
    distinct = texts.take(first_copies(keys_of_texts(texts)))
    table, documents = model.params[WORDS], model.subwords.numbers(distinct)[0]
    aligned = domain_vectors(
        documents, table, np.ones(len(table), bool), alignment="rotation", seed=seed
    )
    start = fusion_params(1, 0, _PREFIX)
    return replace(model, params=model.params | start | {DOMAIN_WORDS: aligned.domain})


def folded(model: Model) -> tuple[Model, tuple[float, float]]:
    """A plain transformer that gives the same results, with its alpha and beta."""
    params = dict(model.params)
    alpha, beta, domain = map(params.pop, (_PREFIX + ALPHA, _PREFIX + BETA, DOMAIN_WORDS))
    params[WORDS] = alpha * params[WORDS] + beta * domain
    return replace(model, params=params), (float(alpha), float(beta))
