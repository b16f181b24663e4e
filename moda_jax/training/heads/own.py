"""A researcher's own head: finding it, and telling one version of its code from another."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import Any

import jax
import numpy as np
from scipy.sparse import eye_array

from moda_jax.errors import ModaError
from moda_jax.models.head import Head, Rows
from moda_jax.runtime.checkpoints import fingerprint
from moda_jax.sparse import SparseMatrix

_EXAMPLE_ROWS = 4


def own_head(given: Any, sparse: bool) -> Head:
    """The head that a subclass of `Head` makes, or a `partial` of one, or its `module:Class`.

    Its `name` is a hash of what it computes in training, on features that are `sparse` or not. So
    edited code, or a changed global, takes up neither a checkpoint nor a compiled program.
    """
    try:
        maker = resolve_name(given) if isinstance(given, str) else given
    except (ImportError, AttributeError, ValueError) as error:
        raise ModaError(
            f"The head {given!r} cannot be imported ({error}). Give module:Class, with the "
            "module's folder in PYTHONPATH."
        ) from error
    made = getattr(maker, "func", maker)
    if not (isinstance(made, type) and issubclass(made, Head)):
        raise ModaError(
            f"The head {given!r} is not a subclass of moda_jax.models.head.Head. Give the class "
            "itself, or a functools.partial of it."
        )
    head: Any = maker(2, 2)
    try:
        hash(head)  # Compiled programs are looked up by it, so its fields cannot be lists.
        return head.clone(name=_hash_of_code(head, sparse))
    except Exception as error:
        features = "sparse features, which offer only `@` and `shape`" if sparse else "features"
        error.add_note(f"Moda was trying {made.__name__} on {_EXAMPLE_ROWS} rows of {features}.")
        raise


def _hash_of_code(head: Head, sparse: bool) -> str:
    identity, numbers = eye_array(_EXAMPLE_ROWS), np.arange(_EXAMPLE_ROWS) % 2
    features = SparseMatrix.from_scipy(identity) if sparse else identity.toarray()

    def step(key: jax.Array, *inputs: Any) -> Any:
        def outputs(params: Any) -> Any:
            return head.apply(params, *inputs, method="training_step", rngs={"dropout": key})

        found, pull_back = jax.vjp(outputs, head.init(key, *inputs, method="training_step"))
        return found, pull_back(found)

    rows = Rows(features, *map(jax.numpy.asarray, (numbers, numbers, np.ones(_EXAMPLE_ROWS))))
    return fingerprint(jax.jit(step).lower(jax.random.key(0), rows, np.ones((2, 2))).as_text())
