"""YAML as a tree of text that knows its lines.

The tree is built here from the parser's events, because PyYAML's C composer recurses without a
limit and overflows the stack on deep input. Depth and alias expansion are bounded as they occur.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from fairhorn_contract.text import quote
from fairhorn_scheduler.config.bounds import (
    CHARACTERS_PER_VALUE,
    MAX_YAML_DEPTH,
    MAX_YAML_DIRECTIVES,
    MAX_YAML_VALUES,
)
from fairhorn_scheduler.config.report import Report

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_DIRECTIVE = re.compile("[\n\r\x85\u2028\u2029]%")
# JSON spells an emoji as two escapes, which YAML refuses. An escaped backslash starts no escape.
_SURROGATE_PAIR = re.compile(r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_TOO_DEEP = f"the YAML is nested too deeply: the limit is {MAX_YAML_DEPTH} levels"


@dataclass(slots=True)
class Scalar:
    line: int
    text: str
    style: str = ""  # empty if unquoted, else one of ' " | >

    @property
    def is_null(self) -> bool:
        return not self.style and self.text in _NULLS


@dataclass(slots=True)
class List:
    line: int
    items: list["Node"] = field(default_factory=list)


@dataclass(slots=True)
class Map:
    line: int
    values: dict[str, "Node"] = field(default_factory=dict)
    key_lines: dict[str, int] = field(default_factory=dict)


Node = Scalar | List | Map


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.is_null


def plain(node: Node) -> Any:
    """The same data as dictionaries, lists and strings, without the keys that have no value."""
    if isinstance(node, Scalar):
        return node.text
    if isinstance(node, List):
        return [plain(item) for item in node.items if not is_null(item)]
    return {key: plain(value) for key, value in node.values.items() if key == "name" or not is_null(value)}


def parse(text: str, report: Report, line_of: Callable[[int], int] = lambda index: index + 1) -> list[Node]:
    """Every document in `text`. `line_of` maps its lines, from zero, to those of the user's file."""
    if unprintable := yaml.reader.Reader.NON_PRINTABLE.search(text):
        index = len(_LINE_BREAK.findall(text, 0, unprintable.start()))
        report.stop(line_of(index), f"not valid YAML: the character {quote(unprintable[0])} is not allowed")
    if len(_DIRECTIVE.findall(text)) > MAX_YAML_DIRECTIVES:  # libyaml compares each with every other
        report.stop(
            0, f"too many YAML directives (lines starting with %): the limit is {MAX_YAML_DIRECTIVES}"
        )
    if text.lstrip().startswith("{"):
        text = _SURROGATE_PAIR.sub(lambda match: json.loads(f'"{match[1]}"') if match[1] else match[0], text)
    try:
        return _Builder(yaml.parse(text, Loader=_Parser), report, line_of).documents()
    except yaml.MarkedYAMLError as error:
        lines = _LINE_BREAK.split(text.rstrip())
        index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and may meet its own limit first
            report.stop(line_of(index), _TOO_DEEP)
        message = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark and error.context_mark.line < index:
            message += f" ({error.context} from line {line_of(error.context_mark.line)})"
        report.stop(line_of(index), message + _syntax_hint(error.context or "", lines[index], text))
    except (yaml.YAMLError, UnicodeError) as error:
        report.stop(0, f"not valid YAML: {error}")


def _syntax_hint(context: str, line: str, text: str) -> str:
    if "alias" in context:
        return "; a wildcard needs quotes: '*'"
    if "\t" in line:
        return "; indent with spaces, not tabs"
    if line.lstrip().startswith("```"):
        return "; remove the Markdown fence"
    if "\N{NO-BREAK SPACE}" in text:  # the parser often notices only lines later
        return "; the file has no-break spaces, which YAML does not take for spaces"
    if "{{" in line:
        return "; render a template before loading it"
    return ""


class _Builder:
    def __init__(self, events: Iterator[Any], report: Report, line_of: Callable[[int], int]) -> None:
        self._events = events
        self._report = report
        self._line_of = line_of
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # with the node's size and height
        self._size = 0
        self._deepest = 0  # under the node being built

    def documents(self) -> list[Node]:
        return [
            self._node(next(self._events), 0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]

    def _node(self, event: Any, depth: int) -> Node:
        line = self._line_of(event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line, depth)
        size_before, deepest_before, self._deepest = self._size, self._deepest, depth
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            self._grow(line, 1 + len(event.value) // CHARACTERS_PER_VALUE, depth)
            tagged_text = event.tag == "tag:yaml.org,2002:str"
            node = Scalar(line, event.value, event.style or ("'" if tagged_text else ""))
        else:
            self._grow(line, 1, depth)
            children = self._children(depth + 1)
            node = (
                List(line, children)
                if isinstance(event, yaml.SequenceStartEvent)
                else self._map(line, children)
            )
        if event.anchor:
            self._anchors[event.anchor] = (node, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _children(self, depth: int) -> list[Node]:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, depth))
        return children

    def _alias(self, name: str, line: int, depth: int) -> Node:
        if name not in self._anchors:
            self._report.stop(line, f"the alias {quote('*' + name)} has no complete anchor before it")
        node, size, height = self._anchors[name]
        self._grow(line, size, depth + height)
        return node

    def _grow(self, line: int, size: int, depth: int) -> None:
        self._size += size
        if self._size > MAX_YAML_VALUES:
            self._report.stop(
                line, f"too many values with aliases expanded: the limit is {MAX_YAML_VALUES:,}"
            )
        if depth > self._deepest:
            self._deepest = depth
        if depth > MAX_YAML_DEPTH:
            self._report.stop(line, _TOO_DEEP)

    def _map(self, line: int, children: list[Node]) -> Map:
        result = Map(line)
        merged: list[Node] = []
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                self._report.error(key.line, "a key must be text, not a list or a map")
            elif key.text == "<<" and not key.style:
                merged += value.items if isinstance(value, List) else [value]
            elif key.text in result.values:
                first = result.key_lines[key.text]
                self._report.error(key.line, f"duplicate key {quote(key.text)}, first given on line {first}")
            else:
                result.values[key.text] = value
                result.key_lines[key.text] = key.line
        for source in merged:
            if isinstance(source, Map):
                for name, inherited in source.values.items():
                    result.values.setdefault(name, inherited)
                    result.key_lines.setdefault(name, source.key_lines[name])
            else:
                self._report.error(line, "the merge key << takes a map or a list of maps")
        return result
