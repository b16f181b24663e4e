"""A transformer with its weights and its tokenizer."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from importlib.metadata import version
from typing import Literal

import msgspec
import numpy as np

import moda_jax
from moda_jax.errors import ModaError
from moda_jax.instruments.networks.memory import REMEMBERED_BYTES
from moda_jax.instruments.networks.network import Network, Params, RowLayout, check_params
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
    """The features of the `earlier` layers, counted from 1, stand before the last one's."""

    architecture: Architecture
    subwords: Subwords
    pooling: Pooling
    cut: bool
    params: Params
    earlier: tuple[int, ...] = ()

    @cached_property
    def network(self) -> Network:
        config, window = self.architecture.config, self.architecture.window
        fused, count = DOMAIN_WORDS in self.params, 1 + len(self.earlier)
        layout = RowLayout(
            (*(n for n in _ROW_LENGTHS if n < window), window), _STEP_TOKENS, self.cut
        )
        body = Encoder(config, self.pooling, fused=fused, earlier=self.earlier)
        width, memory = count * config.width, count * REMEMBERED_BYTES
        return Network(body, self.params, self.subwords, layout, width, memory, is_costly=True)


@dataclass(frozen=True)
class View:
    """How a pretrained model is turned into features.

    Attributes:
        layers: Those whose states are pooled, in order from 1. None past the last is run.
        pooling, window, prefix: As in `SentenceSettings`.
    """

    layers: tuple[int, ...]
    pooling: Literal["mean", "first"]
    window: int | None
    prefix: str


@dataclass(frozen=True, eq=False)
class Base:
    """A pretrained model. A classifier's comes with its classes and its last layer."""

    model: Model
    classes: tuple[str, ...]
    kernel: np.ndarray | None
    bias: np.ndarray | None

    def layers_at(self, *shares: float) -> tuple[int, ...]:
        """The distinct layers at these shares of the model's depth, in order from 1."""
        depth = self.model.architecture.config.layers
        return tuple(sorted({max(round(share * depth), 1) for share in shares}))

    @cached_property
    def viewed(self) -> Callable[[View], Model]:
        """Equal views give the same model, and so share the texts that it remembers."""
        return lru_cache(maxsize=3)(partial(_viewed, self.model))


def _viewed(model: Model, view: View) -> Model:
    whole, (*earlier, depth) = model.architecture, view.layers
    subwords, window = model.subwords.prefixed(view.prefix), min(view.window or 512, whole.window)
    if not (0 < view.layers[0] <= depth <= whole.config.layers and len(subwords.ends) < window):
        raise ModaError("The layers or the prefix do not fit the base model. Get a fresh copy.")
    architecture = replace(whole, config=replace(whole.config, layers=depth), window=window)
    unused = tuple(f"transformer/layer_{n}/" for n in range(depth, whole.config.layers))
    params = {name: each for name, each in model.params.items() if not name.startswith(unused)}
    return Model(architecture, subwords, view.pooling, model.cut, params, tuple(earlier))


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
