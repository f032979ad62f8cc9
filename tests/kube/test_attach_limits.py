"""How many volumes a node's CSI drivers can attach."""

import pytest

from tests.cluster.builders import node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import http_get
from tests.kube.storage import BOUND, DRIVER, claim, late_class, mounts, storage, using, volume
from tests.kube_gangs.workloads import GangBench, driver, executors, leaf, plugins_group, plugins_pod

FULL = f"attachable-volumes/{DRIVER}"


@pytest.fixture
def kube(cluster, admin, fairhorn, tmp_path):
    return GangBench(cluster, admin, fairhorn, tmp_path)


def limit(host, count, name=DRIVER):
    installed = {"name": name, "nodeID": host, "allocatable": {"count": count}}
    return storage("CSINode", host, spec={"drivers": [installed]})


def disks(*names, **source):
    for name in names:
        yield volume(name, hostPath=None, **(source or {"csi": {"driver": DRIVER, "volumeHandle": name}}))
        yield claim(name, annotations=BOUND, volumeName=name)


def attachment(name, host):
    spec = {"attacher": DRIVER, "nodeName": host, "source": {"persistentVolumeName": name}}
    return storage("VolumeAttachment", name, spec=spec)


async def test_each_volume_on_a_node_counts_once_whoever_holds_it(kube, admin):
    await kube.create(
        node("a"), limit("a", 3), *disks("shared", "left", "one", "two"), attachment("left", "a")
    )
    foreign = [using(name, "shared", nodeName="a", schedulerName="other") for name in ("x", "y")]
    await kube.create(*foreign, first := using("first", "one"), second := using("second", "two"))
    await kube.started()
    assert await kube.bound(first) == "a"
    await kube.waits(second, "Unschedulable", FULL)

    await admin.delete(foreign[0])
    await kube.seen_pods()
    assert not await kube.node_of(second)
    await admin.delete(attachment("left", "a"))
    assert await kube.bound(second) == "a"


async def test_a_volume_that_is_on_a_full_node_is_free_there_and_nowhere_else(kube):
    await kube.create(node("a"), node("b"), limit("a", 1), limit("b", 1), *disks("on-a", "on-b"))
    await kube.create(attachment("on-a", "a"), using("resident", "on-b", nodeName="b"))
    await kube.started()
    assert [await kube.place(using(f"user-{host}", f"on-{host}")) for host in "ba"] == ["b", "a"]
    await kube.waits(await kube.create(using("both", "on-a", "on-b")), "Unschedulable", FULL)


async def test_a_limit_that_comes_late_counts_what_runs_and_spares_other_nodes(kube, admin):
    ebs = "ebs.csi.aws.com"
    await kube.create(node("a"), late_class("late", "kubernetes.io/aws-ebs"), claim("new", "late"))
    await kube.create(*disks("old", awsElasticBlockStore={"volumeID": "vol-1"}))
    await kube.started("--http", address := free_address())
    assert await kube.place(using("running", "old")) == "a"
    await admin.create(limit("a", 1, ebs))

    async def is_known():
        return ebs in (await http_get(address, "/ws/v1/partition/default/nodes"))[1]

    await eventually(is_known)
    inline = pod("inline", volumes=[{"name": "disk", "awsElasticBlockStore": {"volumeID": "vol-2"}}])
    await kube.waits(await kube.create(inline), "Unschedulable", f"attachable-volumes/{ebs}")
    await kube.waits(await kube.create(using("unbound", "new")), "Unschedulable", f"attachable-volumes/{ebs}")
    await admin.create(node("b"))
    assert await kube.bound(inline) == "b"


async def test_a_gang_starts_only_once_all_of_its_volumes_can_be_attached(kube, admin):
    await admin.install_kinds("plugins-podgroups")
    members = [plugins_pod("job", name, volumes=mounts(name)) for name in ("u", "v", "w")]
    await kube.create(node("a"), limit("a", 2), *disks("u", "v", "w"), plugins_group("job", 3), *members)
    await kube.started()
    await kube.waits(members[0], "Unschedulable")
    assert await kube.none_bound(members)
    await kube.create(limit("b", 1), node("b"))
    assert sorted(await kube.all_bound(members)) == ["a", "a", "b"]


async def test_a_member_with_a_volume_takes_its_placeholders_room(kube):
    await kube.create(node("a", {"cpu": "2"}), limit("a", 1), *disks("scratch"))
    await kube.start_with(leaf("batch"))
    await kube.place(driver("etl", 1))
    older = await kube.create(pod("older", {"cpu": "1"}, labels={"queue": "batch"}))
    await kube.waits(older, "Unschedulable")
    (executor,) = executors("etl", 1, volumes=mounts("scratch"))
    assert await kube.place(executor) == "a"
