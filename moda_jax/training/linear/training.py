"""The producer's side of the linear model: features, tuning, and the final heads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from moda_jax.errors import ModaError
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.runtime.threads import in_background
from moda_jax.shapes import Bool, Float
from moda_jax.text.features import Featuriser, TextRules, learn_featuriser
from moda_jax.text.selection import MIN_DOCUMENTS
from moda_jax.text.tokens import concatenate
from moda_jax.text.vocabulary import PAIR, WORD
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.heads.settings import Tuning
from moda_jax.training.linear.evidence import presence_of, term_evidence
from moda_jax.training.linear.recipes import recipe_of, setting_in_words
from moda_jax.training.options import Options

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from moda_jax.training.heads.fitting import Problem
    from moda_jax.training.heads.tuning import Tuned

_TOP_WORDS = 20
_BLOCK_BYTES = 8 << 20  # Each block's gradient is as long as the vocabulary.


class NoTermsError(ModaError):
    """A corpus has no word that a bundle may hold."""


def train_linear(corpus: Corpus, options: Options) -> tuple[Linear, TrainingFacts]:
    rows = corpus.tuning_rows(options.seed)
    return assembled(corpus, rows, *fitted_terms(corpus, rows, options), options)


def fitted_terms(
    corpus: Corpus, rows: Bool[np.ndarray, " rows"], options: Options
) -> tuple[Featuriser, Float[np.ndarray, " terms"], Tuned]:
    """The terms, their mean features, and heads that were tuned on these `rows`."""
    rules, tuning = recipe_of(options)
    rules = rules.suited_to(corpus.texts)
    featuriser, mean, tuned = _tuned(corpus.only(rows), rules, tuning, options)
    if not tuned.setting.pairs:
        kept = np.flatnonzero(featuriser.vocabulary.kinds != PAIR)
        featuriser, mean, tuned = featuriser.select(kept), mean[kept], tuned.only(kept)
    if not rows.all():
        mean, tuned = _on_all(corpus, featuriser, tuned, tuning, options.seed)
    return featuriser, mean, tuned


def _tuned(
    corpus: Corpus, rules: TextRules, tuning: Tuning, options: Options
) -> tuple[Featuriser, Float[np.ndarray, " terms"], Tuned]:
    # JAX takes about as long to import as the features take to make.
    importing = in_background(partial(import_module, "moda_jax.training.heads.tuning"))
    tokens = concatenate(corpus.map_words(lambda tokens: tokens, rules.tokenizer))
    featuriser, features = learn_featuriser(tokens, rules, options.excluded_terms)
    del tokens
    check_terms(featuriser)
    importing.result()
    from moda_jax.training.heads.fitting import Fitter
    from moda_jax.training.heads.tuning import Job, tune_and_fit

    factors = _ridge_factors(corpus, features, featuriser.vocabulary.kinds == PAIR)
    [tuned] = tune_and_fit(Fitter(corpus, features, factors), tuning, [Job.of(corpus, options)])
    return featuriser, mean_row([features]), tuned


def _on_all(
    corpus: Corpus, featuriser: Featuriser, tuned: Tuned, tuning: Tuning, seed: int
) -> tuple[Float[np.ndarray, " terms"], Tuned]:
    from moda_jax.training.heads.blocks import one_matrix
    from moda_jax.training.heads.fitting import Fitter
    from moda_jax.training.heads.tuning import fit_on_all

    blocks = corpus.map_words(featuriser.features, featuriser.rules.tokenizer, _BLOCK_BYTES)
    mean, factors = mean_row(blocks), np.ones(len(featuriser.vocabulary))
    if tuned.setting.by_evidence:
        factors /= term_evidence(
            map(presence_of, blocks), corpus, np.ones(len(corpus.labels), bool)
        )
    tuned = fit_on_all(Fitter(corpus, one_matrix(blocks), lambda _: factors), tuning, tuned, seed)
    blocks.clear()  # JAX's caches would keep them.
    return mean, tuned


def mean_row(blocks: Sequence[csr_array]) -> Float[np.ndarray, " terms"]:
    sizes = [len(block.indptr) - 1 for block in blocks]
    totals = sum(np.ones(size) @ block for size, block in zip(sizes, blocks, strict=True))
    return np.asarray(totals) / sum(sizes)


def assembled(
    corpus: Corpus,
    tuning_rows: Bool[np.ndarray, " rows"],
    featuriser: Featuriser,
    mean: Float[np.ndarray, " terms"],
    tuned: Tuned,
    options: Options,
) -> tuple[Linear, TrainingFacts]:
    instrument = Linear(featuriser, *tuned.heads(corpus, mean))
    facts = tuned.facts(corpus, tuning_rows, options, setting_in_words(tuned.setting))
    return instrument, replace(facts, top_words=top_words(instrument))


def check_terms(featuriser: Featuriser) -> Featuriser:
    if not len(featuriser.vocabulary):
        raise NoTermsError(
            f"No word occurs in {MIN_DOCUMENTS} different texts, so there is nothing to learn. "
            "Check --text_column, or add rows."
        )
    return featuriser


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


def top_words(instrument: Linear) -> tuple[tuple[str, ...], ...]:
    lexicon = instrument.lexicon()
    is_word = instrument.featuriser.vocabulary.kinds == WORD
    words, scores = lexicon.terms.filter(is_word), lexicon.scores[is_word, -1]
    ranked = ((column, np.argsort(-column, kind="stable")[:_TOP_WORDS]) for column in scores.T)
    return tuple(tuple(words.take(top[column[top] > 0]).to_pylist()) for column, top in ranked)
