"""A real Prometheus, set up from the chart's objects as the Prometheus Operator would set it up."""

import json

import aiohttp

from tests.cluster.processes import find_program, free_address


class Prometheus:
    def __init__(self, spawn, folder, objects, replicas):
        """`replicas` are the addresses of the scheduler's pods."""
        monitor = objects["ServiceMonitor/fairhorn-scheduler"]["spec"]
        (endpoint,) = monitor["endpoints"]
        (service,) = [
            each["metadata"]
            for each in objects.values()
            if each["kind"] == "Service"
            and monitor["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()
            and endpoint["port"] in [port["name"] for port in each["spec"]["ports"]]
        ]
        targets = {"targets": replicas, "labels": {"namespace": service["namespace"]}}
        job = {"job_name": service["name"], "metrics_path": endpoint["path"], "static_configs": [targets]}
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [job],
        }
        (folder / "prometheus.yaml").write_text(json.dumps(settings))
        (folder / "rules.yaml").write_text(json.dumps(objects["PrometheusRule/fairhorn-scheduler"]["spec"]))
        self._address = free_address()
        self._process = spawn(
            find_program("prometheus"),
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'series'}",
            f"--web.listen-address={self._address}",
        )

    async def get(self, path, **query):
        """Fails an assertion while it is starting, and raises if it refuses the query."""
        if self._process.exit_code is not None:
            raise RuntimeError(self._process.output[-2000:])
        try:
            async with aiohttp.request("GET", f"http://{self._address}/api/v1/{path}", params=query) as reply:
                assert reply.status != 503
                answer = await reply.json()
        except aiohttp.ClientConnectionError as error:
            raise AssertionError(error) from None
        if answer["status"] != "success":
            raise RuntimeError(f"{query}: {answer}")
        return answer["data"]

    async def values(self, query):
        return [float(each["value"][1]) for each in (await self.get("query", query=query))["result"]]

    async def alerts(self):
        """The summary of each alert whose condition holds, however briefly so far."""
        alerts = (await self.get("alerts"))["alerts"]
        return sorted((each["labels"]["alertname"], each["annotations"]["summary"]) for each in alerts)
