"""A device selector: what it says of a device, and which attributes that can depend on."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

from fairhorn_shims.kube.devices.objects import UNKNOWN_TYPE, DeviceSpec

Verdict: TypeAlias = bool | str
"""Text is the cause of a failure, and a device on which a selector fails never matches."""

_LITERAL = r"""\s*(?:'[^'\\]*'|"[^"\\]*")\s*"""
_PLAIN_USE = re.compile(
    r"\bdevice\s*\.\s*(?:(?:driver|capacity|allowMultipleAllocations)\b"
    rf"|attributes\s*\[{_LITERAL}\]\s*(?:\.\??\s*\w+\b(?!\s*\()|\[\??{_LITERAL}\]))"
)
_DOMAIN = re.compile(r"""\b(attributes|capacity)\s*(?:\[\s*['"]([^'"]*)['"]\s*\]|\.\s*(\w+)\b(?!\s*\())""")
_WORD = re.compile(r"\w+")
_LONGEST_CAUSE = 200


class Selector:
    def __init__(self, expression: str) -> None:
        from fairhorn_shims.kube.devices import cel

        self._variable = cel.variable
        self._words = set(_WORD.findall(expression))
        self._domains = {(field, key or name) for field, key, name in _DOMAIN.findall(expression)}
        # It binds a name to the attributes, goes through them or computes a key.
        self._may_read_any = "device" in _WORD.findall(_PLAIN_USE.sub("", expression))
        self._fault = ""
        try:
            self._run = cel.program(expression)
        except ValueError as error:
            self._fault = f"it cannot be compiled: {str(error)[:_LONGEST_CAUSE]}"

    def may_read(self, attributes: Iterable[str]) -> bool:
        return not self._fault and any(self._may_read_any or self._names(each) for each in attributes)

    def judge(self, driver: str, spec: DeviceSpec) -> Verdict:
        if self._fault:
            return self._fault
        for name, value in spec.attributes.items():
            if value == UNKNOWN_TYPE and self._names(name):
                return f"attribute {name} is a list, or of another type that Fairhorn does not support"
        try:
            device = self._variable(driver, spec)
            try:
                return self._run(device)
            except ValueError:
                # An unknown domain reads as an empty map, and yet is not `in` the device's.
                for field, domain in self._domains:
                    device[field].setdefault(domain, {})
                return self._run(device)
        except ValueError as error:
            return str(error)[:_LONGEST_CAUSE]

    def _names(self, attribute: str) -> bool:
        return attribute.rpartition("/")[2] in self._words


@lru_cache(maxsize=1024)
def selector(expression: str) -> Selector:
    return Selector(expression)
