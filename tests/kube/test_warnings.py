"""What Events say: names that their readers know, and slips in a queue label."""

import re

import grpc

from fairhorn_proto import admin_pb2 as pb
from fairhorn_proto.admin_pb2_grpc import AdminStub
from tests.cluster.admin import condition
from tests.cluster.builders import config_map, namespace, node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import YK, job, queues
from tests.kube_gangs.workloads import leaf, owned_by, volcano_group

OWED = {
    "name": "owed",
    "resources": {"guaranteed": {"vcore": "2"}},
    "properties": {"preemption.delay": "1ms"},
}


async def test_a_victim_hears_whose_turn_it_is_only_within_its_namespace(kube, admin):
    await kube.create(
        namespace("other"),
        node("a", {"cpu": "2"}),
        config_map("yunikorn-configs", {"queues.yaml": queues(OWED, {"name": "spare"})}),
        near := job("near", "root.spare", nodeName="a"),
        far := job("far", "root.spare", nodeName="a", namespace="other"),
    )
    shim = await kube.started()
    await kube.create(owned_by(pod("train-0", {"cpu": "2"}, labels={"queue": "owed"}), "Job", "train"))

    note = (await kube.event(near, "Preempted"))["note"]
    assert "default/train-0" in note and not re.search("autogen|[0-9a-f]{8}-", note)
    hidden = (await kube.event(far, "Preempted"))["note"]
    assert "work in another namespace" in hidden and "root.owed" in hidden
    assert not re.search(
        "train|default|[0-9a-f]{8}-", hidden + str(condition(await admin.get(far), "DisruptionTarget"))
    )
    assert re.search('"other/far".*default/train-0', shim.output)

    lost = await kube.create(pod("lost", labels={"queue": "nowhere"}))
    assert "'default/lost'" in (await kube.event(lost, "ApplicationRejected"))["note"]


async def test_a_pod_group_is_not_told_whose_reservation_keeps_it_out(kube, admin):
    address = free_address()
    await admin.install_kinds("volcano-podgroups")
    await kube.create(
        namespace("other"),
        node("a"),
        config_map("yunikorn-configs", {"queues.yaml": queues(leaf("shared", 4))}),
        job("audit", "shared", "2", nodeName="a", namespace="other", restartPolicy="Never"),
        job("takeover", "shared", "4", namespace="other"),
    )
    await kube.started("--admin", address)
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        small = pb.DryRunRequest(user="ann", queue="shared", asks=[pb.DryRunAsk(resources={"vcore": 1000})])

        async def reserved():
            return "takeover" in str(await AdminStub(channel).DryRun(small))

        await eventually(reserved)
    group = await kube.create(volcano_group("late", 1, queue="shared", minResources={"cpu": "1"}))
    assert "takeover" not in (await kube.event(group, "Unschedulable", "root.shared"))["note"]


async def test_a_queue_label_that_is_mistyped_or_ignored_earns_a_warning(kube, admin):
    rules = [
        {"name": "provided", "create": True, "filter": {"type": "allow", "users": [".*:maker"]}},
        {"name": "provided"},
    ]
    leaves = [{"name": name, "submitacl": "*"} for name in ("default", "training", "etl")]
    leaves += [{"name": "closed"}, {"name": "teams", "parent": True, "submitacl": "*"}]
    configuration = queues(*leaves, rules=rules, submitacl="system:serviceaccount:default:maker")
    await kube.create(node("a"), config_map("yunikorn-configs", {"queues.yaml": configuration}))
    await kube.started()
    quiet = [
        job("right", "root.training"),
        job("short", "ETL"),
        job("fresh", "root.teams.vision", serviceAccountName="maker"),
        pod("plain", labels={"query": "x", "kueue.x-k8s.io/queue-name": "q"}),
    ]
    slips = {
        "but is in root.default: no leaf queue of that name is configured. Did you mean root.training?": job(
            "typo", "trainig"
        ),
        "root.trianing is not in the configuration, so it was created. Did you mean root.training?": job(
            "made", "root.trianing", serviceAccountName="maker"
        ),
        "but is in root.default: the placement rules or that queue's ACL": job("barred", "closed"),
        "but is in root.training: its application's first pod": pod(
            "second", labels={"applicationId": "right", "queue": "etl"}
        ),
        f"the label {YK}qeue is not read": pod("key", labels={YK + "qeue": "etl"}),
        "the label fairhorn.io/queue is not read": pod("guess", labels={"fairhorn.io/queue": "etl"}),
        "the annotation queue is not read": pod("misplaced", annotations={"queue": "etl"}),
    }
    await kube.create(*quiet, *slips.values())
    for words, body in slips.items():
        assert (await kube.event(body, "QueueLabel", words))["type"] == "Warning"
    for body in quiet:
        await kube.bound(body)
        assert "QueueLabel" not in [each["reason"] for each in await admin.events(body["metadata"]["name"])]
