"""Section 4.4: the parts of speech of the words that adapting moves the most and the least.

    python -m experiments.paper2.parts_of_speech --data=reviews3.parquet --domains=book \\
        --vectors=glove.bin

A word's shift is the distance from its generic to its adapted vector, once both sets have a mean
length of 1. KCCA's vectors lie in a new space, so they are compared both with the generic ones as
they come, as the paper reads, and with their projections into that space. Only words with both
vectors count. A word's part of speech is its usual one, from the Brill lexicon in TextBlob.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from absl import flags
from textblob.en import tag

import moda_jax
from experiments import common, results

ALPHA = flags.DEFINE_float("alpha", 0.7145, "Weight of the generic vectors (the paper's on Book).")
BETA = flags.DEFINE_float("beta", 0.3994, "Weight of the domain's vectors.")
TOP = flags.DEFINE_integer("top", 100, "Words to take from each end.")

_PARTS = {"JJ": "adjective", "RB": "adverb", "NN": "noun", "VB": "verb"}


def shifts(texts: pd.Series) -> dict[str, pd.Series]:
    def vectors(alignment: str, alpha: float, beta: float) -> pd.DataFrame:
        found = moda_jax.embed(
            texts, common.VECTORS.value, alignment=alignment, alpha=alpha, beta=beta, seed=seed
        )
        table = pd.DataFrame(found.vectors.values, found.words["word"])
        table = table[found.words["moved"].notna().to_numpy() & table.index.str.isalpha()]
        return table / np.linalg.norm(table, axis=1).mean()

    seed, adapted = common.SEED.value, partial(vectors, alpha=ALPHA.value, beta=BETA.value)
    generic, kcca = vectors("rotation", 1, 0), adapted("kcca")
    pairs = {
        "KCCA, from the generic": (kcca, generic),
        "KCCA, from its projection": (kcca, vectors("kcca", 1, 0)),
        "rotation": (adapted("rotation"), generic),
    }
    return {
        name: ((a - b) ** 2).sum(axis=1).pow(0.5).sort_values() for name, (a, b) in pairs.items()
    }


def measure(corpus: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    texts = corpus["text"][corpus["domain"].isin(common.DOMAINS.value or corpus["domain"])]
    for name, shift in shifts(texts).items():
        ends = {"most": shift[-TOP.value :], "least": shift[: TOP.value], "all": shift}
        for words, chosen in ends.items():
            for word, distance in chosen.items():
                part = _PARTS.get(tag(word, tokenize=False)[0][1][:2], "other")
                yield name, words, word, distance, part


def main() -> None:
    rows = pd.DataFrame(
        [(name, *row) for name, corpus in common.corpora() for row in measure(corpus)],
        columns=["corpus", "shift", "words", "word", "distance", "part"],
    )
    groups = [rows[column] for column in ("corpus", "shift", "words")]
    results.report(rows, pd.crosstab(groups, rows["part"], normalize="index"))


if __name__ == "__main__":
    common.launch(main, needs=("data", "vectors"), domain_rows=300, top=10)
