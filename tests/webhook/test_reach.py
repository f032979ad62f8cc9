"""The webhook takes over no pod that the scheduler could not run."""

import pytest

from fairhorn_shims.webhook import parse_node_selector
from tests.cluster.admin import NODES
from tests.cluster.builders import node, pod
from tests.cluster.waiting import eventually
from tests.kube.storage import BOUND, ZONE, claim, mounts, volume

pytestmark = pytest.mark.usefixtures("webhook")

OURS, LEFT = "fairhorn", "default-scheduler"
CLAIMS = [{"name": "gpu", "resourceClaimName": "gpu"}]
_APART = [{"topologyKey": f"level-{n}", "labelSelector": {}} for n in range(33)]
REFUSED = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": _APART}}
DEDICATED = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}


@pytest.fixture
def owned_nodes():
    return "pool in (batch, spare)"


@pytest.fixture
def scheduler_of(admin):
    async def dry_run(owners=(), **fields):
        body = pod("pod", **({"schedulerName": ""} | fields))
        body["metadata"]["ownerReferences"] = list(owners)
        return (await admin.create(body, dryRun="All"))["spec"]["schedulerName"]

    return dry_run


def daemon_on(name):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1", "controller": True}
    return {"owners": [owner], "affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize("owned_nodes", [""])
async def test_a_pod_with_a_refused_field_is_left_unless_it_names_the_scheduler(scheduler_of):
    assert await scheduler_of(affinity=REFUSED) == LEFT
    assert await scheduler_of(affinity=REFUSED, schedulerName=OURS) == OURS
    assert await scheduler_of(resourceClaims=CLAIMS) == OURS
    assert await scheduler_of(**daemon_on("any")) == OURS


async def test_a_pod_that_fits_only_other_nodes_is_left(admin, scheduler_of):
    await admin.create(
        node("ours", labels={"pool": "batch", ZONE: "east"}, taints=[DEDICATED], unschedulable=True)
    )
    await admin.create(node("theirs", {"example.com/gpu": "1"}, labels={"pool": "web", ZONE: "west"}))
    assert [await scheduler_of(**daemon_on(name)) for name in ("ours", "theirs", "gone")] == [
        OURS,
        LEFT,
        LEFT,
    ]

    async def sees_both():
        return await scheduler_of() == LEFT  # for lack of the toleration

    await eventually(sees_both)
    for zone in ("east", "west"):
        await admin.create_all([volume(zone, [zone]), claim(zone, annotations=BOUND, volumeName=zone)])
    for fields, expected in (
        ({}, OURS),
        ({"volumes": mounts("east", "missing")}, OURS),
        ({"volumes": mounts("west")}, LEFT),
        ({"resourceClaims": CLAIMS}, LEFT),
        ({"resourceClaims": CLAIMS, "nodeSelector": {"pool": "batch"}}, OURS),
        ({"requests": {"example.com/gpu": "1"}}, LEFT),
        ({"requests": {"cpu": "99"}}, OURS),
        ({"nodeSelector": {ZONE: "west"}}, LEFT),
        ({"nodeSelector": {"pool": "spare"}}, OURS),
    ):
        assert await scheduler_of(tolerations=[DEDICATED], **fields) == expected, fields


async def test_a_pool_of_no_nodes_still_gets_the_pods_that_could_be_for_it(admin, scheduler_of):
    await admin.create(node("theirs", labels={"pool": "web", "os": "linux"}))
    for selector, expected in (
        ({}, OURS),
        ({"os": "linux"}, OURS),
        ({"pool": "batch"}, OURS),
        ({"pool": "gpu"}, LEFT),
        ({"kubernetes.io/hostname": "theirs"}, LEFT),
    ):
        assert await scheduler_of(nodeSelector=selector) == expected, selector


async def test_a_selector_chooses_the_nodes_that_the_api_server_does(admin):
    labels = {"a": {"pool": "x", "in": "3"}, "b": {"pool": "", "example.com/n": "12"}, "c": {}}
    await admin.create_all(node(name, labels=own) for name, own in labels.items())
    for text in (
        *(
            "pool",
            "! pool",
            "pool=x",
            "pool == x",
            "pool=",
            "pool!=x",
            "example.com/n>11",
            "example.com/n < 12",
        ),
        *("pool in (x,y), in", " pool notin(x , y),!in ", "pool in (x,)", "pool in ()", " "),
    ):
        tests = parse_node_selector(text)
        chosen = {name for name, own in labels.items() if all(test.holds(own) for test in tests)}
        assert chosen == set(await admin.list(NODES, labelSelector=text)), text
    for text in ("pool in batch", "pool=a b", "pool,,x", "pool in (a"):
        with pytest.raises(ValueError, match="is not a requirement"):
            parse_node_selector(text)
