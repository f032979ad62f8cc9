"""A pod's effective request, computed as the kubelet and kube-scheduler do: summed exactly, rounded once."""

from collections.abc import Mapping

from fairhorn_shims.kube.objects import ContainerStatus, Pod, PodStatus, Quantities, Requirements
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kubeapi import quantity

Resources = dict[str, int]

# Eight pebibytes. Far enough below the 64 bits of si.v1 that totals fit too.
MOST = 2**53
_Exact = dict[str, int]


def amount(value: quantity.Quantity) -> int:
    """A quantity in billionths. One that is too large to parse is still larger than any node."""
    try:
        return quantity.parse(value)
    except quantity.QuantityError:
        return 0 if str(value).startswith("-") else (MOST + 1) * 10**9


def scheduler_units(quantities: Quantities) -> Resources:
    return _rounded(_exact(quantities))


def capped(resources: Resources) -> Resources:
    """For amounts that are facts, and so cannot be refused."""
    return {name: min(value, MOST) for name, value in resources.items()}


def require_sane(resources: Resources) -> Resources:
    for name, value in resources.items():
        if value > MOST:
            name = "cpu" if name == "vcore" else name
            raise Held(f"the request for {name} is larger than any node can be", "Correct the request.")
    return resources


def effective_request(pod: Pod) -> Resources:
    spec = pod.spec
    statuses = {
        status.name: status
        for status in (*pod.status.container_statuses, *pod.status.init_container_statuses)
        if status.resources is not None
    }
    resize = pod.condition("PodResizePending") if statuses or pod.status.resources else None
    infeasible = resize is not None and resize.reason == "Infeasible"
    total: _Exact = {}
    peak: _Exact = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            _add(total, _request(container.resources, statuses.get(container.name), infeasible))
        else:
            _raise(peak, _add(dict(total), _request(container.resources, None, infeasible)))
    for container in spec.containers:
        _add(total, _request(container.resources, statuses.get(container.name), infeasible))
    _raise(total, peak)
    if spec.resources is not None:
        whole = _request(spec.resources, pod.status, infeasible)
        for name in spec.resources.requests:
            if name in ("cpu", "memory") or name.startswith("hugepages-"):
                total[name] = whole.get(name, 0)
    return {**_rounded(_add(total, _exact(spec.overhead))), "pods": 1}


def _request(
    spec: Requirements | None, status: ContainerStatus | PodStatus | None, infeasible: bool
) -> _Exact:
    """Of a container or a whole pod. While it is resized, it holds the larger of the old and the new."""
    wanted = _exact(spec.requests) if spec else {}
    if status is None or status.resources is None:
        return wanted
    held = _raise(_exact(status.resources.requests), _exact(status.allocated_resources))
    return held if infeasible else _raise(held, wanted)


def _exact(quantities: Quantities) -> _Exact:
    return {name: amount(value) for name, value in quantities.items()}


def _add(total: _Exact, more: Mapping[str, int]) -> _Exact:
    for name, value in more.items():
        total[name] = total.get(name, 0) + value
    return total


def _raise(total: _Exact, floor: Mapping[str, int]) -> _Exact:
    for name, value in floor.items():
        total[name] = max(total.get(name, 0), value)
    return total


def _rounded(exact: _Exact) -> Resources:
    resources = {name: -(-value // 10**9) for name, value in exact.items() if value > 0 and name != "cpu"}
    if exact.get("cpu", 0) > 0:
        resources["vcore"] = -(-exact["cpu"] // 10**6)
    return resources
