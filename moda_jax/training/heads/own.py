"""Finding a researcher's own head."""

from pkgutil import resolve_name
from typing import Any
from uuid import uuid4

from moda_jax.errors import ModaError
from moda_jax.models.head import Head


def own_head(given: Any) -> Head:
    """The head that a subclass of `Head` makes, or a `partial` of one, or its `module:Class`.

    It gets a name of its own each time. JAX then traces it afresh, and so sees a global that has
    changed since the last call.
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
    head: Any = maker(2, 2, name=uuid4().hex)
    try:
        hash(head)
    except TypeError as error:
        raise ModaError(
            f"A field of {made.__name__} is a list or an array. Use a tuple."
        ) from error
    return head
