"""The cluster's administrator: JSON in, JSON out, and independent of the client under test."""

import asyncio
import json
import re
from pathlib import Path

import aiohttp
import yaml

from tests.cluster.controlplane import write_kubeconfig
from tests.cluster.waiting import eventually

ROOT = Path(__file__).parents[2]
KINDS = ROOT / "deploy" / "chart" / "kinds"

PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"

_CLUSTER_SCOPED = re.compile(
    r"Node|Namespace|PersistentVolume|Cluster.*|.*(Class|Configuration|Definition)|Queue"
    r"|CSIDriver|CSINode|VolumeAttachment|ResourceSlice|DeviceTaintRule|Topology|HyperNode"
)


class AdminError(AssertionError):
    """An assertion, so that `eventually` takes a 404 as "not yet"."""

    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


def collection_of(body):
    version, kind = body["apiVersion"], body["kind"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    if not _CLUSTER_SCOPED.fullmatch(kind):
        root += f"/namespaces/{body['metadata'].get('namespace', 'default')}"
    return f"{root}/{re.sub('y$', 'ie', re.sub('s$', 'se', kind.lower()))}s"


def path_of(target):
    """A path as it is, or that of an object."""
    return target if isinstance(target, str) else f"{collection_of(target)}/{target['metadata']['name']}"


def condition(body, kind):
    """An object's condition of that type, or {}."""
    return next((c for c in body.get("status", {}).get("conditions") or [] if c["type"] == kind), {})


class Admin:
    """A `target` is a path or an object. With a `token` or `headers` (pairs), acts as someone else."""

    def __init__(self, cluster, token=None, headers=()):
        self._cluster = cluster
        self._headers = [("Authorization", f"Bearer {token or cluster.token}"), *headers]

    async def __aenter__(self):
        connector = aiohttp.TCPConnector(ssl=self._cluster.tls(), limit=16)
        self._http = aiohttp.ClientSession(self._cluster.url, connector=connector, headers=self._headers)
        return self

    async def __aexit__(self, *_):
        await self._http.close()

    async def request(self, method, path, body=None, *, headers=None, **query):
        async with self._http.request(method, path, json=body, params=query, headers=headers) as response:
            if not response.ok:
                raise AdminError(response.status, await response.text())
            return await (response.json() if response.content_type == "application/json" else response.text())

    async def get(self, target):
        return await self.request("GET", path_of(target))

    async def exists(self, target):
        try:
            await self.get(target)
        except AdminError as error:
            if error.status != 404:
                raise
            return False
        return True

    async def list(self, path, **query):
        """The collection's objects, by name."""
        found = await self.request("GET", path, **query)
        kind = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return {item["metadata"]["name"]: kind | item for item in found["items"]}

    async def watch(self, path, **query):
        """The type and the object of each event, beginning with what exists. It does not end."""
        query |= {"watch": "1", "timeoutSeconds": "86400"}
        async with self._http.get(path, params=query, timeout=aiohttp.ClientTimeout()) as response:
            async for line in response.content:
                event = json.loads(line)
                yield event["type"], event["object"]
        raise RuntimeError(f"the watch of {path} ended")

    async def create(self, body, **query):
        return await self.request("POST", collection_of(body), body, fieldValidation="Strict", **query)

    async def create_all(self, bodies):
        """Concurrently, so in no particular order."""
        return await asyncio.gather(*map(self.create, bodies))

    async def patch(self, target, body, *, subresource="", strategic=False):
        headers = {"Content-Type": f"application/{'strategic-' * strategic}merge-patch+json"}
        return await self.request(
            "PATCH", f"{path_of(target)}/{subresource}".rstrip("/"), body, headers=headers
        )

    async def set_status(self, target, **status):
        """What a kubelet would do: `set_status(pod, phase="Running")`."""
        return await self.patch(target, {"status": status}, subresource="status")

    async def delete(self, target, *, grace_seconds=0):
        return await self.request("DELETE", path_of(target), {"gracePeriodSeconds": grace_seconds})

    async def events(self, name, namespace="default"):
        """The Events about the object of that name."""
        found = await self.list(f"/apis/events.k8s.io/v1/namespaces/{namespace}/events")
        return [event for event in found.values() if event["regarding"]["name"] == name]

    async def writes(self, plural):
        """How many writes to that resource the API server has counted since it started."""
        verbs = "POST|PUT|PATCH|APPLY|DELETE"
        counter = rf'^apiserver_request_total{{.*\bresource="{plural}".*verb="(?:{verbs})".*}} (.+)'
        return sum(int(float(n)) for n in re.findall(counter, await self.get("/metrics"), re.MULTILINE))

    async def token_for(self, namespace, service_account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return (await self.request("POST", path, {"spec": {}}))["status"]["token"]

    async def kubeconfig_for(self, namespace, service_account, path):
        token = await self.token_for(namespace, service_account)
        return write_kubeconfig(path, self._cluster.endpoint, {"token": token}, namespace)

    async def install_kinds(self, *names):
        """Install CRDs from the chart, by file name: `tfjobs`, `volcano-podgroups`..."""
        await asyncio.gather(*(self.install_definition(definition(name)) for name in names))

    async def install_definition(self, crd):
        if await self.exists(crd):
            return
        await self.create(crd)

        async def established():
            stored = await self.get(crd)
            assert condition(stored, "Established").get("status") == "True"
            return stored["status"]["conditions"]

        # For its first five seconds a CRD makes every creation take two.
        aged = [c | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for c in await eventually(established)]
        await self.set_status(crd, conditions=aged)
        await eventually(lambda: self.exists(_objects_of(crd)))

    async def remove_kinds(self, *names):
        for name in names:
            await self.remove_definition(definition(name))

    async def remove_definition(self, crd):
        async def gone():
            return not await self.exists(crd) and not await self.exists(_objects_of(crd))

        if await self.exists(crd):
            await self.delete(crd)
            await eventually(gone)


def definition(name):
    return yaml.safe_load((KINDS / f"{name}.yaml").read_text())


def _objects_of(crd):
    spec = crd["spec"]
    return f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
