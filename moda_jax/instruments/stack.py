"""A stack: an instrument whose features are what several others make of a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa

from moda_jax.instruments.base import (
    Anchor,
    Batching,
    Block,
    Description,
    Instrument,
    Matrix,
    Reading,
    SideBySide,
    parts_of,
)
from moda_jax.instruments.storing import (
    adapter_arrays,
    restored_adapter,
    restored_instrument,
    restored_variables,
)
from moda_jax.io.bundle_folder import Stored, from_folder, in_folder
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Float, Int
from moda_jax.study.variable import Variable


@dataclass(frozen=True, eq=False)
class Member:
    """A model of some `variables`, or a source of features if it has none.

    Of a model, a stack takes the scores, and the features if they are a network's. `notices` are
    the credit and the terms of use that must stay with it.
    """

    name: str
    instrument: Instrument
    variables: tuple[Variable, ...] = ()
    adapter: Adapter | None = None
    notices: tuple[str, ...] = ()

    @cached_property
    def blocks(self) -> list[Block]:
        scores = Block("scores", self.instrument.shape[2], self.instrument, self.variables)
        own = [block for block in self.instrument.blocks if self._takes(block)]
        return [each._replace(member=self.name) for each in [scores] * bool(self.variables) + own]

    def read(self, inputs: pa.Array) -> tuple[Reading, list[Matrix]]:
        """Its instrument's reading, with the adapter applied, and the features of each block."""
        reading, blocks = self.instrument.read(inputs), self.instrument.blocks
        if self.adapter is not None:
            reading = reading._replace(scores=self.adapter.logits(*reading[:2])[:, None])
        parts = zip(parts_of(reading.features, blocks), blocks, strict=True)
        own = [part for part, block in parts if self._takes(block)]
        return reading, [reading.scores[:, -1]] * bool(self.variables) + own

    def _takes(self, block: Block) -> bool:
        return not self.variables or block.kind in ("dense", "embedding")


class Lead(NamedTuple):
    """The member whose scores a stack has before it is adapted, and which score each class is."""

    member: int
    order: tuple[int, ...]


@dataclass(frozen=True)
class _StoredMember:
    name: str
    kind: str
    instrument: dict[str, Any]
    variables: list[dict[str, Any]]
    notices: tuple[str, ...]
    terms: int


@dataclass(frozen=True)
class _Settings:
    members: list[_StoredMember]
    classes: int
    lead: Lead | None


@dataclass(frozen=True, eq=False)
class Stack(Instrument):
    """It takes an adapter to weigh the members. With no `lead`, all its own scores are 0."""

    kind: ClassVar[str] = "stack"

    members: tuple[Member, ...]
    classes: int
    lead: Lead | None = None

    @cached_property
    def blocks(self) -> tuple[Block, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return tuple(block for member in self.members for block in member.blocks)

    @property
    def shape(self) -> tuple[int, int, int]:
        lead = self.lead and self.members[self.lead.member]
        heads = lead.instrument.shape[1] if lead and lead.adapter is None else 1
        return sum(block.width for block in self.blocks), heads, self.classes

    @property
    def has_scores(self) -> bool:
        return self.lead is not None

    @property
    def anchor(self) -> Anchor | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        if not (self.lead and (anchor := self.members[self.lead.member].instrument.anchor)):
            return None
        order = self.lead.order
        centre = anchor.centre and tuple(anchor.centre[k] for k in order)
        return Anchor(tuple(anchor.frequencies[k] for k in order), centre)

    @property
    def batching(self) -> Batching:
        """That of the most demanding member."""
        each = [member.instrument.batching for member in self.members]
        threads = [batching.threads for batching in each if batching.threads]
        return Batching(min(batching.batch_bytes for batching in each), min(threads, default=None))

    def description(self) -> Description:
        facts, holds = {}, {}
        for member in self.members:
            own = member.instrument.description()
            said = [f"{name}: {value}" for name, value in own.facts.items()]
            facts[member.name] = "; ".join([member.instrument.kind, *said, *member.notices])
            holds |= dict.fromkeys(own.holds)
        return Description(facts, tuple(holds))

    def columns(self, text_columns: Sequence[str]) -> Sequence[str]:
        return [*{n: 0 for each in self.members for n in each.instrument.columns(text_columns)}]

    def inputs(self, table: pa.Table, text_columns: Sequence[str]) -> pa.Array:
        """A record of each member's inputs."""
        fields = [member.instrument.inputs(table, text_columns) for member in self.members]
        return pa.StructArray.from_arrays(fields, [member.name for member in self.members])

    def texts(self, inputs: pa.Array) -> pa.Array | None:
        found = (m.instrument.texts(inputs.field(n)) for n, m in enumerate(self.members))
        return next((texts for texts in found if texts is not None), None)

    def read(self, inputs: pa.Array) -> Reading:
        results = [member.read(inputs.field(n)) for n, member in enumerate(self.members)]
        readings = [reading for reading, _ in results]
        scores: Float[np.ndarray, "rows heads classes"]
        if self.lead:
            lead = readings[self.lead.member]
            scores, familiarity = lead.scores[..., self.lead.order], lead.familiarity
        else:
            scores = np.zeros((len(inputs), 1, self.classes), np.float32)
            familiarity = lambda: np.ones(len(inputs), np.float32)  # noqa: E731
        return Reading(
            scores,
            SideBySide([part for _, parts in results for part in parts]),
            familiarity,
            readings[-1].lengths,
            next((reading.words for reading in readings if reading.words), None),
            np.hstack([reading.scores[:, 0] for reading in readings]),
        )

    def specialised(
        self, inputs: pa.Array, excluded_terms: Sequence[str]
    ) -> tuple[Self, Int[np.ndarray, " usable"]]:
        members = []
        for number, member in enumerate(self.members):
            if member.adapter is None:  # A model gains no terms, and sheds an earlier consumer's.
                own = inputs.field(number)[: 0 if member.variables else None]
                instrument, _ = member.instrument.specialised(own, excluded_terms)
                member = replace(member, instrument=instrument)
            members.append(member)
        stack = replace(self, members=tuple(members))
        return stack, np.arange(stack.shape[0])

    def without_encoder(self) -> Stack | None:
        parts = [(each, each.instrument.without_encoder()) for each in self.members]
        if all(part is each.instrument for each, part in parts):
            return self
        members = (
            replace(each, instrument=part)
            for each, part in parts
            # An adapter needs the whole of its instrument.
            if part and (part is each.instrument or each.adapter is None)
        )
        return Stack(kept, self.classes) if (kept := tuple(members)) else None

    def encoder_seconds(self, inputs: pa.Array) -> float:
        members = enumerate(self.members)
        return sum(each.instrument.encoder_seconds(inputs.field(n)) for n, each in members)

    def stored(self) -> Stored:
        entries, arrays, terms = [], {}, []
        for number, member in enumerate(self.members):
            settings, own, own_terms = member.instrument.stored()
            about = (member.instrument.kind, settings, msgspec.to_builtins([*member.variables]))
            entries.append(_StoredMember(member.name, *about, member.notices, len(own_terms)))
            arrays |= in_folder(f"member{number}", own | adapter_arrays(member.adapter))
            terms.append(own_terms.cast(pa.string()))
        settings = msgspec.to_builtins(_Settings(entries, self.classes, self.lead))
        return Stored(settings, arrays, pa.concat_arrays(terms))

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        settings, members, terms = msgspec.convert(stored.metadata, _Settings), [], stored.terms
        for number, entry in enumerate(settings.members):
            arrays = from_folder(f"member{number}", stored.arrays)
            own, terms = (
                Stored(entry.instrument, arrays, terms[: entry.terms]),
                terms[entry.terms :],
            )
            variables = restored_variables(entry.variables)
            instrument = restored_instrument(entry.kind, own, variables)
            adapter = restored_adapter(arrays, instrument)
            members.append(Member(entry.name, instrument, variables, adapter, entry.notices))
        if lead := settings.lead:
            classes = members[lead.member].instrument.shape[2]
            if not sorted(lead.order) == [*range(classes)] or classes != settings.classes:
                raise ValueError("the stack's classes do not fit its members'")
        if not members or len(terms):
            raise ValueError("the stack's members do not fit its terms")
        return cls(tuple(members), settings.classes, lead)
