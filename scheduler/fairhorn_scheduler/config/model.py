"""A loaded queues.yaml: validated, normalised and immutable."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import inf
from typing import Literal

from fairhorn_contract.devices import is_gpu, split_model
from fairhorn_contract.tags import MODEL_SUFFIX
from fairhorn_contract.text import quote

NodeSort = Literal["fair", "binpacking", "gpupacking"]
Period = Literal["day", "week", "month"]


def is_binding(maximum: Mapping[str, int]) -> bool:
    """YuniKorn reads a map of only zeros as unset. It has no models, so a zero for one of those is meant."""
    return any(amount or split_model(name)[1] for name, amount in maximum.items())


@dataclass(frozen=True, slots=True)
class Acl:
    everyone: bool = False
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    def admits(self, user: str, groups: Sequence[str]) -> bool:
        return self.everyone or user in self.users or not self.groups.isdisjoint(groups)


@dataclass(frozen=True, slots=True)
class LimitConfig:
    label: str = ""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    max_resources: Mapping[str, int] = field(default_factory=dict)
    max_applications: int = 0


@dataclass(frozen=True, slots=True)
class QueueSettings:
    """A queue's properties, inherited ones included, and what they mean. Delays are in seconds."""

    properties: Mapping[str, str] = field(default_factory=dict)
    sort_policy: Literal["fifo", "fair"] = "fifo"
    priority_first: bool = True
    priority_fence: bool = False
    priority_offset: int = 0
    preemption_policy: Literal["default", "fence", "disabled"] = "default"
    preemption_delay: float = 30.0
    quota_preemption_delay: float = 0.0  # zero is off
    preempt_within: bool = False
    weight: Fraction = Fraction(1)
    patience: float | None = None  # None if it is not set; zero is off
    default_runtime: float = inf
    max_runtime: float = inf
    paused: bool = False
    budget: Mapping[str, int] = field(default_factory=dict)  # amounts times seconds
    budget_period: Period = "month"
    half_life: float = 0.0  # zero is off
    runtime: float = field(init=False)  # of work that declares none

    def __post_init__(self) -> None:
        object.__setattr__(self, "runtime", min(self.default_runtime, self.max_runtime))


@dataclass(frozen=True, slots=True)
class Template:
    max_resources: Mapping[str, int] = field(default_factory=dict)
    guaranteed: Mapping[str, int] = field(default_factory=dict)
    max_applications: int = 0
    properties: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class QueueConfig:
    name: str  # in lower case
    is_parent: bool = False
    children: tuple["QueueConfig", ...] = ()
    max_resources: Mapping[str, int] = field(default_factory=dict)  # a missing type is unlimited
    guaranteed: Mapping[str, int] = field(default_factory=dict)
    max_applications: int = 0  # zero is unlimited
    submit_acl: Acl = Acl()
    admin_acl: Acl = Acl()
    settings: QueueSettings = field(default_factory=QueueSettings)
    template: Template | None = None  # its own or the nearest ancestor's; None on a leaf
    limits: tuple[LimitConfig, ...] = ()

    def governed(self) -> set[str]:
        """The resources in the maxima, guarantees, limits, budgets and templates of its subtree."""
        names = {*self.max_resources, *self.guaranteed, *self.settings.budget}
        if template := self.template:
            names.update(template.max_resources, template.guaranteed)
        names.update(*(limit.max_resources for limit in self.limits))
        return names.union(*(child.governed() for child in self.children))


@dataclass(frozen=True, slots=True)
class RuleFilter:
    deny: bool = False
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    user_pattern: str = ""
    group_pattern: str = ""


@dataclass(frozen=True, slots=True)
class PlacementRule:
    name: Literal["provided", "user", "tag", "fixed"]
    value: str = ""
    create: bool = False
    parent: "PlacementRule | None" = None
    filter: RuleFilter | None = None


@dataclass(frozen=True, slots=True)
class PartitionConfig:
    name: str
    root: QueueConfig
    placement_rules: tuple[PlacementRule, ...] = ()
    preemption_enabled: bool = True
    quota_preemption_enabled: bool = False
    node_sort: NodeSort = "fair"
    resource_weights: Mapping[str, float] = field(default_factory=lambda: {"vcore": 1.0, "memory": 1.0})
    group_resolver: Literal["", "os"] = ""
    model_attributes: Mapping[str, str] = field(default_factory=dict)  # by resource, where they are set

    def advice(self, resources: Iterable[str]) -> str:
        """For a cluster that has these resources; empty if there is none to give."""
        if self.node_sort != "fair" or not any(is_gpu(split_model(name)[0]) for name in resources):
            return ""
        return (
            f"partition {quote(self.name)} has GPUs and the node order fair, which spreads small jobs until "
            "no large one fits; consider `nodesortpolicy: {type: gpupacking}`"
        )

    def model_attribute(self, resource: str) -> str:
        """The node attribute that gives a resource's model."""
        return self.model_attributes.get(resource, resource + MODEL_SUFFIX)

    def models_in(self, attributes: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
        """Each resource that a node's attributes give a model of, with that model."""
        usual = [key.removesuffix(MODEL_SUFFIX) for key in attributes if key.endswith(MODEL_SUFFIX)]
        found = {
            name: attributes.get(self.model_attribute(name)) for name in (*usual, *self.model_attributes)
        }
        return tuple(sorted((name, model) for name, model in found.items() if model))


@dataclass(frozen=True, slots=True)
class Problem:
    line: int  # from 1; zero when no line is at fault
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


class ConfigError(ValueError):
    """The configuration cannot be loaded, for each of `problems`."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = tuple(problems)


@dataclass(frozen=True, slots=True)
class Config:
    partitions: tuple[PartitionConfig, ...]
    checksum: str = ""
    warnings: tuple[Problem, ...] = ()
    # The file's own keys and text values, with any implicit root added, for showing it back.
    document: Mapping[str, object] = field(default_factory=dict)
