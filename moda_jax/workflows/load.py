"""`load`: a bundle from a folder or a lexicon file."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, listed
from moda_jax.io.bundle_folder import read_bundle_folder
from moda_jax.io.labels import class_mapping
from moda_jax.io.outputs import PathLike

BundleLike = Bundle | PathLike
ClassNames = str | Mapping[str, object] | None


def load(bundle: BundleLike, *, classes: ClassNames = None) -> Bundle:
    """Open a bundle folder or a lexicon file. A `Bundle` passes through.

    Args:
        classes: New names for classes, as `{"old": "new"}` or `"old:new,..."`. Naming two or
            more of a lexicon's categories also drops the others.
    """
    if isinstance(bundle, Bundle):
        return bundle.renamed(classes)
    if not isinstance(bundle, str | os.PathLike):
        raise ModaError(f"Expected a Bundle or its path, but got a {type(bundle).__name__}.")
    path = Path(bundle)
    if path.name == "bundle.json":
        path = path.parent
    if path.is_dir():
        return read_bundle_folder(path, Bundle.restore).renamed(classes)
    if not path.exists():
        raise ModaError(f"There is no bundle at {path}. Give a bundle folder or a lexicon file.")
    return _load_lexicon(path, classes)


def _load_lexicon(path: Path, classes: ClassNames) -> Bundle:
    from moda_jax.instruments.linear.lexicon import lexicon_instrument
    from moda_jax.io.lexicons import Entries, read_lexicon

    words, names, weights = read_lexicon(path)
    if len(names) < 2:
        raise ModaError(
            f"The lexicon {path} has one class, {listed(names)}, and needs two or more."
        )
    given = class_mapping(classes or {}, names, "classes")
    if len(set(given.values())) > 1:  # Categories that get one name are added up.
        names = list(dict.fromkeys(given[number] for number in sorted(given)))
        members = [[given.get(i) == name for name in names] for i in range(weights.shape[1])]
        weights, classes = weights @ np.array(members), None
    return Bundle(tuple(names), lexicon_instrument(Entries(words, names, weights))).renamed(classes)
