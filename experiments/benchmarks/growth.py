"""What ten times the classes, the variables or the labels costs.

    python -m experiments.benchmarks.growth --data=senti.parquet

Each verb runs as a command, and as a function that has been called before, and so compiles nothing.
`adapt` takes a linear bundle, and `adapt alone` learns from the labels, on words.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from absl import flags

import moda_jax
from experiments import common, results
from experiments.benchmarks import inputs
from experiments.benchmarks.timing import as_flags, time_call, time_module

_SMALLER = {"classes": 5, "variables": 5, "labels": 250}

ROWS = flags.DEFINE_integer("rows", 5000, "Rows of each table.")
AXES = flags.DEFINE_list("axes", list(_SMALLER), "What to multiply by ten.")


def works(
    corpus: pd.DataFrame, folder: Path, classes: int = 2, variables: int = 1, labels: int = 500
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each work and its arguments. It writes what the next one reads."""
    source, table = (
        pa.concat_tables(inputs.batches(corpus, "classes", ROWS.value, count, seed, classes))
        for seed, count in ((1, ROWS.value), (0, labels))
    )
    table, data, bundle = table.to_pandas(), folder / "rows.csv", folder / "bundle"
    words = table["text"].str.lower().str.split()
    # Further variables say whether a text holds one of the commonest words.
    further = words.explode().value_counts().index[: variables - 1]
    for number, word in enumerate(further):
        has_word = words.map(lambda own, word=word: "yes" if word in own else "no")
        table[f"v{number}"] = has_word.where(table["label"] != "")
    moda_jax.save(table, data)
    given = {"data": data, "assume_random": True}
    if variables == 1:
        moda_jax.save(source.to_pandas(), folder / "source.csv")
        yield "train", {"data": folder / "source.csv"}
        moda_jax.save(moda_jax.train(source), bundle)
        yield "adapt", given | {"bundle": bundle}
    columns = ",".join(["label", *(f"v{number}" for number in range(len(further)))])
    yield "adapt alone", (given := given | {"base": "none", "label_column": columns})
    moda_jax.save(moda_jax.adapt(**given), result := folder / "result")
    yield "estimate", {"result": result, "by": "side"}
    yield "predict", {"bundle": result / "bundle", "data": data}


def measure(corpus: pd.DataFrame, axis: str, size: int) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        for work, given in works(corpus, Path(folder), **{axis: size}):
            if work == "train" and axis != "classes":
                continue
            verb, out = work.split()[0], Path(folder, work + ".csv" * (work == "predict"))
            command = time_module("moda_jax", verb, *as_flags(given), f"--out={out}", repeats=1)
            (call := partial(getattr(moda_jax, verb), **given))()
            seconds = {"command": command.seconds, "function": time_call(call, repeats=1).seconds}
            yield {"axis": axis, "work": work, "size": size, **seconds}


def main() -> None:
    corpus = pd.concat(corpus for _, corpus in common.corpora())
    sizes = [(axis, factor * _SMALLER[axis]) for axis in AXES.value for factor in (1, 10)]
    rows = pd.DataFrame(row for axis, size in sizes for row in measure(corpus, axis, size))
    times = rows[["command", "function"]]
    growth = times / times.groupby([rows["axis"], rows["work"]]).shift()
    rows = rows.join(growth.add_suffix("_growth"))
    results.report(rows, rows.set_index(["axis", "work", "size"]).sort_index())


if __name__ == "__main__":
    common.launch(main, rows=600, axes="variables")
