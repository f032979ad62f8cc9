"""Fairhorn beside the real kube-scheduler and controllers, while nodes, daemons and leaders come and go.

`SOAK_ROUNDS=20 SOAK_SEED=7 pytest tests/soak -s` is a long run. Each round has one event of every kind.
"""

import os
import random

import pytest

from tests.cluster.admin import condition
from tests.cluster.builders import config_map
from tests.cluster.processes import find_program
from tests.cluster.waiting import eventually
from tests.kube.bench import Bench, queues
from tests.soak.machines import Machines, takes_room
from tests.soak.upheaval import JOBS, Upheaval

ROUNDS, SEED = int(os.environ.get("SOAK_ROUNDS", "1")), int(os.environ.get("SOAK_SEED", "1"))
QUOTA_CORES = 9
QUEUES = queues(
    {"name": "owed", "resources": {"guaranteed": {"vcore": 4}}, "properties": {"preemption.delay": "2s"}},
    {"name": "capped", "resources": {"max": {"vcore": QUOTA_CORES}}},
)
# The Job controller waits 10 s to replace a lost pod, and twice as long each time that it is lost again.
LONGEST_WIND_DOWN_SECONDS = 180 if ROUNDS == 1 else 900
BACKLOG = 12


@pytest.mark.timeout(300 + 60 * ROUNDS + LONGEST_WIND_DOWN_SECONDS)
async def test_no_node_is_ever_overfilled_and_every_job_ends(
    cluster, admin, fairhorn, spawn, tmp_path, background
):
    common = (f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0", "--leader-elect=false")
    spawn(find_program("kube-scheduler"), *common)
    controllers = (
        "--controllers=job,daemonset,garbagecollector",
        "--kube-api-qps=200",
        "--kube-api-burst=200",
    )
    spawn(find_program("kube-controller-manager"), *common, *controllers)
    await admin.install_kinds("plugins-podgroups", "volcano-podgroups")
    await admin.create(config_map("yunikorn-configs", {"queues.yaml": QUEUES}))
    machines = Machines(admin, {"root.capped": 1000 * QUOTA_CORES})
    background(machines.run())
    upheaval = Upheaval(Bench(cluster, admin, fairhorn, tmp_path), machines, random.Random(SEED))
    await upheaval.begin()
    await eventually(lambda: machines.seen["bound by default-scheduler"])

    def waiting():
        pending = [pod for pod in machines.pods.values() if "nodeName" not in pod["spec"]]
        return {pod["metadata"]["name"]: condition(pod, "PodScheduled").get("message") for pod in pending}

    for _ in range(6):
        await upheaval.submit_job()
    await eventually(lambda: machines.seen["bound by fairhorn"])
    for _ in range(ROUNDS):
        for event in upheaval.round_of_events():
            for _ in range(2 if len(waiting()) < BACKLOG else 0):
                await upheaval.submit_job()
            await event()
            assert not machines.faults, event.__name__

    async def all_is_done():
        jobs = await admin.list(JOBS)
        assert not [name for name, job in jobs.items() if not condition(job, "Complete")], waiting()
        running = [pod for pod in machines.pods.values() if takes_room(pod)]
        assert len(running) == len(upheaval.daemon_sets) * len(machines.allocatable), waiting()
        return True

    await eventually(all_is_done, timeout=LONGEST_WIND_DOWN_SECONDS)
    print(f"seed {SEED}: {len(upheaval.jobs)} jobs, pods {dict(machines.seen)}")
    assert not machines.faults
    assert [(shim.exit_code, "Traceback" in shim.output) for shim in upheaval.shims] == [(None, False)] * 2
