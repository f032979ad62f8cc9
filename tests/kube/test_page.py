"""The page of `fairhorn kube`, in Chromium."""

import re

from playwright.async_api import expect

from tests.cluster.builders import node, pod
from tests.cluster.processes import free_address
from tests.web.browser import browser, visit  # noqa: F401


async def test_a_pod_leads_to_its_node_and_a_cordon_shows(kube, visit):  # noqa: F811
    address = free_address()
    await kube.create(node("open"), node("closed", unschedulable=True))
    await kube.create(pod("theirs", {"cpu": "1"}, nodeName="open", schedulerName="other"))
    await kube.started("--http", address)
    await kube.place(pod("worker", {"cpu": "2"}, labels={"applicationId": "train"}))
    await kube.place(pod("bystander", {"cpu": "1"}, labels={"applicationId": "etl"}))

    page = await visit(address)
    await expect(page.locator("#nodes tr", has_text="closed")).to_contain_text("cordoned")
    await expect(page.locator("#summary")).to_contain_text("1 cordoned")
    await page.get_by_label("Search applications").fill("default/worker")
    await expect(page.locator("#applications .opener")).to_have_text(["train"])
    await page.get_by_role("button", name="train").click()
    await page.locator(".where").get_by_role("link", name="open").click()
    await expect(page.locator("#node li")).to_have_count(3)
    await expect(page.locator("#node")).to_contain_text(re.compile("default/worker.*default/theirs.*another"))
