"""The tags and attributes that carry devices, as a shim would write them."""

import json

GPU, NIC = "nvidia.com/gpu", "example.com/nic"


def part(fraction, resource=GPU, **more):
    """The keywords of an ask for a part of a counted device."""
    return {resource: 1, "tags": {"fairhorn/fraction": f"{resource}={fraction}", **more}}


def group(kind, *names, resource=GPU, capacity=None, **attributes):
    fields = {"names": names, "kind": kind, "resources": [resource], "attributes": attributes}
    return fields if capacity is None else {**fields, "capacity": capacity}


def inventory(*groups, **fields):
    return {"fairhorn/inventory": json.dumps({"version": 1, "groups": groups, **fields})}


def choice(count=1, *kinds, resource=GPU, **fields):
    return {"resource": resource, "count": count, **({"kinds": kinds} if kinds else {}), **fields}


def claim(*requests, **fields):
    """A request is a choice, or a list of them."""
    return {"requests": [each if isinstance(each, list) else [each] for each in requests], **fields}


def claims(*each):
    return {"fairhorn/claims": json.dumps({"version": 1, "claims": each})}


def wanting(*requests, **fields):
    """The tags of an ask with one claim."""
    return claims(claim(*requests, **fields))


def holding(*devices, resource=GPU, **fields):
    return {"fairhorn/grants": json.dumps([{"device": d, "resource": resource, **fields} for d in devices])}


def model(name, resource=GPU):
    return {f"{resource}.product": name}


def names_of(placed):
    """The devices that a placement was given."""
    by_resource = json.loads(placed.devices.tags.get("fairhorn/devices", "{}"))
    return sorted(name for names in by_resource.values() for name in names)


def grants_of(placed):
    return json.loads(placed.devices.tags["fairhorn/grants"])
