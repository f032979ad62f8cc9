"""Reads placement rules. `fairhorn_scheduler.placement` applies them."""

from typing import Literal

from fairhorn_contract.text import quote
from fairhorn_scheduler.config.bounds import (
    MAX_PATTERN_CHARACTERS,
    MAX_PATTERN_MEMORY,
    MAX_PATTERNS,
    MAX_QUEUE_DEPTH,
    MAX_RULE_DEPTH,
    MAX_RULES,
)
from fairhorn_scheduler.config.model import PlacementRule, RuleFilter
from fairhorn_scheduler.config.names import (
    QUEUE_NAME_RULE,
    ROOT,
    WILDCARD,
    is_group_name,
    is_queue_name,
    is_user_name,
)
from fairhorn_scheduler.config.patterns import PatternTooLarge, compile_pattern, is_pattern
from fairhorn_scheduler.config.queues import QueueReader
from fairhorn_scheduler.config.section import Section

_KEYS = ("name", "value", "create", "parent", "filter")
_FILTER_KEYS = ("type", "users", "groups")
_NAMES: tuple[Literal["provided", "user", "tag", "fixed"], ...] = ("provided", "user", "tag", "fixed")


def is_full_path(fixed_value: str) -> bool:
    return fixed_value.partition(".")[0] == ROOT


def read_rules(partition: Section, queues: QueueReader) -> tuple[PlacementRule, ...]:
    rules = []
    for number, node in enumerate(partition.items("placementrules"), 1):
        section = Section(partition.report, node, f"placement rule {number}", _KEYS)
        if rule := _read_rule(section, 1):
            _check_fixed_path(section, rule, queues)
            rules.append(rule)
    return tuple(rules)


def _read_rule(section: Section, depth: int) -> PlacementRule | None:
    """The rule, or None if it or a parent rule is too broken to check further."""
    section.report.count(section.line, "placement rules", MAX_RULES)
    if depth > MAX_RULE_DEPTH:
        section.report.stop(
            section.line, f"parent rules are nested too deeply: the limit is {MAX_RULE_DEPTH}"
        )
    has_parent = section.node("parent") is not None
    parent = _read_rule(section.section("parent", _KEYS), depth + 1) if has_parent else None
    written, value = section.name(), section.text("value")
    create, rule_filter = section.flag("create"), _read_filter(section.section("filter", _FILTER_KEYS))

    name = next((name for name in _NAMES if name == written.lower()), None)
    if name is None:
        section.error(f"unknown rule name {quote(written)}; the rules are {', '.join(_NAMES)}", "name")
    elif name in ("tag", "fixed") and not value:
        section.error(f"a {name} rule needs a value")
    elif name == "fixed" and not all(map(is_queue_name, value.split("."))):
        section.error(f"invalid queue name in {quote(value)}: between dots, {QUEUE_NAME_RULE}", "value")
    elif name == "fixed" and has_parent and is_full_path(value.lower()):
        section.error(
            f"the fixed value {quote(value)} is a full path, so it cannot have a parent rule", "value"
        )
    elif parent or not has_parent:
        if value and name in ("provided", "user"):
            section.warn(f"a {name} rule ignores its value", "value")
        return PlacementRule(name, value.lower(), create, parent, rule_filter)
    return None


def _read_filter(section: Section) -> RuleFilter | None:
    kind = section.text("type")
    if kind.lower() not in ("", "allow", "deny"):
        section.error(f"type must be allow or deny, found {quote(kind)}", "type")
    users, user_pattern = _read_filter_list(section, "user")
    groups, group_pattern = _read_filter_list(section, "group")
    result = RuleFilter(kind.lower() == "deny", users, groups, user_pattern, group_pattern)
    if result == RuleFilter(deny=True):
        section.warn("a deny filter with no users or groups denies everyone, so the rule never applies")
    return None if result == RuleFilter() else result


def _read_filter_list(section: Section, kind: str) -> tuple[tuple[str, ...], str]:
    """The names, or the pattern."""
    key = f"{kind}s"
    names = tuple(name.text for name in section.texts(key))
    if len(names) == 1 and is_pattern(names[0]):
        _check_pattern(section, key, names[0])
        return (), names[0]
    is_valid = is_user_name if kind == "user" else is_group_name
    for name in names:
        if is_valid(name):
            continue
        if len(names) == 1:
            section.error(f"{key}: {quote(name)} is neither a {kind} name nor a regular expression", key)
        else:
            section.warn(
                f"{key}: {quote(name)} is not a {kind} name; a pattern must be alone in its list", key
            )
    return names, ""


def _check_pattern(section: Section, key: str, pattern: str) -> None:
    report, line = section.report, section.line_of(key)
    report.count(line, "filter patterns", MAX_PATTERNS)
    report.count(line, "characters in filter patterns", MAX_PATTERN_CHARACTERS, len(pattern))
    try:
        compile_pattern(pattern)
    except PatternTooLarge:
        limit = f"{MAX_PATTERN_MEMORY >> 10} KiB compiled"
        report.stop(line, f"the pattern {quote(pattern)} is too costly: the limit is {limit}")
    except ValueError as error:
        hint = "; '.*' matches everyone" if pattern == WILDCARD else ""
        section.error(f"{key}: {quote(pattern)} is not a usable regular expression: {error}{hint}", key)


def _check_fixed_path(section: Section, rule: PlacementRule, queues: QueueReader) -> None:
    """Check the part of a rule's result that is known before any application arrives."""
    chain = [rule]
    while chain[0].parent:
        chain.insert(0, chain[0].parent)
    path, last_fixed = ROOT, None
    for link in chain:
        if link.name != "fixed":
            break
        path, last_fixed = link.value if is_full_path(link.value) else f"{path}.{link.value}", link
    if last_fixed is None:
        return
    if path.count(".") >= MAX_QUEUE_DEPTH:
        section.error(f"the queue {quote(path)} is nested too deeply: the limit is {MAX_QUEUE_DEPTH} levels")
        return

    nearest = path
    while nearest not in queues.by_path:
        nearest = nearest.rpartition(".")[0]
    is_parent, is_final = queues.by_path[nearest].is_parent, last_fixed is rule
    if nearest != path:
        if not is_parent:
            section.error(
                f"queue {path} cannot be created below the leaf {nearest}; give that 'parent: true'"
            )
        elif not last_fixed.create:
            # A rule that may create is let off, as in YuniKorn: another rule might create its parent.
            complain = section.warn if rule.create else section.error
            complain(f"queue {path} does not exist, and the fixed rule does not have 'create: true'")
    elif is_final and is_parent:
        complain = section.error if path in queues.declared_parents else section.warn
        complain(f"queue {path} is a parent, not a leaf, so no application can be placed in it")
    elif not is_final and not is_parent:
        section.error(f"the parent rule gives the leaf {path}; give that queue 'parent: true'")
