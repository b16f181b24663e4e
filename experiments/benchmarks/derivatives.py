"""Each hand-written derivative beside JAX's own, in the work that it is for.

    python -m experiments.benchmarks.derivatives

Inputs are random, and compiling is left out.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import jax
import numpy as np
import pandas as pd
from absl import flags
from scipy.sparse import random_array

from experiments import common, results
from experiments.benchmarks.timing import Cost, compared, time_call
from moda_jax import sparse
from moda_jax.models import bilstm, layers
from moda_jax.models.transformer import TextEncoder, TransformerConfig
from moda_jax.runtime.devices import COMPILER_OPTIONS, SOLVER_OPTIONS, precision
from moda_jax.solvers import losses
from moda_jax.solvers.logistic import fit_logistic

ROWS = flags.DEFINE_integer("rows", 20_000, "Rows of the linear fit. Networks get a thousandth.")
LAYERS = flags.DEFINE_integer("layers", 6, "Of the transformer, which has MiniLM's width.")


def linear_fit(classes: int) -> Callable[[], object]:
    rows, labels = ROWS.value, np.arange(ROWS.value) % classes
    matrix = sparse.SparseMatrix.from_scipy(random_array((rows, 5000), density=0.004, rng=0))
    penalties = np.full(-(-16 // (classes if classes > 2 else 1)), 1e-4)
    fit = partial(fit_logistic, num_classes=classes, l2=penalties, tolerance=-1, max_steps=30)
    return partial(jax.jit(fit, compiler_options=SOLVER_OPTIONS), *jax.device_put((matrix, labels)))


def gradient(module: Any, *inputs: np.ndarray) -> Callable[[], object]:
    def loss(variables: Any, *inputs: jax.Array) -> jax.Array:
        return (jax.tree.leaves(module.apply(variables, *inputs))[0] ** 2).mean()

    variables = jax.jit(module.init)(jax.random.key(0), *inputs)
    return partial(jax.jit(jax.grad(loss), compiler_options=COMPILER_OPTIONS), variables, *inputs)


def measure() -> Iterator[dict[str, object]]:
    ones = np.ones((max(ROWS.value // 1000, 1), 48), int)
    vectors = np.random.default_rng(0).normal(size=(*ones.shape, 300))
    config = TransformerConfig(100, 384, LAYERS.value, 12, 1536, 64)
    lstm = bilstm.BiLSTM(precision=precision(), reverse_only=True)
    # The work, and where JAX's own rule can be put in place of ours.
    cases = {
        "sparse product": (partial(linear_fit, 2), sparse, "_product", sparse.gathered_sums),
        "cross-entropy": (partial(linear_fit, 2), losses, "_row_losses", losses.plain_row_losses),
        "bfloat16 product": (
            partial(gradient, TextEncoder(config, "bfloat16"), ones, ones),
            *(layers, "_rounded_product", layers.rounded_einsum),
        ),
        "LSTM": (
            partial(gradient, lstm, vectors, 0 * ones),
            *(bilstm, "_unroll_in_reverse_only", bilstm._unroll),
        ),
    }
    for name, (work, *replacement) in cases.items():
        ours, plain = (
            timed(work, each) for each in (nullcontext(), mock.patch.object(*replacement))
        )
        yield compared(name, ours, plain)


def timed(work: Callable[[], Callable[[], object]], setting: Any) -> Cost:
    jax.clear_caches()
    with setting:
        call = work()
        jax.block_until_ready(call())
        return time_call(lambda: jax.block_until_ready(call()))


def main() -> None:
    rows = pd.DataFrame(measure())
    results.report(rows, rows.drop(columns="megabytes").set_index("work"))


if __name__ == "__main__":
    common.launch(main, needs=(), rows=200, layers=1, repeats=1)
