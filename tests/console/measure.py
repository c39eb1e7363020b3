"""How long a desk of 100,000 events takes to open at its newest: `python -m tests.console.measure`.

Each round is a new browser profile, so nothing is cached. The first also meets a gateway that has
not loaded the desk. The clock is the page's own, from the start of its navigation.
"""

import asyncio
import statistics
import tempfile

from midturn import EventBus, SteeringInbox
from tests.console.trading import call, emit, ran, report, said
from tests.support.browser import chromium, profile
from tests.support.command import TOKEN, serving

EVENTS, ROUNDS = 100_000, 7
WATCH = """window.shown = new Promise((resolve) => requestAnimationFrame(function look() {
    const last = document.querySelector(".said:last-child strong");
    const seen = last?.textContent === "last" && last.getBoundingClientRect().top < innerHeight;
    requestAnimationFrame(seen ? () => resolve(performance.now()) : look);
}))"""


def trade(n):
    return *ran(call(f"c{n}", side="buy", qty=n), report(n, n)), said(n, f"Bought **{n}** INFY.")


async def fill(path):
    async with EventBus(path) as bus:
        desk = SteeringInbox(bus, "equities")
        for first in range(0, EVENTS // 3, 100):
            await emit(desk, *(entry for n in range(first, first + 100) for entry in trade(n)))
        await emit(desk, said(-1, "The **last** word."))


async def main(path):
    await fill(path)
    times = []
    async with chromium() as browser:
        with serving(path) as server:
            for _ in range(ROUNDS):
                async with profile(browser) as context:
                    page = await context.new_page()
                    await page.add_init_script(WATCH)
                    await page.goto(f"{server.url}/#desk=equities&token={TOKEN}")
                    times.append(await page.evaluate("shown"))
    median = statistics.median(times)
    print(f"first {times[0]:.0f} ms, median {median:.0f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(f"{folder}/desks.db"))
