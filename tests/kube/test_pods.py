"""Which pods are scheduled, and which take room."""

from tests.cluster.admin import condition
from tests.cluster.builders import container, manifest, namespace, node, pod
from tests.cluster.waiting import eventually
from tests.kube.bench import YK


def pinned(name, requests, host, **fields):
    return pod(name, requests, nodeSelector={"kubernetes.io/hostname": host}, **fields)


def owned_by(body, kind, name):
    owner = {"apiVersion": "v1" if kind == "Node" else "apps/v1", "kind": kind, "name": name, "uid": "0-1"}
    body["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return body


async def test_only_its_own_pods_are_bound_and_only_to_its_own_nodes(kube, admin):
    await kube.create(node("ours", {"cpu": "2"}, labels={"pool": "batch"}), node("theirs"))
    other = await kube.create(pod("other", schedulerName="default-scheduler"))
    shim = await kube.started("--name", "fairhorn", "--name", "yunikorn", "--node-selector", "pool=batch")

    assert await kube.place(pod("new", {"cpu": "1"})) == "ours"
    assert await kube.place(pod("old", {"cpu": "1"}, schedulerName="yunikorn")) == "ours"
    assert await kube.place(owned_by(pod("not-static"), "Node", "ours")) == "ours"
    await kube.event(pod("new"), "Scheduled", "default/new to ours")
    third = await kube.create(pod("third", {"cpu": "1"}))
    await kube.waits(third, "Unschedulable")
    await admin.patch(node("theirs"), {"metadata": {"labels": {"pool": "batch"}}})
    assert await kube.bound(third) == "theirs"

    assert await admin.get(other) == other
    assert await shim.stop() == 0


async def test_a_pod_takes_room_until_it_is_finished_or_gone(kube, admin):
    hosts = ["foreign", "static", "preset", "terminating"]
    await admin.create_all(node(host, {"cpu": "2"}) for host in hosts)
    full = {"cpu": "2"}
    mirror = pod("static", full, nodeName="static", annotations={"kubernetes.io/config.mirror": "x"})
    await kube.create(
        pod("foreign", full, nodeName="foreign", schedulerName="default-scheduler"),
        owned_by(mirror, "Node", "static"),
        pod("preset", full, nodeName="preset"),
        pod("terminating", full, nodeName="terminating"),
        pod("early", full, nodeName="late", schedulerName="default-scheduler"),
    )
    await admin.delete(pod("terminating"), grace_seconds=300)
    await kube.started()
    waiting = await admin.create_all(pinned(f"for-{host}", {"cpu": "1"}, host) for host in [*hosts, "late"])
    await admin.create(node("late", {"cpu": "2", "memory": "1Gi"}))
    assert await kube.place(pinned("no-cpu", {"memory": "1Mi"}, "late")) == "late"
    for each in waiting:
        await kube.waits(each, "Unschedulable")

    await admin.set_status(pod("foreign"), phase="Succeeded")
    await admin.set_status(pod("preset"), phase="Failed")
    for name in ("static", "terminating", "early"):
        await admin.delete(pod(name))
    assert [await kube.bound(each) for each in waiting] == [*hosts, "late"]


async def test_a_bound_pod_that_the_scheduler_would_refuse_still_takes_room(kube, admin):
    labels = {f"label-{number}": "x" * 63 for number in range(4000)}
    kinds = {f"example.com/kind-{number}": "1" for number in range(300)}
    await kube.create(
        node("a", {"cpu": "4"}),
        pod("misnamed", {"cpu": "1"}, annotations={YK + "app-id": "x" * 2000}, nodeName="a"),
        foreign := pod("foreign", {"cpu": "1"}, labels=labels, nodeName="a", schedulerName="other"),
        pod("owned", {"cpu": "1"}, labels=labels, nodeName="a"),
        pod("varied", {"cpu": "1", **kinds}, nodeName="a"),
        waiting := pod("waiting", {"cpu": "1"}),
    )
    await kube.started()
    await kube.waits(waiting, "Unschedulable")
    await admin.delete(foreign)
    await kube.bound(waiting)


async def test_gated_doomed_and_impossible_pods_wait_and_harm_nobody(kube, admin):
    await kube.create(node("a", labels={"disk": "hdd"}), node("b", labels={"disk": "ssd"}))
    doomed = pod("doomed", {"cpu": "8"})
    doomed["metadata"]["finalizers"] = ["example.com/hold"]
    await admin.delete(await admin.create(doomed))
    gated = await kube.create(pod("gated", {"cpu": "8"}, schedulingGates=[{"name": "example.com/wait"}]))
    await kube.started()
    huge = await kube.create(pod("huge", {"memory": "100E"}))
    devices = await kube.create(pod("devices", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    await kube.waits(huge, "SchedulingSkipped", "memory")
    await kube.waits(devices, "Unschedulable", "resourceclaim 'gpu' is not found")
    await kube.event(devices, "FailedScheduling", "resourceclaim 'gpu'")
    assert condition(await admin.get(gated), "PodScheduled")["reason"] == "SchedulingGated"

    await admin.patch(gated, {"spec": {"nodeSelector": {"disk": "ssd"}}})
    await admin.patch(gated, {"spec": {"schedulingGates": None}})
    assert await kube.bound(gated) == "b"
    assert await kube.place(pod("whole", {"cpu": "8"})) == "a"
    assert await kube.node_of(doomed) is None


async def test_a_resize_in_place_moves_the_room(kube, admin):
    async def resize(cpu):
        resized = {"spec": {"containers": [container("main", {"cpu": cpu})]}}
        await admin.patch(pod("elastic"), resized, subresource="resize", strategic=True)

    await kube.create(node("a", {"cpu": "4"}))
    await kube.started()
    await kube.place(pod("elastic", {"cpu": "1"}))
    await resize("3")
    late = await kube.create(pod("late", {"cpu": "2"}))
    await kube.waits(late, "Unschedulable")
    await resize("2")
    assert await kube.bound(late) == "a"


async def test_changes_to_a_node_are_followed(kube, admin):
    await kube.create(node("a", {"cpu": "2"}, unschedulable=True))
    await kube.started()
    plain = await kube.create(pod("plain", {"cpu": "1"}))
    gpu = await kube.create(pod("gpu", {"example.com/gpu": "1"}))
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    daemon = pod(
        "daemon",
        {"cpu": "1"},
        affinity={
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}
        },
        tolerations=[
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}
        ],
    )
    assert await kube.place(owned_by(daemon, "DaemonSet", "agent")) == "a"
    await kube.waits(plain, "Unschedulable")
    await admin.patch(node("a"), {"spec": {"unschedulable": False}})
    assert await kube.bound(plain) == "a"

    await kube.waits(gpu, "Unschedulable")
    await admin.set_status(node("a"), allocatable={"example.com/gpu": "1"})
    assert await kube.bound(gpu) == "a"

    await admin.delete(node("a"))
    await admin.create(node("a", {"cpu": "3"}, labels={"life": "second"}))
    await kube.place(pod("fits", {"cpu": "1"}, nodeSelector={"life": "second"}))
    await kube.waits(await kube.create(pod("too-many", {"cpu": "1"})), "Unschedulable")


async def test_changed_labels_and_tolerations_are_followed(kube, admin):
    def apart_from(**term):
        term = {
            "topologyKey": "kubernetes.io/hostname",
            "labelSelector": {"matchLabels": {"role": "db"}},
            **term,
        }
        return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    tolerant = {"tolerations": [{"operator": "Exists"}]}
    await kube.create(
        node("a", taints=[{"key": "reserved", "effect": "NoSchedule"}]),
        namespace("noisy", labels={"loud": "yes"}),
        pod("db", labels={"role": "db"}, nodeName="a"),
        noisy := pod("db", namespace="noisy", labels={"role": "db"}, nodeName="a", schedulerName="other"),
    )
    await kube.started()
    picky = await kube.create(pod("picky"))
    shy = await kube.create(pod("shy", affinity=apart_from(), **tolerant))
    quiet = pod("quiet", affinity=apart_from(namespaceSelector={"matchLabels": {"loud": "yes"}}), **tolerant)
    for each in (picky, shy, await kube.create(quiet)):
        await kube.waits(each, "Unschedulable")

    await admin.patch(
        picky, {"spec": {"tolerations": [*picky["spec"]["tolerations"], {"operator": "Exists"}]}}
    )
    await kube.bound(picky)
    await admin.patch(pod("db"), {"metadata": {"labels": {"role": "cache"}}})
    await kube.bound(shy)
    assert await kube.node_of(quiet) is None
    await admin.patch(namespace("noisy"), {"metadata": {"labels": {"loud": "no"}}})
    await kube.bound(quiet)
    assert await admin.exists(noisy)


async def test_higher_priority_goes_first(kube, admin):
    await kube.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100))
    await kube.create(node("a", {"cpu": "1"}), low := pod("low", {"cpu": "1"}))
    high = await eventually(lambda: admin.create(pod("urgent", {"cpu": "1"}, priorityClassName="high")))
    await kube.started()
    assert await kube.bound(high) == "a"
    await kube.waits(low, "Unschedulable")


async def test_pods_on_other_schedulers_nodes_count_in_constraints(kube, admin):
    def zoned(name, zone, pool):
        return node(name, labels={"zone": zone, "pool": pool})

    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"role": "db"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    await kube.create(zoned("ours", "east", "batch"), zoned("theirs", "east", "web"))
    await kube.create(rival := pod("rival", labels={"role": "db"}, nodeName="theirs"))
    await kube.started("--node-selector", "pool=batch")
    shy = await kube.create(pod("shy", affinity=apart))
    await kube.waits(shy, "Unschedulable")
    await kube.waits(await kube.create(astray := pinned("astray", {}, "theirs")), "Unschedulable")

    await admin.patch(node("theirs"), {"metadata": {"labels": {"pool": "batch"}}})
    assert await kube.bound(astray) == "theirs"
    await admin.patch(node("theirs"), {"metadata": {"labels": {"pool": "web"}}})
    await kube.seen_pods()
    await kube.waits(shy, "Unschedulable")
    await admin.delete(rival)
    assert await kube.bound(shy) == "ours"
