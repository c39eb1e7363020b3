"""A broker that answers as real ones do, and a desk that trades with it through the real CLI."""

import asyncio
import json
from contextlib import asynccontextmanager

from claude_agent_sdk import create_sdk_mcp_server, tool

from midturn.base.errors import OutcomeUnknownError
from midturn.bus.bus import logs_of
from midturn.claude import Desk
from midturn.testing import Call, ScriptedModel
from midturn.values.payloads import Said, ToolEnded, ToolStarted
from tests.support.floor import running

ORDER, QUOTE = "mcp__live__order", "mcp__live__quote"
ORDER_ID = 2027010400000012345  # more digits than a JavaScript number has


def quote(symbol="INFY"):
    return Call(QUOTE, {"symbol": symbol})


def order(qty, symbol="INFY"):
    return Call(ORDER, {"side": "buy", "symbol": symbol, "qty": qty})


def report(qty, filled):
    """The status comes last, far past the first 300 characters."""
    return json.dumps(
        {
            "order_id": ORDER_ID,
            "exchange": "NSE",
            "product": "CNC",
            "order_type": "LIMIT",
            "validity": "DAY",
            "exchange_order_id": "1100000012345678",
            "exchange_timestamp": "2027-01-04T09:15:02.114+05:30",
            "charges": {"brokerage": 20.0, "stt": 304.08, "exchange": 9.88, "gst": 5.38},
            "quantity": qty,
            "average_price": 1520.4,
            "filled_quantity": filled,
            "status": "COMPLETE" if filled == qty else "PARTIALLY_FILLED",
        }
    )


class Broker:
    """While `open` is clear, calls hang. An order for "LOST" fills, and gets no answer."""

    def __init__(self):
        self.fills, self.open, self.called = [], asyncio.Event(), asyncio.Event()
        self.open.set()

    def options(self):
        async def answer(text):
            self.called.set()
            await self.open.wait()
            return {"content": [{"type": "text", "text": text}]}

        @tool("quote", "Get a price", {"symbol": str})
        async def get_quote(args):
            return await answer(json.dumps({"bid": 1520.35, "ask": 1520.45, "volume": 1843211}))

        @tool("order", "Place an order", {"side": str, "symbol": str, "qty": int})
        async def place(args):
            self.fills.append(args["qty"])
            if args["symbol"] == "LOST":
                raise OutcomeUnknownError("the broker did not answer in 30 s")
            return await answer(report(args["qty"], min(args["qty"], 200)))

        server = create_sdk_mcp_server("live", tools=[get_quote, place])
        return {"mcp_servers": {"live": server}, "allowed_tools": ["mcp__live"]}


@asynccontextmanager
async def trading(inbox, script, *, tools=(), **steering):
    """Run the desk on a scripted model, and give its broker."""
    broker = Broker()
    async with ScriptedModel(script) as broker.model:
        options = broker.model.options(**broker.options(), tools=list(tools))
        async with running(Desk(inbox, options, read_only=[QUOTE], **steering).run()):
            try:
                yield broker
            finally:
                broker.open.set()


def call(call_id, tool_name=ORDER, side_effects=True, **arguments):
    """A call as events describe it."""
    described = {"call_id": call_id, "tool_name": tool_name, "input": arguments}
    return described | {"side_effects": side_effects, "agent_id": None}


def started(described):
    return ToolStarted, described | {"had_read": [], "turn": None}


def ended(described, result="", outcome="ok", **more):
    return ToolEnded, described | {"outcome": outcome, "result": result} | more


def ran(described, *args, **more):
    return started(described), ended(described, *args, **more)


def said(n, text=None):
    return Said, {
        "text": text or f"Line {n}",
        "turn": None,
        "block_id": f"b{n}",
        "continues": False,
    }


async def emit(inbox, *entries):
    """Append (payload type, keys) pairs to a desk's log, as its runner would."""
    journal = logs_of(inbox.bus).journal(inbox.name)
    await journal.run(lambda draft: [draft.emit(kind, **keys) for kind, keys in entries])
