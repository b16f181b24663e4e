"""Checks of each score of word shift.

    python -m experiments.paper2.word_shift --data=mr.parquet,sst5.parquet --vectors=glove.bin
    python -m experiments.paper2.word_shift --data=libcon.parquet --vectors=glove.bin \\
        --checks=gold --gold=gold.txt

`random`, `unequal` (1 to 19) and `copies` (a tenth of the texts ten times, in one group) assign
the groups at random, so every discovery is false. `swap` exchanges pairs of random words in a
random half, and counts those in the top 50, and those of them with q < 0.05. `gold` compares the
two labels: with `--rows=2000 --min_count=3 --scores=psi` it is the paper's section 3.3.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from absl import flags

import moda_jax
from experiments import common, results
from moda_jax.text.tokens import tokenize
from moda_jax.workflows.shift import FALSE_DISCOVERY_RATE, SHUFFLES_OF_SCORE

GOLD = flags.DEFINE_string("gold", None, "Words known to differ between the two labels.")
CHECKS = flags.DEFINE_list("checks", ["random", "swap"], "Of random, unequal, copies, swap, gold.")
SCORES = flags.DEFINE_list("scores", list(SHUFFLES_OF_SCORE), "shift's scores.")
ROWS = flags.DEFINE_integer("rows", None, "Rows to draw from each corpus (default all).")
DRAWS = flags.DEFINE_integer("draws", 1, "Repeats of each check.")
SHUFFLES = flags.DEFINE_integer("shuffles", None, "shift's shuffles.")
MIN_COUNT = flags.DEFINE_integer("min_count", 5, "shift's min_count.")
PAIRS = flags.DEFINE_integer("pairs", 20, "Pairs of words to swap.")
USES = flags.DEFINE_list("uses", ["50", "200"], "Fewest and most uses of a word to swap.")

_TOP = 50


def random_groups(texts: pd.Series, check: str, rng: np.random.Generator) -> pd.DataFrame:
    share = 0.05 if check == "unequal" else 0.5
    table = pd.DataFrame({"text": texts, "label": rng.random(len(texts)) < share})
    if check == "copies":
        return pd.concat([table, *[table.sample(frac=0.1, random_state=rng)] * 9])
    return table


def with_swaps(table: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, list[str]]:
    documents = tokenize(pa.array(table["text"].tolist()), "web").to_lists()
    counts = pd.Series(documents).explode().value_counts().sort_index()
    middling = counts.index[counts.between(*map(int, USES.value)) & counts.index.str.isalpha()]
    swapped = rng.choice(middling, 2 * PAIRS.value, replace=False).tolist()
    partner = dict(zip(swapped, swapped[::-1], strict=True))
    texts = [
        " ".join(partner.get(word, word) if in_half else word for word in document)
        for document, in_half in zip(documents, table["label"], strict=True)
    ]
    return table.assign(text=texts), swapped


def run_check(corpus: pd.DataFrame, check: str, score: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    corpus = corpus.sample(ROWS.value, random_state=rng) if ROWS.value else corpus
    options = {"shuffles": SHUFFLES.value, "min_count": MIN_COUNT.value, "seed": seed}
    shift = partial(
        moda_jax.shift, vectors=common.VECTORS.value, by="label", score=score, **options
    )
    if check == "gold":
        result = shift(corpus, gold=GOLD.value)
        gold = result.summary["gold"]
        found = {
            "gold_tested": gold["tested"],
            "gold_found": len(gold["found"]),
            "by_frequency": gold["found_by_frequency"],
            **{
                f"{test}_{figure}": gold[test][figure]
                for test in ("hypergeometric", "frequency_matched")
                for figure in ("mean", "p")
            },
        }
    elif check == "swap":
        table, swapped = with_swaps(random_groups(corpus["text"], check, rng), rng)
        result = shift(table)
        hits = result.words[:_TOP].query("word in @swapped", local_dict={"swapped": swapped})
        found = {"in_top": len(hits), "and_discovered": (hits["q"] < FALSE_DISCOVERY_RATE).sum()}
    else:
        result, found = shift(random_groups(corpus["text"], check, rng)), {}
    return {key: result.summary[key] for key in ("tested", "discoveries")} | found


def measure(corpus: pd.DataFrame) -> Iterator[dict[str, object]]:
    for check in CHECKS.value:
        for score in SCORES.value:
            for seed in range(common.SEED.value, common.SEED.value + DRAWS.value):
                figures = run_check(corpus, check, score, seed)
                yield {"check": check, "score": score, "seed": seed, **figures}


def main() -> None:
    rows = pd.DataFrame(
        {"corpus": name, **row} for name, corpus in common.corpora() for row in measure(corpus)
    )
    results.report(rows, rows.set_index(["corpus", "check", "score", "seed"]))


if __name__ == "__main__":
    flags.register_validator("checks", {"random", "unequal", "copies", "swap", "gold"}.issuperset)
    flags.register_multi_flags_validator(
        ["checks", "gold"],
        lambda given: "gold" not in given["checks"] or given["gold"] is not None,
        "The gold check needs --gold.",
    )
    common.launch(main, needs=("data", "vectors"), scores="context", shuffles=20, uses="5,99")
