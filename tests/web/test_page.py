"""The page, in Chromium."""

import re

from playwright.async_api import expect

from fairhorn_proto import si_pb2 as si
from tests.server.harness import app, ask, config, node, release
from tests.web.browser import APPLICATIONS
from tests.web.harness import machine, tell


async def test_it_shows_the_cluster_and_follows_it(server, rm, visit):
    page = await visit(server.http_address)
    await expect(page.locator("#notice")).to_contain_text("Nothing to show yet")
    limited = {"name": "a", "resources": {"guaranteed": {"slots": 1}, "max": {"slots": 4}}}
    await rm.start(slots=10, text=config(limited, "b"))
    await rm.add(apps=[app("later"), app("other", "root.b", "bob")])
    await tell(
        rm.allocations, allocations=[ask("k", slots=3, allocationTags={"fairhorn/max-runtime": "90m30s"})]
    )
    await tell(rm.allocations, allocations=[ask("next", "later", 2)])

    first = page.locator(APPLICATIONS).first
    await expect(first).to_contain_text(re.compile(r"later.*Queue limit.*root\.a.*in 1 h (30|2\d) min"))
    usage = page.locator("#queues tbody tr").nth(1).locator(".usage")
    await expect(usage).to_have_attribute("title", "3 in use, 2 waiting, 1 guaranteed, at most 4")
    widths = await usage.locator(".bar i").evaluate_all("all => all.map(i => [i.className, i.style.width])")
    assert widths == [["used", "25%"], ["borrowed", "50%"], ["pending", "25%"]]
    await expect(page.locator("#nodes tbody")).to_contain_text("3 of 10 slots")
    await expect(page.locator("#summary")).to_contain_text("30%")

    await first.get_by_role("button").press("Enter")
    await expect(page.locator(".details")).to_contain_text("1 ask of 2 slots")
    await expect(page.locator(".details .remedy")).not_to_be_empty()
    await expect(first.get_by_role("button")).to_be_focused()

    await tell(rm.allocations, release=[release("k")])
    await expect(page.locator(APPLICATIONS, has_text="later").first).to_contain_text("it uses 2 slots")

    await page.get_by_role("button", name="b", exact=True).click()
    await expect(page.locator(APPLICATIONS)).to_have_text([re.compile("^other")])
    await page.locator(".chip").click()
    for text, found in (("BOB", "^other"), ("next", "^later"), ("nobody", "No application matches")):
        await page.get_by_label("Search applications").fill(text)
        await expect(page.locator(APPLICATIONS)).to_have_text([re.compile(found)])


async def test_names_stay_text(server, rm, visit, http):
    hostile = "<img src=x onerror=alert(1)></td>\"'${1}\N{RIGHT-TO-LEFT OVERRIDE}\x1b"
    shown = "<img src=x onerror=alert(1)></td>\"'${1}\\u202e\\u001b"
    rm.id = hostile
    await rm.register(config("__proto__", "constructor"))
    nodes = [machine(hostile, {hostile: 1, "constructor": 1, "__proto__": 1}), node("W" * 1000)]
    apps = [app(hostile, "root.__proto__", hostile), app("W" * 1000, hostile)]
    assert len(await rm.add(nodes, apps)) == 1
    wanted = ask(hostile, hostile)
    wanted.resourcePerAlloc.resources[hostile].value = 2
    await tell(rm.allocations, allocations=[wanted])

    page = await visit(server.http_address, color_scheme="dark", viewport={"width": 400, "height": 800})
    await page.locator("#applications .opener").first.click()
    for part in (
        "#partition",
        "#summary",
        "#queues thead",
        "#nodes tbody",
        "#applications .name",
        ".details",
    ):
        await expect(page.locator(part).first).to_contain_text(shown)
    assert await page.locator("img").count() == 1
    assert not re.search("NaN|undefined|function|object", await page.locator("main").inner_text())
    assert await page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    assert await page.evaluate("() => getComputedStyle(document.body).backgroundColor") == "rgb(14, 19, 23)"
    policy = (await http.fetch("/")).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


async def test_it_asks_for_a_token(locked, visit):
    page = await visit(locked.http_address)

    async def enter(token):
        await page.get_by_label("Token").fill(token)
        await page.get_by_role("button", name="Open").click()

    await enter("wrong")
    await expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    await enter(" rm-secret ")
    await expect(page.locator("#partition option")).to_have_text(["rm / default"])
    await page.get_by_role("button", name="Forget token").click()
    await enter("all-secret")
    await expect(page.locator("#nodes tbody")).to_contain_text("0 of 5 slots")
    await page.locator("#partition").select_option("rm / default")
    await expect(page.locator("#nodes tbody")).to_contain_text("0 of 2 slots")
    assert "secret" not in page.url

    await page.context.set_offline(True)
    await expect(page.get_by_role("status")).to_contain_text("Out of date")
    await page.context.set_offline(False)
    await expect(page.get_by_role("status")).to_have_text("Live")


async def test_5000_nodes_and_50000_asks(server, rm, visit):
    await rm.register(
        config(*({"name": f"org{o}", "queues": [{"name": f"t{t}"} for t in range(20)]} for o in range(10)))
    )
    apps = [app(f"app{n}", f"root.org{n % 10}.t{n // 10 % 20}") for n in range(2000)]
    await rm.add([node(f"node{n}", 2) for n in range(5000)], apps)
    await tell(rm.allocations, allocations=[ask(f"k{n}", f"app{n % 2000}") for n in range(50_000)])
    await rm.add([node("node4999", action=si.NodeInfo.DRAIN_NODE)])

    page = await visit(server.http_address, "#show=waiting")
    await expect(page.locator(".figure")).to_have_text(["5,000", re.compile(r"\d"), "1,600", "100%"])
    await expect(page.locator("#summary")).to_contain_text(re.compile("10,000 allocations.*40,000 asks"))
    await expect(page.locator(APPLICATIONS)).to_have_count(20)
    await expect(page.locator("#queues tbody tr")).to_have_count(11)
    await page.get_by_label("Queues in root.org3").click()
    await expect(page.locator("#queues .pager")).to_contain_text("of 31")
    await page.locator("#applications").get_by_role("button", name="Next").click()
    await expect(page.locator("#applications .pager")).to_contain_text(re.compile("21.40 of 1,600"))
    await expect(page.locator(APPLICATIONS).first).to_contain_text(re.compile("Nodes|Reservation"))
    await page.locator("#applications .opener").first.click()
    await expect(page.locator(".details")).to_contain_text("asks of 1 slots")
    await page.locator("canvas").click(position={"x": 1, "y": 1})
    await expect(page.locator("#node h3")).to_have_text("node0")
    await page.get_by_label("Search nodes").fill("node4999")
    await expect(page.locator("#nodes tbody")).to_contain_text("drained")
    assert await page.locator("*").count() < 2000
