"""The page in Chromium."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.server.harness import PATIENCE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
expect.set_options(timeout=PATIENCE * 1000)

APPLICATIONS = "#applications tbody tr"


@pytest.fixture
async def browser():
    if not CHROMIUM:
        pytest.skip("the page's tests need `chromium` on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        await browser.close()


@pytest.fixture
def visit(browser):
    """Opens an address. A script error, a breach of the policy or a request elsewhere fails the test."""
    faults = []

    async def visit(address, fragment="", **options):
        origin = f"http://{address}/"
        page = await browser.new_page(**{"viewport": {"width": 1400, "height": 1000}, **options})
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: line.text.startswith("Failed to load") or faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        await page.goto(origin + fragment)
        return page

    yield visit
    assert faults == []
