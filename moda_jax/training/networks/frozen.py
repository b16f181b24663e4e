"""Heads on a transformer that stays as it is. Our recipe chooses its layer, and adds words."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from moda_jax.instruments.base import Anchor
from moda_jax.instruments.encoder.instrument import EncoderInstrument
from moda_jax.instruments.encoder.model import View, load_base
from moda_jax.instruments.heads import Heads
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.pretrained.hub import locate
from moda_jax.pretrained.sentence_models import sentence_settings
from moda_jax.shapes import Float
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.heads.dense import DenseFit, features_of, rows_to_tune_on, train_dense_heads
from moda_jax.training.heads.tuning import Tuned, held_out_loss
from moda_jax.training.linear.training import NoTermsError, fitted_terms, top_words
from moda_jax.training.options import Options

# The layers to choose among, as shares of the model's depth.
_DEPTHS = (1 / 2, 2 / 3, 5 / 6, 1)
_SHARES_OF_WORDS = (0.1, 0.2, 0.3, 0.4, 0.5)


def train_frozen(corpus: Corpus, options: Options) -> tuple[EncoderInstrument, TrainingFacts]:
    location, _ = locate(options.source)
    if options.recipe == "paper":
        model = load_base(location, cut=True).model
        heads, facts = train_dense_heads(corpus, model.network, options)
        return EncoderInstrument.on(location, model, heads), facts

    base = load_base(location, unescapes=True)
    layers = base.layers_at(*_DEPTHS)
    every = View(layers, *sentence_settings(location))
    rows = rows_to_tune_on(corpus, base.model.network, options.seed)
    sample = corpus.only(rows)
    blocks = features_of(sample, base.viewed(every).network)  # One pass gives every layer.
    by_layer = zip(*(np.split(block, len(layers), 1) for block in blocks), strict=True)
    fits = [DenseFit.tuned_on(sample, np.concatenate(parts), options) for parts in by_layer]
    blocks.clear()
    layer, fit = min(zip(layers, fits, strict=True), key=lambda each: each[1].tuned.loss)

    view = replace(every, layers=(layer,))
    model = base.viewed(view)
    fit = fit if rows.all() else fit.on_all(corpus, model.network, options.seed)
    instrument = EncoderInstrument.on(location, model, fit.heads(corpus), view)
    chosen = f"layer {layer} of {layers[-1]}, {fit.chosen}"
    try:
        if options.max_terms == 0:
            raise NoTermsError
        featuriser, mean, by_words = fitted_terms(corpus, rows, options)
    except NoTermsError:
        return instrument, fit.tuned.facts(corpus, rows, options, chosen)

    share, blend = _blend(sample, fit.tuned, by_words)
    words = Linear(featuriser, *by_words.heads(corpus, mean))
    facts = blend.facts(corpus, rows, options, f"{chosen}, {share:.0%} of each score from words")
    return _with_words(instrument, words, mean, share), replace(facts, top_words=top_words(words))


def _blend(sample: Corpus, by_encoder: Tuned, by_words: Tuned) -> tuple[float, Tuned]:
    """The words' share of the logits with the least held-out loss, and that blend's record."""

    def blended(share: float) -> Tuned:
        pairs = zip(by_encoder.held_out, by_words.held_out, strict=True)
        logits = [(1 - share) * first + share * second for first, second in pairs]
        return by_encoder._replace(held_out=logits, fits=by_encoder.fits + by_words.fits)

    def loss(share: float) -> float:
        return held_out_loss(sample, blended(share).judged, by_encoder.by_domain)

    share = min(_SHARES_OF_WORDS, key=loss)
    return share, blended(share)


def _with_words(
    encoder: EncoderInstrument, words: Linear, mean: Float[np.ndarray, " terms"], share: float
) -> EncoderInstrument:
    """One instrument whose scores are the blend. Its heads take the words' mean score."""
    (weights, intercepts, anchor), other = encoder.heads, words.anchor
    assert anchor is not None
    assert other is not None
    typical = np.tensordot(mean, words.weights, 1).astype(np.float32)
    centre = (
        anchor.centre
        and other.centre
        and np.average([anchor.centre, other.centre], 0, [1 - share, share]).tolist()
    )
    heads = Heads(
        (1 - share) * weights,
        (1 - share) * intercepts + share * (words.intercepts + typical),
        Anchor(anchor.frequencies, tuple(centre) if centre else None),
    )
    centred = Linear(words.featuriser, share * words.weights, -share * typical, None)
    return replace(encoder, heads=heads, words=centred)
