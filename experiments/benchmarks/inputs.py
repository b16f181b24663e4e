"""Tables of any size and of awkward kinds, made from a corpus."""

from collections.abc import Iterator
from pathlib import Path
from string import ascii_letters

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from moda_jax.io.vectors import write_vectors
from moda_jax.training.vectors.generic import generic_vectors

KINDS = ("usual", "long", "classes", "domains", "script")

_TEXTS_IN_A_LONG_ONE, _DOMAINS, _BATCH = (6, 100), 100, 50_000
_CYRILLIC = str.maketrans(ascii_letters, "".join(chr(0x430 + n % 26) for n in range(52)))


def batches(
    corpus: pd.DataFrame, kind: str, rows: int, labelled: int, seed: int, classes: int = 50
) -> Iterator[pa.Table]:
    """Nearly all texts differ: each joins halves of two that are neighbours by label and domain.

    `long` joins 6 to 100 texts in each of fewer rows, `classes` has that many, `domains` has
    up to 100, and `script` is in Cyrillic letters. `labelled` random rows keep their label.
    """
    rng, corpus = np.random.default_rng([rows, seed]), corpus.sort_values(["label", "domain"])
    words = (
        corpus["text"].str.translate(_CYRILLIC) if kind == "script" else corpus["text"]
    ).str.split()
    starts = pa.array([" ".join(each[: len(each) // 2]) for each in words])
    ends = pa.array([" ".join(each[len(each) // 2 :]) for each in words])
    parts = int(np.clip(rows // 30, *_TEXTS_IN_A_LONG_ONE)) if kind == "long" else 1
    rows = max(rows // parts, min(rows, 30))
    has_label = rng.permutation(rows) < labelled
    for start in range(0, rows, _BATCH):
        count = min(_BATCH, rows - start)
        first = rng.integers(0, len(corpus), count)
        near = (first[:, None] + rng.integers(-200, 200, (count, 2 * parts))).clip(
            0, len(corpus) - 1
        )
        pieces = [(starts, ends)[n % 2].take(near[:, n]) for n in range(2 * parts)]
        labels, domains = (corpus[name].to_numpy()[first] for name in ("label", "domain"))
        if kind == "classes":
            labels = np.char.add("c", (first * classes // len(corpus)).astype(str))
        if kind == "domains":
            domains = rng.integers(0, min(_DOMAINS, rows // 5), count).astype(str)
        yield pa.table(
            {
                "text": pc.binary_join_element_wise(*pieces, " "),
                "label": np.where(has_label[start : start + count], labels, ""),
                "domain": domains,
                "side": rng.choice(["left", "right"], count),
                "year": 2000 + np.arange(start, start + count) % 12,
            }
        )


def vectors_for(kind: str, source: str, folder: Path) -> str:
    if kind != "script":
        return source
    found = generic_vectors(source, pa.array([], pa.string()), 50_000)
    words = pa.array([word.translate(_CYRILLIC) for word in found.words.to_pylist()])
    write_vectors(folder / "cyrillic.bin", found._replace(words=words))
    return str(folder / "cyrillic.bin")
