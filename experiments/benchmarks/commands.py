"""`train`, `predict` and `adapt` beside the scikit-learn script, as processes and in Python.

    python -m experiments.benchmarks.commands --data=senti.parquet,arxiv.parquet

A "first run" has no compiled programs in its cache. `adapt`'s peer is our own `predict` on
the same rows. The large table is the corpus, shuffled and repeated.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from absl import flags

import moda_jax
from experiments import common, results
from experiments.benchmarks import peer
from experiments.benchmarks.timing import Cost, compared, time_call, time_module

MEGABYTES = flags.DEFINE_float("megabytes", 200, "Text in the large table for predict.")

_SMALL_ROWS, _ADAPT_ROWS, _LABELS = 100, 10_000, 250


def measure(corpus: pd.DataFrame, folder: Path) -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(common.SEED.value)
    bundle, model, out = folder / "bundle", folder / "peer.joblib", folder / "out.csv"

    def saved(name: str, table: pd.DataFrame) -> Path:
        moda_jax.save(table, folder / f"{name}.csv")
        return folder / f"{name}.csv"

    def moda(*arguments: str, cached: bool = True) -> Cost:
        cache = {"MODA_CACHE": str(folder), "JAX_ENABLE_COMPILATION_CACHE": str(cached)}
        return time_module("moda_jax", *arguments, **cache)

    source = saved("source", corpus)
    theirs = time_module(peer.__name__, "train", source, model)
    yield compared(
        "train, first run",
        moda("train", f"--data={source}", f"--out={bundle}", cached=False),
        theirs,
    )
    yield compared(
        "train in Python",
        *(time_call(lambda fit=fit: fit(corpus)) for fit in (moda_jax.train, peer.fit)),
    )

    copies = MEGABYTES.value * 1e6 / corpus["text"].str.encode("utf-8").str.len().sum()
    tables = {
        f"{_SMALL_ROWS} rows": corpus.sample(_SMALL_ROWS, replace=True, random_state=rng),
        f"{MEGABYTES.value:g} MB": corpus.iloc[
            np.resize(rng.permutation(len(corpus)), round(copies * len(corpus)))
        ],
    }
    for name, table in tables.items():
        data = saved("rows", table)
        ours = moda("predict", f"--bundle={bundle}", f"--data={data}", f"--out={out}")
        repeats = 1 if len(table) > _SMALL_ROWS else None
        yield compared(
            f"predict, {name}",
            ours,
            time_module(
                peer.__name__, "predict", model, data, folder / "peer.csv", repeats=repeats
            ),
        )

    target = corpus.sample(min(_ADAPT_ROWS, len(corpus)), random_state=rng).reset_index(drop=True)
    target["text"] += " again"  # A model is not adapted to its own training texts.
    target["label"] = common.draw_labels(target, _LABELS, rng)
    inputs = (f"--bundle={bundle}", f"--data={saved('target', target)}")
    predict = moda("predict", *inputs, f"--out={out}")
    for name, cached in (("adapt, first run", False), ("adapt", True)):
        yield compared(
            f"{name}, beside predict",
            moda("adapt", *inputs, f"--out={folder / 'adapted'}", cached=cached),
            predict,
        )

    loaded, pipeline = moda_jax.load(bundle), joblib.load(model)
    predict = time_call(lambda: moda_jax.predict(loaded, target))
    yield compared(
        f"predict in Python, {len(target):,} rows",
        predict,
        time_call(lambda: peer.apply(pipeline, target)),
    )
    yield compared(
        "adapt in Python, beside predict",
        time_call(lambda: moda_jax.adapt(loaded, target)),
        predict,
    )


def main() -> None:
    rows = []
    for name, corpus in common.corpora():
        with tempfile.TemporaryDirectory() as folder:
            rows += [{"corpus": name, **row} for row in measure(corpus, Path(folder))]
    results.report(pd.DataFrame(rows), pd.DataFrame(rows).set_index(["corpus", "work"]))


if __name__ == "__main__":
    common.launch(main, repeats=1, megabytes=0.1)
