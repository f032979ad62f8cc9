"""Typed reading of one YAML map. A bad value is reported and read as its default, so reading goes on."""

import math
import re
from collections.abc import Collection, Iterator, Mapping

from fairhorn_contract.bounds import MAX_RESOURCE_TYPES
from fairhorn_contract.text import quote
from fairhorn_contract.units import format_quantity, parse_quantity
from fairhorn_scheduler.config.names import closest
from fairhorn_scheduler.config.report import Report
from fairhorn_scheduler.config.tree import List, Map, Node, Scalar, is_null

BOOLEANS = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(("false", "no", "n", "off"), False)
_OCTAL = re.compile(r"\+?0[0-7]+")
_MEANT_RESOURCE = {
    **dict.fromkeys(("cpu", "cpus", "core", "cores", "vcpu", "vcore", "vcores"), "vcore"),
    **dict.fromkeys(("mem", "ram", "memory"), "memory"),
}


class Section:
    def __init__(self, report: Report, node: Node, where: str, keys: Collection[str] | None = None) -> None:
        """`where` starts each message. Without `keys` the map is free-form."""
        self.report = report
        self.where = where
        self.line = node.line
        self._map = node if isinstance(node, Map) else Map(node.line)
        if not isinstance(node, Map) and not is_null(node):
            self.error(f"expected a map of keys and values, found {_describe(node)}")
        if keys is not None:
            self.allow_only(keys)

    def allow_only(self, keys: Collection[str], free_prefix: str | None = None) -> None:
        for key in self:
            if key not in keys and not (free_prefix and key.startswith(free_prefix)):
                meant = closest(key, keys)
                hint = f"did you mean {meant!r}?" if meant else f"the keys here are {', '.join(keys)}"
                self.error(f"unknown key {quote(key)}; {hint}", key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._map.values)

    def node(self, key: str) -> Node | None:
        """The key's value, unless it is missing or null."""
        node = self._map.values.get(key)
        return None if node is None or is_null(node) else node

    def line_of(self, key: str) -> int:
        return self._map.key_lines.get(key, self.line)

    def error(self, message: str, key: str = "") -> None:
        self.report.error(self.line_of(key), f"{self.where}: {message}")

    def warn(self, message: str, key: str = "") -> None:
        self.report.warn(self.line_of(key), f"{self.where}: {message}")

    def section(self, key: str, keys: Collection[str] | None = None) -> "Section":
        return Section(self.report, self.node(key) or Map(self.line_of(key)), f"{self.where}: {key}", keys)

    def items(self, key: str) -> list[Node]:
        node = self.node(key)
        if isinstance(node, List):
            return [item for item in node.items if not is_null(item)]
        if node is not None:
            self.error(f"{key} must be a list (start each item with '- '), found {_describe(node)}", key)
        return []

    def text(self, key: str) -> str:
        node = self.node(key)
        if isinstance(node, Scalar):
            return node.text
        if node is not None:
            self.error(f"{quote(key)} must be a single value, found {_describe(node)}", key)
        return ""

    def name(self) -> str:
        """Like `text`, for a name that is required: there, null is a name like any other."""
        node = self._map.values.get("name")
        return node.text if isinstance(node, Scalar) else self.text("name")

    def texts(self, key: str) -> list[Scalar]:
        """A list of values. One value alone is a list of one."""
        node = self.node(key)
        items = [node] if isinstance(node, Scalar) else self.items(key)
        for item in items:
            if not isinstance(item, Scalar):
                self.report.error(item.line, f"{self.where}: {key} must hold names, found {_describe(item)}")
        return [item for item in items if isinstance(item, Scalar)]

    def flag(self, key: str, default: bool = False) -> bool:
        text = self.text(key)
        if text and text.lower() not in BOOLEANS:
            self.error(f"{key} must be true or false, found {quote(text)}", key)
        return BOOLEANS.get(text.lower(), default)

    def number(self, key: str) -> float | None:
        """A number that is not negative; zero if it is missing, None if it is bad."""
        text = self.text(key)
        number = _parse_number(text) if text else 0
        if number is None or not 0 <= number < 2**64:
            self.error(f"{quote(key)} must be a number from 0 to 2^64, found {quote(text)}", key)
            return None
        if _OCTAL.fullmatch(text) and number > 7:
            self.warn(f"{quote(key)}: the leading zero makes {quote(text)} octal, so it means {number}", key)
        return number

    def count(self, key: str) -> int:
        number = self.number(key) or 0
        if number != math.floor(number):
            self.warn(f"{key} is rounded down to {math.floor(number)}", key)
        return math.floor(number)

    def quantities(self) -> dict[str, int]:
        """This whole map, as amounts by resource type."""
        amounts = {}
        for resource in self:
            self.note_resource_type(resource)
            try:
                amounts[resource] = parse_quantity(resource, self.text(resource))
            except ValueError as error:
                if isinstance(self._map.values[resource], Scalar):
                    self.error(f"{_resource_label(resource)}: {error}", resource)
        return amounts

    def note_resource_type(self, resource: str) -> None:
        if resource not in self.report.resource_types:
            self.report.resource_types.add(resource)
            self.report.count(self.line_of(resource), "resource types", MAX_RESOURCE_TYPES)
        meant = _MEANT_RESOURCE.get(resource.lower(), resource)
        if meant != resource:
            self.warn(f"{quote(resource)} is a resource type of its own; did you mean {meant!r}?", resource)

    def require_within(
        self, amounts: Mapping[str, int], ceiling: Mapping[str, int], subject: str, bound: str
    ) -> None:
        """Report each type that both name and that is larger in `amounts`."""
        for resource, amount in amounts.items():
            if amount > ceiling.get(resource, amount):
                shown = [format_quantity(resource, each) for each in (amount, ceiling[resource])]
                if shown[0] == shown[1]:
                    shown = [str(amount), str(ceiling[resource])]
                label = _resource_label(resource)
                self.error(f"{subject} ({shown[0]} {label}) exceeds {bound} ({shown[1]})", resource)


def _resource_label(resource: str) -> str:
    quoted = quote(resource)
    return resource if resource and quoted[1:-1] == resource else quoted


def _parse_number(text: str) -> float | None:
    """YAML's numbers as YuniKorn reads them: 1_000, 0x10, 010 and 1e3 too."""
    if len(text) > 100 or not text.isascii():
        return None
    text = text.replace("_", "")
    try:
        return int(text, 8 if _OCTAL.fullmatch(text) else 0)
    except ValueError:
        try:
            return float(text)
        except ValueError:
            return None


def _describe(node: Node) -> str:
    if isinstance(node, Scalar):
        return quote(node.text)
    return "a list" if isinstance(node, List) else "a map"
