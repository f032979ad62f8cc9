"""The application tags that mean something to the scheduler."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec

from fairhorn_contract.bounds import MAX_RESOURCE_TYPES, check_resources
from fairhorn_contract.overrides import NO_OVERRIDE, Override, parse_override
from fairhorn_contract.tags import (
    ADMITTED,
    APPLICATION_CREATION_TIME,
    APPLICATION_PRIORITY,
    FORCE_CREATE,
    GANG_MIN,
    MIN_RESOURCES,
    NAMESPACE_GUARANTEED,
    NAMESPACE_MAX_APPLICATIONS,
    NAMESPACE_QUOTA,
    NEVER,
    OVERRIDE,
    PREEMPT,
    REPLACES,
    TOPOLOGY,
)
from fairhorn_contract.text import quote
from fairhorn_contract.topology import Part, parse_topology
from fairhorn_contract.units import INT64_MAX
from fairhorn_scheduler.config.model import is_binding
from fairhorn_scheduler.messages import Rejected

_TRUE = frozenset({"1", "t", "T", "true", "True", "TRUE"})
_DIGITS = re.compile(r"[0-9]{1,19}")
_MOMENT = re.compile(r"[0-9]{1,19}(\.[0-9]{1,19})?")
_Priority = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]


class DeclaredTotal(NamedTuple):
    """What an application is admitted for, and with what standing."""

    resources: Mapping[str, int]
    priority: int
    may_preempt: bool
    is_admitted: bool  # already, as before a restart
    replaces: str  # the application whose admission it takes over


@dataclass(frozen=True, slots=True)
class AppTags:
    forced: bool = False
    quota: Mapping[str, int] | None = None
    guaranteed: Mapping[str, int] | None = None
    max_applications: int = 0  # zero is unset
    created_at: float | None = None
    gang_min: int = 0  # zero is no gang
    total: DeclaredTotal | None = None
    topology: Part | None = None
    override: Override = NO_OVERRIDE


def read_app_tags(app_id: str, tags: Mapping[str, str]) -> AppTags:
    """Malformed values are ignored, except those without which work would start when or where it must not."""
    gang_min = find_tag(tags, GANG_MIN)
    if gang_min is not None and not _count(gang_min):
        raise Rejected(
            f"application {quote(app_id)}: tag {GANG_MIN} must be a positive integer, not {quote(gang_min)}"
        )
    return AppTags(
        forced=is_forced(tags),
        quota=_resources(find_tag(tags, NAMESPACE_QUOTA)),
        guaranteed=_resources(find_tag(tags, NAMESPACE_GUARANTEED)),
        max_applications=_count(find_tag(tags, NAMESPACE_MAX_APPLICATIONS)),
        created_at=_moment(tags.get(APPLICATION_CREATION_TIME)),  # its case matters
        gang_min=_count(gang_min),
        total=_total(tags),
        override=_override(tags[OVERRIDE]) if OVERRIDE in tags else NO_OVERRIDE,
        topology=_topology(app_id, find_tag(tags, TOPOLOGY)),
    )


def is_forced(tags: Mapping[str, str]) -> bool:
    """Whether an application must be accepted, because its work already runs."""
    return find_tag(tags, FORCE_CREATE) in _TRUE


def find_tag(tags: Mapping[str, str], key: str) -> str | None:
    """The value of a lower-case `key`, however the tag is capitalised."""
    if key in tags:
        return tags[key]
    spelling = min((name for name in tags if name.lower() == key), default=None)
    return None if spelling is None else tags[spelling]


def _override(text: str) -> Override:
    try:
        return parse_override(text)
    except ValueError as error:
        raise ValueError(f"tag {OVERRIDE}: {error}") from None


def _topology(app_id: str, text: str | None) -> Part | None:
    if text is None:
        return None
    try:
        whole = parse_topology(text)
    except ValueError as error:
        raise Rejected(f"application {quote(app_id)}: tag {TOPOLOGY}: {error}") from None
    return Part(whole.levels, whole.required, whole.preferred)


def _total(tags: Mapping[str, str]) -> DeclaredTotal | None:
    name = MIN_RESOURCES
    if (text := find_tag(tags, name)) is None:
        return None
    try:
        resources = msgspec.json.decode(text, type=dict[str, int])
        check_resources(resources)
        name = APPLICATION_PRIORITY
        priority = msgspec.json.decode(find_tag(tags, name) or "0", type=_Priority)
    except (ValueError, msgspec.DecodeError) as error:
        raise ValueError(f"tag {name}: {error}") from None
    may_preempt, is_admitted = find_tag(tags, PREEMPT) != NEVER, find_tag(tags, ADMITTED) in _TRUE
    total = DeclaredTotal(resources, priority, may_preempt, is_admitted, find_tag(tags, REPLACES) or "")
    return total if any(resources.values()) else None


def _moment(text: str | None) -> float | None:
    return (float(text) or None) if text and _MOMENT.fullmatch(text) else None


def _count(text: str | None) -> int:
    return int(text) if text and _DIGITS.fullmatch(text) else 0


def _resources(text: str | None) -> dict[str, int] | None:
    """From si.v1's Resource as JSON, which leaves out a value of zero."""
    if not text:
        return None
    try:
        amounts = {name: quantity.get("value", 0) for name, quantity in json.loads(text)["resources"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    valid = all(type(amount) is int and 0 <= amount <= INT64_MAX for amount in amounts.values())
    return amounts if valid and is_binding(amounts) and len(amounts) <= MAX_RESOURCE_TYPES else None
