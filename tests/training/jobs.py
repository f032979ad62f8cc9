"""Jobs to create, and a view of what the controller makes of them."""

from tests.cluster import builders
from tests.cluster.admin import PODS, condition
from tests.cluster.waiting import eventually

SERVICES = "/api/v1/namespaces/default/services"
PLUGINS_GROUPS = "/apis/scheduling.x-k8s.io/v1alpha1/namespaces/default/podgroups"
VOLCANO_GROUPS = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups"
KINDS = ("tfjobs", "pytorchjobs", "plugins-podgroups", "volcano-podgroups")


def replicas(count=1, restart=None, *, main=None, **pod_spec):
    """The container is named by the job's builder; `main` adds to it."""
    container = {"image": "unused", "resources": {"requests": {"cpu": "1"}}, **(main or {})}
    policy = {"restartPolicy": restart} if restart else {}
    return {"replicas": count, "template": {"spec": {"containers": [container], **pod_spec}}, **policy}


def tfjob(name="job", run=None, options=None, **types):
    return _job("TFJob", "tfReplicaSpecs", "tensorflow", name, run, options, types)


def pytorchjob(name="job", run=None, options=None, **types):
    return _job("PyTorchJob", "pytorchReplicaSpecs", "pytorch", name, run, options, types)


def _job(kind, field, container, name, run, options, types):
    types = {type: replicas(each) if isinstance(each, int) else each for type, each in types.items()}
    for each in types.values():
        each["template"]["spec"]["containers"][0].setdefault("name", container)
    spec = {field: types, "runPolicy": run or {}, **(options or {})}
    return builders.manifest("kubeflow.org/v1", kind, name, spec=spec)


def environment(pod, container=0):
    return {each["name"]: each.get("value") for each in pod["spec"]["containers"][container].get("env", [])}


class Watched:
    """A created job. Pods are named without the job's prefix, and this object plays their kubelet."""

    def __init__(self, admin, body):
        self.admin, self.body, self.name = admin, body, body["metadata"]["name"]

    async def owned(self, path):
        found = await self.admin.list(path, labelSelector=f"training.kubeflow.org/job-name={self.name}")
        return {name.removeprefix(f"{self.name}-"): body for name, body in found.items()}

    async def has(self, *names, path=PODS):
        """Wait until exactly these exist, and return them."""

        async def listed():
            found = await self.owned(path)
            assert sorted(found) == sorted(names)
            return [found]

        return (await eventually(listed))[0]

    async def replaced(self, pod):
        async def successor():
            return (await self.admin.get(pod))["metadata"]["uid"] != pod["metadata"]["uid"]

        await eventually(successor)
        return await self.admin.get(pod)

    async def reaches(self, state, **counts):
        """Wait for a true condition and, for each type given, those counts. Returns the job."""

        async def there():
            job = await self.admin.get(self.body)
            assert condition(job, state).get("status") == "True", job.get("status")
            for type, wanted in counts.items():
                stored = job["status"].get("replicaStatuses", {}).get(type, {})
                assert {key: value for key, value in stored.items() if value} == wanted
            return job

        return await eventually(there)

    async def warning(self, reason):
        async def recorded():
            events = await self.admin.events(self.name)
            return [event for event in events if (event["type"], event["reason"]) == ("Warning", reason)]

        return (await eventually(recorded))[0]["note"]

    async def edit(self, **spec):
        await self.admin.patch(self.body, {"spec": spec})

    async def run(self, *names, restarts=0):
        for name in names:
            await self._report(name, "Running", {"running": {}}, restarts)

    async def exit(self, name, code=0):
        await self._report(name, "Failed" if code else "Succeeded", {"terminated": {"exitCode": code}}, 0)

    async def bind(self, *names):
        """Only a bound pod lingers as Terminating."""
        for name in names:
            binding = {"metadata": {"name": f"{self.name}-{name}"}, "target": {"name": "node"}}
            await self.admin.request("POST", f"{PODS}/{self.name}-{name}/binding", binding)

    async def evict(self, name):
        """As a drain does: the API server marks the pod, and deletes it with its grace period."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": f"{self.name}-{name}"},
        }
        await self.admin.request("POST", f"{PODS}/{self.name}-{name}/eviction", eviction)

    async def _report(self, name, phase, state, restarts):
        main = "tensorflow" if self.body["kind"] == "TFJob" else "pytorch"
        container = {"name": main, "state": state, "restartCount": restarts, "image": "unused"}
        await self.admin.set_status(f"{PODS}/{self.name}-{name}", phase=phase, containerStatuses=[container])
