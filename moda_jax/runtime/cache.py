"""The user's cache folder, for downloads and compiled programs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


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
