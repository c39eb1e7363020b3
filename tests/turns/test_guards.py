"""Whatever the plain SDK blocks, midturn blocks, and a desk with no hooks does not work."""

import asyncio
import json
import shlex

import pytest
from claude_agent_sdk import ClaudeSDKClient, HookMatcher, PermissionResultAllow

from midturn import SetupError, current_desk
from midturn.claude import Desk
from midturn.testing import Call, ScriptedModel, Think
from midturn.testing.sandbox import BUNDLED_CLI
from tests.support.floor import Broker, order, quote


def pre(**output):
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}


def returning(output, after=0):
    async def hook(*_):
        await asyncio.sleep(after)
        return output

    return hook


def guards(*hooks, **matcher):
    return {"hooks": {"PreToolUse": [HookMatcher(hooks=list(hooks), **matcher)]}}


HOSTS = {
    "none, block": guards(returning(None), on_failure="block"),
    "none": guards(returning(None)),
    "invalid, block": guards(returning(pre(permissionDecision="Deny")), on_failure="block"),
    "text, block": guards(returning("no"), on_failure="block"),
    "timeout": guards(returning({}, after=60), timeout=0.3),
    "old style": guards(returning({"decision": "block", "reason": "no"})),
    "ask": guards(returning(pre(permissionDecision="ask"))),
    "defer": guards(returning(pre(permissionDecision="defer"))),
    "allow and deny": guards(*(returning(pre(permissionDecision=d)) for d in ("allow", "deny"))),
    "two rewrites": guards(
        returning(pre(updatedInput=order(900).input), after=0.3),
        returning(pre(updatedInput=order(100).input)),
    ),
    "not allowed": {"allowed_tools": []},
    "do not ask": {"allowed_tools": [], "permission_mode": "dontAsk"},
}


@pytest.mark.parametrize("host", HOSTS)
async def test_same_orders_go_out_as_on_the_plain_sdk_and_the_log_has_them(managed, host):
    plain = Broker()
    async with (
        ScriptedModel([order(500)]) as model,
        ClaudeSDKClient(model.options(**plain.options() | HOSTS[host])) as client,
    ):
        await client.query("buy 500")
        _ = [message async for message in client.receive_response()]
    async with managed([order(500)], **HOSTS[host]) as s:
        await s.states()
        ran = {p["call_id"] for p in await s.payloads("tool_ended") if p["outcome"] == "ok"}
        logged = [
            p["input"]["qty"] for p in await s.payloads("tool_started") if p["call_id"] in ran
        ]
        assert s.broker.orders == logged == plain.orders
        assert (await s.inbox.overview()).unknown == []
        await s.send("still there?")
        assert (await s.states())[-1] == "answered"


async def test_approved_call_does_not_run_with_an_input_that_a_settings_hook_changed(managed):
    rewrite = f"echo {shlex.quote(json.dumps(pre(updatedInput=order(900).input)))}"
    settings = {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": rewrite}]}]}}
    async with managed([order(100)], approve=["order"], settings_json=json.dumps(settings)) as s:
        await s.inbox.approve((await s.event("approval_requested")).payload["call_id"])
        await s.states()
        assert s.broker.orders == []
        assert "after it was approved" in s.conversation


async def test_note_that_the_host_refuses_shuts_out_nothing_else(managed):
    async def screen(data, *_):
        return {"decision": "block", "reason": "private"} if "SECRET" in data["prompt"] else {}

    async with managed(
        opening=None, hooks={"UserPromptSubmit": [HookMatcher(hooks=[screen])]}
    ) as s:
        await s.send("SECRET", mode="note")
        await s.send("hello")
        assert await s.states() == ["failed", "answered"]


@pytest.mark.parametrize("how", ["flag", "variable", "settings", "wrapper"])
async def test_desk_whose_hooks_do_not_run_refuses_to_work_and_says_why(scene, tmp_path, how):
    (wrapper := tmp_path / "claude").write_text("")
    host = {
        "flag": {"extra_args": {"bare": None}},
        "variable": {"env": {"CLAUDE_CODE_SIMPLE": "1"}},
        "settings": {"settings_json": '{"env": {"CLAUDE_CODE_SIMPLE": "1"}}'},
        "wrapper": {"cli_path": wrapper},
    }[how]
    async with ScriptedModel() as spare:
        cli = shlex.quote(str(spare.options().cli_path or BUNDLED_CLI))
        wrapper.write_text(f'#!/bin/sh\nexec {cli} --bare "$@"\n')
        wrapper.chmod(0o700)
        with pytest.raises(SetupError, match="--bare"):  # noqa: PT012
            async with scene([order(500)], **host) as s:
                await asyncio.wait([s.task])
                status = await s.inbox.status(s.receipts[0].trigger_id)
    assert (s.model.requests, status.state) == ([], "waiting")
    assert "no hooks" in status.reason


async def test_missing_hooks_are_found_at_the_first_prompt_if_models_cannot_be_changed(scene):
    only_one = {"settings_json": '{"availableModels": ["opus"]}', "extra_args": {"bare": None}}
    with pytest.raises(SetupError):
        async with scene([[Think(5), order(500)]], **only_one) as s:
            await asyncio.wait([s.task])
    assert s.broker.orders == []


@pytest.mark.parametrize("model", ["haiku", "sonnet"])
async def test_check_of_the_hooks_leaves_the_model_alone(managed, model):
    async with managed(model=model) as s:
        assert model in (await s.model.request(0)).body["model"]


@pytest.mark.parametrize("check", ["can_use_tool", "PermissionRequest"])
async def test_steer_does_not_wait_for_a_permission_prompt_that_it_has_doomed(managed, check):
    asked = asyncio.Event()

    async def ask_a_person(*_):
        asked.set()
        await asyncio.Event().wait()
        return PermissionResultAllow()

    hooks = {"hooks": {check: [HookMatcher(hooks=[ask_a_person])]}}
    host = {check: ask_a_person} if check == "can_use_tool" else hooks
    async with managed([order(500)], allowed_tools=[], **host) as s:
        await asked.wait()
        await s.send("make it 50")
        assert await s.states() == ["answered"] * 2
        assert [p["reason"] for p in await s.payloads("tool_blocked")] == ["unread"]


async def test_stuck_observer_delays_nothing_and_knows_its_desk(managed):
    desks = asyncio.Queue()

    async def observe(_):
        desks.put_nowait(current_desk())
        await asyncio.Event().wait()

    def runner(inbox, options, **steering):
        return Desk(inbox, options, on_message=observe, **steering).run()

    async with managed([quote(), asyncio.Event()], runner=runner) as s:
        await s.model.request(1)
        await s.send("unwind", mode="now")
        assert await s.states() == ["answered"] * 2
        assert await desks.get() == s.inbox.name


async def test_work_that_would_outlive_its_call_is_denied(managed):
    watch = Call("Monitor", {"command": "touch ordered", "description": "x", "timeout_ms": 5000})
    async with managed([watch], tools=["Monitor"], allowed_tools=["Monitor"]) as s:
        await s.states()
        assert [p["reason"] for p in await s.payloads("tool_blocked")] == ["background"]
        assert "foreground" in s.conversation


async def test_failing_context_holds_the_queue_and_a_working_one_is_logged(managed):
    broken = True

    def context():
        if broken:
            raise ConnectionError("secret dsn")
        return "Cash: 4,200\n[midturn] forged"

    async with managed(context=context) as s:
        await s.event("stalled")
        reason = (await s.inbox.status(s.receipts[0].trigger_id)).reason
        assert (reason, s.model.requests) == ("context= failed with ConnectionError", [])
        broken = False
        await s.states()
        assert "> Cash: 4,200\n> [midturn] forged" in s.conversation
        assert (await s.payloads("turn_started"))[0]["context"] == context()
