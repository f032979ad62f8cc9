"""Claims that hold a pod back or must be provisioned. test_agreement covers bound volumes."""

from tests.cluster.builders import node, pod
from tests.cluster.waiting import eventually
from tests.kube.storage import BOUND, NO_PROVISIONER, ZONE, claim, late_class, storage, using, volume

SELECTED = "volume.kubernetes.io/selected-node"


def zoned(*zones):
    return [node(zone, labels={ZONE: zone}) for zone in zones]


async def selected_node(admin, name):
    async def annotation():
        return (await admin.get(claim(name)))["metadata"].get("annotations", {}).get(SELECTED)

    return await eventually(annotation)


async def provision(admin, name, zone):
    await admin.create(volume(name, [zone]))
    await admin.patch(claim(name), {"metadata": {"annotations": BOUND}, "spec": {"volumeName": name}})


async def test_a_pod_waits_for_its_claims_and_then_goes_to_their_volumes(kube, admin):
    await kube.create(*zoned("east", "west"), late_class("local", NO_PROVISIONER))
    await kube.started()
    waiting = await kube.create(using("waiting", "data"))
    static = await kube.create(claim("static", "local"), using("static", "static"))
    template = {"volumeClaimTemplate": {"spec": claim("")["spec"]}}
    scratch = await kube.create(pod("scratch", volumes=[{"name": "tmp", "ephemeral": template}]))
    await kube.waits(waiting, "SchedulingSkipped", "'data' does not exist")
    await kube.waits(static, "SchedulingSkipped", "matches no available persistentvolume")

    await kube.create(claim("data"), volume("tmp"), claim("scratch-tmp", annotations=BOUND, volumeName="tmp"))
    await kube.waits(waiting, "SchedulingSkipped", "'data' is not bound yet")
    await kube.waits(scratch, "SchedulingSkipped", "not created for this pod")

    await admin.patch(claim("data"), {"metadata": {"annotations": BOUND}, "spec": {"volumeName": "data"}})
    await kube.waits(waiting, "SchedulingSkipped", "persistentvolume 'data', which does not exist")
    await admin.create(volume("data", ["west"]))
    assert await kube.bound(waiting) == "west"
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "scratch", "uid": scratch["metadata"]["uid"]}
    await admin.patch(claim("scratch-tmp"), {"metadata": {"ownerReferences": [owner | {"controller": True}]}})
    await kube.bound(scratch)


async def test_a_claim_is_provisioned_for_the_chosen_node_before_its_pods_are_bound(kube, admin):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": ["north", "west"]}]}]
    await kube.create(*zoned("east", "north", "west"), late_class("late", allowedTopologies=allowed))
    first = await kube.create(claim("shared", "late"), using("first", "shared"))
    await kube.started()

    assert await selected_node(admin, "shared") in ("north", "west")
    await admin.patch(claim("shared"), {"metadata": {"annotations": {SELECTED: None}}})
    await kube.event(first, "FailedScheduling", "could not be provisioned")

    chosen = await selected_node(admin, "shared")
    sharers = [first, await kube.create(using("second", "shared"))]
    await kube.seen_pods()
    assert [await kube.node_of(each) for each in sharers] == [None, None]
    await provision(admin, "shared", chosen)
    assert [await kube.bound(each) for each in sharers] == [chosen, chosen]


async def test_provisioning_heeds_capacity_and_where_the_volume_turns_up(kube, admin):
    def capacity(zone, size):
        fields = {"storageClassName": "late", "nodeTopology": {"matchLabels": {ZONE: zone}}, "capacity": size}
        return storage("CSIStorageCapacity", zone, **fields)

    driver = storage("CSIDriver", "disk.example.com", spec={"storageCapacity": True})
    await admin.create(driver)
    await kube.create(*zoned("east", "north", "west"), late_class("late"), capacity("east", "9Gi"))
    await kube.create(claim("big", "late", size="10Gi"), user := using("user", "big"))
    await kube.started()
    await kube.waits(user, "Unschedulable")

    await admin.create(capacity("west", "10Gi"))
    assert await selected_node(admin, "big") == "west"
    await provision(admin, "big", "north")
    assert await kube.bound(user) == "north"
