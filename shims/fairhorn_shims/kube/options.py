"""How a shim is to run."""

from dataclasses import dataclass
from pathlib import Path


class OptionsError(Exception):
    """The cluster will never accept an option."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `fairhorn kube`. An empty namespace is the shim's own."""

    kubeconfig: Path | None = None
    names: tuple[str, ...] = ("fairhorn",)
    rm_id: str = ""
    config_namespace: str = ""
    node_selector: str = ""
    leader_elect: bool = False
    lease_namespace: str = ""
    lease_name: str = ""
    lease_seconds: float = 15.0
    observe: bool = False
    trust_user_annotation: bool = False
    placeholder_pods: bool = False
    application_per_workload: bool = False
    topology_levels: tuple[str, ...] = ()
