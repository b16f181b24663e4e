"""The user's cache folder, for downloads and compiled programs."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

DAMAGED_PROGRAM = r"Error reading persistent compilation cache entry for '([^']+)'"


def cache_folder() -> Path:
    return Path(os.environ.get("MODA_CACHE") or user_cache_path("moda", appauthor=False))


def keep_compiled_programs() -> None:
    """Have JAX reuse compilations across runs. This must come before JAX is imported."""
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return  # A read-only home costs speed and nothing else.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def drop_damaged_program(warning: str) -> bool:
    """Whether this is JAX's warning that it cannot read a compiled program, which is then deleted.

    JAX warns just before it compiles the program again, and saves it only where there is no entry.
    """
    if not (found := re.match(DAMAGED_PROGRAM, warning)):
        return False
    # The warning gives the function's name, but not which of its shapes is damaged.
    for entry in Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob(f"{glob.escape(found[1])}-*"):
        with suppress(OSError):
            entry.unlink()
    return True
