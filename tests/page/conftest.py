from contextlib import ExitStack

import pytest

import moda_jax


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def serve(target, path):
    """Start pages, by default on one table and one sheet."""
    with ExitStack() as pages:

        def start(**options):
            usual = {"data": target[["text", "domain"]], "out": path, "base": "none"}
            usual |= {} if "codebook" in options else {"classes": "negative,positive"}
            return pages.enter_context(moda_jax.label(**usual | options, browser=False))

        yield start
