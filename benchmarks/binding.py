"""`fairhorn kube` beside kube-scheduler: each binds the same waiting pods on a new, real API server."""

import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from fairhorn_shims.kubeapi import Informer, KubeObject, Struct, connect, resources
from tests.cluster.admin import Admin
from tests.cluster.builders import node, pod
from tests.cluster.controlplane import ControlPlane
from tests.cluster.processes import find_program
from tests.kube_devices import builders as dra

from .processes import child
from .report import print_table

_NODES, _PODS, _PODS_THAT_FIT = 500, 3000, 8


class _Spec(Struct):
    node_name: str = ""


class _Pod(KubeObject):
    spec: _Spec


class Result(NamedTuple):
    per_second: float
    cpu_each: float  # start-up included
    peak_mib: int


def _command(name: str, kubeconfig: Path) -> list[object]:
    if name == "fairhorn":
        return [sys.executable, "-m", "fairhorn_cli", "kube", "--kubeconfig", kubeconfig, "--http", "off"]
    settings = kubeconfig.with_name("scheduler.json")
    unthrottled = {"kubeconfig": str(kubeconfig), "qps": 10_000, "burst": 10_000}
    kind = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    alone = {"leaderElection": {"leaderElect": False}, "profiles": [{"schedulerName": "fairhorn"}]}
    settings.write_text(json.dumps({**kind, **alone, "clientConnection": unthrottled}))
    return [find_program(name), "--config", settings, "--secure-port=0"]


async def _fill(admin: Admin, *, with_claims: bool) -> None:
    hosts, names = [f"n{number}" for number in range(_NODES)], [f"p{number}" for number in range(_PODS)]
    requests = {"cpu": "1", "memory": "1Gi"}
    await admin.create_all(node(host, {"cpu": str(_PODS_THAT_FIT)}) for host in hosts)
    if not with_claims:
        await admin.create_all(pod(name, requests) for name in names)
        return
    await admin.create(dra.device_class(dra.DRIVER, f"{dra.ATTRIBUTES}.type == 'gpu'"))
    await admin.create_all(dra.resource_slice(host, *dra.gpus(host, _PODS_THAT_FIT)) for host in hosts)
    large = dra.request("gpu", f"{dra.CAPACITY}.memory.compareTo(quantity('40Gi')) >= 0")
    await admin.create_all(dra.claim(name, large) for name in names)
    await admin.create_all(dra.using(name, requests=requests) for name in names)


async def measure(name: str, plane: ControlPlane, *, with_claims: bool) -> Result:
    async with Admin(plane) as admin:
        await _fill(admin, with_claims=with_claims)
    times: list[float] = []
    per_node: Counter[str] = Counter()
    all_bound = asyncio.Event()

    def note(old: _Pod | None, new: _Pod | None) -> None:
        if new and not old:
            times.append(time.perf_counter())
            per_node[new.spec.node_name] += 1
            if len(times) == _PODS:
                all_bound.set()

    async with connect(plane.kubeconfig) as api:
        bound = Informer(api, resources.PODS, _Pod, note, field_selector="spec.nodeName!=")
        watching = asyncio.create_task(bound.run())
        await bound.synced.wait()
        with child(*_command(name, plane.kubeconfig)) as scheduler:
            await asyncio.wait_for(all_bound.wait(), 600)
            cpu, peak = scheduler.cpu_seconds(), scheduler.peak_mib()
        watching.cancel()
    if max(per_node.values()) > _PODS_THAT_FIT:
        raise RuntimeError(f"{name} overfilled a node")
    async with Admin(plane) as admin:
        devices = {device for each in (await dra.given(admin)).values() for device in each}
    if with_claims and len(devices) != _PODS:
        raise RuntimeError(f"{name} gave {len(devices)} different devices to {_PODS} pods")
    return Result((_PODS - 1) / (times[-1] - times[0]), cpu / _PODS, peak)


def main(*, with_claims: bool = False) -> None:
    results, programs = {}, (find_program("etcd"), find_program("kube-apiserver"))
    for name in ("kube-scheduler", "fairhorn"):
        with tempfile.TemporaryDirectory() as home, closing(ControlPlane(Path(home), *programs)) as plane:
            plane.start()
            results[name] = asyncio.run(measure(name, plane, with_claims=with_claims))
    base = results["kube-scheduler"]
    print_table(
        ["Scheduler", "Pods a second", "Ratio", "CPU ms each", "Ratio", "Peak MiB"],
        [
            [
                name,
                f"{rate:.0f}",
                f"{rate / base[0]:.2f}",
                f"{cpu * 1e3:.2f}",
                f"{cpu / base[1]:.2f}",
                str(peak),
            ]
            for name, (rate, cpu, peak) in results.items()
        ],
    )
