"""What the examples share: a paper broker and a scripted model, so that no key is needed.

For real Claude, use `ClaudeAgentOptions(**BROKER)` in place of `scripted_options()`.
"""

import asyncio
from contextlib import asynccontextmanager

from claude_agent_sdk import create_sdk_mcp_server, tool

from midturn.claude import call_id
from midturn.testing import Call, ScriptedModel

QUOTE, ORDER = "mcp__broker__quote", "mcp__broker__order"


@tool("quote", "Get a stock's last price", {"symbol": str})
async def quote(args):
    await asyncio.sleep(3)
    return {"content": [{"type": "text", "text": "last 1520.40"}]}


@tool("order", "Buy a stock at the market", {"symbol": str, "qty": int})
async def order(args):
    print(f"broker: bought {args['qty']}, idempotency key {call_id()}", flush=True)
    return {"content": [{"type": "text", "text": f"filled {args['qty']}"}]}


BROKER = {
    "mcp_servers": {"broker": create_sdk_mcp_server("broker", tools=[quote, order])},
    "allowed_tools": [QUOTE, ORDER],
}


def script(request):
    """Plans a quote and an order for 500, and orders 50 if it hears "make it 50" in time."""
    if "filled" in request.text:
        return "(scripted) Done."
    if "make it 50" in request.text:
        return Call(ORDER, {"symbol": "INFY", "qty": 50})
    return [Call(QUOTE, {"symbol": "INFY"}), Call(ORDER, {"symbol": "INFY", "qty": 500})]


@asynccontextmanager
async def scripted_options():
    async with ScriptedModel(script) as model:
        yield model.options(**BROKER)
