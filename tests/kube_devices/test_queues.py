"""Devices count against quotas and guarantees."""

from tests.cluster.builders import config_map, node, pod
from tests.kube.bench import queues
from tests.kube_devices.builders import (
    DRIVER,
    allocate,
    claim,
    claimant,
    deallocate,
    device_class,
    given,
    gpu_node,
    gpus,
    request,
    resource_slice,
    shareable,
    using,
)

GPU = "nvidia.com/gpu"


def configs(*leaves):
    return config_map("yunikorn-configs", {"queues.yaml": queues(*leaves)})


def of(queue, application="job"):
    return {"labels": {"queue": f"root.{queue}", "applicationId": f"{queue}-{application}"}}


async def test_a_claim_is_charged_once_for_as_long_as_any_of_its_pods_runs_and_a_share_in_part(kube, admin):
    capped = [{"name": name, "resources": {"max": {GPU: 1}}} for name in ("whole", "parts")]
    await kube.create(configs(*capped), device_class(), *gpu_node("a", 2), *gpu_node("b", 2), claim("shared"))
    gang = {
        "annotations": {"fairhorn/gang": "g", "fairhorn/gang-min": "3"},
        "labels": {"queue": "root.whole"},
    }
    sharers = [await admin.create(using(f"s{n}", "shared", **gang)) for n in range(3)]
    shim = await kube.started()
    (home,) = {await kube.bound(each) for each in sharers}
    late = using("late", "shared", **of("whole"))
    assert await kube.place(late) == home
    over = await kube.create(*claimant("over", **of("whole")))
    await kube.waits(over, "SchedulingSkipped", "root.whole")
    for each in sharers:
        await admin.delete(each)
    await kube.seen_pods()
    shim.kill()

    for name in "cd":
        await kube.create(node(name), resource_slice(name, shareable("gpu-0", memory="80Gi", slots="9")))
    half = request(capacity={"requests": {"memory": "40Gi", "slots": "1"}})
    halves = [await kube.create(*claimant(f"half{n}", half, **of("parts"))) for n in range(3)]
    await kube.started()
    await kube.waits(halves[2], "SchedulingSkipped", "root.parts")
    await kube.bound(halves[0])
    await kube.bound(halves[1])
    assert not await kube.node_of(over)
    await admin.delete(late)
    await kube.bound(over)


async def test_a_guarantee_is_won_back_once_all_pods_of_a_claim_have_gone_and_it_is_deallocated(kube, admin):
    owed = {
        "name": "owed",
        "resources": {"guaranteed": {GPU: 1}},
        "properties": {"preemption.delay": "100ms"},
    }
    await kube.create(configs(owed, {"name": "spare"}), device_class(), *gpu_node("a", 1), claim("borrowed"))
    await kube.started()
    victims = [using(f"v{n}", "borrowed", **of("spare", n)) for n in range(2)]
    for each in (*victims, bystander := pod("bystander", **of("spare"))):
        await kube.place(each)
    behind = await kube.create(*claimant("behind", **of("spare")))
    entitled = await kube.create(*claimant("entitled", **of("owed")))
    for each in victims:
        await kube.terminating(each)
        await admin.delete(each)
    await kube.seen_pods()
    assert await given(admin) == {"borrowed": ["a/gpu-0"]}
    await deallocate(admin, "borrowed")
    await kube.bound(entitled)
    assert not await kube.node_of(behind)
    assert "deletionTimestamp" not in (await admin.get(bystander))["metadata"]


async def test_claims_count_by_model_and_a_guarantee_of_h100s_is_won_back(kube, admin):
    h100 = {f"{GPU}@H100": 1}
    a = {"name": "a", "resources": {"guaranteed": h100}, "properties": {"preemption.delay": "100ms"}}
    await kube.create(configs(a, {"name": "b", "resources": {"max": h100}}), device_class())
    for host, model, count in (("fast", "H100", 2), ("slow", "L4", 1)):
        labels = {f"{GPU}.product": model}
        await kube.create(node(host, labels=labels), resource_slice(host, *gpus(host, count, model)))
    await kube.create(claim("others"))
    await kube.started()
    held = {await kube.bound(await kube.create(*claimant(f"b{n}", **of("b", n)))): f"b{n}" for n in range(2)}
    assert held.keys() == {"fast", "slow"}
    await kube.waits(over := await kube.create(*claimant("over", **of("b"))), "SchedulingSkipped", "H100")
    await admin.delete(over)

    spare = {"fast/gpu-0", "fast/gpu-1"} - set((await given(admin))[held["fast"]])
    await allocate(admin, "others", *spare.pop().split("/"))
    entitled = await kube.create(*claimant("entitled", **of("a")))
    await admin.delete(await kube.terminating(pod(held["fast"])))
    await deallocate(admin, held["fast"])
    assert await kube.bound(entitled) == "fast"
    assert "deletionTimestamp" not in (await admin.get(pod(held["slow"])))["metadata"]


async def test_a_counted_gpu_that_kube_scheduler_met_with_a_claim_takes_one_device(kube, admin):
    mapped = device_class(DRIVER, extendedResourceName=GPU)
    await kube.create(mapped, *gpu_node("a", 2), claim("made"))
    theirs = await admin.create(pod("theirs", {GPU: "1"}, schedulerName="default-scheduler", nodeName="a"))
    await allocate(admin, "made", "a", "gpu-0", theirs)
    await kube.started()
    await kube.bound(await kube.create(*claimant("ours")))
    await kube.waits(await kube.create(*claimant("third")), "Unschedulable")
    assert await given(admin) == {"made": ["a/gpu-0"], "ours": ["a/gpu-1"]}
