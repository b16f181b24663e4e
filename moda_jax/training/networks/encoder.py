"""Fine-tuning a transformer, for a producer."""

import math
from dataclasses import replace

from moda_jax.instruments.encoder.instrument import EncoderInstrument
from moda_jax.instruments.encoder.model import load_base
from moda_jax.instruments.networks.network import EXAMPLE, initial_params
from moda_jax.pretrained.hub import locate
from moda_jax.text.selection import without_terms
from moda_jax.training.corpus import Corpus, texts_for_vectors
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.networks.fusion import folded, with_fusion
from moda_jax.training.networks.run import Schedule
from moda_jax.training.networks.training import train_network
from moda_jax.training.options import Options

_FEWEST_EXAMPLES = 16_000


def train_encoder(corpus: Corpus, options: Options) -> tuple[EncoderInstrument, TrainingFacts]:
    location, is_paper = locate(options.source)[0], options.recipe == "paper"
    model = replace(load_base(location, cut=is_paper, unescapes=not is_paper).model, pooling="tanh")
    if options.fusion != "none":
        texts = without_terms(texts_for_vectors(corpus, options.seed), options.excluded_terms)
        model = with_fusion(model, texts, options.seed)
    params = initial_params(model.network.body, options.seed, model.params, EXAMPLE)
    trained = train_network(
        replace(model, params=params).network,
        replace(corpus, texts=without_terms(corpus.texts, options.excluded_terms)),
        options,
        schedule_for(options.recipe, model.network.width, len(corpus.labels)),
        new=lambda name: name.startswith("body/pooler/"),
        only_fusion=options.fusion == "fixed",
    )
    model, fusion = replace(model, params=trained.params), None
    if options.fusion != "none":
        model, fusion = folded(model)
    origin = EncoderInstrument.on(location, model, trained.heads).origin
    origin = replace(origin, finetuned=True, fusion=fusion)
    return EncoderInstrument(trained.heads, origin, model), trained.facts


def schedule_for(recipe: str, width: int, rows: int) -> Schedule:
    if recipe == "paper":
        return Schedule(epochs=8, batch=25, rate=1e-5, new_rate=1e-5, decay=False)
    # Three epochs of a small corpus are too few steps for the new head to learn in.
    epochs = min(max(3, math.ceil(_FEWEST_EXAMPLES / rows)), 20)
    # Under Adam, the rate that suits a layer falls with its width.
    return Schedule(epochs=epochs, batch=32, rate=3e-5 * 768 / width, new_rate=5e-4, decay=True)
