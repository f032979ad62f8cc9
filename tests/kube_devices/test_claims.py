"""What is written to claims, on the real API server."""

import asyncio
from pathlib import Path

import pytest

from tests.cluster.builders import manifest, namespace, node, pod
from tests.kube_devices.builders import (
    ATTRIBUTES,
    CLAIMS,
    DRIVER,
    FINALIZER,
    allocate,
    claim,
    claimant,
    deallocate,
    device,
    device_class,
    given,
    gpu_node,
    gpus,
    only,
    option,
    request,
    resource_slice,
    results_of,
    shareable,
    using,
)


def opaque(note):
    return {"opaque": {"driver": DRIVER, "parameters": {"note": note, "unset": None}}}


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads /proc")
async def test_a_claim_is_allocated_as_the_kubelet_needs_it_and_cel_is_loaded_only_then(kube, admin):
    shim = await kube.started()
    await kube.create(node("a"))
    await kube.place(pod("plain"))
    libraries = Path(f"/proc/{shim.pid}/maps")
    assert "cel_expr_python" not in libraries.read_text()

    choices = [option("many", count=3), option("two", allocationMode="All")]
    config = [{"requests": names, **opaque(note)} for note, names in [("a", ["gpu/many"]), ("b", ["gpu"])]]
    own, user = claimant("p", {"name": "gpu", "firstAvailable": choices}, devices={"config": config})
    await kube.waits(user := await admin.create(user), "Unschedulable", "resourceclaim 'p' is not found")
    await kube.create(own, device_class(config=[opaque("class")]), *gpu_node("b", 2))
    assert await kube.bound(user) == "b"
    stored = await admin.get(own)
    assert stored["metadata"]["finalizers"] == [FINALIZER]
    assert stored["status"]["reservedFor"] == [
        {"resource": "pods", "name": "p", "uid": user["metadata"]["uid"]}
    ]
    assert stored["status"]["allocation"]["nodeSelector"] == only("b")
    assert stored["status"]["allocation"]["devices"] == {
        "results": [
            {"request": "gpu/two", "driver": DRIVER, "pool": "b", "device": f"gpu-{n}"} for n in (0, 1)
        ],
        "config": [
            {"source": "FromClass", "requests": ["gpu/two"], **opaque("class")},
            {"source": "FromClaim", "requests": ["gpu"], **opaque("b")},
        ],
    }
    assert "cel_expr_python" in libraries.read_text()

    # This client sends parameters with spaces, which no JSON write may drop: nor from another's allocation.
    await kube.create(claim("theirs", config=[opaque("c")]))
    theirs = {"devices": {"config": [{"source": "FromClaim", **opaque("c")}]}}
    await admin.request(
        "PUT",
        f"{CLAIMS}/theirs/status",
        await admin.get(claim("theirs")) | {"status": {"allocation": theirs}},
    )
    await kube.bound(await kube.create(using("guest", "theirs", "p")))
    joined = (await admin.get(claim("theirs")))["status"]
    assert (joined["allocation"], [each["name"] for each in joined["reservedFor"]]) == (theirs, ["guest"])

    # Admin access is to devices in use, and an empty claim needs none.
    await kube.create(namespace("ops", labels={"resource.kubernetes.io/admin-access": "true"}))
    watching, monitor = claimant("monitor", request(allocationMode="All", adminAccess=True), namespace="ops")
    assert await kube.bound(await kube.create(watching, monitor)) == "b"
    assert [each["adminAccess"] for each in results_of(await admin.get(watching))] == [True, True]
    await kube.bound(await kube.create(claim("empty") | {"spec": {}}, using("empty")))
    assert "allocation" in (await admin.get(claim("empty")))["status"]

    # A slice's devices are no part of a node's allocatable.
    await kube.create(device_class("mapped", extendedResourceName="nvidia.com/gpu"), *gpu_node("c", 1))
    counted = await admin.create(pod("counted", {"nvidia.com/gpu": "1"}))
    await kube.waits(counted, "Unschedulable", "extendedResourceName")


async def test_taints_keep_work_off_a_device_unless_it_tolerates_them(kube, admin):
    failed = device("failed", fields={"taints": [{"key": "xid", "value": "79", "effect": "NoSchedule"}]})
    taint = {"key": "repair", "effect": "NoExecute"}
    spec = {"deviceSelector": {"pool": "a", "device": "ruled"}, "taint": taint}
    rule = manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", "repair", spec=spec)
    await kube.create(
        device_class(), node("a"), resource_slice("a", failed, device("ruled"), device("sound")), rule
    )
    await kube.started()
    await kube.waits(
        await kube.create(*claimant("all", request(allocationMode="All"))), "Unschedulable", "taint"
    )
    fallback = {"name": "gpu", "firstAvailable": [option("all", allocationMode="All"), option("one")]}
    await kube.bound(await kube.create(*claimant("first", fallback)))
    await kube.waits(second := await kube.create(*claimant("second")), "Unschedulable", "taint")
    toleration = {"key": "xid", "operator": "Exists", "effect": "NoSchedule"}
    await kube.bound(await kube.create(*claimant("tolerant", request(tolerations=[toleration]))))
    assert results_of(await admin.get(claim("tolerant")))[0]["tolerations"] == [toleration]
    await admin.delete(rule)
    await kube.bound(second)
    assert await given(admin) == {"first": ["a/sound"], "tolerant": ["a/failed"], "second": ["a/ruled"]}


async def test_parts_fill_the_fullest_gpu_and_never_overfill_one_even_after_a_restart(kube, admin):
    def part(memory, name="gpu"):
        return request(name, capacity={"requests": {"memory": memory}})

    memory = {
        "value": "80Gi",
        "requestPolicy": {"default": "80Gi", "validRange": {"min": "1Gi", "step": "1Mi"}},
    }
    devices = [shareable(f"gpu-{n}", memory=memory) for n in range(2)]
    for each in devices:
        each["attributes"] = {"uuid": {"string": each["name"]}}
    await kube.create(device_class(), node("a"), resource_slice("a", *devices))
    shim = await kube.started()
    for name in ("first", "second"):
        await kube.bound(await kube.create(*claimant(name, part("30G"))))
    first, second = (results_of(each)[0] for each in (await admin.list(CLAIMS)).values())
    assert first["consumedCapacity"] == second["consumedCapacity"] == {"memory": "28611Mi"}
    assert first["device"] == second["device"] and first["shareID"] != second["shareID"]
    shim.kill()

    await kube.started()
    await kube.bound(await kube.create(*claimant("whole")))
    apart = {"constraints": [{"distinctAttribute": f"{DRIVER}/uuid"}]}
    halves = part("12349Mi", "x"), part("12349Mi", "y")
    await kube.create(*claimant("apart", *halves, devices=apart), *claimant("over", part("24699Mi")))
    await asyncio.gather(*(kube.waits(pod(name), "Unschedulable") for name in ("apart", "over")))
    await kube.bound(await kube.create(*claimant("rest", *halves)))
    assert (await given(admin))["rest"] == [f"a/{first['device']}"] * 2


async def test_a_device_that_many_nodes_reach_is_given_once(kube, admin):
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}]}
    hosts = [node(name, {"cpu": "1"}, labels={"rack": "1"}) for name in "abcde"]
    pool = resource_slice("rack", *(device(f"d{n}") for n in range(3)), nodeSelector=rack)
    await kube.create(device_class(), pool, *hosts, node("outside"))
    for n in range(4):
        await kube.create(*claimant(f"p{n}", requests={"cpu": "1"}))
    await kube.started()
    await kube.waits(pod("p3"), "Unschedulable")
    homes = [await kube.bound(pod(f"p{n}")) for n in range(3)]
    assert sorted((await given(admin)).values()) == [["rack/d0"], ["rack/d1"], ["rack/d2"]]
    assert (await admin.get(claim("p0")))["status"]["allocation"]["nodeSelector"] == rack

    assert await kube.place(using("guest", "p0", requests={"cpu": "1"})) in set("abcde") - set(homes)
    await admin.delete(pod("p1"))
    await deallocate(admin, "p1")
    await kube.bound(pod("p3"))
    assert sorted((await given(admin)).values()) == [["rack/d0"], ["rack/d1"], ["rack/d2"]]


async def test_a_claim_that_ties_its_pod_to_a_full_node_is_allocated_afresh(kube, admin):
    await kube.create(
        device_class(), *gpu_node("a", 2), *gpu_node("b", 1), pod("busy", {"cpu": "7"}, nodeName="a")
    )
    for name, cpu, gpu in (("stays", "1", "gpu-1"), ("moves", "2", "gpu-0")):
        await allocate(admin, name, "a", gpu, await kube.create(*claimant(name, requests={"cpu": cpu})))
    await kube.started()
    assert [await kube.bound(pod(name)) for name in ("stays", "moves")] == ["a", "b"]
    assert await given(admin) == {"stays": ["a/gpu-1"], "moves": ["b/gpu-0"]}


async def test_selectors_on_serial_numbers_and_constraints_pick_their_devices(kube, admin):
    halves = resource_slice("b", *gpus("b", 4), slices=2), resource_slice("b", name="empty", slices=2)
    await kube.create(device_class(), *gpu_node("a", 4), node("b"), *halves)
    await kube.started()
    for name in ("b-2", "a-1"):
        await kube.bound(
            await kube.create(*claimant(name, request("gpu", f"{ATTRIBUTES}.uuid == 'GPU-{name}'")))
        )
    pair = {"constraints": [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]}
    for n in range(2):
        await kube.bound(await kube.create(*claimant(f"pair{n}", request(count=2), devices=pair)))
    assert sorted(map(" ".join, (await given(admin)).values())) == [
        "a/gpu-1",
        "a/gpu-2 a/gpu-3",
        "b/gpu-0 b/gpu-1",
        "b/gpu-2",
    ]


async def test_a_pod_may_need_counted_gpus_and_a_claim_and_observing_writes_neither(kube, admin, proxy):
    """As with NVIDIA's compute domains, where each node has one channel."""
    await kube.create(device_class("channel"))
    for host, count in (("a", "8"), ("b", "2")):
        await kube.create(node(host, {"nvidia.com/gpu": count}), resource_slice(host, device("channel-0")))
    wanted = request("channel", kind="channel")
    pods = [await kube.create(*claimant(name, wanted, requests={"nvidia.com/gpu": "4"})) for name in "pq"]
    await admin.patch(claim("q"), {"metadata": {"finalizers": [FINALIZER]}})
    observer = kube.start("--observe", via=proxy)
    await kube.until_logged(observer, "would bind")
    observer.kill()
    assert not proxy.writes()
    await kube.started()
    assert await kube.bound(pods[0]) == "a"
    await kube.waits(pods[1], "Unschedulable")
