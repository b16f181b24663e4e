"""Scoring and fine-tuning beside the peers, in real tokens a second.

    python -m experiments.benchmarks.encoder --data=senti.parquet

Every system gets the same classifier, with a random last layer, and the same distinct texts that
fit one window: short (up to 64 tokens), long (from 200) and mixed. Times include tokenising, and
leave out loading and compiling. `--base=random-base,random-mini` downloads nothing. It makes random
weights in the sizes of roberta-base and MiniLM, and learns a tokenizer from the data.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import transformers
from absl import flags

import moda_jax
from experiments import common, results
from experiments.benchmarks import encoder_peers as peers
from experiments.benchmarks.timing import empty_store, remember_no_texts, time_call
from moda_jax.models.head import Head
from moda_jax.runtime.devices import precision
from moda_jax.training.corpus import Corpus
from moda_jax.training.networks.encoder import schedule_for
from moda_jax.training.networks.run import Run

WORK = flags.DEFINE_list("work", ["scoring", "fine-tuning"], "What to time.")
TEXTS = flags.DEFINE_list("texts", ["short", "long", "mixed"], "Kinds of text.")
TOKENS = flags.DEFINE_integer("tokens", 8000, "Tokens at a width of 768. Half that gets 4 times.")
BATCHES = flags.DEFINE_list("batches", ["random", "grouped"], "The fine-tuning peer's batches.")
PEERS = flags.DEFINE_list("peers", ["onnx", "ctranslate2"], "Peers besides PyTorch, on a CPU.")

_BASES = ("FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2")
_SCHEDULE = schedule_for("paper", width=768, rows=1)
_LENGTHS = {"short": (1, 64), "long": (200, 512), "mixed": (1, 512)}


def moda_scorer(folder: Path, chosen: str) -> peers.Scorer:
    remember_no_texts()
    bundle = moda_jax.load(folder)

    def score(texts: list[str]) -> object:
        with mock.patch.dict(os.environ, MODA_PRECISION=chosen):
            return moda_jax.predict(bundle, texts)

    return score


def moda_epoch(folder: Path, chosen: str) -> Callable[[list[str], np.ndarray], object]:
    network = moda_jax.load(folder).instrument.network
    schedule, states = replace(_SCHEDULE, epochs=1), []

    def epoch(texts: list[str], labels: np.ndarray) -> object:
        corpus = Corpus(pa.array(texts), labels, ("a", "b"), 0 * labels, ("all",))
        run = Run.of(network, corpus, Head(2, 1, "intercept"), schedule)
        states[:] = states or run.start()
        with mock.patch.dict(os.environ, MODA_PRECISION=chosen):
            for call in run.epoch(*states, labels >= 0, 0, 0):
                states[0] = call[0]
        return jax.block_until_ready(states[0])

    return epoch


def systems(
    work: str, folder: Path, precisions: Sequence[str]
) -> Iterator[tuple[str, Callable[..., object]]]:
    on_cpu = peers.DEVICE == "cpu"
    if work == "fine-tuning":
        yield f"Moda {precision()}", moda_epoch(folder, precision())
        for batches in BATCHES.value:
            epoch = peers.pytorch_epoch(folder, precision(), _SCHEDULE.batch, batches == "grouped")
            yield f"PyTorch {precision()}, {batches} batches", epoch
        return
    for chosen in precisions or dict.fromkeys([precision(), *["float32"] * on_cpu]):
        yield f"Moda {chosen}", moda_scorer(folder, chosen)
        yield f"PyTorch {chosen}", peers.pytorch(folder, chosen)
    if on_cpu and "onnx" in PEERS.value:
        yield "ONNX Runtime float32", peers.onnx_runtime(folder)
    if on_cpu and "ctranslate2" in PEERS.value:
        yield "CTranslate2 int8", peers.ctranslate2_int8(folder)


def measure(
    texts: list[str], folder: Path, precisions: Sequence[str] = ()
) -> Iterator[dict[str, Any]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    width = transformers.AutoConfig.from_pretrained(folder).hidden_size
    table = pd.DataFrame({"text": texts, "tokens": map(len, tokenizer(texts)["input_ids"])})
    for work in WORK.value:
        for system, call in systems(work, folder, precisions):
            for kind in TEXTS.value:
                rows = table[table["tokens"].between(*_LENGTHS[kind])]
                rows = rows[rows["tokens"].cumsum() <= TOKENS.value * min(768 / width, 2) ** 2]
                labels = [np.arange(len(rows)) % 2] * (work == "fine-tuning")
                run = partial(call, rows["text"].tolist(), *labels)
                # Only JAX has anything to compile, but every system gets to set up its memory.
                with empty_store():
                    run() if "Moda" in system else call(texts[:2], *(each[:2] for each in labels))
                seconds = time_call(run).seconds
                speed = {"seconds": seconds, "tokens_a_second": rows["tokens"].sum() / seconds}
                yield {"work": work, "system": system, "texts": kind, **speed}


def main() -> None:
    corpus = pd.concat(corpus for _, corpus in common.corpora())
    texts = corpus["text"].drop_duplicates().sample(frac=1, random_state=common.SEED.value)
    rows = []
    for base in common.BASE.value or _BASES:
        with tempfile.TemporaryDirectory() as folder:
            chosen = texts.head(TOKENS.value).tolist()
            peers.save_classifier(base, chosen, Path(folder))
            rows += [{"base": base, **row} for row in measure(chosen, Path(folder))]
    table = pd.DataFrame(rows)
    index = ["base", "work", "system"]
    results.report(table, table.pivot_table("tokens_a_second", index, "texts", sort=False).round())


if __name__ == "__main__":
    common.launch(main, base="random-tiny", texts="short", tokens=200, peers="", repeats=1)
