"""Chooses an application's queue by the partition's placement rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from fairhorn_contract.text import quote
from fairhorn_scheduler.config.app_tags import find_tag
from fairhorn_scheduler.config.bounds import MAX_QUEUE_DEPTH
from fairhorn_scheduler.config.model import PlacementRule, RuleFilter
from fairhorn_scheduler.config.names import QUEUE_NAME_RULE, RECOVERY_NAME, ROOT, is_queue_name
from fairhorn_scheduler.config.patterns import compile_pattern
from fairhorn_scheduler.config.rules import is_full_path
from fairhorn_scheduler.messages import ApplicationSpec, Rejected

RECOVERY_QUEUE = f"{ROOT}.{RECOVERY_NAME}"

_WITHOUT_RULES = (PlacementRule("provided"),)
_LAST_RESORT = f"{ROOT}.default"
_MOST_REASONS = 10


class QueueView(Protocol):
    """What placement needs to know of a queue that exists."""

    @property
    def is_leaf(self) -> bool: ...

    @property
    def managed(self) -> bool: ...

    @property
    def draining(self) -> bool: ...

    def admits(self, user: str, groups: Sequence[str]) -> bool:
        """Whether an ACL of this queue or of an ancestor lets the user submit."""


def place(
    rules: Sequence[PlacementRule],
    app: ApplicationSpec,
    find: Callable[[str], QueueView | None],
    *,
    forced: bool,
) -> str:
    """The full path, in lower case, of the application's leaf. If it is missing, it may be created.

    `find` looks up such a path. Raises Rejected, with the reason that each rule failed.
    """
    attempt = _Attempt(app, find, forced)
    reasons = []
    for number, rule in enumerate(rules or _WITHOUT_RULES, 1):
        label = f"rule {number} ({rule.name}): " if rules else ""
        try:
            return attempt.enter(attempt.path_from(rule))
        except _Skip as skip:
            reasons.append(f"{label}{skip}")
        except _Fault as fault:
            raise _rejected(app, [*reasons, f"{label}{fault}"]) from None
    if forced:
        return RECOVERY_QUEUE
    if find(_LAST_RESORT) is not None:
        try:
            return attempt.enter(_LAST_RESORT)
        except _Skip as skip:
            reasons.append(f"as a last resort: {skip}")
    raise _rejected(app, reasons)


def chosen_leaf(name: str, app: ApplicationSpec, find: Callable[[str], QueueView | None]) -> str:
    """The full path of the leaf that an operator names in place of the rules. Raises ValueError.

    It is never created: a typo, or a queue that was since removed, would make one with no limits.
    """
    path = full_path(name)
    queue = find(path)
    if queue is None or not queue.managed:
        raise ValueError(f"queue {quote(path)} is not in the configuration")
    try:
        return _Attempt(app, find, forced=False).enter(path)
    except _Skip as skip:
        raise ValueError(str(skip)) from None


def full_path(name: str) -> str:
    return name.lower() if name.lower().partition(".")[0] == ROOT else f"{ROOT}.{name.lower()}"


def _rejected(app: ApplicationSpec, reasons: list[str]) -> Rejected:
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS - 1 : -1] = [f"{len(reasons) - _MOST_REASONS} more rules failed"]
    return Rejected(f"application {quote(app.id)} cannot be placed in a queue: {'; '.join(reasons)}")


class _Skip(Exception):
    """This rule does not place the application, but a later one may."""


class _Fault(Exception):
    """The rule gave something impossible, and no later rule is tried."""


@dataclass(frozen=True, slots=True)
class _Attempt:
    app: ApplicationSpec
    find: Callable[[str], QueueView | None]
    forced: bool

    def path_from(self, rule: PlacementRule) -> str:
        if rule.filter and not _passes(rule.filter, self.app):
            raise _Skip(f"its filter excludes user {quote(self.app.user)}")
        name, is_full = self._name_from(rule)
        if name.count(".") < MAX_QUEUE_DEPTH and not all(map(is_queue_name, name.split("."))):
            raise _Fault(f"invalid queue name {quote(name)}: {QUEUE_NAME_RULE}")
        path = name.lower() if is_full else f"{self._parent_from(rule.parent)}.{name.lower()}"
        if path.count(".") >= MAX_QUEUE_DEPTH:
            raise _Fault(f"queue {quote(path)} is nested too deeply: the limit is {MAX_QUEUE_DEPTH} levels")
        if not rule.create and self.find(path) is None:
            raise _Skip(f"queue {path} does not exist")
        return path

    def _name_from(self, rule: PlacementRule) -> tuple[str, bool]:
        """The name that a rule gives, and whether it is a full path."""
        if rule.name == "fixed":
            return rule.value, is_full_path(rule.value)
        if rule.name == "user":
            return self.app.user.replace(".", "_dot_"), False
        name = self.app.queue if rule.name == "provided" else find_tag(self.app.tags, rule.value)
        if not name:
            raise _Skip(
                "it names no queue" if rule.name == "provided" else f"it has no tag {quote(rule.value)}"
            )
        return (name, True) if name.startswith(f"{ROOT}.") else (name.replace(".", "_dot_"), False)

    def _parent_from(self, rule: PlacementRule | None) -> str:
        if rule is None:
            return ROOT
        try:
            path = self.path_from(rule)
        except _Skip as skip:
            raise _Skip(f"parent rule ({rule.name}): {skip}") from None
        queue = self.find(path)
        if queue is not None and queue.is_leaf:
            raise _Fault(f"its parent rule gives {path}, which is a leaf queue")
        return path

    def enter(self, path: str) -> str:
        """`path`, if the application may use that queue, or have it created."""
        if path == RECOVERY_QUEUE and self.forced:
            return path
        nearest = path
        while (queue := self.find(nearest)) is None:
            if nearest == ROOT:
                raise LookupError("the partition has no root queue")
            nearest = nearest.rpartition(".")[0]
        if nearest == path:
            if path == RECOVERY_QUEUE:
                raise _Skip(f"queue {path} takes only forced applications")
            if not queue.is_leaf:
                raise _Skip(f"queue {path} is a parent, not a leaf")
            if queue.draining:
                raise _Skip(f"queue {path} is draining")
        if not queue.admits(self.app.user, self.app.groups):
            raise _Skip(f"no ACL lets user {quote(self.app.user)} submit to queue {path}")
        if nearest != path:
            if queue.is_leaf or queue.draining:
                state = "a leaf" if queue.is_leaf else "draining"
                raise _Fault(f"queue {path} cannot be created below {nearest}, which is {state}")
            if RECOVERY_NAME in path[len(nearest) :].split("."):
                raise _Fault(f"queue {path} cannot be created: the name {RECOVERY_NAME} is reserved")
        return path


def _passes(rule_filter: RuleFilter, app: ApplicationSpec) -> bool:
    if not (rule_filter.users or rule_filter.groups or rule_filter.user_pattern or rule_filter.group_pattern):
        return not rule_filter.deny
    matched = _matches([app.user], rule_filter.users, rule_filter.user_pattern) or _matches(
        app.groups, rule_filter.groups, rule_filter.group_pattern
    )
    return matched != rule_filter.deny


def _matches(names: Sequence[str], listed: Sequence[str], pattern: str) -> bool:
    return any(map(compile_pattern(pattern), names)) if pattern else not set(names).isdisjoint(listed)
