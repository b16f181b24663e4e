"""Choosing a setting on held-out data, and fitting the final heads with it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from moda_jax.instruments.heads import Heads
from moda_jax.stats.probabilities import log_losses
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import domain_facts
from moda_jax.training.heads.anchoring import anchored
from moda_jax.training.heads.fitting import Fitter, Problem
from moda_jax.training.heads.settings import Setting, Technique, Tuning
from moda_jax.training.splits import Split, split_by_domain, split_by_row

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

    from moda_jax.models.linear import LinearFit
    from moda_jax.training.facts import TrainingFacts
    from moda_jax.training.options import Options


class Tuned(NamedTuple):
    """`fits` holds a Base head if the technique's cannot score alone, and then the technique's.

    `correct` says which held-out rows were right: in domain, out of domain as the first head
    scores, and out of domain as the last does. It is NaN where no domain can be held out.
    """

    technique: Technique
    setting: Setting
    by_domain: bool
    fits: list[LinearFit]
    correct: list[Float[np.ndarray, " rows"]]

    def only(self, features: Int[np.ndarray, " kept"]) -> Tuned:
        return self._replace(
            fits=[fit._replace(weights=fit.weights[features]) for fit in self.fits]
        )

    def heads(self, corpus: Corpus, mean: Float[np.ndarray, " features"]) -> Heads:
        weights = np.stack([fit.weights for fit in self.fits], 1)
        intercepts = np.stack([fit.intercept for fit in self.fits])
        head, dsnorm = self.technique
        counts = corpus.label_counts().sum(0)
        return anchored(weights, intercepts, head, counts, mean if dsnorm else None)

    def facts(
        self, corpus: Corpus, rows: Bool[np.ndarray, " rows"], options: Options, chosen: str
    ) -> TrainingFacts:
        """`rows` are those of the corpus that tuning saw."""
        chosen_by = "holding out source domains" if self.by_domain else "cross-validation"
        chosen_by += "" if rows.all() else f" on {rows.sum():,} random rows"
        converged = all(bool(fit.converged) for fit in self.fits)
        correct = np.full((len(self.correct), len(rows)), np.nan)
        correct[:, rows] = self.correct
        return options.facts(chosen, chosen_by, converged, domain_facts(corpus, list(correct)))


def tune_and_fit(
    fitter: Fitter,
    corpus: Corpus,
    duplicate_groups: Int[np.ndarray, " rows"],
    plan: Tuning,
    options: Options,
) -> Tuned:
    technique, seed = options.technique, options.seed
    splits = {
        "rows": split_by_row(duplicate_groups, seed),
        "domains": split_by_domain(corpus, duplicate_groups),
    }
    tune_on = plan.hold_out if splits[plan.hold_out] else "rows"
    by_domain = tune_on == "domains"
    weights = corpus.balancing_weights() if by_domain else None
    [(setting, tuned)] = tune(
        fitter, corpus, plan, [(technique.tuned_as, splits[tune_on])], weights
    )

    # The final heads share their batches with whatever the card needs and tuning did not measure.
    heads = technique.heads
    reported = [(technique, "rows"), (heads[0], "domains"), (technique, "domains")]
    correct = {(technique.tuned_as, tune_on): tuned}
    unmeasured = [key for key in dict.fromkeys(reported) if key not in correct]
    problems = [Problem(each, setting, Split.whole(len(corpus.labels)), seed) for each in heads]
    problems += [Problem(each, setting, s, seed) for each, by in unmeasured for s in splits[by]]

    fits = fitter.fit(problems, plan.final_tolerance, "Training")
    final = [next(fits) for _ in heads]
    for each, by in unmeasured:
        correct[each, by] = _correct(corpus, _held_out_logits(corpus, fits, splits[by]))
    return Tuned(technique, setting, by_domain, final, [correct[key] for key in reported])


def tune(
    fitter: Fitter,
    corpus: Corpus,
    plan: Tuning,
    studies: Sequence[tuple[Technique, Sequence[Split]]],
    weights: Float[np.ndarray, " rows"] | None,
) -> list[tuple[Setting, Float[np.ndarray, " rows"]]]:
    """For each technique and its splits: the setting of least held-out loss, and its right rows."""
    keys = [(technique, tuple(splits)) for technique, splits in studies]
    distinct = list(dict.fromkeys(keys))
    problems = [
        Problem(technique, setting, split)
        for technique, splits in distinct
        for setting in plan.settings
        for split in splits
    ]
    fits = fitter.fit(problems, plan.tolerance, "Tuning")

    def trial(setting: Setting, splits: Sequence[Split]) -> tuple[float, Setting, np.ndarray]:
        logits = _held_out_logits(corpus, fits, splits)
        rows = ~np.isnan(logits[:, 0])
        shares = rows * (1 if weights is None else weights)
        losses = (log_losses(scale * logits[rows], corpus.labels[rows]) for scale in plan.scales)
        loss = min((shares[rows] * each).sum() for each in losses)
        return loss, setting, _correct(corpus, logits)

    best = {
        key: min((trial(setting, key[1]) for setting in plan.settings), key=lambda each: each[0])
        for key in distinct
    }
    return [best[key][1:] for key in keys]


def _held_out_logits(
    corpus: Corpus, fits: Iterator[LinearFit], splits: Sequence[Split]
) -> Float[np.ndarray, "rows classes"]:
    """Take one fit per split. Logits are NaN if there are no splits."""
    logits = np.full((len(corpus.labels), len(corpus.classes)), np.nan, np.float32)
    for split in splits:
        logits[split.held_out] = next(fits).logits[split.held_out]
    return logits


def _correct(corpus: Corpus, logits: np.ndarray) -> Float[np.ndarray, " rows"]:
    return np.where(np.isnan(logits[:, 0]), np.nan, logits.argmax(1) == corpus.labels)
