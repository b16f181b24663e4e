"""Every command and its Python function, for every kind of model and input.

    python -m experiments.benchmarks.everything --data=senti.parquet --vectors=glove.bin

Usual texts get every command at two sizes, and `growth` is the time of the larger over that of the
smaller. Awkward inputs get `train`, `adapt` and `predict` at the smaller size. The model `words`
learns from the labels alone, and `base` does so with an encoder. Transformers are MiniLM, unless
`--base` is given, and networks train for one epoch. Commands are whole processes, with their peak
memory. `experiments.benchmarks.growth` varies the classes, the variables and the labels.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from absl import flags

import moda_jax
from experiments import common, results
from experiments.benchmarks import inputs
from experiments.benchmarks.timing import as_flags, remember_no_texts, time_call, time_module
from moda_jax.io.tables.writing import write_table


class Work(NamedTuple):
    """A verb, the models that it is timed with, and its `--out`. Some are only functions."""

    verb: str
    models: tuple[str, ...]
    out: str | None = None
    is_command: bool = True


_ROWS = {"linear": 5000, "words": 5000, "average": 500, "cnn": 500, "bilstm": 300}
_ROWS |= {"frozen": 50, "encoder": 30, "base": 50}
_TRAINED = tuple(model for model in _ROWS if model not in ("words", "base"))
_WORKS = {
    "train": Work("train", _TRAINED, "trained"),
    "sweep": Work("sweep", ("linear",), is_command=False),
    "sample": Work("sample", ("linear",), "sample.csv"),
    "sample --targeted": Work("sample", ("linear", "base"), "round.csv"),
    # The command serves until it is stopped. `experiments.benchmarks.page` times it in a browser.
    "label": Work("label", ("linear",), is_command=False),
    "adapt": Work("adapt", tuple(_ROWS), "adapted"),
    "adapt --encoder_rows": Work("adapt", ("base",), "adapted"),
    "estimate --formula": Work("estimate", ("words",), "regression"),
    "estimate --time": Work("estimate", ("words",), "trend"),
    "predict": Work("predict", _TRAINED, "scores.csv"),
    "evaluate": Work("evaluate", ("linear", "cnn", "frozen")),
    "export": Work("export", ("linear", "frozen"), "exported"),
    "embed": Work("embed", ("average",), "vectors.bin"),
    "shift": Work("shift", ("average",), "shift"),
    "load_encoder": Work("load_encoder", ("frozen",), is_command=False),
    "demo": Work("demo", ("linear",), "demo"),
}
_FOR_AWKWARD_INPUTS = ("train", "adapt", "predict")
_WITHOUT_A_TABLE = ("export", "load_encoder", "demo")
_LABELS, _FEWEST_TO_TRAIN_A_BUNDLE = 250, 150

MODELS = flags.DEFINE_list("models", list(_ROWS), "Kinds of model.")
INPUTS = flags.DEFINE_list("inputs", list(inputs.KINDS), "Kinds of input.")
COMMANDS = flags.DEFINE_list("commands", list(_WORKS), "Commands.")
SIZES = flags.DEFINE_list("sizes", None, "Numbers of rows, in place of each model's own two.")


def base() -> str:
    return (common.BASE.value or ["sentence-transformers/all-MiniLM-L6-v2"])[0]


def training(model: str, vectors: str) -> dict[str, Any]:
    options: dict[str, Any] = {"model": model}
    if model in ("frozen", "encoder"):
        options["base"] = base()
    elif model != "linear":
        options["vectors"] = vectors
    return options | ({"epochs": 1} if model in ("encoder", "cnn", "bilstm") else {})


def arguments(name: str, model: str, table: pd.DataFrame, vectors: str, folder: Path) -> Any:
    """Write what the work reads, and give its flags. `table` has all its labels."""
    verb, data = _WORKS[name].verb, {"data": folder / "rows.csv"}
    given = {"base": "none" if model == "words" else base()}
    given = {"bundle": folder / "bundle"} if model in _TRAINED else given
    sheet = moda_jax.sample(table, min(_LABELS, len(table) // 2)).rows
    sheet["label"] = table["label"].to_numpy()[sheet["row_id"] - 1]
    for path, rows in ((data["data"], table), (labels := folder / "labels.csv", sheet)):
        path.unlink(missing_ok=True)
        write_table(path, [pa.Table.from_pandas(rows)])
    if verb == "estimate":
        moda_jax.save(moda_jax.adapt(**data, **given, labels=labels), folder / "result")
    result = {"result": folder / "result"}
    return {
        "train": data | training(model, vectors),
        "sweep": data | {"recipe": "paper"},
        "sample": data,
        "sample --targeted": data
        | given
        | {"extend": labels, "n": len(sheet) * 3 // 2, "targeted": True},
        "label": data | given | {"out": folder / f"page-{len(table)}.csv", "browser": False},
        "adapt": data | given | {"labels": labels},
        "adapt --encoder_rows": data | given | {"labels": labels, "encoder_rows": 10},
        "estimate --formula": result | {"formula": f"{table['label'][0]} ~ side + year"},
        "estimate --time": result | {"by": "side", "time": "year"},
        "export": given | {"format": "lexicon" if model == "linear" else "transformers"},
        "embed": data | {"vectors": vectors},
        "shift": data | {"vectors": vectors, "by": "side"},
        "load_encoder": {"base": base()},
        "demo": {},
    }.get(name, data | given)


def call(verb: str, given: dict[str, Any]) -> None:
    found = getattr(moda_jax, verb)(**given)
    if verb == "label":
        found.close()
    elif verb == "sweep":
        list(found)


def timed(work: Work, given: dict[str, Any], folder: Path, in_python: bool) -> dict[str, float]:
    costs = {}
    if work.is_command:
        words = as_flags(given)
        if work.out:
            out = folder / "out" / (work.out + ".csv" * (given.get("format") == "lexicon"))
            words.append(f"--out={out}")
        costs |= time_module("moda_jax", work.verb, *words, repeats=1)._asdict()
        shutil.rmtree(folder / "out", ignore_errors=True)
    if in_python and work.verb != "demo":
        costs["python_seconds"] = time_call(partial(call, work.verb, given), repeats=1).seconds
    return costs


def measure(corpus: pd.DataFrame, model: str, kind: str, folder: Path) -> Iterator[dict[str, Any]]:
    def table_of(rows: int, seed: int = 0) -> pd.DataFrame:
        classes = min(50, _ROWS[model] // 6)  # More would be taken for ids in a small table.
        return pa.concat_tables(inputs.batches(corpus, kind, rows, rows, seed, classes)).to_pandas()

    is_usual, rows = kind == "usual", _ROWS[model]
    sizes = [*map(int, SIZES.value or ([rows, 10 * rows] if is_usual else [rows]))]
    names = [name for name in COMMANDS.value if is_usual or name in _FOR_AWKWARD_INPUTS]
    names = [name for name in names if model in _WORKS[name].models]
    vectors = inputs.vectors_for(kind, common.VECTORS.value, folder)
    if model in _TRAINED and names:
        source = table_of(max(rows, _FEWEST_TO_TRAIN_A_BUNDLE), seed=1)
        moda_jax.save(moda_jax.train(source, **training(model, vectors)), folder / "bundle")
    for size in sizes:
        table = table_of(size)
        for name in (n for n in names if size == sizes[0] or n not in _WITHOUT_A_TABLE):
            row = {"model": model, "input": kind, "command": name, "rows": len(table)}
            try:
                given = arguments(name, model, table, vectors, folder)
                row |= timed(_WORKS[name], given, folder, in_python=is_usual)
            except RuntimeError as error:
                if "\nmoda: " not in f"\n{error}":
                    raise
                row["refused"] = str(error).rpartition("moda: ")[2][:60]
            print(row, file=sys.stderr)
            yield row


def main() -> None:
    remember_no_texts()
    corpus, found = pd.concat(corpus for _, corpus in common.corpora()), []
    for kind, model in product(INPUTS.value, MODELS.value):
        with tempfile.TemporaryDirectory() as folder:
            found += measure(corpus, model, kind, Path(folder))
    rows, keys = pd.DataFrame(found), ["model", "input", "command"]
    times = rows.filter(like="seconds")
    rows["growth"] = (times / times.groupby([rows[key] for key in keys]).shift()).max(axis=1)
    results.report(rows, rows.set_index([*keys, "rows"]))


if __name__ == "__main__":
    quick = {"models": "words", "inputs": "usual", "sizes": "200"}
    common.launch(main, needs=("data", "vectors"), commands="adapt,estimate --formula", **quick)
