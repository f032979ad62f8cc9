"""What to send, if anything, to bring a stored status to a desired one."""

from collections.abc import Mapping
from typing import Any

import msgspec

from . import quantity

Status = Mapping[str, Any]

# Text that only looks like a number must not be compared as a quantity: queue `010` is not queue `10`.
_TEXT_FIELDS = frozenset(
    {"name", "path", "parent", "queue", "partition", "type", "reason", "message", "nominatedNodeName"}
)


def status_patch(stored: Status, desired: Status, *, strategic: bool, now: str) -> dict[str, Any] | None:
    """The patch for the fields that `desired` names, or None if they already hold those values.

    Conditions merge by type, and get their `lastTransitionTime` here. A strategic patch carries only
    the changed ones; a merge patch replaces the list, so it carries the others too.
    """
    fields = {name: _sorted(value) for name, value in desired.items() if name != "conditions"}
    conditions = {condition["type"]: condition for condition in stored.get("conditions") or ()}
    changed = {}
    for wanted in desired.get("conditions") or ():
        had = conditions.get(wanted["type"], {})
        wanted = {"reason": None, "message": None, **wanted}
        if not all(same_value(had.get(name), value, name) for name, value in wanted.items()):
            flipped = had.get("status") != wanted["status"]
            since = now if flipped else had.get("lastTransitionTime") or now
            changed[wanted["type"]] = {**wanted, "lastTransitionTime": since}
    if not changed and all(same_value(stored.get(name), value, name) for name, value in fields.items()):
        return None

    patch = {name: _replacing(stored.get(name), value) for name, value in fields.items()}
    if changed:
        if not strategic:
            for kind, condition in changed.items():
                merged = {**conditions.get(kind, {}), **condition}
                conditions[kind] = {name: value for name, value in merged.items() if value is not None}
            changed = conditions
        # True ones go last, because Kubeflow's tools read the last condition as a job's state.
        patch["conditions"] = sorted(changed.values(), key=lambda c: (c.get("status") == "True", c["type"]))
    return patch


def same_value(left: Any, right: Any, field: str = "") -> bool:
    """Equal, taking `1000m` for `1`, absent for empty or zero, and lists in any order."""
    return bool(_essence(left, field) == _essence(right, field))


def _essence(value: Any, field: str) -> Any:
    if isinstance(value, Mapping):
        parts = {name: _essence(item, name) for name, item in value.items()}
        return {name: part for name, part in parts.items() if part is not None} or None
    if isinstance(value, list | tuple):
        return sorted((_essence(item, field) for item in value), key=_order) or None
    if isinstance(value, str | int | float) and not isinstance(value, bool) and field not in _TEXT_FIELDS:
        try:
            nanos = quantity.parse(value)
        except quantity.QuantityError:
            return value or None
        return quantity.canonical(nanos) if nanos else None
    return value or None


def _sorted(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _sorted(value[name]) for name in sorted(value)}
    if isinstance(value, list | tuple | set | frozenset):
        return sorted(map(_sorted, value), key=_order)
    return value


def _order(item: Any) -> tuple[str, bytes]:
    name = item.get("name", "") if isinstance(item, Mapping) else ""
    return str(name), msgspec.json.encode(item, order="sorted")


def _replacing(stored: Any, value: Any) -> Any:
    """A patch merges objects, so keys that should go must be sent as null."""
    if not (isinstance(stored, Mapping) and isinstance(value, Mapping)):
        return value
    return dict.fromkeys(stored) | {name: _replacing(stored.get(name), item) for name, item in value.items()}
