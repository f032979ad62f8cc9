"""Network topology in each dialect. A node has one CPU, so it takes one pod."""

import json

import pytest
import yaml

from tests.cluster.admin import PODS, ROOT
from tests.cluster.builders import manifest, node, pod
from tests.cluster.waiting import eventually
from tests.kube_gangs import test_job_sets as job_sets
from tests.kube_gangs import test_leader_worker_sets as leader_worker_sets
from tests.kube_gangs.jobs import STAND_IN, end, job, live_pods, rewriting, stand_in
from tests.kube_gangs.workloads import driver, executors, leaf, owned_by, volcano_group, volcano_pod

KUEUE, KAI, VOLCANO = "kueue.x-k8s.io/podset-", "kai.scheduler/", "volcano.sh/network-topology-"
BLOCK, RACK = "cloud.google.com/gce-topology-block", "cloud.google.com/gce-topology-subblock"
ONE_RACK = {"fairhorn/required-topology": RACK}
INDEX = "batch.kubernetes.io/job-completion-index"
TOPOLOGIES = stand_in("kai.scheduler", "Topology", "v1alpha1", scope="Cluster", plural="topologies")
KUEUES = stand_in("kueue.x-k8s.io", "Topology", "v1beta2", scope="Cluster", plural="topologies")
HYPER_NODES = stand_in("topology.volcano.sh", "HyperNode", "v1alpha1", scope="Cluster")
ELECTED = ("--leader-elect", "--lease-namespace", "default", "--lease-seconds", "2")


def racks(**sizes):
    """The rack `a1` is in the block `a`, and its nodes are `a1-0`, `a1-1` and so on."""
    return [
        node(
            f"{rack}-{n}",
            {"cpu": "1"},
            labels={BLOCK: rack[0], RACK: rack[1], "row": rack[0], "shelf": rack[1]},
        )
        for rack, size in sizes.items()
        for n in range(size)
    ]


def hyper_node(name, tier, kind, **selector):
    spec = {"tier": tier, "tierName": f"t{tier}", "members": [{"type": kind, "selector": selector}]}
    return manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)


def rack_of(node_name):
    return node_name.partition("-")[0]


@pytest.fixture
async def described(kube, admin):
    """Kueue's, KAI's and Volcano's objects for the racks a1, a2 and b1."""
    await admin.install_kinds("volcano-podgroups")
    for kind in (KUEUES, TOPOLOGIES, HYPER_NODES):
        await admin.install_definition(kind)
    levels = [{"nodeLabel": "row"}, {"nodeLabel": "shelf"}]
    await kube.create(
        manifest("kueue.x-k8s.io/v1beta2", "Topology", "net", spec={"levels": levels}),
        manifest("kai.scheduler/v1alpha1", "Topology", "net", spec={"levels": levels}),
        hyper_node("a1", 1, "Node", regexMatch={"pattern": "^a1-"}),
        hyper_node("a2", 1, "Node", labelMatch={"matchLabels": {"row": "a", "shelf": "2"}}),
        hyper_node("b1", 1, "Node", regexMatch={"pattern": "^b1-"}),
        hyper_node("a", 2, "HyperNode", regexMatch={"pattern": "^a[0-9]$"}),
        hyper_node("b", 2, "HyperNode", exactMatch={"name": "b1"}),
    )
    yield
    for kind in (KUEUES, TOPOLOGIES, HYPER_NODES):
        await admin.remove_definition(kind)


def in_one_rack(dialect, name, size):
    """The objects of an Indexed Job."""
    gang = {"fairhorn/gang-min": str(size)}
    if dialect == "volcano":
        group = volcano_group(name, size, networkTopology={"mode": "hard", "highestTierAllowed": 1})
        return [group, job(name, size, annotations={"scheduling.k8s.io/group-name": name})]
    if dialect == "kubernetes":
        spec = {
            "schedulingPolicy": {"gang": {"minCount": size}},
            "schedulingConstraints": {"topology": [{"key": RACK}]},
        }
        return [manifest(f"{STAND_IN}/v1beta1", "PodGroup", name, spec=spec), job(name, size)]
    if dialect == "kai":
        body = job(name, size)
        body["metadata"]["annotations"] = {
            KAI + "batch-min-member": str(size),
            KAI + "topology": "net",
            KAI + "topology-required-placement": "shelf",
        }
        return [body]
    if dialect == "kueue":
        return [job(name, size, annotations=gang | {KUEUE + "required-topology": "shelf"})]
    example = yaml.safe_load((ROOT / "examples" / "rack-job.yaml").read_text())
    return [example | {"metadata": {"name": name}}]


async def by_rank(admin, name, size):
    pods = await live_pods(admin, size, f"job-name={name}")
    return sorted(pods, key=lambda each: int(each["metadata"]["labels"][INDEX]))


@pytest.mark.parametrize(
    ("dialect", "size"), [("fairhorn", 16), ("kueue", 4), ("kai", 4), ("volcano", 4), ("kubernetes", 4)]
)
async def test_a_job_takes_one_rack_and_the_next_reserves_another(
    kube, admin, job_controller, described, proxy, serve, dialect, size
):
    if via := proxy if dialect == "kubernetes" else None:
        await serve("PodGroup", "v1beta1")
        # The host name of an Indexed Job's pod is the Job's name and its index.
        proxy.rewrite = rewriting("schedulingGroup", lambda host: {"podGroupName": host.split("-")[0]})
    busy = [pod(f"busy-{n}", {"cpu": "1"}, nodeName=f"a2-{n}", restartPolicy="Never") for n in range(2)]
    await kube.create(*racks(a1=size - 1, a2=size, b1=size + 1), *busy)
    leader = await kube.start_with(leaf("default"), flags=ELECTED, via=via)
    standby = kube.start("--config-namespace", "default", *ELECTED, via=via)

    await kube.create(*in_one_rack(dialect, "first", size))
    first = await by_rank(admin, "first", size)
    taken, rack = await kube.all_bound(first), [f"b1-{n}" for n in range(size + 1)]
    assert taken == [name for name in rack if name in taken]

    await kube.create(*in_one_rack(dialect, "second", size))
    second = await by_rank(admin, "second", size)
    told = await kube.waits(second[0], "Unschedulable", "2 is reserved for it")
    assert f"needs {size} nodes in one" in told
    small = pod("small", {"cpu": "1"}, labels={"applicationId": "s"}, nodeSelector={"row": "a", "shelf": "2"})
    await kube.waits(await admin.create(small), "Unschedulable")

    leader.kill()
    await kube.until_logged(standby, "scheduling")
    await admin.delete(busy[0])
    await admin.delete(f"/api/v1/nodes/{taken[1]}")
    await end(admin, first[1], phase="Failed")

    async def replaced():
        pods = (await admin.list(PODS, labelSelector=f"job-name=first,{INDEX}=1")).values()
        return [name for each in pods if (name := each["spec"].get("nodeName")) not in (None, taken[1])]

    assert await eventually(replaced) == [name for name in rack if name not in taken]
    assert await kube.none_bound([small, *second])
    await admin.delete(busy[1])
    assert await kube.all_bound(second) == [f"a2-{rank}" for rank in range(size)]


def ranked(name, count, annotations):
    gang = {"fairhorn/gang": name, "fairhorn/gang-min": str(count)}
    return [
        pod(f"{name}-{rank}", {"cpu": "1"}, labels={INDEX: str(rank)}, annotations=gang | annotations)
        for rank in range(count)
    ]


async def test_slices_preferences_and_pods_that_are_no_gang(kube, admin, described):
    await kube.create(*racks(a1=3, a2=2, b1=4))
    await kube.start_with(leaf("default"), flags=("--topology-levels", "row, shelf"))

    async def racks_taken(pods, *others):
        await kube.create(*others, *pods)
        taken = list(map(rack_of, await kube.all_bound(pods)))
        for each in pods:
            await admin.delete(each)
        await kube.seen_pods()
        return taken

    layers = json.dumps([{"topology": "row", "size": 4}, {"topology": "shelf", "size": 2}])
    slices = {
        "own": {"fairhorn/slice-required-topology": "shelf", "fairhorn/slice-size": "2"},
        "kueue": {KUEUE + "slice-required-topology": "shelf", KUEUE + "slice-size": "2"},
        "kai": {KAI + "segment-topology-required-placement": "shelf", KAI + "segment-size": "2"},
    }
    for name, annotations in slices.items():
        assert await racks_taken(ranked(name, 4, annotations)) == ["a2", "a2", "a1", "a1"], name
    assert (
        await racks_taken(ranked("layers", 4, {KUEUE + "slice-required-topology-constraints": layers}))
        == ["b1"] * 4
    )

    policy = {"matchLabelKeys": ["half"], "subGroupSize": 2, "networkTopology": {"highestTierName": "t1"}}
    halves = [volcano_pod("halves", n) for n in range(4)]
    for number, each in enumerate(halves):
        each["metadata"]["labels"] = {"half": str(number % 2)}
    assert await racks_taken(halves, volcano_group("halves", 4, subGroupPolicy=[policy])) == ["a2", "a1"] * 2

    copied = {KAI + "topology-required-placement": "shelf"}, {VOLCANO + "mode": "hard"}, ONE_RACK
    for number, annotations in enumerate(copied):
        group = volcano_group(f"copied-{number}", 4)
        group["metadata"]["annotations"] = annotations
        assert await racks_taken([volcano_pod(f"copied-{number}", n) for n in range(4)], group) == ["b1"] * 4

    preferences = [
        {"fairhorn/preferred-topology": "shelf"},
        {KUEUE + "preferred-topology": "shelf"},
        {KAI + "topology-preferred-placement": "shelf", KAI + "topology": "unknown"},
        {VOLCANO + "mode": "soft"},
        {VOLCANO + "highest-tier": "2"},
        {VOLCANO + "highest-tier-allowed": "2"},
    ]
    for number, annotations in enumerate(preferences):
        assert await racks_taken(ranked(f"five-{number}", 5, annotations)) == ["a1"] * 3 + ["a2"] * 2, (
            annotations
        )

    def loose(owner, count):
        return [
            owned_by(pod(f"{owner}-{n}", {"cpu": "1"}, annotations=ONE_RACK), "Job", owner)
            for n in range(count)
        ]

    assert await racks_taken([*loose("one", 4), *loose("other", 3)]) == ["b1"] * 4 + ["a1"] * 3

    spark = [driver("spark", 2, queue="default"), *executors("spark", 2, queue="default")]
    spark[0]["metadata"]["annotations"] |= ONE_RACK
    assert await racks_taken(spark) == ["a1"] * 3


async def test_later_members_stay_in_the_rack_when_the_levels_change(kube, admin, described):
    await kube.create(*racks(a1=2, a2=1, b1=4))
    await kube.start_with(leaf("default"))
    tree = {KAI + "topology": "net"}
    *first, later = ranked(
        "g", 3, tree | {KAI + "topology-required-placement": "shelf", "fairhorn/gang-min": "2"}
    )
    await kube.create(*first)
    assert await kube.all_bound(first) == ["a1-0", "a1-1"]

    levels = [{"nodeLabel": label} for label in (BLOCK, "row", "shelf")]
    await admin.patch("/apis/kai.scheduler/v1alpha1/topologies/net", {"spec": {"levels": levels}})
    await kube.place(pod("sees-it", annotations=tree | {KAI + "topology-required-placement": BLOCK}))
    await kube.waits(await admin.create(later), "Unschedulable", "beside its other members")


async def test_workloads_give_ranks_and_slices_but_no_level_across_stages(kube, admin, job_controller):
    for kind in (job_sets.KIND, leader_worker_sets.KIND):
        await admin.install_definition(kind)
    await kube.create(*racks(a1=3, a2=2, b1=4))
    await kube.start_with(leaf("default"))

    group = leader_worker_sets.group("llm", **ONE_RACK)
    await kube.create(leader_worker_sets.lws("llm"), *group)
    assert await kube.all_bound(group) == ["a1-0", "a1-1", "a1-2"]

    each_job = job_sets.replicated("node", 3, 2, annotations={KUEUE + "slice-required-topology": RACK})
    stored = await admin.create(job_sets.job_set("train", each_job))
    pods = await job_sets.make_jobs(admin, stored, "node")
    assert await kube.all_bound(pods) == ["a2-0", "a2-1", "b1-0", "b1-1", "b1-2", "b1-3"]

    leader, *_ = leader_worker_sets.group("staged", **ONE_RACK)
    await kube.create(leader_worker_sets.lws("staged", "LeaderReady"), leader)
    await kube.waits(leader, "SchedulingSkipped", "start in stages")


async def test_what_cannot_be_kept_holds_the_pod_and_is_named(kube, admin):
    await admin.install_kinds("volcano-podgroups")
    refused = [
        ({VOLCANO + "mode": "hard"}, "needs a HyperNode"),
        ({VOLCANO + "highest-tier": "low"}, "which is no tier"),
        (
            {KAI + "topology": "net", KAI + "topology-required-placement": "row"},
            "Topology 'net' (kai.scheduler)",
        ),
        ({KUEUE + "slice-required-topology": "row"}, "podset-slice-size is missing"),
        ({KUEUE + "slice-required-topology": "row", KUEUE + "slice-size": "2"}, "this pod has none"),
        ({KUEUE + "slice-required-topology-constraints": '[{"topology": "row", "sizes": [1]}]'}, "`sizes`"),
        ({VOLCANO + "newer": "1"}, "network-topology-newer (a required network topology)"),
        ({KUEUE + "newly-required": "row"}, "podset-newly-required (a required network topology)"),
    ]
    running = pod("running", {"cpu": "1"}, annotations=refused[0][0], nodeName="a1-0")
    await kube.create(*racks(a1=1), running)
    await kube.start_with(leaf("default"))
    await kube.waits(await admin.create(pod("next", {"cpu": "1"})), "Unschedulable")

    held = [await admin.create(pod(f"held-{n}", annotations=each)) for n, (each, _) in enumerate(refused)]
    for body, (_, why) in zip(held, refused, strict=True):
        await kube.waits(body, "SchedulingSkipped", why)
    subgroup = await admin.create(pod("subgroup", labels={KAI + "subgroup-name": "a"}))
    await kube.waits(subgroup, "SchedulingSkipped", "subgroup-name")
    policy = {"subGroupSize": 2, "minSubGroups": 2}
    few = await kube.create(volcano_group("few", 1, subGroupPolicy=[policy]), volcano_pod("few", "0"))
    await kube.waits(few, "SchedulingSkipped", "spec.subGroupPolicy of its PodGroup few")

    misspelt = await admin.create(pod("misspelt", annotations={"fairhorn/required-topology": "rwo"}))
    await kube.waits(misspelt, "Unschedulable", "no node has the attribute rwo")
    await admin.patch(misspelt, {"metadata": {"annotations": {"fairhorn/required-topology": "row"}}})
    await kube.bound(misspelt)

    by_kueue = {KUEUE + "required-topology": "unknown", "kueue.x-k8s.io/workload": "w"}
    await kube.place(pod("placed", annotations=by_kueue, nodeSelector={"row": "a"}))

    await admin.install_definition(HYPER_NODES)
    await admin.create(hyper_node("a1", 1, "Node", exactMatch={"name": "a1-0"}))
    await kube.bound(held[0])
    await admin.remove_definition(HYPER_NODES)
