"""User and group limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fairhorn_contract.text import quote
from fairhorn_scheduler.config.bounds import MAX_LIMIT_NAMES
from fairhorn_scheduler.config.model import LimitConfig, is_binding
from fairhorn_scheduler.config.names import (
    GROUP_NAME_RULE,
    USER_NAME_RULE,
    WILDCARD,
    is_group_name,
    is_user_name,
)
from fairhorn_scheduler.config.section import Section

_KEYS = ("limit", "users", "groups", "maxresources", "maxapplications")
_NAME_RULES = {"user": (is_user_name, USER_NAME_RULE), "group": (is_group_name, GROUP_NAME_RULE)}


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    limit: LimitConfig
    section: Section
    resources: Section


@dataclass(slots=True)
class Limits:
    """One `limits` list, with the places to blame when it disagrees with the queues around it."""

    entries: list[_Entry] = field(default_factory=list)
    by_name: dict[tuple[str, str], _Entry] = field(default_factory=dict)  # such as ("user", "sue")

    @property
    def configs(self) -> tuple[LimitConfig, ...]:
        return tuple(entry.limit for entry in self.entries)

    def check_against_queue(self, max_resources: Mapping[str, int], max_applications: int) -> None:
        for entry in self.entries:
            entry.resources.require_within(
                entry.limit.max_resources, max_resources, "the limit", "the queue's max"
            )
            count = entry.limit.max_applications
            if 0 < max_applications < count:
                entry.section.error(
                    f"maxapplications ({count}) exceeds the queue's ({max_applications})",
                    "maxapplications",
                )

    def check_against_ancestors(self, ancestors: Sequence["Limits"]) -> None:
        wildcards = {kind: _named(ancestors, (kind, WILDCARD)) for kind in _NAME_RULES}
        for entry in self.entries:
            outers: dict[_Entry, tuple[str, str]] = {}
            for kind, names in (("user", entry.limit.users), ("group", entry.limit.groups)):
                for name in names:
                    for outer in _named(ancestors, (kind, name)) or wildcards[kind]:
                        outers.setdefault(outer, (kind, name))
            for outer, who in outers.items():
                if not _within(entry.limit, outer.limit):
                    _report_excess(entry, outer, f"{who[0]} {quote(who[1])}")


def read_limits(owner: Section) -> Limits:
    limits = Limits()
    for number, node in enumerate(owner.items("limits"), 1):
        section = Section(owner.report, node, f"{owner.where}: limit {number}", _KEYS)
        resources = section.section("maxresources")
        limit = LimitConfig(
            label=section.text("limit"),
            users=tuple(name.text for name in section.texts("users")),
            groups=tuple(name.text for name in section.texts("groups")),
            max_resources=resources.quantities(),
            max_applications=section.count("maxapplications"),
        )
        names = len(limit.users) + len(limit.groups)
        owner.report.count(node.line, "users and groups in limits", MAX_LIMIT_NAMES, names)
        if not names:
            section.error("it names no users and no groups")
        if limit.max_resources and not is_binding(limit.max_resources):
            section.error("maxresources is all zero; at least one amount must be positive", "maxresources")
        if not list(resources) and not limit.max_applications:
            section.error("it limits nothing; set maxresources or a positive maxapplications")
        limits.entries.append(_Entry(limit, section, resources))
    for kind in _NAME_RULES:
        _index_names(limits, kind)
    return limits


def _index_names(limits: Limits, kind: str) -> None:
    is_valid, rule = _NAME_RULES[kind]
    any_named = False
    for entry in limits.entries:
        for name in entry.section.texts(f"{kind}s"):
            if name.text != WILDCARD and not is_valid(name.text):
                fault = f"is not a valid name: {rule}"
            elif (kind, name.text) in limits.by_name:
                fault = "is a duplicate: it already has a limit on this queue"
            elif (kind, WILDCARD) in limits.by_name:
                fault = "follows the wildcard '*', which must come last"
            elif kind == "group" and name.text == WILDCARD and not any_named:
                fault = "is a wildcard, which needs a limit for a named group before it"
            else:
                fault = ""
                limits.by_name[kind, name.text] = entry
            any_named = any_named or name.text != WILDCARD
            if fault:
                entry.section.report.error(
                    name.line, f"{entry.section.where}: {kind} {quote(name.text)} {fault}"
                )


def _named(ancestors: Sequence[Limits], who: tuple[str, str]) -> list[_Entry]:
    return [limits.by_name[who] for limits in ancestors if who in limits.by_name]


def _within(limit: LimitConfig, outer: LimitConfig) -> bool:
    for resource, amount in limit.max_resources.items():
        if amount > outer.max_resources.get(resource, amount):
            return False
    return not outer.max_applications or 0 < limit.max_applications <= outer.max_applications


def _report_excess(entry: _Entry, outer: _Entry, who: str) -> None:
    bound = f"the parent queue's limit on line {outer.section.line}"
    entry.resources.require_within(
        entry.limit.max_resources, outer.limit.max_resources, f"the max for {who}", bound
    )
    count, most = entry.limit.max_applications, outer.limit.max_applications
    if most and not 0 < count <= most:
        entry.section.error(
            f"maxapplications for {who} ({count or 'unlimited'}) exceeds {bound} ({most})", "maxapplications"
        )
