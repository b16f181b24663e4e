"""The pretrained encoder that labels alone are learned on."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.errors import ModaError
from moda_jax.instruments.heads import Heads
from moda_jax.instruments.stack import Member
from moda_jax.pretrained.hub import Pinned, locate
from moda_jax.pretrained.sentence_models import DEFAULT_BASE, sentence_settings
from moda_jax.pretrained.subwords import Subwords
from moda_jax.text.tokens import tokenize

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Style and tone show best at this share of a model's depth, and topics in its last layer.
_MIDDLE = 2 / 3
# A multilingual vocabulary is at least this large, and splits the words of every language.
_MULTILINGUAL_TOKENS = 100_000
# An English vocabulary holds about 90% of the longer words of English whole, and few of others.
_LEAST_WHOLE_WORDS, _SHORTEST_WORD, _TEXTS_TRIED = 0.65, 4, 300


def base_member(base: Path | None, texts: pa.Array) -> tuple[Member | None, list[str]]:
    """A member on `base`, and warnings. If the default cannot be fetched, there is no member."""
    try:
        location, _ = locate(base or Path(f"{DEFAULT_BASE}@main"))
        settings = sentence_settings(location)
        from moda_jax.instruments.encoder.instrument import EncoderInstrument
        from moda_jax.instruments.encoder.model import View, load_base

        loaded = load_base(location, unescapes=True)
    except ModaError:
        if base:
            raise
        return None, [
            f"The encoder {DEFAULT_BASE} could not be fetched, so the model reads words alone, and "
            "is less accurate. The intervals still hold. Connect once to get it, or add "
            "--base=none."
        ]
    view = View(loaded.layers_at(_MIDDLE, 1), *settings)
    model = loaded.viewed(view)
    no_heads = Heads(
        np.zeros((model.network.width, 1, 0), np.float32), np.zeros((1, 0), np.float32), None
    )
    name = location.name.rpartition("/")[2] if isinstance(location, Pinned) else "encoder"
    member, warnings = Member(name, EncoderInstrument.on(location, model, no_heads, view)), []
    is_multilingual = model.architecture.config.vocabulary >= _MULTILINGUAL_TOKENS
    if (
        not is_multilingual
        and (whole := _whole_words(loaded.model.subwords, texts)) < _LEAST_WHOLE_WORDS
    ):
        warnings.append(
            f"The encoder {name} knows only {whole:.0%} of this table's longer words, so it may "
            f"not know their language. The intervals still hold. For a better model, use "
            f"--base={_MULTILINGUAL}."
        )
    return member, warnings


def _whole_words(subwords: Subwords, texts: pa.Array) -> float:
    """The share of the longer running words that are one known token."""
    some = texts.take(np.arange(0, len(texts), 1 + len(texts) // _TEXTS_TRIED))
    tokens = tokenize(pc.utf8_slice_codeunits(some, 0, 1000), "web")
    is_long = pc.match_substring_regex(tokens.words, rf"^[\pL\pM]{{{_SHORTEST_WORD},}}$")
    counts = np.bincount(tokens.documents.values, minlength=len(is_long)) * np.asarray(is_long)
    _, known = subwords.numbers(pc.binary_join_element_wise("", tokens.words, " "))
    is_whole = (known.lengths == 1) & (known.means() == 1)
    return float(np.average(is_whole, weights=counts)) if counts.any() else 1.0
