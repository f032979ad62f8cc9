"""What the parts of the shim share during one term as leader."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fairhorn_shims.client import Client
from fairhorn_shims.kube.cluster import Cluster
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.options import Options
from fairhorn_shims.kubeapi import ApiClient, EventRecorder, Expectations, StatusWriter, resources


@dataclass(frozen=True)
class Context:
    options: Options
    # YuniKorn's `service.*` and `admissionController.*` keys, as now in force: a reload changes them.
    settings: Mapping[str, str]
    rm_id: str
    api: ApiClient
    cluster: Cluster
    client: Client
    # With `--observe` these two never send what they are given to send in the background.
    events: EventRecorder
    status: StatusWriter
    expectations: Expectations
    extensions: list[Extension] = field(default_factory=list)

    def warn(self, pod: Pod, reason: str, note: str) -> None:
        self.events.record(resources.PODS, pod.metadata, reason, note, warning=True)
