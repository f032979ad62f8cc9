"""Single values, in both directions."""

from collections.abc import Mapping
from math import ceil

from fairhorn_contract.tags import POD_NAME, POD_NAMESPACE
from fairhorn_proto import si_pb2 as si

INT64_MAX = 2**63 - 1
DEFAULT_PARTITION = "default"


def read_resource(resource: si.Resource) -> dict[str, int]:
    """In name order, because a protobuf map's own order differs from process to process."""
    quantities = resource.resources
    return {name: quantities[name].value for name in sorted(quantities)}


def read_map(entries: Mapping[str, str]) -> dict[str, str]:
    return {key: entries[key] for key in sorted(entries)}


def clamped(amounts: Mapping[str, int]) -> dict[str, int]:
    """The core's sums are exact, and may not fit the wire. Parts of devices are rounded up."""
    return {name: max(-INT64_MAX, min(INT64_MAX, ceil(amount))) for name, amount in amounts.items()}


def unrounded(amounts: Mapping[str, int]) -> dict[str, float]:
    """Those that `clamped` rounds up."""
    return {name: float(amount) for name, amount in sorted(amounts.items()) if amount.denominator != 1}


def bare_partition(rm_id: str, name: str) -> str:
    """Another RM's prefix stays, and so names no partition of this one."""
    return name.removeprefix(f"[{rm_id}]") or DEFAULT_PARTITION


def pod_name(tags: Mapping[str, str]) -> str:
    """`namespace/pod`, or nothing if an ask's tags name no pod."""
    return f"{tags.get(POD_NAMESPACE, '')}/{tags[POD_NAME]}".removeprefix("/") if POD_NAME in tags else ""


def shorten(text: str, most: int = 2000) -> str:
    """Cut from the middle, since a reason names its item first and its cause last."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[3 - most // 2 :]}"
