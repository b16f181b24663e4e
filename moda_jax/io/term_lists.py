"""Lists of terms, such as those to keep out of a bundle."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from moda_jax.errors import ModaError
from moda_jax.io.files import PathLike, open_text
from moda_jax.io.tables.cells import strings


def read_terms(source: PathLike | Sequence[str] | None, flag: str = "exclude_terms") -> list[str]:
    """Take a list as it is, or read a file with terms between line breaks, commas or the like."""
    if not isinstance(source, str | os.PathLike):
        return strings(() if source is None else source).drop_null().to_pylist()
    if not Path(source).is_file():
        raise ModaError(f"There is no file {str(source)!r}. --{flag} takes a file of terms.")
    with open_text(Path(source)) as file:
        return re.split(r"[\r\n,;|\t]+", file.read())
