"""Which terms of a corpus may enter a vocabulary."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from moda_jax.arrow import in_batches, pc
from moda_jax.shapes import Bool, Int
from moda_jax.text.cleaning import Tokenizer
from moda_jax.text.entities import unescaped
from moda_jax.text.tokens import Tokens, tokenize
from moda_jax.text.vocabulary import stems_of

# Rarer terms can give documents back: those of one document share a weight, and chain up.
# Copies and quotations of a text count as that one text.
MIN_DOCUMENTS = 3

# Numbers of three digits or more, years aside, are parts of addresses and telephone numbers.
_LONG_NUMBER, _YEAR = r"\p{Nd}{3}", r"^(?:19|20)\d\ds?$"
LONGEST_WORD = 40
_SHORTEST_HIDDEN = 5


def candidate_terms(tokens: Tokens, *, pairs: bool, stem_lengths: Sequence[int]) -> pa.Array:
    """Terms that occur often enough to be in `MIN_DOCUMENTS` documents, commonest first."""
    words, values = tokens.words, tokens.documents.values
    numeric = pc.and_not(*(pc.match_substring_regex(words, each) for each in (_LONG_NUMBER, _YEAR)))
    allowed = pc.and_not(pc.less_equal(pc.utf8_length(words), LONGEST_WORD), numeric)
    word_counts = np.bincount(values, minlength=len(words)) * allowed.to_numpy(zero_copy_only=False)
    terms, counts = [words], [word_counts]

    for length in stem_lengths:
        stems = stems_of(words, length).dictionary_encode()
        terms.append(stems.dictionary)
        numbers = stems.indices.fill_null(-1).to_numpy() + 1
        counts.append(np.bincount(numbers, word_counts, len(stems.dictionary) + 1)[1:])

    if pairs:
        usable = np.append((word_counts >= MIN_DOCUMENTS)[values], False)
        starts_pair = usable & np.roll(usable, -1)
        starts_pair[tokens.documents.offsets - 1] = False
        keys = values[:-1] * np.int64(len(words)) + values[1:]
        keys, pair_counts = np.unique(keys[starts_pair[: len(keys)]], return_counts=True)
        common = pair_counts >= MIN_DOCUMENTS
        first, second = np.divmod(keys[common], len(words))
        terms.append(pc.binary_join_element_wise(words.take(first), words.take(second), " "))
        counts.append(pair_counts[common])

    table = pa.table({"term": pa.concat_arrays(terms), "count": np.concatenate(counts)})
    table = table.filter(pc.greater_equal(table["count"], MIN_DOCUMENTS))
    # Ties go by spelling: the order of first appearance would spell out the first document.
    return table.sort_by([("count", "descending"), ("term", "ascending")])["term"].combine_chunks()


def document_frequencies(
    counts: csr_array, distinct: Int[np.ndarray, " distinct"], copied: csr_array
) -> tuple[Int[np.ndarray, " terms"], Int[np.ndarray, " terms"]]:
    """How many `distinct` documents hold each term, and how many hold it in words of their own.

    `copied` counts the uses in copies and quotations.
    """
    rows, terms = cast(tuple[int, int], counts.shape)
    in_all = np.zeros(terms, int)
    np.add.at(in_all, counts.indices, 1)
    in_repeats = np.bincount(counts[np.delete(np.arange(rows), distinct)].indices, None, terms)
    entries = copied.tocoo()
    uses = np.asarray(counts[entries.coords]) if entries.nnz else entries.data
    only_copied = entries.coords[1][(uses > 0) & (entries.data >= uses)]
    return in_all - in_repeats, in_all - np.bincount(only_copied, None, terms)


def with_variants(excluded: Sequence[str], texts: pa.Array) -> list[str]:
    """Add the texts' words that hide an excluded one: hashtags, compounds and other accents.

    A word hides any entry, or word of an entry, of five letters or more that it contains. A
    hashtag hides shorter ones too.

    >>> with_variants(["Ann Müller"], pa.array(["#TeamAnn and mullers, annual #news"]))
    ['Ann Müller', 'TeamAnn', 'mullers']
    """
    entries = [
        re.findall(r"[^\W_]+", entry)
        for entry in _folded(pa.array(excluded, pa.string())).to_pylist()
    ]
    parts = {part for words in entries for part in (*words, "".join(words)) if part}
    if not parts:
        return list(excluded)
    long = [part for part in parts if len(part) >= _SHORTEST_HIDDEN]
    in_hashtag = "|".join(part for part in parts if len(part) > 1) or "$."
    hides = re.compile("|".join([*long, f"^(?:{'|'.join(parts)})$", f"#.*(?:{in_hashtag})"]))
    found = set()
    for batch in in_batches(texts):
        pieces = unescaped(pc.utf8_split_whitespace(batch).values.unique())
        suspects = pieces.filter(pc.match_substring_regex(_folded(pieces), "|".join(parts)))
        normal = " ".join(pc.utf8_normalize(suspects, "NFKC").to_pylist())
        words = re.findall(r"#?\w+", normal)
        folded = _folded(pa.array(words, pa.string())).to_pylist()
        found |= {word for word, plain in zip(words, folded, strict=True) if hides.search(plain)}
    return [*excluded, *sorted({word.lstrip("#") for word in found} - {*excluded})]


def _folded(texts: pa.Array) -> pa.Array:
    """In lower case, without accents."""
    decomposed = pc.utf8_normalize(pc.utf8_lower(texts), "NFKD")
    return pc.utf8_normalize(
        pc.replace_substring_regex(decomposed, r"[\x{300}-\x{36f}]", ""), "NFC"
    )


def without_terms(texts: pa.Array, excluded: Sequence[str]) -> pa.Array:
    """The texts less every word of the excluded entries, for models that read whole texts.

    >>> without_terms(pa.array(["New Yorker in new york"]), ["New York"]).to_pylist()
    [' Yorker in  ']
    """
    words = {word for entry in excluded for word in re.findall(r"\w+", entry.casefold())}
    if not words:
        return texts

    def kept(word: re.Match[str]) -> str:
        return "" if word[0].casefold() in words else word[0]

    plain = unescaped(texts).to_pylist()  # Or `M&uuml;ller` would hide an excluded name.
    return pa.array([re.sub(r"\w+", kept, text) for text in plain], texts.type)


def is_excluded(
    terms: pa.Array, excluded: Sequence[str], tokenizer: Tokenizer
) -> Bool[np.ndarray, " terms"]:
    """Mark every word of the excluded entries, with its stems and its pairs."""
    words = tokenize(pa.array(excluded, pa.string()), tokenizer).words.to_pylist()
    stems = [word[: end + 1] + "*" for word in words for end in range(len(word))]
    return is_or_holds(terms, pa.array([*words, *stems], pa.string()))


def is_or_holds(terms: pa.Array, banned: pa.Array) -> Bool[np.ndarray, " terms"]:
    """Mark the banned terms, and the pairs that hold one."""
    halves = pc.split_pattern(terms, " ")
    holders = pc.list_parent_indices(halves).filter(pc.is_in(halves.values, banned))
    return np.bincount(holders.to_numpy(), minlength=len(terms)) > 0
