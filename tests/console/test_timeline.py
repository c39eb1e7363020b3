"""The timeline shows what the log proves: all of it, and no more."""

import asyncio
import re

from playwright.async_api import expect

from midturn.testing import Say
from tests.console.screen import button, card, composer, in_one_browser, message, say
from tests.console.trading import (
    ORDER,
    ORDER_ID,
    QUOTE,
    call,
    emit,
    ended,
    order,
    quote,
    ran,
    report,
    said,
    started,
    trading,
)
from tests.support.floor import png

pytestmark = in_one_browser


async def test_a_brokers_whole_answer_shows_and_leads_to_the_audit_page(floor, desk):
    page = await floor.open(desk)
    async with trading(desk, [quote(), order(500), "Part filled."]):
        await say(page, "buy 500 INFY")
        await expect(page.locator(".said")).to_contain_text("Part filled.")
    quoted, placed = await page.locator(".call").all()
    await expect(quoted).to_contain_text("ask 1520.45")
    for fact in ("status PARTIALLY_FILLED", "filled_quantity 200", f"order_id {ORDER_ID}"):
        await expect(placed.locator(".facts > div", has_text=fact)).to_be_visible()
    await expect(placed.locator("time")).to_have_text(
        re.compile(r"\d+ \w+ \d\d:\d\d:\d\d GMT\+5:30")
    )
    async with page.context.expect_page() as opened:
        await button(placed, "Audit").click()
    await expect((await opened.value).locator("body")).to_contain_text("buy 500 INFY")


async def test_calls_show_their_server_their_errors_and_what_is_cut(floor, desk):
    page = await floor.open(desk)
    await emit(
        desk,
        *ran(call("a", "mcp__paper__order", ref=ORDER_ID), "x" * 5000 + "THE END", clipped=True),
        *ran(call("b", symbol="IN\u202eFY"), '{"status": "REJECTED", "price": 1.10}'),
        *ran(call("c", QUOTE, side_effects=False), "the feed is down", "error"),
    )
    await expect(page.locator(".tool")).to_have_text(["paper order", "live order", "live quote"])
    paper, live, failed = await page.locator(".call").all()
    await expect(paper).to_contain_text(f"ref {ORDER_ID}")
    await expect(paper).to_contain_text("The log keeps only this much")
    await paper.get_by_text("Show all 5,007 characters").click()
    await expect(paper.get_by_text("THE END")).to_be_visible()
    await expect(live).to_contain_text(re.compile(r"IN\\u\{202e\}FY.*REJECTED +price 1\.10"))
    await expect(failed).to_contain_text(re.compile("Error.*the feed is down"))


async def test_a_message_names_the_calls_that_were_under_way_and_no_others(floor, desk):
    page = await floor.open(desk)
    await emit(desk, *ran(call("done", qty=1)))
    await expect(await say(page, "thanks")).not_to_contain_text("under way")
    first, second, denied = call("a", qty=500), call("b", qty=600), call("c", qty=700)
    await emit(desk, *map(started, [first, second, denied, call("q", QUOTE, side_effects=False)]))
    stop = await say(page, "stop")
    await expect(stop.locator(".behind li")).to_have_count(3)
    await emit(desk, ended(first, report(500, 500)), ended(second, "margin", "error"))
    await emit(desk, ended(denied, outcome="denied"))
    await expect(stop.locator(".behind li")).to_have_text(
        ["live · order: qty 500 Returned", "live · order: qty 600 Error"]
    )


async def test_an_approval_shows_its_deadline_and_ends_with_it(floor):
    desk = await floor.desk(approval_timeout=3)
    page = await floor.open(desk)
    async with trading(desk, [order(500), "Not approved."], approve=[ORDER]) as broker:
        await say(page, "buy 500")
        await expect(card(page, "Approval")).to_contain_text(re.compile(r"Expires in \d s"))
        await expect(page).to_have_title(re.compile(r"^\(1\) Approval on equities"))
        await expect(page.locator(".call")).to_contain_text("Nobody approved it in time")
        await expect(button(page, "Approve")).to_have_count(0)
    assert broker.fills == []


async def test_an_approved_call_that_never_ran_says_so(floor, desk):
    page = await floor.open(desk)
    async with trading(desk, [order(500), "Stopped."], approve=[ORDER]) as broker:
        await say(page, "buy 500")
        await expect(card(page, "Approval")).to_be_visible()
        await desk.pause(sender="ravi")
        await button(page, "Approve").click()
        await expect(page.locator(".call")).to_contain_text("Not started")
        await button(page, "Halt equities").click()
        await expect(page.locator(".call")).to_contain_text(re.compile("Did not run.*Approved by"))
    assert broker.fills == []


async def test_words_show_as_they_are_written_also_to_a_tab_that_joins(floor, desk):
    page, go_on = await floor.open(desk), asyncio.Event()
    text = Say(["Buying **INFY** ", "in ", "three ", "lots, ", *["and ", "so ", "on, "] * 200], 60)
    async with trading(desk, [[text, go_on]]):
        await say(page, "plan it")
        for tab in (page, await floor.open(desk)):
            await expect(tab.locator(".said strong")).to_have_text("INFY")
            await expect(tab.locator(".said")).to_have_text(re.compile("is writing.*three lots"))
        await desk.cancel()
        await expect(page.locator(".said")).to_have_text([re.compile("GMT.*Buying INFY in three")])


async def test_markdown_is_rendered_and_can_do_nothing_else(floor, desk):
    text = (
        "| a | b |\n|---|--:|\n| 1 | 2 |\n\n"
        "<script>alert(1)</script><img src=x onerror=alert(1)>\n\n"
        "![chart](/leak.png) [run](javascript:alert(1)) [news](openapi.json)"
    )
    await emit(desk, said(1, text))
    await desk.send("<b>**as typed**</b>")
    page = await floor.open(desk)
    await expect(page.get_by_role("cell", name="2")).to_have_css("text-align", "right")
    await expect(page.locator(".said")).to_contain_text("<script>alert(1)</script>")
    await expect(page.locator(".said :is(img, script, [href^=javascript])")).to_have_count(0)
    await expect(message(page, "<b>**as typed**</b>")).to_be_visible()
    async with page.context.expect_page() as opened:
        await page.get_by_role("link", name="news").click()
    assert await (await opened.value).evaluate("opener") is None


async def test_it_follows_the_newest_until_the_reader_scrolls(floor, desk):
    await emit(desk, *map(said, range(40)))
    page = await floor.open(desk)
    await desk.send("chart", attachments=[png()])
    await expect(page.locator(".message img")).to_have_js_property("naturalWidth", 8)
    await composer(page).fill("a tall draft\n" * 20)
    await emit(desk, *ran(call("a", qty=1), report(1, 1)))
    await expect(page.locator(".call")).to_be_in_viewport(ratio=1)

    await page.get_by_label("Timeline").press("Home")
    await expect(page.get_by_text("Line 0")).to_be_in_viewport()
    await emit(desk, *ran(call("b", qty=2), report(2, 2)))
    await expect(page.locator(".call")).to_have_count(2)
    await expect(page.get_by_text("Line 0")).to_be_in_viewport()
    await page.get_by_role("button", name="1 new call with side effects").click()
    await expect(page.locator(".call").last).to_be_in_viewport(ratio=1)


async def test_a_long_log_opens_at_its_end_and_goes_back_without_a_jump(floor, desk):
    await desk.send("still waiting", mode="follow_up")
    await emit(desk, *map(said, range(2000)))
    page = await floor.open(desk)
    await expect(page.locator(".markdown", has_text="Line 1999")).to_be_in_viewport()
    await expect(page.locator(".markdown")).to_have_count(100)
    await expect(button(message(page, "still waiting"), "Retract")).to_be_attached()
    await button(page, "Show earlier events").scroll_into_view_if_needed()
    first = page.locator(".said", has_text="Line 1900")
    before = (await first.bounding_box())["y"]
    await button(page, "Show earlier events").click()
    await expect(page.locator(".markdown")).to_have_count(400)
    assert abs((await first.bounding_box())["y"] - before) < 2
