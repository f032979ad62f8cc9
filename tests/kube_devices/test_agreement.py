"""Fairhorn binds the generated pods that the real kube-scheduler finds a node for, and to such a node."""

import asyncio
import json
import os
from collections import Counter

import pytest

from tests.cluster.admin import PODS, condition
from tests.cluster.builders import namespace, node
from tests.cluster.waiting import eventually
from tests.kube.test_agreement import according_to_kube_scheduler
from tests.kube_devices import builders as dra
from tests.kube_devices.builders import CLAIMS, allocate, results_of
from tests.kube_devices.generate import CLASSES, Case
from tests.kube_devices.test_selectors import GPU, TRUE_OF_GPU

SEEDS = os.environ.get("DEVICE_SEEDS", "1").split()
CASES = 80
GATES = "--feature-gates=DRADeviceTaints=true"


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_same_pods_fit(seed, kube, cluster, admin, spawn, tmp_path):
    cases = {f"case{n}": Case(f"case{n}", seed) for n in range(CASES)}
    await admin.patch(
        namespace("default"), namespace("default", labels={"resource.kubernetes.io/admin-access": "true"})
    )
    await admin.create_all([*CLASSES, *(each for case in cases.values() for each in case.surroundings)])
    await asyncio.gather(*(allocate(admin, *each) for case in cases.values() for each in case.taken))
    pods = [case.pod for case in cases.values()]
    feasible = await according_to_kube_scheduler(pods, cluster, admin, spawn, tmp_path, GATES)
    assert 0.3 < sum(map(bool, feasible.values())) / CASES < 0.8

    await asyncio.gather(*map(admin.delete, pods))
    await admin.create_all(pods)
    await kube.started()

    async def agree():
        for name, stored in (await admin.list(PODS)).items():
            host, waiting = stored["spec"].get("nodeName"), condition(stored, "PodScheduled")
            agrees = host in feasible[name] if feasible[name] else waiting.get("reason") == "Unschedulable"
            assert agrees, json.dumps([name, host, waiting, sorted(feasible[name]), cases[name].surroundings])
        return True

    await eventually(agree)
    results = (each for claim in (await admin.list(CLAIMS)).values() for each in results_of(claim))
    holders = Counter((each["pool"], each["device"]) for each in results if not each.get("adminAccess"))
    assert set(holders.values()) == {1}


async def test_what_fairhorn_takes_to_hold_of_a_device_holds_for_kube_scheduler(
    cluster, admin, spawn, tmp_path
):
    attributes = {name: each for name, each in GPU["attributes"].items() if "ints" not in each}
    await admin.create_all(
        [dra.device_class(), node("a"), dra.resource_slice("a", GPU | {"attributes": attributes})]
    )
    made = [dra.claimant(f"p{n}", dra.request("gpu", each)) for n, each in enumerate(TRUE_OF_GPU)]
    await admin.create_all(claim for claim, _ in made)
    gate = "--feature-gates=DRAConsumableCapacity=true"
    feasible = await according_to_kube_scheduler(
        [pod for _, pod in made], cluster, admin, spawn, tmp_path, gate
    )
    assert [each for n, each in enumerate(TRUE_OF_GPU) if not feasible[f"p{n}"]] == []
