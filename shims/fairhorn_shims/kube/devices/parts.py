"""Consumable capacity: what a request takes of a device. Amounts are thousandths of their unit."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from fairhorn_shims.kube.devices.objects import Capacity, Result, qualified
from fairhorn_shims.kube.translate.resources import amount
from fairhorn_shims.kubeapi import quantity

Amounts: TypeAlias = Mapping[str, int]
"""By a capacity's qualified name."""

_NANOS = 10**6  # in a thousandth


def thousandths(text: str) -> int:
    return min(-(-amount(text) // _NANOS), quantity.INT64_MAX)


def written(thousandths: int) -> str:
    """20Gi stays 20Gi, and 30G stays 30G."""
    nanos = thousandths * _NANOS
    return min(quantity.canonical(nanos), quantity.canonical(nanos, binary=True), key=len)


def totals(capacity: Mapping[str, Capacity]) -> Amounts:
    return {name: thousandths(each.value) for name, each in capacity.items()}


def wanted_of(capacity: Mapping[str, Capacity], requests: Amounts, *, shareable: bool) -> Amounts | None:
    """Of each of a device's capacities. None if the device could not serve even when free."""
    if not requests.keys() <= capacity.keys():
        return None
    wanted = {}
    for name, each in capacity.items():
        taken = _by_policy(each, requests.get(name)) if shareable else requests.get(name, 0)
        if taken is None or taken > thousandths(each.value):
            return None
        wanted[name] = taken
    return wanted


def consumed_by(result: Result) -> Amounts | None:
    """None is the whole device."""
    if not result.share_id:
        return None
    consumed = result.consumed_capacity
    return {qualified(name, result.driver): thousandths(text) for name, text in consumed.items()}


def left_of(capacity: Amounts | None, taken: Iterable[Amounts | None]) -> Amounts | None:
    """What remains for others of a device that some have. None if nobody else can have any."""
    if capacity is None:
        return None
    left = dict(capacity)
    for part in taken:
        if part is None:
            return None
        left = {name: rest - part.get(name, 0) for name, rest in left.items()}
    return left if min(left.values(), default=0) >= 0 else None


def _by_policy(capacity: Capacity, requested: int | None) -> int | None:
    policy = capacity.request_policy
    if requested is None:
        return thousandths(policy.default if policy and policy.default else capacity.value)
    if policy and policy.valid_values:
        return min(
            (each for each in map(thousandths, policy.valid_values) if each >= requested), default=None
        )
    if policy and (valid := policy.valid_range):
        least = thousandths(valid.min)
        requested = max(requested, least)
        if valid.step and (step := thousandths(valid.step)):
            requested += (least - requested) % step
        if valid.max and requested > thousandths(valid.max):
            return None
    return requested
