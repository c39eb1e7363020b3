"""In-process tools. CI runs this file at both ends of the SDK's range of mcp."""

import asyncio
import os
import signal

import pytest
from claude_agent_sdk import ClaudeSDKClient, create_sdk_mcp_server, tool

from midturn.claude import call_id
from midturn.claude.calls import FollowedCalls, follow_calls
from midturn.testing import Call, ScriptedModel


class Exchange:
    def __init__(self):
        self.started, self.go = asyncio.Queue(), asyncio.Event()

        @tool("order", "Place an order", {"refuse": bool})
        async def order(args):
            self.started.put_nowait(call_id())
            await self.go.wait()
            return {"content": [{"type": "text", "text": call_id()}], "is_error": args["refuse"]}

        self.server = create_sdk_mcp_server("x", tools=[order])

    def client(self, model, followed):
        options = model.options(mcp_servers={"x": self.server}, allowed_tools=["mcp__x"])
        return ClaudeSDKClient(follow_calls(options, followed))


def order(refuse=False):
    return Call("mcp__x__order", {"refuse": refuse})


async def drain(client):
    async for _ in client.receive_response():
        pass


async def test_clients_that_share_a_server_each_see_their_own_calls_id():
    exchange = Exchange()
    async with (
        ScriptedModel([order(), order()]) as model,
        exchange.client(model, FollowedCalls()) as one,
        exchange.client(model, FollowedCalls()) as two,
    ):
        await asyncio.gather(one.query("buy"), two.query("buy"))
        ids = {await exchange.started.get(), await exchange.started.get()}
        exchange.go.set()
        await asyncio.gather(drain(one), drain(two))
    blocks = [
        block
        for request in model.requests[2:]
        for message in request.body["messages"]
        for block in message["content"]
        if isinstance(block, dict) and block["type"] == "tool_result"
    ]
    assert {block["tool_use_id"] for block in blocks} == ids
    assert all(block["tool_use_id"] in str(block["content"]) for block in blocks)


@pytest.mark.parametrize("refuse", [False, True])
async def test_result_of_a_call_that_outlives_its_cli_is_known(refuse):
    exchange, followed = Exchange(), FollowedCalls()
    async with ScriptedModel([order(refuse)]) as model, exchange.client(model, followed) as client:
        await client.query("buy")
        call = await exchange.started.get()
        os.kill(client._transport._process.pid, signal.SIGKILL)
        with pytest.raises(Exception, match="-9"):
            await drain(client)
        exchange.go.set()
        expected = (refuse, [{"type": "text", "text": call}])
        assert await followed.result(call) == expected
        assert await followed.result(call) == expected  # also once it has ended
        assert await followed.result("toolu_elsewhere") is None


async def test_call_that_was_cut_has_no_result():
    exchange, followed = Exchange(), FollowedCalls()
    async with ScriptedModel([order()]) as model, exchange.client(model, followed) as client:
        await client.query("buy")
        call = await exchange.started.get()
        await client.interrupt()
        assert await followed.result(call) is None


def test_call_id_outside_a_tool_says_so():
    with pytest.raises(RuntimeError, match="only inside a tool"):
        call_id()
