"""What the shim adds to an answer: the pods that a name stands for, and which nodes are its own."""

import grpc
import pytest

from fairhorn_cli.views.answers import overridden
from fairhorn_proto import admin_pb2 as pb
from fairhorn_proto.admin_pb2_grpc import AdminStub
from tests.cluster.builders import namespace, node, pod
from tests.cluster.processes import free_address
from tests.kube_gangs.workloads import owned_by, plugins_group, plugins_pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PIN = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["web-1"]}]}
PINNED = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [PIN]}}}
APART = {
    "podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", "labelSelector": {"matchLabels": {"a": "b"}}}]}
}


async def test_advice_names_no_node_that_the_scheduler_does_not_own(kube):
    address = free_address()
    await kube.create(
        node("batch-1", {"cpu": "2"}, labels={"pool": "batch"}),
        node("web-1", {"cpu": "64"}, labels={"pool": "web"}),
    )
    await kube.started("--node-selector", "pool=batch", "--admin", address)
    tied = [
        pod("pinned", affinity=PINNED),
        owned_by(pod("daemon", affinity=PINNED), "DaemonSet", "agent"),
        pod("named", nodeSelector={"kubernetes.io/hostname": "web-1"}),
    ]
    # Its rule over zones makes the shim tell the scheduler of the other node too.
    others = [pod("selects", nodeSelector={"pool": "web"}), pod("large", {"cpu": "8"}, affinity=APART)]
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        for newcomers in ([*tied, others[0]], others[1:]):
            await kube.create(*newcomers)
            for body in (*tied, newcomers[-1]):
                told = await kube.waits(body, "Unschedulable", "pool=batch" if body in tied else "")
                question = pb.ExplainRequest(id=f"default/{body['metadata']['name']}")
                (answer,) = (await AdminStub(channel).Explain(question)).explanations
                assert "web-1" not in f"{told} {answer}" and "pool=batch" in str(answer)


async def test_a_workload_is_found_by_its_kind_and_name_in_its_own_namespace_only(kube, admin):
    address = free_address()
    await admin.install_kinds("plugins-podgroups")
    driver = await kube.create(owned_by(pod("pi-driver", {"cpu": "8"}), "SparkApplication", "pi"))
    await kube.create(
        namespace("other"),
        node("a", {"cpu": "2"}),
        plugins_group("ring", 3),
        owned_by(
            pod("web-6d5f-x", {"cpu": "9"}, labels={"pod-template-hash": "6d5f"}), "ReplicaSet", "web-6d5f"
        ),
        *(owned_by(pod(f"etl-{n}", {"cpu": "1"}), "Job", "etl") for n in range(5)),
        *(plugins_pod("ring", n) for n in range(2)),
        owned_by(pod("pi-exec", {"cpu": "9"}), "Pod", "pi-driver", driver["metadata"]["uid"]),
        last := pod("lone", {"cpu": "9"}, labels={"applicationId": "chosen"}),
    )
    await kube.started("--admin", address)
    await kube.waits(last, "Unschedulable")
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:

        async def found(name):
            answers = (await AdminStub(channel).Explain(pb.ExplainRequest(id=name))).explanations
            return [(each.pod.removeprefix("default/"), each.count, each.node_id) for each in answers]

        await kube.bound(pod("etl-1"))
        await kube.seen_pods()
        for name, expected in {
            "job/etl": [("etl-2", 3, ""), ("etl-0", 2, "a")],
            "Jobs.batch/etl": [("etl-2", 3, ""), ("etl-0", 2, "a")],
            "deployment/web": [("web-6d5f-x", 1, "")],
            "deploy/web": [("web-6d5f-x", 1, "")],
            "sparkapp/pi": [("pi-driver", 1, ""), ("pi-exec", 1, "")],
            "podgroup/ring": [("ring-0", 2, "")],
            "app/chosen": [("lone", 1, "")],
        }.items():
            assert await found(f"default/{name}") == expected
            with pytest.raises(grpc.aio.AioRpcError, match="NOT_FOUND"):
                await found(f"other/{name}")


async def test_lists_and_overrides_name_the_workload_of_a_generated_id(kube):
    address = free_address()
    pods = [
        owned_by(pod("train-0", annotations={"fairhorn/gang-min": "1"}), "Job", "train"),
        pod("lone", labels={"applicationId": "chosen"}),
    ]
    await kube.create(node("a", {"cpu": "4"}), *pods)
    await kube.started("--admin", address)
    for each in pods:
        await kube.bound(each)
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        listed = (await AdminStub(channel).ListApplications(pb.ListRequest())).applications
        hold = pb.OverrideRequest(id="default/train-0", held=True)
        (held,) = (await AdminStub(channel).OverrideApplication(hold)).applications
    assert overridden(held).startswith("default/job/train in root.default: on hold")
    workloads = {each.id.partition(":")[0]: each.workload for each in listed}
    assert workloads == {"gang": "default/job/train", "chosen": ""}
