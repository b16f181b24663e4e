"""`load`: a bundle from a folder, a lexicon file or the Hugging Face Hub."""

import json
import os
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from moda_jax.bundle import AdaptationFacts, Bundle
from moda_jax.errors import ModaError, listed
from moda_jax.io.bundle_folder import BUNDLE_FILES, read_bundle_folder
from moda_jax.io.files import PathLike
from moda_jax.pretrained.hub import Pinned, could_be_on_hub, hiding_folder, locate
from moda_jax.study.names import ClassNames, check_distinct, class_mapping, label_key
from moda_jax.study.sketch import Sketch, from_entries, is_entry
from moda_jax.study.variable import Categorical

BundleLike = Bundle | PathLike

# In an exported config.json: how a consumer adapted the weights, and the texts that they have seen.
ADAPTATION_KEY, SKETCHES_KEY = "moda_adaptation", "moda_sketches"

# Inside the package in a wheel, and beside it in a checkout.
_PACKAGE = Path(__file__).parents[1]
_RELEASED = (_PACKAGE if (_PACKAGE / "checkpoints").is_dir() else _PACKAGE.parent) / "checkpoints"


def load(bundle: BundleLike, *, classes: ClassNames = None) -> Bundle:
    """Open a bundle, a lexicon file or a Transformers classifier. A `Bundle` passes through.

    Args:
        bundle: A path, the name of a released bundle such as `"sentiment"`, or `owner/model` on
            the Hugging Face Hub, perhaps with `@revision`.
        classes: New names for classes, as `{"old": "new"}` or `"old:new,..."`. Naming two or
            more of a lexicon's categories also drops the others.

    >>> load("sentiment", classes={"positive": "good"}).classes
    ('negative', 'good')
    """
    if isinstance(bundle, Bundle):
        return bundle.renamed(classes)
    if not isinstance(bundle, str | os.PathLike):
        raise ModaError(f"Expected a Bundle or its path, but got a {type(bundle).__name__}.")
    path = Path(bundle)
    if path.name == "bundle.json":
        path = path.parent
    released = {folder.name: folder for folder in _RELEASED.iterdir() if folder.is_dir()}
    # A folder of texts or of results may well be called "sentiment".
    if str(path) in released and not (path.is_file() or _holds_model(path)):
        path = released[str(path)]
    if path.is_file():
        return _load_lexicon(path, classes)
    if not path.is_dir() and not (len(path.parts) > 1 and could_be_on_hub(path)):
        raise ModaError(
            f"There is no bundle at {path}. Give a bundle folder, a lexicon file, owner/model on "
            f"the Hugging Face Hub, or one of {listed(sorted(released))}.{hiding_folder(path)}"
        )
    return _load_model(path).renamed(classes)


def _holds_model(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("bundle.json", "config.json"))


def _load_model(name: Path) -> Bundle:
    location, folder = locate(name)
    if (folder / "config.json").exists() and not (folder / "bundle.json").exists():
        from moda_jax.instruments.encoder.instrument import classifier_at

        classes, instrument = classifier_at(location)
        check_distinct(classes)
        noted = _noted(folder, ADAPTATION_KEY, AdaptationFacts | None)
        adaptation, seen = noted and replace(noted, folded=True), exported_sketches(folder)
        return Bundle((Categorical(classes),), instrument, adaptation=adaptation, trained_on=seen)
    if isinstance(location, Pinned) and (folder / "bundle.json").exists():
        location.folder(BUNDLE_FILES)
    # The Hub's cache is made of links, which its own client wrote.
    return read_bundle_folder(folder, Bundle.restore, allow_links=isinstance(location, Pinned))


def exported_sketches(folder: Path) -> tuple[Sketch, ...]:
    """Of the labelled texts behind a Transformers model, if Moda exported it."""
    return from_entries(_noted(folder, SKETCHES_KEY, list[str] | None) or ())


def _noted(folder: Path, key: str, kind: Any) -> Any:
    try:
        return msgspec.convert(json.loads((folder / "config.json").read_bytes()).get(key), kind)
    except msgspec.ValidationError as error:
        raise ModaError(
            f"The config.json of {folder} is damaged ({error}). Get a fresh copy."
        ) from error


def _load_lexicon(path: Path, classes: ClassNames) -> Bundle:
    from moda_jax.instruments.linear.lexicon import lexicon_instrument
    from moda_jax.instruments.linear.lexicon_entries import Entries
    from moda_jax.instruments.linear.lexicon_files import read_lexicon

    words, names, weights, additive = read_lexicon(path)
    seen, is_term = from_entries(words), [not is_entry(word) for word in words]
    words, weights = [*compress(words, is_term)], weights[is_term]
    if len(names) == 1:
        rest = "not other" if label_key(names[0]) == "other" else "other"
        names, weights = [rest, *names], np.pad(weights, ((0, 0), (1, 0)))
    check_distinct(names)
    given = class_mapping(classes or {}, names, "classes")
    if len(set(given.values())) > 1:  # Categories that get one name are added up.
        names = list(dict.fromkeys(given[number] for number in sorted(given)))
        members = [[given.get(i) == name for name in names] for i in range(weights.shape[1])]
        weights, classes = weights @ np.array(members), None
    instrument = lexicon_instrument(Entries(words, names, weights, additive))
    return Bundle((Categorical(tuple(names)),), instrument, trained_on=seen).renamed(classes)
