"""The linear Base grid of Table 2, beside scikit-learn looping on all cores.

    python -m experiments.benchmarks.sweep --data=cap.parquet,arxiv.parquet

The grid is every held-out domain by 5 penalties by 5 folds. Moda's time also includes the features,
compiling, and each domain's final fit. The peer would take hours, so it fits `--peer_fits` cells
of the strongest penalty, which are its quickest, and its time is scaled to the grid. Its tolerance
is ten times looser than its default. On a GPU, compare with a run under `JAX_PLATFORMS=cpu`.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from absl import flags
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression

import moda_jax
from experiments import common, results
from experiments.benchmarks.timing import Cost, compared, time_call
from moda_jax.text.features import learn_featuriser
from moda_jax.text.tokens import tokenize
from moda_jax.training.corpus import FOLDS
from moda_jax.training.linear.recipes import RECIPES

PEER_FITS = flags.DEFINE_integer("peer_fits", 2, "Cells that scikit-learn fits.")


def peer_fit(source: pd.DataFrame, l1: float) -> float:
    """The seconds of one fold's fit, while the other cores are busy with theirs."""
    tokens = tokenize(pa.array(source["text"].tolist()), "paper")
    features = learn_featuriser(tokens, RECIPES["paper"].rules)[1]
    rows = np.random.default_rng(0).permutation(len(source)) % FOLDS > 0
    solver = "liblinear" if source["label"].nunique() == 2 else "saga"
    model = LogisticRegression(
        C=1 / (l1 * rows.sum()), l1_ratio=1, solver=solver, tol=1e-3, max_iter=10_000
    )
    return time_call(partial(model.fit, features[rows], source["label"][rows]), 1).seconds


def measure(corpus: pd.DataFrame) -> dict[str, object]:
    ours = time_call(
        lambda: list(moda_jax.sweep(corpus, [("intercept", False)], recipe="paper")), 1
    )
    domains, settings = corpus["domain"].unique(), RECIPES["paper"].tuning.settings
    cells = (
        (corpus[corpus["domain"] != domains[n % len(domains)]], settings[-1].l1)
        for n in range(PEER_FITS.value)
    )
    seconds = Parallel(-1, "threading")(delayed(peer_fit)(*cell) for cell in cells)
    fits = len(domains) * len(settings) * FOLDS
    return compared(f"{fits} fits", ours, Cost(np.mean(seconds) * fits / pa.cpu_count()))


def main() -> None:
    rows = pd.DataFrame({"corpus": name, **measure(corpus)} for name, corpus in common.corpora())
    results.report(rows, rows.drop(columns="megabytes").set_index(["corpus", "work"]))


if __name__ == "__main__":
    common.launch(main, domain_rows=60)
