"""A partition's tree of queues."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fairhorn_contract.text import quote
from fairhorn_scheduler.config.acl import read_acl
from fairhorn_scheduler.config.bounds import MAX_QUEUE_DEPTH, MAX_QUEUES
from fairhorn_scheduler.config.limits import Limits, read_limits
from fairhorn_scheduler.config.model import QueueConfig, QueueSettings, Template, is_binding
from fairhorn_scheduler.config.names import QUEUE_NAME_RULE, RECOVERY_NAME, ROOT, is_queue_name
from fairhorn_scheduler.config.properties import configured_settings, read_properties, require_few_properties
from fairhorn_scheduler.config.section import Section
from fairhorn_scheduler.config.tree import List, Map, Node, Scalar

_TEMPLATE_KEYS = ("maxapplications", "properties", "resources")
_KEYS = ("name", "parent", "queues", "submitacl", "adminacl", "childtemplate", "limits", *_TEMPLATE_KEYS)
_RESOURCE_KEYS = ("max", "guaranteed")


@dataclass(frozen=True, slots=True)
class _Above:
    """What a queue takes from its ancestors, and must stay within."""

    path: str = ""
    depth: int = 0
    ceiling: Mapping[str, int] = field(default_factory=dict)  # the tightest max of each type
    max_applications: int = 0
    settings: QueueSettings = field(default_factory=QueueSettings)
    template: Template | None = None
    limits: tuple[Limits, ...] = ()


def root_node(partition: Section) -> Node:
    """The partition's root queue, wrapped around its queues if the file leaves it out."""
    queues = partition.items("queues")
    if len(queues) == 1 and isinstance(queues[0], Map):
        name = queues[0].values.get("name")
        if isinstance(name, Scalar) and name.text.lower() == ROOT:
            return queues[0]
    line = partition.line_of("queues")
    return Map(
        line, {"name": Scalar(line, ROOT), "parent": Scalar(line, "true"), "queues": List(line, queues)}
    )


class QueueReader:
    """Reads one partition's queues into `root`."""

    def __init__(self, partition: Section, node: Node) -> None:
        self._partition = partition
        self.by_path: dict[str, QueueConfig] = {}
        self.declared_parents = {ROOT}  # as opposed to those that merely have children
        self.root, _ = self._queue(node, _Above())

    def _queue(self, node: Node, above: _Above) -> tuple[QueueConfig, Mapping[str, int]]:
        """The queue, and how much of its parent's guarantee it takes up."""
        section, name, path = self._open(node, above)
        child_nodes = section.items("queues")
        if section.flag("parent"):
            self.declared_parents.add(path)
        is_parent = path in self.declared_parents or bool(child_nodes)
        if path == f"{ROOT}.{RECOVERY_NAME}" and is_parent:
            section.error("this is the recovery queue, which cannot be a parent")

        max_resources, guaranteed = _read_resources(section, above)
        max_applications = _read_max_applications(section, above)
        settings = configured_settings(above.settings, read_properties(section.section("properties")))
        require_few_properties(section, settings.properties)
        template = _read_template(section, is_parent, above.template)
        limits = self._root_limits(section) if path == ROOT else read_limits(section)
        limits.check_against_queue(max_resources, max_applications)
        if limits.entries and above.limits:
            limits.check_against_ancestors(above.limits)

        here = _Above(
            path=path,
            depth=above.depth + 1,
            ceiling={**above.ceiling, **max_resources} if max_resources else above.ceiling,
            max_applications=max_applications,
            settings=settings,
            template=template,
            limits=(*above.limits, limits) if limits.entries else above.limits,
        )
        children, promised = self._children(child_nodes, here)
        subject = "the sum of its children's guaranteed resources"
        section.require_within(promised, guaranteed, subject, "its guaranteed resources")
        section.require_within(promised, here.ceiling, subject, "its max")

        self.by_path[path] = queue = QueueConfig(
            name=name,
            is_parent=is_parent,
            children=children,
            max_resources=max_resources,
            guaranteed=guaranteed,
            max_applications=max_applications,
            submit_acl=read_acl(section, "submitacl"),
            admin_acl=read_acl(section, "adminacl"),
            settings=settings,
            template=template,
            limits=limits.configs,
        )
        return queue, guaranteed or promised

    def _open(self, node: Node, above: _Above) -> tuple[Section, str, str]:
        """The queue's section, name and full path."""
        report = self._partition.report
        report.count(node.line, "queues", MAX_QUEUES)
        if above.depth >= MAX_QUEUE_DEPTH:
            report.stop(node.line, f"queues are nested too deeply: the limit is {MAX_QUEUE_DEPTH} levels")
        section = Section(report, node, f"a queue in {_shortened(above.path)}")
        name = section.name()
        if is_queue_name(name):
            name = name.lower()
        else:
            if name:
                dots = "; nest queues instead of writing a path" if "." in name else ""
                section.error(f"invalid queue name {quote(name)}: {QUEUE_NAME_RULE}{dots}", "name")
            elif isinstance(node, Map):
                section.error("it has no name")
            name = f"<line {node.line}>"
        path = f"{above.path}.{name}" if above.path else name
        section.where = f"queue {_shortened(path)}"
        section.allow_only(_KEYS)
        if path in self.by_path and is_queue_name(name):
            section.error("duplicate queue name (case is ignored)", "name")
        return section, name, path

    def _children(
        self, nodes: Sequence[Node], here: _Above
    ) -> tuple[tuple[QueueConfig, ...], Mapping[str, int]]:
        children = []
        promised = Counter[str]()
        for node in nodes:
            child, guaranteed = self._queue(node, here)
            children.append(child)
            promised.update(guaranteed)
        return tuple(children), promised

    def _root_limits(self, root: Section) -> Limits:
        own, partition = read_limits(root), read_limits(self._partition)
        if own.entries and partition.entries and own.configs != partition.configs:
            self._partition.error("its limits differ from the root queue's limits; keep one list", "limits")
        return own if own.entries else partition


def _shortened(path: str) -> str:
    return path if len(path) <= 200 else f"{path[:95]}...{path[-95:]}"


def _read_resources(queue: Section, above: _Above) -> tuple[dict[str, int], dict[str, int]]:
    resources = queue.section("resources", _RESOURCE_KEYS)
    if not above.path:
        for key in filter(resources.node, _RESOURCE_KEYS):
            resources.error(f"root must not have {key} resources: its size is the cluster's", key)
        return {}, {}
    max_resources, guaranteed = _read_amounts(resources)
    resources.section("max").require_within(
        max_resources, above.ceiling, "the maximum", "a parent queue's max"
    )
    resources.section("guaranteed").require_within(
        guaranteed, max_resources, "the guarantee", "the queue's max"
    )
    return max_resources, guaranteed


def _read_amounts(resources: Section) -> tuple[dict[str, int], dict[str, int]]:
    max_resources, guaranteed = (resources.section(key).quantities() for key in _RESOURCE_KEYS)
    if max_resources and not is_binding(max_resources):
        resources.warn(
            "a max of only zeros means unlimited; add a positive amount for the zeros to bind", "max"
        )
        max_resources = {}
    return max_resources, guaranteed if any(guaranteed.values()) else {}


def _read_max_applications(queue: Section, above: _Above) -> int:
    count = queue.count("maxapplications")
    if above.max_applications and not 0 < count <= above.max_applications:
        queue.error(
            f"maxapplications ({count or 'unlimited'}) exceeds its parent's ({above.max_applications})",
            "maxapplications",
        )
    return count


def _read_template(queue: Section, is_parent: bool, inherited: Template | None) -> Template | None:
    section = queue.section("childtemplate", _TEMPLATE_KEYS)
    resources = section.section("resources", _RESOURCE_KEYS)
    if not is_parent:
        if list(section):
            queue.warn("childtemplate is ignored on a leaf; add 'parent: true'", "childtemplate")
        return None
    max_resources, guaranteed = _read_amounts(resources)
    if any(amount > max_resources.get(resource, amount) for resource, amount in guaranteed.items()):
        resources.warn("the guarantee exceeds the max, so it cannot be reached", "guaranteed")
    template = Template(
        max_resources=max_resources,
        guaranteed=guaranteed,
        max_applications=section.count("maxapplications"),
        properties=read_properties(section.section("properties")),
    )
    return inherited if template == Template() else template
