"""What the scheduler is to be sent for one pod, given the cluster around it."""

from collections.abc import Mapping
from dataclasses import replace

from fairhorn_contract.bounds import MAX_RESOURCE_TYPES
from fairhorn_contract.constraints import Constraints
from fairhorn_contract.tags import CONSTRAINTS, CREATION_TIME
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate import constraints, volumes
from fairhorn_shims.kube.translate.applications import (
    UNIQUE_IDS,
    ApplicationSpec,
    NamespaceView,
    application_spec,
    namespace_view,
)
from fairhorn_shims.kube.translate.hold import SILENT, Held
from fairhorn_shims.kube.translate.nodes import NodeView
from fairhorn_shims.kube.translate.preferences import preference_tags
from fairhorn_shims.kube.translate.resources import Resources, capped, effective_request, require_sane
from fairhorn_shims.kube.translate.tags import foreign_tags, is_spark_driver, may_be_preempted, owned_tags
from fairhorn_shims.kube.translate.workloads import workload_id
from fairhorn_shims.kubeapi import configmaps

# The scheduler rejects items past its size limits, and a bound pod that it rejected would take no room.
_MOST_RESOURCE_TYPES = MAX_RESOURCE_TYPES // 2


class Asks:
    def __init__(self, context: Context, namespaces: Mapping[str, NamespaceView]) -> None:
        self._context = context
        self._namespaces = namespaces
        self._storage = context.cluster.storage

    def namespace(self, pod: Pod) -> NamespaceView:
        name = pod.metadata.namespace
        return self._namespaces.get(name) or namespace_view(name, {}, {})

    def placed_needs(self, pod: Pod, node: NodeView) -> tuple[Resources, Constraints]:
        claims = volumes.placed_volumes(pod, self._storage) if pod.spec.volumes else volumes.NO_VOLUMES
        imposed = constraints.placed_constraints(pod, self.namespace(pod).labels, claims)
        request = capped(effective_request(pod)) | claims.counts
        if len(request) > _MOST_RESOURCE_TYPES:
            request = {name: amount for name, amount in request.items() if name in node.capacity}
        return request, imposed

    def pending_needs(self, pod: Pod) -> tuple[Resources, Constraints]:
        """Raises Held if the pod cannot be asked for as it is."""
        if pod.terminating:
            raise Held("the pod is being deleted", reason=SILENT)
        if gates := pod.spec.scheduling_gates:
            names = ", ".join(gate.name for gate in gates)
            raise Held(f"the pod has scheduling gates: {names}", "Remove the gates.", reason=SILENT)
        namespace = self._namespaces.get(pod.metadata.namespace)
        if namespace is None:  # its quota and labels would be missed
            raise Held("the pod's namespace has not been seen yet", reason=SILENT)
        claims = volumes.pending_volumes(pod, self._storage) if pod.spec.volumes else volumes.NO_VOLUMES
        limits = constraints.pending_constraints(pod, namespace.labels, claims)
        return require_sane(effective_request(pod)) | claims.counts, limits

    def named_application(self, pod: Pod) -> ApplicationSpec:
        """As the pod itself has it, before any extension."""
        return application_spec(
            pod,
            self.namespace(pod),
            trust_user=self._context.options.trust_user_annotation,
            unique_ids=configmaps.switch(self._context.settings.get(UNIQUE_IDS, ""), default=False),
        )

    def application(self, record: PodRecord) -> ApplicationSpec:
        spec = self.named_application(record.pod)
        for extension in self._context.extensions:
            spec = extension.application_for(record, spec)
        if spec.catch_all and self._context.options.application_per_workload:
            return replace(spec, id=workload_id(record.pod))
        return spec

    def tags(self, record: PodRecord, limits: Constraints, *, foreign: bool = False) -> dict[str, str]:
        if foreign:
            tags = foreign_tags(record.pod, stranded=record.stranded)
        else:
            tags = owned_tags(record.pod, placed=bool(record.node))
        if not record.pod.spec.node_name and CREATION_TIME in tags:
            tags[CREATION_TIME] += record.fraction_of_second
        tags[CONSTRAINTS] = constraints.within_limits(limits) if record.node else limits.encode()
        return tags | preference_tags(record.pod, placed=bool(record.node))

    def owned(self, record: PodRecord, resources: Resources, tags: Mapping[str, str]) -> Allocation:
        pod, app = record.pod, record.app
        assert app is not None
        allocation = Allocation(
            app.id,
            record.uid,
            resources,
            node_id=record.node,
            tags=tags,
            priority=pod.spec.priority,
            # After a restart the first pod seen may be an executor of the same second.
            originator=app.originator == record.uid or is_spark_driver(pod),
            preemptible=may_be_preempted(pod, self._context.cluster.priority_classes.by_name),
            may_preempt=pod.spec.preemption_policy != "Never",
        )
        for extension in self._context.extensions:
            allocation = extension.allocation_for(record, allocation)
        return allocation
