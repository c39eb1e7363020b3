"""Promise 11 and approvals, through the real CLI."""

import asyncio
import sys
from dataclasses import replace

import pytest
from claude_agent_sdk import PermissionResultDeny, tool

from midturn import OutcomeUnknownError, current_desk
from midturn.testing import Call, Drop, Fail, Stop
from tests.support import flaky_broker
from tests.support.floor import AGENTS, ORDER, Broker, delegate, order, quote, two_agents
from tests.support.postgres import await_port, free_port


@pytest.mark.parametrize("fault", ["die", "hang", "http"])
async def test_broker_that_gives_no_answer_gets_no_second_order(managed, tmp_path, fault):
    book, port = tmp_path / "book", free_port()
    command = [flaky_broker.__file__, str(book), fault, str(port)]
    server = {"command": sys.executable, "args": command}
    if fault == "http":
        process = await asyncio.create_subprocess_exec(sys.executable, *command)
        await asyncio.to_thread(await_port, port)
        server = {"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}
    host = {"mcp_servers": {"broker": server}, "env": {"MCP_TOOL_TIMEOUT": "3000"}}
    async with managed([order(500), order(501)], **host) as s:
        await s.states()
        assert book.read_text().split() == ["500"]
        assert [call.input["qty"] for call in (await s.inbox.overview()).unknown] == [500]
    if fault == "http":
        await process.wait()


async def test_shell_command_that_times_out_is_unknown(managed):
    script = [Call("Bash", {"command": "sleep 9; true", "timeout": 200}), order(1)]
    async with managed(script, tools=["Bash"], allowed_tools=["Bash", ORDER]) as s:
        await s.states()
        assert (len((await s.inbox.overview()).unknown), s.broker.orders) == (1, [])


@pytest.mark.parametrize("how", [Stop("refusal"), Drop()], ids=["refusal", "drop"])
async def test_order_that_the_cli_cuts_is_never_logged_as_not_run(managed, how):
    broker = Broker()
    script = [[order(500, seconds=1), broker.busy["order"], how], order(501)]
    async with managed(script, broker=broker) as s:
        await s.states()
        (outcome,) = (
            p["outcome"] for p in await s.payloads("tool_ended") if p["input"]["qty"] == 500
        )
        assert outcome == ("ok" if 500 in broker.fills else "unknown")
        assert outcome == "ok" or broker.orders == [500]


async def test_fill_by_a_subagent_that_then_fails_is_told_before_the_next_order(managed):
    script = two_agents([delegate()], [order(500), *[Fail(500)] * 9])
    async with managed(script, **AGENTS) as s:
        assert await s.states() == ["answered"]
        assert "FILLED-500" in s.conversation


async def test_fill_by_a_subagent_that_runs_out_of_turns_is_told_before_the_next_order(managed):
    agents = {"helper": replace(AGENTS["agents"]["helper"], maxTurns=1)}
    async with managed(two_agents([delegate()], [order(500)]), **AGENTS | {"agents": agents}) as s:
        assert await s.states() == ["answered"]
        assert "FILLED-500" in s.conversation


def failing(error):
    @tool("sell", "Sell", {})
    async def sell(_):
        raise error

    broker = Broker()
    return {"broker": broker, **broker.options(sell)}


async def test_reconcile_is_asked_within_the_turn_and_the_model_hears_before_it_acts(scene):
    async def reconcile(call):
        await s.event("tool_blocked", reason="unknown_outcome")
        return f"{call.tool_name} on {current_desk()} sold 7."

    def script(request):
        if "sold 7." in request.text:
            return "done" if s.broker.orders else order(1)
        return [Call("mcp__broker__sell"), order(500), asyncio.Event()][request.index]

    async with scene(script, reconcile=reconcile, **failing(OutcomeUnknownError())) as s:
        assert await s.states() == ["answered"]
        assert f"mcp__broker__sell on {s.inbox.name} sold 7." in s.conversation
        assert s.broker.orders == [1]


async def test_failed_call_is_not_repeated_until_another_result_has_been_read(scene):
    sell = Call("mcp__broker__sell")
    async with scene([sell, sell, [quote(), sell], sell], **failing(TimeoutError())) as s:
        await s.states()
        assert [p["reason"] for p in await s.payloads("tool_blocked")] == ["repeat"] * 2
        assert [p["outcome"] for p in await s.payloads("tool_ended")] == ["error", "ok", "error"]
        assert "may have taken effect" in s.model.requests[2].text


@pytest.mark.parametrize(
    "approve",
    [["order"], [" MCP__broker__ORDER "], ["*order"], lambda call: call.input["qty"] > 100],
    ids=["bare", "case", "glob", "function"],
)
async def test_approved_call_runs_although_allowed_tools_lacks_it(managed, approve):
    async with managed([order(500)], approve=approve, allowed_tools=[]) as s:
        request = (await s.event("approval_requested")).payload
        assert s.broker.orders == []
        assert request["call_id"] in (await s.inbox.status(s.receipts[0].trigger_id)).reason
        await s.inbox.approve(request["call_id"])
        await s.states()
        assert s.broker.orders == [500]


@pytest.mark.parametrize("guard", ["rule", "callback"])
async def test_approval_does_not_override_the_hosts_no(managed, guard):
    async def refuse(*_):
        return PermissionResultDeny(message="no")

    host = {"disallowed_tools": ["Bash(touch:*)"]} if guard == "rule" else {"can_use_tool": refuse}
    script = [Call("Bash", {"command": "touch ordered"})]
    async with managed(script, approve=["bash"], tools=["Bash"], allowed_tools=[], **host) as s:
        await s.inbox.approve((await s.event("approval_requested")).payload["call_id"])
        await s.states()
        assert not (s.options.cwd / "ordered").exists()
        assert (await s.inbox.overview()).unknown == []


async def test_approval_by_size_and_a_rejection_that_says_why(scene):
    async with scene([order(5), order(500)], approve=lambda c: c.input["qty"] > 100) as s:
        request = (await s.event("approval_requested")).payload
        await s.inbox.reject(request["call_id"], reason="over the day's limit")
        await s.states()
        assert s.broker.orders == [5]
        assert "> over the day's limit" in s.conversation


async def test_mistyped_approval_blocks_side_effects_and_names_the_nearest(scene):
    async with scene([[quote(), order(500)]], approve=["ordr"]) as s:
        await s.states()
        (blocked,) = await s.payloads("tool_blocked")
        assert f"The nearest is {ORDER!r}" in blocked["detail"]
        assert s.broker.orders == []


async def test_agents_shell_has_neither_the_store_nor_the_token(scene, monkeypatch):
    monkeypatch.setenv("MIDTURN_DB", "the-store")
    monkeypatch.setenv("MIDTURN_TOKEN", "the-token")
    script = [Call("Bash", {"command": "env"})]
    async with scene(script, tools=["Bash"], allowed_tools=["Bash"]) as s:
        await s.states()
        assert "PATH=" in s.conversation
        assert "the-store" not in s.conversation
        assert "the-token" not in s.conversation
