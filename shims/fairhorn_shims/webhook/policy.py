"""The `admissionController.*` settings: which namespaces are processed, and who may name a user."""

from collections.abc import Iterable, Mapping
from typing import Any

import re2

from fairhorn_shims.kubeapi import ObjectMeta, configmaps

from .review import User

YUNIKORN = "yunikorn.apache.org/"

_PREFIX = "admissionController."
_QUIET = re2.Options()
_QUIET.log_errors = False


class Patterns:
    """Comma-separated regular expressions in Go's syntax, unanchored."""

    def __init__(self, expressions: Iterable[Any], *, given: bool) -> None:
        self._expressions = list(expressions)
        self.given = given

    def match(self, *names: str) -> bool:
        return any(expression.search(name) for expression in self._expressions for name in names)


class Policy:
    """A value that cannot be read is noted in `problems`, and its default stands in for it."""

    def __init__(self, values: Mapping[str, str], trusted_users: Iterable[str] = ()) -> None:
        self.problems: list[str] = []
        self._values = values
        self._trusted_users = frozenset(trusted_users)
        self._process = self._patterns("filtering.processNamespaces")
        self._bypass = self._patterns("filtering.bypassNamespaces", "^kube-system$")
        self._label = self._patterns("filtering.labelNamespaces")
        self._no_label = self._patterns("filtering.noLabelNamespaces")
        self._system_users = self._patterns(
            "accessControl.systemUsers", "^system:serviceaccount:kube-system:"
        )
        self._external_users = self._patterns("accessControl.externalUsers")
        self._external_groups = self._patterns("accessControl.externalGroups")
        self._trust_controllers = self._switch("accessControl.trustControllers", True)
        self.bypass_auth = self._switch("accessControl.bypassAuth", False)
        self.unique_ids = self._switch("filtering.generateUniqueAppId", False)

    def processes(self, namespace: ObjectMeta) -> bool:
        return _chosen(namespace, "namespace.enableYuniKorn", self._process, self._bypass)

    def labels(self, namespace: ObjectMeta) -> bool:
        return _chosen(namespace, "namespace.generateAppId", self._label, self._no_label)

    def is_controller(self, user: User) -> bool:
        # The controller manager goes by the second when its controllers have no accounts of their own.
        return self._system_users.match(user.username) or user.username == "system:kube-controller-manager"

    def may_name_others(self, user: User) -> bool:
        return (
            user.username in self._trusted_users
            or (self._trust_controllers and self.is_controller(user))
            or self._external_users.match(user.username)
            or self._external_groups.match(*user.groups)
        )

    def _patterns(self, key: str, default: str = "") -> Patterns:
        """The rest of a list with a slip stands, or a slip would hand over every namespace."""
        expressions = []
        texts = list(filter(None, map(str.strip, self._values.get(_PREFIX + key, default).split(","))))
        for text in texts:
            try:
                expressions.append(re2.compile(text, _QUIET))
            except re2.error:
                self.problems.append(f"{_PREFIX}{key}: {text!r} is not a regular expression")
                expressions += [re2.compile(default)] if default else []
        return Patterns(expressions, given=bool(texts))

    def _switch(self, key: str, default: bool) -> bool:
        text = self._values.get(_PREFIX + key, "").strip()
        if text and text.lower() not in (*configmaps.TRUE, *configmaps.FALSE):
            self.problems.append(f"{_PREFIX}{key}: {text!r} is neither true nor false")
        return configmaps.switch(text, default=default)


def _chosen(namespace: ObjectMeta, annotation: str, included: Patterns, excluded: Patterns) -> bool:
    listed = (not included.given or included.match(namespace.name)) and not excluded.match(namespace.name)
    return configmaps.switch(namespace.annotations.get(YUNIKORN + annotation, ""), default=listed)
