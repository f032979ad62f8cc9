"""Fields of Kubernetes 1.36 that the API server of the tests drops, and that a proxy puts back."""

import json

from tests.cluster.builders import container, node, pod
from tests.cluster.waiting import eventually
from tests.kube.storage import BOUND, DRIVER, claim, storage, using, volume


async def show(proxy, plural, stored, part, **fields):
    """Send the shim's watch a version of an object with more in its spec or status."""
    await eventually(lambda: proxy.watching(f"/{plural}$"))
    newer = stored | {part: stored[part] | fields}
    newer["metadata"] = stored["metadata"] | {"resourceVersion": "0" + stored["metadata"]["resourceVersion"]}
    proxy.send_line(f"/{plural}$", json.dumps({"type": "MODIFIED", "object": newer}).encode())


async def test_a_pod_goes_only_to_a_node_that_declares_the_features_it_needs(kube, admin, proxy):
    gated = {"schedulingGates": [{"name": "until-shown"}]}
    rules = [{"action": "RestartAllContainers"}]
    needs = {
        "RestartAllContainersOnContainerExits": {"initContainers": [container(restartPolicyRules=rules)]},
        "UserNamespacesHostNetworkSupport": {"hostNetwork": True, "hostUsers": False},
    }
    hosts = [await admin.create(node(name)) for name in "ab"]
    pods = [await admin.create(pod(name, **gated)) for name in "xy"]
    await kube.started(via=proxy)
    proxy.hold_events(lambda _, body: body["kind"] == "Pod")
    for stored, host, (feature, fields) in zip(pods, hosts, needs.items(), strict=True):
        await admin.patch(stored, {"spec": {"schedulingGates": None}})
        await show(proxy, "pods", await admin.get(stored), "spec", **fields)
        await kube.waits(stored, "Unschedulable", f"declaredFeatures/{feature}")
        await show(proxy, "nodes", host, "status", declaredFeatures=[feature, "Other"])
        assert await kube.bound(stored) == host["metadata"]["name"]


async def test_a_driver_may_keep_pods_off_the_nodes_that_lack_it(kube, admin, proxy):
    driver = await admin.create(storage("CSIDriver", DRIVER, spec={}))
    disk = volume("data", hostPath=None, csi={"driver": DRIVER, "volumeHandle": "data"})
    await kube.create(disk, claim("data", annotations=BOUND, volumeName="data"))
    user = await kube.create(
        node("a", unschedulable=True), node("b", unschedulable=True), using("user", "data")
    )
    await kube.started(via=proxy)
    await show(proxy, "csidrivers", driver, "spec", preventPodSchedulingIfMissing=True)
    await kube.waits(user, "Unschedulable", f"csi-driver/{DRIVER}")
    for name in "ab":
        await admin.patch(node(name), {"spec": {"unschedulable": False}})
    await admin.create(storage("CSINode", "b", spec={"drivers": [{"name": DRIVER, "nodeID": "b"}]}))
    assert await kube.bound(user) == "b"
