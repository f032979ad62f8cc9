"""What the machines of a cluster do: run and stop pods as kubelets, and notice one that is overfilled."""

import asyncio
import contextlib
from collections import Counter

from tests.cluster.admin import PODS, AdminError, path_of

RUNS_FOR = "soak/seconds"
_STOP_SECONDS = 0.3


def millicores_of(cpu):
    return int(cpu.removesuffix("m")) if cpu.endswith("m") else 1000 * int(cpu)


def millicores(pod):
    return sum(millicores_of(each["resources"]["requests"]["cpu"]) for each in pod["spec"]["containers"])


def takes_room(pod):
    return "nodeName" in pod["spec"] and pod["status"]["phase"] in ("Pending", "Running")


class Machines:
    """Sees every version of every pod in the order of etcd, so no overfilling is too brief to be noticed."""

    def __init__(self, admin, quotas):
        self.allocatable = {}
        """Millicores, for each node that exists."""
        self.pods = {}
        self.faults = []
        self.seen = Counter()
        self._admin, self._quotas = admin, quotas
        self._begun = set()

    async def run(self):
        async with asyncio.TaskGroup() as self._tasks:
            async for kind, pod in self._admin.watch(PODS):
                name = pod["metadata"]["name"]
                before = self.pods.pop(name, None)
                if kind == "DELETED":
                    continue
                self.pods[name] = pod
                if pod["status"].get("nominatedNodeName"):
                    self._once(f"nominated by {pod['spec']['schedulerName']}", pod)
                if "nodeName" in pod["spec"]:
                    if not (before and "nodeName" in before["spec"]):
                        self._audit(pod)
                    self._tend(pod)

    def pods_on(self, node):
        return [pod for pod in self.pods.values() if pod["spec"].get("nodeName") == node]

    def lose(self, node):
        del self.allocatable[node]
        for pod in self.pods_on(node):
            self._tend(pod)

    def _audit(self, pod):
        node, queue = pod["spec"]["nodeName"], pod["metadata"]["labels"].get("queue")
        self.seen[f"bound by {pod['spec']['schedulerName']}"] += 1
        if node not in self.allocatable:
            return
        live = [each for each in self.pods.values() if takes_room(each)]
        live = [each for each in live if each["spec"]["nodeName"] in self.allocatable]
        for what, most, members in (
            (node, self.allocatable[node], [each for each in live if each["spec"]["nodeName"] == node]),
            (
                queue,
                self._quotas.get(queue),
                [e for e in live if e["metadata"]["labels"].get("queue") == queue],
            ),
        ):
            sizes = {each["metadata"]["name"]: millicores(each) for each in members}
            if most and sum(sizes.values()) > most:
                self.faults.append(f"{pod['metadata']['name']} took {what} over its {most}m: {sizes}")

    def _tend(self, pod):
        if "deletionTimestamp" in pod["metadata"] or pod["spec"]["nodeName"] not in self.allocatable:
            if self._once("stopped", pod):
                self._tasks.create_task(self._stop(pod))
        elif self._once("started", pod):
            self._tasks.create_task(self._start(pod))

    def _once(self, what, pod):
        is_new = (what, pod["metadata"]["uid"]) not in self._begun
        self._begun.add((what, pod["metadata"]["uid"]))
        self.seen[what] += is_new
        return is_new

    async def _start(self, pod):
        await self._enter(pod, "Running")
        if seconds := pod["metadata"].get("annotations", {}).get(RUNS_FOR):
            await asyncio.sleep(float(seconds))
            if ("stopped", pod["metadata"]["uid"]) not in self._begun:
                await self._enter(pod, "Succeeded")

    async def _stop(self, pod):
        await asyncio.sleep(_STOP_SECONDS)
        await self._enter(pod, "Failed")
        with unless_gone():
            await self._admin.delete(pod)

    async def _enter(self, pod, phase):
        latest = self.pods.get(pod["metadata"]["name"])
        if latest and takes_room(latest):
            with unless_gone():
                await self._admin.set_status(path_of(pod), phase=phase)


@contextlib.contextmanager
def unless_gone():
    try:
        yield
    except AdminError as error:
        if error.status != 404:
            raise
