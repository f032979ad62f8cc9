"""The top of the file and its partitions."""

import hashlib
import re
from dataclasses import replace
from typing import Literal, get_args

from fairhorn_contract.text import quote
from fairhorn_scheduler.config.bounds import MAX_PARTITIONS
from fairhorn_scheduler.config.model import Acl, Config, NodeSort, PartitionConfig
from fairhorn_scheduler.config.queues import QueueReader, root_node
from fairhorn_scheduler.config.report import Report
from fairhorn_scheduler.config.rules import read_rules
from fairhorn_scheduler.config.section import Section
from fairhorn_scheduler.config.source import decode, find_queues
from fairhorn_scheduler.config.tree import Map, Node, Scalar, plain

_QUEUE_PER_NAMESPACE = """\
partitions:
  - name: default
    nodesortpolicy: {type: gpupacking}
    placementrules:
      - {name: tag, value: namespace, create: true}
    queues:
      - {name: root, submitacl: "*"}
"""
_DEFAULT_PARTITION = "default"
_PARTITION_KEYS = (
    "name",
    "queues",
    "placementrules",
    "limits",
    "preemption",
    "nodesortpolicy",
    "usergroupresolver",
    "modelattributes",
)
_STATED_CHECKSUM = re.compile(r"^checksum: \w*", re.MULTILINE)


def load_config(source: str | bytes) -> Config:
    """Read a queues.yaml, or raise ConfigError with every problem. Blank text gives a queue per namespace."""
    report = Report()
    file_text = decode(source, report)
    node, text = find_queues(file_text, report) if file_text.strip() else (None, "")
    if node is None:
        if file_text.strip():
            report.warn(0, "the configuration is empty, so the built-in queue per namespace applies")
        return replace(load_config(_QUEUE_PER_NAMESPACE), warnings=report.finish())

    top = Section(report, node, "top level")
    top.allow_only(("partitions", "checksum"), free_prefix="x-")
    partitions: dict[str, PartitionConfig] = {}
    shown = []
    for item in top.items("partitions"):
        report.count(item.line, "partitions", MAX_PARTITIONS)
        partition, root = _read_partition(report, item)
        if partitions.setdefault(partition.name.lower(), partition) is not partition:
            report.error(item.line, f"duplicate partition name {quote(partition.name)} (case is ignored)")
        if isinstance(item, Map):
            shown.append(plain(item) | {"name": partition.name, "queues": [plain(root)]})
    if not partitions:
        top.warn("there are no partitions, so every node and application will be rejected", "partitions")
    return Config(
        partitions=tuple(partitions.values()),
        checksum=hashlib.sha256(_STATED_CHECKSUM.sub("", text).encode()).hexdigest().upper(),
        warnings=report.finish(),
        document={"partitions": shown},
    )


def _read_partition(report: Report, node: Node) -> tuple[PartitionConfig, Node]:
    """The partition, and its root queue as written."""
    section = Section(report, node, "partition")
    name = section.text("name")
    if name.lower() in ("", _DEFAULT_PARTITION):
        name = _DEFAULT_PARTITION
    section.where = f"partition {quote(name)}"
    section.allow_only(_PARTITION_KEYS)
    if name != name.strip() or not name.isprintable():
        section.warn("its name has invisible characters, which requests must match too", "name")
    if isinstance(node, Map) and section.node("queues") is None:
        section.error("it has no queues")

    root = root_node(section)
    queues = QueueReader(section, root)
    if all(queue.submit_acl == queue.admin_acl == Acl() for queue in queues.by_path.values()):
        section.warn("no queue admits anyone; to admit everyone, give root the submitacl '*'", "queues")
    preemption = section.section("preemption", ("enabled", "quotapreemptionenabled"))
    node_sort, weights = _read_node_sort(section)
    partition = PartitionConfig(
        name=name,
        root=queues.root,
        placement_rules=read_rules(section, queues),
        preemption_enabled=preemption.flag("enabled", default=True),
        quota_preemption_enabled=preemption.flag("quotapreemptionenabled"),
        node_sort=node_sort,
        group_resolver=_read_group_resolver(section.section("usergroupresolver", ("type",))),
        model_attributes=_read_model_attributes(section.section("modelattributes")),
    )
    return (replace(partition, resource_weights=weights) if weights else partition), root


def _read_node_sort(partition: Section) -> tuple[NodeSort, dict[str, float]]:
    weights = {}
    if isinstance(partition.node("nodesortpolicy"), Scalar):
        section, key = partition, "nodesortpolicy"
    else:
        section, key = partition.section("nodesortpolicy", ("type", "resourceweights")), "type"
        listed = section.section("resourceweights")
        for resource in listed:
            listed.note_resource_type(resource)
            weights[resource] = float(listed.number(resource) or 0)
    kind = section.text(key)
    known: list[NodeSort] = [each for each in get_args(NodeSort) if each == (kind.lower() or "fair")]
    if not known:
        section.error(f"unknown node sort policy {quote(kind)}; use fair, binpacking or gpupacking", key)
    return (known[0] if known else "fair"), weights


def _read_model_attributes(section: Section) -> dict[str, str]:
    attributes = {}
    for resource in section:
        section.note_resource_type(resource)
        attributes[resource] = section.text(resource)
        if section.node(resource) is None:
            section.error(
                f"{quote(resource)} needs the name of the node attribute that gives its model", resource
            )
    return attributes


def _read_group_resolver(section: Section) -> Literal["", "os"]:
    kind = section.text("type")
    if kind == "os":
        return "os"
    if kind:
        section.warn(
            f"{quote(kind)} is not supported (only 'os' is), so groups must come with each request", "type"
        )
    return ""
