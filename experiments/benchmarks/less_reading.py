"""What a smaller encoder, stored features and `--encoder_rows` save.

    python -m experiments.benchmarks.less_reading --data=senti.parquet --work=predict
    python -m experiments.benchmarks.less_reading --data=libcon.parquet --work=again,part

`predict` scores random rows with a released frozen bundle, beside roberta-base in CTranslate2's
int8. `again` adapts a table, and then adapts it with twice the labels and `--by`. `part` adapts a
very large table with `--encoder_rows`, beside the same encoder in CTranslate2's int8 on every row.
That peer reads `--timed_rows` of them, and its time is scaled up. The peers' times never include
loading, and they cut a text at 512 tokens, where Moda reads all of it.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

import moda_jax
from experiments import common, results
from experiments.benchmarks import encoder_peers as peers
from experiments.benchmarks import inputs
from experiments.benchmarks.timing import (
    Cost,
    compared,
    empty_store,
    remember_no_texts,
    time_call,
    time_module,
)
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import write_table
from moda_jax.pretrained.hub import locate
from moda_jax.pretrained.sentence_models import DEFAULT_BASE, sentence_settings

WORK = flags.DEFINE_list("work", ["predict", "again", "part"], "What to time.")
BUNDLE = flags.DEFINE_string("bundle", "sentiment-e5", "The bundle that predicts.")
PEER = flags.DEFINE_string("peer", "FacebookAI/roberta-base", "The model beside that bundle.")
TIMED_ROWS = flags.DEFINE_integer("timed_rows", 1000, "Rows that a peer reads.")
ENCODER_ROWS = flags.DEFINE_integer("encoder_rows", 20_000, "Rows for again, and adapt's flag.")
ROWS = flags.DEFINE_integer("rows", 1_000_000, "Rows of the very large table.")

_LABELS = 250


def peer_cost(model: str, texts: list[str], folder: Path) -> Cost:
    peers.save_classifier(model, texts, folder / "peer")
    score = peers.ctranslate2_int8(folder / "peer")
    score(texts[:2])
    return time_call(partial(score, texts))


def adapt(data: Path, *flags: str, **environment: str) -> Cost:
    given = (f"--data={data}", f"--out={data.parent / 'result'}", *flags)
    base = [f"--base={common.BASE.value[0]}"] if common.BASE.value else []
    return time_module("moda_jax", "adapt", *given, *base, repeats=1, **environment)


def predict(corpus: pd.DataFrame, folder: Path) -> Iterator[dict[str, object]]:
    rows = corpus.sample(TIMED_ROWS.value, random_state=common.SEED.value)
    peer = peer_cost(PEER.value, rows["text"].tolist(), folder)
    moda_jax.save(rows, data := folder / "rows.csv")
    remember_no_texts()
    score = partial(moda_jax.predict, moda_jax.load(BUNDLE.value), rows)
    time_call(score, repeats=1)  # This one loads and compiles.
    yield compared("predict in Python", time_call(score), peer)
    given = (f"--bundle={BUNDLE.value}", f"--data={data}", f"--out={folder / 'scores.csv'}")
    yield compared("moda predict", time_module("moda_jax", "predict", *given), peer)


def again(corpus: pd.DataFrame, folder: Path) -> Iterator[dict[str, object]]:
    rows, data = corpus.sample(ENCODER_ROWS.value, random_state=0), folder / "rows.csv"
    order = np.random.default_rng(common.SEED.value).permutation(len(rows))
    with empty_store() as cache:
        moda_jax.save(rows.assign(label=rows["label"].where(order < _LABELS)), data)
        first = adapt(data, MODA_CACHE=cache)
        moda_jax.save(rows.assign(label=rows["label"].where(order < 2 * _LABELS)), data)
        second = adapt(data, "--by=domain", MODA_CACHE=cache)
    yield compared("moda adapt again, beside the first run", second, first)


def part(corpus: pd.DataFrame, folder: Path) -> Iterator[dict[str, object]]:
    data = folder / "rows.parquet"
    write_table(data, inputs.batches(corpus, "usual", ROWS.value, _LABELS, common.SEED.value))
    ours = adapt(data, f"--encoder_rows={ENCODER_ROWS.value}")
    texts = read_table(data)["text"][: TIMED_ROWS.value].to_pylist()
    base = (common.BASE.value or [DEFAULT_BASE])[0]
    prefix = sentence_settings(locate(Path(base))[0]).prefix
    peer = peer_cost(base, [prefix + text for text in texts], folder)
    scaled = Cost(peer.seconds * ROWS.value / len(texts))
    yield compared(f"moda adapt --encoder_rows, {ROWS.value:,} rows", ours, scaled)


def main() -> None:
    rows, works = [], {each.__name__: each for each in (predict, again, part)}
    for name, corpus in common.corpora():
        for work in WORK.value:
            with tempfile.TemporaryDirectory() as folder:
                rows += [{"corpus": name, **row} for row in works[work](corpus, Path(folder))]
    results.report(pd.DataFrame(rows), pd.DataFrame(rows).set_index(["corpus", "work"]))


if __name__ == "__main__":
    common.launch(main, work="again", encoder_rows=600, repeats=1)
