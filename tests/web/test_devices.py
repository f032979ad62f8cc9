"""One cluster with parts, named devices and models, as each view shows it."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect
from structlog.testing import capture_logs
from typer.testing import CliRunner

from fairhorn_cli.main import app as command
from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import si_pb2 as si
from fairhorn_shims.kube.queue_status import status_of
from tests.devices.terms import GPU, choice, group, inventory, model, wanting
from tests.server.harness import app, config, resource
from tests.web.harness import PARTITION, machine, tell

MARKUP = "<b>T4</b>"


def work(key, application, gpus, tags=None):
    amounts = resource(**{GPU: gpus})
    return si.Allocation(
        allocationKey=key, applicationID=application, resourcePerAlloc=amounts, allocationTags=tags
    )


def part(key, fraction):
    return work(key, "notebooks", 1, {"fairhorn/fraction": f"{GPU}={fraction}"})


@pytest.fixture
async def gpus(rm):
    """Both GPUs of `h` are used in part, so `whole` waits. `infer` has one of `t`'s four."""
    a = {"name": "a", "resources": {"guaranteed": {f"{GPU}@H100": 1}, "max": {GPU: 2}}}
    await rm.register(config(a, "b", nodesortpolicy="gpupacking"))
    named = inventory(group("t4", "g0", "g1", "g2", "g3"))
    nodes = [machine("h", {GPU: 2}, **model("H100")), machine("t", {"vcore": 1}, **model(MARKUP), **named)]
    assert not await rm.add(nodes, [app("notebooks"), app("infer", "root.b"), app("whole", "root.b")])
    asks = [part("n0", 0.6), part("n1", 0.525), work("i", "infer", 0, wanting(choice()))]
    await tell(rm.allocations, allocations=asks)
    await tell(rm.allocations, allocations=[work("w", "whole", 1), part("n2", 0.75)])


@pytest.fixture
def run(server, gpus):
    async def run(*arguments):
        result = await asyncio.to_thread(
            CliRunner().invoke, command, [*arguments, "--scheduler", server.grpc_address]
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def cells(text):
    return [re.split(r"\s{2,}", line.strip("│├└─ ")) for line in text.splitlines()]


BY_MODEL = [
    ["DEVICES", "MODEL", "NODES", "TOTAL", "FREE", "FREE AND WHOLE", "STRANDED"],
    [GPU, MARKUP, "1", "4", "3", "3", "3"],
    [GPU, "H100", "1", "2", "0.875", "0", "0.875"],
]


async def test_nodes_shows_models_parts_and_what_is_stranded(run):
    assert cells(await run("nodes")) == [
        ["NODE", "STATE", "ALLOCATIONS", GPU, "vcore", "MODEL", "USED IN PART"],
        ["h", "schedulable", "2", "1.125/2", "-", "H100", "0=0.6, 1=0.525"],
        ["t", "schedulable", "1", "1/4", "0/0.001", MARKUP],
        [""],
        *BY_MODEL,
    ]
    assert [row[-2:] for row in cells(await run("nodes", "h"))] == [
        ["USES", "DEVICES"],
        [f"0.6 {GPU}", "0"],
        [f"0.525 {GPU}", "1"],
    ]
    node, _ = json.loads(await run("nodes", "-o", "json"))
    assert (node["allocated"], node["exact_allocated"]) == ({GPU: 2}, {GPU: 1.125})
    assert node["devices"][0]["parts"] == {"0": 0.6, "1": 0.525}


async def test_queues_and_apps_count_parts_and_models(run):
    rows = cells(await run("queues"))
    assert ["a", "1", "1", GPU, "1.125", "-", "2", "██████░░░░", "56%", "0.75"] in rows
    assert [f"{GPU}@H100", "1.125", "1", "-", "-", "-"] in rows
    assert rows[-3:] == BY_MODEL
    assert f"1.125 {GPU}" in await run("apps")


async def test_explain_says_that_parts_of_two_gpus_are_not_one(run):
    answer = await run("explain", "n2")
    assert f"Needs:    0.75 {GPU}" in answer
    assert f"0.875 {GPU} is free in all, but parts of different devices do not add up" in answer
    assert "parts of different devices do not add up" in await run("explain", "whole")


async def test_a_queue_object_counts_parts(rm, gpus):
    queues = (await rm.admin.ListQueues(admin.ListRequest())).queues
    summary = status_of(next(each for each in queues if each.path == "root.a"))["summary"]
    assert summary["used"] == f"{GPU}=1125m,{GPU}@H100=1125m"


async def test_rest_and_the_metrics_show_devices(http, gpus):
    (devices,) = (await http.get(f"{PARTITION}/node/h"))["devices"]
    assert (devices["model"], devices["stranded"], devices["parts"]) == (
        "H100",
        0.875,
        {"0": 0.6, "1": 0.525},
    )
    metrics = await http.metrics()
    states = ("total", "free", "unused", "stranded")
    assert [metrics["fairhorn_devices", "H100", GPU, state] for state in states] == [2, 0.875, 0, 0.875]


async def test_the_page_shows_models_parts_and_what_is_stranded(server, gpus, visit):
    page = await visit(server.http_address)
    await expect(page.locator(".tile", has_text="GPU")).to_contain_text("2.125 of 6, 3.875 stranded")
    await expect(page.locator("#queues thead")).to_contain_text("H100 GPU")
    await expect(page.locator('#queues tr[data-key="root.a"]')).to_contain_text("1.125 of 2")
    await expect(page.locator('#nodes tr[data-key="t"]')).to_contain_text(f"{MARKUP}, 1 allocation")
    await page.get_by_label("Search nodes").fill("h100")
    await expect(page.locator("#nodes tbody tr")).to_contain_text(["H100, 2 allocations, 0.875 GPU stranded"])
    await page.get_by_role("button", name="h", exact=True).click()
    await expect(page.locator("#node .devices")).to_have_text(
        "H100 GPU: 0 of 2 unused; device 0 is 60% used; device 1 is 52.5% used"
    )
    await expect(page.locator("#node li").first).to_have_text("n0notebooks · 0.6 GPU · device 0")


@pytest.mark.parametrize(
    ("text", "times"), [(config(), 1), (config(nodesortpolicy="binpacking"), 0), ("", 0)]
)
async def test_the_log_suggests_gpupacking_once_when_gpus_come_to_a_fair_partition(rm, text, times):
    with capture_logs() as lines:
        await rm.register(text)
        await rm.add([machine("plain", {"vcore": 1})])
        assert "gpupacking" not in str(lines)
        for name in "ab":
            await rm.add([machine(name, {GPU: 8})])
    assert str(lines).count("gpupacking") == times


async def test_the_log_warns_once_of_a_model_that_no_node_has(rm, monkeypatch):
    monkeypatch.setattr("fairhorn_server.driver.advice._SETTLE_SECONDS", 0)
    limits = [{"users": ["*"], "maxresources": {f"{GPU}@h100": 0}}]
    a = {"name": "a", "resources": {"guaranteed": {f"{GPU}@H100": 1}}, "limits": limits}
    with capture_logs() as lines:
        await rm.register(config(a))
        for name in "abc":
            await rm.add([machine(name, {GPU: 8}, **model("H100"))])
    warned = [(each["model"], each["nodes_have"]) for each in lines if "no node has" in each["event"]]
    assert warned == [(f"{GPU}@h100", [f"{GPU}@H100"])]
