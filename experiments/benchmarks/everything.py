"""Every command and its Python function, for every kind of model, input and size.

    python -m experiments.benchmarks.everything --data=senti.parquet --vectors=glove.bin

The sizes are 100 rows, a usual table, and ten times that. A usual table has 10,000 rows for a
linear model, 2,000 for word vectors and 100 for a transformer (MiniLM, unless `--base` is given).
Networks train for one epoch. Commands are whole processes, with their peak memory. `growth` is the
time of the last size over that of the one before. `--peers` then runs the other benchmarks.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from absl import flags

import moda_jax
from experiments import common, results
from experiments.benchmarks import inputs
from experiments.benchmarks.timing import time_call, time_module
from moda_jax.io.tables.writing import write_table

_USUAL_ROWS = {
    "linear": 10_000,
    "average": 2000,
    "cnn": 2000,
    "bilstm": 2000,
    "frozen": 100,
    "encoder": 100,
}
_OUTPUTS = {
    "train": "trained",
    "sample": "sample.csv",
    "adapt": "adapted",
    "predict": "scores.csv",
    "evaluate": None,
    "export": "exported",
    "embed": "vectors.bin",
    "shift": "shift",
}
_LABELS, _MOST_PRODUCER_ROWS = 250, 10_000

MODELS = flags.DEFINE_list("models", list(_USUAL_ROWS), "Kinds of model.")
INPUTS = flags.DEFINE_list("inputs", list(inputs.KINDS), "Kinds of input.")
COMMANDS = flags.DEFINE_list("commands", list(_OUTPUTS), "Commands.")
SIZES = flags.DEFINE_list("sizes", None, "Numbers of rows, in place of the three usual ones.")
PYTHON = flags.DEFINE_bool("python", True, "Time the Python functions too.")
PEERS = flags.DEFINE_list(
    "peers", ["commands", "solver", "sweep", "encoder", "word_networks", "kcca"], "Benchmarks."
)


def training(model: str, vectors: str) -> dict[str, Any]:
    options: dict[str, Any] = {"model": model}
    if model in ("frozen", "encoder"):
        options["base"] = (common.BASE.value or ["sentence-transformers/all-MiniLM-L6-v2"])[0]
    elif model != "linear":
        options["vectors"] = vectors
    return options | ({"epochs": 1} if model in ("encoder", "cnn", "bilstm") else {})


def arguments(command: str, model: str, vectors: str, folder: Path) -> dict[str, Any] | None:
    """`None` where the command has nothing to do with this model."""
    data, bundle = {"data": folder / "rows.csv"}, {"bundle": folder / "bundle"}
    on_words = data | {"vectors": vectors}
    exported = {"linear": "lexicon", "frozen": "transformers", "encoder": "transformers"}
    return {
        "train": data | training(model, vectors),
        "sample": data if model == "linear" else None,
        "export": bundle | {"format": exported[model]} if model in exported else None,
        "embed": on_words if model == "average" else None,
        "shift": on_words | {"by": "side"} if model == "average" else None,
    }.get(command, bundle | data)


def measure(corpus: pd.DataFrame, model: str, kind: str, folder: Path) -> Iterator[dict[str, Any]]:
    def write(rows: int, labelled: int, seed: int = 0) -> None:
        write_table(folder / "rows.csv", inputs.batches(corpus, kind, rows, labelled, seed))

    usual = _USUAL_ROWS[model]
    sizes = sorted({*map(int, SIZES.value or (100, usual, 10 * usual))})
    vectors = inputs.vectors_for(kind, common.VECTORS.value, folder)
    write(min(max(sizes[-1], 1000), max(usual, 1000)), _MOST_PRODUCER_ROWS, seed=1)
    if {*COMMANDS.value} - {"train", "sample", "embed", "shift"}:
        bundle = moda_jax.train(folder / "rows.csv", **training(model, vectors))
        moda_jax.save(bundle, folder / "bundle")

    for command, rows in product(COMMANDS.value, sizes):
        given = arguments(command, model, vectors, folder)
        if given is None or (command == "export" and rows != sizes[0]):
            continue
        write(rows, _LABELS if command == "adapt" else rows)
        words = [f"--{name}={value}" for name, value in given.items()]
        if out := _OUTPUTS[command]:
            words.append(f"--out={folder / out}" + ".csv" * (given.get("format") == "lexicon"))
        try:
            cost = time_module("moda_jax", command, *words)
        except RuntimeError as error:
            if "\nmoda: " not in f"\n{error}":
                raise
            print(f"{command} refuses {rows} rows of {kind}: {error}", file=sys.stderr)
            continue
        row = {"model": model, "input": kind, "command": command, "rows": rows, **cost._asdict()}
        if PYTHON.value:
            row["python_seconds"] = time_call(partial(call_afresh, command, given)).seconds
        print(row, file=sys.stderr)
        yield row


def call_afresh(command: str, given: dict[str, Any]) -> object:
    """A pretrained model that this process has loaded would remember the texts."""
    if "moda_jax.instruments.encoder.model" in sys.modules:
        sys.modules["moda_jax.instruments.encoder.model"].load_once.cache_clear()
    return getattr(moda_jax, command)(**given)


def main() -> None:
    corpus, found = pd.concat(corpus for _, corpus in common.corpora()), []
    for model, kind in product(MODELS.value, INPUTS.value):
        with tempfile.TemporaryDirectory() as folder:
            found += measure(corpus, model, kind, Path(folder))
    rows, keys = pd.DataFrame(found), ["model", "input", "command"]
    rows["growth"] = rows["seconds"] / rows.groupby(keys)["seconds"].shift()
    results.report(rows, rows.set_index([*keys, "rows"]))

    shared = [f"--data={','.join(common.DATA.value)}", f"--vectors={common.VECTORS.value}"]
    shared += [f"--out={common.OUT.value}"] * bool(common.OUT.value)
    for name in PEERS.value:
        subprocess.run(
            [sys.executable, "-m", f"experiments.benchmarks.{name}", *shared], check=True
        )


if __name__ == "__main__":
    flags.FLAGS.set_default("repeats", 1)
    quick = {"models": "linear", "inputs": "script", "sizes": "100", "peers": ""}
    common.launch(main, needs=("data", "vectors"), commands="sample,predict", **quick)
