"""The L1 solver beside scikit-learn's, on the paper's features.

    python -m experiments.benchmarks.solver --data=senti.parquet,cap.parquet

A corpus of more than two classes is one fit, beside `saga`, with packing and compilation
included. One of two classes is a grid of 5 penalties by 5 folds, compiled, beside `liblinear`.
`gap` is our objective less the peer's, at its worst; each solver runs at the loosest
tolerance that comes within 1e-4 of the optimum. Ours is compiled as `train` compiles it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from experiments import common, results
from experiments.benchmarks.timing import Cost, compared, time_call
from moda_jax.runtime.devices import SOLVER_OPTIONS
from moda_jax.solvers.logistic import fit_logistic
from moda_jax.sparse import SparseMatrix
from moda_jax.text.features import learn_featuriser
from moda_jax.text.tokens import tokenize
from moda_jax.training.linear.recipes import RECIPES

_WITHIN = 1e-4
_SINGLE_PENALTY, _FOLDS = 8e-5, 5


def peer_objectives(
    features: csr_array, labels: np.ndarray, l1: np.ndarray, train: np.ndarray, tolerance: float
) -> tuple[np.ndarray, Cost]:
    """The objectives that scikit-learn reaches, and the time of its fits alone."""
    objectives, seconds = [], 0.0
    for penalty, rows in zip(l1, train.T, strict=True):
        x, y = features[rows].astype(float), labels[rows]
        # liblinear penalises the intercept, less so the larger its scaling.
        solver = (
            {"solver": "liblinear", "intercept_scaling": 10}
            if labels.max() == 1
            else {"solver": "saga"}
        )
        model = LogisticRegression(
            C=1 / (penalty * len(y)),
            l1_ratio=1,
            tol=tolerance,
            max_iter=100_000,
            random_state=0,
            **solver,
        )
        seconds += time_call(partial(model.fit, x, y), repeats=1).seconds
        losses = -model.predict_log_proba(x)[np.arange(len(y)), y]
        objectives.append(losses.mean() + penalty * abs(model.coef_).sum())
    return np.array(objectives), Cost(seconds)


def loosest(
    run: Callable[[float], tuple[np.ndarray, Cost]], tolerances: np.ndarray, optimum: np.ndarray
) -> tuple[np.ndarray, Cost]:
    for tolerance in tolerances:
        objectives, cost = run(float(tolerance))
        if (objectives - optimum).max() <= _WITHIN:
            break
    return objectives, cost


def measure(corpus: pd.DataFrame) -> dict[str, object]:
    paper = RECIPES["paper"]
    _, features = learn_featuriser(
        tokenize(pa.array(corpus["text"].tolist()), "paper"), paper.rules
    )
    labels, classes = pd.factorize(corpus["label"])
    is_grid = len(classes) == 2
    l1, train = np.array([_SINGLE_PENALTY]), np.ones((len(labels), 1), bool)
    if is_grid:
        folds = np.random.default_rng(common.SEED.value).permutation(len(labels)) % _FOLDS
        l1 = np.repeat([setting.l1 for setting in paper.tuning.settings], _FOLDS)
        train = folds[:, None] != np.tile(np.arange(_FOLDS), len(paper.tuning.settings))

    def ours(tolerance: float) -> tuple[np.ndarray, Cost]:
        @partial(jax.jit, compiler_options=SOLVER_OPTIONS)
        def objectives(*inputs: Any) -> jax.Array:
            matrix, labels, l1, train = inputs
            options = {"l1": l1, "row_weights": train, "tolerance": tolerance}
            return fit_logistic(matrix, labels, len(classes), **options).objective

        def fit() -> np.ndarray:
            if not is_grid:
                jax.clear_caches()
            return np.asarray(objectives(SparseMatrix.from_scipy(features), labels, l1, train))

        return fit(), time_call(fit)

    optimum, _ = ours(1e-9)
    our_objectives, our_cost = loosest(ours, 10 ** -np.arange(4, 9, 0.5), optimum)
    theirs = partial(peer_objectives, features, labels, l1, train)
    their_objectives, their_cost = loosest(theirs, 10 ** -np.arange(1, 7, 0.5), optimum)
    work = "5 x 5 grid, liblinear" if is_grid else "one fit, saga"
    return compared(work, our_cost, their_cost) | {
        "gap_in_1e-4": (our_objectives - their_objectives).max() / _WITHIN
    }


def main() -> None:
    rows = pd.DataFrame({"corpus": name, **measure(corpus)} for name, corpus in common.corpora())
    results.report(rows, rows.drop(columns="megabytes").set_index(["corpus", "work"]))


if __name__ == "__main__":
    common.launch(main, domain_rows=300, repeats=1)
