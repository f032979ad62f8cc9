"""Fairhorn and the real kube-scheduler agree on whether each generated pod fits each node."""

import contextlib
import copy
import json

import grpc
import pytest
from aiohttp import web

from fairhorn_proto import admin_pb2
from fairhorn_proto.admin_pb2_grpc import AdminStub
from tests.cluster.admin import condition
from tests.cluster.builders import container
from tests.cluster.processes import LOOPBACK, find_program, free_address
from tests.cluster.waiting import eventually
from tests.kube.generate import HOSTS, Generator, pin

RESIDENTS, CANDIDATES = 12, 30


@contextlib.asynccontextmanager
async def vetoing_extender(feasible):
    """kube-scheduler shows an extender the nodes that passed its filters. This one notes and refuses them."""

    async def veto(request):
        asked = await request.json()
        feasible[asked["Pod"]["metadata"]["name"]] = set(asked["NodeNames"])
        return web.json_response({"NodeNames": []})

    application = web.Application()
    application.router.add_post("/filter", veto)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0).start()
        yield f"http://{LOOPBACK}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def according_to_kube_scheduler(candidates, cluster, admin, spawn, home, *flags):
    feasible = {each["metadata"]["name"]: set() for each in candidates}
    await admin.create_all(
        each | {"spec": each["spec"] | {"schedulerName": "reference"}} for each in candidates
    )

    async def all_tried():
        pods = await admin.list("/api/v1/pods", fieldSelector="spec.schedulerName=reference")
        return all(condition(each, "PodScheduled") for each in pods.values())

    async with vetoing_extender(feasible) as url:
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(cluster.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": "reference"}],
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}],
        }
        (home / "reference.json").write_text(json.dumps(config))
        reference = spawn(
            find_program("kube-scheduler"), "--config", home / "reference.json", "--secure-port=0", *flags
        )
        await eventually(all_tried)
        reference.kill()
    return feasible


async def fits_according_to_fairhorn(candidate, host, admin, scheduler):
    probe = copy.deepcopy(candidate)
    probe["metadata"]["name"] += f"-on-{host}"
    probe["spec"]["containers"].append(container("pin", pin(host)))
    uid = (await admin.create(probe))["metadata"]["uid"]

    async def verdict():
        try:
            (explanation,) = (await scheduler.Explain(admin_pb2.ExplainRequest(id=uid))).explanations
        except grpc.RpcError as error:
            raise AssertionError(error.details()) from None
        lacks_nodes = any(cause.reason == admin_pb2.REASON_NODES for cause in explanation.causes)
        return explanation.node_id or (lacks_nodes and "nowhere")

    fits = await eventually(verdict) == host
    await admin.delete(probe)
    return fits


@pytest.mark.parametrize("seed", [1, 2])
async def test_each_pod_fits_the_same_nodes(seed, kube, cluster, admin, fairhorn, spawn, tmp_path):
    generator = Generator(seed)
    await kube.create(*generator.surroundings())
    residents = await admin.create_all([generator.resident(f"resident-{n}") for n in range(RESIDENTS)])
    await admin.delete(residents[0], grace_seconds=3600)
    await admin.delete(residents[1], grace_seconds=3600)
    await admin.set_status(residents[2], phase="Succeeded")
    candidates = [generator.candidate(f"candidate-{n}") for n in range(CANDIDATES)]
    expected = await according_to_kube_scheduler(candidates, cluster, admin, spawn, tmp_path)
    assert 0.1 < sum(map(len, expected.values())) / (CANDIDATES * len(HOSTS)) < 0.9

    address = free_address()
    fairhorn("serve", "--grpc", address, "--http", "off")
    await kube.started("--scheduler", address)
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        scheduler = AdminStub(channel)
        for candidate in candidates:
            found = {
                host for host in HOSTS if await fits_according_to_fairhorn(candidate, host, admin, scheduler)
            }
            assert found == expected[candidate["metadata"]["name"]], json.dumps(candidate)
