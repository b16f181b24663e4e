"""Learning from 250 labels beside SetFit, and many codes beside one.

    python -m experiments.benchmarks.concepts --data=politeness.parquet --domain_rows=3000
    python -m experiments.benchmarks.concepts --data=goemotions.parquet --codes=labels

Both sides get the same base, prefix, labels and precision, and are timed from loading the model to
a class for every row. Accuracy is on the unlabelled rows. SetFit has its paper's 20 pairs of each
kind for each text, for one epoch, which is several times quicker than its default. With `--codes`,
a column of lists, the encoder has read the table before any timing starts.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from absl import flags

import moda_jax
from experiments import common, results
from experiments.benchmarks.timing import compared, time_call
from moda_jax.instruments.encoder.model import load_once
from moda_jax.io.tables.frames import as_frame
from moda_jax.io.tables.reading import read_table
from moda_jax.pretrained.hub import locate
from moda_jax.pretrained.sentence_models import DEFAULT_BASE, sentence_settings
from moda_jax.runtime.devices import precision

LABELS = flags.DEFINE_integer("labels", 250, "The number of labelled rows.")
DRAWS = flags.DEFINE_integer("draws", 2, "Draws of labels, beside SetFit.")
CODES = flags.DEFINE_string("codes", None, "A column that lists codes, with ; between them.")


def by_moda(rows: pd.DataFrame, base: str) -> np.ndarray:
    load_once.cache_clear()
    jax.clear_caches()
    return moda_jax.adapt(data=rows, base=base).predictions["prediction"].to_numpy()


def by_setfit(rows: pd.DataFrame, base: str) -> np.ndarray:
    import torch
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    rows = rows.assign(text=sentence_settings(locate(Path(base))[0]).prefix + rows["text"])
    model, labelled = SetFitModel.from_pretrained(base), Dataset.from_pandas(rows.dropna())
    lowered = torch.autocast("cpu", enabled=precision() == "bfloat16", cache_enabled=False)
    with tempfile.TemporaryDirectory() as folder, lowered:
        options = TrainingArguments(folder, num_iterations=20, save_strategy="no", report_to="none")
        Trainer(model, options, labelled).train()
        return np.asarray(model.predict(rows["text"].tolist()))


def beside_setfit(table: pd.DataFrame, base: str) -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(common.SEED.value)
    for draw in range(DRAWS.value):
        rows = table[["text"]].assign(label=common.draw_labels(table, LABELS.value, rng))
        found = []
        costs = [
            time_call(lambda f=f, rows=rows, found=found: found.append(f(rows, base)), 1)
            for f in (by_moda, by_setfit)
        ]
        ours, theirs = ((table["label"] == each)[rows["label"].isna()].mean() for each in found)
        yield compared(f"draw {draw}", *costs) | {"accuracy": ours, "peer_accuracy": theirs}


def many_codes(table: pd.DataFrame, base: str) -> Iterator[dict[str, object]]:
    """The peer of all the codes at once is the commonest code alone."""
    codes = table[CODES.value].str.get_dummies(";")
    drawn = np.random.default_rng(common.SEED.value).permutation(len(table)) < LABELS.value
    adapt = partial(moda_jax.adapt, data=table[["text"]].join(codes[drawn]), base=base)
    every, one = (partial(adapt, label_column=each) for each in ([*codes], [codes.sum().idxmax()]))
    every()
    yield compared(f"{codes.shape[1]} codes beside one", time_call(every), time_call(one))


def main() -> None:
    measure, rows = many_codes if CODES.value else beside_setfit, []
    for path in common.DATA.value:
        table = as_frame(read_table(path)).sample(frac=1, random_state=common.SEED.value)
        table = table[: common.DOMAIN_ROWS.value].reset_index(drop=True)
        found = measure(table, common.BASE.value[0] if common.BASE.value else DEFAULT_BASE)
        rows += ({"corpus": Path(path).stem, **row} for row in found)
    rows = pd.DataFrame(rows).drop(columns="megabytes")
    results.report(rows, rows.set_index(["corpus", "work"]))


if __name__ == "__main__":
    common.launch(main, domain_rows=300, labels=40, draws=1, repeats=1)
