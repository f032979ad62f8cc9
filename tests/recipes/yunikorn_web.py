"""YuniKorn's own UI on `fairhorn kube`. YUNIKORN_WEB names the folder of a build, which holds index.html."""

import os
from pathlib import Path

import aiohttp
from aiohttp import web
from playwright.async_api import expect

from fairhorn_shims.kubeapi import serve_http
from tests.cluster.builders import node
from tests.cluster.processes import free_address
from tests.kube.bench import job
from tests.kube_gangs.workloads import leaf
from tests.web.browser import browser  # noqa: F401


async def test_each_view_shows_the_cluster(kube, browser, tmp_path):  # noqa: F811
    rest, front, faults = free_address(), free_address(), []
    await kube.create(node("node-a"))
    await kube.start_with(leaf("batch", 2), flags=("--http", rest))
    await kube.place(job("nightly", "batch"))
    await kube.waits(await kube.create(job("backlog", "batch", "2")), "SchedulingSkipped")

    async def forward(request):
        """As its server does."""
        url = f"http://{rest}{request.rel_url}"
        async with aiohttp.request("GET", url, headers=request.headers) as reply:
            if reply.status != 200:
                faults.append((request.path, reply.status))
            return web.Response(body=await reply.read(), status=reply.status, content_type=reply.content_type)

    routes = [web.get("/ws/{rest:.*}", forward), web.static("/", Path(os.environ["YUNIKORN_WEB"]))]
    async with serve_http(front, routes):
        page = await browser.new_page(viewport={"width": 1600, "height": 1000})
        page.on("pageerror", faults.append)
        await page.route(lambda url: front not in url, lambda route: route.abort())
        for view, words in [
            ("dashboard", ["Active"]),
            ("queues-v2", ["root"]),
            ("applications?partition=default&queue=root.batch", ["nightly", "backlog"]),
            ("nodes", ["node-a"]),
            ("status", ["Scheduling errors"]),
        ]:
            await page.goto(f"http://{front}/index.html#/{view}")
            for word in words:
                await expect(page.locator("body")).to_contain_text(word)
            if view.startswith("applications"):
                await page.get_by_text("nightly").first.click()
                await expect(page.locator("body")).to_contain_text("node-a")
            await page.screenshot(path=tmp_path / f"{view.partition('?')[0]}.png")
    assert faults == []
