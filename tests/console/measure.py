"""How long a desk of 100,000 events takes to open at its newest: `python -m tests.console.measure`.

Each round is a new browser profile, so nothing is cached. The first also meets a gateway that has
not loaded the desk. The clock is the page's own, from the start of its navigation. A desk of one
event takes turns with it, to show what the browser and the machine cost.
"""

import asyncio
import statistics
import tempfile

from midturn import EventBus, SteeringInbox
from tests.console.trading import call, emit, ran, report, said
from tests.support.browser import chromium, profile
from tests.support.command import TOKEN, serving

EVENTS, ROUNDS = 100_000, 5
DESKS = ("long", "short")
WATCH = """window.shown = new Promise((resolve) => requestAnimationFrame(function look() {
    const last = document.querySelector(".said:last-child strong");
    const seen = last?.textContent === "last" && last.getBoundingClientRect().top < innerHeight;
    requestAnimationFrame(seen ? () => resolve(performance.now()) : look);
}))"""


def trade(n):
    return *ran(call(f"c{n}", side="buy", qty=n), report(n, n)), said(n, f"Bought **{n}** INFY.")


async def fill(path):
    async with EventBus(path) as bus:
        desk = SteeringInbox(bus, "long")
        for first in range(0, EVENTS // 3, 100):
            await emit(desk, *(entry for n in range(first, first + 100) for entry in trade(n)))
        for name in DESKS:
            await emit(SteeringInbox(bus, name), said(-1, "The **last** word."))


async def main(path):
    await fill(path)
    times = {name: [] for name in DESKS}
    async with chromium() as browser:
        with serving(path) as server:
            for name in DESKS * ROUNDS:
                async with profile(browser) as context:
                    page = await context.new_page()
                    await page.add_init_script(WATCH)
                    await page.goto(f"{server.url}/#desk={name}&token={TOKEN}")
                    times[name].append(await page.evaluate("shown"))
    for name, taken in times.items():
        first, median, best = taken[0], statistics.median(taken), min(taken)
        print(f"{name}: first {first:.0f} ms, median {median:.0f} ms, best {best:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(f"{folder}/desks.db"))
