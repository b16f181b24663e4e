"""A lexicon as a linear model: a text scores the sum of the entries that it holds."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError, listed, warn
from moda_jax.instruments.linear.instrument import Linear
from moda_jax.instruments.linear.lexicon_entries import Entries
from moda_jax.shapes import Float
from moda_jax.text.features import Featuriser, TextRules
from moda_jax.text.tokens import tokenize
from moda_jax.text.vocabulary import Vocabulary

_RULES = TextRules("web", "binary", pairs=False, stem_lengths=(), max_terms=50_000)
_WORD_BREAKS = re.compile(r"[\s_'\u2019-]|\ufe0f")
# Most lexicons hold a few emoticons and phrases. A list of mostly such entries is one of texts.
_MOST_SKIPPED = 0.75


def lexicon_instrument(entries: Entries) -> Linear:
    """Entries that become the same term, such as `Good` and `good`, take their mean weight."""
    tokens = tokenize(pa.array(entries.words, pa.string()), _RULES.tokenizer).to_lists()
    terms = np.array(list(map(_term, entries.words, tokens)))
    usable = terms != ""
    skipped = [word for word, term in zip(entries.words, terms, strict=True) if not term]
    left_out = f"{len(skipped):,} of {len(terms):,}, such as {listed(skipped[:3])}"
    if len(skipped) > _MOST_SKIPPED * len(terms):
        raise ModaError(f"This is no lexicon. Its entries are not one or two words: {left_out}.")
    if skipped:
        warn(f"Lexicon entries that are not one or two words are left out: {left_out}.")

    distinct, rows, counts = np.unique(terms[usable], return_inverse=True, return_counts=True)
    weights = np.zeros((len(distinct), len(entries.classes)), np.float32)
    np.add.at(weights, rows, entries.weights[usable] / counts[rows, None])
    rules = _RULES if entries.additive else replace(_RULES, weighting="longest")
    featuriser = Featuriser(
        rules, Vocabulary(pa.array(distinct.tolist())), np.ones(len(distinct), np.float32)
    )
    return Linear(featuriser, weights[:, None], _intercepts(weights)[None], anchor=None)


def _intercepts(weights: Float[np.ndarray, "terms classes"]) -> Float[np.ndarray, " classes"]:
    """Where every entry speaks for one of two classes, a text with none belongs to the other."""
    intercepts, leads = np.zeros_like(weights[0]), weights[:, 1] - weights[:, 0]
    leads = leads[leads != 0]
    if len(intercepts) == 2 and len({*np.sign(leads)}) == 1:
        intercepts[1] = -leads[abs(leads).argmin()] / 2
    return intercepts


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
