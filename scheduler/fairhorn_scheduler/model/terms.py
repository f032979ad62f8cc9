"""An AskSpec, checked and with its tags read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Literal, TypeVar

from msgspec import structs

from fairhorn_contract import tags as tag
from fairhorn_contract.bounds import check_resources, check_tags
from fairhorn_contract.constraints import (
    NO_CONSTRAINTS,
    NO_FILTER,
    Constraints,
    NodeFilter,
    parse_constraints,
)
from fairhorn_contract.devices import parse_claims, parse_devices, parse_fraction, parse_grants
from fairhorn_contract.preferences import Preferences, parse_preferences
from fairhorn_contract.text import quote
from fairhorn_contract.topology import Part, encode_parts, parse_parts
from fairhorn_contract.units import format_duration, parse_duration

from ..config import QueueSettings
from ..identity import Identity
from ..messages import AskSpec, Rejected
from .devices import Given, Need, need_of
from .resources import amounts_of
from .shape import Shape, Shapes

_REMEMBERED_SPECS = 4096
_REMEMBERED_CHARACTERS = 16 << 20
_NOT_GIVEN = Given()
_Value = TypeVar("_Value")
Evict = Literal["", "last", "never"]


@dataclass(slots=True, eq=False)
class Terms:
    """Shared, and never changed."""

    spec: AskSpec
    identity: Identity  # in the spec's own tags, for an ask that brings no other
    shape: Shape  # without regard to other allocations
    constraints: Constraints  # without the labels
    preferences: Preferences | None
    foreign: bool
    runtime: float  # infinite unless declared
    grace: float  # how long it takes to stop
    open_ended: bool
    evict: Evict
    may_preempt: bool
    topology: tuple[Part, ...]  # the parts that it is in, widest first
    given: Given  # what it says that it has; read only if it comes with a node
    span: float = field(init=False)  # the runtime and the grace
    lasts: bool = field(init=False)  # whether there is a reason not to expect it to end
    has_rules: bool = field(init=False)  # constraints or preferences
    manner: str = field(init=False)  # equal for asks that, given one shape, are scheduled alike
    group_key: tuple[Shape, str] = field(init=False)  # in the line, unless peer rules give it another shape

    def __post_init__(self) -> None:
        self.span = self.runtime + self.grace
        self.lasts = self.foreign or self.open_ended or bool(self.shape.required_node)
        self.has_rules = self.constraints is not NO_CONSTRAINTS or self.preferences is not None
        # Text, because it remembers its hash and a tuple does not.
        spec = self.spec
        self.manner = f"{spec.priority} {self.runtime} {self.grace} {self.may_preempt} {spec.placeholder}"
        if self.topology:
            self.manner += encode_parts(self.topology)
        self.group_key = self.shape, self.manner

    def in_queue(self, settings: QueueSettings) -> Terms:
        """With the queue's runtime, if it declares none. Work that is tied to a node is left alone."""
        runtime = settings.runtime
        if runtime == inf or self.runtime < inf or self.spec.placeholder or self.shape.required_node:
            return self
        return replace(self, runtime=runtime)

    def as_declared(self) -> Terms:
        """Undoes `in_queue`."""
        return (
            self if self.runtime == inf or tag.MAX_RUNTIME in self.spec.tags else replace(self, runtime=inf)
        )

    def in_topology(self, whole: Part | None) -> Terms:
        """As a member of an application that has a topology of its own."""
        return replace(self, topology=(whole, *self.topology)) if whole else self

    def check_runtime(self, key: str, queue: str, settings: QueueSettings) -> None:
        if settings.max_runtime < self.runtime < inf:
            raise Rejected(
                f"allocation {key!r} declares a runtime of {format_duration(self.runtime)}, and queue "
                f"{queue} allows {format_duration(settings.max_runtime)} (fairhorn.runtime.max)"
            )


class TermsReader:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self.known: dict[AskSpec, Terms] = {}
        self._characters = 0  # in their tags
        self._adapted: dict[tuple[Terms, float, Part | None], Terms] = {}

    def read(self, key: str, spec: AskSpec) -> Terms:
        terms = self.known.get(spec)
        if terms is None:
            self._characters += sum(map(len, spec.tags.values()))
            if len(self.known) >= _REMEMBERED_SPECS or self._characters > _REMEMBERED_CHARACTERS:
                self.known, self._adapted, self._characters = {}, {}, 0
            try:
                terms = self.known[spec] = self._read(spec)
            except ValueError as error:
                raise Rejected(f"allocation {key!r}: {error}") from None
        return terms

    def adapted(self, terms: Terms, settings: QueueSettings, whole: Part | None) -> Terms:
        """In a queue and an application's topology, and still shared by like asks."""
        key = terms, settings.runtime, whole
        if key not in self._adapted:
            if len(self._adapted) >= _REMEMBERED_SPECS:
                self._adapted = {}
            self._adapted[key] = terms.in_queue(settings).in_topology(whole)
        return self._adapted[key]

    def _read(self, spec: AskSpec) -> Terms:
        tags = spec.tags
        check_resources(spec.resources)
        check_tags(tags)
        amounts = amounts_of(spec.resources)
        need, given = _devices(spec)
        if not (amounts or need or given.grants is not None):
            raise ValueError("it asks for no resources")
        if spec.placeholder and not spec.task_group:
            raise ValueError("a placeholder needs a task group")
        foreign, required_node = tag.FOREIGN in tags, tags.get(tag.REQUIRED_NODE, "")
        constraints = _tag(tags, tag.CONSTRAINTS, parse_constraints, NO_CONSTRAINTS)
        is_picky = constraints.nodes or constraints.tolerate
        node_filter = NodeFilter(constraints.nodes, constraints.tolerate) if is_picky else NO_FILTER
        # A placeholder cannot promise when the work that replaces it will end.
        runtime = inf if foreign or spec.placeholder else _tag(tags, tag.MAX_RUNTIME, _runtime, inf)
        never_preempts = _tag(tags, tag.PREEMPT, _never, False)
        return Terms(
            spec,
            Identity(tags),
            self._shapes.plain(amounts, node_filter, required_node, need),
            structs.replace(constraints, labels={}) if constraints.labels else constraints,
            _tag(tags, tag.PREFERENCES, parse_preferences, None),
            foreign,
            runtime,
            _tag(tags, tag.GRACE_PERIOD, _grace, 0.0),
            tags.get(tag.OPEN_ENDED) == tag.TRUE,
            _tag(tags, tag.EVICT, _evict, ""),
            (spec.may_preempt or bool(required_node)) and not never_preempts,
            () if foreign else _tag(tags, tag.PARTS, parse_parts, ()),
            given,
        )


def _tag(tags: Mapping[str, str], name: str, parse: Callable[[str], _Value], default: _Value) -> _Value:
    try:
        return parse(tags[name]) if name in tags else default
    except ValueError as error:
        raise ValueError(f"tag {name}: {error}") from None


def _devices(spec: AskSpec) -> tuple[Need | None, Given]:
    tags = spec.tags
    if tag.FRACTION not in tags and tag.CLAIMS not in tags and tag.GRANTS not in tags:
        return None, _NOT_GIVEN
    portion = _tag(tags, tag.FRACTION, parse_fraction, None)
    if portion and (count := spec.resources.get(portion.resource, 0)) != 1:
        raise ValueError(f"tag {tag.FRACTION} needs an ask for 1 {quote(portion.resource)}, not for {count}")
    _tag(tags, tag.CLAIMS, parse_claims, None)
    names = (_tag(tags, tag.DEVICES, parse_devices, None) or {}).get(portion.resource) if portion else None
    given = Given(names[0] if names else None, _tag(tags, tag.GRANTS, parse_grants, None))
    return need_of(tags.get(tag.FRACTION), tags.get(tag.CLAIMS)), given


def _runtime(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError(f"{text!r} is not above zero")
    return seconds


def _grace(text: str) -> float:
    if (seconds := parse_duration(text)) < 0:
        raise ValueError(f"{text!r} is below zero")
    return seconds


def _evict(text: str) -> Evict:
    if text not in (tag.LAST, tag.NEVER):
        raise ValueError(f"{quote(text)} is neither {tag.LAST} nor {tag.NEVER}")
    return "last" if text == tag.LAST else "never"


def _never(text: str) -> bool:
    if text != tag.NEVER:
        raise ValueError(f"{quote(text)} is not {tag.NEVER}")
    return True
