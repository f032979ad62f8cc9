"""Checks an AskSpec and reads its tags."""

from collections.abc import Callable, Mapping
from math import inf, isfinite
from typing import TypeVar

from fairhorn_contract.bounds import check_resources, check_tags
from fairhorn_contract.constraints import NO_CONSTRAINTS, NO_FILTER, NodeFilter, parse_constraints
from fairhorn_contract.tags import (
    CONSTRAINTS,
    CREATION_TIME,
    FOREIGN,
    GRACE_PERIOD,
    MAX_RUNTIME,
    REQUIRED_NODE,
    STARTED_AT,
)
from fairhorn_contract.units import parse_duration

from ..messages import AskSpec, Rejected
from ..state.ask import Terms
from ..state.resources import amounts_of
from ..state.shape import Shapes

_REMEMBERED_SPECS = 4096
_REMEMBERED_CHARACTERS = 16 << 20
_Value = TypeVar("_Value")


class TermsReader:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._known: dict[AskSpec, Terms] = {}
        self._characters = 0  # in their tags

    def read(self, key: str, spec: AskSpec) -> Terms:
        terms = self._known.get(spec)
        if terms is None:
            self._characters += sum(map(len, spec.tags.values()))
            if len(self._known) >= _REMEMBERED_SPECS or self._characters > _REMEMBERED_CHARACTERS:
                self._known, self._characters = {}, 0
            try:
                terms = self._known[spec] = self._read(spec)
            except ValueError as error:
                raise Rejected(f"allocation {key!r}: {error}") from None
        return terms

    def _read(self, spec: AskSpec) -> Terms:
        tags = spec.tags
        check_resources(spec.resources)
        check_tags(tags)
        amounts = amounts_of(spec.resources)
        if not amounts:
            raise ValueError("it asks for no resources")
        if spec.placeholder and not spec.task_group:
            raise ValueError("a placeholder needs a task group")
        foreign = FOREIGN in tags
        constraints = _tag(tags, CONSTRAINTS, parse_constraints, NO_CONSTRAINTS)
        # A placeholder cannot promise when the work that replaces it will end.
        runtime = inf if foreign or spec.placeholder else _tag(tags, MAX_RUNTIME, _runtime, inf)
        is_picky = constraints.nodes or constraints.tolerate
        node_filter = NodeFilter(constraints.nodes, constraints.tolerate) if is_picky else NO_FILTER
        span = runtime + _tag(tags, GRACE_PERIOD, _grace, 0.0)
        return Terms(
            spec,
            self._shapes.get(amounts, node_filter, tags.get(REQUIRED_NODE, ""), None),
            constraints,
            foreign,
            created_at=_moment(tags.get(CREATION_TIME)),
            started_at=_moment(tags.get(STARTED_AT)),
            runtime=runtime,
            span=span,
            # Text, because it remembers its hash and a tuple does not.
            manner=f"{spec.priority} {span} {spec.may_preempt} {spec.placeholder}",
        )


def _tag(tags: Mapping[str, str], name: str, parse: Callable[[str], _Value], default: _Value) -> _Value:
    try:
        return parse(tags[name]) if name in tags else default
    except ValueError as error:
        raise ValueError(f"tag {name}: {error}") from None


def _runtime(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError(f"{text!r} is not above zero")
    return seconds


def _grace(text: str) -> float:
    if (seconds := parse_duration(text)) < 0:
        raise ValueError(f"{text!r} is below zero")
    return seconds


def _moment(text: str | None) -> float | None:
    """An unreadable time counts as absent, as in YuniKorn."""
    try:
        return seconds if text and isfinite(seconds := float(text)) and 0 <= seconds < 2**33 else None
    except ValueError:
        return None
