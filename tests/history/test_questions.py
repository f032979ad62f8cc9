"""The commands, the RPCs and the page, on a real server."""

import csv
import io
import json

import pytest
from grpc import StatusCode
from playwright.async_api import expect

from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import history_pb2 as wire
from fairhorn_proto.history_pb2_grpc import HistoryStub
from fairhorn_server.rpc import history as history_rpc
from tests.history.clocked import MIDNIGHT
from tests.history.cluster import GPU, HOUR, Cluster
from tests.server.harness import app, config, refused
from tests.web.browser import browser, visit  # noqa: F401

EVER = ("--since", "2025-01-01")
WORKER = {GPU: 4, "vcore": 2000, "memory": 2**30}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def words_of(table):
    return [line.split() for line in table.splitlines()]


@pytest.fixture
async def server(clock, serve):
    clock.set(MIDNIGHT)
    return await serve(http="127.0.0.1:0")


@pytest.fixture
async def cluster(clock, server, connect):
    return await Cluster(clock).register(connect(server.grpc_address))


@pytest.fixture
async def victim(cluster):
    """Bob fills the cluster. After an hour Ann takes one node from him, and both run for one more."""
    await cluster.submit("sweep", "root.b.x", "bob", [WORKER] * 4)
    await cluster.wait(HOUR - 10)
    await cluster.submit("train", "root.a", "ann", [WORKER])
    await cluster.wait(10)
    (key,) = cluster.evicted
    pod = "ns/" + cluster.tasks[key].tags["kubernetes.io/meta/podName"]
    await cluster.stop(key)
    await cluster.wait(HOUR)
    await cluster.stop(*cluster.keys_of("train"))
    await cluster.wait(31)
    return pod


async def test_history_and_usage(server, cluster, victim, fairhorn):
    assert words_of(await fairhorn(server, "history", *EVER))[1:] == [
        ["train", "root.a", "ann", "Completed", "2025-03-01", "02:00:00", "10s", "1h", "1.00", "4.00", "2.00"]
    ]
    assert len((await fairhorn(server, "history")).splitlines()) == 1  # the last 24 hours
    two_hours = (*EVER, "--until", "2025-03-01 02:00")
    users = rows_of(await fairhorn(server, "usage", "--by", "user", "-o", "csv", *two_hours))
    assert [
        (each["user"], each[f"hours:{GPU}"], each["hours:vcore"], each["gib_hours:memory"]) for each in users
    ] == [
        ("ann", "4.0", "2.0", "1.0"),
        ("bob", "28.0", "14.0", "7.0"),
    ]
    assert words_of(await fairhorn(server, "usage", "--by", "model", *two_hours))[1:] == [
        ["(none)", "8.00"],
        ["H100", "16.00"],
        ["T4", "8.00"],
        ["(total)", "32.00"],
    ]
    (queue,) = json.loads(await fairhorn(server, "usage", "--queue", "B", "-o", "json", *two_hours))
    assert (queue["queue"], queue["resource_seconds"][GPU]) == ("root.b.x", 28 * HOUR)


async def test_who_evicted_a_job(server, cluster, victim, fairhorn, client_of):
    why = "for ns/train-0 of train (ann, root.a), whose queue had less than its guarantee"
    (eviction,) = rows_of(await fairhorn(server, "history", "--evictions", "-o", "csv", *EVER))
    assert [eviction[name] for name in ("pod", "user", "rule", "summary")] == [
        victim,
        "bob",
        "guarantee",
        why,
    ]
    assert why in await fairhorn(server, "history", "--evictions", victim)
    line = f"  Evicted:  {victim} at 2025-03-01 01:00:00 UTC {why}"
    assert line in (await fairhorn(server, "explain", "sweep")).splitlines()

    await cluster.remove("sweep")
    await cluster.wait(7 * 24 * HOUR)
    assert (await fairhorn(server, "explain", "sweep")).splitlines() == [
        "sweep in root.b.x",
        "  It completed at 2025-03-01 02:00:31 UTC. It waited 0s and ran for 2h0m31s.",
        line,
    ]
    _, summary = (await fairhorn(server, "explain", victim)).splitlines()
    assert summary == f"  It was evicted from {eviction['node_id']} at 2025-03-01 01:00:00 UTC {why}."
    assert "It waited 10s and ran for 1h0m0s" in await fairhorn(server, "explain", "ns/train-0")
    assert "no application, ask or pod" in await fairhorn(server, "explain", "other", status=1)
    http = await client_of(server)
    assert (await http.metrics())["fairhorn_preemptions_total", "root.b.x", "guarantee"] == 1
    (train,) = await http.get("/ws/v1/partition/default/applications/completed")
    assert train["resourceHistory"]["resourceUsage"]["UNKNOWN"][GPU] == 4 * HOUR


async def test_each_rule_of_eviction(clock, server, connect):
    def queues(**most):
        properties = {
            "preemption.delay": "1s",
            "fairhorn.preemption.within": "priority",
            "quota.preemption.delay": "1s",
        }
        leaf = {"name": "a", "properties": properties, "resources": {"max": most or {GPU: 20}}}
        return config(leaf, preemption={"quotapreemptionenabled": True})

    cluster = await Cluster(clock).register(connect(server.grpc_address), queues())
    await cluster.submit("low", sizes=[{GPU: 4}] * 4)
    for name, fields in (
        ("urgent", {"priority": 5}),
        ("daemon", {"priority": 9, "tags": {"yunikorn.apache.org/requiredNode": "t1"}}),
    ):
        await cluster.submit(name, sizes=[{GPU: 4}], **fields)
        await cluster.wait(5)
        await cluster.stop(*[key for key, task in cluster.tasks.items() if task.evicted])
    await cluster.rm.call("UpdateConfiguration", config=queues(**{GPU: 12}))
    await cluster.wait(5)
    assert [(each.rule, each.for_application_id, each.for_queue) for each in await cluster.evictions()] == [
        ("priority", "urgent", "root.a"),
        ("required-node", "daemon", "root.a"),
        ("queue-maximum", "", "root.a"),
    ]


async def test_outcomes_of_work_that_never_ran(server, cluster, fairhorn):
    await cluster.submit("huge", sizes=[{GPU: 99}])
    await cluster.wait(60)
    await cluster.remove("huge")
    for _ in range(2):
        await cluster.register(cluster.rm)
        assert await cluster.rm.add(apps=[app("lost", "root.b")])
    assert [(each.id, each.outcome, each.wait_seconds) for each in await cluster.ended()] == [
        ("huge", "Removed", 60),
        ("lost", "Rejected", 0),
    ]
    assert "It waited 1m0s and never started" in await fairhorn(server, "explain", "huge")
    await cluster.register(cluster.rm)
    assert "at 2025-03-01 00:01:00 UTC: application 'lost'" in await fairhorn(server, "explain", "lost")


async def test_the_export_is_safe_in_a_spreadsheet_and_replays(server, cluster, fairhorn, tmp_path):
    names = ["=1+1", "@x;=2", "'quoted", "#7", "=1+1"]
    for name in names:
        await cluster.submit(
            name, "root.b.y", sizes=[WORKER, WORKER, {"vcore": 500}][: 3 if name == "#7" else 2]
        )
        await cluster.wait(HOUR)
        await cluster.remove(name)
    await cluster.submit("never", sizes=[{GPU: 99}])
    await cluster.remove("never")
    export = await fairhorn(server, "history", "-o", "csv", *EVER)
    assert [each["application"] for each in rows_of(export)] == [*(f"'{name}" for name in names), "never"]

    (tmp_path / "march.csv").write_text(export)
    (tmp_path / "nodes.csv").write_text("node,count,vcore,memory,gpu\nn,1,64,1Ti,4\n")
    (tmp_path / "queues.yaml").write_text(config({"name": "b", "queues": [{"name": "y"}]}))
    files = [tmp_path / "march.csv", "--nodes", tmp_path / "nodes.csv", "--config", tmp_path / "queues.yaml"]
    (run,) = json.loads(await fairhorn(None, "simulate", *files, "-o", "json"))["runs"]
    assert {job["job"]: job["submit"] / HOUR for job in run["jobs"]} == {
        "=1+1": 0, "@x;=2": 1, "'quoted": 2, "#7": 3, "#7~2": 3, "=1+1~2": 4
    }  # fmt: skip
    # Ten workers of an hour, one at a time.
    assert (run["duration"], list(run["queues"])) == (10 * HOUR, ["root.b.y"])

    (tmp_path / "march.csv").write_text(export.replace("2025-03-01 01:00:00", "45717.04167"))
    assert "submitted: '45717.04167' is not a date" in await fairhorn(None, "simulate", *files, status=1)


async def test_pages_skip_and_repeat_nothing(database, clock, serve, connect, fairhorn, monkeypatch):
    server = await serve(history=database)
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    names = [f"job{number}" for number in range(7)]
    for number, name in enumerate(names):
        await cluster.submit(name, user=f"user{number}")
    for number, name in enumerate(names):
        await cluster.wait(0.1 if number % 3 == 0 else 0)
        await cluster.remove(name)
    monkeypatch.setattr(history_rpc, "RESPONSE_BYTES", 100)
    assert [
        each["id"] for each in json.loads(await fairhorn(server, "history", "-o", "json", *EVER))
    ] == names
    usage = rows_of(await fairhorn(server, "usage", "--by", "user", "-o", "csv", *EVER))
    assert [each["user"] for each in usage] == [f"user{number}" for number in range(7)]
    request, seen = wire.ListHistoryRequest(newest_first=True), []
    while not seen or request.page_token:
        page = await cluster.history.ListEndedApplications(request)
        seen, request.page_token = [*seen, *(each.id for each in page.applications)], page.next_page_token
    assert seen == names[::-1]


async def test_a_token_reads_only_its_own_resource_managers_history(clock, serve, connect, tmp_path):
    (tmp_path / "tokens").write_text("all-secret write *\nrival-secret read rival\n")
    server = await serve(tokens=tmp_path / "tokens")
    for rm_id in ("rm", "rival"):
        cluster = await Cluster(clock).register(connect(server.grpc_address, rm_id, "all-secret"))
        await cluster.submit(f"job of {rm_id}")
        await cluster.remove(f"job of {rm_id}")
    rival = connect(server.grpc_address, token="rival-secret")

    def ask(**wanted):
        request = wire.ListHistoryRequest(filter=wanted)
        return HistoryStub(rival.channel).ListEndedApplications(request, metadata=rival.metadata)

    assert [each.id for each in (await ask()).applications] == ["job of rival"]
    await refused(ask(rm_id="rm"), StatusCode.PERMISSION_DENIED)
    await refused(ask(since=float("nan")), StatusCode.INVALID_ARGUMENT)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["history", "--since", "30"], "neither a date"),
        (["usage", "--since", "1h", "--until", "2h"], "must be before --until"),
        (["history", "--rm", "other"], "no resource manager 'other'"),
    ],
)
async def test_a_mistake_gets_its_cause(server, cluster, fairhorn, arguments, cause):
    assert cause in await fairhorn(server, *arguments, status=1 if "--rm" in arguments else 2)


async def test_with_the_history_off(clock, serve, connect, fairhorn):
    server = await serve(history="off")
    await Cluster(clock).register(connect(server.grpc_address))
    assert "--history off" in await fairhorn(server, "usage", status=1)
    assert "no application" in await fairhorn(server, "explain", "job", status=1)


async def test_the_page_plots_use_by_queue(server, victim, visit):  # noqa: F811
    page = await visit(server.http_address, timezone_id="UTC", locale="en-US")
    await expect(page.locator("#usage .legend li")).to_have_text(["root.b.x: 28.1 h", "root.a: 4 h"])
    heights = await page.locator("#usage .columns i").evaluate_all("all => all.map(i => i.style.height)")
    assert heights == ["100%", "75%", "25%", "75%"]
    await page.select_option("#usage-resource", "memory")
    await page.select_option("#usage-days", "30")
    await expect(page.locator("#usage .columns > div")).to_have_count(30)
    await expect(page.locator("#usage .legend li").last).to_have_text("root.a: 1 GiB h")


async def test_a_moved_job_is_charged_to_each_queue_for_its_time_there(serve, connect, clock):
    cluster = await Cluster(clock).register(connect((await serve()).grpc_address), config("a", "b"))
    first, *_ = await cluster.submit("job", sizes=[{GPU: 1}, {GPU: 9}])
    await cluster.wait(100)
    await cluster.stop(first)
    await cluster.rm.admin.OverrideApplication(admin.OverrideRequest(id="job", queue="b"))
    await cluster.resize(*cluster.keys_of("job"), {GPU: 2})
    await cluster.wait(200)
    await cluster.remove("job")
    used = {queue: seconds for (_, queue, _, _), seconds in (await cluster.stored()).items()}
    assert used == pytest.approx({"root.a": 100, "root.b": 400}, abs=2)
    assert [each.queue for each in await cluster.ended()] == ["root.b"]
