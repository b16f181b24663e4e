"""The producer's side of the linear model: features, tuning, and the final heads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from moda_jax.arrow import in_batches
from moda_jax.errors import ModaError
from moda_jax.instruments.base import Anchor, DomainFacts, TrainingFacts
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.instruments.linear.recipes import RECIPES, Recipe
from moda_jax.instruments.validation import Corpus
from moda_jax.models.linear import HeadKind
from moda_jax.runtime.progress import track
from moda_jax.runtime.threads import in_background, ordered_map
from moda_jax.text.features import Featuriser, learn_featuriser
from moda_jax.text.selection import MIN_DOCUMENTS
from moda_jax.text.tokens import concatenate, tokenize
from moda_jax.text.vocabulary import PAIR, WORD

if TYPE_CHECKING:
    from jaxtyping import Int
    from scipy.sparse import csr_array

    from moda_jax.instruments.linear.tuning import Tuned

_TOP_WORDS = 20


def train_linear(
    corpus: Corpus,
    *,
    recipe: str,
    head: HeadKind,
    dsnorm: bool,
    excluded_terms: Sequence[str],
    seed: int,
) -> tuple[Linear, TrainingFacts]:
    plan = RECIPES[recipe]
    # JAX takes about as long to import as the features take to make.
    importing = in_background(partial(import_module, "moda_jax.instruments.linear.tuning"))
    featuriser, features, duplicate_groups = _featurise(corpus, plan, excluded_terms)
    importing.result()
    from moda_jax.instruments.linear.fitting import Fitter, Technique
    from moda_jax.instruments.linear.tuning import tune_and_fit

    fitter = Fitter(corpus, features, featuriser.vocabulary.kinds, seed)
    tuned = tune_and_fit(fitter, corpus, duplicate_groups, plan, Technique(head, dsnorm), seed)
    instrument = _assemble(corpus, featuriser, features, tuned, head, dsnorm)
    facts = TrainingFacts(
        recipe=recipe,
        head=head,
        dsnorm=dsnorm,
        chosen=str(tuned.setting),
        chosen_by="holding out source domains" if tuned.by_domain else "cross-validation",
        converged=all(bool(fit.converged) for fit in tuned.fits),
        seed=seed,
        domains=_domain_facts(corpus, tuned.correct),
        top_words=_top_words(instrument),
    )
    return instrument, facts


def _featurise(
    corpus: Corpus, plan: Recipe, excluded_terms: Sequence[str]
) -> tuple[Featuriser, csr_array, Int[np.ndarray, " rows"]]:
    batches = track(in_batches(corpus.texts), "Reading texts", len(corpus.texts), len)
    tokens = concatenate(
        list(ordered_map(partial(tokenize, tokenizer=plan.rules.tokenizer), batches))
    )
    featuriser, features = learn_featuriser(tokens, plan.rules, excluded_terms)
    if not len(featuriser.vocabulary):
        raise ModaError(
            f"No word occurs in {MIN_DOCUMENTS} different texts, so there is nothing to learn. "
            "Check --text_column, add rows, or put spaces between words if the language has none."
        )
    return featuriser, features, tokens.duplicate_groups


def _assemble(
    corpus: Corpus,
    featuriser: Featuriser,
    features: csr_array,
    tuned: Tuned,
    head: HeadKind,
    dsnorm: bool,
) -> Linear:
    """Fold the pooled source's mean and frequencies into the last head's intercept."""
    weights = np.stack([fit.weights for fit in tuned.fits], 1)
    intercepts = np.stack([fit.intercept for fit in tuned.fits])
    counts = corpus.label_counts().sum(0)
    # DR's network holds the frequencies, and is left out for an unseen domain.
    frequencies = np.ones_like(counts) if head == "dr" else counts
    frequencies = frequencies / frequencies.sum()
    if head == "dsbias":
        intercepts[-1] += np.log(frequencies)
    centre = None
    if dsnorm:
        centre = tuple(intercepts[-1].tolist())
        intercepts[-1] -= (features @ weights[:, -1]).mean(0, dtype=float)
    if not tuned.setting.pairs:
        kept = np.flatnonzero(featuriser.vocabulary.kinds != PAIR)
        featuriser, weights = featuriser.select(kept), weights[kept]
    return Linear(featuriser, weights, intercepts, Anchor(tuple(frequencies.tolist()), centre))


def _domain_facts(corpus: Corpus, correct: Sequence[np.ndarray]) -> tuple[DomainFacts, ...]:
    sizes = corpus.domain_sizes
    accuracies = np.stack([np.bincount(corpus.domains, each) / sizes for each in correct], 1)
    return tuple(
        DomainFacts(
            name,
            int(size),
            tuple((counts / size).round(6).tolist()),
            *(None if np.isnan(value) else round(float(value), 4) for value in row),
        )
        for name, size, counts, row in zip(
            corpus.domain_names, sizes, corpus.label_counts(), accuracies, strict=True
        )
    )


def _top_words(instrument: Linear) -> tuple[tuple[str, ...], ...]:
    lexicon = instrument.lexicon()
    is_word = instrument.featuriser.vocabulary.kinds == WORD
    words, scores = lexicon.terms.filter(is_word), lexicon.scores[is_word, -1]
    ranked = ((column, np.argsort(-column, kind="stable")[:_TOP_WORDS]) for column in scores.T)
    return tuple(tuple(words.take(top[column[top] > 0]).to_pylist()) for column, top in ranked)
