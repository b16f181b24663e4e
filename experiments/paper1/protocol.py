"""The paper's splits and techniques, and how each meets a domain that it has not seen."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

import moda_jax
from experiments import common
from moda_jax.errors import check_choice

TEST_ROWS = flags.DEFINE_integer("test_rows", None, "Test rows a domain (default a tenth).")
LABELS = flags.DEFINE_integer("labels", 250, "Labelled rows of the unseen domain.")
DRAWS = flags.DEFINE_integer("draws", 5, "Draws of those rows.")
ON = flags.DEFINE_enum("on", "test", ["test", "validation"], "The rows that Tables 2-5 score.")
TECHNIQUES = flags.DEFINE_list(
    "techniques", None, "Such as Base,DSNorm+DSBias or your own module:Class (default the paper's)."
)

QUICK = {"domain_rows": 60, "labels": 20, "draws": 1, "epochs": None}

_HEADS = {"Base": "intercept", "DR": "dr", "GR": "gr", "DSBias": "dsbias"}
_ALL = {name: (head, False) for name, head in _HEADS.items()} | {
    "DSNorm" if name == "Base" else f"DSNorm+{name}": (head, True) for name, head in _HEADS.items()
}


def techniques(*names: str) -> dict[tuple[str, bool], str]:
    """The names of `train`'s heads and `dsnorm`s. DSNorm is for models of fixed features."""
    is_fixed = common.MODEL.value in ("linear", "frozen", "average")
    chosen = {}
    for name in names or TECHNIQUES.value or _ALL:
        if ":" in name:
            own = name.removeprefix("DSNorm+")
            short = name.replace(own, own.rpartition(":")[2])
            chosen[own, own != name] = name if short in (*_ALL, *chosen.values()) else short
        else:
            check_choice("techniques", name, [*_ALL, "module:Class"])
            chosen[_ALL[name]] = name
    return {technique: name for technique, name in chosen.items() if is_fixed or not technique[1]}


def recommended() -> str:
    return "DSNorm+DSBias" if techniques("DSNorm") else "DSBias"


def split_corpora() -> Iterator[tuple[str, pd.DataFrame]]:
    """Each corpus, with the `test` rows of appendix G marked."""
    for name, corpus in common.corpora():
        shuffled = corpus.sample(frac=1, random_state=common.SEED.value).groupby("domain")
        count = TEST_ROWS.value or shuffled["text"].transform("size") / 10
        yield name, corpus.assign(test=shuffled.cumcount() < count)


def held_out(
    corpus: pd.DataFrame, *names: str
) -> Iterator[tuple[str, moda_jax.Bundle, pd.DataFrame]]:
    """Each technique's name, its bundle, and the rows of the domain that it has not seen."""
    chosen = techniques(*names)
    for cell in common.held_out(corpus[~corpus["test"]], chosen, **common.training("paper")):
        yield chosen[cell.head, cell.dsnorm], cell.bundle, common.rows_of(corpus, cell.domain)


def draws(target: pd.DataFrame, count: int | None = None) -> Iterator[pd.Series]:
    """Labels of random training rows. Every technique gets the same ones."""
    rng = np.random.default_rng([common.SEED.value, count or LABELS.value])
    for _ in range(DRAWS.value):
        labels = common.draw_labels(target[~target["test"]], count or LABELS.value, rng)
        yield labels.reindex(target.index)


def adapted(bundle: Any, target: pd.DataFrame, labels: Any = None, **options: Any) -> pd.Series:
    """Which rows are right after adapting."""
    result = moda_jax.adapt(bundle, target[["text"]], labels, seed=common.SEED.value, **options)
    return result.predictions["prediction"] == target["label"]


def correct(bundle: moda_jax.Bundle, domain: pd.DataFrame, on: str | None = None) -> pd.Series:
    """Which rows are right, given what the technique takes: the mean, and the true frequencies.

    `on` picks the domain's `test` or `validation` rows. The frequencies are always the latter's.
    """
    target = domain if on is None else domain[domain["test"] == (on == "test")]
    facts, anchor = bundle.training, bundle.instrument.anchor
    if facts.head == "dsbias":
        counts = domain["label"][~domain["test"]].value_counts()
        shares = counts.reindex(bundle.classes, fill_value=0) + 0.5
        prior = (shares / shares.sum()).to_dict()
    elif facts.dsnorm:
        prior = dict(zip(bundle.classes, anchor.frequencies, strict=True))
    else:
        return moda_jax.predict(bundle, target[["text"]])["prediction"] == target["label"]
    return adapted(bundle, target, prior=prior)


def with_spread(rows: pd.DataFrame, order: Iterable[str], baseline: str = "Base") -> pd.DataFrame:
    """Mean accuracy over domains, and the deviation over domains of its gain on the baseline."""
    by_domain = rows.pivot_table("accuracy", ["corpus", "domain"], "technique", sort=False)
    gains = by_domain.sub(by_domain.get(baseline, np.nan), axis=0).drop(
        columns=baseline, errors="ignore"
    )
    parts = {
        "accuracy": by_domain.groupby("corpus", sort=False).mean(),
        "σΔ": gains.groupby("corpus", sort=False).std(),
    }
    table = pd.concat(parts).T.swaplevel(axis=1)[rows["corpus"].unique()]
    return table.reindex(list(dict.fromkeys(order))).rename_axis("technique")
