"""A required level that is written above the pod. A node has one CPU, so it takes one pod."""

import asyncio

import pytest

from tests.cluster.builders import manifest, pod
from tests.kube_gangs.jobs import job, stand_in
from tests.kube_gangs.test_topology import BLOCK, KAI, ONE_RACK, RACK, TOPOLOGIES, rack_of, racks
from tests.kube_gangs.workloads import leaf

KINDS = [
    TOPOLOGIES,
    stand_in("ray.io", "RayCluster", "v1"),
    stand_in("ray.io", "RayJob", "v1"),
    stand_in("scheduling.run.ai", "PodGroup", "v2alpha2"),
]
KAI_RACK = {KAI + "topology-required-placement": RACK}


@pytest.fixture(autouse=True)
async def cluster_of_racks(kube, admin):
    for kind in KINDS:
        await admin.install_definition(kind)
    await kube.create(*racks(a1=2, a2=2, b1=3))
    yield
    for kind in KINDS:
        await admin.remove_definition(kind)


def annotated(body, annotations):
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def ray(kind, name, annotations=None):
    return annotated(manifest("ray.io/v1", kind, name, spec={}), annotations or {})


def under(owner, body):
    named = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    named |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return body | {"metadata": body["metadata"] | {"ownerReferences": [named]}}


def pods_of(owner, *numbers, **fields):
    return [under(owner, pod(f"{owner['metadata']['name']}-{n}", {"cpu": "1"}, **fields)) for n in numbers]


async def racks_of(kube, pods):
    return list(map(rack_of, await kube.all_bound(pods)))


async def test_a_level_on_a_ray_cluster_binds_its_pods_and_those_after_a_restart(kube, admin):
    shim = await kube.start_with(leaf("default"))
    owner = await admin.create(ray("RayCluster", "ray", {KAI + "topology-required-placement": "rwo"}))
    *first, later = pods_of(owner, 0, 1, 2, 3, annotations={"fairhorn/gang-min": "3"})
    await kube.create(*first)
    await kube.waits(first[0], "Unschedulable", "no node has the attribute rwo")
    await admin.patch(owner, {"metadata": {"annotations": KAI_RACK}})
    assert await racks_of(kube, first) == ["b1"] * 3

    shim.kill()
    await kube.create(later)
    await kube.restart()
    await kube.waits(later, "Unschedulable", "beside its other members")


async def test_a_level_on_a_deployment_binds_the_pods_of_its_replica_set(kube, admin):
    await kube.start_with(leaf("default"))
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod("")["spec"]}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    top = await admin.create(annotated(manifest("apps/v1", "Deployment", "web", spec=spec), ONE_RACK))
    owner = await admin.create(under(top, manifest("apps/v1", "ReplicaSet", "web-1", spec=spec)))
    *first, last = pods_of(owner, 0, 1, 2, 3)
    await kube.create(*first)
    assert await racks_of(kube, first) == ["b1"] * 3
    await kube.waits(await admin.create(last), "Unschedulable", "beside its other members")


async def test_a_level_that_is_added_while_pods_run_binds_the_next_to_their_rack(kube, admin):
    await kube.start_with(leaf("default"))
    owner = await admin.create(ray("RayCluster", "ray"))
    *first, later = pods_of(owner, 0, 1, 2)
    for each in first:
        each["spec"]["nodeSelector"] = {"row": "a", "shelf": "1"}
        await kube.place(each)
    await admin.patch(owner, {"metadata": {"annotations": ONE_RACK}})
    await kube.place(pod("after-the-patch"))
    await kube.waits(await admin.create(later), "Unschedulable", "beside its other members")


async def test_members_whose_topology_was_missing_at_a_restart_bind_the_next(kube, admin):
    wish = KAI_RACK | {KAI + "topology": "net", "fairhorn/gang": "g", "fairhorn/gang-min": "2"}
    running = [pod(f"p{n}", {"cpu": "1"}, annotations=wish, nodeName=f"a1-{n}") for n in range(2)]
    await kube.create(*running, later := pod("later", {"cpu": "1"}, annotations=wish))
    await kube.start_with(leaf("default"))
    await kube.waits(later, "SchedulingSkipped", "Topology 'net'")
    levels = [{"nodeLabel": BLOCK}, {"nodeLabel": RACK}]
    await kube.create(manifest("kai.scheduler/v1alpha1", "Topology", "net", spec={"levels": levels}))
    await kube.waits(later, "Unschedulable", "beside its other members")


async def test_a_level_above_several_controllers_needs_them_in_one_gang(kube, admin):
    await kube.start_with(leaf("default"))
    top = await admin.create(ray("RayJob", "top", ONE_RACK))
    one, other = [await admin.create(under(top, ray("RayCluster", name))) for name in ("one", "other")]
    pods = [*pods_of(one, 0, 1, annotations={"fairhorn/gang-min": "2"}), *pods_of(other, 0)]
    await kube.create(*pods)
    for each in pods:
        await kube.waits(each, "SchedulingSkipped", "of its RayJob top cannot be kept")
    for each in pods:
        await admin.patch(
            each, {"metadata": {"annotations": {"fairhorn/gang": "g", "fairhorn/gang-min": "3"}}}
        )
    assert await racks_of(kube, pods) == ["b1"] * 3


async def test_pods_that_are_seen_before_their_job_wait_for_it(kube, admin, proxy):
    await kube.start_with(leaf("default"), via=proxy)
    lag = proxy.hold_events(lambda _, body: body.get("kind") == "Job")
    owner = await admin.create(annotated(job("train", 3), ONE_RACK | {"fairhorn/gang-min": "3"}))
    *first, last = pods_of(owner, 0, 1, 2)
    await kube.create(*first)
    await kube.waits(first[0], "SchedulingSkipped", "its Job train, which may require a network topology")
    lag.release()
    await kube.waits(first[0], "SchedulingSkipped", "its gang starts with 3 members")
    await kube.create(last)
    assert await racks_of(kube, [*first, last]) == ["b1"] * 3


async def test_an_owner_that_is_gone_or_may_not_be_read_holds_nothing(kube, admin, proxy):
    proxy.fail("GET", "/rayjobs$", 403, times=None)
    await kube.start_with(leaf("default"), via=proxy)
    hidden = await admin.create(ray("RayJob", "hidden", ONE_RACK))
    gone = await admin.create(ray("RayCluster", "gone", ONE_RACK))
    await admin.delete(gone)
    odd = [
        gone | {"kind": "Unheard"},
        gone | {"apiVersion": "../v1"},
        gone | {"metadata": {"name": "a,b=c\\", "uid": "u"}},
    ]
    pods = [*pods_of(hidden, 0), *pods_of(gone, 0)]
    for number, owner in enumerate(odd):
        owner["metadata"] = owner["metadata"] | {"uid": f"odd-{number}"}
        pods.append(under(owner, pod(f"odd-{number}")))
    await asyncio.gather(*map(kube.place, pods))
    await kube.event(pods[0], "OwnerUnreadable", "may not list the kind RayJob")


async def test_kais_pod_group_is_a_gang_with_its_level(kube, admin):
    await kube.start_with(leaf("default"))
    pods = [pod(f"p{n}", {"cpu": "1"}, annotations={"pod-group-name": "g"}) for n in range(3)]
    await kube.create(*pods)
    await kube.waits(pods[0], "SchedulingSkipped", "its PodGroup g (scheduling.run.ai) has not been found")
    spec = {"minMember": 3, "queue": "of-kai", "topologyConstraint": {"requiredTopologyLevel": RACK}}
    spec["topologyConstraint"]["topology"] = "net"
    group = await admin.create(manifest("scheduling.run.ai/v2alpha2", "PodGroup", "g", spec=spec))
    await kube.waits(pods[0], "SchedulingSkipped", "Topology 'net' (kai.scheduler)")
    await admin.patch(group, {"spec": {"topologyConstraint": {"topology": None}}})
    assert await racks_of(kube, pods) == ["b1"] * 3
