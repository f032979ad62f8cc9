"""Pods come and go while writes fail at random and leaders change. Each version of each claim is checked."""

import asyncio
import os
import random
import signal
from collections import Counter

import pytest

from tests.cluster.admin import PODS
from tests.cluster.builders import node
from tests.cluster.processes import find_program
from tests.cluster.waiting import eventually
from tests.kube.bench import logged
from tests.kube_devices import builders as dra

SEEDS = os.environ.get("DEVICE_SEEDS", "1").split()
JOBS, GIB = 36, 80
ELECT = "--leader-elect", "--lease-seconds", "3"


def surroundings():
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]}
    yield dra.device_class()
    yield from (node(host, {"cpu": "4"}, labels={"rack": "1"}) for host in "abc")
    yield dra.resource_slice("a", *dra.gpus("a", 2))
    yield dra.resource_slice("b", *(dra.shareable(f"gpu-{n}", memory=f"{GIB}Gi") for n in range(2)))
    yield dra.resource_slice("rack", *dra.gpus("rack", 2), nodeSelector=rack)


def job(name, chance):
    """Its claims and its pods."""
    part = {"capacity": {"requests": {"memory": f"{chance.choice([20, 30, 50])}Gi"}}}
    wanted, cpu = dra.request(**chance.choice([{}, {"count": 2}, part, part])), {"cpu": "1"}
    pair = [f"{name}-{n}" for n in range(2)]
    match chance.choice(["alone", "alone", "sharing", "gang"]):
        case "sharing":
            return [dra.claim(name, wanted), *(dra.using(each, name, requests=cpu) for each in pair)]
        case "gang":
            gang = {"fairhorn/gang": name, "fairhorn/gang-min": "2"}
            return [
                made for each in pair for made in dra.claimant(each, wanted, requests=cpu, annotations=gang)
            ]
    return dra.claimant(name, wanted, requests=cpu)


async def check_every_version(admin):
    claims = {}
    async for _, claim in admin.watch(dra.CLAIMS, resourceVersion="0"):
        claims[claim["metadata"]["name"]] = dra.results_of(claim)
        booked = Counter()
        for each in (result for results in claims.values() for result in results):
            gib = int(each["consumedCapacity"]["memory"].removesuffix("Gi")) if "shareID" in each else GIB
            booked[each["pool"], each["device"]] += gib
        assert max(booked.values(), default=0) <= GIB, {name: each for name, each in claims.items() if each}


async def run_bound_pods(admin, ended):
    """As a kubelet, which starts a pod only on the node of claims that are reserved for it."""
    async for _, pod in admin.watch(PODS, resourceVersion="0"):
        name, host = pod["metadata"]["name"], pod["spec"].get("nodeName")
        if host and name not in ended:
            claim = await admin.get(dra.claim(pod["spec"]["resourceClaims"][0]["resourceClaimName"]))
            assert name in [each["name"] for each in claim["status"].get("reservedFor", [])], claim
            assert {each["pool"] for each in dra.results_of(claim)} <= {host, "rack"}, (host, claim)
            await admin.set_status(pod, phase="Succeeded")
            ended.add(name)


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_device_is_ever_overbooked_and_every_pod_runs(seed, kube, cluster, admin, proxy, spawn):
    chance, ended = random.Random(seed), set()
    flags = ("--secure-port=0", "--leader-elect=false", "--controllers=resourceclaim-controller")
    spawn(
        find_program("kube-controller-manager"),
        f"--kubeconfig={cluster.kubeconfig}",
        *flags,
        "--kube-api-qps=200",
    )
    made = [each for n in range(JOBS) for each in job(f"j{n}", chance)]
    pods = sum(each["kind"] == "Pod" for each in made)
    await kube.create(*surroundings(), *made)
    for answer, applied in ((504, False), (504, True), ("reset", True), (429, False)):
        options = {"times": None, "applied": applied, "when": lambda _: chance.random() < 0.04}
        proxy.fail("PATCH|POST", "/resourceclaims/|/binding$", answer, **options)

    async with asyncio.TaskGroup() as group:
        checks = (
            group.create_task(check_every_version(admin)),
            group.create_task(run_bound_pods(admin, ended)),
        )
        first = await kube.started(*ELECT, via=proxy)
        second = kube.start(*ELECT, via=proxy)
        await eventually(lambda: len(ended) > pods / 4)
        first.signal(signal.SIGSTOP)
        await eventually(lambda: logged(second, "scheduling"))
        first.signal(signal.SIGCONT)
        await eventually(lambda: len(ended) > pods / 2)
        proxy.end_watches("/resourceclaims$", "expire")
        second.kill()
        await eventually(lambda: len(ended) == pods, timeout=120)

        async def all_are_free():
            return not await dra.given(admin)

        await eventually(all_are_free)
        for each in checks:
            each.cancel()
