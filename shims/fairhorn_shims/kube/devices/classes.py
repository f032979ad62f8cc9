"""Device classes: which devices each offers, and the resource that they are charged to."""

import re
from collections.abc import Iterable, Mapping

from fairhorn_shims.kube.devices.objects import DeviceClass, Selector
from fairhorn_shims.kube.translate.hold import unsupported

RESOURCE_ANNOTATION = "fairhorn/resource"
RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
# NVIDIA's class says so itself, in a field that 1.34 drops.
_WELL_KNOWN = {"gpu.nvidia.com": "nvidia.com/gpu"}
_EXTENDED_RESOURCE = re.compile(r"[a-z0-9.-]{1,253}/[\w.-]{1,63}", re.ASCII)


def resource_of(name: str, classes: Mapping[str, DeviceClass]) -> str:
    """Also for a class that is gone, since its claims may outlive it."""
    if found := classes.get(name):
        if annotated := annotated_resource(found):
            return annotated
        if found.spec.extended_resource_name:
            return found.spec.extended_resource_name
    return _WELL_KNOWN.get(name) or RESOURCE_PREFIX + name


def annotated_resource(device_class: DeviceClass) -> str:
    """Empty unless it is a name such as `nvidia.com/gpu`."""
    name = device_class.metadata.annotations.get(RESOURCE_ANNOTATION, "").strip()
    return name if _EXTENDED_RESOURCE.fullmatch(name) else ""


def expressions(selectors: Iterable[Selector], where: str) -> list[str]:
    """Raises Held."""
    found = []
    for each in selectors:
        if each.cel is None:
            raise unsupported(f"a selector of {where}", "one without `cel`")
        found.append(each.cel.expression)
    return found
