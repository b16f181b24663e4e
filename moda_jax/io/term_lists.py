"""Lists of terms to keep out of a bundle."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from moda_jax.io.outputs import PathLike
from moda_jax.io.text_files import open_text


def read_terms(source: PathLike | Sequence[str]) -> list[str]:
    """Take a list as it is, or read a file with terms between line breaks, commas or the like."""
    if not isinstance(source, str | os.PathLike):
        return list(source)
    with open_text(Path(source)) as file:
        return re.split(r"[\r\n,;|\t]+", file.read())
