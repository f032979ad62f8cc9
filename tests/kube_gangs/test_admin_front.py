"""`fairhorn kube --admin`."""

import re
import socket
import sys

import grpc
import pytest

from fairhorn_proto import admin_pb2 as pb
from fairhorn_proto.admin_pb2_grpc import AdminStub
from tests.cluster.admin import ROOT
from tests.cluster.builders import namespace, node, pod
from tests.cluster.processes import find_program, free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import job
from tests.kube_gangs.workloads import driver, leaf, plugins_pod

LEASE = "/apis/coordination.k8s.io/v1/namespaces/fairhorn/leases/fairhorn"
GATED = pod("gated", schedulingGates=[{"name": "example.com/quota"}])
# There is no kubelet, so `exec` runs its command here, if it names the leader's host.
KUBECTL = """
kubectl() {
    if [ "$3" != exec ]; then "$REAL" --cache-dir= "$@"; return; fi
    [ "$4 $5 $6" = "$LEADING_HOST -- fairhorn" ] && shift 6 && "$PYTHON" -m fairhorn_cli "$@"
}
"""


def channel_to(address):
    return grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


async def refusal(call):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    return caught.value.code(), caught.value.details()


async def test_any_pod_is_explained(kube, admin):
    address = free_address()
    await admin.create(node("a", {"cpu": "4"}))
    await kube.start_with(leaf("default"), leaf("batch", 2), flags=("--admin", address))
    await kube.place(job("runs", "batch"))
    await kube.create(
        pod("foreign", schedulerName="another"),
        pod("squatter", schedulerName="another", nodeName="a"),
        GATED,
        plugins_pod("missing", 0),
        job("waits", "batch", "2"),
    )
    await kube.finish(await admin.create(pod("ended", nodeName="a")))
    await kube.waits(await admin.create(driver("spark", 1)), "SchedulingSkipped")

    async with channel_to(address) as channel:
        stub = AdminStub(channel)

        async def explain(name):
            answers = (await stub.Explain(pb.ExplainRequest(id=name))).explanations
            return {cause.reason for each in answers for cause in each.causes}, str(answers)

        held, quota = pb.REASON_HELD_BY_SHIM, pb.REASON_QUEUE_LIMIT
        for name, reasons, words in [
            ("default/runs", set(), 'node_id: "a"'),
            ("default/waits", {quota}, "root.batch"),
            ("waits", {quota}, "root.batch"),
            ("default/foreign", {held}, "schedulerName is another"),
            ("default/squatter", set(), "takes room on a"),
            ("default/gated", {held}, "example.com/quota"),
            ("default/missing-0", {held}, "PodGroup missing"),
            ("default/ended", set(), "Succeeded"),
            ("default/spark-driver", {held, quota}, "root.batch"),
            ("spark", {held, quota}, "default/spark-driver"),
        ]:
            found, text = await explain(name)
            assert found - {pb.REASON_RESERVATION} == reasons and words in text, (name, text)

        assert (await refusal(stub.Explain(pb.ExplainRequest(id="default/none"))))[
            0
        ] is grpc.StatusCode.NOT_FOUND
        assert (await stub.ListResourceManagers(pb.ListResourceManagersRequest())).rm_ids == ["fairhorn"]
        assert [each.id for each in (await stub.ListNodes(pb.ListRequest())).nodes] == ["a"]
        assert "spark" in {each.id for each in (await stub.ListApplications(pb.ListRequest())).applications}
        assert not (await stub.ListAllocations(pb.ListAllocationsRequest(node_id="a"))).omitted
        trial = pb.DryRunRequest(user="ann", asks=[pb.DryRunAsk(resources={"vcore": 1})])
        assert (await stub.DryRun(trial)).node_ids == ["a"]
        assert (await stub.Watch(pb.WatchRequest(queues=True)).read()).queues
        assert "only for" in (await refusal(stub.ListQueues(pb.ListRequest(rm_id="another"))))[1]
        assert "only reads" in (await refusal(stub.UpdateConfiguration(pb.UpdateConfigurationRequest())))[1]
        bad_page = await refusal(stub.ListQueues(pb.ListRequest(page_token="junk")))
        assert bad_page[0] is grpc.StatusCode.INVALID_ARGUMENT


async def test_a_standby_names_the_leader_until_it_leads_and_the_documented_command_works(
    kube, admin, cluster, spawn
):
    addresses = free_address(), free_address()
    flags = ("--leader-elect", "--lease-namespace", "fairhorn", "--admin")
    await kube.create(namespace("fairhorn"), pod("waits"), GATED)
    leader = await kube.started(*flags, addresses[0])
    standby = kube.start(*flags, addresses[1])
    holder = (await admin.get(LEASE))["spec"]["holderIdentity"]
    question = pb.ExplainRequest(id="default/waits")

    async with channel_to(addresses[1]) as channel:
        stub = AdminStub(channel)

        async def standing_by():
            return holder in (await refusal(stub.Explain(question, wait_for_ready=True)))[1]

        await eventually(standing_by)
        for call in (
            stub.ListResourceManagers(pb.ListResourceManagersRequest()),
            stub.UpdateConfiguration(pb.UpdateConfigurationRequest()),
            stub.ListQueues(pb.ListRequest()),
            stub.ListNodes(pb.ListRequest()),
            stub.ListApplications(pb.ListRequest()),
            stub.DryRun(pb.DryRunRequest()),
            stub.Watch(pb.WatchRequest(queues=True)).read(),
        ):
            code, details = await refusal(call)
            assert code is grpc.StatusCode.FAILED_PRECONDITION and holder in details

        assert await leader.stop() == 0
        await kube.until_logged(standby, "scheduling")
        assert (await stub.Explain(question)).explanations[0].causes[0].reason == pb.REASON_NODES

    (documented,) = re.findall(
        "^LEADER=.*\nkubectl .* explain NAMESPACE/POD$", (ROOT / "docs/kubernetes.md").read_text(), re.M
    )
    surroundings = {
        "REAL": find_program("kubectl"),
        "KUBECONFIG": str(cluster.kubeconfig),
        "LEADING_HOST": socket.gethostname(),
        "PYTHON": sys.executable,
        "FAIRHORN_SCHEDULER": addresses[1],
    }
    command = spawn(
        "sh", "-c", KUBECTL + documented.replace("NAMESPACE/POD", "default/gated"), env=surroundings
    )
    assert await command.exited() == 0
    assert "scheduling gates: example.com/quota" in command.output


async def test_an_address_that_others_could_reach_is_refused(kube):
    shim = kube.start("--admin", "0.0.0.0:0")
    assert await shim.exited() == 1
    assert "--admin 0.0.0.0:0 has no authentication" in shim.output
    assert "Traceback" not in shim.output
