"""A label selector as kubectl's `-l` takes it."""

import re

from fairhorn_contract.constraints import Alternative, Operator, Test
from fairhorn_shims.kube.translate.matches import on_nodes

_WORD = r"[A-Za-z0-9._/-]"
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^(]*\))")
_PRESENCE = re.compile(rf"(?P<op>!?)\s*(?P<key>{_WORD}+)(?P<values>)")
_COMPARISON = re.compile(rf"(?P<key>{_WORD}+)\s*(?P<op>==|=|!=|>|<)\s*(?P<values>{_WORD}*)")
_MEMBERSHIP = re.compile(rf"(?P<key>{_WORD}+)\s+(?P<op>in|notin)\s*\((?P<values>(?:{_WORD}|[\s,])*)\)")
_OPERATORS: dict[str, Operator] = {
    "": "exists",
    "!": "absent",
    "=": "in",
    "==": "in",
    "in": "in",
    "!=": "notIn",
    "notin": "notIn",
    ">": "gt",
    "<": "lt",
}


def parse_node_selector(text: str) -> Alternative:
    """The tests that a node's attributes must all pass. Raises ValueError."""
    tests = []
    for part in map(str.strip, _COMMA_OUTSIDE_PARENTHESES.split(text) if text.strip() else ()):
        found = _PRESENCE.fullmatch(part) or _COMPARISON.fullmatch(part) or _MEMBERSHIP.fullmatch(part)
        if found is None:
            raise ValueError(f"{part!r} is not a requirement such as pool=batch, pool in (a,b) or !spot")
        values = frozenset(map(str.strip, found["values"].split(",")))
        tests.append(Test(found["key"], _OPERATORS[found["op"]], values))
    return on_nodes(tests)
