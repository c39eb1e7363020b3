"""The gate on another agent loop: pydantic-ai, with its scripted test model.

The model plans an order for 500. "make it 50" arrives while it thinks, so that order is blocked.
"""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset, WrapperToolset

from midturn import EventBus, SteeringInbox, ToolCall


async def order(symbol: str, qty: int) -> str:
    """Buy a stock at the market."""
    print(f"broker: bought {qty} {symbol}")
    return f"filled {qty}"


class Gated(WrapperToolset):
    """Puts each call to the gate. The turn is the run's `deps`."""

    async def call_tool(self, name, tool_args, ctx, tool):
        turn = ctx.deps
        admission = await turn.admit(ToolCall(ctx.tool_call_id, name, tool_args))
        if not admission:
            print("blocked:", tool_args)
            return admission.reason
        result = await super().call_tool(name, tool_args, ctx, tool)
        await turn.end_call(ctx.tool_call_id, "ok", result)  # one that raises stays unknown
        return result


async def run(agent, inbox):
    async with inbox.turn() as turn, agent.iter(turn.prompt, deps=turn) as steps:
        async for step in steps:
            if Agent.is_call_tools_node(step):  # the model has answered
                await inbox.confirm()
            elif Agent.is_model_request_node(step) and (waiting := await inbox.take_text()):
                step.request.parts = [
                    *step.request.parts,
                    *ModelRequest.user_text_prompt(waiting).parts,
                ]
        turn.reply = steps.result.output


async def main():
    async def scripted(messages, _):
        if "filled" in str(messages):
            return ModelResponse([TextPart("(scripted) Bought 50.")])
        qty = 50 if "make it 50" in str(messages) else 500
        if qty == 500:
            await inbox.send("make it 50", sender="asha")  # typed while the model thinks
        return ModelResponse([ToolCallPart("order", {"symbol": "INFY", "qty": qty})])

    async with EventBus("gate.db") as bus:
        inbox = SteeringInbox(bus, "equities")
        tools = [Gated(FunctionToolset([order]))]
        agent = Agent(FunctionModel(scripted), instructions=inbox.instructions, toolsets=tools)
        sent = await inbox.send("buy 500 INFY", sender="asha")
        await run(agent, inbox)
        print((await inbox.wait(sent.trigger_id)).reply)


asyncio.run(main())
