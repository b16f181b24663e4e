"""The rules that turn a piece of text between spaces into words.

Rules run once per distinct piece, not once per occurrence. Patterns are RE2's.
"""

from collections.abc import Callable
from typing import Literal

import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.text.stop_words import ENGLISH_STOP_WORDS

# "web" is "unicode" after HTML entities are replaced, and "grams" is "web" with unspaced scripts
# cut into character n-grams. A bundle names its rules, which never change.
Tokenizer = Literal["grams", "web", "unicode", "paper"]

_ALPHANUMERIC = r"\pL\pM\pN"
# All but ASCII and typographic punctuation. It compiles much faster than Unicode's classes.
_WORDLIKE = r"a-z0-9\x{c0}-\x{200d}\x{2070}-\x{ffff}"
_SITE_ENDINGS = "com|org|net|edu|gov|mil|int|info|biz|app|dev|xyz|blog|name|site|online|[a-z]{2}"

# What could name or locate a person never becomes a word.
_IDENTIFIERS = "|".join(
    [
        r"(?:[a-z][a-z0-9+]*://|www\.|mailto:).*",
        rf"[{_WORDLIKE}_.+%'-]*@[{_WORDLIKE}_][{_WORDLIKE}_.@-]*",  # E-mail, handle.
        rf"(?:[{_WORDLIKE}_-]+\.)+(?:[a-z]{{2,}}/.*|(?:{_SITE_ENDINGS})\b(?:[.?#:].*)?)",
        r"^\W*u/[\w-]+",  # A Reddit handle.
        r"\p{Nd}(?:[-.()/]*\p{Nd}){4,}",  # Telephone, postal and network numbers.
    ]
)
_EMOTICON = r"^(?:[:;=]['-]?[()\[\]dp/|]|</?3)$"
_JOINERS = r"\x{200c}\x{200d}"  # Persian and Indic scripts spell with these.
_SPELLINGS = {
    r"[\x{ad}\x{200e}\x{200f}\x{2060}\x{feff}]": "",  # Invisible characters.
    r"[\x{b4}\x{2018}\x{2019}]": "'",
    r"\x{3c2}": "\N{GREEK SMALL LETTER SIGMA}",  # Lower-casing cannot tell that a sigma is final.
}
_PLAIN_PUNCTUATION = ".,\"'()"


def words_of_pieces(pieces: pa.Array, tokenizer: Tokenizer) -> pa.ListArray:
    """Each piece's words, in order. A list may hold nulls, which are no words."""
    pieces = _where(pc.invert(pc.string_is_ascii(pieces)), pieces, _normalise)
    pieces = pc.utf8_lower(pieces)
    # Most pieces are one word and some plain punctuation, and need no pattern.
    trimmed = pc.ascii_trim(pieces, _PLAIN_PUNCTUATION)
    plain = pc.utf8_is_alpha(trimmed)
    rule = _paper_words if tokenizer == "paper" else _unicode_words
    spaced = _where(pc.invert(plain), pc.if_else(plain, trimmed, pieces), rule)

    lists = pc.utf8_split_whitespace(spaced)
    words = lists.values
    dropped = pc.equal(pc.binary_length(words), 0)
    if tokenizer == "paper":
        stop_word = pc.is_in(words, pa.array(ENGLISH_STOP_WORDS, words.type))
        dropped = pc.or_(dropped, pc.or_(stop_word, pc.match_substring_regex(words, r"\pN")))
    return pa.ListArray.from_arrays(lists.offsets, pc.if_else(dropped, None, words))


def _unicode_words(pieces: pa.Array) -> pa.Array:
    """Letters with their marks, numbers, emoji, `!` and `?`. "n't" becomes "not"."""
    spaced = _without_identifiers(pieces)
    for negation in ("n't", "n`t"):
        spaced = pc.replace_substring(spaced, negation, " not ")
    spaced = pc.replace_substring_regex(spaced, r"[^a-z0-9!?\x{80}-\x{10ffff}]+", " ")
    for mark in "!?":
        spaced = pc.replace_substring(spaced, mark, f" {mark} ")
    spaced = _where(pc.invert(pc.string_is_ascii(spaced)), spaced, _split_beyond_ascii)
    return pc.if_else(pc.match_substring_regex(pieces, _EMOTICON), pieces, spaced)


def _split_beyond_ascii(pieces: pa.Array) -> pa.Array:
    pieces = pc.replace_substring_regex(pieces, r"\p{So}", r" \0 ")
    pieces = pc.replace_substring_regex(pieces, rf"[^{_ALPHANUMERIC}{_JOINERS}!?\p{{So}}]+", " ")
    # A mark with no letter before it belonged to an emoji.
    return pc.replace_substring_regex(pieces, rf"(?:^| )[\pM{_JOINERS}]+", " ")


def _paper_words(pieces: pa.Array) -> pa.Array:
    """Appendix H: punctuation and symbols are deleted, so "end-to-end" is one word."""
    symbols = rf"[^{_ALPHANUMERIC}\pZ]+|[\x{{fe0e}}\x{{fe0f}}]"
    return pc.replace_substring_regex(_without_identifiers(pieces), symbols, "")


def _without_identifiers(pieces: pa.Array) -> pa.Array:
    def remove(suspects: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(suspects, _IDENTIFIERS, " ")

    return _where(pc.match_substring_regex(pieces, r"[@/]|[.:].|\p{Nd}.*\p{Nd}"), pieces, remove)


def _normalise(pieces: pa.Array) -> pa.Array:
    for pattern, usual in _SPELLINGS.items():
        pieces = pc.replace_substring_regex(pieces, pattern, usual)
    return pc.utf8_normalize(pieces, "NFKC")


def _where(mask: pa.Array, values: pa.Array, rule: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply a slow rule only to the values that need it."""
    chosen = values.filter(mask)
    return pc.replace_with_mask(values, mask, rule(chosen)) if len(chosen) else values
