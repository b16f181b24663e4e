"""Choosing a setting on held-out data, and fitting the final heads with it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from moda_jax.instruments.heads import Heads
from moda_jax.models.linear import LinearFit
from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.probabilities import log_losses
from moda_jax.text.copies import copy_groups
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import TrainingFacts, domain_facts
from moda_jax.training.heads.anchoring import anchored
from moda_jax.training.heads.fitting import Fitter, Problem
from moda_jax.training.heads.settings import Setting, Technique, Tuning
from moda_jax.training.options import Options
from moda_jax.training.splits import Split, split_by_domain, split_by_row


class Tuned(NamedTuple):
    """The setting that tuning chose, and the heads that were fitted with it.

    `fits` holds a Base head if the technique's cannot score alone, and then the technique's.

    `held_out` holds the logits of held-out rows: in domain, out of domain as the first head
    scores, and out of domain as the last does. They are NaN where no domain can be held out.
    `loss` is the held-out loss that chose the setting.
    """

    technique: Technique
    setting: Setting
    by_domain: bool
    fits: list[LinearFit]
    held_out: list[Float[np.ndarray, "rows classes"]]
    loss: float

    @property
    def judged(self) -> Float[np.ndarray, "rows classes"]:
        """The last head's held-out logits, on the kind of folds that chose the setting."""
        return self.held_out[-1 if self.by_domain else 0]

    def only(self, features: Int[np.ndarray, " kept"]) -> Tuned:
        return self._replace(
            fits=[fit._replace(weights=fit.weights[features]) for fit in self.fits]
        )

    def heads(self, corpus: Corpus, mean: Float[np.ndarray, " features"]) -> Heads:
        weights = np.stack([fit.weights for fit in self.fits], 1)
        intercepts = np.stack([fit.intercept for fit in self.fits])
        head, dsnorm = self.technique[:2]
        counts = corpus.label_counts().sum(0)
        return anchored(weights, intercepts, head, counts, mean if dsnorm else None)

    def facts(
        self, corpus: Corpus, rows: Bool[np.ndarray, " rows"], options: Options, chosen: str
    ) -> TrainingFacts:
        """`rows` are those of the corpus that tuning saw."""
        chosen_by = "holding out source domains" if self.by_domain else "cross-validation"
        chosen_by += "" if rows.all() else f" on {rows.sum():,} random rows"
        converged = all(bool(fit.converged) for fit in self.fits)
        correct = np.full((len(self.held_out), len(rows)), np.nan)
        for found, logits in zip(correct, self.held_out, strict=True):
            predicted = corpus.variable.predicted(logits)
            outcome = predicted if corpus.is_rated else predicted == corpus.labels[rows]
            found[rows] = np.where(np.isnan(logits[:, 0]), np.nan, outcome)
        return options.facts(chosen, chosen_by, converged, domain_facts(corpus, list(correct)))


class Job(NamedTuple):
    """One model to tune and fit: its technique, all its rows, and their folds by row and domain."""

    technique: Technique
    seed: int
    whole: Split
    by_row: tuple[Split, ...]
    by_domain: tuple[Split, ...] = ()

    @staticmethod
    def of(corpus: Corpus, options: Options) -> Job:
        copies, whole = copy_groups(corpus.keys), Split.whole(len(corpus.labels))
        folds = split_by_row(copies, options.seed), split_by_domain(corpus, copies)
        return Job(options.technique, options.seed, whole, *map(tuple, folds))


class _Trial(NamedTuple):
    """A head with one setting, fitted once without each of some folds."""

    technique: Technique
    setting: Setting
    folds: tuple[Split, ...]
    seed: int

    @property
    def problems(self) -> list[Problem]:
        return [Problem(self.technique, self.setting, fold, self.seed) for fold in self.folds]


def tune_and_fit(
    fitter: Fitter, plan: Tuning, jobs: Sequence[Job], *, for_card: bool = True
) -> list[Tuned]:
    """Choose each job's setting by held-out loss, and fit its final heads with it.

    All the jobs share their batches, and no fit is made twice. Without `for_card`, the card
    gets only the accuracies that tuning measured anyway.
    """
    corpus = fitter.corpus
    by_domain = plan.hold_out == "domains" and all(job.by_domain for job in jobs)
    grids = [
        [
            _Trial(
                job.technique.tuned_as,
                setting,
                job.by_domain if by_domain else job.by_row,
                job.seed,
            )
            for setting in plan.settings
        ]
        for job in jobs
    ]
    trials = list(dict.fromkeys(chain(*grids)))
    fits = fitter.fit([p for trial in trials for p in trial.problems], plan.tolerance, "Tuning")
    losses, held_out = {}, {}
    for grid in grids:
        for trial in (each for each in grid if each not in losses):
            held_out[trial] = _held_out_logits(corpus, trial, fits)
            losses[trial] = held_out_loss(corpus, held_out[trial], by_domain, plan.scales)
        best = min(grid, key=losses.__getitem__)
        for trial in {*grid} - {best}:  # With many rows and classes, the logits are large.
            held_out.pop(trial, None)
    chosen = [min(grid, key=losses.__getitem__) for grid in grids]
    settings = [trial.setting for trial in chosen]

    finals, reported = [], []
    for (technique, seed, whole, rows, domains), setting in zip(jobs, settings, strict=True):
        finals.append([_Trial(head, setting, (whole,), seed) for head in technique.heads])
        measures = ((technique, rows), (technique.heads[0], domains), (technique, domains))
        reported.append([_Trial(head, setting, folds, seed) for head, folds in measures])
    unmeasured = [trial for trial in chain(*reported) if for_card and trial not in held_out]
    trials = list(dict.fromkeys(chain(*finals, unmeasured)))
    # Each technique that is not convex has a compiled program of its own, so its fits go together.
    order = [trial.technique for trial in trials]
    trials.sort(key=lambda trial: (trial.technique.convex, order.index(trial.technique)))
    problems = [problem for trial in trials for problem in trial.problems]
    fits, fitted = fitter.fit(problems, plan.final_tolerance, "Training"), {}
    for trial in trials:
        if trial in unmeasured:
            held_out[trial] = _held_out_logits(corpus, trial, fits)
        else:
            fitted[trial] = next(fits)._replace(logits=np.zeros(0))

    unknown = np.broadcast_to(np.float32(np.nan), (len(corpus.labels), len(corpus.classes)))
    return [
        Tuned(
            job.technique,
            best.setting,
            by_domain,
            [fitted[trial] for trial in heads],
            [held_out.get(trial, unknown) for trial in measures],
            losses[best],
        )
        for job, best, heads, measures in zip(jobs, chosen, finals, reported, strict=True)
    ]


def held_out_loss(
    corpus: Corpus,
    logits: Float[np.ndarray, "rows classes"],
    by_domain: bool,
    scales: Sequence[float] = Tuning.scales,
) -> float:
    """The cross-entropy of the rows that have logits, under the best of the `scales`."""
    rows = ~np.isnan(logits[:, 0])
    weights = corpus.balancing_weights()[rows] if by_domain else 1
    scaled = (log_losses(scale * logits[rows], corpus.targets[rows]) for scale in scales)
    return float(min((weights * each).sum() for each in scaled))


def fit_on_all(fitter: Fitter, plan: Tuning, tuned: Tuned, seed: int) -> Tuned:
    """Fit the heads that were tuned on a sample of a large corpus again, on all of it."""
    whole = Split.whole(len(fitter.corpus.labels))
    problems = [Problem(head, tuned.setting, whole, seed) for head in tuned.technique.heads]
    fits = fitter.fit(problems, plan.final_tolerance, f"Training on all {len(whole.train):,} rows")
    return tuned._replace(fits=[fit._replace(logits=np.zeros(0)) for fit in fits])


def _held_out_logits(
    corpus: Corpus, trial: _Trial, fits: Iterator[LinearFit]
) -> Float[np.ndarray, "rows classes"]:
    """Take the trial's fits from `fits`. A row that no fold holds out gets NaN."""
    logits = np.full((len(corpus.labels), len(corpus.classes)), np.nan, np.float32)
    for fold in trial.folds:
        logits[fold.held_out] = next(fits).logits[fold.held_out]
    return logits
