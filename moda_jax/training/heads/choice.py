"""From the producer's flags to a technique."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, cast, get_args

from moda_jax.errors import ModaError, check_choice
from moda_jax.models.linear import HeadKind
from moda_jax.training.heads.settings import Technique

# A kind of head, or a researcher's subclass of `Head`, which may be named as `module:Class`.
HeadLike = HeadKind | str | Callable[..., Any]
Reversal = float | Literal["ramp"]
Adversary = Literal["linear", "deep"]


def technique_of(
    head: HeadLike,
    dsnorm: bool,
    recipe: str,
    reversal: Reversal | None = None,
    adversary: Adversary | None = None,
) -> Technique:
    """GR defaults to the paper's under its recipe: a deep adversary, at full strength."""
    if isinstance(head, str) and ":" not in head:
        check_choice("head", head, (*get_args(HeadKind), "module:Class"))
        technique = Technique(cast(HeadKind, head), dsnorm)
    else:
        from moda_jax.training.heads.own import own_head  # JAX is slow to import.

        own = own_head(head)
        technique = Technique(own.kind, dsnorm, own, own.deep_adversary)
    check_choice("adversary", adversary or "deep", get_args(Adversary))
    if reversal not in (None, "ramp") and not _is_finite_from_zero(reversal):
        raise ModaError(f"--reversal cannot be {reversal!r}. Give a number from 0 up, or ramp.")
    if technique.head != "gr":
        return technique
    is_paper = recipe == "paper"
    if reversal is None:
        reversal = 1.0 if is_paper else "ramp"
    is_deep = adversary == "deep" if adversary else is_paper or technique.deep_adversary
    strength = None if reversal == "ramp" else float(reversal)
    return technique._replace(deep_adversary=is_deep, reversal=strength)


def check_rate(rate: float | None) -> None:
    if rate is not None and not (rate and _is_finite_from_zero(rate)):
        raise ModaError(f"--learning_rate cannot be {rate!r}. Give a number above 0.")


def _is_finite_from_zero(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf
