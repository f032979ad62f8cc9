"""The chart, installed on the real API server."""

import asyncio
import base64
import re

from tests.cluster import chart
from tests.cluster.probes import until_ready
from tests.cluster.processes import free_address

IN_RELEASE = f"namespaces/{chart.NAMESPACE}"


def secret(body):
    return {key: base64.b64decode(value).decode() for key, value in body["data"].items()}


class Release:
    """Stands in for the kubelet: runs a Deployment's command here, under its service account."""

    def __init__(self, cluster, admin, fairhorn, folder):
        self._cluster, self._admin, self._fairhorn, self._folder = cluster, admin, fairhorn, folder
        self.processes = []

    async def install(self, **values):
        await asyncio.to_thread(
            chart.helm,
            "upgrade",
            "--install",
            kubeconfig=self._cluster.kubeconfig,
            **values | {"crds": {"queues": False, **values.get("crds", {})}},
        )

    async def start(self, part, *overrides):
        """Returns the process and the address of its probes, once it is ready."""
        deployment = await self._admin.get(f"/apis/apps/v1/{IN_RELEASE}/deployments/fairhorn-{part}")
        spec = deployment["spec"]["template"]["spec"]
        home = self._folder / f"pod-{len(self.processes)}"
        home.mkdir()
        for name in (volume["secret"]["secretName"] for volume in spec["volumes"] if "secret" in volume):
            for key, text in secret(await self._admin.get(f"/api/v1/{IN_RELEASE}/secrets/{name}")).items():
                (home / key).write_text(text)
        kubeconfig = await self._admin.kubeconfig_for(
            chart.NAMESPACE, spec["serviceAccountName"], home / "config"
        )
        arguments = [
            re.sub("/etc/(fairhorn|tls)", str(home), re.sub(r"=[\d.]*:\d+$", f"={free_address()}", argument))
            for argument in spec["containers"][0]["args"]
        ]
        address = next(argument for argument in arguments if argument.startswith("--http=")).partition("=")[2]
        env = {}
        for variable in spec["containers"][0].get("env", ()):
            source = variable["valueFrom"]["secretKeyRef"]
            held = secret(await self._admin.get(f"/api/v1/{IN_RELEASE}/secrets/{source['name']}"))
            env[variable["name"]] = held[source["key"]]
        process = self._fairhorn(*arguments, "--kubeconfig", kubeconfig, *overrides, env=env)
        self.processes.append(process)
        await until_ready(process, address)
        return process, address

    def refusals(self):
        return [line for each in self.processes for line in each.output.splitlines() if "forbidden" in line]
