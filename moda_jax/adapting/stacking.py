"""Stacking (Wolpert 1992): a ridge fit for each block of features, and weights for them all.

The terms that are weighed are those fits, the scores of models that have the variable's classes,
and how near a text is to each class's name. Each fold's weights are learned from leave-one-out
predictions of the other folds' rows, so no row's label shapes its own prediction. As in the refit,
the adapter is the mean of the folds' models.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from moda_jax.adapting.cross_fitting import Folds
from moda_jax.adapting.embeddings import embedded
from moda_jax.adapting.method import Contribution, Fitted, Method, Task
from moda_jax.instruments.base import Block, Matrix, parts_of
from moda_jax.instruments.storing import spans_of
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float, Int
from moda_jax.stats.ridge import Axes, Ridge
from moda_jax.stats.weighing import Weighing, weigh
from moda_jax.study.names import label_key
from moda_jax.study.variable import Variable

_FOLDS = 10
# The judges are the rows that the weights are learned on. So many settle a handful of weights.
_MOST_JUDGES = 2000
# These were set with `experiments.concepts`. First, each kind of block's ridges.
_PENALTIES = {"terms": (4.0,), "dense": (2.0,), "embedding": (0.6, 4.0), "scores": (1.0,)}
# For each kind of term: the weight that all such terms start with, and the precision of each.
_PRIORS = {"model": (1.0, 2.0), "ridge": (1.0, 0.5), "names": (0.3, 2.0)}
_BIAS_PRECISION, _ROUNDING = 1.0, 1e-4

# From each fold's weight of a term, its part of the adapter's weights, and of its bias.
LinearForm = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class _Term(NamedTuple):
    """Logits to weigh. `block` is `None` for the instrument's own scores."""

    kind: str
    block: int | None
    left_out: Float[np.ndarray, "#folds judges classes"]
    out_of_fold: Float[np.ndarray, "rows classes"]
    linear_form: LinearForm


def fit_stack(task: Task) -> Fitted:
    examples, folds, blocks = task.examples, Folds(task, _FOLDS), task.instrument.blocks
    outcomes = task.variable.outcomes(examples.labels)
    judges = np.flatnonzero(examples.representative)
    judges = judges[:: -(-len(judges) // _MOST_JUDGES)]
    training = np.stack([folds.without(fold) for fold in range(_FOLDS)])
    counts = (training * examples.table_weights) @ outcomes + 0.5
    terms = list(_terms(task, folds, judges, outcomes, training))

    left_out = np.stack(
        [np.broadcast_to(t.left_out, (_FOLDS, *outcomes[judges].shape)) for t in terms], 1
    )
    left_out = np.ascontiguousarray(left_out.mT)
    out_of_fold = np.stack([term.out_of_fold for term in terms], 1)
    row_weights = (training * examples.weights)[:, judges] / _dispersions(outcomes, training)
    bias = np.log(counts if task.prior is None else np.broadcast_to(task.prior, counts.shape))

    def weighed(used: list[int]) -> tuple[Weighing, Float[np.ndarray, "rows classes"]]:
        kinds = [terms[number].kind for number in used]
        means = np.array([_PRIORS[kind][0] / kinds.count(kind) for kind in kinds])
        means[np.array(kinds) == "ridge"] /= 1 + ("model" in kinds)
        precisions = [*(_PRIORS[kind][1] for kind in kinds), *[_BIAS_PRECISION] * bias.shape[1]]
        prior = Weighing(np.tile(means, (_FOLDS, 1)), bias)
        found = weigh(
            left_out[:, used], outcomes[judges].T, row_weights, prior, np.array(precisions)
        )
        logits = np.einsum("nt,ntk->nk", found.weights[folds.of_row], out_of_fold[:, used])
        return found, logits + found.bias[folds.of_row]

    weighing, logits = weighed([*range(len(terms))])
    members = ["" if term.block is None else blocks[term.block].member for term in terms]
    by_others = np.einsum("ft,ftkn->fnk", weighing.weights, left_out) + weighing.bias[:, None]
    flipped = [folds.share_flipped(logits[judges], each, judges) for each in by_others]
    return Fitted(
        task.instrument,
        _adapter(task, terms, weighing),
        logits.astype(np.float32),
        sum(flipped) / (_FOLDS - 1),
        contributions=_contributions(members, lambda used: weighed(used)[1]),
    )


STACK = Method(fit_stack, weighs_features=True, fewest_labels=_FOLDS)


def _terms(
    task: Task,
    folds: Folds,
    judges: Int[np.ndarray, " judges"],
    outcomes: np.ndarray,
    training: np.ndarray,
) -> Iterator[_Term]:
    examples, instrument, variable = task.examples, task.instrument, task.variable
    blocks = instrument.blocks
    gains = _gains(training @ outcomes)

    def fixed(
        kind: str, block: int | None, inputs: np.ndarray, matrix: np.ndarray, spread: float | None
    ) -> _Term:
        """The term `inputs @ matrix`, centred as in DSNorm, and scaled to any given `spread`."""
        mean = np.average(inputs, 0, examples.table_weights)
        logits = (inputs - mean) @ matrix
        rounding = _ROUNDING * float(logits.std())
        logits -= logits.mean(1, keepdims=True)
        # Classes may differ by rounding alone, as when an encoder knows none of their names.
        factor, own = 1.0, float(logits.std())
        if spread is not None:
            factor = spread / own if own > rounding else 0.0
        return _Term(
            kind,
            block,
            factor * logits[None, judges],
            factor * logits,
            lambda w: (factor * w.sum() * matrix, -factor * w.sum() * (mean @ matrix)),
        )

    def learned(block: int, features: Matrix, penalty: float) -> _Term:
        if block not in task.shared:
            task.shared[block] = Axes.of(features, task.smoothings.get(block))
        if (block, penalty) not in task.shared:
            task.shared[block, penalty] = Ridge(task.shared[block], penalty, folds.of_row, judges)
        ridge: Ridge = task.shared[block, penalty]
        fits = ridge.fit(outcomes)
        return _Term(
            "ridge",
            block,
            gains[:, None] * fits.left_out,
            gains[folds.of_row] * fits.out_of_fold,
            lambda weights: ridge.linear_form(fits, weights[:, None] * gains),
        )

    if instrument.has_scores and not any(block.kind == "scores" for block in blocks):
        yield fixed("model", None, examples.scores[:, -1], np.eye(outcomes.shape[1]), None)
    for number, part in enumerate(parts_of(examples.features, blocks)):
        block = blocks[number]
        yield from (learned(number, part, penalty) for penalty in _PENALTIES[block.kind])
        if (matrix := _same_classes(block, variable, task.is_alone)) is not None:
            # Scores that do not say which frequencies they contain may be on any scale.
            yield fixed(
                "model", number, np.asarray(part), matrix, None if block.source.anchor else 1.0
            )
        if block.kind == "embedding" and (meanings := variable.meanings()):
            names = embedded(block, pa.array(meanings))
            names = np.where([[bool(each)] for each in meanings], names, part.mean(0))
            yield fixed("names", number, np.asarray(part), (names - names.mean(0)).T, 1.0)


def _same_classes(
    block: Block, variable: Variable, is_alone: bool
) -> Float[np.ndarray, "scores classes"] | None:
    """Which of a model's scores stands for which of the variable's classes, if two or more do."""
    for own, span in zip(block.variables, spans_of(block.variables), strict=True):
        is_namesake = label_key(own.name) == label_key(variable.name)
        if is_namesake or (is_alone and len(block.variables) == 1):
            matrix = np.zeros((block.width, len(variable.classes)))
            matrix[span] = np.equal.outer(own.keys, variable.keys)
            if matrix.sum() > 1:
                matrix[:, matrix.any(0)] -= matrix.sum(1, keepdims=True) / matrix.sum()
                return matrix
    return None


def _gains(counts: Float[np.ndarray, "folds classes"]) -> Float[np.ndarray, "folds classes"]:
    """What turns a change in a class's probability into roughly one in its logit.

    With two classes that is the slope of the logit. With more, the slope is `1 / share`, and its
    geometric mean with the typical class's keeps rare classes from being guessed too often.
    """
    shares = (counts + 2) / (counts + 2).sum(1, keepdims=True)
    if shares.shape[1] == 2:
        return 0.5 / (shares * shares[:, ::-1])
    return (shares * np.square(shares).sum(1, keepdims=True)) ** -0.5


def _dispersions(outcomes: np.ndarray, training: np.ndarray) -> Float[np.ndarray, "folds 1"]:
    """The outcomes' variance over that of classes with the same means. Ratings have far less."""
    counts = training.sum(1, keepdims=True)
    squared_means = np.square(training @ outcomes / counts).sum(1, keepdims=True)
    squares = training @ np.square(outcomes).sum(1, keepdims=True) / counts
    return (squares - squared_means + 1e-6) / (1 - squared_means + 1e-6)


def _adapter(task: Task, terms: list[_Term], weighing: Weighing) -> Adapter:
    blocks, classes = task.instrument.blocks, weighing.bias.shape[1]
    scale, bias = np.zeros(task.instrument.shape[1]), weighing.bias.mean(0)
    weights = [np.zeros((block.width, classes), np.float32) for block in blocks]
    for term, of_folds in zip(terms, weighing.weights.T / _FOLDS, strict=True):
        own, shift = term.linear_form(of_folds)
        bias = bias + shift
        if term.block is None:
            scale[-1] = own[0, 0]
        else:
            weights[term.block] += own
    return Adapter(scale.astype(np.float32), bias.astype(np.float32), np.vstack(weights))


def _contributions(
    members: list[str], logits_of: Callable[[list[int]], np.ndarray]
) -> dict[str, Contribution] | None:
    """`members` names each term's, and `logits_of` weighs only some of the terms."""
    if not any(members):
        return None
    found: dict[tuple[int, ...], np.ndarray] = {}

    def logits(name: str, is_kept: bool) -> np.ndarray | None:
        used = tuple(n for n, member in enumerate(members) if (member == name) == is_kept)
        if used and used not in found:
            found[used] = logits_of([*used])
        return found.get(used)

    return {
        name: Contribution(logits(name, True), logits(name, False))
        for name in dict.fromkeys(members)
    }
