"""The console, in Chromium, on a gateway in another process."""

import base64
import re
import shutil
import subprocess
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.command import MIDTURN, TOKEN, serving
from tests.support.floor import ORDER, order, payloads, png, quote
from tests.support.postgres import await_port

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PASTE = """(box, data) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(data), (c) => c.charCodeAt(0));
    clipboardData.items.add(new File([bytes], "chart.png", { type: "image/png" }));
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
}"""

expect.set_options(timeout=20_000)


@pytest.fixture
async def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        opened, faults = await browser.new_page(), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda r: "//127.0.0.1:" in r.url or faults.append(r.url))
        yield opened
        await browser.close()
    assert faults == []


@asynccontextmanager
async def console(page, path, desk):
    with serving(path) as server:
        await page.goto(f"{server.url}/#desk={desk.name}&token={TOKEN}")
        await expect(page.get_by_role("status")).to_contain_text("unner")
        yield server


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message")).to_have_value("")
    return page.locator(".message", has_text=text)


async def test_message_shows_each_state_beside_the_calls(page, path, managed):
    script = [[quote(hold=True), order(500)], order(50), "Bought 50."]
    async with managed(script) as s, console(page, path, s.inbox):
        await s.during("quote")
        message = await say(page, "make it 50")
        await expect(message).to_contain_text("Saved · waiting behind quote(")
        await expect(page.get_by_role("status")).to_contain_text("Runner alive")
        s.broker.go.set()
        await expect(message).to_contain_text("Answered")
        await expect(page.locator(".blocked")).to_contain_text("planned without “make it 50”")
        await expect(page.locator(".reply")).to_contain_text("Bought 50.")
        assert TOKEN not in page.url


async def test_lateness_is_spelled_out_and_halt_needs_no_model(page, path, managed):
    async with managed([[order(500, hold=True), order(501)]]) as s, console(page, path, s.inbox):
        await s.during("order")
        late = re.compile(r"Too late: this order went out \d+\.\d s earlier: order\(qty=500")
        await expect(await say(page, "stop")).to_contain_text(late)
        await page.get_by_role("button", name="Halt").click()
        await expect(page.get_by_role("status")).to_contain_text("Paused")
        assert await s.states() == ["cancelled"]
        assert (s.broker.fills, len(s.model.requests)) == ([500], 1)
        await page.get_by_role("button", name="Resume").click()
        await expect(page.get_by_role("status")).to_contain_text("idle")


async def test_calls_are_approved_and_rejected_by_keyboard(page, path, managed):
    async with managed([order(1), order(2)], approve=[ORDER]) as s, console(page, path, s.inbox):
        for qty, verdict in [(1, "Reject"), (2, "Approve")]:
            call = page.locator(".call", has_text=f"qty={qty}")
            await call.get_by_role("button", name=verdict).press("Enter")
        await s.states()
        assert s.broker.fills == [2]


async def test_modes_pasting_editing_and_retracting(page, path, desk):
    async with console(page, path, desk):
        await expect(page.get_by_role("status")).to_have_text("No runner alive")
        await page.get_by_label("Mode").select_option("follow_up")
        await page.get_by_label("Message").evaluate(PASTE, base64.b64encode(png().data).decode())
        message = await say(page, "this chart")
        await expect(message.get_by_role("img")).to_have_js_property("naturalWidth", 8)
        await message.get_by_role("button", name="Edit").click()
        markup = '<img src=x onerror="document.title=1"><b>bold</b>'
        await expect((await say(page, markup)).locator(".body")).to_have_text(markup)
        await page.get_by_role("button", name="Retract").click()
        await expect(page.locator(".message")).to_contain_text("Retracted")
    (received,) = await payloads(desk, "received")
    assert (received["mode"], len(received["attachments"])) == ("follow_up", 1)


async def test_reload_and_server_restart_leave_no_gap_and_no_repeat(page, path, desk):
    bodies = page.locator(".message .body")
    async with console(page, path, desk) as server:
        await say(page, "one")
        await page.reload()
        await expect(bodies).to_have_text(["one"])
        server.kill()
    await expect(page.get_by_role("status")).to_contain_text("Not connected")
    await desk.send("two")
    await page.get_by_label("Message").fill("three")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("not confirmed")
    with serving(path, port=server.port):
        await page.keyboard.press("Enter")
        await expect(bodies).to_have_text(["one", "two", "three"])


async def test_web_demo_takes_a_correction_typed_mid_turn(page):
    command, env = [MIDTURN, "demo", "--web", "--port", "0"], {"BROWSER": shutil.which("true")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line for line in demo.stdout if line.startswith("Console")).split()[1]
            await_port(urlsplit(url).port)
            await page.goto(url)
            await expect(page.get_by_role("status")).to_contain_text("Runner alive")
            await say(page, "buy 500")
            await expect(page.locator(".call")).to_contain_text("quote")
            await say(page, "make it 50")
            await expect(page.locator(".reply")).to_contain_text("Bought 50 INFY")
        finally:
            demo.terminate()
    assert demo.returncode == 0


async def test_it_asks_for_the_token_and_fits_a_phone(page, path, desk):
    await desk.send("unbroken" * 100)
    await page.set_viewport_size({"width": 360, "height": 640})
    with serving(path) as server:
        await page.goto(server.url)
        await page.get_by_label("Access token").fill(TOKEN)
        await page.keyboard.press("Enter")
        await expect(page.locator(".message")).to_be_visible()
        for name in ("Halt", "Send"):
            await expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
        assert await page.locator("main").evaluate("main => main.scrollWidth") <= 360
