"""`export`: a model in a form that other tools read."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Literal, overload

import numpy as np
import pyarrow as pa
from scipy.sparse import diags_array

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, check_choice, listed, warn
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.study.names import ClassNames
from moda_jax.study.sketch import as_entries
from moda_jax.workflows.load import ADAPTATION_KEY, SKETCHES_KEY, BundleLike, load

if TYPE_CHECKING:
    import pandas as pd

# The last is written last, and shows that the folder is whole.
TRANSFORMERS_FILES = (
    *("model.safetensors", "tokenizer.json", "tokenizer_config.json", "config.json"),
    "MODA.md",
)
_WITHOUT_WORDS = (
    "Transformers cannot hold the word features beside the encoder, so the export leaves them out. "
    "Its predictions differ somewhat from the bundle's, and the card's figures are the bundle's. "
    "Training with --max_terms=0 gives a bundle that exports whole."
)


@dataclass(frozen=True, repr=False)
class ModelFiles:
    """The contents of a model's folder by file name, for `save` to write."""

    files: dict[str, bytes]

    def __repr__(self) -> str:
        return f"<ModelFiles: {listed(self.files)}>"


@overload
def export(
    bundle: BundleLike, format: Literal["lexicon"] = ..., *, classes: ClassNames = None
) -> pd.DataFrame: ...
@overload
def export(
    bundle: BundleLike, format: Literal["transformers"], *, classes: ClassNames = None
) -> ModelFiles: ...
def export(
    bundle: BundleLike, format: str = "lexicon", *, classes: ClassNames = None
) -> pd.DataFrame | ModelFiles:
    """A bundle for other tools, adaptation included.

    Args:
        bundle: A `Bundle`, or what `load` takes.
        format: `"lexicon"` gives a linear bundle as a table of `word` and a weight per class,
            strongest first. A weight is what one occurrence adds to that class's score. The
            intercept and the discounts for repeats and long texts have no place in a lexicon.
            Its last rows, of weight 0, hold the sketches of the texts that the bundle has seen.
            `"transformers"` gives an encoder bundle as the files of a Transformers classifier.
        classes: New names for the model's classes, as for `load`.

    >>> export("bundle", "lexicon").columns.tolist()
    ['word', 'negative', 'positive']
    """
    check_choice("format", format, _FORMATS)
    model = load(bundle, classes=classes)
    exported = _FORMATS[format](model)
    if exported is None:
        raise ModaError(
            f"A bundle of the kind {model.instrument.kind!r} has no {format} form. "
            "--format=lexicon is for linear bundles, and --format=transformers for encoders."
        )
    return exported


def _lexicon(model: Bundle) -> pd.DataFrame | None:
    lexicon = model.instrument.lexicon()
    if lexicon is None:
        return None
    if (
        isinstance(model.instrument, Linear)
        and model.instrument.featuriser.rules.tokenizer == "grams"
    ):
        raise ModaError("This model's terms are character n-grams, which a lexicon cannot hold.")
    weights = lexicon.scores[:, 0]
    if model.adapter is not None:
        unbiased = model.adapter._replace(bias=np.zeros_like(model.adapter.bias))
        weights = unbiased.logits(lexicon.scores, diags_array(lexicon.values))
    strength = np.ptp(weights, axis=1)
    order = np.argsort(-strength, kind="stable")
    if lexicon.additive:
        order = order[: np.count_nonzero(strength)]
    else:  # A table with no negative weight is read as a dictionary again, and scores the same.
        weights = weights - weights.min(1, keepdims=True)
    sketches = pa.array(as_entries(model.seen), lexicon.terms.type)
    words = pa.concat_arrays([lexicon.terms.take(order), sketches])
    weights = np.pad(weights[order], ((0, len(sketches)), (0, 0)))
    return pa.table([words, *weights.T], names=["word", *model.classes]).to_pandas()


def _transformers(model: Bundle) -> ModelFiles | None:
    from moda_jax.instruments.encoder.export import transformers_files
    from moda_jax.instruments.encoder.instrument import EncoderInstrument
    from moda_jax.report.card import model_card

    if not isinstance(model.instrument, EncoderInstrument):
        return None
    heads, adapter = model.instrument.heads, model.adapter
    weights, bias = heads.weights[:, 0], heads.intercepts[0]
    if adapter is not None:
        unbiased = adapter._replace(bias=np.zeros_like(adapter.bias))
        weights = unbiased.logits(heads.weights, np.eye(len(weights)))
        bias = adapter._replace(weights=None).logits(heads.intercepts[None])[0]
    notes: dict[str, object] = {SKETCHES_KEY: as_entries(model.seen)}
    if model.adaptation:
        notes[ADAPTATION_KEY] = asdict(model.adaptation)
    encoder, left_out = model.instrument, model.instrument.words and _WITHOUT_WORDS
    files = transformers_files(encoder.model, model.variable.classes, weights, bias, notes)
    if left_out:
        warn(left_out)
    facts = model.training and replace(model.training, top_words=())
    exported = replace(model, instrument=replace(encoder, words=None), training=facts)
    card = model_card(exported, left_out or True)
    return ModelFiles(files | {TRANSFORMERS_FILES[-1]: card.encode()})


_FORMATS = {"lexicon": _lexicon, "transformers": _transformers}
