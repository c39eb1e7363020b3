"""Running the demo: as a story, at the keyboard, or in the console."""

import asyncio
import secrets
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

from midturn.base.errors import MidturnError
from midturn.base.tasks import race
from midturn.base.validation import visible
from midturn.bus.bus import EventBus, logs_of
from midturn.claude import Desk
from midturn.cli.timeline import Timeline
from midturn.demo.broker import READ_ONLY, Fill, PaperBroker
from midturn.demo.trader import Trader
from midturn.inbox.inbox import SteeringInbox
from midturn.testing import Reply, Request, ScriptedModel
from midturn.values.events import EventKind

ZONE, OPENING = "Asia/Kolkata", "buy 500 INFY"
INTERJECTIONS = {1: "make it 50", 3: "what is my position?"}
"""What a second process sends while the model works on these requests."""
QUIET = ("configured", "claimed", "released", "handed", "reply")


async def main(*, live: bool, port: int | None) -> int:
    """Play the story; or with `live` or a `port`, let a person type."""
    pace = 0.7 if port is None else 2
    broker = PaperBroker(lambda _tool: asyncio.sleep(pace))
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="midturn-demo-"))
        bus = await stack.enter_async_context(EventBus(Path(folder, "desks.db")))
        inbox = SteeringInbox(bus, "equities")
        await inbox.configure(timezone=ZONE, sender="demo")
        if live:
            options = ClaudeAgentOptions(
                cwd=folder, tools=[], setting_sources=[], **broker.options()
            )
        else:
            trader = Trader(inbox, broker, pace, waits=port is not None)
            script = trader.reply if port is not None else partial(_interjecting, inbox, trader)
            model = await stack.enter_async_context(ScriptedModel(script))
            options = model.options(**broker.options())
        who = "real Claude" if live else "a SCRIPTED model (no key, no network, no bill)"
        print(f"Desk 'equities' in {ZONE}: a paper broker, the real Claude Code CLI, and {who}.\n")
        desk = Desk(inbox, options, read_only=READ_ONLY)
        work: Coroutine[Any, Any, int | None]
        if port is not None:
            work = _open_console(inbox, port)
        else:
            work = _read_keyboard(inbox) if live else _play(inbox, broker)
        return await race(desk.run(), _print_timeline(inbox), work) or 0


async def _print_timeline(inbox: SteeringInbox) -> None:
    timeline = Timeline(ZONE)
    async for event in inbox.bus.subscribe(inbox.name):
        line = timeline.line(event).partition(" ")[2]  # without the date
        if event.kind not in QUIET:
            print(
                visible(line),
                end="\n\n" if event.kind == EventKind.TURN_ENDED else "\n",
                flush=True,
            )


async def _interjecting(inbox: SteeringInbox, trader: Trader, request: Request) -> Reply:
    if text := INTERJECTIONS.get(request.index):
        command = ["-m", "midturn", "send", inbox.name, text, "--sender", "asha"]
        sender = await asyncio.create_subprocess_exec(
            *(sys.executable, *command, "--db", logs_of(inbox.bus).store.name),
            stdout=asyncio.subprocess.DEVNULL,
        )
        await sender.wait()
    return await trader.reply(request)


async def _play(inbox: SteeringInbox, broker: PaperBroker) -> int:
    await inbox.send(OPENING, sender="asha")
    history = []
    async with asyncio.timeout(120):
        async for event in inbox.bus.subscribe(inbox.name):
            history.append(event)
            if sum(e.kind == EventKind.TURN_ENDED for e in history) == 2:
                break
    await asyncio.sleep(0.1)  # the timeline is a subscriber like any other, a moment behind
    blocked = [e.payload["input"].get("qty") for e in history if e.kind == EventKind.TOOL_BLOCKED]
    joined = [e.payload["delivered"] for e in history if e.kind == EventKind.STEERING]
    states = [e.payload["state"] for e in history if e.kind == EventKind.SETTLED]
    checks = {
        "the order for 500 was blocked": blocked == [500],
        '"make it 50" was delivered into the running turn': joined[:1] == [True],
        "the broker filled 50, and nothing else": broker.book == [Fill("buy", 50, "INFY")],
        "the late question was requeued and answered": joined[1:] == [False]
        and states == ["answered"] * 3,
    }
    for claim, held in checks.items():
        print(f"{'ok' if held else 'FAILED':6} {claim}")
    return int(not all(checks.values()))


async def _read_keyboard(inbox: SteeringInbox) -> None:
    print(f'Type at any moment, such as "{OPENING}" and then "make it 50". Ctrl-D ends.\n')
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str | None]()

    def read() -> None:
        for line in sys.stdin:
            loop.call_soon_threadsafe(lines.put_nowait, line.strip())
        loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()  # a pool's thread would hold up the exit
    sent = []
    while (line := await lines.get()) is not None:
        try:
            sent.append(await inbox.send(line, sender="you"))
        except MidturnError as error:
            print(error)
    for receipt in sent:
        await inbox.wait(receipt.trigger_id)


async def _open_console(inbox: SteeringInbox, port: int) -> None:
    from midturn.server import create_app
    from midturn.server.serving import listen, serve_until_stopped

    await inbox.send("Hello. What can I try here?", sender="demo")
    token = secrets.token_urlsafe(24)
    listener, url = listen("127.0.0.1", port)
    url += f"#desk={inbox.name}&token={token}"
    print(
        f'Console: {url}\nType "{OPENING}", then "make it 50" or "stop". Ctrl-C ends.\n', flush=True
    )
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    await serve_until_stopped(create_app(inbox.bus, token=token), listener)
