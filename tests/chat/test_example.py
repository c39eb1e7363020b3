"""The `useChat` example, in Chromium."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.chat.cable import cable
from tests.support.browser import page as page

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/use_chat"


@pytest.fixture
def server():
    if not (EXAMPLE / "node_modules").exists():
        pytest.skip("The example's packages are not installed: npm --prefix examples/use_chat ci")
    subprocess.run(["npm", "--prefix", EXAMPLE, "run", "build"], check=True, capture_output=True)
    command = [sys.executable, "-m", "examples.use_chat.server"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().split()[1]
            yield process
        finally:
            process.send_signal(signal.SIGINT)


async def test_order_is_corrected_approved_and_survives_a_reload_and_a_lost_network(page, server):
    async def say(text):
        await page.get_by_label("Message").fill(text)
        await page.keyboard.press("Enter")

    async with cable(server.url) as (url, cut):
        await page.goto(url)
        await say("buy 500 INFY")
        await expect(page.locator(".call")).to_contain_text("quote")
        await say("make it 50")
        await expect(page.get_by_role("button", name="Approve")).to_be_visible()
        await page.reload()
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator("article").last).to_contain_text("(scripted) Bo")
        cut()
        await page.get_by_role("button", name="Reconnect").click()
        await expect(page.locator("article")).to_have_text(
            [
                "buy 500 INFY",
                re.compile(r"^Let me get the latest price first\.[^ ]+quote \S+last 1520\.40$"),
                "make it 50",
                re.compile(r'^\S+ \S+"qty":50}filled 50\(scripted\) Bought 50 INFY [^(]+paper\.$'),
            ]
        )
        await say("buy 7")
        await expect(page.locator(".call")).to_have_count(3)
        await page.get_by_role("button", name="Stop").click()
        await expect(page.locator("article").last).to_contain_text("Stopped.")
    server.send_signal(signal.SIGINT)
    assert re.findall(r"bought (\d+)", server.stdout.read()) == ["50"]
