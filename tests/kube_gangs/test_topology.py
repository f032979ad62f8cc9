"""A required network topology holds its pods, and a preferred one does not."""

from tests.cluster.builders import node, pod
from tests.kube_gangs.jobs import job, live_pods
from tests.kube_gangs.workloads import leaf, volcano_group, volcano_pod

KUEUE, KAI, VOLCANO = "kueue.x-k8s.io/", "kai.scheduler/", "volcano.sh/network-topology-"
REQUIRED = {
    "fairhorn/required-topology": "rack",
    KUEUE + "podset-required-topology": "rack",
    KUEUE + "podset-slice-required-topology": "rack",
    KUEUE + "podset-slice-required-topology-constraints": '[{"topology": "rack", "size": 2}]',
    KAI + "topology-required-placement": "rack",
    KAI + "segment-topology-required-placement": "rack",
    VOLCANO + "mode": "hard",
    VOLCANO + "highest-tier": "1",
}
PREFERRED = {
    "fairhorn/preferred-topology": "rack",
    KUEUE + "podset-preferred-topology": "rack",
    KUEUE + "podset-unconstrained-topology": "true",
    KAI + "topology-preferred-placement": "rack",
    VOLCANO + "mode": "Soft",
    VOLCANO + "highest-tier": "1",
}


async def test_required_topology_is_named_wherever_it_is_written(kube, admin, job_controller):
    await admin.install_kinds("volcano-podgroups")
    train = job("train", 1)
    train["metadata"]["annotations"] = {KAI + "topology-required-placement": "rack"}
    await kube.create(node("a", labels={"rack": "r1"}), train)
    await admin.create(pod("running", {"cpu": "4"}, annotations=REQUIRED, nodeName="a"))
    await kube.start_with(leaf("default"))
    await kube.waits(await admin.create(big := pod("big", {"cpu": "5"})), "Unschedulable")
    await admin.delete(big)

    for number, (key, value) in enumerate(REQUIRED.items()):
        held = await admin.create(pod(f"held-{number}", annotations={key: value}))
        await kube.waits(held, "SchedulingSkipped", f"annotation {key} (a required network topology)")
    await kube.place(pod("preferring", annotations=PREFERRED))

    kueues = {key: value for key, value in REQUIRED.items() if key.startswith(KUEUE)}
    await kube.place(
        pod("placed", annotations=kueues | {KUEUE + "workload": "w"}, nodeSelector={"rack": "r1"})
    )
    await kube.place(
        pod("pinned", annotations={KUEUE + "podset-required-topology": "rack"}, nodeSelector={"rack": "r1"})
    )

    (held,) = await live_pods(admin, 1, "job-name=train")
    await kube.waits(held, "SchedulingSkipped", "topology-required-placement of its Job train")
    await admin.patch(train, {"metadata": {"annotations": None}})
    await kube.bound(held)

    parts = [{"name": "soft", "networkTopology": {"mode": "soft"}}, {"networkTopology": {"mode": "hard"}}]
    held = await kube.create(volcano_group("parts", 1, subGroupPolicy=parts), volcano_pod("parts", "0"))
    await kube.waits(
        held, "SchedulingSkipped", "spec.subGroupPolicy[1].networkTopology of its PodGroup parts"
    )
    whole = volcano_group("whole", 1, networkTopology={"highestTierAllowed": 1})
    held = await kube.create(whole, volcano_pod("whole", "0"))
    await kube.waits(held, "SchedulingSkipped", "spec.networkTopology of its PodGroup whole")
    await admin.patch(whole, {"spec": {"networkTopology": {"mode": "soft"}}})
    await kube.bound(held)
