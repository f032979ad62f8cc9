"""What people come to the page to do, in Chromium."""

import asyncio
import re

import pytest
from aiohttp import web
from playwright.async_api import expect
from typer.testing import CliRunner

from fairhorn_cli.main import app as command
from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import si_pb2 as si
from fairhorn_server import Settings, running
from tests.server.harness import app, ask, config, node, resource
from tests.web.browser import APPLICATIONS
from tests.web.harness import machine, tell

GPU, GI = "nvidia.com/gpu", 2**30
NAMES = "#applications .opener"
# The text of each element that shows less than all of it.
CUT_OFF = """() => [...document.querySelectorAll("main *")]
    .filter(e => !e.matches(".brief, select, input") && e.clientWidth && e.scrollWidth > e.clientWidth + 1)
    .map(e => e.textContent)"""


def pod(name, application, amounts=None, **fields):
    tags = {"kubernetes.io/meta/namespace": "ml", "kubernetes.io/meta/podName": name}
    made = ask(f"uid-{name}", application, allocationTags=tags, **fields)
    if amounts:
        made.resourcePerAlloc.CopyFrom(resource(**amounts))
    return made


def queue_row(page, path):
    return page.locator(f'#queues tr[data-key="{path}"]')


async def remove(rm, *names):
    await tell(rm.apps, remove=[si.RemoveApplicationRequest(applicationID=name) for name in names])


@pytest.fixture
async def training(rm):
    """`train` runs on both nodes, and `etl` beside another scheduler's pod on one."""
    await rm.register(config("a", "b"))
    await rm.add(
        [node("n1", 4), node("n2", 4)], [app("etl", "root.b"), app("train"), app("train-2"), app("w0-logs")]
    )
    foreign = pod("dns", "", nodeID="n2")
    foreign.allocationTags["foreign"] = "default"
    placed = [
        pod("w0", "train", nodeID="n1"),
        pod("w1", "train", nodeID="n2"),
        pod("load", "etl", nodeID="n2"),
    ]
    await tell(rm.allocations, allocations=[*placed, foreign, pod("big", "train-2", {"slots": 9})])


async def test_a_node_says_what_runs_there_and_an_application_where(server, rm, training, visit):
    page = await visit(server.http_address)
    await page.get_by_role("button", name="n2").click()
    await expect(page.locator("#node li")).to_have_text(
        ["ml/loadetl · 1 slots", "ml/w1train · 1 slots", "ml/dnsanother scheduler's · 1 slots"]
    )
    await page.locator("#node").get_by_role("link", name="train").click()
    await expect(page.locator(".where")).to_have_text("Runs on 2 nodesn1ml/w0n2ml/w1")
    await page.locator(".where").get_by_role("link", name="n1").click()
    await expect(page.locator("#node li")).to_have_text(["ml/w0train · 1 slots"])
    await rm.add([node("n1", action=si.NodeInfo.DECOMISSION)])
    await page.reload()
    await expect(page.locator("#node")).to_contain_text("This node is gone")


async def test_a_search_finds_pods_and_nodes_and_puts_exact_matches_first(server, training, visit):
    page = await visit(server.http_address)
    for text, found in (
        ("w0", ["train", "w0-logs"]),
        ("ml/load", ["etl"]),
        ("train", ["train", "train-2"]),
        ("other/load", []),
        ("n2", ["train", "etl"]),
    ):
        await page.get_by_label("Search applications").fill(text)
        await expect(page.locator(NAMES)).to_have_text(found)


async def test_a_name_opens_and_back_undoes_a_filter(server, training, visit):
    page = await visit(server.http_address)
    await page.locator("#applications").get_by_text("etl", exact=True).click()
    await expect(page.locator(".details")).to_contain_text("ml/load")
    await page.get_by_role("button", name="b", exact=True).click()
    await expect(page.locator(NAMES)).to_have_text(["etl"])
    await page.go_back()
    await expect(page.locator(NAMES)).to_have_count(4)
    search = page.get_by_label("Search applications")
    for text, rows in (("tra", 2), ("train-", 1)):
        await search.fill(text)
        await expect(page.locator(NAMES)).to_have_count(rows)
    await page.go_back()
    await expect(page.locator(NAMES)).to_have_count(4)
    await expect(search).to_have_value("")


async def test_the_focus_stays_on_its_job_as_rows_leave_and_move(server, rm, training, visit):
    page = await visit(server.http_address)
    await expect(page.locator(NAMES)).to_have_text(["train-2", "w0-logs", "train", "etl"])
    etl = page.get_by_role("button", name="etl")
    await etl.focus()
    await remove(rm, "train-2")
    await tell(rm.allocations, allocations=[pod("more", "etl", {"slots": 9})])
    await expect(page.locator(NAMES)).to_have_text(["etl", "w0-logs", "train"])
    await expect(etl).to_be_focused()


async def test_a_link_leads_to_its_row_or_says_that_it_is_gone(server, rm, connect, visit):
    await rm.register()
    await rm.add(apps=[app("job", user="ours")])
    page = await visit(server.http_address)
    await page.get_by_role("button", name="job").click()
    await expect(page.locator(".details")).to_be_visible()
    link = "#" + page.url.partition("#")[2]

    earlier = connect(server.grpc_address, "a-rival")
    await earlier.register()
    await earlier.add(apps=[app("job", user="theirs")])
    await rm.add(apps=[app(f"newer-{number}") for number in range(38)])
    for extra in ("", "&show=waiting"):
        page = await visit(server.http_address, link + extra, viewport={"width": 1280, "height": 500})
        await expect(page.locator("tr.open")).to_contain_text(re.compile("^job.*ours"))
        await expect(page.locator("tr.open")).to_be_in_viewport(ratio=0.99)

    await remove(rm, "job")
    await page.reload()
    await expect(page.locator("tr.open")).to_contain_text("job is gone")
    await expect(page.locator("tr.open")).to_be_in_viewport()
    page = await visit(server.http_address, link.replace("rm=rm", "rm=retired"))
    await expect(page.locator("#notice")).to_contain_text("retired / default is gone")


@pytest.fixture
async def crowded(rm):
    """33 queues and four resources. `vision` has all its GPUs, and `etl` all its applications."""
    most = {"vcore": 100, "memory": "900Gi", "amd.com/fpga": 9, GPU: 8}
    vision = {"name": "vision", "resources": {"max": most, "guaranteed": {"memory": "750Gi"}}}
    others = [{"name": f"team{number}"} for number in range(28)]
    etl = {"name": "etl", "maxapplications": 2, "resources": {"max": {"vcore": 20}}}
    await rm.register(config({"name": "research", "queues": [vision, *others]}, etl, "idle"))
    capacity = {"vcore": 200_000, "memory": 2000 * GI, "amd.com/fpga": 9, GPU: 16}
    apps = [app("train", "root.research.vision"), *(app(name, "root.etl") for name in "abc")]
    await rm.add([machine("n", capacity)], apps)
    asks = [pod(f"w{number}", "train", {GPU: 2, "vcore": 1000}) for number in range(7)]
    await tell(rm.allocations, allocations=[*asks, *(pod(name, name, {"vcore": 9980}) for name in "abc")])


async def test_queues_at_a_limit_stand_out_even_under_a_folded_parent(server, crowded, visit):
    page = await visit(server.http_address)
    await expect(page.locator("#limited button")).to_have_text(
        ["root.etl 2 of 2 applications", "root.research.vision 8 of 8 GPU"]
    )
    await expect(page.locator("#queues th", has_text="GPU")).to_be_visible()
    await expect(queue_row(page, "root.etl")).to_contain_text("At 2 of 2 applications")
    await expect(queue_row(page, "root.research")).to_contain_text("1 queue at a limit")
    await expect(queue_row(page, "root.idle")).not_to_contain_text("limit")
    await page.locator("#limited").get_by_role("button", name="vision").click()
    await expect(page.locator(NAMES)).to_have_text(["train"])


async def test_the_counts_are_those_of_the_command_line(server, crowded, visit):
    page = await visit(server.http_address)
    result = await asyncio.to_thread(
        CliRunner().invoke, command, ["queues", "--scheduler", server.grpc_address]
    )
    header, root, *_ = (re.split(r"\s{2,}", line)[1:3] for line in result.stdout.splitlines())
    assert (header, root) == (["RUNNING APPS", "WAITING APPS"], ["3", "2"])
    await expect(page.locator("#queues th.number")).to_have_text(["Running apps", "Waiting apps"])
    await expect(queue_row(page, "root").locator(".number > span")).to_have_text(root)
    await expect(page.locator(".tile", has_text="applications").locator(".figure")).to_have_text(root)
    await expect(queue_row(page, "root")).to_contain_text("4 asks")


async def test_on_a_phone_a_queues_name_is_beside_its_gpus(server, crowded, visit):
    page = await visit(server.http_address, viewport={"width": 390, "height": 800})
    row = queue_row(page, "root.research")
    await row.scroll_into_view_if_needed()
    name, gpus = row.get_by_role("button", name="research", exact=True), row.locator('[data-label="GPU"]')
    await expect(gpus).to_have_text("8")
    for part in (name, gpus):
        await expect(part).to_be_in_viewport(ratio=0.99)
    assert await page.evaluate(CUT_OFF) == []
    assert await page.evaluate("() => document.documentElement.scrollWidth") == 390


async def test_long_names_and_near_amounts_are_whole_and_true(server, rm, visit):
    stem = "recommendations-ranking-feature-pipeline-nightly-backfill"
    amounts = {"max": {"vcore": 20, "memory": "1000Gi"}, "guaranteed": {"memory": "750Gi"}}
    await rm.register(config({"name": f"{stem}-eu", "resources": amounts}, f"{stem}-us"))
    names = [f"{stem}-{part}-2026-01-01" for part in ("train", "serve")]
    nodes = [machine(f"{name}.compute.internal", {"vcore": 20_000, "memory": 1000 * GI}) for name in names]
    await rm.add(nodes, [app(name, f"root.{stem}-eu") for name in names])
    await tell(rm.allocations, allocations=[pod("p", names[0], {"vcore": 19_960, "memory": 1000 * GI - 1})])
    page = await visit(server.http_address, viewport={"width": 1280, "height": 900})
    await expect(queue_row(page, f"root.{stem}-eu").locator(".amounts span:not(span span)")).to_have_text(
        ["19.96 of 20", "<1,000 GiB of 1,000 GiB", "750 GiB"]
    )
    await expect(page.locator(NAMES)).to_have_text(names[::-1])
    assert await page.evaluate(CUT_OFF) == []


async def test_the_datas_age_shows_when_no_answer_comes(stack, connect, visit):
    answering, proxy_is_down = asyncio.Event(), False

    @web.middleware
    async def in_the_way(request, handler):
        await answering.wait()
        if proxy_is_down:
            return web.Response(
                status=502, text="<html><h1>Bad Gateway</h1></html>", content_type="text/html"
            )
        return await handler(request)

    answering.set()
    server = await stack.enter_async_context(
        running(Settings(grpc="127.0.0.1:0", http="127.0.0.1:0"), middlewares=[in_the_way])
    )
    rm = await connect(server.grpc_address).start()
    await rm.add(apps=[app(f"app{number}") for number in range(19)])
    page = await visit(server.http_address, viewport={"width": 1280, "height": 500})
    await page.locator(APPLICATIONS).nth(19).scroll_into_view_if_needed()
    await expect(page.get_by_role("status")).to_have_text("Live")

    answering.clear()
    await expect(page.get_by_role("status")).to_have_text("No answer yet")
    await expect(page.locator("#age")).to_have_text(re.compile(r"Data is \d+ s old"))
    await expect(page.locator("#age")).to_be_in_viewport()
    proxy_is_down = True
    answering.set()
    await expect(page.get_by_role("status")).to_contain_text("HTTP 502")
    await expect(page.locator("#age")).to_contain_text("old")
    await expect(page.locator(APPLICATIONS).nth(19)).to_be_in_viewport()
    assert "Gateway" not in await page.content()
    proxy_is_down = False
    await expect(page.locator(".freshness")).to_have_text("Live")


async def test_an_override_and_a_paused_queue_show(server, rm, training, visit, http):
    await rm.call(
        "UpdateConfiguration", config=config("a", {"name": "b", "properties": {"fairhorn.paused": True}})
    )
    await rm.admin.OverrideApplication(admin.OverrideRequest(id="train-2", held=True, priority=0, queue="b"))
    page = await visit(server.http_address)
    await expect(queue_row(page, "root.b")).to_contain_text("Paused")
    await expect(page.locator("#limited button")).to_have_text(["root.b paused"])
    await expect(page.locator("#summary")).to_contain_text("1 ask, all held or paused")
    await expect(page.locator(APPLICATIONS).first).to_contain_text(
        re.compile("root.b.*Operator: on hold, priority 0, moved.*An operator has put it on hold")
    )
    metrics = await http.metrics()
    assert metrics["fairhorn_waiting_asks", "held"] == 1
    assert metrics["fairhorn_longest_wait_seconds", "root.b"] == 0


async def test_the_summary_leads_to_waiting_pods_by_name_and_to_cordoned_nodes(server, rm, training, visit):
    cordon = '[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]'
    closed = node("n3")
    closed.attributes["fairhorn/taints"] = cordon
    await rm.add([closed])
    await tell(rm.allocations, allocations=[pod("bigger", "train-2", {"slots": 9})])
    page = await visit(server.http_address, viewport={"width": 390, "height": 500})
    await page.get_by_role("button", name="1 cordoned").click()
    await expect(page.locator("#nodes tbody button")).to_have_text(["n3"])
    await page.get_by_role("button", name="n3").click()
    await expect(page.locator("#node")).to_contain_text("cordoned")

    await page.get_by_role("button", name="2 asks").click()
    await expect(page.locator(NAMES)).to_have_text(["train-2"])
    await expect(page.get_by_text("ml/big and 1 more")).to_be_in_viewport()
    await page.locator(NAMES).click()
    await expect(page.locator(".details h3")).to_contain_text("ml/big and 1 more, each with 9 slots")
