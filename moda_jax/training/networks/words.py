"""The producer's side of the networks on word vectors."""

from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.instruments.networks.network import EXAMPLE, Network, Params, initial_params
from moda_jax.instruments.words import (
    DOMAIN,
    GENERIC,
    Words,
    fusion_params,
    word_network,
)
from moda_jax.models.words import SENTENCE_WIDTH, SentenceEncoder
from moda_jax.text.copies import first_copies, text_keys
from moda_jax.text.features import TextRules, learn_featuriser
from moda_jax.text.selection import is_excluded
from moda_jax.text.word_list import WordList
from moda_jax.training.corpus import Corpus, texts_for_vectors, tokens_of
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.heads.dense import train_dense_heads
from moda_jax.training.networks.run import Schedule
from moda_jax.training.networks.training import Trained, train_network
from moda_jax.training.options import Options
from moda_jax.training.vectors.corpus import check_coverage
from moda_jax.training.vectors.domain import BLENDS, domain_vectors
from moda_jax.training.vectors.generic import generic_vectors, table_for

# A consumer's words need vectors too, so the bundle takes the commonest generic ones.
_GENERIC_WORDS = 50_000
_COMMON_WORDS = TextRules("web", "binary", pairs=False, stem_lengths=(), max_terms=100_000)
# GloVe's. Vectors from any source are brought to it, so that one learning rate suits them.
_TYPICAL_VALUE = 0.38

SCHEDULES = {
    "best": Schedule(epochs=15, batch=50, rate=1e-3, new_rate=1e-3, decay=False, patience=3),
    "paper": Schedule(epochs=15, batch=50, rate=5e-4, new_rate=5e-4, decay=False, patience=3),
}
_INPUT_DROPOUT = {"best": 0.2, "paper": 0.0}


def train_words(corpus: Corpus, options: Options) -> tuple[Words, TrainingFacts]:
    encoder = cast(SentenceEncoder, options.model)
    words, params = word_tables(corpus, options)
    if encoder == "average":
        heads, facts = train_dense_heads(corpus, word_network(encoder, words, params), options)
        return Words(heads, encoder, words, params), facts

    def trained(given: Params, only_fusion: bool = False) -> Trained:
        network, schedule = untrained_network(words, given, options), SCHEDULES[options.recipe]
        return train_network(network, corpus, options, schedule, only_fusion=only_fusion)

    if options.fusion == "fixed":
        plain = trained({GENERIC: params[GENERIC]}).params
        result = trained(params | plain | fusion_params(1, 0), only_fusion=True)
    else:
        result = trained(params)
    return Words(result.heads, encoder, words, result.params), result.facts


def untrained_network(words: pa.Array, given: Params, options: Options) -> Network:
    encoder = cast(SentenceEncoder, options.model)
    rate, width = _INPUT_DROPOUT[options.recipe], options.sentence_width or SENTENCE_WIDTH
    network = word_network(encoder, words, given, rate, sentence_width=width)
    return replace(network, params=initial_params(network.body, options.seed, given, EXAMPLE))


def word_tables(corpus: Corpus, options: Options) -> tuple[pa.Array, Params]:
    """The words and their vectors. A rare word of the data is listed only if it would be anyway."""
    tokens = tokens_of(texts_for_vectors(corpus, options.seed), "web")
    common = learn_featuriser(tokens, _COMMON_WORDS)[0].vocabulary.terms
    found = generic_vectors(options.source, common, _GENERIC_WORDS)
    check_coverage(WordList(found.words).numbers_of(tokens)[1].values, options.source)

    words = found.words if options.fusion == "none" else pa.concat_arrays([found.words, common])
    words = words.unique().sort()
    words = words.filter(pc.invert(pc.match_substring_regex(words, r"\s")))
    words = words.filter(~is_excluded(words, options.excluded_terms, "web"))
    generic, known = table_for(words, found)
    generic *= _TYPICAL_VALUE / max(float(np.square(found.values).mean()) ** 0.5, 1e-12)
    if options.fusion == "none":
        return words, {GENERIC: generic.astype(np.float16)}

    alignment, alpha, beta = BLENDS[options.recipe]
    documents = WordList(words).numbers_of(tokens)[0].take(first_copies(text_keys(tokens)))
    generic, domain = domain_vectors(
        documents, generic, known, alignment=alignment, seed=options.seed
    )
    tables = {GENERIC: generic.astype(np.float16), DOMAIN: domain.astype(np.float16)}
    return words, tables | fusion_params(alpha, beta)
