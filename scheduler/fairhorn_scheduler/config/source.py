"""From a file as it was saved to the queue configuration inside it."""

import json
from collections.abc import Iterator

from fairhorn_scheduler.config.bounds import MAX_BYTES
from fairhorn_scheduler.config.report import Report
from fairhorn_scheduler.config.tree import List, Map, Node, Scalar, is_null, parse

_KEY = "queues.yaml"
_OLD_HELM_KEY = "configuration"


def decode(source: str | bytes, report: Report) -> str:
    if len(source) > MAX_BYTES:
        report.stop(0, f"the configuration is too large: the limit is {MAX_BYTES >> 20} MiB")
    if isinstance(source, bytes):
        # JSON and YAML tell UTF-8, -16 and -32 apart by the same rule. Names are ASCII, so stray
        # bytes of a legacy code page are in comments and labels, where they do no harm.
        source = source.decode(json.detect_encoding(source), errors="replace")
    return source.removeprefix("\N{BYTE ORDER MARK}")


def config_text(source: bytes) -> str:
    """A file's text as `load_config` reads it, for sending on. Raises ConfigError if it is too large."""
    return decode(source, Report())


def find_queues(text: str, report: Report) -> tuple[Node | None, str]:
    """The configuration, if there is one, and its own text without any ConfigMap or Helm values around it."""
    documents = _documents(text, report)
    if documents and not _is_configuration(documents[0]):
        embedded = [found for document in documents for found in _embedded(document)]
        if len(embedded) > 1:
            report.stop(embedded[1].line, f"a second {_KEY}, after that on line {embedded[0].line}; keep one")
        if embedded and isinstance(embedded[0], Scalar):
            text, documents = embedded[0].text, _documents(embedded[0], report)
        elif embedded:
            documents = embedded
        elif isinstance(documents[0], Map) and {"kind", "yunikornDefaults"} & documents[0].values.keys():
            report.stop(documents[0].line, f"this manifest or Helm values file has no {_KEY} in it")
    if len(documents) > 1:
        report.warn(documents[1].line, "only the first YAML document is read; this one is ignored")
    return (documents[0] if documents else None), text


def _documents(source: str | Scalar, report: Report) -> list[Node]:
    if isinstance(source, str):
        documents = parse(source, report)
    else:
        # Only a literal block keeps its lines; any other style is blamed as a whole.
        literal = source.style == "|"
        documents = parse(source.text, report, lambda index: source.line + (index + 1 if literal else 0))
    return [document for document in documents if not is_null(document)]


def _is_configuration(node: Node) -> bool:
    return isinstance(node, Map) and "partitions" in node.values


def _embedded(node: Node) -> Iterator[Node]:
    if isinstance(node, List):
        for item in node.items:
            yield from _embedded(item)
    elif isinstance(node, Map):
        for key, value in node.values.items():
            if key == _KEY or (
                key == _OLD_HELM_KEY and isinstance(value, Scalar) and "partitions" in value.text
            ):
                yield value
            else:
                yield from _embedded(value)
