"""What a head is trained with, and what tuning chooses among."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal, NamedTuple

from moda_jax.models.linear import HeadKind

if TYPE_CHECKING:
    from moda_jax.models.head import Head


class Technique(NamedTuple):
    """A kind of head, and how it is trained.

    Attributes:
        own: A researcher's own head of that kind, with any numbers of classes and domains.
        reversal: GR's strength at every step, or `None` for a ramp from 0.
        learning_rate: Adam's, on fixed features, or `None` for the default.
    """

    head: HeadKind
    dsnorm: bool
    own: Head | None = None
    deep_adversary: bool = False
    reversal: float | None = None
    learning_rate: float | None = None

    @property
    def convex(self) -> bool:
        return self.own is None and self.head in ("dsbias", "intercept")

    @property
    def needs_target(self) -> bool:
        """Whether the head cannot score before it has met the target domain."""
        return self.dsnorm or self.head == "dsbias"

    @property
    def heads(self) -> tuple[Technique, ...]:
        """The heads that a bundle holds: this, after a Base head if it cannot score alone."""
        return (BASE, self) if self.needs_target else (self,)

    @property
    def tuned_as(self) -> Technique:
        """The nearest convex technique. Its penalty serves this one, and is far quicker to tune."""
        return Technique("dsbias" if self.head in ("dsbias", "dr") else "intercept", self.dsnorm)

    @property
    def own_in_words(self) -> str:
        """The own head's class, with the fields that differ from its defaults."""
        if self.own is None:
            return ""
        changed = [
            f"{field.name}={value!r}"
            for field in fields(self.own)
            if field.name not in ("num_classes", "num_domains", "parent", "name")
            and isinstance(value := getattr(self.own, field.name), int | float | str | tuple)
            and value != field.default
        ]
        return type(self.own).__name__ + (f"({', '.join(changed)})" if changed else "")

    def module(self, classes: int, domains: int) -> Head:
        from moda_jax.models.head import Head  # Flax is slow to import.

        head = self.own or Head(classes, domains, self.head)
        return head.clone(
            num_classes=classes, num_domains=domains, deep_adversary=self.deep_adversary
        )


BASE = Technique("intercept", dsnorm=False)


@dataclass(frozen=True)
class Setting:
    """`l1` is on the mean loss, as in the paper. `l2` is on the summed loss, so it suits any size.

    The rest is for features that are terms: whether `pairs` of words are used, and whether the
    ridge is lighter on terms whose counts differ by class.
    """

    l1: float = 0.0
    l2: float = 0.0
    pairs: bool = False
    by_evidence: bool = False


@dataclass(frozen=True)
class Tuning:
    """`scales` are those tried on validation logits, since a consumer's refit learns one."""

    settings: tuple[Setting, ...]
    hold_out: Literal["domains", "rows"] = "domains"
    scales: tuple[float, ...] = (0.5, 0.7, 1.0, 1.4, 2.0)
    tolerance: float = 3e-4
    final_tolerance: float = 1e-5
