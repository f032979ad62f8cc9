"""Prometheus metrics, read with the client library's parser."""

from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler import Reason
from fairhorn_server.web.metrics.scrape import MOST_RESOURCE_TYPES
from fairhorn_server.web.records import tallies
from tests.server.harness import app, ask, config, node
from tests.web.harness import DYNAMIC, machine, tell


def series(metrics, name):
    return {key[1:] if len(key) != 2 else key[1]: value for key, value in metrics.items() if key[0] == name}


async def test_yunikorns_names(cluster, http):
    await tell(cluster.allocations, allocations=[ask("orphan", "unknown")])
    await cluster.add([node("n1"), node("n3"), node("n4")], [app("web"), app("nameless", user="")])
    await cluster.add([node("n3", action=si.NodeInfo.DECOMISSION)])
    metrics = await http.metrics()
    for name, expected in {
        "container_allocation_attempt_total": {"allocated": 6, "released": 2, "rejected": 1, "error": 1},
        "application_submission_total": {"new": 6, "accepted": 2, "rejected": 3},
        "application_total": dict.fromkeys(["resuming", "failing", "completing", "completed", "failed"], 0)
        | {"running": 2},
        "node": {"active": 3, "draining": 1, "failed": 1, "decommissioned": 1},
    }.items():
        assert series(metrics, f"yunikorn_scheduler_{name}") == expected
    usage = series(metrics, "yunikorn_scheduler_slots_node_usage_total")
    assert len(usage) == 10 and {label: n for label, n in usage.items() if n} == {
        "[0,10%]": 2,
        "(40%,50%]": 1,
    }
    assert {
        key[1:]: n for key, n in series(metrics, "yunikorn_queue_resource").items() if key[0] == "root.a"
    } == {
        ("slots", "guaranteed"): 2,
        ("slots", "max"): 6,
        ("memory", "max"): 2**30,
        ("slots", "allocated"): 3,
        ("slots", "pending"): 7,
        ("slots", "preempting"): 0,
        ("apps", "maxRunningApps"): 5,
    }
    assert metrics["yunikorn_queue_resource", "root", "slots", "max"] == 15
    assert (
        metrics["yunikorn_queue_app", "root.a", "running"]
        == metrics["yunikorn_queue_app", "root.teams.x/y", "new"]
        == 1
    )
    assert metrics["yunikorn_queue_app_total", "root.a", "rejected"] == 2
    assert metrics["yunikorn_event_total_created",] == len(await http.events())
    bounds = [float(le) for le in series(metrics, "yunikorn_scheduler_scheduling_cycle_milliseconds_bucket")]
    assert bounds == [0.0001, 0.001, 0.01, 0.1, 1, 10, 100, 1000, float("inf")]
    assert metrics["yunikorn_scheduler_scheduling_latency_milliseconds_count",] > 0
    assert ("process_cpu_seconds_total",) in metrics or ("python_gc_collections_total", "0") in metrics
    text = await (await http.fetch("/metrics")).text()
    assert "# TYPE yunikorn_root_a_queue_container counter\n" in text
    assert 'yunikorn_root_a_queue_container{state="released"} 1\n' in text


async def test_waiting(rm, http):
    await rm.start(slots=3, text=config("a", {"name": "b", "resources": {"max": {"slots": 1}}}))
    await rm.add(apps=[app("small", "root.b")])
    old = {"creationTime": "1700000000"}
    await tell(
        rm.allocations,
        allocations=[
            ask("recovered", nodeID="n1"),
            ask("old", allocationTags=old),
            ask("huge", slots=9, allocationTags=old),
            *(ask(key, "small", 2) for key in "xy"),
        ],
    )
    metrics = await http.metrics()
    reasons = series(metrics, "fairhorn_waiting_asks")
    assert len(reasons) == len(Reason) and {reason: n for reason, n in reasons.items() if n} == {
        "nodes": 1,
        "queue_limit": 2,
    }
    assert metrics["fairhorn_wait_seconds_count", "root.a"] == 1
    assert metrics["fairhorn_wait_seconds_bucket", "86400", "root.a"] == 0
    longest = series(metrics, "fairhorn_longest_wait_seconds")
    assert longest["root"] == longest["root.a"] > 86400 > longest["root.b"]


async def test_gauges_follow_a_new_registration_and_counters_stay(cluster, http):
    await cluster.register()
    metrics = await http.metrics()
    assert (
        metrics["yunikorn_scheduler_application_total", "running"]
        == metrics["yunikorn_scheduler_node", "active"]
        == 0
    )
    assert metrics["yunikorn_scheduler_container_allocation_attempt_total", "allocated"] == 6
    assert {key[0] for key in series(metrics, "yunikorn_queue_resource")} == {"root", "root.a"}


async def test_queue_labels_are_bounded(rm, http, monkeypatch):
    monkeypatch.setattr(tallies, "MOST_QUEUES", 5)
    await rm.register(DYNAMIC)
    await rm.add([node("n1", 100)])
    for wave in "xy":
        names = [f"{wave}{number}" for number in range(10)]
        await rm.add(apps=[app(name, f"root.{name}") for name in names])
        await tell(rm.allocations, allocations=[ask("k", name) for name in names])
        apps = series(await http.metrics(), "yunikorn_queue_app")
        running = {queue: n for (queue, state), n in apps.items() if state == "running"}
        assert running == {f"root.{name}": 1 for name in names[:3]} | {"other": 7}
        await tell(rm.apps, remove=[si.RemoveApplicationRequest(applicationID=name) for name in names])
    assert len(series(await http.metrics(), "fairhorn_wait_seconds_count")) == 4


async def test_names_stay_text_and_resource_types_are_bounded(rm, http):
    hostile = '!"} 1\nforged_metric{a="\\'
    await rm.register(config("a-b", "a_b"))
    capacity = {hostile: 1, "a.b": 1, "a/b": 1, "slots": 2} | {f"type{number}": 1 for number in range(100)}
    await rm.add([machine("n1", capacity)], [app(name, f"root.{name}") for name in ("a-b", "a_b")])
    await tell(rm.allocations, allocations=[ask("k", "a-b"), ask("k", "a_b")])
    metrics = await http.metrics()
    types = {resource for _, resource, _ in series(metrics, "yunikorn_queue_resource")} - {"apps"}
    assert hostile in types and len(types) <= MOST_RESOURCE_TYPES
    assert not series(metrics, "forged_metric")
    assert metrics["yunikorn_scheduler_a_b_node_usage_total", "[0,10%]"] == 2
    assert metrics["yunikorn_root_a_b_queue_container_total", "allocated"] == 2  # the parser adds _total
