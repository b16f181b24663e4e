"""Tables 7 to 10: the words that weigh most for each class, with DSNorm and DSBias on all domains.

python -m experiments.paper1.top_words --data=senti.parquet,cap.parquet --out=results
"""

from functools import partial
from typing import Any

import pandas as pd
from absl import flags

import moda_jax
from experiments import common, results
from experiments.paper1 import protocol

TOP = flags.DEFINE_integer("top", 20, "Words for each class.")


def measure(corpus: pd.DataFrame) -> pd.DataFrame:
    bundle = moda_jax.train(
        corpus[~corpus["test"]], seed=common.SEED.value, **common.training("paper")
    )
    # Before it is adapted, a bundle exports its Base head.
    prior = dict(zip(bundle.classes, bundle.instrument.anchor.frequencies, strict=True))
    adapted = moda_jax.adapt(bundle, corpus["text"], prior=prior).bundle
    weights = moda_jax.export(adapted).melt("word", var_name="class", value_name="weight")
    strongest = weights[weights["weight"] > 0].sort_values(
        ["class", "weight"], ascending=[True, False]
    )
    return strongest.groupby("class").head(TOP.value)


def draw(figure: Any, rows: pd.DataFrame) -> None:
    groups = rows.groupby(["corpus", "class"], sort=False)
    all_axes = results.panels(figure, len(groups), 0.8 + 0.18 * TOP.value)
    for axes, (name, words) in zip(all_axes, groups, strict=True):
        axes.barh(words["word"][::-1], words["weight"][::-1])
        axes.set_title(": ".join(name))


def main() -> None:
    rows = pd.concat(
        measure(corpus).assign(corpus=name) for name, corpus in protocol.split_corpora()
    )
    table = rows.groupby(["corpus", "class"], sort=False).agg(words=("word", ", ".join))
    results.report(rows, table, partial(draw, rows=rows))


if __name__ == "__main__":
    common.launch(main, **protocol.QUICK)
