"""Build a released bundle from its corpus, with a card that credits the data.

    python -m experiments.release --name=sentiment --data=senti.parquet --out=checkpoints

`framing` and `framing-roberta` are the paper's models, for whoever holds the Media Frames Corpus.
"""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

import moda_jax
from experiments import common
from moda_jax.io.bundle_folder import BUNDLE_FILES
from moda_jax.runtime import hosts

_SENTI = (
    "Airline tweets, labelled by CrowdFlower's contributors (2015; CC BY-NC-SA 4.0). Book reviews "
    "with their writers' stars (Ni, Li and McAuley 2019; He and McAuley 2016; research use). IMDb "
    "reviews with their writers' ratings (Maas et al. 2011). Sentiment140 tweets, labelled by "
    "their emoticons (Go, Bhayani and Huang 2009; academic use). Sentences of the Stanford "
    "Sentiment Treebank, rated by its annotators (Socher et al. 2013)."
)
_CAP = (
    "Major topics of the Comparative Agendas Project, assigned by its coders: bill titles (Adler "
    "and Wilkerson, Congressional Bills Project), New York Times headlines (Boydstun 2013), and "
    "State of the Union sentences (Policy Agendas Project, as prepared by Laurer et al. 2024)."
)
_MFC = "News articles and their primary frames, by the annotators of Card et al. (2015)."
_NON_COMMERCIAL = (
    "For non-commercial research only, under CC BY-NC-SA 4.0, because of the terms of the data. "
    "Cite the sources above. Moda's Apache licence does not cover this bundle."
)
_ROBERTA = {"model": "frozen", "base": "FacebookAI/roberta-base"}
_E5 = {"model": "frozen", "base": "intfloat/e5-small-v2"}
_MINILM = {"model": "frozen", "base": "sentence-transformers/all-MiniLM-L6-v2"}


class Release(NamedTuple):
    credit: str
    training: dict[str, Any]


RELEASES = {
    "sentiment": Release(_SENTI, {}),
    "sentiment-e5": Release(_SENTI, _E5),
    "sentiment-roberta": Release(_SENTI, _ROBERTA),
    "policy-topics": Release(_CAP, {}),
    "policy-topics-e5": Release(_CAP, _E5),
    "policy-topics-minilm": Release(_CAP, _MINILM),
    "framing": Release(_MFC, {}),
    "framing-roberta": Release(_MFC, _ROBERTA),
}
NAME = flags.DEFINE_enum("name", None, list(RELEASES), "The bundle to build.")
MEGABYTES = flags.DEFINE_float("megabytes", 3, "The size that it must stay under.")


def size_of(bundle: moda_jax.Bundle) -> int:
    with tempfile.TemporaryDirectory() as folder:
        moda_jax.save(bundle, folder)
        return sum(file.stat().st_size for file in Path(folder).iterdir())


def main() -> None:
    [(_, corpus)] = common.corpora()
    release, most = RELEASES[NAME.value], MEGABYTES.value * 1e6
    options = release.training | {"seed": common.SEED.value}
    while True:
        bundle = moda_jax.train(
            corpus, credit=release.credit, terms_of_use=_NON_COMMERCIAL, **options
        )
        if (size := size_of(bundle)) < most:
            break
        options["max_terms"] = int(0.95 * len(bundle.stored().terms) * most / size)
    if hosts.is_first():
        folder = Path(common.OUT.value) / NAME.value
        for name in BUNDLE_FILES:  # Git keeps no stamps, so `save` would not replace these.
            (folder / name).unlink(missing_ok=True)
        moda_jax.save(bundle, folder)
    print(f"{NAME.value}: {size / 1e6:.2f} MB")


if __name__ == "__main__":
    common.launch(main, needs=("name", "data", "out"), domain_rows=100)
