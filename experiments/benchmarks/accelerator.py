"""A first run on a GPU: are the results those of a CPU, and how fast is it beside PyTorch?

    python -m experiments.benchmarks.accelerator

It needs no network and no data: texts are synthetic, and the encoder has random weights in the size
of roberta-base. First, scores, a short fine-tuning and a sweep are compared with those of another
process, which has only the CPU and float32. A gap past its limit ends the run with an error. Then
scoring, fine-tuning and the fits of a sweep are timed, without compiling. No timing starts after
`--minutes`, so that the whole takes about 8. With no accelerator it runs on the CPU, on less work.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, product
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
from absl import flags

import moda_jax
from experiments import common, results
from experiments.benchmarks import encoder
from experiments.benchmarks.encoder_peers import save_classifier
from experiments.benchmarks.linear_peer import pytorch_lasso
from experiments.benchmarks.timing import Cost, compared, time_call
from moda_jax.runtime import devices
from moda_jax.text.features import learn_featuriser
from moda_jax.text.tokens import tokenize
from moda_jax.training.heads.fitting import Fitter, Problem
from moda_jax.training.heads.settings import BASE
from moda_jax.training.inputs import read_corpus
from moda_jax.training.linear.recipes import RECIPES
from moda_jax.training.splits import split_by_row

MINUTES = flags.DEFINE_float("minutes", 6.5, "No timing starts after this long.")
SWEEP_ROWS = flags.DEFINE_integer("sweep_rows", None, "Default 40,000, and 2,000 on a CPU.")

_CLASSES, _DOMAINS, _WORDS = 19, 3, 8000
# A gap is a share of how much the probabilities vary by text, so an unrelated result's is over 1.
_LARGEST_GAP = 0.25
_TOLERANCES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)


def synthetic(rows: int, shortest: int, longest: int, easy: bool = False) -> pd.DataFrame:
    """Words follow Zipf's law, and a fifth of them hint at the class.

    A third of the labels are random. An `easy` corpus has none such, and two classes of one hint.
    """
    classes, kinds_of_hint, noise = (2, 1, 0) if easy else (_CLASSES, 20, 1 / 3)
    rng = np.random.default_rng([rows, longest])
    letters = np.random.default_rng(0).integers(0, 26, (_WORDS, 6))
    words = np.array(["".join(chr(97 + letter) for letter in word) for word in letters])
    labels, texts = rng.integers(0, classes, rows), []
    for label, length in zip(labels, rng.integers(shortest, longest, rows), strict=True):
        common_words = (_WORDS ** rng.random(length)).astype(int)
        hints = 100 + classes * rng.integers(0, kinds_of_hint, length) + label
        texts.append(" ".join(words[np.where(rng.random(length) < 0.2, hints, common_words)]))
    labels = np.where(rng.random(rows) < noise, rng.integers(0, classes, rows), labels)
    domains = rng.integers(0, _DOMAINS, rows)
    return pd.DataFrame({"text": texts, "label": labels, "domain": domains}).astype(str)


def answers(timed: Path, small: Path) -> dict[str, np.ndarray]:
    def probabilities(bundle: object, rows: pd.DataFrame) -> np.ndarray:
        return moda_jax.predict(bundle, rows[["text"]]).filter(regex="^p_").to_numpy()

    rows = synthetic(300, 8, 40, easy=True)
    tuned = moda_jax.train(rows, model="encoder", base=small, epochs=6, learning_rate=3e-3)
    [cell] = moda_jax.sweep(rows, recipe="paper", held_out=["0"])
    return {
        "scoring": probabilities(timed, rows[:40]),
        "fine-tuning": probabilities(tuned, rows),
        "sweep": probabilities(cell.bundle, rows),
    }


def gaps(timed: Path, small: Path) -> dict[str, float]:
    on_cpu = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(jax.device_count())}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, on_cpu, MODA_PRECISION="float32"):
            expected = pool.submit(answers, timed, small)
        found = answers(timed, small)
        return {
            work: abs(found[work] - each).mean() / abs(each - each.mean(0)).mean()
            for work, each in expected.result().items()
        }


def time_encoder(texts: list[str], folder: Path) -> Iterator[dict[str, object]]:
    ours = {}
    for row in encoder.measure(texts, folder, precisions=[devices.precision()]):
        work, cost = f"{row['work']}, {row['texts']} texts", Cost(row["seconds"])
        if row["system"].startswith("Moda"):
            ours[work] = cost
        else:
            yield compared(work, ours[work], cost)


def time_sweep() -> Iterator[dict[str, object]]:
    """The paper's 5 penalties by 5 folds. Each side stops once it is within 1% of the optima."""
    rows = synthetic(SWEEP_ROWS.value or (2000 if devices.on_cpu() else 40_000), 8, 60)
    corpus = read_corpus(rows, None, None, "text", "label", "domain")
    rules, plan = RECIPES["paper"]
    features = learn_featuriser(tokenize(pa.array(rows["text"].tolist()), "paper"), rules)[1]
    grid = product(plan.settings, split_by_row(np.arange(len(rows)), 0))
    problems, fitter = [Problem(BASE, *cell) for cell in grid], Fitter(corpus, features)

    def objectives(tolerance: float) -> np.ndarray:
        return np.array([fit.objective for fit in fitter.fit(problems, tolerance, "Fits")])

    goals = 1.01 * objectives(_TOLERANCES[-1])
    loosest = next(each for each in _TOLERANCES if (objectives(each) <= goals).all())
    ours = time_call(lambda: objectives(loosest))
    penalties = np.array([problem.setting.l1 for problem in problems])
    training = np.stack([problem.split.train for problem in problems], 1)
    peer = pytorch_lasso(features, corpus.labels, training, penalties, devices.precision())
    peer(np.inf * goals)
    yield compared(f"sweep, {len(problems)} fits", ours, time_call(lambda: peer(goals)))


def main() -> None:
    deadline, rows = time.monotonic() + 60 * MINUTES.value, []
    if not (devices.on_cpu() or common.QUICK.value):
        flags.FLAGS.set_default("tokens", 300_000)
    tokens = encoder.TOKENS.value
    kinds = [synthetic(tokens // 15, 8, 55), synthetic(tokens // 300 + 1, 460, 500)]
    texts = pd.concat(kinds)["text"].tolist()
    with tempfile.TemporaryDirectory() as folder:
        timed, small = Path(folder, "timed"), Path(folder, "small")
        save_classifier(common.BASE.value[0], texts, timed)
        save_classifier("random-tiny", texts, small)
        for work, gap in gaps(timed, small).items():
            rows.append({"work": f"{work} beside the CPU", "gap": gap})
            if not gap <= _LARGEST_GAP:
                raise SystemExit(
                    f"The probabilities of {work} have a gap of {gap:.2f} to the CPU's."
                )
        for row in chain(time_sweep(), time_encoder(texts, timed)):
            rows.append(row)
            if time.monotonic() > deadline:
                print("Time is up, so any further timings are left out.")
                break
    print(f"{jax.device_count()} of {jax.devices()[0].device_kind}, in {devices.precision()}.")
    table = pd.DataFrame(rows).drop(columns="megabytes")
    results.report(table, table.set_index("work"))


if __name__ == "__main__":
    # JAX would take most of a GPU's memory at once, and leave none to PyTorch.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    defaults = {"base": "random-base", "texts": "short,long", "peers": "", "repeats": 1}
    for name, value in defaults.items():
        flags.FLAGS.set_default(name, value)
    common.launch(main, needs=(), base="random-tiny", texts="short", tokens=900, sweep_rows=300)
