"""Labels that would become a class of their own, though nobody meant them to."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import MISSING_MARKS
from moda_jax.study.names import label_key

_NO_LABEL = ("unlabelled", "unlabeled", "n/a", "null", ".", "?", "skip", "skipped")
_ALIKE = 0.75


def check_classes(classes: Sequence[str], counts: Sequence[int], fix: str) -> list[str]:
    """Refuse a mark for no label, and a slip of a common label. Give remarks on what may be either.

    `fix` tells the user how to say that a label is no class, or that it is one.
    """
    keys, remarks = [label_key(name) for name in classes], []
    for name, key in zip(classes, keys, strict=True):
        if name in MISSING_MARKS or key in _NO_LABEL or _is_missing_code(key, keys):
            raise ModaError(f"The label {name!r} may be a class, or may mean no label. {fix}")
    if {*keys} == {"-1", "0", "1"}:
        remarks.append(f"The label '-1' is taken for a class, beside 0 and 1. {fix}")

    labels = [*zip(classes, keys, counts, strict=True)]
    for name, key, count in labels:
        for other, other_key, other_count in sorted(labels, key=lambda each: each[1] not in key):
            if count < other_count and _is_slip(key, other_key, is_lone=count == 1):
                raise ModaError(
                    f"The label {name!r} looks like a slip for {other!r}, at {count:,} against "
                    f"{other_count:,} rows. Correct it. {fix}"
                )
    if lone := [name for name, _, count in labels if count == 1]:
        remarks.append(
            f"These labels occur once, and each is taken for a class: {listed(lone, 5)}."
        )
    return remarks


def _is_missing_code(key: str, keys: Sequence[str]) -> bool:
    """Whether it is a number that is no end of a scale, as in -1, 1, 2 or -9, 0, 1 or 1, 2, 99."""
    if not re.fullmatch(r"-\d+|99+", key) or len(keys) < 3:
        return False
    code, numbers = int(key), [int(k) for k in keys if re.fullmatch(r"-?\d+", k) and k != key]
    if code > 0:
        return max(numbers, default=0) < 10
    is_mirrored = {*numbers} - {0} == {-code} or (-code in numbers and min(numbers) < 0)
    is_far_out = bool(re.fullmatch(r"-9+", key)) and code + 1 not in numbers
    return not is_mirrored and (min(numbers, default=0) >= 0 or is_far_out)


def _is_slip(key: str, common: str, is_lone: bool) -> bool:
    """The same but for stray punctuation or, in a label that occurs once, a letter or two."""
    if re.findall(r"-?\d+", key) != re.findall(r"-?\d+", common):
        return False
    stray = " .,;:!?'\"`*"
    is_opposite = re.fullmatch(rf"(?:un|i[mnrl]|non|not|dis)\W?{re.escape(common)}", key)
    is_alike = SequenceMatcher(None, key, common).ratio() >= _ALIKE and not is_opposite
    return key.strip(stray) == common.strip(stray) or (is_lone and is_alike)
