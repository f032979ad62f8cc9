"""Gathers what a pod, its owners and its PodGroup ask of the network."""

from collections.abc import Sequence
from dataclasses import replace

from fairhorn_shims.kube.gangs.base import Dialect, Gang
from fairhorn_shims.kube.gangs.owners import Owner
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import App
from fairhorn_shims.kube.topology import wishes
from fairhorn_shims.kube.topology.network import Network
from fairhorn_shims.kube.topology.positions import position_of
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.workloads import workload_id

# Their controllers are runs that follow one another, and each finds a domain of its own.
_OF_SUCCESSIVE_RUNS = ("CronJob", "Deployment")


def topology_tags(
    network: Network,
    dialects: Sequence[Dialect],
    pod: Pod,
    owners: Sequence[Owner],
    gang: Gang | None,
    app: App | None = None,
) -> dict[str, str]:
    """Raises Held for a requirement that cannot be kept. Unrelated pods meet in a catch-all application."""
    found = [wish for dialect in dialects for wish in dialect.wishes(pod)]
    from_owners = {key: text for owner in reversed(owners) for key, text in owner.annotations.items()}
    for dialect in dialects:
        from_owners |= dialect.owners_annotations(pod)
    if not (found or from_owners or wishes.may_be_on(pod)):
        return {}
    position = next(filter(None, (dialect.position(pod) for dialect in dialects)), None) or position_of(pod)
    found += wishes.of_pod(pod, position, from_owners)
    for wish in found:
        if gang and wish.is_hard and (obstacle := gang.obstacle_to(wish, pod)):
            raise Held(f"{wish.field} cannot be kept: {obstacle[0]}", obstacle[1])
    if app and app.spec.catch_all:
        found = [_for_its_workload(wish, pod) for wish in found]
    return network.tags(found, position.rank, app)


def require_no_wider_owner(pod: Pod, owners: Sequence[Owner]) -> None:
    """For a pod that is placed only with those of its own controller, which may be one of several."""
    nearer = set(pod.metadata.annotations)
    for at, owner in enumerate(owners):
        keys = wishes.binding_keys(owner.annotations) - nearer
        if keys and at and owner.kind not in _OF_SUCCESSIVE_RUNS:
            raise Held(
                f"annotation {min(keys)} of its {owner.kind} {owner.name} cannot be kept: "
                f"the pods of each {owners[0].kind} are placed apart from the others",
                "Give them all one fairhorn/gang or application ID, or annotate the pod template instead.",
            )
        nearer |= keys


def _for_its_workload(wish: wishes.Wish, pod: Pod) -> wishes.Wish:
    size = wish.size if pod.metadata.controller else 1
    return replace(wish, name=f"{workload_id(pod)} {wish.name}".strip(), size=size)
