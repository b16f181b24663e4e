"""`python -m moda_jax` is the `moda` command."""

import sys

from moda_jax.cli.main import run

if __name__ == "__main__":
    sys.exit(run())
