"""A transformer with its weights and its tokenizer."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib.metadata import version

import msgspec
import numpy as np

import moda_jax
from moda_jax.errors import ModaError
from moda_jax.instruments.networks.network import Layout, Network, Params, check_params
from moda_jax.io.outputs import staged_file
from moda_jax.models.transformer import Encoder, Pooling
from moda_jax.pretrained.families import DOMAIN_WORDS, FAMILIES
from moda_jax.pretrained.files import Architecture, Pretrained, read_arrays, read_pretrained
from moda_jax.pretrained.hub import Location, Pinned
from moda_jax.pretrained.subwords import Subwords
from moda_jax.runtime.cache import cache_folder

_ROW_LENGTHS = range(64, 512, 64)
_STEP_TOKENS = 512


@dataclass(frozen=True, eq=False)
class Model:
    architecture: Architecture
    subwords: Subwords
    pooling: Pooling
    cut: bool
    params: Params

    @cached_property
    def network(self) -> Network:
        config, window = self.architecture.config, self.architecture.window
        fused = DOMAIN_WORDS in self.params
        layout = Layout((*(n for n in _ROW_LENGTHS if n < window), window), _STEP_TOKENS, self.cut)
        body = Encoder(config, self.pooling, fused=fused)
        return Network(body, self.params, self.subwords, layout, config.width)


@dataclass(frozen=True, eq=False)
class Base:
    """A pretrained model. A classifier's comes with its classes and its last layer."""

    model: Model
    classes: tuple[str, ...]
    kernel: np.ndarray | None
    bias: np.ndarray | None


def load_base(
    location: Location, *, classifier: bool = False, cut: bool = False, unescapes: bool = False
) -> Base:
    """A commit never changes, so its model is loaded once, and remembers recent texts."""
    return (load_once if isinstance(location, Pinned) else _load)(
        location, classifier, cut, unescapes
    )


def _load(location: Location, classifier: bool, cut: bool, unescapes: bool) -> Base:
    found = cached_settings(location)
    if classifier and not found.classes:
        raise ModaError(
            f"{location} is not a classifier that picks one class for a text. Train one on it "
            f"with `moda train --model=frozen --base={location}`."
        )
    params = read_arrays(location, found, classifier)
    kernel, bias = (params.pop(f"classifier/{name}", None) for name in ("kernel", "bias"))
    pooling = FAMILIES[found.architecture.family].pooling if classifier else "mean"
    subwords = replace(found.subwords, unescapes=unescapes)
    model = Model(found.architecture, subwords, pooling, cut, params)
    try:
        check_params(model.network.body, params)
        if kernel is not None and kernel.shape != (len(found.classes), model.network.width):
            raise ValueError("the last layer does not fit the classes")
    except ValueError as error:
        raise ModaError(f"The model {location} is damaged: {error}. Get a fresh copy.") from error
    return Base(model, found.classes, kernel, bias)


load_once = lru_cache(maxsize=2)(_load)


def cached_settings(location: Location) -> Pretrained:
    """Transformers takes seconds to import, so what it says of a commit is kept in the cache."""
    if not isinstance(location, Pinned):
        return read_pretrained(location)
    name = f"{location.revision}-{moda_jax.__version__}-{version('transformers')}.json"
    path = cache_folder() / "pretrained" / name
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Pretrained)
    found = read_pretrained(location)
    with suppress(OSError), staged_file(path) as file:
        file.write_bytes(msgspec.json.encode(found))
    return found
