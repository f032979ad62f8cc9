"""`WaitForFirstConsumer` claims that are bound to volumes which exist already."""

import pytest

from tests.cluster.builders import node
from tests.cluster.processes import find_program
from tests.cluster.waiting import eventually
from tests.kube.storage import BOUND, NO_PROVISIONER, ZONE, claim, late_class, mounts, using, volume
from tests.kube_gangs.workloads import GangBench, plugins_group, plugins_pod

VOLUMES = "/api/v1/persistentvolumes"
HOST = "kubernetes.io/hostname"


@pytest.fixture
async def kube(cluster, admin, fairhorn, tmp_path):
    await admin.create(late_class("static", NO_PROVISIONER))
    return GangBench(cluster, admin, fairhorn, tmp_path)


@pytest.fixture
def offer(admin):
    """Make an Available volume, which is local if it has a host."""

    async def create(name, host="", size="1Gi", **fields):
        if host:
            term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [host]}]}
            fields["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        fields = {"storageClassName": "static", "capacity": {"storage": size}} | fields
        await admin.set_status(await admin.create(volume(name, **fields)), phase="Available")

    return create


async def given(admin, at_least=0):
    """The volume of each claim, by the volumes' claimRefs."""

    async def listed():
        volumes = await admin.list(VOLUMES)
        pairs = [
            (ref["name"], name) for name, each in volumes.items() if (ref := each["spec"].get("claimRef"))
        ]
        assert len(pairs) >= at_least
        return [pairs]

    (pairs,) = await eventually(listed)
    assert len(dict(pairs)) == len(pairs), f"a claim has two volumes: {pairs}"
    return dict(pairs)


async def complete(admin, volumes):
    """What the volume controller would do."""
    for name, chosen in volumes.items():
        await admin.patch(claim(name), {"metadata": {"annotations": BOUND}, "spec": {"volumeName": chosen}})


async def test_each_claim_gets_the_smallest_volume_that_serves_it_on_one_node(kube, admin, offer):
    fast = {"speed": "fast"}
    await kube.create(*(node(name, labels={HOST: f"host-{name}"}) for name in "abc"))
    await offer("alone", "host-a", "9Gi", labels=fast)
    await offer("tiny", "host-a", "1Mi")
    await offer("elsewhere", "host-c", "9Gi", labels=fast)
    for name, size, fields in (
        ("slow", "5Gi", {}),
        ("short", "4Gi", {"labels": fast}),
        ("block", "5Gi", {"labels": fast, "volumeMode": "Block"}),
        ("read-only", "5Gi", {"labels": fast, "accessModes": ["ReadOnlyMany"]}),
        ("other", "5Gi", {"labels": fast, "storageClassName": "other"}),
        ("huge", "1Ti", {"labels": fast}),
        ("right", "6Gi", {"labels": fast}),
    ):
        await offer(name, "host-b", size, **fields)
    await kube.create(
        claim("large", "static", "5Gi", selector={"matchLabels": fast}), claim("small", "static")
    )
    user = await kube.create(using("user", "large", "small"))
    await kube.started()

    volumes = await given(admin, 2)
    assert volumes == {"small": "short", "large": "right"}
    stored = await admin.get(volume("right"))
    assert stored["spec"]["claimRef"]["uid"] == (await admin.get(claim("large")))["metadata"]["uid"]
    assert stored["metadata"]["annotations"] == {"pv.kubernetes.io/bound-by-controller": "yes"}
    assert not await kube.node_of(user)
    await complete(admin, volumes)
    assert await kube.bound(user) == "b"


async def test_an_existing_volume_goes_before_a_new_one_and_one_that_names_the_claim_before_all(
    kube, admin, offer
):
    await kube.create(node("a", labels={ZONE: "east"}), node("b", labels={ZONE: "west"}), late_class("late"))
    await offer("spare", storageClassName="late")
    await offer("free", "a")
    await offer("mine", size="9Gi", zones=["west"], claimRef={"namespace": "default", "name": "named"})
    await kube.create(claim("any", "late"), claim("named", "static"), user := using("user", "any", "named"))
    await kube.started()
    assert await given(admin, 2) == {"any": "spare", "named": "mine"}
    await complete(admin, {"any": "spare", "named": "mine"})
    assert await kube.bound(user) == "b"


async def test_a_volume_that_another_scheduler_took_first_is_left_to_it(kube, admin, offer, proxy):
    await kube.create(node("a"), claim("ours", "static"))
    await offer("small", "a")
    await offer("large", "a", "2Gi")
    await kube.started(via=proxy)
    unseen = proxy.hold_events(lambda _, body: body["kind"] == "PersistentVolume")
    await admin.patch(volume("small"), {"spec": {"claimRef": {"namespace": "default", "name": "theirs"}}})
    await admin.create(using("user", "ours"))
    await eventually(lambda: any(each.status == 409 for each in proxy.seen("PATCH", "volumes/small")))
    unseen.release()
    assert await given(admin, 2) == {"theirs": "small", "ours": "large"}


async def test_a_choice_outlasts_a_restart(kube, admin, offer):
    await kube.create(node("a"), node("b"), claim("data", "static"), user := using("user", "data"))
    await offer("first", "b", "9Gi")
    shim = await kube.started()
    assert await given(admin, 1) == {"data": "first"}
    shim.kill()
    await offer("better", "a")
    await kube.started()
    await kube.create(claim("more", "static"), using("later", "more"))
    assert await given(admin, 2) == {"data": "first", "more": "better"}
    await complete(admin, {"data": "first"})
    assert await kube.bound(user) == "b"


@pytest.mark.parametrize("host", ["a", ""], ids=["local", "remote"])
async def test_no_volume_is_written_until_the_whole_gang_has_them(kube, admin, offer, host):
    await admin.install_kinds("plugins-podgroups")
    members = [plugins_pod("job", name, volumes=mounts(name)) for name in "uvw"]
    await kube.create(
        node("a"), *(claim(name, "static") for name in "uvw"), plugins_group("job", 3), *members
    )
    await offer("one", host)
    await offer("two", host)
    await kube.started()
    await kube.event(members[-1], "FailedScheduling")
    assert await given(admin) == {}

    await admin.create(node("b"))
    await offer("three", host and "b")
    await complete(admin, await given(admin, 3))
    nodes = await kube.all_bound(members)
    assert not host or sorted(nodes) == ["a", "a", "b"]


async def test_beside_kube_scheduler_no_volume_goes_to_two_claims(kube, cluster, admin, offer, spawn):
    hosts = {f"disk-{number}": "abc"[number % 3] for number in range(9)}
    await kube.create(*map(node, "abc"))
    for name, host in hosts.items():
        await offer(name, host)
    flags = ["--kubeconfig", cluster.kubeconfig, "--leader-elect=false", "--secure-port=0"]
    spawn(find_program("kube-scheduler"), *flags)
    spawn(find_program("kube-controller-manager"), *flags, "--controllers=persistentvolume-binder")
    await kube.started()
    await kube.place(using("ready", schedulerName="default-scheduler"))

    names = [f"p{number}" for number in range(12)]
    await admin.create_all(claim(name, "static") for name in names)
    schedulers = ("fairhorn", "default-scheduler")
    await admin.create_all(using(name, name, schedulerName=schedulers[n % 2]) for n, name in enumerate(names))

    async def all_used():
        bound = {name: host for name, host in (await kube.placements()).items() if host and name in names}
        assert len(bound) == len(hosts)
        return bound

    bound = await eventually(all_used)
    volumes = {name: (await admin.get(claim(name)))["spec"]["volumeName"] for name in bound}
    assert volumes == await given(admin)
    assert {name: hosts[disk] for name, disk in volumes.items()} == bound
