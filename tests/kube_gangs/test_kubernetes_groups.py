"""Kubernetes' own gangs, which the API server of the tests does not have.

A proxy serves the kinds from CRDs of another API group, and makes the pods' fields of their `hostname`.
"""

import pytest

from tests.cluster.admin import condition
from tests.cluster.builders import manifest, node, pod
from tests.cluster.waiting import eventually
from tests.kube_gangs.jobs import API, STAND_IN, give_cpus, rewriting, short_of_room
from tests.kube_gangs.workloads import leaf

GANG = {"gang": {"minCount": 2}}


def members(group, count=2):
    return [pod(f"{group}-{number}", {"cpu": "1"}, hostname=group) for number in range(count)]


@pytest.mark.parametrize(
    ("versions", "kind"),
    [(["v1alpha2"], "PodGroupScheduled"), (["v1beta1", "v1alpha3"], "PodGroupInitiallyScheduled")],
)
async def test_a_pod_group(kube, admin, proxy, serve, versions, kind):
    def group(name, policy=GANG, **spec):
        return manifest(
            f"{STAND_IN}/{versions[0]}", "PodGroup", name, spec={"schedulingPolicy": policy, **spec}
        )

    async def says(status):
        async def written():
            found = condition(await admin.get(group("g")), kind)
            assert found.get("status") == status
            return found["reason"]

        return await eventually(written)

    await serve("PodGroup", *versions)
    proxy.rewrite = rewriting("schedulingGroup", lambda name: {"podGroupName": name})
    pods = members("g")
    await kube.create(node("a", {"cpu": "1"}), *pods)
    await kube.start_with(leaf("default"), via=proxy)
    await kube.waits(pods[0], "SchedulingSkipped", f"PodGroup g ({API}) has not been found")
    await admin.create(group("g"))
    await short_of_room(kube, pods)
    assert await says("False") == "Unschedulable"
    await give_cpus(admin, 9)
    await kube.all_bound(pods)
    await says("True")
    assert {each.path.split("/")[3] for each in proxy.writes("/podgroups/")} == {versions[0]}

    await admin.create(group("basic", {"basic": {}}))
    await kube.place(members("basic")[0])
    await kube.create(*(node(name, {"cpu": "1"}, labels={"rack": name[0]}) for name in ("p1", "q1", "q2")))
    await kube.create(group("near", schedulingConstraints={"topology": [{"key": "rack"}]}), *members("near"))
    assert sorted(await kube.all_bound(members("near"))) == ["q1", "q2"]
    refused = {
        "schedulingConstraints": {"topology": [{"newer": "rack"}]},
        "resourceClaims": [{"name": "link", "resourceClaimName": "link"}],
        "parentCompositePodGroupName": "whole",
        "schedulingPolicy": {"newer": {}},
    }
    for field, value in refused.items():
        held = await kube.create(group(field.lower(), **{field: value}), *members(field.lower()))
        await kube.waits(held, "SchedulingSkipped", f"spec.{field}")


async def test_each_replica_of_a_workloads_group_is_a_gang(kube, admin, proxy, serve):
    def reference(text):
        return dict(zip(("name", "podGroup", "podGroupReplicaKey"), text.split("-"), strict=False))

    await serve("Workload", "v1alpha1")
    proxy.rewrite = rewriting("workloadRef", reference)
    whole, (half, _), (stray, _) = members("w-workers-0"), members("w-workers-1"), members("w-other")
    await kube.create(node("a"), *whole, half, stray)
    await kube.start_with(leaf("default"), via=proxy)
    await kube.waits(half, "SchedulingSkipped", f"Workload w ({API}) has not been found")
    groups = [{"name": "workers", "policy": GANG}]
    await admin.create(manifest(f"{STAND_IN}/v1alpha1", "Workload", "w", spec={"podGroups": groups}))
    await kube.all_bound(whole)
    await kube.waits(stray, "SchedulingSkipped", "has no pod group other")
    await kube.waits(half, "SchedulingSkipped", "2")
