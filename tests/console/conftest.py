"""Each test reaches the gateway as a floor does: browser, network, nginx under a sub-path."""

import re
from dataclasses import dataclass

import pytest_asyncio
from playwright.async_api import BrowserContext, expect

from midturn import EventBus, SteeringInbox
from midturn.server import Caller
from tests.console.network import PREFIX, Relay, nginx
from tests.support.browser import chromium, profile
from tests.support.gateway import hosting

EVERYTHING = ("read", "send", "control")


@dataclass
class Floor:
    bus: EventBus
    callers: dict[str, Caller]
    relay: Relay
    url: str
    context: BrowserContext

    async def desk(self, name="equities", **settings):
        inbox = SteeringInbox(self.bus, name)
        await inbox.configure(timezone="Asia/Kolkata", sender="ops", **settings)
        return inbox

    async def open(self, desk=None, token="asha", context=None):
        """A new tab on a desk or on the floor, once it is live."""
        page = await (context or self.context).new_page()
        await page.goto(f"{self.url}#token={token}&desk={desk.name if desk else ''}")
        await expect(page.get_by_label("Signed in as")).to_be_visible()
        await expect(page.get_by_role("status")).not_to_have_text(re.compile("Connecting|Loading"))
        return page


@pytest_asyncio.fixture(scope="package", loop_scope="package")
async def browser():
    async with chromium() as launched:
        yield launched


@pytest_asyncio.fixture(loop_scope="package")
async def floor(browser, path, tmp_path):
    callers = {
        "asha": Caller("asha", {"*": EVERYTHING}),
        "ravi": Caller("ravi", {"*": EVERYTHING}),
        "auditor": Caller("auditor", {"*": ["read"]}),
    }
    async with EventBus(path) as bus, hosting(bus, callers) as http:
        with nginx(tmp_path, http.base_url) as proxy:
            async with (relay := Relay(proxy)).listening() as port, profile(browser) as context:
                yield Floor(bus, callers, relay, f"http://127.0.0.1:{port}{PREFIX}", context)


@pytest_asyncio.fixture(loop_scope="package")
async def desk(floor):
    return await floor.desk()
