"""The plugin in Claude Code's terminal interface, under tmux."""

import asyncio
import shutil
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from midturn.inbox.inbox import runner_of
from midturn.testing import Fail, Say
from tests.support import claude_code
from tests.support.claude_code import DELEGATE, HELD, place
from tests.support.floor import final, png

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")


@pytest.fixture
def claude(desk, path, tmp_path):
    return partial(claude_code.interactive, desk, path, tmp_path)


async def test_message_wakes_it_each_time_and_is_shown(claude):
    async with claude([place(50), "Bought 50.", "At 1520."]) as s:
        assert (await final(s.inbox, await s.send("buy 50 रुको\x1b[2J"))).reply == "Bought 50."
        await s.shows("> buy 50 रुको\\x1b[2J")
        assert (
            await final(s.inbox, await s.send("at what?", mode="follow_up"))
        ).reply == "At 1520."
        assert (s.placed(), len(s.requests)) == (["50"], 3)


async def test_timer_wakes_it_but_a_note_a_picture_and_a_held_message_do_not(claude):
    async with claude([]) as s:
        await s.send("the market is open", mode="note")
        assert (await final(s.inbox, await s.send("see", attachments=[png()]))).state == "failed"
        at = datetime.now(UTC) + timedelta(seconds=1)
        await final(s.inbox, await s.send("good morning", not_before=at))
        assert (await s.event("turn_started")).created_at >= at
        await s.inbox.pause()
        held = await s.send("buy 50")
        await asyncio.sleep(0.5)
        assert len(s.requests) == 1
        await s.inbox.resume()
        assert (await final(s.inbox, held)).state == "answered"


async def test_queue_longer_than_stop_hooks_allow_is_worked_off(claude):
    async with claude([thinking := asyncio.Event()]) as s:
        for n in range(12):
            await s.send(f"question {n}", mode="follow_up")
        thinking.set()
        assert await s.states() == ["answered"] * 12
        assert [s.requests[-1].text.count(f"> question {n}\n") for n in range(12)] == [1] * 12


@pytest.mark.parametrize("reply", ["", "Half an answer\n"], ids=["silent", "writing"])
async def test_it_is_woken_after_a_person_has_pressed_escape(claude, reply):
    async with claude([Say([reply, "never"], 600) if reply else asyncio.Event()]) as s:
        first = await s.send("buy 500")
        await s.model.heard("> buy 500")
        await s.shows(reply.strip())
        s.tmux("send-keys", "Escape")
        assert (await final(s.inbox, first)).state == "interrupted"
        assert (await final(s.inbox, await s.send("hello"))).state == "answered"
        assert [p["text"] for p in await s.payloads("said")] == [*filter(None, [reply]), "done"]


async def test_message_that_met_an_api_error_is_tried_again(claude):
    async with claude([Fail(500), "Bought."]) as s:
        assert (await final(s.inbox, await s.send("buy 500"))).reply == "Bought."


async def test_it_stands_by_until_another_runner_leaves_the_desk(claude, desk):
    async with AsyncExitStack() as other_runner:
        await desk.send("hello")
        runner = runner_of(desk)
        other_runner.push_async_callback(runner.release)
        (await other_runner.enter_async_context(desk.turn())).reply = "hello"
        async with claude(["Bought."]) as s:
            receipt = await s.send("buy 50", mode="follow_up")
            await other_runner.aclose()
            assert (await final(desk, receipt)).reply == "Bought."


async def test_pins_outlive_compact_and_clear(claude):
    async with claude(["first", "<summary>It was busy.</summary>"]) as s:
        await s.inbox.pin("never more than 100", key="limit", sender="risk")
        await final(s.inbox, await s.send("yesterday's business"))
        for command, kind in [("/compact", "compacted"), ("/clear", "conversation_started")]:
            await s.type(command)
            await s.event(kind)
            await final(s.inbox, await s.send("good morning"))
            told = s.requests[-1].text
            assert [told.count(t) for t in ("> never more than 100", "yesterday's")] == [1, 0]


async def test_prompt_typed_during_a_turn_leaves_its_message_open(claude):
    async with claude([HELD, place(50)]) as s:
        receipt = await s.send("buy 50")
        await s.event("tool_started")
        await s.type("quickly")
        await s.shows("queued")
        s.go()
        assert (await final(s.inbox, receipt)).state == "answered"
        assert s.placed() == ["50"]


async def test_subagent_works_within_its_turn_once_background_tasks_are_off(claude):
    script = [DELEGATE, place(50), "the helper's report", "Bought."]
    async with claude(script, CLAUDE_CODE_DISABLE_BACKGROUND_TASKS="1") as s:
        assert (await final(s.inbox, await s.send("buy 50"))).reply == "Bought."
        assert s.placed() == ["50"]


async def test_subagent_that_would_outlive_its_turn_is_denied_with_the_cure(claude):
    async with claude([DELEGATE]) as s:
        await final(s.inbox, await s.send("buy 50"))
        assert await s.payloads("agent_started") == []
        assert "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1" in s.requests[-1].text


async def test_call_refused_at_the_permission_prompt_is_not_unknown(claude):
    ask = ("--settings", '{"permissions": {"ask": ["Bash"]}}')
    async with claude([place(500)], *ask) as s:
        receipt = await s.send("buy 500")
        await s.shows("Do you want to proceed?")
        s.tmux("send-keys", "Escape")
        await final(s.inbox, receipt)
        assert [p["outcome"] for p in await s.payloads("tool_ended")] == ["denied"]
