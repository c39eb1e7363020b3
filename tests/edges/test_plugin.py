"""The plugin, loaded by a plain `claude -p` with no Python runner."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from functools import partial

import pytest
from click.testing import CliRunner

from midturn.cli.main import cli
from midturn.testing import Call, Fail, Usage
from tests.support import claude_code
from tests.support.claude_code import DELEGATE, HELD, ROOT, place
from tests.support.command import MIDTURN
from tests.support.floor import png

COMPACTION = [[Usage(990_000), HELD], "<summary>It was busy.</summary>"]


@pytest.fixture
def claude(desk, path, tmp_path):
    return partial(claude_code.printing, desk, path, tmp_path)


async def test_correction_blocks_the_stale_order_and_is_in_the_next_request(claude):
    async with claude([[HELD, place(500)], place(50), "bought 50"]) as s:
        await s.event("tool_started")
        receipt = await s.send("make it 50")
        assert await s.orders() == ["50"]
        assert s.model.requests[1].text.count("> make it 50") == 1
        assert (await s.inbox.status(receipt.trigger_id)).reply == "bought 50"
        assert [p["delivered"] for p in await s.payloads("steering")] == [True]
        await s.event("released")


async def test_late_messages_go_in_through_stop_and_the_ninth_stays_waiting(claude):
    async with claude([thinking := asyncio.Event()]) as s:
        await s.model.request(0)
        for n in range(9):
            await s.send(f"question {n}", mode="follow_up")
        thinking.set()
        await s.orders()
        states = [(await s.inbox.status(r.trigger_id)).state for r in s.receipts]
        assert states == ["answered"] * 8 + ["waiting"]
        assert [f"> question {n}" in s.conversation for n in range(9)] == [True] * 8 + [False]


@pytest.mark.parametrize(
    "content", [{"attachments": [png()]}, {"text": "x" * 10_000}], ids=["image", "long"]
)
async def test_what_a_hook_cannot_carry_fails_visibly_and_frees_the_desk(claude, content):
    async with claude([[HELD, place(500)], place(50)]) as s:
        await s.event("tool_started")
        receipt = await s.send(**content)
        assert await s.orders() == ["50"]
        status = await s.inbox.status(receipt.trigger_id)
        assert (status.state, "command hook" in status.reason) == ("failed", True)
        assert "could not be delivered" in s.model.requests[1].text


async def test_cancel_ends_the_turn_after_the_running_call(claude):
    async with claude([[HELD, place(500)], place(501)]) as s:
        await s.event("tool_started")
        await s.inbox.cancel()
        assert await s.orders() == []
        assert [p["outcome"] for p in await s.payloads("tool_ended")] == ["ok"]
        assert (await s.event("turn_ended")).payload["outcome"] == "cancelled"


async def test_approval_holds_a_call_and_stands_in_for_a_permission(claude):
    async with claude([place(1), place(2)], allowed="Agent", MIDTURN_APPROVE="bash") as s:
        await s.inbox.reject((await s.event("approval_requested")).payload["call_id"])
        await s.inbox.approve((await s.event("approval_requested", 2)).payload["call_id"])
        assert await s.orders() == ["2"]


async def test_message_that_met_an_api_error_waits_for_the_next_session(claude):
    async with claude([HELD, Fail(500)]) as s:
        await s.event("tool_started")
        receipt = await s.send("make it 50")
        await s.orders()
        await s.event("released")
    async with claude([]) as s:
        await s.orders()
        assert "> make it 50" in s.model.requests[0].text
        assert (await s.inbox.status(receipt.trigger_id)).state == "answered"


async def test_killed_session_gives_its_desk_up_and_its_call_is_unknown(claude):
    async with claude([HELD]) as s:
        await s.event("tool_started")
        s.process.kill()
        await s.event("released")
        assert len((await s.inbox.overview()).unknown) == 1


@pytest.mark.parametrize(
    "broken",
    [
        {"MIDTURN_DB": "mistyped.db"},
        {"MIDTURN_DB": ""},
        {"MIDTURN_DESK": "a/b"},
        {"PATH": os.defpath},
    ],
    ids=["no store", "no MIDTURN_DB", "bad desk", "not installed"],
)
async def test_it_fails_closed(claude, broken, tmp_path):
    async with claude([place(500)], **broken) as s:
        assert await s.orders() == []
        assert len(s.model.requests) == 2
        assert not (tmp_path / "mistyped.db").exists()


async def test_without_its_variables_it_does_nothing(claude):
    async with claude([place(500)], MIDTURN_DB="", MIDTURN_DESK="", PATH=os.defpath) as s:
        assert await s.orders() == ["500"]
        assert "[midturn" not in s.conversation
        assert await s.inbox.bus.desks() == []


async def test_it_installs_from_its_marketplace(claude, tmp_path):
    for name in (".claude-plugin", "hooks"):
        shutil.copytree(ROOT / name, tmp_path / "checkout" / name)

    async def install(model):
        await claude_code.claude(model, "plugin", "marketplace", "add", tmp_path / "checkout")
        await claude_code.claude(model, "plugin", "install", "midturn@midturn")

    async with claude([[HELD, place(500)], place(50)], install=install) as s:
        await s.event("tool_started")
        await s.send("make it 50")
        assert await s.orders() == ["50"]


@pytest.mark.parametrize("form", ["text", "json"])
async def test_reply_is_still_printed_when_a_late_message_continues_the_run(claude, form):
    script = [[thinking := asyncio.Event(), "Bought."], ["Looking.", place(0)], "At 1520.", "Bye."]
    async with claude(script, "--output-format", form) as s:
        await s.model.request(0)
        await s.send("at what price?", mode="follow_up")
        await s.send("thanks", mode="follow_up")
        thinking.set()
        await s.orders()
        printed = json.loads(s.printed)["result"] if form == "json" else s.printed.strip()
        assert printed == "Bought.\n\nAt 1520.\n\nBye."
        assert s.conversation.count("Bought.") == 1


async def test_what_the_agent_says_is_logged_in_order_with_its_calls(claude, desk):
    receipt = await desk.send("and tell me the price")
    async with claude([["Looking.", place(0)], ["It is 1520.", place(1)], ["Done.", "Bye."]]) as s:
        await s.orders()
    log = [
        event.payload.get("text", "call")
        for event in await desk.bus.history(desk.name)
        if event.kind in ("said", "tool_started")
    ]
    assert log == ["Looking.", "call", "It is 1520.", "call", "Done.", "Bye."]
    reply = (await desk.status(receipt.trigger_id)).reply
    assert reply.split("\n\n") == ["Looking.", "It is 1520.", "Done.", "Bye."]


async def test_without_a_transcript_the_reply_is_still_logged(claude):
    async with claude([["Looking.", place(1)], "Done."], "--no-session-persistence") as s:
        assert await s.orders() == ["1"]
        assert [p["text"] for p in await s.payloads("said")] == ["Done."]


async def test_pin_and_open_instruction_are_quoted_again_after_a_compaction(claude, desk):
    await desk.pin("never more than 100", key="limit", sender="risk")
    receipt = await desk.send("make it 50")
    async with claude([place(0), *COMPACTION, place(50)]) as s:
        assert await s.orders() == ["0", "50"]
        after = s.requests[3].text
        assert "It was busy." in after
        assert [after.count(t) for t in ("> never more than 100", "> make it 50")] == [1, 1]
        assert (await s.event("compacted")).payload["trigger"] == "auto"
        assert (await desk.status(receipt.trigger_id)).state == "answered"


async def test_subagents_compaction_leaves_the_main_turn_alone(claude, desk):
    receipt = await desk.send("make it 50")
    async with claude([DELEGATE, place(0), *COMPACTION, place(50), "placed", "Bought."]) as s:
        assert await s.orders() == ["0", "50"]
        assert (await desk.status(receipt.trigger_id)).reply == "Bought."
        assert await s.payloads("compacted") == []


async def test_each_new_session_is_told_the_pins(claude, desk):
    await desk.pin("never more than 100", key="limit", sender="risk")
    for n in (1, 2):
        async with claude([]) as s:
            await s.orders()
            await s.event("released", n)
            assert s.conversation.count("> never more than 100") == 1
            assert "desk's log" not in s.conversation


async def test_no_call_runs_until_pins_too_long_for_one_hook_have_all_been_told(claude, desk):
    async with claude([[HELD], HELD, HELD]) as s:
        await s.event("tool_started")
        for n in range(3):
            await desk.pin(f"{'😀' * 1500} END-{n}", key=f"rule-{n}")
            await desk.pin(f"{'नहीं ' * 300} FIN-{n}", key=f"other-{n}")
        await s.orders()
        await s.event("released")
    async with claude([[place(1), place(2)], place(3)]) as s:
        assert await s.orders() == ["3"]
        ends = [f"{word}-{n}" for word in ("END", "FIN") for n in range(3)]
        assert [s.requests[1].text.count(end) for end in ends] == [1] * 6


async def test_bash_cannot_go_on_in_the_background(claude):
    escape = Call("Bash", place(500).input | {"run_in_background": True})
    async with claude([escape]) as s:
        assert await s.orders() == []
        assert [p["reason"] for p in await s.payloads("tool_blocked")] == ["background"]


async def test_bash_that_claude_code_moves_to_the_background_is_not_logged_as_done(claude):
    async with claude([Call("Bash", HELD.input | {"timeout": 200}), place(500)]) as s:
        assert (await s.event("tool_ended")).payload["outcome"] == "unknown"
        assert await s.orders() == []


async def test_agents_own_shell_can_read_the_desk_but_not_speak_for_a_person(claude):
    commands = "midturn status equities && midturn configure equities skip=all"
    async with claude([Call("Bash", {"command": commands})]) as s:
        await s.orders()
        assert "Exit code 8" in s.conversation
        assert "`midturn configure` is refused" in s.conversation
        assert await s.payloads("configured") == []


@pytest.mark.parametrize("command", ["approve", "resume", "reconcile", "unpin", "send", "erase"])
def test_each_command_that_speaks_for_a_person_is_refused_there(command):
    env = {"CLAUDECODE": "1", "MIDTURN_DESK": "equities"}
    assert CliRunner(env=env).invoke(cli, [command, "equities"]).exit_code == 8


async def test_mistyped_approval_lets_no_order_out_and_names_the_nearest_tool(claude):
    async with claude([place(500)], MIDTURN_APPROVE="bsah") as s:
        assert await s.orders() == []
        assert "The nearest is 'Bash'" in s.conversation


async def test_approval_of_a_tool_that_has_not_been_called_holds_up_no_other(claude):
    async with claude([place(500)], "--tools", "Bash,Write", MIDTURN_APPROVE="write") as s:
        assert await s.orders() == ["500"]


@pytest.mark.parametrize(
    "off", [["--bare"], ["--safe-mode"], ["--settings", '{"disableAllHooks": true}']], ids=str
)
async def test_with_hooks_off_nothing_is_gated_and_a_sender_sees_no_runner(claude, desk, off):
    async with claude([[thinking := asyncio.Event(), place(500)]], *off) as s:
        await s.model.request(0)
        status = await desk.status((await s.send("stop")).trigger_id)
        assert status.reason == "no runner has the desk"
        thinking.set()
        assert await s.orders() == ["500"]


def test_command_imports_neither_the_sdk_nor_pydantic():
    command = [sys.executable, "-X", "importtime", MIDTURN, "hook"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "midturn_hook" in imported
    assert not [name for name in ("claude_agent_sdk", "pydantic", "asyncio") if name in imported]
