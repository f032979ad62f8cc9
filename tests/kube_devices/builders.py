"""Objects of `resource.k8s.io`, as NVIDIA's driver and its users write them."""

from tests.cluster.builders import manifest, node, pod

API = "resource.k8s.io/v1"
DRIVER = "gpu.nvidia.com"
ATTRIBUTES, CAPACITY = f"device.attributes['{DRIVER}']", f"device.capacity['{DRIVER}']"
CLAIMS = f"/apis/{API}/namespaces/default/resourceclaims"
FINALIZER = "resource.kubernetes.io/delete-protection"
_TYPES = {str: "string", int: "int", bool: "bool"}


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name=DRIVER, *selectors, annotations=None, **spec):
    spec["selectors"] = cel(f"device.driver == '{DRIVER}'", *selectors)
    return manifest(API, "DeviceClass", name, annotations=annotations, spec=spec)


def device(name, capacity=None, fields=None, **attributes):
    """A capacity is a quantity or the whole entry, and so is an attribute a value or the whole entry."""
    typed = {k: v if isinstance(v, dict) else {_TYPES[type(v)]: v} for k, v in attributes.items()}
    sized = {k: v if isinstance(v, dict) else {"value": v} for k, v in (capacity or {}).items()}
    return {"name": name, "attributes": typed, "capacity": sized, **(fields or {})}


def shareable(name, **capacity):
    return device(name, capacity, {"allowMultipleAllocations": True})


def gpus(host, count, product="NVIDIA H100"):
    return [
        device(
            f"gpu-{n}",
            {"memory": "80Gi"},
            type="gpu",
            uuid=f"GPU-{host}-{n}",
            productName=product,
            driverVersion={"version": "580.65.6"},
            **{"resource.kubernetes.io/pcieRoot": f"pci0000:{n // 2:02}"},
        )
        for n in range(count)
    ]


def resource_slice(pool, *devices, name=None, generation=1, slices=1, **reach):
    """Unless `reach` says otherwise, it is local to the node that has the pool's name."""
    about = {"name": pool, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": DRIVER, "pool": about, "devices": list(devices), **(reach or {"nodeName": pool})}
    return manifest(API, "ResourceSlice", name or pool, spec=spec)


def gpu_node(name, count, product="NVIDIA H100"):
    return node(name), resource_slice(name, *gpus(name, count, product))


def option(name, *selectors, kind=DRIVER, **fields):
    return {"name": name, "deviceClassName": kind, "selectors": cel(*selectors), **fields}


def request(name="gpu", *selectors, **fields):
    exactly = option(name, *selectors, **fields)
    return {"name": exactly.pop("name"), "exactly": exactly}


def claim(name, *requests, namespace=None, **devices):
    spec = {"devices": {"requests": list(requests) or [request()], **devices}}
    return manifest(API, "ResourceClaim", name, namespace=namespace, spec=spec)


def using(name, *claims, **fields):
    entries = [{"name": f"c{n}", "resourceClaimName": each} for n, each in enumerate(claims or [name])]
    return pod(name, resourceClaims=entries, **fields)


def claimant(name, *wanted, devices=None, **fields):
    """A claim, and a pod of the same name that uses it."""
    own = claim(name, *wanted, namespace=fields.get("namespace"), **(devices or {}))
    return own, using(name, **fields)


def only(host):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host]}]}
    return {"nodeSelectorTerms": [term]}


async def allocate(admin, name, host, device_name, *pods):
    """As another scheduler would."""
    await admin.patch(claim(name), {"metadata": {"finalizers": [FINALIZER]}})
    result = {"request": "gpu", "driver": DRIVER, "pool": host, "device": device_name}
    await admin.set_status(
        claim(name),
        allocation={"devices": {"results": [result]}, "nodeSelector": only(host)},
        reservedFor=[
            {"resource": "pods", **{k: each["metadata"][k] for k in ("name", "uid")}} for each in pods
        ],
    )


async def deallocate(admin, name):
    """As the claim controller would."""
    await admin.set_status(claim(name), allocation=None, reservedFor=None)
    await admin.patch(claim(name), {"metadata": {"finalizers": None}})


def results_of(stored):
    return stored["status"].get("allocation", {}).get("devices", {}).get("results", [])


async def given(admin):
    """By claim, for those that have any: `pool/device` of each result."""
    claims = await admin.list(CLAIMS)
    found = {name: [f"{r['pool']}/{r['device']}" for r in results_of(each)] for name, each in claims.items()}
    return {name: devices for name, devices in found.items() if devices}
