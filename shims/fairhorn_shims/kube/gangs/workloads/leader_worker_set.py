"""LeaderWorkerSets. A leader pod and its workers are a gang, or two if the workers are made later."""

from fairhorn_shims.kube.gangs.base import Surroundings
from fairhorn_shims.kube.gangs.workloads.annotated import count, unreadable
from fairhorn_shims.kube.gangs.workloads.dialect import Workloads
from fairhorn_shims.kube.gangs.workloads.gang import Membership
from fairhorn_shims.kube.objects import Part, Pod
from fairhorn_shims.kube.translate.workloads import distinct_name
from fairhorn_shims.kubeapi import Informer, KubeObject, Resource

_SETS = Resource("leaderworkerset.x-k8s.io", "v1", "leaderworkersets", "LeaderWorkerSet")
_NAME = "leaderworkerset.sigs.k8s.io/name"
_GROUP = "leaderworkerset.sigs.k8s.io/group-index"
_WORKER = "leaderworkerset.sigs.k8s.io/worker-index"
_REVISION = "leaderworkerset.sigs.k8s.io/template-revision-hash"
_SIZE = "leaderworkerset.sigs.k8s.io/size"
_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"


class _Spec(Part, frozen=True):
    startup_policy: str = ""


class LeaderWorkerSet(KubeObject):
    spec: _Spec = _Spec()


class LeaderWorkerSets(Workloads):
    prefix = "lws"

    def __init__(self, around: Surroundings) -> None:
        self._sets = Informer(around.context.api, _SETS, LeaderWorkerSet, self._set_changed, optional=True)
        super().__init__(around, self._sets)
        self._pods = around.context.cluster.pods.by_name
        around.context.cluster.pods.listeners.append(self._pod_changed)

    def membership(self, pod: Pod) -> Membership | None:
        """A run is that of one leader pod, since its workers are deleted after it."""
        if not (group := _group_of(pod)):
            return None
        meta, name = pod.metadata, pod.metadata.labels[_NAME]
        subjects, is_leader = (name, group), meta.labels.get(_WORKER) == "0"
        leader = pod if is_leader else self._peer(pod, group)
        if leader is None:
            obstacle = f"its leader, pod {group}, does not exist", "See its LeaderWorkerSet's Events."
            return Membership(group, subjects=subjects, obstacle=obstacle)
        run, annotations = distinct_name(group, leader.metadata.uid), leader.metadata.annotations
        if not (size := count(text := annotations.get(_SIZE, ""))):
            return Membership(run, subjects=subjects, obstacle=unreadable(_SIZE, text))
        owner, other = self.owner(pod), self._peer(pod, f"{group}-1") if is_leader else leader
        is_staged = _EXCLUSIVE in annotations or (owner and owner.spec.startup_policy == "LeaderReady")
        if is_staged or (other and self.around.outranked(self, other)):
            stage, size = ("leader", 1) if is_leader else ("workers", max(size - 1, 1))
            return Membership(run, stage, size, subjects, splits="template" if is_leader else "workload")
        # Without the set, only a worker can show that workers do not wait for their leader to run.
        in_doubt = size > 1 and owner is None and other is None
        return Membership(run, "", size, subjects, self.not_found(name) if in_doubt else None)

    def owner(self, pod: Pod) -> LeaderWorkerSet | None:
        return self._sets.get(pod.metadata.namespace, pod.metadata.labels.get(_NAME, ""))

    def _peer(self, pod: Pod, name: str) -> Pod | None:
        peer = self._pods.get(f"{pod.metadata.namespace}/{name}")
        revision = pod.metadata.labels.get(_REVISION)
        return peer if peer and peer.metadata.labels.get(_REVISION) == revision else None

    def _set_changed(self, old: LeaderWorkerSet | None, new: LeaderWorkerSet | None) -> None:
        if not (old and new) or (old.spec, old.metadata.annotations) != (new.spec, new.metadata.annotations):
            self.owner_changed(old, new)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (group := _group_of(pod)):
            self.subject_changed(pod.metadata.namespace, group)


def _group_of(pod: Pod) -> str:
    """The name of its group, which is that of its leader. Empty if it is in none."""
    labels = pod.metadata.labels
    return f"{labels[_NAME]}-{labels[_GROUP]}" if _NAME in labels and _GROUP in labels else ""
