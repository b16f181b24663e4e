"""A lexicon as a linear model: a text scores the sum of the entries that it holds."""

import re
import unicodedata

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed, warn
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.instruments.linear.lexicon_files import Entries
from moda_jax.text.features import Featuriser, TextRules
from moda_jax.text.tokens import tokenize
from moda_jax.text.vocabulary import Vocabulary

_RULES = TextRules("web", "binary", pairs=False, stem_lengths=(), max_terms=50_000)
_WORD_BREAKS = re.compile(r"[\s_'\u2019-]|\ufe0f")
# Most lexicons hold a few emoticons that are no words here. More is worth a warning.
_MOST_SKIPPED = 0.1


def lexicon_instrument(entries: Entries) -> Linear:
    """Entries that become the same term, such as `Good` and `good`, take their mean weight."""
    tokens = tokenize(pa.array(entries.words, pa.string()), _RULES.tokenizer).to_lists()
    terms = np.array(list(map(_term, entries.words, tokens)))
    usable = terms != ""
    skipped = [word for word, term in zip(entries.words, terms, strict=True) if not term]
    if not usable.any():
        raise ModaError(f"No entry of the lexicon is a word or two: {listed(skipped, 3)}.")
    if len(skipped) > _MOST_SKIPPED * len(terms):
        warn(f"Lexicon entries that are not one or two words are left out: {listed(skipped, 3)}.")

    distinct, rows, counts = np.unique(terms[usable], return_inverse=True, return_counts=True)
    weights = np.zeros((len(distinct), len(entries.classes)), np.float32)
    np.add.at(weights, rows, entries.weights[usable] / counts[rows, None])
    featuriser = Featuriser(
        _RULES, Vocabulary(pa.array(distinct.tolist())), np.ones(len(distinct), np.float32)
    )
    return Linear(featuriser, weights[:, None], np.zeros_like(weights[:1]), anchor=None)


def _term(entry: str, words: list[str]) -> str:
    """The term for an entry, or "" if cleaning made it something else, as `d:` becomes `d`."""
    entry = unicodedata.normalize("NFKC", entry).strip().lower()
    is_stem = entry.endswith("*")
    spelling = re.sub(r"n['\u2019]t", "not", entry.removesuffix("*"))
    unchanged = _WORD_BREAKS.sub("", spelling) == _WORD_BREAKS.sub("", "".join(words))
    lost_an_end = not words or _WORD_BREAKS.match(spelling[:1]) or spelling.endswith(("-", "_"))
    if not unchanged or lost_an_end or len(words) > (1 if is_stem else 2):
        return ""
    return " ".join(words) + "*" * is_stem
