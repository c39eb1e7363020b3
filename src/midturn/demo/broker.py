"""A paper broker: two tools, and no money."""

import asyncio
from typing import Any

from claude_agent_sdk import create_sdk_mcp_server, tool

QUOTE, ORDER = "mcp__broker__quote", "mcp__broker__order"
PRICE = 1520.40


class PaperBroker:
    def __init__(self, pace: float) -> None:
        self.pace = pace
        """Roughly the seconds that one step takes."""
        self.fills: list[int] = []

    def options(self) -> dict[str, Any]:
        @tool("quote", "Get a stock's last price", {"symbol": str})
        async def quote(args: dict[str, Any]) -> dict[str, Any]:
            await asyncio.sleep(self.pace * 0.7)
            return {"content": [{"type": "text", "text": f"LAST {PRICE:.2f}"}]}

        @tool("order", "Buy a stock at the market, on paper", {"symbol": str, "qty": int})
        async def order(args: dict[str, Any]) -> dict[str, Any]:
            self.fills.append(args["qty"])
            await asyncio.sleep(self.pace * 0.7)
            return {"content": [{"type": "text", "text": f"FILLED {args['qty']} at {PRICE:.2f}"}]}

        return {
            "system_prompt": "You run a paper-trading desk. Get a quote before an order. Be brief.",
            "mcp_servers": {"broker": create_sdk_mcp_server("broker", tools=[quote, order])},
            "allowed_tools": [QUOTE, ORDER],
        }
