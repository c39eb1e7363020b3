"""The host's own hooks, permission callback, system prompt and loop keep working."""

import asyncio
from contextlib import nullcontext

import pytest
from claude_agent_sdk import (
    AssistantMessage,
    ClaudeSDKClient,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    ResultMessage,
    StreamEvent,
)

from midturn import InvalidInputError, SteeringInbox
from midturn.claude import Desk, run_turn, with_steering
from midturn.testing import Fail
from tests.support import floor
from tests.support.floor import AGENTS, ORDER, QUOTE, delegate, order, quote, running, two_agents


def pre(callback, matcher=None):
    return {"PreToolUse": [HookMatcher(matcher, [callback])]}


def specific(event, **output):
    return {"hookSpecificOutput": {"hookEventName": event, **output}}


@pytest.mark.parametrize("check", ["PreToolUse", "can_use_tool", "PermissionRequest"])
@pytest.mark.parametrize("steer", [True, False])
async def test_gate_comes_after_a_slow_check_of_the_host(managed, check, steer):
    asked, allow = asyncio.Event(), asyncio.Event()
    new_input = order(499).input

    async def slow(*_):
        asked.set()
        await allow.wait()
        return {
            "PreToolUse": specific(check, permissionDecision="allow", updatedInput=new_input),
            "can_use_tool": PermissionResultAllow(updated_input=new_input),
            "PermissionRequest": specific(
                check, decision={"behavior": "allow", "updatedInput": new_input}
            ),
        }[check]

    host = (
        {check: slow}
        if check == "can_use_tool"
        else {"hooks": {check: [HookMatcher(hooks=[slow])]}}
    )
    async with managed([order(500)], allowed_tools=[], **host) as s:
        await asked.wait()
        if steer:
            assert (await s.send("stop")).in_flight == []
        allow.set()
        await s.states()
        assert s.broker.orders == ([] if steer else [499])
        ran = [p["input"]["qty"] for p in await s.payloads("tool_ended") if p["outcome"] == "ok"]
        assert ran == s.broker.orders


async def test_hosts_hooks_keep_their_matchers_and_outputs(managed):
    async def no_orders(*_):
        return specific(
            "PreToolUse", permissionDecision="deny", permissionDecisionReason="OVER-LIMIT"
        )

    async def remark(*_):
        return specific("PostToolUse", additionalContext="HOST-REMARK")

    hooks = pre(no_orders, ORDER) | {"PostToolUse": [HookMatcher(hooks=[remark])]}
    async with managed([[order(500), quote(hold=True)]], hooks=hooks) as s:
        await s.during("quote")
        await s.send("make it 50")
        await s.states()
        assert all(t in s.conversation for t in ("OVER-LIMIT", "HOST-REMARK", "make it 50"))
        assert [p["tool_name"] for p in await s.payloads("tool_started")] == [QUOTE]


@pytest.mark.parametrize("callback", [True, False])
async def test_gate_grants_no_permission_and_a_refused_call_holds_nothing_up(managed, callback):
    async def refuse(*_):
        return PermissionResultDeny(message="no")

    host = {"allowed_tools": [QUOTE], "can_use_tool": refuse if callback else None}
    with pytest.warns() if callback else nullcontext():
        async with managed([[order(500), quote(hold=True)]], **host) as s:
            await s.during("quote")
            await s.send("hold off", mode="now")
            await s.model.heard("hold off")
            assert (s.broker.orders, (await s.inbox.overview()).unknown) == ([], [])


@pytest.mark.parametrize("form", ["none", "text", "custom", "file", "preset", "append"])
async def test_system_prompt_is_kept_in_each_form(managed, tmp_path, form):
    (file := tmp_path / "prompt.md").write_text("HOUSE-RULES")
    preset = {"type": "preset", "preset": "claude_code"}
    prompt = {
        "none": None,
        "text": "HOUSE-RULES",
        "custom": {"type": "custom", "prompt": "HOUSE-RULES"},
        "file": {"type": "file", "path": str(file)},
        "preset": preset,
        "append": preset | {"append": "HOUSE-RULES"},
    }[form]
    async with managed(system_prompt=prompt) as s:
        system = (await s.model.request(0)).system
        assert s.inbox.instructions in system
        assert ("HOUSE-RULES" in system) == (form not in ("none", "preset"))


@pytest.mark.parametrize("partial", [True, False])
async def test_host_observes_every_message_even_if_it_raises(managed, partial):
    seen = []

    async def observe(message):
        seen.append(type(message))
        raise ValueError("a bug in the host")

    def runner(inbox, options, **steering):
        return Desk(inbox, options, on_message=observe, **steering).run()

    async with managed([quote()], runner=runner, include_partial_messages=partial) as s:
        assert await s.states() == ["answered"]
        assert seen.count(AssistantMessage) == 2
        assert seen[-1] is ResultMessage
        assert (StreamEvent in seen) == partial


async def test_desks_never_see_each_others_messages(managed):
    async with managed([quote(hold=True)]) as s:
        await s.during("quote")
        other = SteeringInbox(s.inbox.bus, "metals")
        async with running(Desk(other, s.options).run()):
            await floor.final(other, await other.send("buy gold"))
        await s.states()
        assert ["buy gold" in r.text for r in s.model.requests] == [False, True, False]
        assert "buy 500" not in s.model.requests[1].text


async def test_tool_gets_the_id_of_its_call(scene):
    async with scene([[order(1), order(1)]]) as s:
        await s.states()
        assert s.broker.ids == [p["call_id"] for p in await s.payloads("tool_started")]
        assert len(set(s.broker.ids)) == 2


async def test_turn_that_the_cli_starts_places_no_order_and_confirms_nothing(scene):
    report, foreign = asyncio.Event(), asyncio.Event()
    main = [delegate(run_in_background=True), "launched", [foreign, order(500)], "the real answer"]
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0"}
    async with scene(two_agents(main, [[report, "report"]]), env=env, **AGENTS) as s:
        await s.states()
        report.set()
        await s.model.heard("<task-notification>")
        stop = await s.send("stop")
        await s.event("turn_started", trigger_id=stop.trigger_id)
        foreign.set()
        assert (await floor.final(s.inbox, stop)).reply == "the real answer"
        kinds = [e.kind for e in await s.inbox.bus.history(s.inbox.name, stop.seq)]
        assert kinds.index("tool_blocked") < kinds.index("delivered")
        assert (await s.payloads("tool_blocked"))[0]["had_read"] == []
        assert s.broker.orders == []


async def test_leaving_the_loop_early_lets_the_order_finish(managed):
    async def runner(inbox, options, **steering):
        async with (
            ClaudeSDKClient(with_steering(options, inbox, **steering)) as client,
            inbox.turn() as turn,
        ):
            async for _ in run_turn(client, turn):
                await s.during("order")
                break

    async with managed([[order(500, seconds=0.3), order(501)]], runner=runner) as s:
        await s.task
        assert (s.broker.fills, s.broker.orders, await s.states()) == (
            [500],
            [500],
            ["interrupted"],
        )


async def test_new_client_for_each_turn_is_given_the_text_again(managed):
    async def runner(inbox, options, **steering):
        options = with_steering(options, inbox, **steering)
        while True:
            async with inbox.turn() as turn, ClaudeSDKClient(options) as client:
                _ = [message async for message in run_turn(client, turn)]

    async with managed([Fail(500)], runner=runner) as s:
        assert await s.states() == ["answered"]
        assert "> buy 500" in s.conversation
        assert "possible repeat" in s.conversation


async def test_prompt_that_the_hosts_hook_refuses_is_not_delivered(managed):
    async def refuse(*_):
        return {"decision": "block", "reason": "market closed"}

    async with managed(hooks={"UserPromptSubmit": [HookMatcher(hooks=[refuse])]}) as s:
        assert await s.states() == ["interrupted"]
        assert (s.model.requests, await s.payloads("delivered")) == ([], [])


async def test_misuse_is_named(managed):
    async with managed(opening=None) as s:
        with pytest.raises(InvalidInputError, match="list of tool names"):
            with_steering(s.options, s.inbox, approve=ORDER)
        with pytest.raises(InvalidInputError, match="steered already"):
            Desk(s.inbox, with_steering(s.options, s.inbox))
        with pytest.raises(InvalidInputError, match="with_steering"):
            await anext(run_turn(ClaudeSDKClient(s.options), None))
