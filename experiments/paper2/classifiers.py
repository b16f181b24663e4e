"""Tables 2, 3 and 4: plain and adapted networks, and the baselines, within one domain.

    python -m experiments.paper2.classifiers --data=mr.parquet,sst5.parquet --vectors=glove.bin
    python -m experiments.paper2.classifiers --data=mr.parquet --vectors=glove.bin --recipe=paper
    python -m experiments.paper2.classifiers --data=mr.parquet --vectors=glove.bin \\
        --train_rows=1000,2500 --models=cnn,bilstm

A tenth of the rows are for testing, or those that a `split` column names. `train` keeps a tenth
of the others to choose the epoch. Each seed draws its own rows, which all models share, so `gain`
(adapted less plain) has a paired 95% interval. It leaves out the sampling of a fixed split.
`--domains` picks the rows, and DAS trains on the
other domains. With one label a row, the paper's micro F-score is the accuracy, so we give macro-F1.

No vector is learned from a test text. `--recipe=paper` aligns by KCCA, and holds the encoder fixed
while alpha and beta learn. `bert` is fine-tuned, and `frozen-bert` is a classifier on its fixed
features, as section 4.4 describes.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
from absl import flags
from scipy import stats
from sklearn.metrics import f1_score

import moda_jax
from experiments import common, results
from experiments.baselines import BASELINES, Task
from moda_jax.training.flags import MODELS as KINDS

MODELS = flags.DEFINE_list(
    "models", ["average", "cnn", "bilstm"], f"Of those, bert, frozen-bert, {', '.join(BASELINES)}."
)
FUSIONS = flags.DEFINE_list("fusions", None, "train's fusions (default none, and the recipe's).")
SEEDS = flags.DEFINE_integer("seeds", 5, "Repeats, each with its own split.")
TRAIN_ROWS = flags.DEFINE_list("train_rows", ["0"], "Numbers of labelled rows. 0 is all.")
TEST_ROWS = flags.DEFINE_integer("test_rows", None, "Random test rows, in place of the usual ones.")
UNLABELLED = flags.DEFINE_bool("unlabelled", False, "Give the rows left over without labels.")
BALANCED = flags.DEFINE_bool("balanced", False, "Draw the same number of rows from each class.")
LEXICON = flags.DEFINE_string("lexicon", None, "Sentiment words, for lr-bilstm.")

_FUSION_NAMES = {"none": "plain", "joint": "adapted", "fixed": "adapted, encoder fixed"}


def split(corpus: pd.DataFrame, count: int, seed: int) -> tuple[Task, pd.DataFrame]:
    chosen = corpus["domain"].isin(common.DOMAINS.value or corpus["domain"])
    rows, source = (
        each.sample(frac=1, random_state=seed) for each in (corpus[chosen], corpus[~chosen])
    )
    if BALANCED.value:
        rows, source = (
            each.groupby("label")
            .head(each["label"].value_counts().min())
            .sample(frac=1, random_state=seed)
            if len(each)
            else each
            for each in (rows, source)
        )
    is_test = np.arange(len(rows)) < (TEST_ROWS.value or len(rows) / 10)
    if "split" in rows and not TEST_ROWS.value:
        is_test = rows["split"] == "test"
    rest = rows[~is_test]
    train = rest[: count or None]
    unlabelled = rest["text"][len(train) : None if UNLABELLED.value else 0]
    files = common.VECTORS.value, LEXICON.value
    task = Task(
        train, unlabelled, source if len(source) else None, *files, common.EPOCHS.value, seed
    )
    return task, rows[is_test]


def fitted(task: Task, model: str, fusion: str) -> Callable[[Sequence[str]], np.ndarray]:
    if model in BASELINES:
        return BASELINES[model](task)
    options = common.training() | {"model": model, "fusion": fusion, "dsnorm": False}
    if model in ("bert", "frozen-bert"):
        base = options["base"] or "google-bert/bert-base-uncased"
        kind = "encoder" if model == "bert" else "frozen"
        options |= {"model": kind, "base": base, "vectors": None}
    else:
        options["base"] = None
    # A flag that only some of the models take is for those alone.
    own = {flag for kind in KINDS.values() for flag in kind.takes} - {
        *KINDS[options["model"]].takes
    }
    options = {flag: value for flag, value in options.items() if flag not in own}
    rows = task.train[["text", "label"]]
    if fusion != "none":
        rows = pd.concat([rows, task.unlabelled.to_frame()], ignore_index=True)
    bundle = common.train(rows, "intercept", seed=task.seed, **options)
    return lambda texts: moda_jax.predict(bundle, texts)["prediction"].to_numpy()


def fusions_of(model: str) -> list[str]:
    if model in BASELINES or model == "frozen-bert":
        return ["none"]
    chosen = FUSIONS.value or ["none", "fixed" if common.RECIPE.value == "paper" else "joint"]
    if model == "average":  # It has no encoder to hold fixed.
        return [*dict.fromkeys(each.replace("fixed", "joint") for each in chosen)]
    return chosen


def measure(corpus: pd.DataFrame) -> Iterator[dict[str, object]]:
    seeds = range(common.SEED.value, common.SEED.value + SEEDS.value)
    for count, model, seed in product(map(int, TRAIN_ROWS.value), MODELS.value, seeds):
        task, test = split(corpus, count, seed)
        for fusion in fusions_of(model):
            predicted = fitted(task, model, fusion)(test["text"].tolist())
            yield {
                "train_rows": len(task.train),
                "model": model,
                "vectors": _FUSION_NAMES[fusion],
                "seed": seed,
                "accuracy": 100 * (predicted == test["label"]).mean(),
                "macro_f1": 100 * f1_score(test["label"], predicted, average="macro"),
            }


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": name, **row} for name, corpus in common.corpora() for row in measure(corpus)
    )
    keys = ["corpus", "train_rows", "model"]
    plain = rows["accuracy"].where(rows["vectors"] == "plain")
    paired = plain.groupby([rows[key] for key in (*keys, "seed")]).transform("max")
    rows["gain"] = (rows["accuracy"] - paired).where(plain.isna())
    groups = rows.groupby([*keys, "vectors"], sort=False)
    table = groups[["accuracy", "macro_f1", "gain"]].mean()
    table["±"] = groups["gain"].sem() * stats.t.ppf(0.975, max(SEEDS.value - 1, 1))
    parts = ["balanced"] * BALANCED.value + ["unlabelled"] * UNLABELLED.value
    parts += [count for count in TRAIN_ROWS.value if count != "0"]
    results.report(rows, table, variant="-".join(parts))


if __name__ == "__main__":
    common.launch(main, needs=("data", "vectors"), seeds=1, train_rows="200", epochs=1)
