"""A transformer as an instrument."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.instruments.base import Anchor, Block, Description, Reading
from moda_jax.instruments.encoder.model import Model, View, load_base
from moda_jax.instruments.heads import Heads
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.instruments.networks.instrument import Neural, restored_arrays, stored_arrays
from moda_jax.instruments.networks.network import Network, Params, check_params
from moda_jax.io.bundle_folder import Stored, from_folder, in_folder
from moda_jax.models.transformer import Pooling
from moda_jax.pretrained.families import FAMILIES
from moda_jax.pretrained.files import Architecture
from moda_jax.pretrained.hub import Location, Pinned
from moda_jax.pretrained.subwords import Subwords


@dataclass(frozen=True)
class Origin:
    """`base` is `None` for a model from a folder, since a bundle holds no path.

    `fusion` is the alpha and beta that are folded into the word table. `unescapes` says
    whether HTML entities are replaced before a text is read. A frozen model may have a `view`.
    """

    base: Pinned | None
    pooling: Pooling
    cut: bool
    finetuned: bool = False
    fusion: tuple[float, float] | None = None
    unescapes: bool = False
    view: View | None = None


@dataclass(frozen=True)
class _Copy:
    """The settings of a model that the bundle holds whole."""

    architecture: Architecture
    ends: tuple[int, ...]
    padding: int
    unknown: int


@dataclass(frozen=True)
class _Settings:
    origin: Origin
    anchor: Anchor | None
    copy: _Copy | None
    words: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class EncoderInstrument(Neural):
    """`own` is the model if the Hub does not have it. Otherwise it is fetched when first needed.

    The scores of `words` are added to the heads'. They average 0 on the producer's texts, so the
    heads can score without them.
    """

    kind: ClassVar[str] = "encoder"

    origin: Origin
    own: Model | None
    words: Linear | None = None

    @classmethod
    def on(cls, location: Location, model: Model, heads: Heads, view: View | None = None) -> Self:
        """Heads on a pretrained model that stays as it is."""
        base = location if isinstance(location, Pinned) else None
        unescapes = model.subwords.unescapes
        origin = Origin(base, model.pooling, model.cut, unescapes=unescapes, view=view)
        return cls(heads, origin, None if base else model)

    @cached_property
    def model(self) -> Model:
        origin = self.origin
        if self.own is not None:
            return self.own
        assert origin.base is not None
        is_classifier = origin.pooling not in ("mean", "first")
        base = load_base(
            origin.base, classifier=is_classifier, cut=origin.cut, unescapes=origin.unescapes
        )
        model = base.viewed(origin.view) if origin.view else base.model
        if model.network.width != self.shape[0]:
            raise ModaError(f"The bundle does not fit its base {origin.base}. Get a fresh copy.")
        return model

    @property
    def blocks(self) -> tuple[Block, ...]:
        if self.origin.view is None or self.origin.finetuned:
            return super().blocks
        count = len(self.origin.view.layers)
        earlier = Block("dense", self.shape[0] // count, self)
        return (*[earlier] * (count - 1), earlier._replace(kind="embedding"))

    def read(self, inputs: pa.Array) -> Reading:
        reading = super().read(inputs)
        if self.words is None:
            return reading
        by_words = self.words.read(inputs)
        return reading._replace(scores=reading.scores + by_words.scores, words=by_words.words)

    @property
    def network(self) -> Network:
        return self.model.network

    def without_encoder(self) -> Linear | None:
        return self.words

    def encoder_seconds(self, inputs: pa.Array) -> float:
        return self.network.seconds_for(inputs)

    def changed(self, params: Params, heads: Heads) -> Self:
        origin = replace(self.origin, finetuned=True)
        return type(self)(heads, origin, replace(self.model, params=params))

    def description(self) -> Description:
        origin, base = self.origin, self.origin.base
        facts = {
            "base model": f"{base.name}, revision {base.revision}" if base else "from a folder",
            "encoder": "fine-tuned" if origin.finetuned else "as it came",
            "features": "mean of the tokens" if origin.pooling == "mean" else "first token",
            "long texts": "cut at the first window" if origin.cut else "mean over windows",
        }
        if view := origin.view:
            facts["layers"] = ", ".join(map(str, view.layers))
            facts |= {"prefix": repr(view.prefix)} if view.prefix else {}
            facts |= {"window": f"{view.window} tokens"} if view.window else {}
        if self.words:
            facts["terms beside it"] = f"{self.words.shape[0]:,}"
        if origin.fusion:
            facts |= {"alpha": f"{origin.fusion[0]:.4f}", "beta": f"{origin.fusion[1]:.4f}"}
        if origin.finetuned:
            return Description(facts, ("fused network" if origin.fusion else "network",))
        holding = "heads" if base else "copy"
        return Description(facts, (holding, "terms") if self.words else (holding,))

    def stored(self) -> Stored:
        copy, arrays = None, stored_arrays(self.heads, self.own.params if self.own else {})
        if self.own:
            words = self.own.subwords
            copy = _Copy(self.own.architecture, words.ends, words.padding, words.unknown)
            arrays["tokenizer"] = np.frombuffer(words.definition.encode(), np.uint8)
        beside, terms = None, pa.array([], pa.string())
        if self.words:
            beside, of_words, terms = self.words.stored()
            arrays |= in_folder("words", of_words)
        settings = msgspec.to_builtins(_Settings(self.origin, self.anchor, copy, beside))
        return Stored(settings, arrays, terms)

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        settings = msgspec.convert(stored.metadata, _Settings)
        origin, copy = settings.origin, settings.copy
        layers = origin.view.layers if origin.view else (1,)
        width = len(stored.arrays["weights"])
        if not layers or width % len(layers) or [*layers] != sorted({*layers}):
            raise ValueError("its layers do not fit its heads")
        width = copy.architecture.config.width * len(layers) if copy else width
        heads, params = restored_arrays(stored, settings.anchor, width)
        words = None
        if settings.words is not None:
            of_words = from_folder("words", stored.arrays)
            words = Linear.restore(Stored(settings.words, of_words, stored.terms))
            if words.intercepts.shape != heads.intercepts.shape:
                raise ValueError("its terms do not fit its heads")
        if copy is None:
            if origin.base is None:
                raise ValueError("it neither holds nor names a model")
            return cls(heads, origin, None, words)

        architecture, config = copy.architecture, copy.architecture.config
        if (
            architecture.family not in FAMILIES
            or not 0 < config.layers < len(params)
            or not len(copy.ends) < architecture.window <= config.positions
            or not 0 < layers[0] <= layers[-1] <= config.layers
        ):
            raise ValueError("the model's settings do not fit its arrays")
        definition = stored.arrays["tokenizer"].tobytes().decode()
        subwords = Subwords(definition, copy.ends, copy.padding, copy.unknown, origin.unescapes)
        subwords.check(config.vocabulary)
        model = Model(architecture, subwords, origin.pooling, origin.cut, params, layers[:-1])
        check_params(model.network.body, params)
        return cls(heads, origin, model, words)


def classifier_at(location: Location) -> tuple[tuple[str, ...], EncoderInstrument]:
    """Somebody's classifier, whose label frequencies nobody knows."""
    base = load_base(location, classifier=True)
    assert base.kernel is not None
    assert base.bias is not None
    heads = Heads(base.kernel.T[:, None], base.bias[None], None)
    return base.classes, EncoderInstrument.on(location, base.model, heads)
