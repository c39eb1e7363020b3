"""The page never looks live when it is not, and every action says how it went."""

import asyncio
import os
import re
import subprocess
from urllib.parse import urlsplit

from playwright.async_api import expect

from midturn.server import Caller
from tests.console.screen import button, composer, health, in_one_browser, message, say
from tests.console.trading import ORDER, order, trading
from tests.support.browser import profile
from tests.support.command import MIDTURN, TOKEN, serving
from tests.support.postgres import await_port

pytestmark = in_one_browser


async def test_a_stalled_network_shows_everywhere_and_halt_keeps_trying(floor, desk):
    page = await floor.open(desk)
    floor.relay.flowing.clear()
    await button(page, "Halt equities").click()
    await expect(page.locator(".attempt")).to_have_text(re.compile("Pending +Halt equities"))
    await say(page, "stop")
    await expect(page.locator(".letter")).to_contain_text("Sending…")
    await expect(page.locator(".attempt")).to_contain_text("Not confirmed")
    await expect(page.locator(".letter")).to_contain_text("Not confirmed")
    await expect(health(page)).to_have_text("Not connected")
    await expect(page).to_have_title(re.compile("^Not connected"))
    floor.relay.drop()  # so that only a new try can get through
    floor.relay.flowing.set()
    await expect(page.locator(".attempt")).to_contain_text("Done")
    await expect(health(page)).to_have_text("Halted")


async def test_a_404_while_reconnecting_is_outlived_with_no_gap(floor, desk):
    page = await floor.open(desk)
    await expect(await say(page, "one")).to_be_visible()
    with floor.relay.fault("404", "GET"):
        floor.relay.drop()
        await expect(page.get_by_role("alert")).to_contain_text("HTTP 404")
        await desk.send("two")
    await expect(message(page, "two")).to_be_visible()
    await say(page, "three")
    await expect(page.locator(".message:not(.letter) > .text")).to_have_text(
        ["one", "two", "three"]
    )
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_desk_that_cannot_be_read_is_not_shown_as_healthy(floor, desk):
    page = await floor.open(desk)
    with floor.relay.fault("404", "GET .*/desks/equities "):
        await desk.send("hello", mode="note")
        await expect(health(page)).to_have_text("Out of date")
    await expect(health(page)).to_have_text("Idle")


async def test_a_revoked_token_asks_for_another_and_keeps_the_draft(floor, desk):
    page = await floor.open(desk)
    assert "token" not in page.url
    await composer(page).fill("half a thought")
    del floor.callers["asha"]
    floor.relay.drop()
    await expect(page.get_by_role("alert")).to_contain_text("was revoked")
    for token, answer in [("wrong", "not accept this token."), ("“ravi”", "It contains “")]:
        await page.get_by_label("Access token").fill(token)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text(answer)
    await page.get_by_label("Access token").fill(" ravi ")
    await page.keyboard.press("Enter")
    await expect(composer(page)).to_have_value("half a thought")
    await expect(health(page)).to_have_text("Idle")
    await page.get_by_label("Signed in as ravi").click()
    await page.get_by_text("Sign out").click()
    await expect(page.get_by_label("Access token")).to_be_focused()
    assert not re.search("ravi|thought", await page.evaluate("JSON.stringify(sessionStorage)"))


async def test_buttons_follow_the_rights_of_who_is_signed_in(floor, desk):
    await desk.send("buy later", mode="follow_up")
    await desk.pause(sender="ravi")
    page = await floor.open(desk, "auditor")
    await expect(message(page, "buy later")).to_be_visible()
    await expect(page.locator("main")).to_contain_text("You do not have the right to send")
    await expect(page.locator("button:enabled")).to_have_text(["auditor"])
    floor.callers["auditor"] = Caller("auditor", {"*": ["read", "stop"]})
    floor.relay.drop()
    await expect(page.locator("button:enabled")).to_have_text(["auditor", "Desk", "Halt equities"])


async def test_a_refusal_says_why_and_stays(floor, desk):
    page = await floor.open(desk)
    floor.callers["asha"] = Caller("asha", {"*": ["read"]})
    await button(page, "Halt equities").click()
    await expect(page.get_by_role("alert")).to_have_text(re.compile("Refused +Halt equities.*stop"))


async def test_a_restarted_gateway_on_another_store_is_not_mistaken_for_the_first(
    browser, tmp_path
):
    async def start(page, server, text):
        address, headers = f"{server.url}/desks/x/messages", {"Authorization": f"Bearer {TOKEN}"}
        assert (await page.request.post(address, data={"text": text}, headers=headers)).ok

    async with profile(browser) as context:
        page = await context.new_page()
        with serving(tmp_path / "first.db") as server:
            await start(page, server, "in the first")
            await page.goto(f"{server.url}/#desk=x&token={TOKEN}")
            await expect(message(page, "in the first")).to_be_visible()
            server.kill()
        await expect(health(page)).to_have_text("Not connected")
        with serving(tmp_path / "second.db", port=server.port):
            await start(page, server, "in the second")
            await expect(page.locator(".message > .text")).to_have_text(["in the second"])


async def test_the_web_demo_says_what_to_type_and_shows_its_blocked_order(browser):
    command, env = [MIDTURN, "demo", "--web", "--port", "0"], os.environ | {"BROWSER": "true"}
    async with profile(browser) as context:
        page = await context.new_page()
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as demo:
            try:
                url = next(line for line in demo.stdout if line.startswith("Console")).split()[1]
                await_port(urlsplit(url).port)
                await page.goto(url)
                await expect(page.locator(".said")).to_contain_text("buy")
                await say(page, "buy 500 TCS")
                await expect(page.locator(".call").first).to_contain_text("quote")
                await say(page, "make it 50")
                await expect(page.locator(".call.void")).to_contain_text("500")
                await expect(page.locator(".said").last).to_contain_text("Bought 50 TCS")
            finally:
                demo.terminate()
                await asyncio.to_thread(demo.communicate)  # it prints until it has ended
    assert demo.returncode == 0


async def test_an_approval_whose_answer_is_lost_is_shown_as_done(floor, desk):
    page = await floor.open(desk)
    async with trading(desk, [order(1), "Done."], approve=[ORDER]) as broker:
        await say(page, "buy")
        with floor.relay.fault("lose answer", "POST .*/approve"):
            await button(page, "Approve").click()
            await expect(page.locator(".attempt")).to_have_text(re.compile("Done +Approve live"))
            await expect(page.locator(".said")).to_contain_text("Done.")
    assert broker.fills == [1]


async def test_a_browser_with_no_shared_workers_works_too(floor, desk):
    await floor.context.add_init_script("delete window.SharedWorker")
    page = await floor.open(desk)
    await desk.send("hello")
    await expect(message(page, "hello")).to_be_visible()
