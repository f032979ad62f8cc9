"""What happens to a cluster during the soak. A seed fixes the events; their timing is the machine's."""

import asyncio
import itertools
import json
import signal

from tests.cluster.admin import path_of
from tests.cluster.builders import container, daemon_set, manifest, node
from tests.cluster.waiting import eventually
from tests.kube.bench import YK
from tests.kube_gangs.workloads import plugins_group, task_group, volcano_group
from tests.soak.machines import RUNS_FOR, millicores_of, unless_gone

JOBS = "/apis/batch/v1/namespaces/default/jobs"
_LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/fairhorn"
_NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_CORES = 4
_FEWEST_NODES, _MOST_NODES, _MOST_DAEMON_SETS = 3, 6, 3


class Upheaval:
    def __init__(self, kube, machines, random):
        self.jobs, self.daemon_sets, self.shims = [], [], []
        self._kube, self._admin, self._machines, self._random = kube, kube.admin, machines, random
        self._nodes = []  # those that are in service
        self._numbers = itertools.count()

    async def begin(self):
        for _ in range(_FEWEST_NODES + 1):
            await self.add_node()
        await self.change_daemon_sets()
        for _ in range(2):
            self._start_shim()

    def round_of_events(self):
        events = [self.add_node, self.remove_node, self.drain, self.change_daemon_sets, self.replace_daemon]
        events += [self.pause_leader_briefly, self.pause_leader_past_its_lease, self.kill_leader]
        return self._random.sample(events, len(events))

    # Work.

    async def submit_job(self):
        name, choose = self._name("job"), self._random.choice
        cpu, size = choose([("500m", 8), ("500m", 4), ("1", 4), ("1", 2), ("2", 2)])
        labels = {"applicationId": name, "queue": choose(["root.owed", "root.capped"])}
        annotations = {RUNS_FOR: choose(["0.3", "1", "2"])}
        total = {"minResources": {"cpu": f"{size * millicores_of(cpu)}m"}}
        # As a training operator writes a group, and as the Spark operator does.
        minimum = choose([{"minMember": size}, {"minMember": size, **total}, {"minMember": 1, **total}])
        match choose([None, None, None, "scheduler-plugins", "Volcano", "task groups"]):
            case "scheduler-plugins":
                labels["scheduling.x-k8s.io/pod-group"] = name
                await self._admin.create(plugins_group(name, size) | {"spec": minimum})
            case "Volcano":
                annotations["scheduling.k8s.io/group-name"] = name
                await self._admin.create(volcano_group(name, size, queue=labels["queue"], **minimum))
            case "task groups":
                annotations[YK + "task-group-name"] = "workers"
                annotations[YK + "task-groups"] = json.dumps([task_group("workers", size, cpu)])
        template = {
            "metadata": {"labels": labels, "annotations": annotations},
            "spec": {
                "schedulerName": "fairhorn",
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": choose([0, 30, 30]),
                "containers": [container(requests={"cpu": cpu})],
            },
        }
        # Counted by index, or the pause before a lost pod is replaced would double with each of its siblings.
        spec = {"completionMode": "Indexed", "backoffLimitPerIndex": 100, "template": template}
        spec |= {"completions": size, "parallelism": size}
        self.jobs.append(await self._admin.create(manifest("batch/v1", "Job", name, spec=spec)))

    async def change_daemon_sets(self):
        """Every other one is critical, so kube-scheduler preempts for it."""
        if len(self.daemon_sets) == _MOST_DAEMON_SETS:
            await self._admin.delete(self.daemon_sets.pop(0))
        critical = len(self.daemon_sets) == 1 or (self.daemon_sets and self._random.random() < 0.5)
        spec = {"priorityClassName": "system-node-critical"} if critical else {}
        body = daemon_set(self._name("daemon"), {"cpu": self._random.choice(["200m", "600m"])}, **spec)
        self.daemon_sets.append(await self._admin.create(body))

    async def replace_daemon(self):
        for pod in self._machines.pods_on(self._random.choice(self._nodes)):
            if "daemon" in pod["metadata"]["labels"]:
                with unless_gone():
                    await self._admin.delete(pod, grace_seconds=30)

    # Nodes.

    async def add_node(self):
        if len(self._nodes) < _MOST_NODES:
            name, starts_ready = self._name("node"), self._random.random() < 0.3
            self._machines.allocatable[name] = 1000 * _CORES
            await self._admin.create(
                node(name, {"cpu": str(_CORES)}, taints=[] if starts_ready else [_NOT_READY])
            )
            await self._admin.patch(node(name), {"spec": {"taints": None}})
            self._nodes.append(name)

    async def remove_node(self):
        if len(self._nodes) > _FEWEST_NODES:
            name = self._nodes.pop(self._random.randrange(len(self._nodes)))
            self._machines.lose(name)
            await self._admin.delete(node(name))

    async def drain(self):
        name = self._random.choice(self._nodes)
        await self._admin.patch(node(name), {"spec": {"unschedulable": True}})
        evicted = [pod for pod in self._machines.pods_on(name) if "daemon" not in pod["metadata"]["labels"]]
        for pod in evicted:
            eviction = manifest("policy/v1", "Eviction", pod["metadata"]["name"])
            with unless_gone():
                await self._admin.request("POST", f"{path_of(pod)}/eviction", eviction)
        await eventually(lambda: not any(pod["metadata"]["name"] in self._machines.pods for pod in evicted))
        await self._admin.patch(node(name), {"spec": {"unschedulable": False}})

    # Leaders. Each is struck just as it binds a pod, if it does so soon.

    async def pause_leader_briefly(self):
        leader = await self._busy_leader()
        leader.signal(signal.SIGSTOP)
        await self.add_node()
        await self.replace_daemon()
        await asyncio.sleep(1.2)
        leader.signal(signal.SIGCONT)

    async def pause_leader_past_its_lease(self):
        leader = await self._busy_leader()
        leader.signal(signal.SIGSTOP)
        await self.submit_job()
        await eventually(lambda: self._leader(other_than=leader))
        await self._next_bind()
        leader.signal(signal.SIGCONT)

    async def kill_leader(self):
        leader = await self._busy_leader()
        leader.kill()
        self.shims.remove(leader)
        self._start_shim()

    def _start_shim(self):
        self.shims.append(self._kube.start("--leader-elect", "--lease-seconds", "3"))

    async def _busy_leader(self):
        await eventually(self._leader)
        await self._next_bind()
        return await eventually(self._leader)

    async def _leader(self, other_than=None):
        holder = (await self._admin.get(_LEASE))["spec"].get("holderIdentity")
        return next((s for s in self.shims if holder and holder in s.output and s is not other_than), None)

    async def _next_bind(self):
        seen = self._machines.seen
        before, deadline = seen["bound by fairhorn"], asyncio.get_running_loop().time() + 1.5
        while seen["bound by fairhorn"] == before and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.002)

    def _name(self, kind):
        return f"{kind}-{next(self._numbers)}"
