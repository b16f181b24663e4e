"""The producer's side of the linear model: features, tuning, and the final heads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, cast

import numpy as np

from moda_jax.arrow import in_batches
from moda_jax.errors import ModaError
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.runtime.progress import track
from moda_jax.runtime.threads import in_background, ordered_map
from moda_jax.text.features import Featuriser, TextRules, learn_featuriser
from moda_jax.text.selection import MIN_DOCUMENTS
from moda_jax.text.tokens import tokenize
from moda_jax.text.vocabulary import PAIR, WORD
from moda_jax.training.corpus import Corpus, tokens_of
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.heads.settings import Tuning
from moda_jax.training.linear.evidence import presence_of, term_evidence
from moda_jax.training.linear.recipes import described, recipe_of
from moda_jax.training.options import Options

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int
    from scipy.sparse import csr_array

    from moda_jax.training.heads.fitting import Problem
    from moda_jax.training.heads.tuning import Tuned

_TOP_WORDS = 20
_BLOCK_BYTES = 8 << 20  # Each block's gradient is as long as the vocabulary.


def train_linear(corpus: Corpus, options: Options) -> tuple[Linear, TrainingFacts]:
    rules, tuning = recipe_of(options)
    rows = corpus.tuning_rows(options.seed)
    featuriser, mean, tuned = _tuned(corpus.only(rows), rules, tuning, options)
    if not tuned.setting.pairs:
        kept = np.flatnonzero(featuriser.vocabulary.kinds != PAIR)
        featuriser, mean, tuned = featuriser.select(kept), mean[kept], tuned.only(kept)
    if not rows.all():
        mean, tuned = _on_all(corpus, featuriser, tuned, tuning, options.seed)
    return assembled(corpus, rows, featuriser, mean, tuned, options)


def _tuned(
    corpus: Corpus, rules: TextRules, tuning: Tuning, options: Options
) -> tuple[Featuriser, Float[np.ndarray, " terms"], Tuned]:
    # JAX takes about as long to import as the features take to make.
    importing = in_background(partial(import_module, "moda_jax.training.heads.tuning"))
    featuriser, features, duplicate_groups = _featurise(corpus, rules, options.excluded_terms)
    importing.result()
    from moda_jax.training.heads.fitting import Fitter
    from moda_jax.training.heads.tuning import tune_and_fit

    factors = _ridge_factors(corpus, features, featuriser.vocabulary.kinds == PAIR)
    tuned = tune_and_fit(
        Fitter(corpus, features, factors), corpus, duplicate_groups, tuning, options
    )
    return featuriser, mean_row([features]), tuned


def _on_all(
    corpus: Corpus, featuriser: Featuriser, tuned: Tuned, tuning: Tuning, seed: int
) -> tuple[Float[np.ndarray, " terms"], Tuned]:
    from moda_jax.training.heads.large import fit_on_all

    batches = track(in_batches(corpus.texts, _BLOCK_BYTES), "Reading texts", len(corpus.texts), len)
    tokenizer = featuriser.rules.tokenizer
    blocks = list(
        ordered_map(lambda batch: featuriser.features(tokenize(batch, tokenizer)), batches)
    )
    mean, factors = mean_row(blocks), np.ones(len(featuriser.vocabulary))
    if tuned.setting.by_evidence:
        factors /= term_evidence(map(presence_of, blocks), corpus, corpus.labels >= 0)
    return mean, fit_on_all(corpus, blocks, factors, tuned, tuning.final_tolerance, seed)


def mean_row(blocks: Sequence[csr_array]) -> Float[np.ndarray, " terms"]:
    totals = sum(
        np.bincount(each.indices, each.data, cast(tuple[int, int], each.shape)[1])
        for each in blocks
    )
    return np.asarray(totals) / sum(len(each.indptr) - 1 for each in blocks)


def assembled(
    corpus: Corpus,
    tuning_rows: Bool[np.ndarray, " rows"],
    featuriser: Featuriser,
    mean: Float[np.ndarray, " terms"],
    tuned: Tuned,
    options: Options,
) -> tuple[Linear, TrainingFacts]:
    instrument = Linear(featuriser, *tuned.heads(corpus, mean))
    facts = tuned.facts(corpus, tuning_rows, options, described(tuned.setting))
    return instrument, replace(facts, top_words=_top_words(instrument))


def check_terms(featuriser: Featuriser) -> Featuriser:
    if not len(featuriser.vocabulary):
        raise ModaError(
            f"No word occurs in {MIN_DOCUMENTS} different texts, so there is nothing to learn. "
            "Check --text_column, add rows, or put spaces between words if the language has none."
        )
    return featuriser


def _featurise(
    corpus: Corpus, rules: TextRules, excluded_terms: Sequence[str]
) -> tuple[Featuriser, csr_array, Int[np.ndarray, " rows"]]:
    tokens = tokens_of(corpus.texts, rules.tokenizer)
    featuriser, features = learn_featuriser(tokens, rules, excluded_terms)
    return check_terms(featuriser), features, tokens.duplicate_groups


def _ridge_factors(
    corpus: Corpus, features: csr_array, is_pair: np.ndarray
) -> Callable[[Problem], Float[np.ndarray, " terms"]]:
    presence = presence_of(features)
    evidence = cache(lambda split: term_evidence([presence], corpus, split.train))

    def factors(problem: Problem) -> np.ndarray:
        setting = problem.setting
        values = 1 / evidence(problem.split) if setting.by_evidence else np.ones(len(is_pair))
        return values if setting.pairs else np.where(is_pair, np.inf, values)

    return factors


def _top_words(instrument: Linear) -> tuple[tuple[str, ...], ...]:
    lexicon = instrument.lexicon()
    is_word = instrument.featuriser.vocabulary.kinds == WORD
    words, scores = lexicon.terms.filter(is_word), lexicon.scores[is_word, -1]
    ranked = ((column, np.argsort(-column, kind="stable")[:_TOP_WORDS]) for column in scores.T)
    return tuple(tuple(words.take(top[column[top] > 0]).to_pylist()) for column, top in ranked)
