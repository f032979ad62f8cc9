"""What a pod needs a kubelet to be able to do. A node lists what its own can in `declaredFeatures`."""

from collections.abc import Callable, Iterable

from fairhorn_contract.constraints import Match, Test
from fairhorn_shims.kube.objects import PodSpec

_ATTRIBUTE = "@declaredFeatures/"


def _restarts_all_containers(spec: PodSpec) -> bool:
    containers = (*spec.containers, *spec.init_containers)
    return any(
        rule.action == "RestartAllContainers" for each in containers for rule in each.restart_policy_rules
    )


# The features that limit placement as of Kubernetes 1.36. The others only limit changes to a running pod.
_IS_NEEDED: dict[str, Callable[[PodSpec], bool]] = {
    "RestartAllContainersOnContainerExits": _restarts_all_containers,
    "UserNamespacesHostNetworkSupport": lambda spec: spec.host_network and spec.host_users is False,
}


def feature_attributes(declared: Iterable[str]) -> dict[str, str]:
    return {_ATTRIBUTE + name: "" for name in declared if name in _IS_NEEDED}


def feature_matches(spec: PodSpec) -> tuple[Match, ...]:
    return tuple(
        ((Test(_ATTRIBUTE + name, "exists"),),) for name, is_needed in _IS_NEEDED.items() if is_needed(spec)
    )
