"""What a head is trained with, and what tuning chooses among."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from moda_jax.models.linear import HeadKind


class Technique(NamedTuple):
    head: HeadKind
    dsnorm: bool

    @property
    def convex(self) -> bool:
        return self.head in ("dsbias", "intercept")

    @property
    def needs_target(self) -> bool:
        """Whether the head cannot score before it has met the target domain."""
        return self.dsnorm or self.head == "dsbias"

    @property
    def heads(self) -> tuple["Technique", ...]:
        """The heads that a bundle holds: this, after a Base head if it cannot score alone."""
        return (BASE, self) if self.needs_target else (self,)

    @property
    def tuned_as(self) -> "Technique":
        """DR and GR take the penalty of the convex head nearest to them, which is far quicker."""
        return (
            self
            if self.convex
            else self._replace(head="dsbias" if self.head == "dr" else "intercept")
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
