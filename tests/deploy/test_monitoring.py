"""The chart's alerts and dashboard on a real Prometheus, and what keeps Fairhorn itself running."""

import json
import re

import aiohttp

from tests.cluster import chart
from tests.cluster.builders import node, pod
from tests.cluster.waiting import eventually
from tests.deploy.prometheus import Prometheus
from tests.deploy.release import IN_RELEASE
from tests.kube.bench import job, queues
from tests.recipes.page import blocks

MONITORING = {"serviceMonitor": True, "alerts": True, "dashboard": True, "longWaitSeconds": 1}
ML = {"name": "ml", "resources": {"guaranteed": {"vcore": "1"}, "max": {"vcore": "8"}}}
CHOSEN = {"$job": "fairhorn-scheduler", "$resource": "vcore", "$__rate_interval": "1m"}


async def test_each_alert_follows_its_cause_and_each_panel_has_figures(release, admin, spawn, tmp_path):
    await release.install(queues=queues({"name": "teams", "queues": [ML]}))
    await admin.create(node("a", {"cpu": "4"}))
    (leader, first), (standby, second) = await release.start("scheduler"), await release.start("scheduler")
    objects = chart.render(monitoring=MONITORING)
    prometheus = Prometheus(spawn, tmp_path, objects, [first, second])

    async def alerts_are(*names):
        async def current():
            alerts = await prometheus.alerts()
            assert [name.removeprefix("Fairhorn") for name, _ in alerts] == list(names)
            return [summary for _, summary in alerts] or True

        return await eventually(current)

    async def both_scraped():
        return sorted(await prometheus.values("fairhorn_leader")) == [0, 1]

    await eventually(both_scraped)
    await alerts_are()

    waiting = [job("large", "root.teams.ml", "4"), job("small", "root.teams.ml", "1")]
    in_ml = {"queue": "root.teams.ml"}
    await admin.create(pod("runs", {"cpu": "1", "memory": "1Gi"}, labels=in_ml, restartPolicy="Never"))
    await admin.create(waiting[0])
    await eventually(lambda: prometheus.values("fairhorn_idle_on_reserved_nodes > 0"))
    await alerts_are("LongWait")  # what is idle keeps nobody waiting yet
    await admin.create(waiting[1])
    long_wait, idle = await alerts_are("LongWait", "RoomHeldIdle")
    assert re.search(r"root\.teams\.ml has waited [\d.]+s", long_wait)
    assert idle.startswith("75% of the cluster's vcore is idle")

    dashboard = json.loads(objects["ConfigMap/fairhorn-scheduler-dashboard"]["data"]["fairhorn.json"])
    chosen = dict(CHOSEN)

    def filled_in(query):
        return re.sub(r"\$\w+", lambda variable: chosen[variable[0]], query)

    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        offered = await prometheus.get(f"label/{label}/values", **{"match[]": filled_in(series)})
        choice = chosen.setdefault(f"${variable['name']}", variable.get("allValue"))
        assert any(re.fullmatch(choice, each) for each in offered)
    figures = {}
    for panel in dashboard["panels"]:
        assert set(panel["gridPos"]) == set("xywh")
        for target in panel["targets"]:
            values = await prometheus.values(filled_in(target["expr"]))
            assert values, panel["title"]
            figures[panel["title"].removesuffix(", $resource")] = values
    expected = {
        "Leaders": [1],
        "Configuration": [0],
        "$resource allocated": [0.25],
        "Waiting asks": [2],
        "Use of each queue's maximum": [0.125],
        "Use of each queue's guarantee": [1],
        "Each queue's share of the cluster": [0.25, 0.25],
        "Idle on reserved nodes": [0.75],
    }
    assert {title: figures[title] for title in expected} == expected

    (repairs,) = blocks("YuniKorn's Grafana dashboard", "promql")
    for query in repairs.splitlines():
        assert await prometheus.values(query.replace("$Queue", "root.teams.ml")), query

    for body in waiting:
        await admin.delete(body)
    await admin.patch(f"/api/v1/{IN_RELEASE}/configmaps/yunikorn-configs", {"data": {"queues.yaml": "a: b"}})
    await alerts_are("ConfigurationRefused")
    standby.kill()
    leader.kill()
    await alerts_are("HasNoLeader")


def test_monitoring_is_optional_and_takes_the_labels_that_prometheus_selects_by():
    assert "monitoring.coreos.com" not in str(chart.render())
    objects = chart.render(monitoring=MONITORING | {"labels": {"release": "stack"}})
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert objects[f"{kind}/fairhorn-scheduler"]["metadata"]["labels"]["release"] == "stack"


async def test_the_lease_does_not_queue_with_binds_and_fairhorns_pods_outrank_workloads(
    release, cluster, admin
):
    await release.install()
    headers = {"Authorization": f"Bearer {await admin.token_for(chart.NAMESPACE, 'fairhorn-scheduler')}"}
    levels = await admin.list("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")
    names = {each["metadata"]["uid"]: name for name, each in levels.items()}

    async def level_of(path):
        async with (
            aiohttp.ClientSession(cluster.url, headers=headers) as http,
            http.get(path, ssl=cluster.tls()) as reply,
        ):
            return names[reply.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    async def apart():
        return (
            await level_of(f"/apis/coordination.k8s.io/v1/{IN_RELEASE}/leases/fairhorn") == "leader-election"
        )

    await eventually(apart)
    assert await level_of("/api/v1/pods") == "workload-low"

    deployment = await admin.get(f"/apis/apps/v1/{IN_RELEASE}/deployments/fairhorn-scheduler")
    own = pod("own", namespace=chart.NAMESPACE) | {"spec": deployment["spec"]["template"]["spec"]}
    admitted = await eventually(lambda: admin.create(own, dryRun="All"))
    assert admitted["spec"]["priority"] == 10**9

    for values, expected in [({"priorityClassName": "ours"}, "ours"), ({"createPriorityClass": False}, None)]:
        objects = chart.render(**values)
        assert "PriorityClass/fairhorn-critical" not in objects
        spec = objects["Deployment/fairhorn-scheduler"]["spec"]["template"]["spec"]
        assert spec.get("priorityClassName") == expected
