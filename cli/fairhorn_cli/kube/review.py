"""Reads a queue configuration as a Kubernetes cluster will meet it."""

import re
from collections.abc import Iterable, Iterator

from fairhorn_scheduler.config import (
    Config,
    ConfigError,
    PartitionConfig,
    PlacementRule,
    Problem,
    QueueConfig,
    load_config,
)

_ACCOUNT = re.compile(r"\*|system:serviceaccount:[^:]+:[^:]+")
_ACCOUNT_GROUP = re.compile(r"\*|system:authenticated|system:serviceaccounts(:[^:]+)?")

_Names = tuple[str, Iterable[str], Iterable[str]]  # where they stand, the users and the groups


def default_partition(config: Config) -> PartitionConfig:
    """Raises ConfigError if there is none."""
    for partition in config.partitions:
        if partition.name == "default":
            return partition
    raise ConfigError([Problem(0, "there is no partition named default, which is the one Kubernetes uses")])


def review(text: str, *, trust_user_annotation: bool) -> list[str]:
    """The warnings about a configuration, or ConfigError."""
    config = load_config(text)
    warnings = [str(problem) for problem in config.warnings]
    partition = default_partition(config)
    if not trust_user_annotation:
        rules = (names for rule in partition.placement_rules for names in _names_in_rule(rule))
        for place, users, groups in (*_names_in_queue(partition.root, "root"), *rules):
            strangers = [f"user {name!r}" for name in sorted(users) if not _ACCOUNT.fullmatch(name)]
            strangers += [f"group {name!r}" for name in sorted(groups) if not _ACCOUNT_GROUP.fullmatch(name)]
            if strangers:
                warnings.append(
                    f"{place} names {', '.join(strangers)}, which can never match: without "
                    "--trust-user-annotation a pod's user is system:serviceaccount:NAMESPACE:NAME"
                )
    return warnings


def _names_in_queue(queue: QueueConfig, path: str) -> Iterator[_Names]:
    yield f"the submitacl of {path}", queue.submit_acl.users, queue.submit_acl.groups
    yield f"the adminacl of {path}", queue.admin_acl.users, queue.admin_acl.groups
    for limit in queue.limits:
        yield f"a limit on {path}", limit.users, limit.groups
    for child in queue.children:
        yield from _names_in_queue(child, f"{path}.{child.name}")


def _names_in_rule(rule: PlacementRule | None) -> Iterator[_Names]:
    while rule is not None:
        if rule.filter is not None:
            yield f"the filter of placement rule {rule.name}", rule.filter.users, rule.filter.groups
        rule = rule.parent
