"""The producer's side of the linear model: features, tuning, and the final heads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from moda_jax.arrow import in_batches
from moda_jax.errors import ModaError
from moda_jax.instruments.base import Anchor, DomainFacts, TrainingFacts
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.instruments.linear.recipes import RECIPES, Recipe, Setting
from moda_jax.instruments.validation import Corpus, Split, split_by_domain, split_by_row
from moda_jax.models.linear import HeadKind, LinearFit
from moda_jax.runtime.progress import track
from moda_jax.runtime.threads import in_background, ordered_map
from moda_jax.stats.probabilities import log_losses
from moda_jax.text.features import Featuriser, learn_featuriser
from moda_jax.text.selection import MIN_DOCUMENTS
from moda_jax.text.tokens import concatenate, tokenize
from moda_jax.text.vocabulary import PAIR, WORD

if TYPE_CHECKING:
    from jaxtyping import Float, Int
    from scipy.sparse import csr_array

    from moda_jax.instruments.linear.fitting import Fitter, Technique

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
    in_background(partial(import_module, "moda_jax.solvers.logistic"))
    featuriser, features, duplicate_groups = _featurise(corpus, plan, excluded_terms)
    from moda_jax.instruments.linear.fitting import BASE, Fitter, Problem, Technique

    fitter = Fitter(corpus, features, featuriser.vocabulary.kinds, seed)
    technique = Technique(head, dsnorm)
    heads = (BASE, technique) if technique.needs_target else (technique,)
    splits = {
        "rows": split_by_row(duplicate_groups, seed),
        "domains": split_by_domain(corpus, duplicate_groups),
    }
    tune_on = plan.tune_on if splits[plan.tune_on] else "rows"
    setting, tuned = _tune(fitter, corpus, plan, technique, splits[tune_on], tune_on == "domains")

    everything = Split(np.ones(len(corpus.labels), bool), np.zeros(len(corpus.labels), bool))
    reported = [(technique, "rows"), (heads[0], "domains"), (technique, "domains")]
    correct = {(technique, tune_on): tuned}
    unmeasured = [key for key in dict.fromkeys(reported) if key not in correct]
    problems = [Problem(each, setting, everything) for each in heads]
    problems += [Problem(each, setting, split) for each, by in unmeasured for split in splits[by]]
    fits = fitter.fit(problems, plan.final_tolerance, "Training")
    final = [next(fits) for _ in heads]
    for each, by in unmeasured:
        correct[each, by] = _correct(corpus, _held_out_logits(corpus, fits, splits[by]))
    next(fits, None)  # Ends the progress bar.

    instrument = _assemble(corpus, featuriser, features, setting, heads, final)
    facts = TrainingFacts(
        recipe=recipe,
        head=head,
        dsnorm=dsnorm,
        chosen=str(setting),
        chosen_by="holding out source domains" if tune_on == "domains" else "cross-validation",
        converged=all(bool(fit.converged) for fit in final),
        seed=seed,
        domains=_domain_facts(corpus, [correct[key] for key in reported]),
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


def _tune(
    fitter: Fitter,
    corpus: Corpus,
    plan: Recipe,
    technique: Technique,
    splits: Sequence[Split],
    balance_domains: bool,
) -> tuple[Setting, Float[np.ndarray, " rows"]]:
    """The setting with the least held-out loss, and which rows it got right."""
    from moda_jax.instruments.linear.fitting import Problem

    weights = corpus.balancing_weights() if balance_domains else None
    problems = [Problem(technique, setting, split) for setting in plan.settings for split in splits]
    fits = fitter.fit(problems, plan.tuning_tolerance, "Tuning")
    trials = []
    for setting in plan.settings:
        logits = _held_out_logits(corpus, fits, splits)
        losses = (log_losses(scale * logits, corpus.labels) for scale in plan.scales)
        loss = min(np.average(each, weights=weights) for each in losses)
        trials.append((loss, setting, _correct(corpus, logits)))
    next(fits, None)
    return min(trials, key=lambda trial: trial[0])[1:]


def _held_out_logits(
    corpus: Corpus, fits: Iterator[LinearFit], splits: Sequence[Split]
) -> Float[np.ndarray, "rows classes"]:
    """Take one fit per split. Logits are NaN if there are no splits."""
    logits = np.full((len(corpus.labels), len(corpus.classes)), np.nan, np.float32)
    for split, fit in zip(splits, fits, strict=False):
        logits[split.held_out] = fit.logits[split.held_out]
    return logits


def _correct(corpus: Corpus, logits: np.ndarray) -> Float[np.ndarray, " rows"]:
    return np.where(np.isnan(logits[:, 0]), np.nan, logits.argmax(1) == corpus.labels)


def _assemble(
    corpus: Corpus,
    featuriser: Featuriser,
    features: csr_array,
    setting: Setting,
    heads: Sequence[Technique],
    fits: Sequence[LinearFit],
) -> Linear:
    """Fold the pooled source's mean and frequencies into the last head's intercept."""
    weights = np.stack([fit.weights for fit in fits], 1)
    intercepts = np.stack([fit.intercept for fit in fits])
    counts = corpus.label_counts().sum(0)
    # DR's network holds the frequencies, and is left out for an unseen domain.
    frequencies = np.ones_like(counts) if heads[-1].head == "dr" else counts
    frequencies = frequencies / frequencies.sum()
    if heads[-1].head == "dsbias":
        intercepts[-1] += np.log(frequencies)
    centre = None
    if heads[-1].dsnorm:
        centre = tuple(intercepts[-1].tolist())
        intercepts[-1] -= (features @ weights[:, -1]).mean(0, dtype=float)
    if not setting.pairs:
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
