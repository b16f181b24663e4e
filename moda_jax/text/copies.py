"""When two texts count as the same text, and when one quotes another."""

from __future__ import annotations

import re
from itertools import chain

import numpy as np
import pyarrow as pa

from moda_jax.arrow import numbered, pc
from moda_jax.shapes import Bool, Int, UInt64
from moda_jax.text.hashing import mixed, word_hashes
from moda_jax.text.ragged import Ragged, offsets_of
from moda_jax.text.tokens import Tokens

# Shorter runs are mostly stock phrases. `experiments.accuracy` shows what this length costs.
QUOTED_WORDS, _FEWEST_QUOTED_WORDS = 6, 3
# Two characters of Chinese or Japanese, four of Thai, Lao, Burmese or Khmer, or anything else.
_IDEOGRAPHIC, _UNSPACED = r"\u3040-\u30ff\u3400-\u9fff", r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_PIECE = re.compile(rf"[{_IDEOGRAPHIC}]{{1,2}}|[{_UNSPACED}]{{1,4}}|[^{_IDEOGRAPHIC}{_UNSPACED}]+")
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def text_keys(tokens: Tokens) -> UInt64[np.ndarray, " rows"]:
    """A hash of each text, which its copies share.

    Copies have the same words in any order. They may differ in case, punctuation, emoji, HTML
    entities, a link, a handle or a retweet's mark.
    """
    hashes, documents = word_hashes(tokens.words), tokens.documents
    plain = np.where(_is_decoration(tokens.words), np.uint64(0), hashes)
    keys = Ragged(plain[documents.values], documents.offsets).sums()
    if not keys.all():  # A text of nothing but emoji is told apart by them.
        wordless = documents.take(np.flatnonzero(keys == 0))
        keys[keys == 0] = Ragged(hashes[wordless.values], wordless.offsets).sums()
    return keys


def copy_groups(keys: UInt64[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Number the distinct keys from 0, in the order in which they first appear."""
    return numbered(pa.array(keys))


def first_copies(keys: UInt64[np.ndarray, " rows"]) -> Int[np.ndarray, " distinct"]:
    """The first row with each key, in the order of the rows."""
    return np.sort(np.unique(keys, return_index=True)[1])


def copied_words(
    tokens: Tokens, distinct: Int[np.ndarray, " distinct"]
) -> Bool[np.ndarray, " total"]:
    """Which running words an earlier text has already said: those of copies, and of quotations.

    `distinct` holds the `first_copies`.
    """
    documents = tokens.documents
    is_copy = np.ones(len(documents), bool)
    is_copy[distinct] = False
    copied = np.repeat(is_copy, documents.lengths)
    # Decoration comes and goes in copies, and must not break a run of words.
    is_plain = (~_is_decoration(tokens.words))[documents.values]
    # What follows a retweet's mark is a text of its own, however short.
    is_retweet = np.asarray(pc.equal(tokens.words, "rt"))[documents.values]
    offsets = np.union1d(documents.offsets, np.flatnonzero(is_retweet))
    plain = Ragged(documents.values, offsets).keep(is_plain)
    if (pieces := _pieces_of_clauses(tokens.words)) is None:
        copied[is_plain] |= quoted_words(plain)
    else:
        running = pieces.take(plain.values)
        quoted = quoted_words(Ragged(running.values, running.offsets[plain.offsets]))
        copied[is_plain] |= Ragged(quoted, running.offsets).sums()
    return copied


def _pieces_of_clauses(words: pa.Array) -> Ragged | None:
    """Each word as numbered pieces of about a word's length, or `None` if each is one piece.

    In a script without spaces, what `tokenize` takes for a word is a whole clause.
    """
    candidates = np.flatnonzero(np.asarray(pc.invert(pc.string_is_ascii(words))))
    split = {
        n: _PIECE.findall(word)
        for n, word in zip(candidates, words.take(candidates).to_pylist(), strict=True)
    }
    split = {number: pieces for number, pieces in split.items() if len(pieces) > 1}
    if not split:
        return None
    lengths = np.ones(len(words), int)
    lengths[[*split]] = [*map(len, split.values())]
    values = np.repeat(np.arange(len(words)), lengths)
    numbers = numbered(pa.array([*chain(*split.values())]))
    values[np.repeat(lengths > 1, lengths)] = len(words) + numbers
    return Ragged(values, offsets_of(lengths))


def quoted_words(documents: Ragged) -> Bool[np.ndarray, " total"]:
    """Which running words lie in a run that an earlier document holds too.

    A run is `QUOTED_WORDS` words long, or is all of some shorter document. Its last word may be
    cut short, as in a retweet.
    """
    values, starts, lengths = documents.values, documents.offsets[:-1], documents.lengths
    words = mixed(np.arange(values.max(initial=0) + 1, dtype=np.uint64))[values]
    quoted, runs = np.zeros(len(values) + 1, bool), words.copy()
    for size in range(2, QUOTED_WORDS + 1):
        runs = runs[:-1]  # A hash of the `size` words from each place on.
        runs *= _ODD_MULTIPLIER
        runs += words[size - 1 :]
        if size == QUOTED_WORDS:
            places = _repeated(runs)
        elif size >= _FEWEST_QUOTED_WORDS and (lengths == size).any():
            places = _among(runs, runs[starts[lengths == size]])
        else:
            continue
        owners = np.searchsorted(documents.offsets, places, "right") - 1
        fits = places + size <= documents.offsets[owners + 1]
        places, owners = places[fits], owners[fits]
        _, first, run = np.unique(runs[places], return_index=True, return_inverse=True)
        quoted[places[owners != owners[first][run], None] + np.arange(size)] = True
    last = documents.offsets[1:][lengths > 1] - 1
    quoted[last] |= quoted[last - 1]
    return quoted[:-1]


def _is_decoration(words: pa.Array) -> Bool[np.ndarray, " words"]:
    """A retweet's mark, an emoticon, an emoji, "!" or "?". Links and handles are never words."""
    is_symbol = pc.and_not(pc.equal(pc.utf8_length(words), 1), pc.utf8_is_alnum(words))
    is_emoticon = pc.is_in(pc.utf8_slice_codeunits(words, 0, 1), pa.array([*":;=<"]))
    is_mark = pc.is_in(words, pa.array(["rt", "via"]))
    return np.asarray(pc.or_(is_symbol, pc.or_(is_emoticon, is_mark)))


def _among(
    hashes: UInt64[np.ndarray, " n"], wanted: UInt64[np.ndarray, " m"]
) -> Int[np.ndarray, " places"]:
    """The places of the wanted hashes. Their last 16 bits rule out most others, and quickly."""
    may_be_wanted = np.zeros(1 << 16, bool)
    may_be_wanted[wanted.astype(np.uint16)] = True
    places = np.flatnonzero(may_be_wanted.take(hashes.astype(np.uint16)))
    return places[np.asarray(pc.is_in(pa.array(hashes[places]), pa.array(wanted)))]


def _repeated(hashes: UInt64[np.ndarray, " n"]) -> Int[np.ndarray, " places"]:
    """The places, in order, of all hashes that occur twice, and by chance of a few others."""
    # Sorting values is many times quicker than `argsort`, so each takes its place in its low bits.
    bits = len(hashes).bit_length()
    packed = hashes & ~np.uint64((1 << bits) - 1)
    packed |= np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    pairs = np.flatnonzero((packed[1:] ^ packed[:-1]) < (1 << bits))
    is_repeated = np.zeros(len(hashes), bool)
    is_repeated[packed[np.append(pairs, pairs + 1)] & (1 << bits) - 1] = True
    return np.flatnonzero(is_repeated)
