"""Character n-grams, for the scripts that put no spaces between words."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc
from moda_jax.text.ragged import Ragged, offsets_of

# Chinese and Japanese, whose characters are words or syllables, and then the alphabets: Thai and
# Lao, Tibetan, Burmese and Khmer.
_IDEOGRAPHS = r"[\x{3040}-\x{30ff}\x{3400}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{2ffff}]"
_LETTERS = r"[\x{e00}-\x{109f}\x{1780}-\x{17ff}]"
_WINDOW, _BITS = 3, 21
_LEAST_SHARE, _ROWS_SEARCHED = 0.05, 2000


def lacks_spaces(texts: pa.Array) -> bool:
    """Whether enough of the texts are in such a script to matter."""
    some = texts.take(np.arange(0, len(texts), 1 + len(texts) // _ROWS_SEARCHED))
    has_run = pc.match_substring_regex(some, f"{_IDEOGRAPHS}{{3}}|{_LETTERS}{{6}}")
    return (pc.mean(has_run).as_py() or 0) >= _LEAST_SHARE


def grams_of(words: pa.Array) -> tuple[pa.Array, Ragged]:
    """Distinct pieces, and each word's as positions among them.

    A piece is one ideograph, or the three letters that start at a place in an unspaced run, or a
    whole word of any other script. Pairs and stems of pieces give the other lengths.
    """
    spaced = pc.replace_substring_regex(words, f"{_IDEOGRAPHS}|{_LETTERS}+", r" \0 ")
    split = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(spaced))
    parts = split.values
    is_run = np.asarray(pc.match_substring_regex(parts, f"^{_LETTERS}"))
    lengths = np.asarray(pc.utf8_length(parts))

    # Zeros between the runs cut the last windows of each short.
    gap = "\0" * (_WINDOW - 1)
    text = gap.join([*parts.filter(is_run).to_pylist(), ""])
    letters = np.frombuffer(text.encode("utf-32-le"), "<u4")
    windows = letters[np.flatnonzero(letters)[:, None] + np.arange(_WINDOW)]
    keys = windows.astype(np.int64) @ (1 << _BITS * np.arange(_WINDOW))
    _, first, of_window = np.unique(keys, return_index=True, return_inverse=True)
    grams = pa.array(windows[first].view(f"<U{_WINDOW}")[:, 0].tolist(), pa.string())
    others = parts.filter(~is_run).dictionary_encode()

    counts = np.where(is_run, lengths, 1)
    numbers, in_run = np.zeros(counts.sum(), np.int32), np.repeat(is_run, counts)
    numbers[in_run], numbers[~in_run] = of_window, len(grams) + others.indices.to_numpy()
    pieces = pa.concat_arrays([grams, others.dictionary])
    return pieces, Ragged(numbers, offsets_of(counts)[split.offsets.to_numpy()])
