"""Gangs as their operators write them."""

import json

from tests.cluster.admin import PODS
from tests.cluster.builders import config_map, manifest, pod
from tests.cluster.waiting import eventually
from tests.kube.bench import YK, Bench, queues

PLACEHOLDER = "internal.yunikorn.apache.org/placeholder"
ONE_CPU = {"cpu": "1"}


def configuration(*leaves, **settings):
    return config_map("yunikorn-configs", {"queues.yaml": queues(*leaves), **settings})


def leaf(name, cpus=None, **fields):
    return {"name": name, **({"resources": {"max": {"vcore": str(cpus)}}} if cpus else {}), **fields}


def task_group(name, members, cpu="1", **fields):
    return {"name": name, "minMember": members, "minResource": {"cpu": cpu}, **fields}


def member(app, name, group, *, groups=None, parameters="", queue="batch", cpu="1", **spec):
    annotations = {YK + "task-group-name": group, YK + "schedulingPolicyParameters": parameters}
    if groups is not None:
        annotations[YK + "task-groups"] = groups if isinstance(groups, str) else json.dumps(groups)
    labels = {"spark-app-selector": app, "queue": queue}
    return pod(f"{app}-{name}", {"cpu": cpu}, labels=labels, annotations=annotations, **spec)


def driver(app, executors, **fields):
    groups = [task_group("spark-driver", 1), task_group("spark-executor", executors)]
    return member(app, "driver", "spark-driver", groups=groups, **fields)


def executors(app, count, **fields):
    return [member(app, f"exec-{number}", "spark-executor", **fields) for number in range(count)]


def plugins_group(name, members, **metadata):
    return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, spec={"minMember": members}, **metadata)


def plugins_pod(group, name, cpu="1", **spec):
    return pod(f"{group}-{name}", {"cpu": cpu}, labels={"scheduling.x-k8s.io/pod-group": group}, **spec)


def volcano_group(name, members, **spec):
    return manifest("scheduling.volcano.sh/v1beta1", "PodGroup", name, spec={"minMember": members, **spec})


def volcano_pod(group, name, cpu="1", role="worker", **spec):
    annotations = {"scheduling.k8s.io/group-name": group, "volcano.sh/task-spec": role}
    return pod(f"{group}-{name}", {"cpu": cpu}, annotations=annotations, **spec)


def owned_by(body, kind, name, uid=""):
    uid = uid or f"{kind.lower()}-{name}"
    owner = {"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": uid}
    return body | {"metadata": body["metadata"] | {"ownerReferences": [owner | {"controller": True}]}}


class GangBench(Bench):
    async def start_with(self, *leaves, flags=(), settings=None, **options):
        await self.admin.create(configuration(*leaves, **(settings or {})))
        return await self.restart(*flags, **options)

    async def restart(self, *flags, **options):
        return await self.started("--config-namespace", "default", *flags, **options)

    async def all_bound(self, bodies):
        return [await self.bound(body) for body in bodies]

    async def none_bound(self, bodies):
        return not any([await self.node_of(body) for body in bodies])

    async def finish(self, *bodies, phase="Succeeded"):
        for body in bodies:
            await self.admin.set_status(body, phase=phase)

    async def placeholders(self):
        pods = (await self.admin.list(PODS)).values()
        return [each for each in pods if PLACEHOLDER in each["metadata"].get("annotations", {})]

    async def has_placeholders(self, count):
        async def counted():
            found = await self.placeholders()
            assert len(found) == count
            return [found]

        return (await eventually(counted))[0]

    async def status(self, body, **expected):
        """Wait until an object's status has these fields."""

        async def reached():
            status = (await self.admin.get(body)).get("status", {})
            assert {name: status.get(name) for name in expected} == expected
            return status

        return await eventually(reached)
