"""What midturn assumes about the SDK and its CLI, without midturn. An upgrade fails here first."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from claude_agent_sdk import ClaudeSDKClient, HookMatcher, ResultMessage, SystemMessage, UserMessage

from midturn.testing import Fail, ScriptedModel
from tests.support.floor import (
    AGENTS,
    NEWER,
    OLDER,
    Broker,
    delegate,
    fail,
    order,
    quote,
    two_agents,
)

EVENTS = (
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "SubagentStart",
)


def context(event, text):
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}


@asynccontextmanager
async def bare(script=(), outputs=None, **options):
    broker, fired = Broker(), []

    async def hook(data, *_):
        fired.append(data)
        return (outputs or {}).get(data["hook_event_name"], {})

    async def ask(text, **extra):
        async def prompt():
            yield {
                "type": "user",
                "message": {"role": "user", "content": text},
                "uuid": sent,
                **extra,
            }

        sent = str(uuid.uuid4())
        await client.query(prompt())
        return sent

    async def until(kind=ResultMessage, wanted=lambda _: True):
        async with asyncio.timeout(30):
            async for message in client.receive_messages():
                if isinstance(message, kind) and wanted(message):
                    return message
        raise AssertionError("the CLI ended")

    defaults = {
        "hooks": {e: [HookMatcher(hooks=[hook])] for e in EVENTS},
        "include_partial_messages": True,
    }
    async with (
        ScriptedModel(script) as model,
        ClaudeSDKClient(model.options(**broker.options() | defaults | options)) as client,
    ):
        yield SimpleNamespace(
            model=model, client=client, broker=broker, fired=fired, ask=ask, until=until
        )


async def test_post_is_for_successes_and_batch_closes_every_round():
    async with bare([[quote(), fail()]]) as c:
        sent = await c.ask("go")
        result = await c.until()
        assert [d["hook_event_name"] for d in c.fired] == [
            *("UserPromptSubmit", "PreToolUse", "PostToolUse"),
            *("PreToolUse", "PostToolUseFailure", "PostToolBatch"),
        ]
        assert len({d["prompt_id"] for d in c.fired}) == 1
        assert (result.user_message_uuids, result.terminal_reason) == ([sent], "completed")


@pytest.mark.parametrize("model", [NEWER, OLDER])
@pytest.mark.parametrize("units", [10_000, 10_002])
async def test_hook_context_holds_ten_thousand_utf16_units(model, units):
    text = "😀" * (units // 2)
    async with bare([quote()], {"PostToolUse": context("PostToolUse", text)}, model=model) as c:
        await c.ask("go")
        await c.until()
        assert (text in c.model.requests[1].text) == (units == 10_000)


async def test_stopping_from_batch_keeps_results_and_context():
    outputs = {
        "PostToolUse": context("PostToolUse", "FROM-POST"),
        "PostToolBatch": context("PostToolBatch", "FROM-BATCH") | {"continue": False},
    }
    async with bare([order(5)], outputs) as c:
        await c.ask("go")
        assert (await c.until()).terminal_reason == "hook_stopped"
        await c.ask("again")
        await c.until()
        assert all(t in c.model.requests[1].text for t in ("FILLED-5", "FROM-POST", "FROM-BATCH"))


async def test_interrupt_after_requesting_keeps_the_prompt():
    async with bare(lambda r: "done" if "again" in r.text else asyncio.Event()) as c:
        await c.ask("FIRST")
        await c.until(SystemMessage, lambda m: m.data.get("status") == "requesting")
        await c.client.interrupt()
        assert (await c.until()).terminal_reason.startswith("aborted")
        await c.ask("again")
        assert "FIRST" in (await c.model.heard("again")).text


async def test_prompt_with_priority_now_cuts_a_call_and_is_a_prompt_of_its_own():
    async with bare([[order(5), quote(hold=True)]]) as c:
        first = await c.ask("go")
        await c.broker.busy["quote"].wait()
        second = await c.ask("again", priority="now")
        assert [(await c.until()).user_message_uuids for _ in range(2)] == [[first], [second]]
        prompts = {d["prompt_id"] for d in c.fired if d["hook_event_name"] == "UserPromptSubmit"}
        assert len(prompts) == 2
        assert "FILLED-5" in (await c.model.heard("again")).text


async def test_interrupt_after_a_streamed_result_keeps_it_and_its_context():
    outputs = {"PostToolUse": context("PostToolUse", "FROM-POST")}
    async with bare([[order(5), quote(hold=True)]], outputs) as c:
        await c.ask("go")
        await c.until(UserMessage)
        await c.client.interrupt()
        await c.until()
        await c.ask("again")
        text = (await c.model.heard("again")).text
        assert "FILLED-5" in text
        assert "FROM-POST" in text


async def test_api_error_looks_like_success_and_leaves_the_prompt_in_the_history():
    async with bare([Fail(429)]) as c:
        await c.ask("FIRST")
        result = await c.until()
        assert (result.subtype, result.is_error, result.api_error_status) == ("success", True, 429)
        await c.ask("again")
        assert "FIRST" in (await c.model.heard("again")).text


@pytest.mark.parametrize(("on_failure", "orders"), [(None, [5]), ("block", [])])
async def test_pre_that_raises_blocks_only_when_asked_to(on_failure, orders):
    async def broken(*_):
        raise RuntimeError

    async with bare(
        [order(5)], hooks={"PreToolUse": [HookMatcher(hooks=[broken], on_failure=on_failure)]}
    ) as c:
        await c.ask("go")
        await c.until()
        assert c.broker.orders == orders


async def test_pre_callbacks_start_in_order_and_run_side_by_side():
    started, all_started = [], asyncio.Barrier(3)

    def callback(n):
        async def hook(*_):
            started.append(n)
            await all_started.wait()
            return {}

        return HookMatcher(hooks=[hook])

    async with bare([[order(1)] * 5], hooks={"PreToolUse": [*map(callback, range(3))]}) as c:
        await c.ask("go")
        await c.until()
        assert started == [0, 1, 2] * 5


@pytest.mark.parametrize("foreground", ["1", "0"])
async def test_subagent_starts_before_its_launching_call_ends(foreground):
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": foreground}
    async with bare(two_agents([delegate()], [order(5)]), env=env, **AGENTS) as c:
        await c.ask("go")
        await c.until()
        await c.model.heard("FILLED-5")
        names = [(d["hook_event_name"], d.get("tool_name")) for d in c.fired]
        assert names.index(("SubagentStart", None)) < names.index(("PostToolUse", "Agent"))
        assert all("agent_id" in d for d in c.fired if d.get("tool_name") == order(5).name)
