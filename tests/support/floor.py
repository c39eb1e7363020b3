"""A trading floor for tests: a mock broker, a scripted model, and a desk on the real CLI."""

import asyncio
import io
import uuid
from collections import defaultdict
from contextlib import (
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import apsw
from claude_agent_sdk import AgentDefinition, ClaudeSDKClient, create_sdk_mcp_server, tool
from PIL import Image
from pypdf import PdfWriter

from midturn import Attachment, EventBus, SteeringInbox
from midturn.claude import Desk, call_id, run_turn, with_steering
from midturn.testing import Call, ScriptedModel

ORDER, QUOTE, FAIL = "mcp__broker__order", "mcp__broker__quote", "mcp__broker__fail"
NEWER, OLDER = "claude-opus-5-6", "claude-sonnet-4-5"
AGENTS = {"tools": ["Agent"], "agents": {"helper": AgentDefinition("Works orders", "THE-HELPER")}}
STEERING = ("read_only", "approve", "transcribe", "reconcile", "context")


def quote(hold=False, seconds=0):
    """With `hold`, a call runs until the test sets `broker.go`."""
    return Call(QUOTE, {"hold": hold, "seconds": seconds})


def order(qty, hold=False, seconds=0):
    return Call(ORDER, {"qty": qty, "hold": hold, "seconds": seconds})


def fail(hold=False):
    return Call(FAIL, {"hold": hold, "seconds": 0})


def delegate(**extra):
    task = {"description": "work it", "prompt": "Work the order.", "subagent_type": "helper"}
    return Call("Agent", task | extra)


def from_helper(request):
    return "THE-HELPER" in request.system


def two_agents(main, helper):
    main, helper = iter(main), iter(helper)
    return lambda request: next(helper if from_helper(request) else main, "done")


def soon(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def png(red=0):
    Image.new("RGB", (8, 8), (red, 128, 128)).save(buffer := io.BytesIO(), "PNG")
    return Attachment(media_type="image/png", data=buffer.getvalue())


def pdf():
    (writer := PdfWriter()).add_blank_page(100, 100)
    writer.write(buffer := io.BytesIO())
    return Attachment(name="terms.pdf", data=buffer.getvalue())


@contextmanager
def store_down(path):
    """Every append to this SQLite file fails."""
    with closing(apsw.Connection(path)) as db:
        db.set_busy_timeout(5000)
        failing = "SELECT json('not JSON')"
        db.execute(f"CREATE TRIGGER down BEFORE INSERT ON midturn_events BEGIN {failing}; END")
        try:
            yield
        finally:
            db.execute("DROP TRIGGER down")


class Broker:
    def __init__(self):
        self.orders, self.fills, self.ids = [], [], []
        self.busy, self.go = defaultdict(asyncio.Event), asyncio.Event()

    def options(self, *more_tools):
        schema = {"hold": bool, "seconds": float}

        async def work(name, args, text, **extra):
            self.busy[name].set()
            await (self.go.wait() if args["hold"] else asyncio.sleep(args["seconds"]))
            return {"content": [{"type": "text", "text": text}], **extra}

        @tool("quote", "Get a price", schema)
        async def get_quote(args):
            return await work("quote", args, "last 1520.40")

        @tool("fail", "A call that the broker refuses", schema)
        async def refuse(args):
            return await work("fail", args, "exchange is down", is_error=True)

        @tool("order", "Place an order", schema | {"qty": int})
        async def place(args):
            self.orders.append(args["qty"])
            with suppress(RuntimeError):  # the contract tests run without midturn
                self.ids.append(call_id())
            result = await work("order", args, f"FILLED-{args['qty']}")
            self.fills.append(args["qty"])
            return result

        server = create_sdk_mcp_server("broker", tools=[get_quote, refuse, place, *more_tools])
        return {"mcp_servers": {"broker": server}, "allowed_tools": ["mcp__broker", "Agent"]}


async def event(inbox, kind, nth=1, **payload):
    """Wait for the nth event of this kind whose payload has these values."""
    async with asyncio.timeout(30), aclosing(inbox.bus.subscribe(inbox.name)) as events:
        async for seen in events:
            if (
                seen.kind == kind
                and payload.items() <= seen.payload.items()
                and not (nth := nth - 1)
            ):
                return seen
    raise AssertionError("the subscription ended")


async def payloads(inbox, kind):
    return [e.payload for e in await inbox.bus.history(inbox.name) if e.kind == kind]


async def final(inbox, receipt):
    return await asyncio.wait_for(inbox.wait(receipt.trigger_id), 40)


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def own_runner(inbox, options, **steering):
    async with ClaudeSDKClient(with_steering(options, inbox, **steering)) as client:
        while True:
            async with inbox.turn() as turn:
                async for _ in run_turn(client, turn):
                    pass


def managed_runner(inbox, options, **steering):
    return Desk(inbox, options, **steering).run()


@dataclass
class Scene:
    inbox: SteeringInbox
    model: ScriptedModel
    broker: Broker
    receipts: list = field(default_factory=list)

    async def send(self, text="", **fields):
        self.receipts.append(await self.inbox.send(text, **{"sender": "asha"} | fields))
        return self.receipts[-1]

    async def restart(self, lose=None):
        """Drain the runner and start another. In between, the call `lose` gets no answer."""
        self.task.cancel()
        await asyncio.wait([self.task])
        if lose:
            async with EventBus(self.location) as bus:
                await (inbox := SteeringInbox(bus, self.inbox.name)).send("lose it")
                async with inbox.turn() as turn:
                    await turn.admit(lose)
        await self.start()

    async def during(self, tool_name):
        await asyncio.wait_for(self.broker.busy[tool_name].wait(), 30)

    async def event(self, kind, nth=1, **payload):
        return await event(self.inbox, kind, nth, **payload)

    async def payloads(self, kind):
        return await payloads(self.inbox, kind)

    async def states(self):
        """Let the broker go, wait for every message sent, and give their final states."""
        self.broker.go.set()
        return [(await final(self.inbox, receipt)).state for receipt in self.receipts]

    @property
    def conversation(self):
        return [r for r in self.model.requests if not from_helper(r)][-1].text


@asynccontextmanager
async def scene(location, script=(), *, runner=managed_runner, opening="buy 500 INFY", **options):
    """`options` are the SDK's, those of `with_steering`, and `settings` for the desk.

    The SDK's own `settings` are `settings_json` here.
    """
    broker, settings = options.pop("broker", None) or Broker(), options.pop("settings", {})
    options |= {"settings": options.pop("settings_json", None)}
    steering = {"read_only": [QUOTE, FAIL]} | {k: options.pop(k) for k in STEERING if k in options}
    async with ScriptedModel(script) as model, EventBus(location) as bus:
        s = Scene(SteeringInbox(bus, f"desk-{uuid.uuid4().hex[:8]}"), model, broker)
        await s.inbox.configure(**settings)
        s.options = model.options(**broker.options() | options)
        s.location = location
        async with AsyncExitStack() as runners:

            async def start():
                job = running(runner(s.inbox, s.options, **steering))
                s.task = await runners.enter_async_context(job)

            s.start = start
            await start()
            try:
                if opening:
                    await s.send(opening)
                yield s
            finally:
                broker.go.set()
